// neutral: the expected value.
#pragma once
#include "outcomes.cuh"
#include "utility.cuh"

template <class T> DEVICE T toward(T q, T target, T weight) { return fused(target - q, weight, q); }

template <class T, class O> DEVICE T mean(const O& outcomes) {
    T anchor = outcomes.worth(0), sum = T(-0.0);
    if (outcomes.count() == 1) return anchor;
    if (outcomes.count() == 2) return toward(anchor, outcomes.worth(1), outcomes.probability(1));
#pragma unroll 1
    for (u32 i = 1; i < outcomes.count(); i++) sum = fused(outcomes.worth(i) - anchor, outcomes.probability(i), sum);
    return anchor + sum;
}

template <class T, class O> DEVICE T unless_neutral(T value, T q, const O& targets, const Risk<T>& risk) {
    return risk.parameter == T(0) ? toward(q, mean<T>(targets), risk.alpha) : value;
}

struct Neutral {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>&, UtilityMonitor<T>&) {
        return mean<T>(outcomes);
    }

    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>&) {
        return toward(q, mean<T>(targets), risk.alpha);
    }
};
