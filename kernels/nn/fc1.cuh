// The cnn's first dense layer, from the features to the hidden units. Its weights and their moments are too many to
// stay on the chip, so it goes by position, and uses that position's weights for all its windows while it has them.
#pragma once
#include "pictures.cuh"

struct Fc1 : PicturePass {
    // The weights of one position.
    static constexpr u32 SLAB = 12 * WIDTH;
    // Going forward, the weights of so many positions ahead are on their way to the L2 cache.
    static constexpr u32 POSITIONS_AHEAD = 6;
    // Going backward, a position has a thread for each four units, and so many positions make a round.
    static constexpr u32 THREADS_AT_POSITION = WIDTH / 4, ROUND = CNN_THREADS / THREADS_AT_POSITION;
    // A thread asks for the weights and moments of so many channels at once.
    static constexpr u32 CHANNELS_UNDER_WAY = 3;
    static_assert(12 % CHANNELS_UNDER_WAY == 0 && POSITIONS % ROUND == 0 && THREADS_AT_POSITION % TEAM == 0);

    // In 64 bits, where the sum cannot wrap, the compiler folds the channel into the address of a load.
    static DEVICE u64 weight(u32 position, u32 channel, u32 unit) { return u64(FC1 + position * SLAB + unit) + channel * WIDTH; }

    // The cnn's rows are few and short enough for 32 bits.
    DEVICE float* row(u32 place) const { return pass.row(0) + place * pass.net.row_width; }

    DEVICE void prefetch_weights(u32 position, u32 count) const {
        if (position < POSITIONS) prefetch(pass.weights + weight(position, 0, 0), count * SLAB);
    }

    DEVICE void forward() const {
        prefetch_weights(0, POSITIONS_AHEAD);
        FOR_EACH(entry, POSITIONS * 12) {
            u32 position = entry / 12, channel = entry % 12, background = first_window(position), end = first_window(position + 1);
            float common = features(background)[channel];
            ROLLED for (u32 window = background + 1; window < end; window++)
                features(window)[channel] = window_place(window) == ABSENT ? 0.0f : features(window)[channel] - common;
        }
        FOR_EACH(entry, pass.count * (UNITS / 4)) store(row(entry / (UNITS / 4)) + entry % (UNITS / 4) * 4, Four{});
        FOR_EACH(unit, UNITS) background_row()[unit] = pass.weights[FC1_BIAS + unit];
        __syncthreads();
        add_windows_to_rows();
        __syncthreads();
        FOR_EACH(entry, pass.count * (UNITS / 4)) {
            u32 unit = entry % (UNITS / 4) * 4;
            float* units = row(entry / (UNITS / 4)) + unit;
            store(units, relu(load<4>(units) + load<4>(background_row() + unit)));
        }
    }

    // A thread has two units of one group's pictures to itself, so it needs no barrier between positions.
    DEVICE void add_windows_to_rows() const {
        constexpr u32 GROUP_THREADS = CNN_THREADS / PICTURE_GROUPS;
        static_assert(2 * GROUP_THREADS >= UNITS);
        u32 group = thread() / GROUP_THREADS, unit = thread() % GROUP_THREADS * 2;
        struct Work {
            Floats<2> weights[12];
            u32 first, end;
        };
        auto work_at = [&](u32 position) {
            const u32* firsts = tables().first_window + position * PICTURE_GROUPS + group;
            Work work{{}, firsts[0], firsts[unit < UNITS]};
            UNROLLED for (u32 channel = 0; channel < 12; channel++) work.weights[channel] = load<2>(pass.weights + weight(position, channel, at_most(unit, UNITS - 2)));
            return work;
        };
        Work next = work_at(0);
#pragma unroll 2
        for (u32 position = 0; position < POSITIONS; position++) {
            prefetch_weights(position + POSITIONS_AHEAD, 1);
            Work work = next;
            next = work_at(at_most(position + 1, POSITIONS - 1));
            const u32* places = &window_place(work.first);
            ROLLED for (const float* window = features(work.first); window < features(work.end); window += 12) {
                u32 place = *places++;
                Floats<12> values = load<12>(window);
                if (place == ABSENT) continue;
                Floats<2> sums = load<2>(row(place) + unit);
                UNROLLED for (u32 channel = 0; channel < 12; channel++) add_scaled(sums, values[channel], work.weights[channel]);
                store(row(place) + unit, sums);
            }
        }
    }

    // Sets the errors of the windows from `first` to `end`, or 0 for an absent picture. A team takes four windows at a
    // time, and shares out the units.
    DEVICE void pass_errors_back(u32 position, u32 first, u32 end) const {
        u32 member = thread() % TEAM, team = thread() % THREADS_AT_POSITION / TEAM;
        ROLLED for (u32 done = 0; done < tables().most_at_a_position; done += 4 * THREADS_AT_POSITION / TEAM) {
            u32 tile = first + done + 4 * team, places[4];
            UNROLLED for (u32 i = 0; i < 4; i++) places[i] = tile + i < end ? window_place(tile + i) : ABSENT;
            bool has_work = (places[0] & places[1] & places[2] & places[3]) != ABSENT;
            Floats<4 * 12> sums{};
            ROLLED for (u32 unit = 4 * member; has_work && unit < UNITS; unit += 4 * TEAM) {
                Four errors[4];
                UNROLLED for (u32 i = 0; i < 4; i++) errors[i] = load<4>(row(at_most(places[i], pass.net.most_places)) + unit);
                UNROLLED for (u32 channel = 0; channel < 12; channel++) {
                    Four weights = load<4>(pass.weights + weight(position, channel, unit));
                    UNROLLED for (u32 i = 0; i < 4; i++) add_dot(sums[12 * i + channel], weights, errors[i]);
                }
            }
            Floats<6> totals = sum_across<TEAM, 6>(sums);
            u32 window = tile + member / 2;
            if (window < end) store(feature_errors(window) + member % 2 * 6, window_place(window) == ABSENT ? Floats<6>{} : totals);
        }
    }

    template <class Optimiser> DEVICE void descend_weights(u32 position, u32 first, u32 end, Optimiser& optimiser) const {
        u32 unit = thread() % THREADS_AT_POSITION * 4;
        if (first == end || unit >= UNITS) return;
        Floats<12 * 4> gradient{};
        ROLLED for (u32 window = first; window < end; window++) {
            u32 place = window_place(window);
            if (place != ABSENT) add_products(gradient, load<12>(features(window)), load<4>(row(place) + unit));
        }
        // The loop stays rolled, and moves the gradient along instead. Unrolled, it runs out of registers.
        ROLLED for (u32 done = 0; done < 12; done += CHANNELS_UNDER_WAY) {
            u64 own = weight(position, done, unit);
            typename Optimiser::Fetched fetched[CHANNELS_UNDER_WAY];
            UNROLLED for (u32 i = 0; i < CHANNELS_UNDER_WAY; i++) fetched[i] = optimiser.fetch(own + i * WIDTH);
            UNROLLED for (u32 i = 0; i < CHANNELS_UNDER_WAY; i++)
                optimiser.apply(own + i * WIDTH, fetched[i], floats<4>([&](int k) { return gradient[4 * i + k]; }));
            UNROLLED for (u32 i = 4 * CHANNELS_UNDER_WAY; i < 12 * 4; i++) gradient[i - 4 * CHANNELS_UNDER_WAY] = gradient[i];
        }
    }

    // A round is short enough that its weights are still in the cache when the optimiser comes for them.
    template <class Optimiser> DEVICE void backward(Optimiser& optimiser) const {
        prefetch_weights(0, ROUND);
        pass.sum_rows(0, UNITS, [&](u32 unit, Four sums) {
            store(background_row() + unit, sums);
            descend(optimiser, FC1_BIAS + unit, sums);
        });
        __syncthreads();
        ROLLED for (u32 done = 0; done < POSITIONS; done += ROUND) {
            optimiser.prefetch_moments(weight(done, 0, 0), ROUND * SLAB);
            // The threads that are left over get no windows.
            u32 position = done + thread() / THREADS_AT_POSITION;
            u32 first = first_window(position), end = first_window(at_most(position + 1, done + ROUND));
            pass_errors_back(position, first, end);
            __syncthreads();
            prefetch_weights(done + ROUND, ROUND);
            descend_weights(position, first, end, optimiser);
        }
    }
};
