// eeu: exponential expected utility, computed as written.
#pragma once
#include "neutral.cuh"

template <class U> struct ExpectedUtility {
    template <class T, class O> static DEVICE T expected(const O& outcomes, const Risk<T>& risk, Watch<T>& watch) {
        return expect<T>(outcomes, [&](T x) { return U::of(x, risk, watch); });
    }

    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, Watch<T>& watch) {
        T value = U::inverse(expected(outcomes, risk, watch), risk, watch);
        return risk.parameter == T(0) ? mean<T>(outcomes) : value;
    }

    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, Watch<T>& watch) {
        T current = U::of(q, risk, watch);
        T mixed = toward(current, expected(targets, risk, watch), risk.alpha);
        return unless_neutral(U::inverse(mixed, risk, watch), q, targets, risk);
    }
};

using Eeu = ExpectedUtility<Utility<false>>;
using EeuTrunc = ExpectedUtility<Utility<true>>;
