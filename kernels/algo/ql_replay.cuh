// ql-replay.
#pragma once
#include "../engine/learner.cuh"

struct QLearningWithReplay {
    static constexpr Experience EXPERIENCE = Experience::Replay;
    static constexpr bool PLANS_AHEAD = false;

    template <class Next> static DEVICE auto next_value(const Next& next) { return next.greedy_value(); }
};

LEARNER_KERNELS(ql_replay, QLearningWithReplay)
