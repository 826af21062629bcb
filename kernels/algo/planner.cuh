// vi and vi-damped. The lanes of a warp are 32 runs, so a warp reads one entry of the model and 32 consecutive values,
// and never diverges on the model's shape. The warps of a block share out the states.
#pragma once
#include "../criterion/rule.cuh"

// A run's column of a table that is laid out by entry and then by run.
template <class T> struct Column {
    T* first;
    u32 stride;
    DEVICE T& operator[](u64 entry) const { return first[entry * stride]; }
};

// The outcomes of one pair, each worth r + γ V(next).
template <class T> struct Worths {
    const Term<T>* terms;
    u32 length;
    Column<T> v;
    T gamma;
    DEVICE u32 count() const { return length; }
    DEVICE T probability(u32 i) const { return terms[i].probability; }
    DEVICE T worth(u32 i) const { return fused(v[terms[i].next], gamma, terms[i].reward); }
};

// What a sweep, or one warp's part of it, did to a run. Extremes and flags merge in any order to the same bits.
template <class T> struct Swept {
    T change, lowest, highest, largest;
    bool overflowed, vanished, underflowed;

    DEVICE void merge(const Swept& other) {
        change = at_least(change, other.change);
        lowest = at_most(lowest, other.lowest);
        highest = at_least(highest, other.highest);
        largest = at_least(largest, other.largest);
        overflowed |= other.overflowed;
        vanished |= other.vanished;
        underflowed |= other.underflowed;
    }
};

// Counts a sweep, and decides whether it was the last.
template <class T> DEVICE Verdict judge(PlannerRun<T>& run, const Swept<T>& sweep) {
    double change = sweep.change, lowest = sweep.lowest - change, highest = sweep.highest + change;
    double size = highest > -lowest ? highest : -lowest;
    double noise = run.per_magnitude * size + (run.per_span * highest - run.per_span * lowest) + run.floor;
    run.error_bound = (run.gamma * change + noise) / (1.0 - run.gamma);
    run.iterations++;
    run.patience -= change <= noise;

    bool settled = change == 0.0 || change < run.threshold || run.error_bound <= run.tolerance || run.patience == 0;
    if (sweep.overflowed) return Verdict::Overflowed;
    if (sweep.vanished) return Verdict::Vanished;
    if (settled) return sweep.underflowed ? Verdict::Underflowed : Verdict::Finished;
    if (run.iterations < run.max_iterations) return Verdict::Running;
    if (run.gamma == 1.0) return Verdict::Diverged;
    return sweep.underflowed ? Verdict::Underflowed : Verdict::Exhausted;
}

// This warp's part of a sweep. Every thread of the block has to call it, for the barriers.
template <class T, bool DAMPED>
DEVICE Swept<T> sweep(const PlannerLaunch<T>& launch, const Risk<T>& risk, T gamma, u32 index, bool running) {
    Rule rule(launch.slice.rule);
    Column<T> v{launch.v + index, launch.run_count}, q{launch.q + index, launch.run_count};
    auto worths = [&](u32 pair) {
        u32 first = launch.first_term[pair];
        return Worths<T>{launch.terms + first, launch.first_term[pair + 1] - first, v, gamma};
    };
    Watch<T> watch(rule.precision);
    Swept<T> swept{};

    if (DAMPED) {
        for (u32 pair = threadIdx.y; running && pair < launch.pairs; pair += PLANNER_WARPS)
            q[pair] = rule.update(q[pair], worths(pair), risk, watch);
        __syncthreads();
    }
    // The states of a stage do not read each other, so they give what the CPU's sweep in order gives. Once the damped
    // Q are in, no state reads any other, and they are all one stage.
    for (u32 stage = 0; stage < (DAMPED ? 1 : launch.stages); stage++) {
        u32 end = launch.stage_bounds[DAMPED ? launch.stages : stage + 1];
        for (u32 at = launch.stage_bounds[stage] + threadIdx.y; running && at < end; at += PLANNER_WARPS) {
            u32 state = launch.order[at];
            T best = -infinity<T>();
            for (u32 pair = launch.first_pair[state]; pair < launch.first_pair[state + 1]; pair++) {
                T value = DAMPED ? q[pair] : rule.backup(worths(pair), risk, watch);
                if (!DAMPED) q[pair] = value;
                best = at_least(best, value);
                swept.overflowed |= !is_finite(value);
            }
            swept.change = at_least(swept.change, magnitude(best - v[state]));
            swept.lowest = at_most(swept.lowest, best);
            swept.highest = at_least(swept.highest, best);
            v[state] = best;
        }
        __syncthreads();
    }
    swept.merge({0, 0, 0, watch.largest, !is_finite(watch.largest), watch.vanished, watch.underflowed()});
    return swept;
}

template <class T, bool DAMPED> DEVICE void plan(const PlannerLaunch<T>& launch) {
    __shared__ Swept<T> parts[PLANNER_WARPS][32];
    __shared__ bool goes_on[32];
    const Slice<T>& slice = launch.slice;
    u32 place = blockIdx.x * 32 + threadIdx.x, recorded = 0;
    bool is_run = place < slice.places, running = is_run;
    u32 index = slice.active[is_run ? place : blockIdx.x * 32];
    PlannerRun<T>& run = launch.runs[index];
    Risk<T> risk = run.risk;
    T gamma = T(run.gamma);

    for (u32 sweeps = 0; sweeps < slice.budget && __syncthreads_or(running); sweeps++) {
        parts[threadIdx.y][threadIdx.x] = sweep<T, DAMPED>(launch, risk, gamma, index, running);
        __syncthreads();
        if (running && threadIdx.y == 0) {
            Swept<T> swept = parts[0][threadIdx.x];
            for (u32 warp = 1; warp < PLANNER_WARPS; warp++) swept.merge(parts[warp][threadIdx.x]);
            Verdict verdict = judge(run, swept);
            run.verdict = u32(verdict);
            if (slice.sample_room > 0 && verdict != Verdict::Overflowed && verdict != Verdict::Vanished) {
                T v_start = Column<T>{launch.v + index, launch.run_count}[launch.start];
                slice.samples[u64(place) * slice.sample_room + recorded++] = {v_start, swept.largest, 0.0, 0};
            }
            goes_on[threadIdx.x] = verdict == Verdict::Running && (recorded == 0 || recorded < slice.sample_room);
        }
        __syncthreads();
        running = running && goes_on[threadIdx.x];
    }
    if (is_run && threadIdx.y == 0) {
        slice.reports[2 * place] = run.verdict;
        slice.reports[2 * place + 1] = recorded;
    }
}
