// erm: the entropic backup, at a λ that the planner sets for each step.
#pragma once
#include "entropic.cuh"

using Erm = Entropic;
