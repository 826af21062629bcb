// piecewise: gains at the slope 1 + κ, and losses at 1 − κ.
#pragma once
#include "neutral.cuh"

struct Piecewise {
    template <class T> static DEVICE T slope(T delta, T kappa) { return T(0) < delta ? T(1) + kappa : T(1) - kappa; }

    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        T anchor = outcomes.worth(0), kappa = risk.parameter, average = mean<T>(outcomes), root = average - anchor;
        if (outcomes.count() == 1 || kappa == T(0)) return average;
        for (u32 step = 0;; step++) {
            T moment = T(0), mass = T(0);
            EACH_OUTCOME(i) {
                T offset = outcomes.worth(i) - anchor, weight = slope(offset - root, kappa) * outcomes.probability(i);
                moment = fused(offset, weight, moment);
                mass += weight;
            }
            T next = moment / mass;
            if (step > 0 && !(T(0) < (kappa < T(0) ? root - next : next - root))) break;
            root = next;
            if (outcomes.count() == 2) break;
        }
        return anchor + root;
    }

    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>&) {
        return fused(expect<T>(targets, [&](T y) { return (y - q) * slope(y - q, risk.parameter); }), risk.alpha, q);
    }
};
