// Generated from the list of algorithms by scripts/renew-kernels.
#pragma once
#include "dqn.cuh"
#include "expected_sarsa.cuh"
#include "mc.cuh"
#include "ql.cuh"
#include "ql_replay.cuh"
#include "sarsa.cuh"
#include "vi.cuh"
#include "vi_damped.cuh"
