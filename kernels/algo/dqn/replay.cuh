// The criterion's updates for a batch. Those of one slot have to be made in order, so one thread makes them all, while
// other threads make those of the other slots.
#pragma once
#include "../../engine/learner.cuh"
#include "draw.cuh"

using TableLearner = Learner<float, GlobalTable<float>>;

// One transition of a part of the batch.
struct Replayed {
    float target;
    // The next transition with the same slot, or ABSENT, and whether there is an earlier one.
    u32 next, follows;
    // What its update has to tell the run.
    float utility;
    u32 underflows, run_state;
};

// The batch is `transition(0)` to `transition(count - 1)`, and the targets come from the `frozen` values. With a slot
// and a function that updates a q toward a target, `take(slot, update)` is called for each of them.
template <class T, class F> DEVICE void replay(const TableLearner& frozen, u32 count, T transition, F take) {
    __shared__ u32 slots[PART];
    __shared__ Replayed part[PART];
    LearnerRun<float>& run = frozen.run;
    ROLLED for (u32 done = 0; done < count && frozen.running(); done += PART) {
        u32 size = at_most(count - done, +PART), own = threadIdx.x, slot = 0;
        if (own < size) {
            Transition<float> drawn = transition(done + own);
            slots[own] = slot = drawn.slot;
            part[own].target = frozen.worth(drawn.next) * run.gamma + drawn.reward;
            part[own].follows = false;
        }
        __syncthreads();
        if (own < size) {
            u32 next = ABSENT;
#pragma unroll 8
            for (u32 later = size - 1; later > own; later--) next = slots[later] == slot ? later : next;
            part[own].next = next;
            if (next != ABSENT) part[next].follows = true;
        }
        __syncthreads();

        bool has_news = false;
        ROLLED for (u32 at = own < size && !part[own].follows ? own : ABSENT; at != ABSENT; at = part[at].next) {
            LearnerRun<float> alone = run;
            alone.underflows = 0;
            TableLearner learner{frozen.launch, alone, frozen.table, frozen.rule, frozen.index};
            take(slot, [&](float q) { return learner.apply(slot, q, part[at].target); });
            part[at].utility = alone.episode_utility, part[at].underflows = alone.underflows, part[at].run_state = alone.run_state;
            has_news |= alone.episode_utility != run.episode_utility || alone.underflows > 0 || !learner.running();
        }
        // The run only hears of the updates up to the first that stops it.
        if (__syncthreads_or(has_news)) in_one_thread([&] {
            ROLLED for (u32 at = 0; at < size && frozen.running(); at++) {
                run.episode_utility = at_least(run.episode_utility, part[at].utility);
                run.underflows += part[at].underflows;
                run.run_state = part[at].run_state;
            }
        });
    }
}
