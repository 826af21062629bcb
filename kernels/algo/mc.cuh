// mc. Its criteria never weigh the worst action.
#pragma once
#include "../engine/learner.cuh"

struct MonteCarlo {
    static constexpr Experience EXPERIENCE = Experience::Episodes;
    static constexpr bool PLANS_AHEAD = false;

    template <class Next> static DEVICE auto next_value(const Next& next) { return next.best(); }
};

LEARNER_KERNELS(mc, MonteCarlo)
