// Takes each finished run's greedy policy, the values of its starts and its counters out of its tables. A thread is a run.
#pragma once
#include "learner.cuh"
#include "planner/sweep.cuh"

// Where a run's findings go.
struct Findings {
    Brief& brief;
    Column<u32> policy;
    Column<double> start_values;

    DEVICE Findings(const Found& found, u32 run)
        : brief(found.briefs[run]), policy{found.policies + run, found.runs}, start_values{found.start_values + run, found.runs} {}
};

template <class T> DEVICE void find_in_learner(const FindingsLaunch<T>& launch) {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= launch.count) return;
    const LearnerLaunch<T>& model = launch.learner;
    LearnerRun<T>& run = model.runs[index];
    Learner<T, GlobalTable<T>> learner{model, run, {reinterpret_cast<Row<T>*>(model.tables + u64(index) * model.slots), 0}, Rule(0)};
    Findings own(launch.found, launch.first + index);
    T largest = 0;
    for (u32 state = 0; state < launch.found.states; state++) {
        u32 row = launch.known_as[state];
        Best<T> best = learner.best(row);
        own.policy[state] = row == END ? NO_ACTION : best.action;
        largest = at_least(largest, magnitude(best.q));
    }
    for (u32 i = 0; i < launch.start_count; i++) own.start_values[i] = learner.best(launch.known_as[launch.start_states[i]]).q;
    own.brief.run_state = run.run_state, own.brief.steps = run.steps, own.brief.updates = run.updates;
    own.brief.largest_q = largest, own.brief.max_utility = at_least(run.max_utility, run.episode_utility);
}

template <class T> DEVICE void find_in_planner(const FindingsLaunch<T>& launch) {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= launch.count) return;
    const PlannerLaunch<T>& model = launch.planner;
    const PlannerRun<T>& run = model.runs[index];
    Findings own(launch.found, launch.first + index);
    own.brief.run_state = run.run_state, own.brief.steps = run.iterations;
    if (model.route_length > 0) own.brief.route_steps = model.route_steps[index];
    own.brief.error_bound = run.error_bound, own.brief.start_size = run.start_size;
    if (!leaves_values(RunState(run.run_state))) return;

    // A run that has settled by its span bounds has yet to add their shift.
    T shift = T(RunState(run.run_state) == RunState::Finished ? run.shift : 0.0);
    Column<T> table{model.q + column_start(model, index, model.pairs), model.group};
    double largest = 0;
    auto q = [&](u32 pair) {
        double value = table[pair] + shift;
        largest = at_least(largest, magnitude(value));
        return value;
    };
    for (u32 state = 0; state < launch.found.states; state++) {
        u32 place = launch.known_as[state];
        own.policy[state] = place == model.places ? NO_ACTION : first_best(model, place, q);
    }
    for (u32 i = 0; i < launch.start_count; i++) {
        u32 place = launch.known_as[launch.start_states[i]];
        double best = -infinity<double>();
#pragma unroll 1
        for (u32 pair = model.first_pair[place]; pair < model.first_pair[place + 1]; pair++) best = at_least(best, q(pair));
        own.start_values[i] = best;
    }
    own.brief.largest_q = largest;
}

KERNEL(find_in_learner_f32, 256, 1, FindingsLaunch<float>) { find_in_learner(launch); }
KERNEL(find_in_learner_f64, 256, 1, FindingsLaunch<double>) { find_in_learner(launch); }
KERNEL(find_in_planner_f32, 256, 1, FindingsLaunch<float>) { find_in_planner(launch); }
KERNEL(find_in_planner_f64, 256, 1, FindingsLaunch<double>) { find_in_planner(launch); }
