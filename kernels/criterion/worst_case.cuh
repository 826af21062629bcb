// worst-case: the worst outcome, however unlikely.
#pragma once
#include "neutral.cuh"

struct WorstCase {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>&, UtilityMonitor<T>&) {
        return Extremes<T>(outcomes).worst;
    }

    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>&, UtilityMonitor<T>&) {
        return at_most(q, Extremes<T>(targets).worst);
    }
};
