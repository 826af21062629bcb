// robust-l1: the worst mean within an L1 distance of p.
#pragma once
#include "cvar.cuh"

struct RobustL1 {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        if (outcomes.count() == 1 || risk.parameter == T(0)) return mean<T>(outcomes);
        T moved = risk.parameter * T(0.5);
        Extremes<T> extremes(outcomes);
        Tail<T> tail(outcomes, extremes, T(1) - moved);
        return tail.edge + fused(extremes.worst - tail.edge, moved, tail.shortfall);
    }
};
