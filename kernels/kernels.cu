// Every kernel's entry point. Each folder here mirrors the one of the same name in src/, where the methods are
// explained: a formula has the same operations in the same order on both sides, so that it gives the same bits.
#include "algo/dqn.cuh"
#include "algo/learner.cuh"
#include "algo/planner.cuh"

#define TABULAR_KERNELS(T, suffix)                                                                              \
    KERNEL(vi_##suffix, 32 * PLANNER_WARPS, PlannerLaunch<T>) { plan<T, false>(launch); }                       \
    KERNEL(vi_damped_##suffix, 32 * PLANNER_WARPS, PlannerLaunch<T>) { plan<T, true>(launch); }                 \
    KERNEL(ql_shared_##suffix, 32, LearnerLaunch<T>) { learn<T, SharedTable<T>, false>(launch); }               \
    KERNEL(ql_global_##suffix, 128, LearnerLaunch<T>) { learn<T, GlobalTable<T>, false>(launch); }              \
    KERNEL(ql_replay_shared_##suffix, 32, LearnerLaunch<T>) { learn<T, SharedTable<T>, true>(launch); }         \
    KERNEL(ql_replay_global_##suffix, 128, LearnerLaunch<T>) { learn<T, GlobalTable<T>, true>(launch); }

TABULAR_KERNELS(float, f32)
TABULAR_KERNELS(double, f64)

KERNEL(dqn, DQN_THREADS, DqnLaunch<float>) { train_dqn(launch); }
