// entropic: (1/λ) log Σ p e^(λx), in forms that neither overflow nor cancel.
#pragma once
#include "neutral.cuh"

struct Entropic {
    template <class T> static DEVICE T blend(T q, T y, T keep, T weight, const Risk<T>& risk) {
        T limit = Float<T>::EXP_SAFE, exponent = risk.parameter * (y - q);
        bool follows_y = limit < exponent || (exponent < -limit && keep == T(0));
        // Where the curve is not used, its exponent is taken as 1. A 0 would send the whole warp down a division's slow path.
        bool is_curved = Float<T>::ROUNDING < magnitude(exponent);
        Reduced<T> reduced(follows_y ? T(0) : is_curved ? at_least(exponent, -limit) : T(1));
        T scaled = weight * shift_into_exponent(reduced.rounded);
        T excess = fused(scaled, reduced.rest, scaled - (follows_y ? T(1) : weight));
        T sum = fused(scaled, reduced.rest, scaled + (follows_y ? T(0) : keep));
        T value = fused(log_one_plus(excess, sum), risk.inverse, follows_y ? y : q);
        return is_curved ? value : toward(q, y, weight);
    }

    template <class T, class O> static DEVICE T log_sum_exp(const O& outcomes, const Risk<T>& risk) {
        auto [worst, best] = Extremes<T>(outcomes);
        if (!(Float<T>::ROUNDING < magnitude(risk.parameter) * (best - worst))) return mean<T>(outcomes);
        T extreme = risk.parameter < T(0) ? worst : best, sum = T(0), excess = T(0);
        T origin = risk.parameter * (extreme - outcomes.worth(0)) < Float<T>::EXP_SAFE ? outcomes.worth(0) : extreme;
        EACH_OUTCOME(i) {
            ExpAndExpm1<T> term(risk.parameter * (outcomes.worth(i) - origin));
            sum = fused(term.exp, outcomes.probability(i), sum);
            excess = fused(term.expm1, outcomes.probability(i), excess);
        }
        return fused(log_one_plus(excess, sum), risk.inverse, origin);
    }

    template <class T, class O> static DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>&) {
        if (outcomes.count() == 1) return outcomes.worth(0);
        if (outcomes.count() > 2 || outcomes.probability(1) < Float<T>::SMALLEST_BLEND) return log_sum_exp(outcomes, risk);
        return blend(outcomes.worth(0), outcomes.worth(1), outcomes.probability(0), outcomes.probability(1), risk);
    }

    template <class T, class O> static DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>& monitor) {
        return blend(q, backup(targets, risk, monitor), risk.keep, risk.alpha, risk);
    }
};
