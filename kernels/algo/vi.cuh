// vi, which pi also uses.
#pragma once
#include "../engine/planner.cuh"

PLANNER_KERNELS(vi, false)
