// eeu: exponential expected utility, computed as written.
#pragma once
#include "neutral.cuh"

template <class U> struct ExpectedUtility {
    template <class T, class O> static DEVICE T expected(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        return expect<T>(outcomes, [&](T x) { return U::of(x, risk, monitor); });
    }

    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        T value = U::inverse(expected(outcomes, risk, monitor), risk, monitor);
        return risk.parameter == T(0) ? mean<T>(outcomes) : value;
    }

    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        T current = U::of(q, risk, monitor);
        T mixed = toward(current, expected(targets, risk, monitor), risk.alpha);
        return unless_neutral(U::inverse(mixed, risk, monitor), q, targets, risk);
    }
};

using Eeu = ExpectedUtility<Utility<false>>;
using EeuTrunc = ExpectedUtility<Utility<true>>;
