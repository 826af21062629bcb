// The gamble that a criterion is applied to: any type with count(), probability(i) and worth(i), the likeliest first.
#pragma once
#include "../num/real.cuh"

template <class T> struct Sure {
    T value;
    DEVICE u32 count() const { return 1; }
    DEVICE T probability(u32) const { return T(1); }
    DEVICE T worth(u32) const { return value; }
};

// The sum of p term(x).
template <class T, class O, class F> DEVICE T expect(const O& outcomes, F term) {
    T sum = T(-0.0);
#pragma unroll 1
    for (u32 i = 0; i < outcomes.count(); i++) sum = fused(term(outcomes.worth(i)), outcomes.probability(i), sum);
    return sum;
}

template <class T, class F> DEVICE T expect(const Sure<T>& sure, F term) { return term(sure.value); }
