// etd: q + α (U(δ) − sign λ).
#pragma once
#include "neutral.cuh"

template <class U> struct ExponentialTd {
    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        T expected = expect<T>(targets, [&](T y) { return U::of(y - q, risk, monitor); });
        return unless_neutral(fused(expected - T(1), risk.parameter < T(0) ? -risk.alpha : risk.alpha, q), q, targets, risk);
    }
};

using Etd = ExponentialTd<Utility<false>>;
using EtdTrunc = ExponentialTd<Utility<true>>;
