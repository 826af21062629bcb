// One step back of the induction over remaining targets. A thread is a node of one side, and neighbouring threads read
// neighbouring losses.
#pragma once
#include "../num/real.cuh"

// The loss of a row's `action` at its node `own`.
DEVICE double sum_terms(const TargetLaunch& launch, u32 side, const TargetRow& row, u32 action, u32 own) {
    const double *losses = launch.later_losses + side * launch.later_stride, *kinks = launch.later_kinks + side * launch.later_stride;
    const u32* first_term = launch.first_term + row.first_action + action;
    double sum = 0.0, node = row.node + double(own);
#pragma unroll 1
    for (u32 index = first_term[0], end = first_term[1]; index < end; index++) {
        const TargetTerm& term = launch.terms[index];
        if (own >= term.to) {
            sum += fused(term.slope, node, term.base);
        } else if (own >= term.from) {
            u64 source = term.source + (own - term.from);
            sum = fused(term.below, losses[source], fused(term.above, losses[source + 1], fused(term.kink, kinks[source], sum)));
        }
    }
    return sum;
}

DEVICE const TargetRow& row_of(const TargetLaunch& launch, u32 index) {
    u32 low = 0;
    for (u32 high = launch.row_count; high - low > 1;) {
        u32 middle = (low + high) / 2;
        if (launch.rows[middle].first <= index) low = middle;
        else high = middle;
    }
    return launch.rows[low];
}

// Each phase needs the last one's results at the neighbouring nodes, so it is a launch of its own.
KERNEL(target_step, 256, 1, TargetLaunch) {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x, side = blockIdx.y, phase = FIXED(phase, launch.phase);
    if (index >= launch.nodes) return;
    double* loss = launch.losses + side * launch.stride + index;
    if (phase == 2) {
        double sign = side == 0 ? 1.0 : -1.0;
        if (index == 0 || index + 2 > launch.nodes) return;
        double here = sign * ((loss[0] - loss[-1]) - (loss[1] - loss[0])), next = sign * ((loss[1] - loss[0]) - (loss[2] - loss[1]));
        double larger = here > next ? here : next;
        launch.kinks[side * launch.stride + index] = sign * (larger > 0.0 ? larger : 0.0);
        return;
    }
    const TargetRow& row = row_of(launch, index);
    u32 own = index - row.first;
    if (phase == 0) {
        double best = 0.0, less = side == 0 ? CLEARLY_LESS : 1.0;
        u32 chosen = 0;
#pragma unroll 1
        for (u32 action = 0; action < row.actions; action++) {
            double sum = sum_terms(launch, side, row, action, own);
            if (action == 0 || sum < best * less) best = sum, chosen = action;
        }
        *loss = best;
        if (side == 0) launch.actions[index] = chosen;
        return;
    }
    double best = *loss, node = row.node + double(own), line = fused(row.slope, node, row.base);
    if (side == 0 && launch.between_nodes && own + 1 < row.count && launch.actions[index] != launch.actions[index + 1]) {
        double sum = sum_terms(launch, side, row, launch.actions[index + 1], own);
        best = sum > best ? sum : best;
    }
    if (row.actions == 0) best = (side == 0 ? row.sure_margin : row.least_margin) + (line > 0.0 ? line : 0.0);
    *loss = node < row.live_from ? 0.0 : node > row.live_to ? line : best;
}
