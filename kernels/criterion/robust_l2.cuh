// robust-l2: the worst mean within a Euclidean distance of p.
#pragma once
#include "neutral.cuh"

struct RobustL2 {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        if (outcomes.count() == 1 || risk.parameter == T(0)) return mean<T>(outcomes);
        UnitScale<T> unit(outcomes);
        T radius = at_most(risk.parameter, T(2)), lift = T(0), tilt = T(0), value = T(0), fewest = infinity<T>();
        while (true) {
            T kept = T(0), sum = T(0), squares = T(0), mean = T(0), freed = T(0), freed_squares = T(0);
            EACH_OUTCOME(i) {
                T d = unit.of(outcomes.worth(i)), chance = outcomes.probability(i);
                if (fused(d, tilt, -lift) < chance) kept += T(1), sum += d, squares = fused(d, d, squares), mean = fused(d, chance, mean);
                else freed += chance, freed_squares = fused(chance, chance, freed_squares);
            }
            if (!(kept < fewest)) break;
            T centre = sum / kept, share = freed / kept, spread = at_least(fused(-centre, sum, squares), T(0));
            T slack = at_least(radius * radius - fused(share, freed, freed_squares), T(0));
            value = fused(freed, centre, mean) - root(slack * spread);
            if (!(Float<T>::ROUNDING * Float<T>::ROUNDING < spread)) break;
            tilt = root(slack / spread);
            lift = fused(tilt, centre, share);
            fewest = kept;
        }
        return fused(at_least(value, T(0)), unit.span, unit.worst);
    }
};
