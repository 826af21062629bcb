// Just enough of CUDA C++ for the kernels to compile for the CPU. A block's threads are fibers, which run one at a time
// from barrier to barrier.
#pragma once
#include <cmath>
#include <cstring>
#include <map>
#include <string>

struct Index {
    unsigned x, y, z;
};
inline Index threadIdx, blockIdx, blockDim, gridDim;

struct Kernel {
    void (*run)(void* argument);
    unsigned most_threads;
    unsigned shared_limit = 48 * 1024;
};

inline std::map<std::string, Kernel>& kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

// Waits for the whole block at the barrier of this source line, and returns whether any thread voted.
bool barrier(int line, bool vote);
void* dynamic_shared();

#define DEVICE inline
#define KERNEL(name, threads, Launch)                                                                        \
    static void name(const Launch launch);                                                                   \
    static const bool name##_listed =                                                                        \
        kernels().emplace(#name, Kernel{[](void* argument) { name(*(Launch*)argument); }, threads}).second;  \
    static void name(const Launch launch)
// Blocks run one after the other, so they can all have the same memory.
#define __shared__ static
#define __syncthreads() barrier(__LINE__, false)
#define __syncthreads_or(vote) barrier(__LINE__, vote)

template <class To, class From> To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
#define __float_as_uint same_bits<unsigned, float>
#define __uint_as_float same_bits<float, unsigned>
#define __double_as_longlong same_bits<long long, double>
#define __longlong_as_double same_bits<double, long long>
