// What every header needs.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ __forceinline__
// A function that is not inlined, so that what it works out ahead of its loops holds no registers in between its calls.
#define APART __device__ __noinline__
// A kernel takes one struct, whose layout is generated from the host's. It keeps to the registers that let so many
// `blocks` share a multiprocessor, since every kernel here waits on loads.
#define KERNEL(name, threads, blocks, Launch) \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Launch launch)

DEVICE void* dynamic_shared() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

template <class X, int N> struct Array {
    X items[N];
    DEVICE X& operator[](int i) { return items[i]; }
    DEVICE const X& operator[](int i) const { return items[i]; }
};

using Stream = Array<u32, 4>;

// The constants of a number type, in generated.cuh.
template <class T> struct Float;
