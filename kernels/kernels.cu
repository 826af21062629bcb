// Every kernel's entry point. Each folder here mirrors the one of the same name in src/, where the methods are
// explained: a formula has the same operations in the same order on both sides, so that it gives the same bits.
#include "algo/dqn.cuh"
#include "engine/learner.cuh"
#include "engine/planner.cuh"
#include "probe.cuh"

#define PLANNER_KERNELS(name, T, DAMPED, blocks)                                                  \
    KERNEL(name, 32 * PLANNER_WARPS, blocks, PlannerLaunch<T>) { plan<T, DAMPED>(launch); }       \
    KERNEL(name##_wide, 32 * PLANNER_WARPS, blocks, PlannerLaunch<T>) { plan_wide<T, DAMPED>(launch); }

#define LEARNER_KERNELS(name, T, ALGO)                                                                \
    KERNEL(name##_shared, 32, 1, LearnerLaunch<T>) { learn<T, SharedTable<T>, Algo::ALGO>(launch); }  \
    KERNEL(name##_global, 128, 4, LearnerLaunch<T>) { learn<T, GlobalTable<T>, Algo::ALGO>(launch); }

#define TABULAR_KERNELS(T, suffix)                                                \
    PLANNER_KERNELS(vi_##suffix, T, false, 16 / sizeof(T))                        \
    PLANNER_KERNELS(vi_damped_##suffix, T, true, 1)                               \
    LEARNER_KERNELS(ql_##suffix, T, Ql)                                           \
    LEARNER_KERNELS(ql_replay_##suffix, T, QlReplay)                              \
    LEARNER_KERNELS(sarsa_##suffix, T, Sarsa)                                     \
    LEARNER_KERNELS(mc_##suffix, T, Mc)                                           \
    KERNEL(columns_##suffix, 256, 1, ColumnsLaunch<T>) { copy_columns(launch); }  \
    KERNEL(probe_criterion_##suffix, 256, 1, CriterionProbeLaunch<T>) { probe_criterion(launch); }

TABULAR_KERNELS(float, f32)
TABULAR_KERNELS(double, f64)

KERNEL(dqn, DQN_THREADS, 2, DqnLaunch<float>) { train_dqn(launch); }
KERNEL(probe_network, DQN_THREADS, 2, NetworkProbeLaunch<float>) { run_phase(launch); }
