// The first convolution and its pool, from a cell's 10×10 pixels to its 6 values.
#pragma once
#include "pictures.cuh"

struct Conv1 : PicturePass {
    // The pool's winners, with a byte for each corner.
    DEVICE u32& winners(u32 cell) const { return pass.array<u32>(layout().cell_winners)[cell]; }

    // The pixels of neighbouring cells are neighbours in memory.
    DEVICE Floats<10> pixel_row(u32 cell, u32 y) const {
        const float* first = tables().patches + (cell / LINE * 100 + y * 10) * LINE + cell % LINE;
        return floats<10>([&](int x) { return first[x * LINE]; });
    }

    DEVICE void forward() const {
        FOR_EACH(cell, tables().cells) {
            if (!has_cell(cell)) continue;
            Floats<6> corners[4] = {};
            ROLLED for (u32 y = 0; y < 7; y++) {
                Floats<10> pixels[2] = {pixel_row(cell, y), pixel_row(cell, y + 3)};
                UNROLLED for (u32 x = 0; x < 7; x++) {
                    Floats<6> weights = load<6>(conv_weights() + CONV1 + 42 * y + 6 * x);
                    UNROLLED for (u32 corner = 0; corner < 4; corner++) add_scaled(corners[corner], pixels[corner / 2][corner % 2 * 3 + x], weights);
                }
            }
            Pool<6> pool(corners, load<6>(conv_weights() + CONV1_BIAS));
            store(cell_values(cell), pool.values);
            winners(cell) = pool.winners[0] | pool.winners[1] << 8 | pool.winners[2] << 16 | pool.winners[3] << 24;
        }
    }

    // A warp takes one row of taps of three filters, and its lanes share out the cells. The row after the last stands
    // for the biases. The cells of absent pictures have errors of 0, so the loop needs no branch to hold up its loads.
    DEVICE void set_gradient() const {
        static_assert(CNN_THREADS == 8 * 2 * WARP);
        u32 lane = thread() % WARP, y = thread() / WARP / 2, first = thread() / WARP % 2 * 3;
        Floats<3 * 8> sums{};
#pragma unroll 2
        for (u32 cell = lane; cell < tables().cells; cell += WARP) {
            Floats<10> upper = pixel_row(cell, y % 7), lower = pixel_row(cell, y % 7 + 3);
            u32 won = winners(cell) >> first;
            UNROLLED for (u32 f = 0; f < 3; f++) {
                float error = won & 0x01010101u << f ? cell_values(cell)[first + f] : 0.0f;
                bool is_low = won & 0x01010000u << f, is_right = won & 0x01000100u << f;
                Floats<10> pixels = floats<10>([&](int x) { return is_low ? lower[x] : upper[x]; });
                UNROLLED for (u32 x = 0; x < 7; x++) sums[3 * x + f] = fused(is_right ? pixels[x + 3] : pixels[x], error, sums[3 * x + f]);
                sums[3 * 7 + f] += error;
            }
        }
        Floats<3> totals = sum_across<WARP, 3>(sums);
        u32 x = lane / 4;
        if (lane % 4 > 0 || (x == 7) != (y == 7)) return;
        UNROLLED for (u32 f = 0; f < 3; f++) conv_gradient()[(y == 7 ? CONV1_BIAS : CONV1 + 42 * y + 6 * x) + first + f] = totals[f];
    }
};
