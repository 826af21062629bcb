// vi-damped.
#pragma once
#include "../engine/planner.cuh"

PLANNER_KERNELS(vi_damped, true)
