// One step back of the induction over remaining targets. A thread is a node, and neighbouring threads read neighbouring
// numbers of the later layer.
#pragma once
#include "../num/real.cuh"

// One node of the new layer.
struct TargetNode {
    const TargetLaunch& launch;
    const TargetRow& row;
    u32 index, own;

    DEVICE double node(u32 at) const { return row.node + double(at); }
    DEVICE double line(double node) const { return fused(row.slope, node, row.base); }
    DEVICE const double* later(u32 array) const { return launch.later + u64(array) * launch.later_nodes; }
    DEVICE double& made(u32 array) const { return launch.made[u64(array) * launch.nodes + index]; }

    template <class Add> DEVICE void each_term(u32 action, Add add) const {
        const u32* bounds = launch.first_term + row.first_action + action;
#pragma unroll 1
        for (u32 term = bounds[0], end = bounds[1]; term < end; term++) add(launch.terms[term]);
    }

    // Side 0 is the loss that the policy is sure of, and side 1 the least.
    DEVICE void rounded(u32 side) const {
        double best = infinity<double>(), here = node(own);
        u32 chosen = 0;
#pragma unroll 1
        for (u32 action = 0; action < row.actions; action++) {
            double sum = 0.0;
            each_term(action, [&](const TargetTerm& term) {
                if (own >= term.to) sum += fused(term.slope, here, term.base);
                else if (own >= term.from) sum = fused(term.probability, later(side)[term.source + (side == 0 ? term.is_between : 0) + launch.stride * (own - term.from)], sum);
            });
            if (sum < best * (side == 0 ? CLEARLY_LESS : 1.0)) best = sum, chosen = action;
        }
        if (side == 0) launch.actions[index] = chosen;
        if (row.actions == 0) best = at_least(line(here), 0.0) + (side == 0 ? row.sure_margin : row.least_margin);
        made(side) = here <= row.live_from ? 0.0 : here > row.live_to ? line(here) : best;
    }

    DEVICE double estimate(double node, double best) const {
        return node < row.live_from ? 0.0 : node > row.live_to ? line(node) : row.actions > 0 ? best : at_least(line(node), 0.0);
    }

    // Its cell begins at the node before it, so it backs that up too, from numbers that it mostly has to read anyway.
    DEVICE void interpolated() const {
        double best = infinity<double>(), best_before = best, least_here = best, least_before = best, sure_here = 0.0, sure_before = 0.0;
        double top = node(own), bottom = top - 1.0;
        u32 chosen = 0;
#pragma unroll 1
        for (u32 action = 0; action < row.actions; action++) {
            double q = 0.0, q_before = 0.0, under = 0.0, over = 0.0;
            each_term(action, [&](const TargetTerm& term) {
                if (own < term.from) return;
                if (own > term.to || term.from == term.to) {
                    if (own > term.to) q_before += fused(term.slope, bottom, term.base);
                    q += fused(term.slope, top, term.base);
                    return;
                }
                u32 source = term.source + (own - term.from), next = source + term.is_between;
                double before = later(0)[source - 1], here = later(0)[source];
                if (own > term.from) q_before = fused(term.below, before, fused(term.above, here, q_before));
                if (own == term.to) {
                    q += fused(term.slope, top, term.base);
                    return;
                }
                double after = later(0)[source + 1], kink = (after - here) - (here - before);
                q = fused(term.below, here, fused(term.above, after, q));
                under = fused(term.probability, at_least(later(1)[source], later(1)[next]), fused(term.kink, at_least(kink, 0.0), under));
                over = fused(term.probability, at_least(later(2)[source], later(2)[next]), fused(term.kink, at_least(-kink, 0.0), over));
            });
            least_here = at_most(least_here, q - under), least_before = at_most(least_before, q_before - under);
            if (q < best * CLEARLY_LESS) best = q, chosen = action, sure_here = q + over, sure_before = q_before + over;
            if (q_before < best_before * CLEARLY_LESS) best_before = q_before;
        }
        double before = estimate(bottom, best_before), here = estimate(top, best), low = line(bottom), high = line(top);
        double at_kink = low < 0.0 && 0.0 < high ? fused(before - here, low / row.slope, before) : 0.0;
        double most = at_least(at_least(before - at_least(low, 0.0), here - at_least(high, 0.0)), at_kink);
        bool is_live = row.live_from < top && top <= row.live_to;
        launch.actions[index] = chosen;
        made(0) = here;
        made(1) = is_live && row.actions > 0 ? at_most(at_least(here - least_here, before - least_before), most) : most;
        made(2) = !is_live ? 0.0 : row.actions > 0 ? at_least(sure_here - here, sure_before - before) : row.sure_margin;
    }
};

KERNEL(target_step, 256, 1, TargetLaunch) {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x, low = 0;
    if (index >= launch.nodes) return;
    for (u32 high = launch.row_count; high - low > 1;) {
        u32 middle = (low + high) / 2;
        if (launch.rows[middle].first <= index) low = middle;
        else high = middle;
    }
    TargetNode node{launch, launch.rows[low], index, index - launch.rows[low].first};
    Form form = Form(FIXED(form, launch.form));
    if (form == Form::Interpolated) return node.interpolated();
    node.rounded(0);
    if (form == Form::Rounded) node.rounded(1);
}
