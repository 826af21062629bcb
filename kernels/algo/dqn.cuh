// dqn: a block for each run, with the whole training loop on the device. Thread 0 acts, which is sequential, and all
// threads replay and work on the network.
#pragma once
#include "../nn/network.cuh"
#include "dqn/replay.cuh"

template <class Stem> struct Agent {
    const DqnLaunch<float>& launch;
    // In shared memory.
    DqnRun<float>& run;
    u64 index;
    Network<Stem> network;
    // Whether the network's rows hold the outputs of its present weights, for the states that are listed.
    bool is_current = false;

    DEVICE TableLearner on(float* tables) const {
        const LearnerLaunch<float>& model = launch.learner;
        return {model, run.learner, {reinterpret_cast<Row<float>*>(tables + index * model.slots), 0}, Rule(model.slice.rule), index};
    }

    DEVICE TableLearner learner() const { return on(launch.learner.tables); }
    DEVICE u32* ring() const { return launch.learner.buffers + index * launch.learner.buffer_words; }
    DEVICE u32* order() const { return ring() + launch.learner.buffer; }
    DEVICE u32* shuffled() const { return launch.shuffled + index * launch.acting; }
    DEVICE const Transition<float>& drawn(u32 i) const { return launch.learner.transitions[ring()[order()[i]]]; }
    DEVICE u32 state_of(u32 slot) const { return launch.state_of[slot / ROW]; }
    DEVICE void overflow() const { in_one_thread([&] { run.learner.run_state = u32(RunState::Overflowed); }); }

    // Then every pass has all states, and one pass serves to act, to freeze and to learn until the weights move.
    DEVICE bool is_small() const { return launch.acting <= MOST_FITTED; }

    DEVICE void clear_list() {
        FOR_EACH(place, network.count) network.places()[network.states()[place]] = ABSENT;
        is_current = false;
        __syncthreads();
    }

    // Gives the pass the states `state(0)` to `state(count - 1)`, which all differ.
    template <class F> DEVICE void list(u32 count, F state) {
        clear_list();
        FOR_EACH(place, count) network.places()[network.states()[place] = state(place)] = place;
        network.note_states(count);
    }

    // Gives it each state of the batch once.
    DEVICE void list_batch(u32 size) {
        __shared__ u32 part[PART], listed;
        clear_list();
        ROLLED for (u32 done = 0; done < size; done += PART) {
            u32 count = at_most(size - done, +PART);
            FOR_EACH(i, count) part[i] = state_of(drawn(done + i).slot);
            in_one_thread([&] {
                if (done == 0) listed = 0;
                ROLLED for (u32 i = 0; i < count; i++)
                    if (u32& place = network.places()[part[i]]; place == ABSENT) network.states()[place = listed++] = part[i];
            });
        }
        network.note_states(listed);
    }

    DEVICE void begin_launch() {
        FOR_EACH(state, launch.net.states) network.places()[state] = ABSENT;
        in_one_thread([&] { run = launch.runs[index]; });
        if (run.learner.steps == 0 && run.evaluated == 0) {
            FOR_EACH(slot, launch.learner.slots) on(launch.frozen).entry(slot) = learner().entry(slot);
            FOR_EACH(place, launch.acting) shuffled()[place] = launch.states[place];
        }
        if (is_small()) list(launch.acting, [&](u32 i) { return launch.states[i]; });
    }

    DEVICE void draw_batch(u32 size) {
        draw(run.learner.stream, order(), learner().filled(), size);
        if (is_small()) return;
        if (run.direct) return list_batch(size);
        draw(run.learner.stream, shuffled(), launch.acting, MOST_FITTED);
        list(MOST_FITTED, [&](u32 i) { return shuffled()[i]; });
    }

    // Calls visit(output, its slot) for each action of each state of the pass, and sets the other outputs to 0.
    template <class F> DEVICE void each_output(F visit) const {
        FOR_EACH(entry, network.count * launch.net.outputs) {
            u32 place = entry / launch.net.outputs, action = entry % launch.net.outputs, row = launch.row_of[network.states()[place]];
            float& output = network.outputs(place)[action];
            if (action < learner().actions(row)) visit(output, row + action);
            else output = 0;
        }
    }

    // Copies the pass's outputs to their rows of `to`. To evaluate `count` states can take longer than a launch may, so
    // a pass has only the next part of them. Returns whether that was the last, and the run goes on.
    DEVICE bool keep_outputs(u32 count, const TableLearner& to) const {
        bool overflowed = false;
        each_output([&](float q, u32 slot) { overflowed |= !is_finite(to.entry(slot) = q); });
        if (__syncthreads_or(overflowed)) overflow();
        if (count > MOST_FITTED) in_one_thread([&] { run.evaluated = run.evaluated + MOST_FITTED < count ? run.evaluated + MOST_FITTED : 0; });
        return run.evaluated == 0 && to.running();
    }

    // The actions of the pass's states.
    DEVICE u32 fitted_pairs() const {
        if (is_small()) return launch.pairs;
        if (learner().narrow() > 0) return network.count * learner().narrow();
        __shared__ u32 pairs;
        in_one_thread([&] {
            u32 sum = 0;
#pragma unroll 4
            for (u32 place = 0; place < network.count; place++) sum += learner().actions(launch.row_of[network.states()[place]]);
            pairs = sum;
        });
        return pairs;
    }

    // Replays the batch, replaces each output by the derivative in it of the mean squared error, and takes Adam's step.
    DEVICE void learn(u32 size) {
        __shared__ AdamStep step;
        bool direct = run.direct;
        // Table targets update the table. Direct ones add up each slot's errors.
        TableLearner table = on(direct ? launch.scratch : launch.learner.tables);
        if (direct) each_output([&](float, u32 slot) { table.entry(slot) = 0; });
        float scale = 2.0f / (direct ? size : fitted_pairs());
        replay(on(launch.frozen), size, [&](u32 i) { return drawn(i); }, [&](u32 slot, auto each_update) {
            float entry = table.entry(slot);
            float output = direct ? network.outputs(network.places()[state_of(slot)])[slot - launch.row_of[state_of(slot)]] : 0.0f;
            each_update([&](auto update) {
                float updated = update(direct ? output : entry);
                entry = direct ? entry + (output - updated) * scale : updated;
            });
            table.entry(slot) = entry;
        });
        if (!table.running()) return;

        // The last thread is the least likely to have an output of its own.
        if (thread() == blockDim.x - 1) {
            run.episode_updates += size;
            run.learner.updates++;
            step = adam_step(run.rate, run.decayed_1 *= BETA_1, run.decayed_2 *= BETA_2);
        }
        each_output([&](float& q, u32 slot) { q = direct ? table.entry(slot) : (q - table.entry(slot)) * scale; });
        __syncthreads();
        Adam adam(network, index, step);
        network.backward(adam);
        is_current = false;
        if (__syncthreads_or(adam.overflowed)) overflow();
    }

    // Records the values of so many start states, which `keep_outputs` has left in the scratch table.
    DEVICE void end_episode(const Report<float>& report, u32 starts) const {
        if (starts > 0) in_one_thread([&] { report.add(run.learner.episode_utility, run.learner.episode_return, run.learner.episode_steps); });
        FOR_EACH(i, starts) {
            u32 row = report.slice.starts[i];
            float best = -infinity<float>();
            ROLLED for (u32 action = 0; action < learner().actions(row); action++) best = at_least(best, on(launch.scratch).entry(row + action));
            report.notes()[i] = best;
        }
        in_one_thread([&] {
            learner().end_episode(run.episode_updates);
            run.episode_updates = 0;
        });
    }

    // Steps up to the next batch, or only once if the network has to choose each action. Returns the size that is due.
    DEVICE u32 act() const {
        in_one_thread([&] {
            do learner().step_into(ring());
            while (!run.direct && !learner().at_batch());
        });
        return learner().due();
    }
};

template <class Stem, bool IS_SHARED> DEVICE void train_dqn(const DqnLaunch<float>& launch) {
    __shared__ DqnRun<float> run;
    const Slice<float>& slice = launch.learner.slice;
    auto in_time = [&] { return __syncthreads_or(thread() == 0 && has_time(slice)); };
    Report<float> report{slice, blockIdx.x};
    if (!report.goes_on() || !in_time()) return;
    Agent<Stem> agent{launch, run, report.run(), {pass_of<IS_SHARED>(launch.net, report.run())}};
    const LearnerRun<float>& counters = run.learner;
    agent.begin_launch();

    // A turn of the loop has at most one forward pass, which keeps the kernel to one copy of that code. It learns from
    // a batch that is due, or renews some frozen values, or else acts or ends the episode.
    u32 due = 0;
    do {
        bool first = run.frozen_at == NEVER_FROZEN, over = counters.state == END;
        bool renews = first || (over && (run.sync == 0 || counters.episodes_left == 1)) || (run.sync > 0 && counters.updates % run.sync == 0);
        bool freezes = renews && run.frozen_at != counters.updates;
        // Direct targets act on the network's own Q, and a curve records them at the start.
        u32 wanted = freezes ? launch.acting : over ? (keeps_records(slice) ? slice.start_count : 0) : run.direct;

        if (due > 0) {
            agent.draw_batch(due);
        } else if (wanted > 0 && !agent.is_small()) {
            u32 done = run.evaluated;
            agent.list(at_most(wanted - done, +MOST_FITTED), [&](u32 i) {
                return freezes ? launch.states[done + i] : agent.state_of(over ? slice.starts[done + i] : counters.state);
            });
        }
        if ((due > 0 || wanted > 0) && !agent.is_current) agent.network.forward(), agent.is_current = true;

        if (due > 0) {
            agent.learn(due);
            due = 0;
        } else if (wanted > 0 && !agent.keep_outputs(wanted, agent.on(freezes ? launch.frozen : over ? launch.scratch : launch.learner.tables))) {
            continue;
        } else if (freezes) {
            if (first) FOR_EACH(slot, launch.learner.slots) agent.learner().entry(slot) = agent.on(launch.frozen).entry(slot);
            in_one_thread([&] { run.frozen_at = counters.updates; });
        } else if (over) {
            agent.end_episode(report, wanted);
            if (report.is_full()) break;
        } else {
            due = agent.act();
        }
    } while (agent.learner().running() && (due > 0 || in_time()));
    in_one_thread([&] {
        launch.runs[agent.index] = run;
        report.set_state(counters.run_state);
    });
}

// The cnn's workspace fills a multiprocessor. Several runs of an mlp share one, and hide each other's sequential parts.
KERNEL(dqn_cnn_shared, CNN_THREADS, 1, DqnLaunch<float>) { train_dqn<Cnn, true>(launch); }
KERNEL(dqn_cnn_global, CNN_THREADS, 1, DqnLaunch<float>) { train_dqn<Cnn, false>(launch); }
KERNEL(dqn_mlp_shared, MLP_THREADS, 4, DqnLaunch<float>) { train_dqn<Mlp, true>(launch); }
KERNEL(dqn_mlp_global, MLP_THREADS, 3, DqnLaunch<float>) { train_dqn<Mlp, false>(launch); }
