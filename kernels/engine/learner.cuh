// The tabular learners: a thread trains one run at a time, with its counters in registers.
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
    DEVICE Row<T> row(u32 slot) const { return *reinterpret_cast<Row<T>*>(&entry(slot)); }
    DEVICE T& entry(u32 slot) const { return reinterpret_cast<T*>(rows)[slot]; }
    DEVICE void save(Row<T>*, u32) const {}
};

// A run's table, in shared memory while a thread has the run. The slots of a warp's runs alternate, so that each thread
// keeps to its own bank whichever slot it is at.
template <class T> struct SharedTable {
    T* first;
    DEVICE SharedTable(Row<T>* home, u32 slots) : first(static_cast<T*>(dynamic_shared()) + threadIdx.x / 32 * 32 * slots + threadIdx.x % 32) {
#pragma unroll 8
        for (u32 slot = 0; slot < slots; slot += ROW) {
            Row<T> row = home[slot / ROW];
            for (u32 i = 0; i < ROW; i++) (&entry(slot))[32 * i] = row.q[i];
        }
    }
    DEVICE Row<T> row(u32 slot) const {
        const T* q = &entry(slot);
        return {{q[0], q[32], q[64], q[96]}};
    }
    DEVICE T& entry(u32 slot) const { return first[32 * slot]; }
    DEVICE void save(Row<T>* home, u32 slots) const {
#pragma unroll 1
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

    DEVICE u32 narrow() const { return FIXED(narrow, launch.narrow); }
    DEVICE u32 actions(u32 state) const { return narrow() > 0 ? narrow() : launch.actions[state / ROW]; }

    // No table holds a NaN while its run goes on, so this is the CPU's maximum but for the sign of a 0.
    static DEVICE T largest(const Row<T>& row) { return larger(larger(row.q[0], row.q[1]), larger(row.q[2], row.q[3])); }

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

    DEVICE T& entry(u32 slot) const { return table.entry(slot); }

    // What a state is worth: its best Q, mixed with its worst if the criterion gives that a weight.
    DEVICE T worth(u32 state) const {
        T chosen = narrow() > 0 ? largest(table.row(state)) : best(state).q, worst = chosen;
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
        T most = largest(row);
        // Byte i counts the actions up to i that may be drawn.
        u32 so_far = 0;
#pragma unroll
        for (u32 i = 0; i < ROW; i++) so_far += row.q[i] == most ? 0x01010101u << 8 * i : 0;
        so_far = explores ? count << 24 | 0x030201 : so_far;
        u32 drawn = below(spread & ~3u, so_far >> 24);
        // The action is the number of those bytes that `drawn` reaches, each of which keeps its top bit.
        return __popc((drawn * 0x010101 + (0x808080 - so_far)) & 0x808080);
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

    // The bucket that a random `word` picks for a slot. What is left of the word picks its side.
    DEVICE u32 bucket(u32 slot, u32& word) const {
        if (!FIXED(has_buckets, launch.first_bucket != nullptr)) return slot;
        u32 first = launch.first_bucket[slot], buckets = launch.first_bucket[slot + 1] - first, picked = below(word, buckets);
        word *= buckets;
        return first + picked;
    }

    // The index of a random transition of a slot.
    DEVICE u32 sample(u32 slot) {
        u32 word = next_word(run.stream), picked = bucket(slot, word);
        return 2 * picked + (word < launch.chances[picked]);
    }

    // The same transition itself. A packed bucket has both its sides, so that it takes one load and not two in a row.
    DEVICE Transition<T> outcome(u32 slot) {
        if (!FIXED(is_packed, launch.packed != nullptr)) return launch.transitions[sample(slot)];
        u32 word = next_word(run.stream);
        Row<T> sides = reinterpret_cast<const Row<T>*>(launch.packed)[bucket(slot, word)];
        bool is_second = word < u32(to_bits(sides.q[0]));
        u32 rows = u32(to_bits(sides.q[1]));
        return {is_second ? sides.q[3] : sides.q[2], (is_second ? rows >> 16 : rows & 0xFFFF) * ROW, slot};
    }

    // The state is then END if the episode has ended or is cut.
    DEVICE void move_along(const Transition<T>& transition) {
        if (keeps_records(launch.slice)) run.episode_return += transition.reward;
        run.steps++;
        run.state = ++run.episode_steps == run.max_steps ? END : transition.next;
    }

    // Takes a step, and returns the index of its transition.
    DEVICE u32 step() { return step(choose(run.state, next_word(run.stream))); }

    DEVICE u32 step(u32 action) {
        u32 taken = sample(run.state + action);
        move_along(launch.transitions[taken]);
        return taken;
    }

    // The criterion's update of a slot's q toward y. It may stop the run.
    DEVICE T apply(u32 slot, T q, T y) {
        if (FIXED(decays, launch.counts != nullptr)) decay_step(run.risk, launch.counts[index * launch.slots + slot] += T(1));
        UtilityMonitor<T> monitor(rule.precision);
        T value = rule.update(q, Certain<T>{y}, run.risk, monitor);
        if (rule.computes_utility()) run.underflows += monitor.underflowed();
        if (!is_finite(value) || !is_finite(monitor.largest)) {
            run.run_state = u32(RunState::Overflowed);
            return value;
        }
        if (rule.computes_utility()) run.episode_utility = at_least(run.episode_utility, monitor.largest);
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

    template <class A> DEVICE void learn_from(Transition<T> transition) { update(transition, next_value<A>(transition.next)); }

    // The action that the last update planned. It also draws the word that will choose the next one.
    DEVICE u32 planned_action() {
        u32 action = run.planned == UNDECIDED ? choose(run.state, run.next_word) : run.planned;
        run.next_word = next_word(run.stream);
        return action;
    }

    template <class A> DEVICE void step_and_learn() {
        Transition<T> transition = outcome(run.state + (A::PLANS_AHEAD ? planned_action() : choose(run.state, next_word(run.stream))));
        move_along(transition);
        learn_from<A>(transition);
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
        for (u32 drawn = 0; drawn < size && running(); drawn++) learn_from<A>(launch.transitions[draw(drawn, ring)]);
        return PERIOD + size;
    }

    DEVICE u32 start() {
        if (!FIXED(has_starts, launch.start_buckets > 0)) return launch.start;
        u32 word = next_word(run.stream);
        const u32* bucket = launch.starts + 3 * below(word, launch.start_buckets);
        return word * launch.start_buckets < bucket[0] ? bucket[2] : bucket[1];
    }

    DEVICE void end_episode(u64 updates) {
        bool underflowed = false;
        if (rule.computes_utility()) {
            underflowed = run.underflows > 0 && 5 * run.underflows >= updates;
            run.max_utility = at_least(run.max_utility, run.episode_utility);
            run.episode_utility = T(0), run.underflows = 0, run.earlier_updates = run.updates;
        }
        if (--run.episodes_left == 0) run.run_state = u32(underflowed ? RunState::Underflowed : RunState::Finished);
        run.state = start(), run.episode_steps = 0, run.episode_return = T(0);
    }
};

// The steps and updates that a thread does before it looks at the clock, or takes a new run. Its warp does that together.
constexpr u32 WORK_BETWEEN_LOOKS = 64;

// A is an algorithm's struct from kernels/algo. Returns the work done, which ends early if the run has to stop or wait.
template <class A, class T, class Table> DEVICE u32 train_a_while(Learner<T, Table>& learner, const Report<T>& report) {
    LearnerRun<T>& run = learner.run;
    u32 work = 0, *memory = learner.launch.buffers + learner.index * learner.launch.buffer_words;
    bool is_full = false;
#pragma unroll 1
    do {
        if constexpr (A::EXPERIENCE == Experience::Replay) work += learner.template step_and_replay<A>(memory);
        else if constexpr (A::EXPERIENCE == Experience::Episodes) work += learner.template step_in_episode<A>(memory);
        else learner.template step_and_learn<A>(), work++;

        if (run.state == END && learner.running()) {
            if (keeps_records(report.slice)) {
                report.add(run.episode_utility, run.episode_return, run.episode_steps);
                for (u32 i = 0; i < report.slice.start_count; i++) report.notes()[i] = learner.best(report.slice.starts[i]).q;
                is_full = report.is_full();
            }
            learner.end_episode(run.updates - run.earlier_updates);
        }
    } while (work < WORK_BETWEEN_LOOKS && learner.running() && !is_full);
    return work;
}

// Takes runs from the slice, one after the other, so that a thread whose run is short does not wait for its warp.
template <class T, class Table, class A> DEVICE void learn(const LearnerLaunch<T>& launch) {
    const Slice<T>& slice = launch.slice;
    Deadline deadline(slice);
    Report<T> report{slice};
    LearnerRun<T> run;
    Learner<T, Table> learner{launch, run, Table(nullptr, 0), Rule(slice.rule)};
    auto home = [&] { return reinterpret_cast<Row<T>*>(launch.tables + learner.index * launch.slots); };
    u32 work = 0;
    bool has_run = false, is_wanted = deadline.is_ahead();
    // All the threads of a warp stay in this loop, so that they step together after some have changed runs.
    while (__any_sync(~0u, is_wanted)) {
        if (is_wanted && !has_run) {
            do report.place = atomicAdd(&slice.tally->taken, 1);
            while (report.place < slice.places && !report.goes_on());
            is_wanted = report.place < slice.places;
            if (is_wanted) {
                learner.index = report.run();
                run = launch.runs[learner.index];
                learner.table = Table(home(), launch.slots);
            }
        }
        __syncwarp();
        if (!is_wanted) continue;
        work += train_a_while<A>(learner, report);
        is_wanted = deadline.is_ahead();
        has_run = is_wanted && learner.running() && !report.is_full();
        if (!has_run) {
            learner.table.save(home(), launch.slots);
            launch.runs[learner.index] = run;
            report.set_state(run.run_state);
        }
    }
    atomicAdd(&slice.tally->work, u64(work));
}

// A step is a chain of dependent loads, which are quickest from shared memory. That holds few tables, so the block's
// other threads, if it has any, fill the gaps with tables in global memory.
#define LEARNER_KERNEL(name, T, A)                                                      \
    KERNEL(name, MOST_LEARNERS, 1, LearnerLaunch<T>) {                                  \
        if (threadIdx.x < launch.shared_threads) learn<T, SharedTable<T>, A>(launch);   \
        else learn<T, GlobalTable<T>, A>(launch);                                       \
    }

#define LEARNER_KERNELS(name, A) LEARNER_KERNEL(name##_f32, float, A) LEARNER_KERNEL(name##_f64, double, A)
