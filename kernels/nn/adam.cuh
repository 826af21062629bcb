// Adam. A layer hands each four numbers of its gradient straight to an optimiser, so the gradient is never stored whole.
#pragma once
#include "pass.cuh"

// The exact forms would cost as much as all the rest of a weight's step.
DEVICE float rough_root(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float rough_inverse(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The two constants that a step's bias corrections fold into.
struct AdamStep {
    float size, floor;
};

// Takes β₁ᵗ and β₂ᵗ.
DEVICE AdamStep adam_step(double rate, double decayed_1, double decayed_2) {
    double root = sqrt(1.0 - decayed_2);
    return {float(-rate * root / (1.0 - decayed_1)), float(EPSILON * root)};
}

struct Adam {
    float *weights, *means, *squares;
    AdamStep step;
    // Whether one of this thread's weights or moments is no longer finite.
    bool overflowed = false;

    struct Fetched {
        Four weights, means, squares;
    };

    DEVICE Adam(const Pass& pass, u64 run, AdamStep step)
        : weights(pass.weights), means(pass.net.moments + 2 * run * pass.net.weight_count), squares(means + pass.net.weight_count), step(step) {}

    DEVICE void prefetch_moments(u64 first, u32 count) const { prefetch(means + first, count), prefetch(squares + first, count); }

    // This is apart from `apply` so that a thread can have several under way.
    DEVICE Fetched fetch(u64 first) const { return {load<4>(weights + first), load<4>(means + first), load<4>(squares + first)}; }

    DEVICE void apply(u64 first, Fetched own, const Four& gradient) {
        UNROLLED for (u32 i = 0; i < 4; i++) {
            float mean = fused(own.means[i], float(BETA_1), gradient[i] * float(1.0 - BETA_1));
            float square = fused(own.squares[i], float(BETA_2), gradient[i] * gradient[i] * float(1.0 - BETA_2));
            own.means[i] = magnitude(mean) < float(NEGLIGIBLE) ? 0.0f : mean;
            own.squares[i] = square < float(NEGLIGIBLE) ? 0.0f : square;
            own.weights[i] = fused(mean * rough_inverse(rough_root(square) + step.floor), step.size, own.weights[i]);
            overflowed |= !is_finite(square + own.weights[i]);
        }
        store(weights + first, own.weights), store(means + first, own.means), store(squares + first, own.squares);
    }
};

template <class Optimiser> DEVICE void descend(Optimiser& optimiser, u32 first, const Four& gradient) {
    optimiser.apply(first, optimiser.fetch(first), gradient);
}
