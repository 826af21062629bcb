// The planners, in two layouts. Many runs: the lanes of a warp are 32 runs, so a warp reads one entry of the
// model and 32 consecutive values, and the warps of a block share out the states. Few runs on a large model: the whole
// grid shares out the states, and each pass over them is a launch.
#pragma once
#include "../criterion/rule.cuh"
#include "slice.cuh"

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
    return run.shift_factor > 0.0 ? double(sweep.highest) - double(sweep.lowest) : double(sweep.excess());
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

// Counts an iteration, after which the likeliest start is worth `start`, and decides whether it was the last.
template <class T> DEVICE RunState count_iteration(PlannerRun<T>& run, const SweepStats<T>& sweep, double start, double slack) {
    double noise = run.per_size * (double(sweep.size) + double(sweep.change)) + run.floor;
    run.iterations++, run.extrapolation = run.shift = 0.0;
    run.has_policy = !run.is_settling || run.steps_left == 0;
    if (!run.is_settling) {
        run.error_bound = run.gamma * run.error_bound + noise, run.truncation = run.gamma * run.truncation;
        run.steps_left--, run.start_size = magnitude(start);
    } else if (settles(run, sweep, start, noise, slack)) {
        run.is_settling = false, run.truncation = at_most(run.error_bound, allowed(run));
    }
    run.evaluating = u32(at_most(run.evaluations, 2ull << at_most(run.iterations, 9ull)));
    run.enough = at_least(slack * run.start_size, unsettled(run, sweep) / 1024.0);
    if (run.shift_factor > 0.0) run.enough = at_least(at_least(run.enough, 0.5 * allowed(run) / run.shift_factor), 2.0 * noise);
    if (!run.is_settling && 0 < run.steps_left && run.steps_left <= run.risky_steps) set_parameter(run.risk, lambda_at(run, run.steps_left - 1));
    if (run.risk.decay > T(0)) decay_step(run.risk, T(double(run.iterations + 1)));

    if (sweep.failures & OVERFLOWED) return RunState::Overflowed;
    if (sweep.failures & VANISHED) return RunState::Vanished;
    if (!run.is_settling && run.steps_left == 0) return sweep.failures & UNDERFLOWED ? RunState::Underflowed : RunState::Finished;
    if (!run.is_settling || run.iterations < run.max_iterations) return RunState::Running;
    if (run.gamma == 1.0) return RunState::Diverged;
    return sweep.failures & UNDERFLOWED ? RunState::Underflowed : RunState::Exhausted;
}

// One of the `workers` threads that share a run. Each of its three steps has to wait until all have done the last.
template <class T, bool DAMPED> struct Planner {
    const PlannerLaunch<T>& launch;
    Report<T> report;
    u32 worker, workers;

    DEVICE PlannerRun<T>& run() const { return launch.runs[report.run()]; }
    DEVICE Column<T> column(T* table) const { return {table + report.run(), launch.run_count}; }

    // A pass is a stage. Where no state may read a new value, there is one pass for all Q and then one for all V.
    DEVICE void pass(u32 number, SweepStats<T>& stats) const {
        Rule rule(launch.slice.rule);
        Column<T> v = column(launch.v), q = column(launch.q);
        Risk<T> risk = run().risk;
        T gamma = T(run().gamma);
        bool sets_q = !launch.is_synchronous || number == 0, sets_v = !launch.is_synchronous || number == 1, evaluating = run().evaluating > 0;
        const u32* bounds = launch.stage_bounds + (launch.is_synchronous ? 0 : number);
        UtilityMonitor<T> monitor(rule.precision);

        for (u32 place = bounds[0] + worker; place < bounds[1]; place += workers) {
            u32 first = launch.first_pair[place], taken = evaluating ? first + u32(column(launch.policy)[place]) : 0;
            T chosen = -infinity<T>(), worst = infinity<T>();
            for (u32 pair = first; pair < launch.first_pair[place + 1]; pair++) {
                if (evaluating && pair != taken && !rule.weighs_worst_action()) continue;
                Worths<T> worths{launch.terms + launch.first_term[pair], launch.first_term[pair + 1] - launch.first_term[pair], v, gamma};
                T value = !sets_q ? q[pair] : DAMPED ? rule.update(q[pair], worths, risk, monitor) : rule.backup(worths, risk, monitor);
                if (sets_q) q[pair] = value;
                chosen = !evaluating ? at_least(chosen, value) : pair == taken ? value : chosen;
                worst = at_most(worst, value);
                stats.failures |= OVERFLOWED * !is_finite(value);
            }
            if (!sets_v) continue;
            T value = rule.weighs_worst_action() ? stored(rule.precision, mixed_with_worst(chosen, worst, risk.parameter)) : chosen;
            T moved = value - v[place], past_rounding = T(launch.slack) * magnitude(value) < magnitude(moved) ? moved : T(0);
            stats.change = at_least(stats.change, magnitude(moved));
            stats.lowest = at_most(stats.lowest, past_rounding);
            stats.highest = at_least(stats.highest, past_rounding);
            stats.size = at_least(stats.size, magnitude(value));
            if (launch.moves) column(launch.moves)[place] = past_rounding;
            v[place] = value;
        }
        stats.largest = at_least(stats.largest, monitor.largest);
        stats.failures |= OVERFLOWED * !is_finite(monitor.largest) | VANISHED * monitor.vanished | UNDERFLOWED * monitor.underflowed();
    }

    // For one worker: takes in a whole sweep, if the run took part in it.
    DEVICE void conclude(const SweepStats<T>& stats) const {
        PlannerRun<T>& own = run();
        report.is_fresh() = report.goes_on() && own.evaluating == 0;
        if (report.is_fresh()) {
            report.run_state() = own.run_state = u32(count_iteration(own, stats, column(launch.v)[launch.slice.starts[0]], launch.slack));
            report.is_fresh() = !(stats.failures & (OVERFLOWED | VANISHED));
            if (report.is_fresh() && own.has_policy && launch.slice.room > 0) report.add(stats.largest, T(0), 0);
        } else if (report.goes_on()) {
            own.evaluations--;
            own.evaluating = own.enough < unsettled(own, stats) && is_finite(unsettled(own, stats)) ? own.evaluating - 1 : 0;
        }
    }

    DEVICE T best(u32 place) const {
        T best = -infinity<T>();
        for (u32 pair = launch.first_pair[place]; pair < launch.first_pair[place + 1]; pair++) best = at_least(best, column(launch.q)[pair]);
        return best;
    }

    // After an iteration: extrapolates, takes its policy, and fills in its record.
    DEVICE void note() const {
        if (!report.is_fresh()) return;
        for (u32 place = worker; run().extrapolation > 0.0 && place < launch.places; place += workers)
            column(launch.v)[place] = fused(column(launch.moves)[place], T(run().extrapolation), column(launch.v)[place]);
        for (u32 place = worker; run().shift != 0.0 && place < launch.places; place += workers) column(launch.v)[place] += T(run().shift);
        if (!run().has_policy) return;
        for (u32 place = worker; launch.policy && place < launch.places; place += workers) {
            T most = best(place), enough = fused(magnitude(most), -Float<T>::TIE, most);
            u32 action = 0;
            while (column(launch.q)[launch.first_pair[place] + action] < enough) action++;
            column(launch.policy)[place] = T(action);
            if (launch.slice.record_length > RECORD_HEAD + launch.slice.start_count) report.notes()[launch.slice.start_count + place] = T(action);
        }
        for (u32 i = worker; launch.slice.room > 0 && i < launch.slice.start_count; i += workers) report.notes()[i] = best(launch.slice.starts[i]);
    }
};

template <class T, bool DAMPED> DEVICE void plan(const PlannerLaunch<T>& launch) {
    __shared__ PaddedStats<T> parts[PLANNER_WARPS][32];
    u32 place = blockIdx.x * 32 + threadIdx.x;
    bool is_run = place < launch.slice.places;
    Planner<T, DAMPED> planner{launch, {launch.slice, place}, threadIdx.y, PLANNER_WARPS};

    while (true) {
        bool running = is_run && planner.report.goes_on();
        if (!__syncthreads_or(running && threadIdx.y == 0 && has_time(launch.slice))) break;
        auto stats = SweepStats<T>::none();
        for (u32 pass = 0; pass < launch.passes; pass++) {
            if (running) planner.pass(pass, stats);
            parts[threadIdx.y][threadIdx.x].stats = stats;
            __syncthreads();
        }
        if (running && threadIdx.y == 0) {
            for (u32 warp = 1; warp < PLANNER_WARPS; warp++) stats.merge(parts[warp][threadIdx.x].stats);
            planner.conclude(stats);
        }
        __syncthreads();
        if (running) planner.note();
    }
}

// Does `launch.pass`. The two after the last conclude the sweep, with a block for each run, and note it.
template <class T, bool DAMPED> DEVICE void plan_wide(const PlannerLaunch<T>& launch) {
    constexpr u32 THREADS = 32 * PLANNER_WARPS;
    __shared__ PaddedStats<T> merged[THREADS];
    SweepStats<T>* parts = reinterpret_cast<SweepStats<T>*>(launch.parts);
    u32 places = launch.slice.places, thread = blockIdx.x * THREADS + threadIdx.x;

    if (launch.pass == launch.passes) {
        auto stats = SweepStats<T>::none();
        for (u32 worker = threadIdx.x; worker < launch.workers; worker += THREADS) stats.merge(parts[worker * places + blockIdx.x]);
        merged[threadIdx.x].stats = stats;
        __syncthreads();
        if (threadIdx.x > 0) return;
        for (u32 other = 1; other < at_most(+THREADS, launch.workers); other++) stats.merge(merged[other].stats);
        Planner<T, DAMPED>{launch, {launch.slice, blockIdx.x}, 0, 1}.conclude(stats);
        return;
    }
    Planner<T, DAMPED> planner{launch, {launch.slice, thread % places}, thread / places, launch.workers};
    if (planner.worker >= launch.workers) return;
    if (launch.pass > launch.passes) {
        planner.note();
    } else if (planner.report.goes_on()) {
        auto stats = launch.pass == 0 ? SweepStats<T>::none() : parts[thread];
        planner.pass(launch.pass, stats);
        parts[thread] = stats;
    }
}

// Copies the Q of some runs to where each run's is in one piece, for the host to fetch.
template <class T> DEVICE void copy_columns(const ColumnsLaunch<T>& launch) {
    u64 entry = u64(blockIdx.x) * blockDim.x + threadIdx.x, run = entry % launch.runs, pair = entry / launch.runs;
    if (pair < launch.pairs) launch.to[run * launch.pairs + pair] = launch.from[pair * launch.stride + launch.first + run];
}

KERNEL(columns_f32, 256, 1, ColumnsLaunch<float>) { copy_columns(launch); }
KERNEL(columns_f64, 256, 1, ColumnsLaunch<double>) { copy_columns(launch); }

// A damped sweep needs more registers, so fewer of its blocks fit on a multiprocessor.
#define PLANNER_KERNELS_IN(name, T, DAMPED)                                                                             \
    KERNEL(name, 32 * PLANNER_WARPS, (DAMPED ? 1 : 16 / sizeof(T)), PlannerLaunch<T>) { plan<T, DAMPED>(launch); }      \
    KERNEL(name##_wide, 32 * PLANNER_WARPS, (DAMPED ? 1 : 16 / sizeof(T)), PlannerLaunch<T>) { plan_wide<T, DAMPED>(launch); }

#define PLANNER_KERNELS(name, DAMPED) PLANNER_KERNELS_IN(name##_f32, float, DAMPED) PLANNER_KERNELS_IN(name##_f64, double, DAMPED)
