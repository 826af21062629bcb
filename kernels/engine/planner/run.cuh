// What a sweep did to a planner's run, and when the run stops.
#pragma once
#include "../../criterion/risk.cuh"

u32 word_like(float);
u64 word_like(double);

// The bits of `failures`.
constexpr u32 OVERFLOWED = 1, VANISHED = 2, UNDERFLOWED = 4;

// What a sweep, or one worker's part of it, did to a run. Extremes and flags merge in any order to the same bits.
template <class T> struct SweepStats {
    T change, lowest, highest, size, largest;
    // As wide as the others, since a narrower load would meet bank conflicts.
    decltype(word_like(T())) failures;

    static DEVICE SweepStats none() { return {0, infinity<T>(), -infinity<T>()}; }
    DEVICE T excess() const { return at_least(at_least(T(0), highest), -lowest); }

    DEVICE void merge(const SweepStats& other) {
        change = at_least(change, other.change);
        lowest = at_most(lowest, other.lowest);
        highest = at_least(highest, other.highest);
        size = at_least(size, other.size);
        largest = at_least(largest, other.largest);
        failures |= other.failures;
    }
};

// For shared memory, where an odd number of words for each thread avoids bank conflicts.
template <class T> struct PaddedStats {
    SweepStats<T> stats;
    T padding;
};

static_assert(sizeof(SweepStats<float>) == SWEEP_STATS_LENGTH * 4 && sizeof(SweepStats<double>) == SWEEP_STATS_LENGTH * 8);

// The λ of erm at a step.
template <class T> DEVICE double lambda_at(const PlannerRun<T>& run, u32 step) {
    double lambda = run.lambda;
    for (double gamma = run.gamma; step > 0; gamma *= gamma, step /= 2) lambda = step % 2 == 1 ? lambda * gamma : lambda;
    return lambda;
}

template <class T> DEVICE double allowed(const PlannerRun<T>& run) { return run.tolerance * at_most(run.start_size, 1.0); }

template <class T> DEVICE double unsettled(const PlannerRun<T>& run, const SweepStats<T>& sweep) {
    return run.shift_factor > 0.0 || FIXED(is_long_run, run.is_long_run) ? double(sweep.highest) - double(sweep.lowest) : double(sweep.excess());
}

DEVICE double shared_move(double lowest, double highest) {
    double nearest = at_least(0.0, lowest) + at_most(0.0, highest);
    return highest - lowest <= 2.0 * magnitude(nearest) ? 0.5 * (lowest + highest) : nearest;
}

template <class T> DEVICE bool settles_by_span(PlannerRun<T>& run, double lowest, double highest, double start, double noise) {
    double shift = run.shift_factor * 0.5 * (lowest + highest), size = magnitude(start + shift);
    double bound = run.shift_factor * 0.5 * (highest - lowest) + noise / (1.0 - run.gamma) + run.per_size * magnitude(shift);
    if (!(bound <= AIM * run.tolerance * at_most(size, 1.0))) return false;
    run.shift = shift, run.error_bound = bound, run.start_size = size;
    return true;
}

// Counts an iteration toward a fixed point, and returns whether it is there.
template <class T> DEVICE bool settles(PlannerRun<T>& run, const SweepStats<T>& sweep, double start, double noise, double slack) {
    if (run.shift_factor > 0.0 && settles_by_span(run, sweep.lowest, sweep.highest, start, noise + slack * sweep.size)) return true;
    double change = sweep.change, excess = sweep.excess(), size = magnitude(start), start_move = magnitude(start - run.start);
    run.error_bound = (run.gamma * change + noise) / (1.0 - run.gamma);
    bool is_fading = size <= magnitude(run.start) && (size > 0.0 || run.iterations > run.places);
    run.start = start;
    run.start_size = is_fading ? at_least(size, run.least_size) : size;
    double rounding = slack * run.start_size;
    bool is_negligible = excess <= Float<double>::ROUNDING * (1.0 - run.gamma) * run.start_size;

    start_move = rounding < start_move ? start_move : infinity<double>();
    bool has_progress = !is_negligible && (excess < run.least_excess || start_move < run.least_start_move);
    run.least_excess = is_negligible ? run.least_excess : at_most(run.least_excess, excess);
    run.least_start_move = at_most(run.least_start_move, start_move);
    double built_up = run.gamma < 1.0 ? 2.0 / (1.0 - run.gamma) : 1.0;
    run.waited = has_progress ? 0 : run.waited + (is_negligible || change <= built_up * (noise + run.reward_noise));
    bool is_close = is_negligible || (run.gamma < 1.0 && excess <= CLEAR * rounding);

    double ratio = excess / run.last_excess;
    bool is_steady = ratio < 1.0 && magnitude(ratio - run.last_ratio) < STEADY * (1.0 - ratio);
    run.last_excess = excess, run.last_ratio = ratio;
    bool settled = change == 0.0 || change < run.threshold * at_most(run.start_size, 1.0) || run.error_bound <= AIM * allowed(run) ||
                   run.waited >= (is_close ? run.patience : run.long_patience);
    bool is_growing = at_least(run.last_size, run.capped_above) < sweep.size;
    run.last_size = sweep.size;
    double whole = at_most(ratio, run.gamma) / (1.0 - at_most(ratio, run.gamma)), most = at_least(+PLAIN_EXTRAPOLATION, FARTHEST_EXTRAPOLATION * sweep.size / excess);
    run.shift = settled || run.shift_factor == 0.0 ? 0.0 : run.shift_factor * shared_move(sweep.lowest, sweep.highest);
    if (run.shift_factor > 0.0 && is_steady && 1.0 - ratio < 4.0 * (1.0 - run.gamma) && excess > run.harmful_above)
        run.extrapolates_below /= 64.0, run.harmful_above = infinity<double>();
    bool needs_jump = !is_close && !settled && magnitude(run.shift) <= 0.01 * run.shift_factor * excess;
    if (is_steady && excess < run.extrapolates_below && needs_jump && (whole <= most || is_growing)) {
        run.extrapolates_below = whole <= most ? 0.5 * excess : 2.0 * excess;
        run.harmful_above = 2.0 * run.extrapolates_below;
        run.capped_above = whole <= most ? run.capped_above : 2.0 * sweep.size;
        run.extrapolation = at_most(whole, most), run.last_excess = 0.0;
        run.least_excess = run.least_start_move = infinity<double>();
    }
    return settled;
}

// Counts an iteration of rvi, and returns whether all values now move alike.
template <class T> DEVICE bool moves_alike(PlannerRun<T>& run, double lowest, double highest, double start, double noise) {
    if (run.can_end) lowest = at_most(lowest, 0.0), highest = at_least(highest, 0.0);
    double span = highest - lowest, gain = at_least(at_least(0.0, lowest), -highest);
    run.start_size = at_least(gain, run.least_size);
    if (span <= 0.5 * allowed(run) + noise) return true;
    run.extrapolation = span < STALLED * run.last_excess ? 0.0 : -DAMPING;
    run.shift = run.can_end ? 0.0 : -start, run.last_excess = span;
    return false;
}

// Counts an iteration, after which the likeliest start is worth `start`, and decides whether it was the last.
template <class T> DEVICE RunState count_iteration(PlannerRun<T>& run, const SweepStats<T>& sweep, double start, double slack) {
    double noise = run.per_size * (double(sweep.size) + double(sweep.change)) + run.floor;
    bool is_long_run = FIXED(is_long_run, run.is_long_run);
    run.iterations++, run.extrapolation = run.shift = 0.0;
    run.has_policy = !run.is_settling || run.steps_left == 0;
    if (!run.is_settling) {
        run.error_bound = run.gamma * run.error_bound + noise, run.truncation = run.gamma * run.truncation;
        run.steps_left--, run.start_size = magnitude(start);
    } else if (is_long_run) {
        run.is_settling = !moves_alike(run, sweep.lowest, sweep.highest, start, noise);
    } else if (settles(run, sweep, start, noise, slack)) {
        run.is_settling = false, run.truncation = at_most(run.error_bound, allowed(run));
    }
    run.evaluating = u32(at_most(run.evaluations, 2ull << at_most(run.iterations, 9ull)));
    run.enough = at_least(slack * run.start_size, unsettled(run, sweep) / 1024.0);
    if (run.shift_factor > 0.0) run.enough = at_least(at_least(run.enough, 0.5 * allowed(run) / run.shift_factor), 2.0 * noise);
    else if (is_long_run) run.enough = at_least(run.enough, 0.5 * allowed(run));
    if (!run.is_settling && 0 < run.steps_left && run.steps_left <= run.risky_steps) set_parameter(run.risk, lambda_at(run, run.steps_left - 1));
    if (run.risk.decay > T(0)) decay_step(run.risk, T(double(run.iterations + 1)));

    if (sweep.failures & OVERFLOWED) return RunState::Overflowed;
    if (sweep.failures & VANISHED) return RunState::Vanished;
    if (!run.is_settling && run.steps_left == 0) return sweep.failures & UNDERFLOWED ? RunState::Underflowed : RunState::Finished;
    if (!run.is_settling || run.iterations < run.max_iterations) return RunState::Running;
    if (run.gamma == 1.0 && !is_long_run) return RunState::Diverged;
    return sweep.failures & UNDERFLOWED ? RunState::Underflowed : RunState::Exhausted;
}
