// expected-sarsa.
#pragma once
#include "../engine/learner.cuh"

struct ExpectedSarsa {
    static constexpr Experience EXPERIENCE = Experience::Online;
    static constexpr bool PLANS_AHEAD = false;

    template <class Next> static DEVICE auto next_value(const Next& next) {
        auto best = next.best();
        decltype(best) shortfall = 0, actions = 0;
#pragma unroll 1
        for (u32 action = 0; action < next.actions(); action++) shortfall += best - next.q(action), actions += 1;
        return fused(shortfall / actions, -next.epsilon(), best);
    }
};

LEARNER_KERNELS(expected_sarsa, ExpectedSarsa)
