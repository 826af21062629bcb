// ql and ql-replay: a thread for each run, with its counters in registers for the length of a launch.
#pragma once
#include "../criterion/rule.cuh"
#include "../num/random.cuh"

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

template <class T, class Table> struct Learner {
    const LearnerLaunch<T>& launch;
    LearnerRun<T>& run;
    Table table;
    Rule rule;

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

    DEVICE u32 choose() {
        u32 word = next_word(run.stream), count = actions(run.state), spread = word * SPREAD;
        u32 any = count <= ROW ? (spread >> 2) * count >> 30 : below(spread, count);
        u32 greedy = best(run.state).action;
        return word >> 1 < run.explore_below ? any : greedy;
    }

    DEVICE u32 sample(u32 slot) {
        u32 fork = slot, word = next_word(run.stream);
        if (launch.first_fork) {
            u32 forks = launch.first_fork[slot + 1] - launch.first_fork[slot];
            fork = launch.first_fork[slot] + below(word, forks);
            word *= forks;
        }
        return 2 * fork + (word < launch.chances[fork]);
    }

    // Takes a step, and returns its transition. The state is then END if the episode has ended or is cut.
    DEVICE u32 step() {
        u32 taken = sample(run.state + choose());
        const Transition<T>& transition = launch.transitions[taken];
        run.episode_return += transition.reward;
        run.steps++;
        run.state = ++run.episode_steps == run.max_steps ? END : transition.next;
        return taken;
    }

    // The criterion's update of q toward y. It may stop the run.
    DEVICE T apply(T q, T y) {
        Watch<T> watch(rule.precision);
        T value = rule.update(q, Sure<T>{y}, run.risk, watch);
        run.underflows += watch.underflowed();
        if (!is_finite(value) || !is_finite(watch.largest)) {
            run.verdict = u32(Verdict::Overflowed);
            return value;
        }
        run.episode_utility = at_least(run.episode_utility, watch.largest);
        if (watch.vanished) run.verdict = u32(Verdict::Vanished);
        return value;
    }

    DEVICE void update(u32 taken) {
        Transition<T> transition = launch.transitions[taken];
        T& q = table.row(transition.slot).q[transition.slot % ROW];
        q = apply(q, fused(best(transition.next).q, run.gamma, transition.reward));
        run.updates++;
    }

    DEVICE bool running() const { return run.verdict == u32(Verdict::Running); }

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
    DEVICE u32 step_and_replay(u32* ring) {
        do step_into(ring);
        while (!at_batch());
        u32 size = due();
        for (u32 drawn = 0; drawn < size && running(); drawn++) update(draw(drawn, ring));
        return PERIOD + size;
    }

    DEVICE Sample<T> episode(T v_start) const { return {v_start, run.episode_utility, run.episode_return, run.episode_steps}; }

    DEVICE void end_episode(u64 updates) {
        run.max_utility = at_least(run.max_utility, run.episode_utility);
        if (--run.episodes_left == 0) {
            bool underflowed = run.underflows > 0 && 5 * run.underflows >= updates;
            run.verdict = u32(underflowed ? Verdict::Underflowed : Verdict::Finished);
        }
        run.state = launch.start;
        run.episode_steps = 0;
        run.episode_return = run.episode_utility = T(0);
        run.earlier_updates = run.updates;
        run.underflows = 0;
    }
};

template <class T, class Table, bool REPLAY> DEVICE void learn(const LearnerLaunch<T>& launch) {
    const Slice<T>& slice = launch.slice;
    u32 place = blockIdx.x * blockDim.x + threadIdx.x, recorded = 0;
    if (place >= slice.places) return;
    u64 index = slice.active[place];
    auto* home = reinterpret_cast<Row<T>*>(launch.tables + index * launch.slots);
    if (launch.runs[index].steps == 0)
        for (u32 row = 0; row < launch.slots / ROW; row++) home[row] = reinterpret_cast<const Row<T>*>(launch.blank)[row];
    u32* ring = launch.buffers + 2 * index * launch.buffer;
    LearnerRun<T> run = launch.runs[index];
    Learner<T, Table> learner{launch, run, Table(home, launch.slots), Rule(slice.rule)};

    for (u32 work = 0; work < slice.budget && learner.running();) {
        if (REPLAY) {
            work += learner.step_and_replay(ring);
        } else {
            learner.update(learner.step());
            work++;
        }
        if (run.state != END || !learner.running()) continue;
        if (slice.sample_room > 0) {
            slice.samples[u64(place) * slice.sample_room + recorded++] = learner.episode(learner.best(launch.start).q);
            if (recorded == slice.sample_room) work = slice.budget;
        }
        learner.end_episode(run.updates - run.earlier_updates);
    }
    learner.table.save(home, launch.slots);
    launch.runs[index] = run;
    slice.reports[2 * place] = run.verdict;
    slice.reports[2 * place + 1] = recorded;
}
