// robust-interval: the worst mean with each probability within the radius of p.
#pragma once
#include "cvar.cuh"

struct RobustInterval {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        if (outcomes.count() == 1 || risk.parameter == T(0)) return mean<T>(outcomes);
        T radius = at_most(risk.parameter, T(1)), spare = T(0), sum = T(0);
        EACH_OUTCOME(i) spare += at_most(outcomes.probability(i), radius);
        auto room = [&](u32 i) { return at_most(outcomes.probability(i), radius) + radius; };
        T edge = quantile(outcomes, Extremes<T>(outcomes), spare, room);
        EACH_OUTCOME(i) {
            T offset = outcomes.worth(i) - edge, chance = outcomes.probability(i);
            sum = fused(offset, offset < T(0) ? chance + radius : at_least(chance - radius, T(0)), sum);
        }
        return edge + sum;
    }
};
