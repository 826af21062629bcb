// One thread's part in the sweeps of a planner's run.
#pragma once
#include "../../criterion/rule.cuh"
#include "../../criterion/worths.cuh"
#include "../slice.cuh"
#include "run.cuh"

// Where a run's column starts in a table with so many `entries` for each. Runs are interleaved in groups, so that a warp
// reads consecutive addresses and still keeps to a few pages of memory.
template <class T> DEVICE u64 column_start(const PlannerLaunch<T>& launch, u32 run, u32 entries) {
    return u64(run / launch.group) * launch.group * entries + run % launch.group;
}

// The first action of a place that is tied with the best. `q` gives a pair's Q, in the type in which they are compared.
template <class T, class Q> DEVICE u32 first_best(const PlannerLaunch<T>& launch, u32 place, Q q) {
    u32 first = launch.first_pair[place], action = 0;
    auto most = q(first);
#pragma unroll 1
    for (u32 pair = first + 1; pair < launch.first_pair[place + 1]; pair++) most = at_least(most, q(pair));
    auto enough = fused(magnitude(most), decltype(most)(-Float<T>::TIE), most);
    while (q(first + action) < enough) action++;
    return action;
}

// A worker's share of the numbers below `count`.
#define EACH_OWN(index, count) _Pragma("unroll 1") for (u32 index = worker; index < (count); index += workers)

// What a worker keeps in registers for one sweep.
template <class T> struct Sweep {
    Risk<T> risk;
    T gamma;
    bool is_evaluating;
    SweepStats<T> stats;
};

// One of the `workers` threads that share a run. Each of its steps has to wait until all have done the last.
template <class T, bool DAMPED> struct Planner {
    const PlannerLaunch<T>& launch;
    Report<T> report;
    u32 worker, workers, index;
    u64 first_place;
    Rule rule;
    Column<T> v, q;

    DEVICE Planner(const PlannerLaunch<T>& launch, u32 place, u32 worker, u32 workers)
        : launch(launch), report{launch.slice, place}, worker(worker), workers(workers), index(report.run()),
          first_place(column_start(launch, index, launch.places + 1)), rule(launch.slice.rule), v(by_place(launch.v)),
          q{launch.q + column_start(launch, index, launch.pairs), launch.group} {}

    DEVICE PlannerRun<T>& run() const { return launch.runs[index]; }
    DEVICE Column<T> by_place(T* table) const { return {table + first_place, launch.group}; }

    DEVICE Sweep<T> begin_sweep() const {
        return {run().risk, T(run().gamma), FIXED(evaluates, launch.evaluates) && run().evaluating > 0, SweepStats<T>::none()};
    }

    // Sets the Q of a place, and returns what the place is then worth.
    DEVICE T back_up(u32 place, Sweep<T>& sweep, UtilityMonitor<T>& monitor) const {
        u32 pair = launch.first_pair[place], end = launch.first_pair[place + 1];
        u32 taken = sweep.is_evaluating ? pair + u32(by_place(launch.policy)[place]) : 0;
        Worths<T> worths{launch.terms + launch.first_term[place], v, sweep.gamma};
        T chosen = -infinity<T>(), worst = infinity<T>();
#pragma unroll 1
        do {
            u32 count = worths.count();
            if (!sweep.is_evaluating || pair == taken || rule.weighs_worst_action()) {
                T value = DAMPED ? rule.update(q[pair], worths, sweep.risk, monitor) : rule.backup(worths, sweep.risk, monitor);
                q[pair] = value;
                chosen = !sweep.is_evaluating ? at_least(chosen, value) : pair == taken ? value : chosen;
                worst = at_most(worst, value);
                if (!is_finite(value)) sweep.stats.failures |= OVERFLOWED;
            }
            worths.terms += count;
        } while (++pair < end);
        return rule.weighs_worst_action() ? stored(rule.precision, mixed_with_worst(chosen, worst, sweep.risk.parameter)) : chosen;
    }

    DEVICE void set_value(u32 place, T value, SweepStats<T>& stats) const {
        T moved = value - v[place], past_rounding = T(launch.slack) * magnitude(value) < magnitude(moved) ? moved : T(0);
        stats.change = at_least(stats.change, magnitude(moved));
        stats.lowest = at_most(stats.lowest, past_rounding);
        stats.highest = at_least(stats.highest, past_rounding);
        stats.size = at_least(stats.size, magnitude(value));
        if (FIXED(extrapolates, launch.extrapolates)) by_place(launch.moves)[place] = past_rounding;
        v[place] = value;
    }

    // A pass is a stage. Where no state may read a new value, one pass leaves them all in `moves`, and a second sets them.
    DEVICE void pass(u32 number, Sweep<T>& sweep) const {
        bool is_synchronous = FIXED(is_synchronous, launch.is_synchronous);
        const u32* bounds = launch.stage_bounds + (is_synchronous ? 0 : number);
        u32 place = bounds[0] + worker, end = bounds[1];
        Column<T> waiting = by_place(launch.moves);
        if (is_synchronous && number == 1) {
#pragma unroll 2
            for (; place < end; place += workers) set_value(place, waiting[place], sweep.stats);
            return;
        }
        UtilityMonitor<T> monitor(rule.precision);
#pragma unroll 1
        for (; place < end; place += workers) {
            T value = back_up(place, sweep, monitor);
            if (is_synchronous) waiting[place] = value;
            else set_value(place, value, sweep.stats);
        }
        sweep.stats.largest = at_least(sweep.stats.largest, monitor.largest);
        sweep.stats.failures |= OVERFLOWED * !is_finite(monitor.largest) | VANISHED * monitor.vanished | UNDERFLOWED * monitor.underflowed();
    }

    // For one worker: takes in a whole sweep, if the run took part in it.
    DEVICE void conclude(const SweepStats<T>& stats) const {
        PlannerRun<T>& own = run();
        report.is_fresh() = report.goes_on() && own.evaluating == 0;
        if (report.is_fresh()) {
            report.set_state(own.run_state = u32(count_iteration(own, stats, v[launch.slice.starts[0]], launch.slack)));
            report.is_fresh() = !(stats.failures & (OVERFLOWED | VANISHED));
            if (report.is_fresh() && own.has_policy && keeps_records(launch.slice)) report.add(stats.largest, T(0), 0);
        } else if (report.goes_on()) {
            own.evaluations--;
            own.evaluating = own.enough < unsettled(own, stats) && is_finite(unsettled(own, stats)) ? own.evaluating - 1 : 0;
        }
    }

    DEVICE u32 choose(u32 place) const { return first_best(launch, place, [&](u32 pair) { return q[pair]; }); }

    // After an iteration: extrapolates, takes its policy, and fills in its record.
    DEVICE void note() const {
        if (!report.is_fresh()) return;
        T extrapolation = T(run().extrapolation), shift = T(run().shift);
        Column<T> moves = by_place(launch.moves);
        if (run().extrapolation != 0.0) EACH_OWN(place, launch.places) v[place] = fused(moves[place], extrapolation, v[place]);
        if (run().shift != 0.0) EACH_OWN(place, launch.places) v[place] += shift;
        if (!run().has_policy) return;
        if (launch.policy) EACH_OWN(place, launch.places) {
            T action = by_place(launch.policy)[place] = T(choose(place));
            if (launch.slice.record_length > RECORD_HEAD + launch.slice.start_count) report.notes()[launch.slice.start_count + place] = action;
        }
        if (keeps_records(launch.slice)) EACH_OWN(i, launch.slice.start_count) {
            T& best = report.notes()[i] = -infinity<T>();
#pragma unroll 1
            for (u32 pair = launch.first_pair[launch.slice.starts[i]]; pair < launch.first_pair[launch.slice.starts[i] + 1]; pair++) best = at_least(best, q[pair]);
        }
        // Backward induction ends with the first step, so the last departure that it notes is the earliest.
        u32 step = run().steps_left;
        if (worker == 0 && step < launch.route_length && choose(launch.route[2 * step]) != launch.route[2 * step + 1]) launch.route_steps[index] = step;
    }
};
