// What every header needs.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ __forceinline__
// A kernel takes one struct, whose layout is generated from the host's. It keeps to the registers that let so many
// `blocks` share a multiprocessor, since every kernel here waits on loads.
#define KERNEL(name, threads, blocks, Launch) \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Launch launch)

// A word of the launch's argument, which the host may replace by a constant before the driver compiles the kernel. The
// code for all its other values then drops out. So one kernel in the PTX runs as fast as one for each case would.
#define FIXED(name, word) ([&] { u32 same; asm("mov.u32 %0, %1; // fixed " #name : "=r"(same) : "r"(u32(word))); return same; }())

DEVICE void* dynamic_shared() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

template <class X, int N> struct Array {
    X items[N];
    DEVICE X& operator[](int i) { return items[i]; }
    DEVICE const X& operator[](int i) const { return items[i]; }
};

// A run's column of a table that is laid out by entry and then by run.
template <class X> struct Column {
    X* first;
    u32 stride;
    DEVICE X& operator[](u32 entry) const {
        return *reinterpret_cast<X*>(reinterpret_cast<char*>(first) + u64(entry) * u32(stride * sizeof(X)));
    }
};

using Stream = Array<u32, 4>;

// The constants of a number type, in generated.cuh.
template <class T> struct Float;
