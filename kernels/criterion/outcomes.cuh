// The gamble that a criterion is applied to: any type with count(), probability(i) and worth(i), the likeliest first.
#pragma once
#include "../num/real.cuh"

template <class T> struct Certain {
    T value;
    DEVICE u32 count() const { return 1; }
    DEVICE T probability(u32) const { return T(1); }
    DEVICE T worth(u32) const { return value; }
};

// Unrolling would only swell the code: the count is not known until run time.
#define EACH_OUTCOME(i) _Pragma("unroll 1") for (u32 i = 0; i < outcomes.count(); i++)

template <class T> struct Extremes {
    T worst, best;
    template <class O> DEVICE explicit Extremes(const O& outcomes) : worst(outcomes.worth(0)), best(worst) {
#pragma unroll 1
        for (u32 i = 1; i < outcomes.count(); i++) {
            T worth = outcomes.worth(i);
            worst = at_most(worst, worth);
            best = at_least(best, worth);
        }
    }
};

// Maps the worths to [0, 1].
template <class T> struct UnitScale {
    T worst, span, scale;
    template <class O> DEVICE explicit UnitScale(const O& outcomes) {
        Extremes<T> extremes(outcomes);
        worst = extremes.worst;
        span = at_least(extremes.best - worst, +Float<T>::SMALLEST_NORMAL);
        scale = T(1) / span;
    }
    DEVICE T of(T worth) const { return (worth - worst) * scale; }
};

// The sum of p term(x).
template <class T, class O, class F> DEVICE T expect(const O& outcomes, F term) {
    T sum = T(-0.0);
    EACH_OUTCOME(i) sum = fused(term(outcomes.worth(i)), outcomes.probability(i), sum);
    return sum;
}

template <class T, class F> DEVICE T expect(const Certain<T>& sure, F term) { return term(sure.value); }
