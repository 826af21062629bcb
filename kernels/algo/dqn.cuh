// dqn: a block for each run, with the whole training loop on the device. Thread 0 acts and replays, which is sequential,
// and all threads work on the network.
#pragma once
#include "../nn/network.cuh"
#include "../engine/learner.cuh"

// Thread 0 does `work`, once all have finished reading what it may change. All then see what it did.
template <class F> DEVICE void in_one_thread(F work) {
    __syncthreads();
    if (threadIdx.x == 0) work();
    __syncthreads();
}

struct Agent {
    const DqnLaunch<float>& launch;
    // In shared memory, like the number of states listed for the next pass.
    DqnRun<float>& run;
    u32& listed;
    // `learner` acts on the table, and `frozen` reads the frozen values.
    Learner<float, GlobalTable<float>> learner, frozen;
    Network network;
    u32 *ring, *shuffled, *batch;
    float* errors;

    DEVICE u32 state_of(u32 slot) const { return launch.state_of[slot / ROW]; }
    DEVICE void overflow() const { run.learner.run_state = u32(RunState::Overflowed); }

    // For thread 0: empties the list of states to pass through, and adds to it.
    DEVICE void clear_list() const {
        while (listed > 0) network.pass.places[network.pass.states[--listed]] = ABSENT;
    }

    DEVICE u32 list(u32 state) const {
        u32& place = network.pass.places[state];
        if (place == ABSENT) network.pass.states[place = listed++] = state;
        return place;
    }

    // Copies the network's outputs for the states `state(0)` to `state(count - 1)` to their rows of `to`. That can take
    // longer than a launch may, so a call does only the next part, and returns whether that was the last.
    template <class F> DEVICE bool evaluate(u32 count, F state, const Learner<float, GlobalTable<float>>& to) {
        in_one_thread([&] {
            clear_list();
            u32 end = at_most<u64>(run.evaluated + MOST_FITTED, count);
            for (u32 i = run.evaluated; i < end; i++) list(state(i));
            run.evaluated = end < count ? end : 0;
        });
        network.forward(listed);
        bool overflowed = false;
        FOR_EACH(place, listed) {
            u32 row = launch.row_of[network.pass.states[place]];
            for (u32 action = 0; action < learner.actions(row); action++)
                overflowed |= !is_finite(to.entry(row + action) = network.outputs(place)[action]);
        }
        if (__syncthreads_or(overflowed)) in_one_thread([&] { overflow(); });
        return run.evaluated == 0 && learner.running();
    }

    // Renews the next part of the frozen values, and returns whether that was the last.
    DEVICE bool freeze() {
        if (!evaluate(launch.acting, [&](u32 i) { return launch.states[i]; }, frozen)) return false;
        in_one_thread([&] { run.frozen_at = run.learner.updates; });
        return true;
    }

    // For thread 0: the criterion's update of q toward what a transition is worth by the frozen values.
    DEVICE float updated(float q, const Transition<float>& transition) {
        run.episode_updates++;
        return learner.apply(transition.slot, q, frozen.worth(transition.next) * run.learner.gamma + transition.reward);
    }

    // For thread 0: draws the batch, and lists the states to fit. Table targets take their updates here.
    DEVICE void replay(u32 size) {
        clear_list();
        for (u32 drawn = 0; drawn < size; drawn++) batch[drawn] = learner.draw(drawn, ring);
        for (u32 i = 0; i < size && learner.running(); i++) {
            const Transition<float>& transition = launch.learner.transitions[batch[i]];
            if (run.direct) list(state_of(transition.slot));
            else learner.entry(transition.slot) = updated(learner.entry(transition.slot), transition);
        }
        for (u32 place = 0; !run.direct && place < at_most(launch.acting, +MOST_FITTED); place++) {
            u32 pick = place + (launch.acting > MOST_FITTED ? below(next_word(run.learner.stream), launch.acting - place) : 0);
            u32 state = shuffled[pick];
            shuffled[pick] = shuffled[place];
            list(shuffled[place] = state);
        }
    }

    DEVICE float& output(u32 slot) const {
        return network.outputs(network.pass.places[state_of(slot)])[slot - launch.row_of[state_of(slot)]];
    }

    // Replaces each output by the derivative in it of the mean squared error.
    DEVICE void set_errors(u32 size) {
        __shared__ u32 entries;
        in_one_thread([&] {
            for (u32 i = 0; run.direct && i < size && learner.running(); i++) {
                const Transition<float>& transition = launch.learner.transitions[batch[i]];
                errors[i] = (output(transition.slot) - updated(output(transition.slot), transition)) * (2.0f / size);
            }
            entries = listed * launch.learner.narrow;
            for (u32 place = 0; launch.learner.narrow == 0 && place < listed; place++)
                entries += learner.actions(launch.row_of[network.pass.states[place]]);
        });
        u32 width = network.layer(launch.net.layer_count - 1).outputs;
        FOR_EACH(entry, listed * width) {
            u32 place = entry / width, action = entry % width, row = launch.row_of[network.pass.states[place]];
            float& q = network.outputs(place)[action];
            q = !run.direct && action < learner.actions(row) ? (q - learner.entry(row + action)) * (2.0f / entries) : 0.0f;
        }
    }

    DEVICE void learn(u32 size) {
        in_one_thread([&] { replay(size); });
        if (!learner.running()) return;
        network.forward(listed);
        set_errors(size);
        in_one_thread([&] {
            for (u32 i = 0; run.direct && i < size && learner.running(); i++) output(launch.learner.transitions[batch[i]].slot) += errors[i];
            run.learner.updates += learner.running();
            run.decayed_1 *= BETA_1;
            run.decayed_2 *= BETA_2;
        });
        if (!learner.running()) return;
        network.backward();
        if (network.adam(run.rate, run.decayed_1, run.decayed_2)) in_one_thread([&] { overflow(); });
    }
};

DEVICE void train_dqn(const DqnLaunch<float>& launch) {
    __shared__ DqnRun<float> run;
    __shared__ u32 listed;
    const LearnerLaunch<float>& model = launch.learner;
    const Slice<float>& slice = model.slice;
    auto in_time = [&] { return __syncthreads_or(threadIdx.x == 0 && has_time(slice)); };
    Report<float> report{slice, blockIdx.x};
    if (!report.goes_on() || !in_time()) return;
    u64 index = report.run();
    auto table = [&](float* tables) {
        return Learner<float, GlobalTable<float>>{model, run.learner, {reinterpret_cast<Row<float>*>(tables + index * model.slots), 0}, Rule(slice.rule), index};
    };
    u32* shuffled = launch.draws + index * (launch.acting + launch.largest_batch);
    Agent agent{launch, run, listed, table(model.tables), table(launch.frozen), Network(launch.net, index),
                model.buffers + index * model.buffer_words, shuffled, shuffled + launch.acting, launch.errors + index * launch.largest_batch};
    LearnerRun<float>& counters = run.learner;

    FOR_EACH(state, launch.net.states) agent.network.pass.places[state] = ABSENT;
    in_one_thread([&] { run = launch.runs[index], listed = 0; });
    if (counters.steps == 0 && run.evaluated == 0) {
        FOR_EACH(slot, model.slots) agent.frozen.entry(slot) = agent.learner.entry(slot);
        FOR_EACH(place, launch.acting) shuffled[place] = launch.states[place];
    }
    // Each turn of the loop is one step, or the end of an episode, with whatever has to come before or after it. A turn
    // that has to evaluate many states is begun again until it has done them all.
    do {
        bool first = run.frozen_at == NEVER_FROZEN, over = counters.state == END;
        bool renews = over && (run.sync == 0 || counters.episodes_left == 1);
        bool is_due = run.frozen_at != counters.updates && (first || renews || (run.sync > 0 && counters.updates % run.sync == 0));
        if (is_due && !agent.freeze()) continue;
        if (first) FOR_EACH(slot, model.slots) agent.learner.entry(slot) = agent.frozen.entry(slot);

        // Direct targets act on the network's own Q, and a curve records them at the start.
        u32 looks = over ? (slice.room > 0 ? slice.start_count : 0) : run.direct;
        auto looked_at = over ? table(launch.glances) : agent.learner;
        auto looked_for = [&](u32 i) { return agent.state_of(over ? slice.starts[i] : counters.state); };
        if (looks > 0 && !agent.evaluate(looks, looked_for, looked_at)) continue;

        if (over) {
            if (looks > 0) in_one_thread([&] { report.add(counters.episode_utility, counters.episode_return, counters.episode_steps); });
            FOR_EACH(i, looks) {
                float& best = report.notes()[i] = -infinity<float>();
                for (u32 action = 0; action < looked_at.actions(slice.starts[i]); action++) best = at_least(best, looked_at.entry(slice.starts[i] + action));
            }
            in_one_thread([&] {
                agent.learner.end_episode(run.episode_updates);
                run.episode_updates = 0;
            });
            if (report.is_full()) break;
        } else {
            in_one_thread([&] { agent.learner.step_into(agent.ring); });
            if (u32 size = agent.learner.due()) agent.learn(size);
        }
    } while (agent.learner.running() && in_time());
    in_one_thread([&] {
        launch.runs[index] = run;
        report.set_state(counters.run_state);
    });
}

KERNEL(dqn, DQN_THREADS, 2, DqnLaunch<float>) { train_dqn(launch); }
