// The second convolution and its pool, from a window's 5×5 cells to its 12 features.
//
// Going backward it works by cell, since scattering from the windows would take atomics. It first treats every picture
// as if it had the background's cells, with the errors of all of them added up, and then corrects that for their own.
#pragma once
#include "pictures.cuh"

struct Conv2 : PicturePass {
    // The pool's winners, by window and corner.
    DEVICE unsigned short* winners() const { return pass.array<unsigned short>(layout().window_winners); }
    // The errors of all pictures together before the pool, by position and corner.
    DEVICE float* total_errors(u32 output) const { return pass.array(layout().total_errors) + 12 * output; }

    // The copy has the 12 filters side by side.
    DEVICE float* filters(u32 tap, u32 input) const { return conv_weights() + CONV2 + 72 * tap + 12 * input; }

    // These loads are spelt out. Left to regroup them, the compiler does so differently from one run to the next, and the
    // shipped PTX could not be checked against its source.
    DEVICE Floats<12> load_filters(u32 tap, u32 input) const {
        Floats<12> x;
        u32 first = __cvta_generic_to_shared(filters(tap, input));
        asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%12];\n\tld.shared.v4.f32 {%4, %5, %6, %7}, [%12+16];\n\tld.shared.v4.f32 {%8, %9, %10, %11}, [%12+32];"
                     : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3]), "=f"(x[4]), "=f"(x[5]), "=f"(x[6]), "=f"(x[7]), "=f"(x[8]), "=f"(x[9]), "=f"(x[10]), "=f"(x[11])
                     : "r"(first) : "memory");
        return x;
    }

    static DEVICE u32 weight(u32 f, u32 tap, u32 input) { return CONV2 + (16 * f + tap) * 8 + input; }

    DEVICE void copy_weights() const {
        FOR_EACH(entry, 16 * 12) {
            u32 tap = entry / 12, f = entry % 12;
            Floats<8> weights = load<8>(pass.weights + weight(f, tap, 0));
            UNROLLED for (u32 input = 0; input < 6; input++) filters(tap, input)[f] = weights[input];
            if (tap == 0) conv_weights()[CONV2_BIAS + f] = pass.weights[CONV2_BIAS + f];
        }
    }

    DEVICE void forward() const {
        FOR_EACH(window, tables().windows) {
            if (window_place(window) == ABSENT) continue;
            Floats<12> corners[4] = {};
            // Two neighbouring taps of the four corners see 2×3 cells.
            ROLLED for (u32 tap = 0; tap < 16; tap += 2) {
                Floats<6> cells[2][3];
                UNROLLED for (u32 i = 0; i < 6; i++) {
                    u32 at = (tap / 4 + i / 3) * 5 + tap % 4 + i % 3;
                    cells[i / 3][i % 3] = load<6>(cell_values(tables().window_cells[at * tables().windows + window]));
                }
                UNROLLED for (u32 i = 0; i < 2 * 6; i++) {
                    u32 x = i / 6, input = i % 6;
                    Floats<12> weights = load_filters(tap + x, input);
                    UNROLLED for (u32 corner = 0; corner < 4; corner++) add_scaled(corners[corner], cells[corner / 2][corner % 2 + x][input], weights);
                }
            }
            Pool<12> pool(corners, load<12>(conv_weights() + CONV2_BIAS));
            store(features(window), pool.values);
            reinterpret_cast<uint2*>(winners())[window] = {pool.winners[0] | pool.winners[1] << 16, pool.winners[2] | pool.winners[3] << 16};
        }
    }

    // The background's window has the errors of all pictures, of which it keeps those that have no window there.
    DEVICE void add_up_errors() const {
        FOR_EACH(entry, POSITIONS * 12) {
            u32 position = entry / 12, f = entry % 12, background = first_window(position), end = first_window(position + 1);
            Four totals{};
            auto add = [&](u32 window, float error) {
                uint2 won = reinterpret_cast<const uint2*>(winners())[window];
                UNROLLED for (u32 corner = 0; corner < 4; corner++)
                    if ((corner < 2 ? won.x : won.y) >> f & 1 << corner % 2 * 16) totals[corner] += error;
            };
            float rest = feature_errors(background)[f];
#pragma unroll 4
            for (u32 window = background + 1; window < end; window++) {
                add(window, feature_errors(window)[f]);
                rest -= feature_errors(window)[f];
            }
            add(background, rest);
            UNROLLED for (u32 corner = 0; corner < 4; corner++) total_errors(4 * position + corner)[f] = totals[corner];
        }
    }

    DEVICE u32 output_of(u32 cell, u32 tap) const { return tables().cell_outputs[tap * tables().cells + cell]; }

    // The errors of an output that `cell` goes to.
    DEVICE Floats<12> errors_of(u32 cell, u32 output) const {
        bool is_own = cell >= BACKGROUND_CELLS;
        Floats<12> errors = load<12>(is_own ? feature_errors(output / 4) : total_errors(output));
        u32 won = is_own ? winners()[output] : ~0u;
        return floats<12>([&](int f) { return won >> f & 1 ? errors[f] : 0.0f; });
    }

    // A warp takes one tap, and its lanes share out the cells. Each reads its tables one turn ahead.
    DEVICE void set_gradient() const {
        static_assert(CNN_THREADS == 16 * WARP);
        u32 tap = thread() / WARP, lane = thread() % WARP;
        Floats<12 * 6> sums{};
        u32 next_output = output_of(lane, tap), next_replaced = lane;
        ROLLED for (u32 cell = lane; cell < tables().cells; cell += WARP) {
            u32 output = next_output, replaced = next_replaced, next = at_most(cell + WARP, tables().cells - 1);
            next_output = output_of(next, tap), next_replaced = tables().replaced[next];
            if (output == ABSENT) continue;
            Floats<6> values = load<6>(cell_values(cell));
            if (cell >= BACKGROUND_CELLS) values = values - load<6>(cell_values(replaced));
            add_products(sums, errors_of(cell, output), values);
        }
        Floats<9> totals = sum_across<WARP, 9>(sums);
        UNROLLED for (u32 i = 0; i < 9; i++) {
            u32 entry = lane / 4 * 9 + i;
            if (lane % 4 == 0) conv_gradient()[weight(entry / 6, tap, entry % 6)] = totals[i];
        }
        if (tap >= 12) return;
        Floats<1> bias{};
        for (u32 output = lane; output < 4 * POSITIONS; output += WARP) bias[0] += total_errors(output)[tap];
        bias = sum_across<WARP, 1>(bias);
        if (lane == 0) conv_gradient()[CONV2_BIAS + tap] = bias[0];
    }

    // Replaces the cells' values by their errors.
    DEVICE void pass_errors_back() const {
        FOR_EACH(cell, tables().cells) {
            Floats<6> sums{};
            u32 taps = has_cell(cell) ? 16 : 0, next_output = output_of(cell, 0);
            ROLLED for (u32 tap = 0; tap < taps; tap++) {
                u32 output = next_output;
                next_output = output_of(cell, (tap + 1) % 16);
                if (output == ABSENT) continue;
                Floats<12> errors = errors_of(cell, output);
                UNROLLED for (u32 input = 0; input < 6; input++) add_dot(sums[input], errors, load_filters(tap, input));
            }
            store(cell_values(cell), sums);
        }
        __syncthreads();
        FOR_EACH(cell, BACKGROUND_CELLS) {
            Floats<6> rest = load<6>(cell_values(cell));
#pragma unroll 4
            for (u32 at = tables().first_replacement[cell]; at < tables().first_replacement[cell + 1]; at++)
                rest = rest - load<6>(cell_values(tables().replacements[at]));
            store(cell_values(cell), rest);
        }
    }
};
