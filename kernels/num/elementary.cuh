// exp, expm1, log and log1p. The library's own would differ from the CPU's in the last place.
#pragma once
#include "real.cuh"

template <class T, int N> DEVICE T polynomial(Array<T, N> terms, T x) {
    T square = x * x, chains[2] = {x, x};
#pragma unroll
    for (int power = N - 1; power >= 0; power--)
        chains[power % 2] = power + 2 >= N ? terms[power] : fused(chains[power % 2], square, terms[power]);
    return fused(chains[1], x, chains[0]);
}

template <class T> DEVICE T rounder() { return T(1.5) * Float<T>::ONES + Float<T>::EXPONENT_BIAS; }
template <class T> DEVICE T shift_into_exponent(T x) { return from_bits(to_bits(x) << Float<T>::FRACTION_BITS); }

// e^x = 2^k (1 + rest), with rounded = k + rounder.
template <class T> struct Reduced {
    T rounded, rest;
    DEVICE explicit Reduced(T x) {
        rounded = fused(x, Float<T>::LOG2_E, rounder<T>());
        T k = rounded - rounder<T>();
        T r = fused(k, -Float<T>::LN_2_REST, fused(k, -Float<T>::LN_2, x));
        rest = fused(r * r, polynomial(Float<T>::expm1_terms(), r), r);
    }
};

template <class T> struct ExpAndExpm1 {
    T exp, expm1;
    DEVICE explicit ExpAndExpm1(T x) {
        Reduced<T> reduced(at_most(at_least(x, -Float<T>::EXP_SATURATED), +Float<T>::EXP_SATURATED));
        T half = fused(reduced.rounded - rounder<T>(), T(0.5), rounder<T>());
        T first = shift_into_exponent(half), second = shift_into_exponent(reduced.rounded - (half - rounder<T>()));
        T scale = first * second;
        exp = fused(first, reduced.rest, first) * second;
        expm1 = fused(scale, reduced.rest, scale - T(1));
    }
};

template <class T> DEVICE T exponential(T x) { return ExpAndExpm1<T>(x).exp; }

// x = 2^k mantissa, with the mantissa between the square roots of 1/2 and 2.
template <class T> struct Octave {
    T k, mantissa;
    DEVICE explicit Octave(T x) {
        auto one = to_bits(T(1));
        auto biased = (to_bits(x) + (one - to_bits(Float<T>::SQRT_HALF))) >> Float<T>::FRACTION_BITS;
        k = T(u32(biased)) - Float<T>::EXPONENT_BIAS;
        mantissa = from_bits(to_bits(x) + one - (biased << Float<T>::FRACTION_BITS));
    }
};

template <class T> DEVICE T log_of_parts(T k, T f) {
    T s = f / (f + T(2)), z = s * s;
    return fused(k, Float<T>::LN_2, fused(s, fused(z, polynomial(Float<T>::log_terms(), z), -f), f));
}

template <class T> DEVICE T logarithm(T x) {
    bool subnormal = x < Float<T>::SMALLEST_NORMAL;
    Octave<T> octave(subnormal ? x * T(0x1p60) : x);
    return log_of_parts(subnormal ? octave.k - T(60) : octave.k, octave.mantissa - T(1));
}

// log1p(excess), given also sum = 1 + excess.
template <class T> DEVICE T log_one_plus(T excess, T sum) {
    Octave<T> octave(sum);
    return log_of_parts(octave.k, octave.k == T(0) ? excess : octave.mantissa - T(1));
}
