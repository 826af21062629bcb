// A run's parameters, where they change as it goes.
#pragma once
#include "../num/elementary.cuh"

// Sets the step for an entry's `count`-th update.
template <class T> DEVICE void decay_step(Risk<T>& risk, T count) {
    Reduced<T> reduced(-risk.decay * logarithm(count));
    T scale = shift_into_exponent(reduced.rounded);
    risk.alpha = risk.first_alpha * fused(scale, reduced.rest, scale);
    risk.keep = T(1) - risk.alpha;
}

template <class T> DEVICE void set_parameter(Risk<T>& risk, double parameter) {
    double smallest = Float<T>::SMALLEST_NORMAL;
    parameter = magnitude(parameter) < smallest ? 0.0 : at_most(at_least(parameter, -1.0 / smallest), 1.0 / smallest);
    risk.parameter = T(parameter);
    risk.inverse = T(parameter == 0.0 ? 0.0 : 1.0 / parameter);
}
