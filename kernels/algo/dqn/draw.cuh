// Draws without replacement, with the very swaps of the CPU's Fisher-Yates shuffle, but many at once.
#pragma once
#include "../../nn/block.cuh"
#include "../../num/random.cuh"

// A batch is drawn and replayed in parts of this size. Each thread looks through a whole part.
constexpr u32 PART = 128;
static_assert(2 * PART <= MLP_THREADS && 2 * PART <= CNN_THREADS);

// Brings `count` random items of the `length` in `order` to its front. Swap i exchanges the items at i and picks[i]. A
// thread follows one of those two back through the earlier swaps, to where it lay at first.
DEVICE void draw(Stream& stream, u32* order, u32 length, u32 count) {
    __shared__ u32 picks[PART];
    __shared__ __align__(16) Stream streams[PART];
    ROLLED for (u32 done = 0; done < count; done += PART, order += PART) {
        u32 size = at_most(count - done, +PART), swap = thread() % PART;
        // Only the stream's steps are sequential. Each word is then made from its own copy.
        in_one_thread([&] {
            Stream own = stream;
#pragma unroll 10
            for (u32 i = 0; i < size; i++) streams[i] = own, next_word(own);
            stream = own;
        });
        if (thread() < size) {
            Stream own = streams[swap];
            picks[swap] = swap + below(next_word(own), length - done - swap);
        }
        __syncthreads();

        bool is_drawn = thread() < PART, writes = thread() < 2 * PART && swap < size;
        u32 item = 0, pick = writes ? picks[swap] : 0;
        // A displaced item only stays where it is put if no other swap takes it from there.
        if (!is_drawn) writes &= pick >= size;
        if (writes) {
            u32 from = is_drawn ? pick : swap;
#pragma unroll 8
            for (u32 earlier = swap; earlier-- > 0;) from = picks[earlier] == from ? earlier : from;
            item = order[from];
#pragma unroll 8
            for (u32 later = is_drawn ? size : swap + 1; later < size; later++) writes &= picks[later] != pick;
        }
        __syncthreads();
        if (writes) order[is_drawn ? swap : pick] = item;
    }
    __syncthreads();
}
