// What the layers share: loops over a block's threads, and one run's part of the launch's arrays. A block is one run.
// Every sum belongs to one thread and has a fixed order, so a run gives the same bits each time.
#pragma once
#include "../num/real.cuh"

#define FOR_EACH(index, count) for (u32 index = threadIdx.x; index < u32(count); index += DQN_THREADS)

constexpr u32 ABSENT = ~0u;

DEVICE float relu(float x) { return at_least(x, 0.0f); }

// Eight numbers, loaded as two vectors.
struct alignas(16) Eight {
    float at[8];
};

struct Pass {
    const NetLaunch<float>& net;
    float *weights, *gradient;
    // A row for each place, with every layer side by side, before its ReLU. Going backward, errors take their place.
    float* rows;
    // The `count` states of the pass, and each state's place among them or ABSENT.
    u32 *states, *places;
    u32 count;

    DEVICE Pass(const NetLaunch<float>& net, u64 run)
        : net(net), weights(net.weights + run * net.weight_count), gradient(net.moments + 3 * run * net.weight_count),
          rows(net.rows + run * net.most_places * net.row_width), states(net.lists + run * (net.most_places + net.states)),
          places(states + net.most_places), count(0) {}

    DEVICE float* row(u32 place) const { return rows + u64(place) * net.row_width; }
};
