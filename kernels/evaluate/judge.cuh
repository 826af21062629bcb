// Fills in the rest of each run's brief, from its greedy policy. A thread is a run.
#pragma once
#include "value.cuh"

KERNEL(judge, 256, 1, JudgeLaunch) {
    u32 thread = blockIdx.x * blockDim.x + threadIdx.x, index = launch.first + thread, entries = launch.found.states + 1;
    if (thread >= launch.count) return;
    const Found& found = launch.found;
    Brief& brief = found.briefs[index];
    if (!leaves_values(RunState(brief.run_state))) return;
    auto words = [&](u32 table) { return Column<u32>{launch.words + u64(table) * entries * launch.count + thread, launch.count}; };
    auto numbers = [&](u32 table) { return Column<double>{launch.numbers + u64(table) * entries * launch.count + thread, launch.count}; };
    Case own = launch.cases[index];
    Chain chain{launch, {found.policies + index, found.runs}, words(0), words(1), words(2), words(3), words(4)};
    Evaluation evaluation{{chain, Rule(launch.rule), {}, own.gamma, numbers(0), numbers(1)}};
    set_parameter(evaluation.risk, own.parameter);

    Column<double> start_values{found.start_values + index, found.runs};
    for (u32 i = 0, listed = 0; i < launch.starts->count; i++)
        if (launch.starts[i].next < found.states) evaluation.values[launch.starts[i].next] = start_values[listed++];
    brief.v_start = evaluation.at_start();
    brief.action_start = launch.starts->next < found.states ? chain.policy[launch.starts->next] : NO_ACTION;
    // A policy that depends on the step has been measured as it was found.
    if (launch.has_horizon) return;
    u32 step = 0;
    while (step < launch.route_length && chain.policy[launch.route[2 * step]] == launch.route[2 * step + 1]) step++;
    brief.route_steps = step;
    if (!launch.follows) return;

    chain.build();
    brief.is_proper = chain.is_proper;
    if (!launch.evaluates) return;
    const Found& optima = launch.optima;
    bool has_optimum = own.optimum != ~0ull && RunState(optima.briefs[own.optimum].run_state) == RunState::Finished;
    if (has_optimum && chain.agrees_with({optima.policies + own.optimum, optima.runs})) {
        brief.worth = u32(Worth::Optimal);
    } else if (evaluation.solve()) {
        brief.v_policy = evaluation.at_start(), brief.worth = u32(Worth::Found);
    }
}
