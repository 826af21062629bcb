// One pass of some states through a run's network. A block is one run, and each of its threads has to make every call.
#pragma once
#include "block.cuh"

struct Pass {
    const NetLaunch<float>& net;
    float* weights;
    // All that lasts no longer than a launch. It is in shared memory if it fits there, and it starts as zeros.
    float* workspace;
    u32 count;

    template <class X = float> DEVICE X* array(u32 start) const { return reinterpret_cast<X*>(workspace + start); }

    // The `count` states of the pass, and each state's place among them or ABSENT.
    DEVICE u32* states() const { return array<u32>(net.workspace.states); }
    DEVICE u32* places() const { return array<u32>(net.workspace.places); }

    // A row for each place, with the outputs of every layer side by side. Going backward, errors replace them.
    DEVICE float* row(u32 place) const { return workspace + net.workspace.rows + u64(place) * net.row_width; }
    DEVICE float* outputs(u32 place) const { return row(place) + net.output_column; }

    // Calls take(unit, sums) with the sums over all rows of each four of the `width` units from `column` on.
    template <class F> DEVICE void sum_rows(u32 column, u32 width, F take) const {
        FOR_EACH(entry, whole_warps(width / 4 * TEAM)) {
            u32 unit = entry / TEAM * 4, end = unit < width ? count : 0;
            Four sums{};
#pragma unroll 4
            for (u32 place = entry % TEAM; place < end; place += TEAM) sums = sums + load<4>(row(place) + column + unit);
            sums = sum_across<TEAM, 4>(sums);
            if (unit < width && entry % TEAM == 0) take(unit, sums);
        }
    }
};

template <bool IS_SHARED> DEVICE Pass pass_of(const NetLaunch<float>& net, u64 run) {
    float* workspace = IS_SHARED ? static_cast<float*>(dynamic_shared()) : net.workspace.memory + run * net.workspace.words;
    if (IS_SHARED) FOR_EACH(four, net.workspace.words / 4) store(workspace + 4 * four, Four{});
    __syncthreads();
    return {net, net.weights + run * net.weight_count, workspace, 0};
}
