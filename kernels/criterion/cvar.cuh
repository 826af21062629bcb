// cvar: the mean of the worst part of the probability mass.
#pragma once
#include "neutral.cuh"

// The lowest worth at which the mass(i) of the outcomes up to it reaches `wanted`.
template <class T, class O, class F> DEVICE T quantile(const O& outcomes, Extremes<T> extremes, T wanted, F mass) {
    T low = extremes.worst, high = extremes.best;
    while (low < high) {
        T middle = fused(low, T(0.5), high * T(0.5)), pivot = middle < high ? middle : low;
        T reached = T(0), under = low, over = high;
        EACH_OUTCOME(i) {
            T worth = outcomes.worth(i);
            if (pivot < worth) over = at_most(over, worth);
            else reached += mass(i), under = at_least(under, worth);
        }
        if (reached < wanted) low = over;
        else high = under;
    }
    return low;
}

// The quantile at `level`, and the sum of p min(x − edge, 0).
template <class T> struct Tail {
    T edge, shortfall;
    template <class O> DEVICE Tail(const O& outcomes, Extremes<T> extremes, T level) {
        edge = quantile(outcomes, extremes, level, [&](u32 i) { return outcomes.probability(i); });
        shortfall = expect<T>(outcomes, [&](T x) { return at_most(x - edge, T(0)); });
    }
};

struct Cvar {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        if (outcomes.count() == 1 || risk.parameter == T(1)) return mean<T>(outcomes);
        Tail<T> tail(outcomes, Extremes<T>(outcomes), risk.parameter);
        return fused(tail.shortfall, risk.inverse, tail.edge);
    }
};
