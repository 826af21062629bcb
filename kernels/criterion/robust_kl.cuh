// robust-kl: the worst mean within a relative entropy of p.
#pragma once
#include "neutral.cuh"

struct RobustKl {
    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        T radius = risk.parameter, rounding = Float<T>::ROUNDING;
        if (outcomes.count() == 1 || radius < rounding * rounding) return mean<T>(outcomes);
        UnitScale<T> unit(outcomes);
        T mean = T(0), squares = T(0), at_worst = T(0), elsewhere = T(0);
        EACH_OUTCOME(i) {
            T d = unit.of(outcomes.worth(i)), chance = outcomes.probability(i);
            mean = fused(d, chance, mean);
            squares = fused(d * d, chance, squares);
            if (T(0) < d) elsewhere += chance;
            else at_worst += chance;
        }
        bool open = radius < -log_one_plus(-elsewhere, at_worst);
        T low = root(radius * T(8)), high = T(1024) / rounding, value = T(0);
        T theta = at_most(root((radius + radius) / at_least(fused(-mean, mean, squares), rounding)), high);

        for (u32 steps = 0; open && steps < MOST_KL_STEPS; steps++) {
            T sum = T(0), excess = T(0), first = T(0), second = T(0);
            EACH_OUTCOME(i) {
                T d = unit.of(outcomes.worth(i)), chance = outcomes.probability(i);
                ExpAndExpm1<T> term(-theta * d);
                T weight = term.exp * chance;
                sum += weight;
                excess = fused(term.expm1, chance, excess);
                first = fused(d, weight, first);
                second = fused(d * d, weight, second);
            }
            T log_sum = log_one_plus(excess, sum), mean = first / sum;
            T variance = fused(-mean, mean, second / sum), distance = -fused(theta, mean, log_sum);
            value = at_least(value, -(log_sum + radius) / theta);

            if (distance < radius) low = theta;
            else high = theta;
            T step = (root(distance * radius) - distance) * T(2) / (theta * variance);
            T reach = magnitude(step) * T(1024) < theta ? magnitude(step) / (theta * theta) : T(1) / low - T(1) / high;
            open = rounding < magnitude(distance - radius) * reach * at_least(theta, T(1));
            theta = low < theta + step && theta + step < high ? theta + step : root(low * high);
        }
        return fused(value, unit.span, unit.worst);
    }
};
