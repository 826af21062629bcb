// sarsa.
#pragma once
#include "../engine/learner.cuh"

struct Sarsa {
    static constexpr Experience EXPERIENCE = Experience::Online;
    static constexpr bool PLANS_AHEAD = true;

    template <class Next> static DEVICE auto next_value(const Next& next) { return next.plan_action(); }
};

LEARNER_KERNELS(sarsa, Sarsa)
