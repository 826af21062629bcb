// The exponential utility of eeu and etd, without its sign, and the record of how far it strayed.
#pragma once
#include "../num/elementary.cuh"

template <class T> struct UtilityMonitor {
    Precision precision;
    T largest = T(0), smallest = infinity<T>();
    bool vanished = false;
    // Only eeu can underflow: it alone takes the inverse.
    bool inverted = false;

    DEVICE explicit UtilityMonitor(Precision precision) : precision(precision) {}

    DEVICE T observe(T utility) {
        utility = stored(precision, utility);
        largest = at_least(largest, magnitude(utility));
        smallest = at_most(smallest, magnitude(utility));
        return utility;
    }

    DEVICE bool underflowed() const { return inverted && smallest < T(smallest_normal(precision)); }
};

template <bool TRUNCATED> struct Utility {
    template <class T> static DEVICE T of(T x, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        T inside = TRUNCATED ? at_most(at_least(x, -risk.reach), risk.reach) : x;
        T utility = exponential(risk.parameter * inside);
        if (TRUNCATED) utility = fused(x - inside, risk.slope, utility);
        return monitor.observe(risk.parameter == T(0) ? T(1) : utility);
    }

    template <class T> static DEVICE T inverse(T utility, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        utility = monitor.observe(utility);
        T inside = TRUNCATED ? at_most(at_least(utility, risk.low), risk.high) : utility;
        monitor.inverted = true;
        monitor.vanished |= inside == T(0);
        T x = logarithm(inside) * risk.inverse;
        return !TRUNCATED || inside == utility ? x : x + (utility - inside) / risk.slope;
    }
};
