// When a launch has to end, and what a run tells the host about it.
#pragma once
#include "../num/real.cuh"

// A kernel watches the GPU's clock, and ends at its first sweep or step after a deadline. The host could only guess how
// much work fits: a step of dqn is a thousand times dearer after its warm-up than during it.
struct Deadline {
    u64 nanoseconds;

    static DEVICE u64 now() {
        u64 now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        return now;
    }

    // The first thread to ask sets it for all, so it also holds for the blocks that had to wait for a multiprocessor.
    template <class T> DEVICE explicit Deadline(const Slice<T>& slice) : nanoseconds(*static_cast<volatile u64*>(&slice.tally->deadline)) {
        if (nanoseconds > 0) return;
        u64 own = now() + slice.nanoseconds, earlier = atomicCAS(&slice.tally->deadline, 0, own);
        nanoseconds = earlier == 0 ? own : earlier;
    }

    DEVICE bool is_ahead() const { return now() < nanoseconds; }
};

template <class T> DEVICE bool has_time(const Slice<T>& slice) { return Deadline(slice).is_ahead(); }

template <class T> DEVICE bool keeps_records(const Slice<T>& slice) { return FIXED(keeps_records, slice.room > 0); }

template <class T> struct Report {
    const Slice<T>& slice;
    u32 place;

    DEVICE u64 run() const { return slice.active[place]; }
    DEVICE u32& run_state() const { return slice.reports[REPORT_LENGTH * place]; }
    DEVICE u32& recorded() const { return slice.reports[REPORT_LENGTH * place + 1]; }
    // A planner's last sweep was an iteration that it has yet to note.
    DEVICE u32& is_fresh() const { return slice.reports[REPORT_LENGTH * place + 2]; }

    DEVICE bool is_full() const { return keeps_records(slice) && recorded() == slice.room; }
    DEVICE bool goes_on() const { return run_state() == u32(RunState::Running) && !is_full(); }

    DEVICE void set_state(u32 state) const {
        run_state() = state;
        if (state != u32(RunState::Running)) atomicAdd(&slice.tally->ended, 1);
    }

    // What follows the head of the latest record: the start states' values, and then any policy.
    DEVICE T* notes() const { return slice.records + (u64(place) * slice.room + recorded() - 1) * slice.record_length + RECORD_HEAD; }

    // Begins the record of an episode or an iteration.
    DEVICE void add(T max_utility, T episode_return, u32 steps) const {
        recorded()++;
        T* head = notes() - RECORD_HEAD;
        head[0] = max_utility, head[1] = episode_return, head[2] = from_bits(decltype(to_bits(T()))(steps));
    }
};
