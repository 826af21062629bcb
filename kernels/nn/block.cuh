// How the threads of a block share out loops, move floats as vectors, and add up their sums. Every sum has a fixed
// order, so a run gives the same bits each time.
#pragma once
#include "../num/real.cuh"

// The thread's index, read anew each time. The compiler would otherwise work out every layer's addresses ahead of the
// training loop, and spill them.
DEVICE u32 thread() {
    u32 index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    return index;
}

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define FOR_EACH(index, count) ROLLED for (u32 index = thread(); index < u32(count); index += blockDim.x)

constexpr u32 WARP = 32;
// The threads that split one long sum. Their 16-byte loads fill a line of the cache, or all banks of shared memory.
constexpr u32 TEAM = 8;

DEVICE u32 whole_warps(u32 threads) { return (threads + WARP - 1) / WARP * WARP; }

// Thread 0 does `work`, once all have finished reading what it may change. All then see what it did.
template <class F> DEVICE void in_one_thread(F work) {
    __syncthreads();
    if (thread() == 0) work();
    __syncthreads();
}

template <int N> using Floats = Array<float, N>;
using Four = Floats<4>;

// These move 16 bytes at a time if N allows it, and otherwise 8. The address has to be aligned to that.
template <int N> DEVICE Floats<N> load(const float* from) {
    Floats<N> x;
    UNROLLED for (int i = 0; i < N; i += N % 4 == 0 ? 4 : 2) {
        if constexpr (N % 4 == 0) {
            float4 part = *reinterpret_cast<const float4*>(from + i);
            x[i] = part.x, x[i + 1] = part.y, x[i + 2] = part.z, x[i + 3] = part.w;
        } else {
            float2 part = *reinterpret_cast<const float2*>(from + i);
            x[i] = part.x, x[i + 1] = part.y;
        }
    }
    return x;
}

template <int N> DEVICE void store(float* to, const Floats<N>& x) {
    UNROLLED for (int i = 0; i < N; i += N % 4 == 0 ? 4 : 2) {
        if constexpr (N % 4 == 0) *reinterpret_cast<float4*>(to + i) = {x[i], x[i + 1], x[i + 2], x[i + 3]};
        else *reinterpret_cast<float2*>(to + i) = {x[i], x[i + 1]};
    }
}

template <int N, class F> DEVICE Floats<N> floats(F item) {
    Floats<N> x;
    UNROLLED for (int i = 0; i < N; i++) x[i] = item(i);
    return x;
}

template <int N> DEVICE Floats<N> operator+(const Floats<N>& a, const Floats<N>& b) { return floats<N>([&](int i) { return a[i] + b[i]; }); }
template <int N> DEVICE Floats<N> operator-(const Floats<N>& a, const Floats<N>& b) { return floats<N>([&](int i) { return a[i] - b[i]; }); }
template <int N> DEVICE Floats<N> relu(const Floats<N>& x) { return floats<N>([&](int i) { return at_least(x[i], 0.0f); }); }

// Adds factor · x to the sums.
template <int N> DEVICE void add_scaled(Floats<N>& sums, float factor, const Floats<N>& x) {
    UNROLLED for (int i = 0; i < N; i++) sums[i] = fused(factor, x[i], sums[i]);
}

// Adds a[i] · b[j] to sums[N · i + j].
template <int M, int N> DEVICE void add_products(Floats<M * N>& sums, const Floats<M>& a, const Floats<N>& b) {
    UNROLLED for (int i = 0; i < M * N; i++) sums[i] = fused(a[i / N], b[i % N], sums[i]);
}

template <int N> DEVICE void add_dot(float& sum, const Floats<N>& a, const Floats<N>& b) {
    UNROLLED for (int i = 0; i < N; i++) sum = fused(a[i], b[i], sum);
}

DEVICE float from_other_lane(float x, u32 distance) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(distance));
    return x;
}

// Adds up the sums of each LANES neighbours, and deals the totals out among them in order, in parts of KEPT. Where there
// are more lanes than parts, neighbours get the same one. The whole warp has to call it.
template <int LANES, int KEPT, int N> DEVICE Floats<KEPT> sum_across(const Floats<N>& sums) {
    if constexpr (LANES == 1) {
        return sums;
    } else if constexpr (N == KEPT) {
        return sum_across<LANES / 2, KEPT>(floats<N>([&](int i) { return sums[i] + from_other_lane(sums[i], LANES / 2); }));
    } else {
        bool is_upper = thread() & LANES / 2;
        return sum_across<LANES / 2, KEPT>(floats<N / 2>([&](int i) {
            float lower = sums[i], upper = sums[N / 2 + i];
            return (is_upper ? upper : lower) + from_other_lane(is_upper ? lower : upper, LANES / 2);
        }));
    }
}

// Starts to bring so many floats into the L2 cache, so that the wait for them overlaps other work.
DEVICE void prefetch(const float* first, u32 count) {
    constexpr u32 STRIDE = 16;
    FOR_EACH(part, count / STRIDE) asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(first + part * STRIDE)));
}
