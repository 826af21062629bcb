// The gamble of one action of a model.
#pragma once
#include "../num/real.cuh"

// Its outcomes, each worth r + γ V(next).
template <class T> struct Worths {
    const Term<T>* terms;
    Column<T> v;
    T gamma;

    // In as few loads as its size allows.
    struct alignas(sizeof(Term<T>) % 16 == 0 ? 16 : 8) Whole : Term<T> {};
    DEVICE Whole term(u32 i) const { return static_cast<const Whole*>(terms)[i]; }

    DEVICE u32 count() const { return term(0).count; }
    DEVICE T probability(u32 i) const { return term(i).probability; }
    DEVICE T worth(u32 i) const { return fused(v[term(i).next], gamma, term(i).reward); }
};
