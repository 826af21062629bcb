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

// The batch is `transition(0)` to `transition(count - 1)`, and the targets come from the `frozen` values. For each slot
// of a part, a thread calls take(slot, each_update). Then each_update(visit) calls visit(update) for each of the slot's
// transitions, and update(q) is the criterion's update of q toward that one's target.
template <class T, class F> DEVICE void replay(const TableLearner& frozen, u32 count, T transition, F take) {
    __shared__ u32 slots[PART];
    __shared__ Replayed part[PART];
    LearnerRun<float>& run = frozen.run;
    ROLLED for (u32 done = 0; done < count && frozen.running(); done += PART) {
        u32 size = at_most(count - done, +PART), own = thread(), slot = 0;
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
        if (own < size && !part[own].follows) take(slot, [&](auto visit) {
            LearnerRun<float> copy = run;
            TableLearner learner{frozen.launch, copy, frozen.table, frozen.rule, frozen.index};
            ROLLED for (u32 at = own; at != ABSENT; at = part[at].next) {
                u32 underflows = copy.underflows;
                visit([&](float q) { return learner.apply(slot, q, part[at].target); });
                part[at].utility = copy.episode_utility, part[at].run_state = copy.run_state;
                part[at].underflows = u32(copy.underflows) - underflows;
            }
            has_news = copy.episode_utility != run.episode_utility || copy.underflows != run.underflows || !learner.running();
        });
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
