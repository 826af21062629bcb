// ql, which td0 also uses.
#pragma once
#include "../engine/learner.cuh"

struct QLearning {
    static constexpr Experience EXPERIENCE = Experience::Online;
    static constexpr bool PLANS_AHEAD = false;

    template <class Next> static DEVICE auto next_value(const Next& next) { return next.greedy_value(); }
};

LEARNER_KERNELS(ql, QLearning)
