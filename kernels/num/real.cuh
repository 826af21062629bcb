// The arithmetic that the formulas are written in. Nothing fuses unless it says fused().
#pragma once
#include "../generated.cuh"

DEVICE float fused(float a, float b, float c) { return fmaf(a, b, c); }
DEVICE double fused(double a, double b, double c) { return fma(a, b, c); }
DEVICE float magnitude(float x) { return fabsf(x); }
DEVICE double magnitude(double x) { return fabs(x); }
DEVICE float root(float x) { return sqrtf(x); }
DEVICE double root(double x) { return sqrt(x); }
// One instruction, where at_least takes two. It may differ from that for a NaN, and in the sign of a 0.
DEVICE float larger(float a, float b) { return fmaxf(a, b); }
DEVICE double larger(double a, double b) { return a < b ? b : a; }
DEVICE u32 to_bits(float x) { return __float_as_uint(x); }
DEVICE u64 to_bits(double x) { return u64(__double_as_longlong(x)); }
DEVICE float from_bits(u32 bits) { return __uint_as_float(bits); }
DEVICE double from_bits(u64 bits) { return __longlong_as_double((long long)bits); }

template <class T> DEVICE T infinity() { return T(from_bits(0x7F800000u)); }
template <class T> DEVICE T at_least(T x, T other) { return x < other ? other : x; }
template <class T> DEVICE T at_most(T x, T other) { return other < x ? other : x; }
template <class T> DEVICE bool is_finite(T x) { return magnitude(x) < infinity<T>(); }

// x to the nearest number whose lowest `dropped` bits are 0, with ties to even.
DEVICE float round_bits(float x, u32 dropped) {
    u32 bits = to_bits(x), low = (1u << dropped) - 1;
    return from_bits((bits + low / 2 + (bits >> dropped & 1)) & ~low);
}

// x as the run's precision stores it.
DEVICE double stored(Precision, double x) { return x; }
DEVICE float stored(Precision precision, float x) {
    if (precision == Precision::F32 || !is_finite(x)) return x;
    if (precision == Precision::Bf16) return round_bits(x, 16);
    // The subnormal numbers of f16 are as far apart as those of f32 just above 1/2.
    float size = magnitude(x) < 0x1p-14f ? (magnitude(x) + 0.5f) - 0.5f : round_bits(magnitude(x), 13);
    return copysignf(size > 65504.0f ? infinity<float>() : size, x);
}
