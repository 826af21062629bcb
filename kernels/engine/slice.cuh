// When a launch has to end, and what a run tells the host about it.
#pragma once
#include "../num/real.cuh"

// A kernel watches the GPU's clock, and ends at its first sweep or step after so long. The host could only guess how much
// work fits: a step of dqn is a thousand times dearer after its warm-up than during it.
constexpr u64 LAUNCH_NANOSECONDS = 50'000'000;

// Whether the launch may go on. The first thread to ask sets the deadline for all, so it also holds for the blocks that
// had to wait for a multiprocessor.
template <class T> DEVICE bool has_time(const Slice<T>& slice) {
    u64 now, deadline = *static_cast<volatile u64*>(slice.deadline);
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (deadline == 0) deadline = atomicCAS(slice.deadline, 0, now + LAUNCH_NANOSECONDS);
    return deadline == 0 || now < deadline;
}

template <class T> struct Report {
    const Slice<T>& slice;
    u32 place;

    DEVICE u64 run() const { return slice.active[place]; }
    DEVICE u32& run_state() const { return slice.reports[REPORT_LENGTH * place]; }
    DEVICE u32& recorded() const { return slice.reports[REPORT_LENGTH * place + 1]; }
    // A planner's last sweep was an iteration that it has yet to note.
    DEVICE u32& is_fresh() const { return slice.reports[REPORT_LENGTH * place + 2]; }

    DEVICE bool is_full() const { return slice.room > 0 && recorded() == slice.room; }
    DEVICE bool goes_on() const { return run_state() == u32(RunState::Running) && !is_full(); }

    // What follows the head of the latest record: the start states' values, and then any policy.
    DEVICE T* notes() const { return slice.records + (u64(place) * slice.room + recorded() - 1) * slice.record_length + RECORD_HEAD; }

    // Begins the record of an episode or an iteration.
    DEVICE void add(T max_utility, T episode_return, u32 steps) const {
        recorded()++;
        T* head = notes() - RECORD_HEAD;
        head[0] = max_utility, head[1] = episode_return, head[2] = from_bits(decltype(to_bits(T()))(steps));
    }
};
