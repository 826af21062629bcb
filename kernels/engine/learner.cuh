// The tabular learners: a thread for each run, with its counters in registers for the length of a launch.
#pragma once
#include "../criterion/rule.cuh"
#include "../num/random.cuh"
#include "slice.cuh"

// Four slots, loaded as one vector.
template <class T> struct alignas(16) Row {
    T q[ROW];
};

// A run's table, used where it lies.
template <class T> struct GlobalTable {
    Row<T>* rows;
    DEVICE GlobalTable(Row<T>* home, u32) : rows(home) {}
    DEVICE Row<T>& row(u32 slot) const { return rows[slot / ROW]; }
    DEVICE void save(Row<T>*, u32) const {}
};

// A run's table, in shared memory for the length of a launch. The rows of a warp's runs alternate, so that each thread
// keeps to its own banks whichever rows they are in.
template <class T> struct SharedTable {
    Row<T>* rows;
    DEVICE SharedTable(Row<T>* home, u32 slots) : rows(static_cast<Row<T>*>(dynamic_shared()) + threadIdx.x) {
        for (u32 slot = 0; slot < slots; slot += ROW) row(slot) = home[slot / ROW];
    }
    DEVICE Row<T>& row(u32 slot) const { return rows[slot / ROW * 32]; }
    DEVICE void save(Row<T>* home, u32 slots) const {
        for (u32 slot = 0; slot < slots; slot += ROW) home[slot / ROW] = row(slot);
    }
};

template <class T> struct Best {
    T q;
    u32 action;
};

// The state after a step, as an algorithm's `next_value` sees it.
template <class T, class L> struct NextState {
    const L& learner;
    u32 state;

    DEVICE T epsilon() const { return T(learner.run.epsilon); }
    DEVICE u32 actions() const { return state == END ? 1 : learner.actions(state); }
    DEVICE T q(u32 action) const { return learner.entry(state + action); }
    DEVICE T best() const { return learner.best(state).q; }
    DEVICE T greedy_value() const { return learner.worth(state); }

    // The first action of a new episode is only chosen after the update.
    DEVICE T plan_action() const {
        u32 action = learner.choose(state, learner.run.next_word);
        learner.run.planned = learner.run.state == END ? UNDECIDED : action;
        return q(action);
    }
};

template <class T, class Table> struct Learner {
    const LearnerLaunch<T>& launch;
    LearnerRun<T>& run;
    Table table;
    Rule rule;
    u64 index;

    DEVICE u32 actions(u32 state) const { return launch.narrow > 0 ? launch.narrow : launch.actions[state / ROW]; }

    // The largest Q of a state, and the first action that has it. The padding of its last row never wins.
    DEVICE Best<T> best(u32 state) const {
        Best<T> best{-infinity<T>(), 0};
        u32 first = 0, count = actions(state);
#pragma unroll 1
        do {
            Row<T> row = table.row(state + first);
#pragma unroll
            for (u32 i = 0; i < ROW; i++) best = row.q[i] > best.q ? Best<T>{row.q[i], first + i} : best;
            first += ROW;
        } while (first < count);
        return best;
    }

    DEVICE T& entry(u32 slot) const { return table.row(slot).q[slot % ROW]; }

    // What a state is worth: its best Q, mixed with its worst if the criterion gives that a weight.
    DEVICE T worth(u32 state) const {
        T chosen = best(state).q, worst = chosen;
        if (!rule.weighs_worst_action()) return chosen;
#pragma unroll 1
        for (u32 action = 0; action < actions(state); action++) worst = at_most(worst, entry(state + action));
        return mixed_with_worst(chosen, worst, run.risk.parameter);
    }

    // Any action if the word explores, and otherwise any of the best.
    DEVICE u32 choose(u32 state, u32 word) const {
        u32 count = actions(state), spread = word * SPREAD;
        bool explores = word >> 1 < run.explore_below;
        if (count > ROW) return explores ? below(spread, count) : any_best_of_many(state, count, spread & ~3u);
        // Without a branch, since the threads of a warp seldom agree on whether there is a tie.
        Row<T> row = table.row(state);
        T most = at_least(at_least(row.q[0], row.q[1]), at_least(row.q[2], row.q[3]));
        u32 to_a = row.q[0] == most, to_b = to_a + (row.q[1] == most), to_c = to_b + (row.q[2] == most);
        u32 drawn = below(spread & ~3u, explores ? count : to_c + (row.q[3] == most));
        return explores ? drawn : (drawn >= to_a) + (drawn >= to_b) + (drawn >= to_c);
    }

    DEVICE u32 any_best_of_many(u32 state, u32 count, u32 word) const {
        Best<T> first = best(state);
        u32 ties = 1, action = first.action;
#pragma unroll 1
        for (u32 later = action + 1; later < count; later++) ties += entry(state + later) == first.q;
#pragma unroll 1
        for (u32 left = below(word, ties); left > 0; left -= entry(state + ++action) == first.q) {}
        return action;
    }

    DEVICE u32 sample(u32 slot) {
        u32 bucket = slot, word = next_word(run.stream);
        if (launch.first_bucket) {
            u32 buckets = launch.first_bucket[slot + 1] - launch.first_bucket[slot];
            bucket = launch.first_bucket[slot] + below(word, buckets);
            word *= buckets;
        }
        return 2 * bucket + (word < launch.chances[bucket]);
    }

    // Takes a step, and returns its transition. The state is then END if the episode has ended or is cut.
    DEVICE u32 step() { return step(choose(run.state, next_word(run.stream))); }

    DEVICE u32 step(u32 action) {
        u32 taken = sample(run.state + action);
        const Transition<T>& transition = launch.transitions[taken];
        run.episode_return += transition.reward;
        run.steps++;
        run.state = ++run.episode_steps == run.max_steps ? END : transition.next;
        return taken;
    }

    // The criterion's update of a slot's q toward y. It may stop the run.
    DEVICE T apply(u32 slot, T q, T y) {
        if (launch.counts) decay_step(run.risk, launch.counts[index * launch.slots + slot] += T(1));
        UtilityMonitor<T> monitor(rule.precision);
        T value = rule.update(q, Certain<T>{y}, run.risk, monitor);
        run.underflows += monitor.underflowed();
        if (!is_finite(value) || !is_finite(monitor.largest)) {
            run.run_state = u32(RunState::Overflowed);
            return value;
        }
        run.episode_utility = at_least(run.episode_utility, monitor.largest);
        if (monitor.vanished) run.run_state = u32(RunState::Vanished);
        return value;
    }

    // Learns from a transition after which the state is worth `ahead`, and returns the target.
    DEVICE T update(const Transition<T>& transition, T ahead) {
        T &q = entry(transition.slot), y = fused(ahead, run.gamma, transition.reward);
        q = apply(transition.slot, q, y);
        run.updates++;
        return y;
    }

    template <class A> DEVICE T next_value(u32 state) const { return A::next_value(NextState<T, Learner>{*this, state}); }

    template <class A> DEVICE void learn_from(u32 taken) {
        Transition<T> transition = launch.transitions[taken];
        update(transition, next_value<A>(transition.next));
    }

    // Takes the step that the last update planned, and draws the word that will choose the next one.
    DEVICE u32 planned_step() {
        u32 action = run.planned == UNDECIDED ? choose(run.state, run.next_word) : run.planned;
        run.next_word = next_word(run.stream);
        return step(action);
    }

    // Takes a step, and learns from the episode if that ends it. After the trajectory comes a flag for each ROW slots.
    template <class A> DEVICE u32 step_in_episode(u32* trajectory) {
        u32 *visited = trajectory + launch.buffer, at = run.episode_steps, taken = step(best(run.state).action);
        u32& seen = visited[launch.transitions[taken].slot / ROW];
        trajectory[at] = taken | (seen ? 0 : FIRST_VISIT);
        seen = 1;
        if (run.state != END) return 1;
        T ahead = next_value<A>(launch.transitions[taken].next);
        do {
            Transition<T> transition = launch.transitions[trajectory[at] & ~FIRST_VISIT];
            if (trajectory[at] & FIRST_VISIT) visited[transition.slot / ROW] = 0;
            ahead = trajectory[at] & FIRST_VISIT ? update(transition, ahead) : fused(ahead, run.gamma, transition.reward);
        } while (at-- > 0 && running());
        return run.episode_steps;
    }

    DEVICE bool running() const { return run.run_state == u32(RunState::Running); }

    // The replay buffer is a ring of transitions, and after it a permutation of the ring's places.
    DEVICE void step_into(u32* ring) {
        if (run.steps < launch.buffer) ring[launch.buffer + run.cursor] = run.cursor;
        ring[run.cursor] = step();
        run.cursor = run.cursor + 1 == launch.buffer ? 0 : run.cursor + 1;
    }

    DEVICE u32 filled() const { return u32(at_most<u64>(run.steps, launch.buffer)); }
    DEVICE bool at_batch() const { return run.state == END || run.episode_steps % PERIOD == 0; }

    // The size of the batch that the last step made due, or 0.
    DEVICE u32 due() const { return at_batch() && run.steps >= run.warmup ? at_most(run.batch, filled()) : 0; }

    // The next transition of a batch of which some are already `drawn`.
    DEVICE u32 draw(u32 drawn, u32* ring) {
        u32* order = ring + launch.buffer;
        u32 pick = drawn + below(next_word(run.stream), filled() - drawn), place = order[pick];
        order[pick] = order[drawn];
        order[drawn] = place;
        return ring[place];
    }

    // Steps up to the next batch and replays it, so that a warp's lanes all replay together. Returns the work done.
    template <class A> DEVICE u32 step_and_replay(u32* ring) {
        do step_into(ring);
        while (!at_batch());
        u32 size = due();
        for (u32 drawn = 0; drawn < size && running(); drawn++) learn_from<A>(draw(drawn, ring));
        return PERIOD + size;
    }

    DEVICE u32 start() {
        if (launch.start_buckets == 0) return launch.start;
        u32 word = next_word(run.stream);
        const u32* bucket = launch.starts + 3 * below(word, launch.start_buckets);
        return word * launch.start_buckets < bucket[0] ? bucket[2] : bucket[1];
    }

    DEVICE void end_episode(u64 updates) {
        run.max_utility = at_least(run.max_utility, run.episode_utility);
        if (--run.episodes_left == 0) {
            bool underflowed = run.underflows > 0 && 5 * run.underflows >= updates;
            run.run_state = u32(underflowed ? RunState::Underflowed : RunState::Finished);
        }
        run.state = start();
        run.episode_steps = 0;
        run.episode_return = run.episode_utility = T(0);
        run.earlier_updates = run.updates;
        run.underflows = 0;
    }
};

// The steps and updates between two looks at the clock.
constexpr u32 WORK_BETWEEN_LOOKS = 256;

// A is an algorithm's struct from kernels/algo.
template <class T, class Table, class A> DEVICE void learn(const LearnerLaunch<T>& launch) {
    const Slice<T>& slice = launch.slice;
    Report<T> report{slice, blockIdx.x * blockDim.x + threadIdx.x};
    if (report.place >= slice.places || !has_time(slice)) return;
    u64 index = report.run();
    auto* home = reinterpret_cast<Row<T>*>(launch.tables + index * launch.slots);
    u32* memory = launch.buffers + index * launch.buffer_words;
    LearnerRun<T> run = launch.runs[index];
    Learner<T, Table> learner{launch, run, Table(home, launch.slots), Rule(slice.rule), index};

    bool is_full = false;
    for (u32 work = 0; learner.running() && !is_full; work++) {
        if (work >= WORK_BETWEEN_LOOKS) {
            if (!has_time(slice)) break;
            work = 0;
        }
        if constexpr (A::EXPERIENCE == Experience::Replay) work += learner.template step_and_replay<A>(memory);
        else if constexpr (A::EXPERIENCE == Experience::Episodes) work += learner.template step_in_episode<A>(memory);
        else learner.template learn_from<A>(A::PLANS_AHEAD ? learner.planned_step() : learner.step());

        if (run.state != END || !learner.running()) continue;
        if (slice.room > 0) {
            report.add(run.episode_utility, run.episode_return, run.episode_steps);
            for (u32 i = 0; i < slice.start_count; i++) report.notes()[i] = learner.best(slice.starts[i]).q;
            is_full = report.is_full();
        }
        learner.end_episode(run.updates - run.earlier_updates);
    }
    learner.table.save(home, launch.slots);
    launch.runs[index] = run;
    report.run_state() = run.run_state;
}

#define LEARNER_KERNELS_IN(name, T, A)                                                       \
    KERNEL(name##_shared, 32, 1, LearnerLaunch<T>) { learn<T, SharedTable<T>, A>(launch); }  \
    KERNEL(name##_global, 128, 4, LearnerLaunch<T>) { learn<T, GlobalTable<T>, A>(launch); }

#define LEARNER_KERNELS(name, A) LEARNER_KERNELS_IN(name##_f32, float, A) LEARNER_KERNELS_IN(name##_f64, double, A)
