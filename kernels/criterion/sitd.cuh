// sitd: q + α 2δ / (1 + e^(−λδ)).
#pragma once
#include "neutral.cuh"

struct Sitd {
    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>&) {
        T expected = expect<T>(targets, [&](T y) { return (y - q) / (exponential(risk.parameter * (q - y)) + T(1)); });
        return unless_neutral(fused(expected, risk.alpha + risk.alpha, q), q, targets, risk);
    }
};
