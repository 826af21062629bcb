// The stem of the cnn, over the cells and windows in which the pass's pictures differ from their background.
#pragma once
#include "shape.cuh"

// A max-pool with its bias and ReLU, for N filters at once. The choice is the input that won, or 4 if none passed.
template <int N> struct Pool {
    float best[N], choice[N];

    DEVICE void offer(u32 corner, const float (&sums)[N]) {
#pragma unroll
        for (int f = 0; f < N; f++)
            if (corner == 0 || best[f] < sums[f]) best[f] = sums[f], choice[f] = corner;
    }

    DEVICE void store(const float* biases, float* values, float* choices) const {
#pragma unroll
        for (int f = 0; f < N; f++) {
            float value = best[f] + biases[f];
            values[f] = relu(value);
            choices[f] = 0.0f < value ? choice[f] : 4.0f;
        }
    }
};

struct Cnn {
    const Pass& pass;
    const NetLaunch<float>& net;
    Eight *cells, *cell_choices, *cell_errors;
    // LINE for each window. A picture's own features are kept as their difference from the background's.
    float *features, *choices, *feature_errors;
    // The background's hidden row, and later its error.
    float* base;

    DEVICE Cnn(const Pass& pass, u64 run) : pass(pass), net(pass.net) {
        float* own = net.stems + run * (24ull * net.cells + 3ull * LINE * net.windows + WIDTH);
        cells = reinterpret_cast<Eight*>(own), cell_choices = cells + net.cells, cell_errors = cell_choices + net.cells;
        features = own + 24ull * net.cells, choices = features + LINE * net.windows;
        feature_errors = choices + LINE * net.windows, base = feature_errors + LINE * net.windows;
    }

    // Picture 0 is the background, which every pass has.
    DEVICE bool has(u32 picture) const { return picture == 0 || pass.places[picture - 1] != ABSENT; }
    DEVICE u32 cell_of(u32 window, u32 at) const { return net.window_cells[26 * window + at]; }
    DEVICE u32 position(u32 window) const { return cell_of(window, 25); }
    DEVICE const float* slab(u32 position, u32 channel) const { return pass.weights + FC1 + (12 * position + channel) * WIDTH; }

    DEVICE float pixel(u32 cell, u32 corner, u32 y, u32 x) const {
        return net.patches[(cell / LINE * 100 + (corner / 2 * 3 + y) * 10 + corner % 2 * 3 + x) * LINE + cell % LINE];
    }

    DEVICE void conv1_forward() const {
        FOR_EACH(cell, net.cells) {
            if (!has(net.cell_pictures[cell])) continue;
            Pool<6> pool;
#pragma unroll 1
            for (u32 corner = 0; corner < 4; corner++) {
                float sums[6] = {};
#pragma unroll 1
                for (u32 y = 0; y < 7; y++)
                    for (u32 x = 0; x < 7; x++)
                        for (u32 f = 0; f < 6; f++)
                            sums[f] = fused(pixel(cell, corner, y, x), pass.weights[CONV1 + (7 * y + x) * 6 + f], sums[f]);
                pool.offer(corner, sums);
            }
            pool.store(pass.weights + CONV1_BIAS, cells[cell].at, cell_choices[cell].at);
        }
    }

    // A thread takes half the filters, since the weights of all twelve would fill its registers.
    DEVICE void conv2_forward() const {
        FOR_EACH(entry, 2 * net.windows) {
            u32 window = entry / 2, first = entry % 2 * 6;
            const Eight* filters = reinterpret_cast<const Eight*>(pass.weights + CONV2) + 16 * first;
            if (!has(net.window_pictures[window])) continue;
            Pool<6> pool;
#pragma unroll 1
            for (u32 corner = 0; corner < 4; corner++) {
                float sums[6] = {};
#pragma unroll 1
                for (u32 tap = 0; tap < 16; tap++) {
                    Eight cell = cells[cell_of(window, (corner / 2 + tap / 4) * 5 + corner % 2 + tap % 4)];
#pragma unroll
                    for (u32 f = 0; f < 6; f++) {
                        Eight weight = filters[16 * f + tap];
                        for (u32 input = 0; input < 6; input++) sums[f] = fused(cell.at[input], weight.at[input], sums[f]);
                    }
                }
                pool.offer(corner, sums);
            }
            pool.store(pass.weights + CONV2_BIAS + first, features + LINE * window + first, choices + LINE * window + first);
        }
    }

    // What the windows from `first` to `end` add to a hidden unit.
    DEVICE float add_windows(u32 first, u32 end, u32 unit, float sum) const {
#pragma unroll 1
        for (u32 window = first; window < end; window++)
            for (u32 c = 0; c < 12; c++) sum = fused(slab(position(window), c)[unit], features[LINE * window + c], sum);
        return sum;
    }

    DEVICE void forward() const {
        conv1_forward();
        __syncthreads();
        conv2_forward();
        __syncthreads();
        FOR_EACH(unit, WIDTH) base[unit] = add_windows(0, POSITIONS, unit, pass.weights[FC1_BIAS + unit]);
        FOR_EACH(entry, 12 * (net.windows - POSITIONS)) {
            u32 window = POSITIONS + entry / 12, c = entry % 12;
            if (has(net.window_pictures[window])) features[LINE * window + c] -= features[LINE * position(window) + c];
        }
        __syncthreads();
        FOR_EACH(entry, pass.count * WIDTH) {
            u32 place = entry / WIDTH, unit = entry % WIDTH, picture = pass.states[place] + 1;
            pass.row(place)[unit] = base[unit] + add_windows(net.first_window[picture], net.first_window[picture + 1], unit, 0);
        }
    }

    // Calls visit(window, its place) for the pass's own windows at a position.
    template <class F> DEVICE void each_own(u32 position, F visit) const {
#pragma unroll 1
        for (u32 at = net.first_at_position[position]; at < net.first_at_position[position + 1]; at++) {
            u32 window = net.at_position[at], place = pass.places[net.window_pictures[window] - 1];
            if (place != ABSENT) visit(window, place);
        }
    }

    DEVICE void fc1_backward() const {
        FOR_EACH(unit, WIDTH) {
            float sum = 0;
            for (u32 place = 0; place < pass.count; place++) sum += pass.row(place)[unit];
            pass.gradient[FC1_BIAS + unit] = base[unit] = sum;
        }
        __syncthreads();
        FOR_EACH(entry, POSITIONS * WIDTH) {
            u32 position = entry / WIDTH, unit = entry % WIDTH;
            float sums[12];
            for (u32 c = 0; c < 12; c++) sums[c] = base[unit] * features[LINE * position + c];
            each_own(position, [&](u32 window, u32 place) {
                for (u32 c = 0; c < 12; c++) sums[c] = fused(features[LINE * window + c], pass.row(place)[unit], sums[c]);
            });
            for (u32 c = 0; c < 12; c++) pass.gradient[FC1 + (12 * position + c) * WIDTH + unit] = sums[c];
        }
        FOR_EACH(entry, 12 * net.windows) {
            u32 window = entry / 12, c = entry % 12, picture = net.window_pictures[window];
            if (!has(picture)) continue;
            const float* errors = picture == 0 ? base : pass.row(pass.places[picture - 1]);
            float sum = 0;
#pragma unroll 1
            for (u32 unit = 0; unit < UNITS; unit += 8) {
                Eight weight = *reinterpret_cast<const Eight*>(slab(position(window), c) + unit);
                Eight error = *reinterpret_cast<const Eight*>(errors + unit);
                for (u32 i = 0; i < 8; i++) sum = fused(weight.at[i], error.at[i], sum);
            }
            feature_errors[LINE * window + c] = sum;
        }
        __syncthreads();
        FOR_EACH(entry, 12 * POSITIONS) {
            u32 position = entry / 12, c = entry % 12;
            float error = feature_errors[LINE * position + c];
            each_own(position, [&](u32 window, u32) { error -= feature_errors[LINE * window + c]; });
            feature_errors[LINE * position + c] = error;
        }
    }

    DEVICE void conv2_backward() const {
        FOR_EACH(entry, 12 * 16) {
            u32 f = entry / 16, tap = entry % 16;
            float sums[6] = {}, bias = 0;
            // With no branch, the loads of several windows are under way at once.
#pragma unroll 4
            for (u32 window = 0; window < net.windows; window++) {
                u32 choice = u32(choices[LINE * window + f]), corner = choice % 4;
                float error = has(net.window_pictures[window]) && choice < 4 ? feature_errors[LINE * window + f] : 0.0f;
                Eight cell = cells[cell_of(window, (corner / 2 + tap / 4) * 5 + corner % 2 + tap % 4)];
                for (u32 input = 0; input < 6; input++) sums[input] = fused(cell.at[input], error, sums[input]);
                bias += error;
            }
            for (u32 input = 0; input < 6; input++) pass.gradient[CONV2 + 8 * entry + input] = sums[input];
            if (tap == 0) pass.gradient[CONV2_BIAS + f] = bias;
        }
        // Each cell gathers from the windows that read it, since scattering to it would take atomics.
        FOR_EACH(cell, net.cells) {
            if (!has(net.cell_pictures[cell])) continue;
            Eight sums{};
#pragma unroll 1
            for (u32 reader = net.first_reader[cell]; reader < net.first_reader[cell + 1]; reader++) {
                u32 window = net.readers[reader] / 25, at = net.readers[reader] % 25;
#pragma unroll 1
                for (u32 f = has(net.window_pictures[window]) ? 0 : 12; f < 12; f++) {
                    u32 corner = u32(choices[LINE * window + f]), y = at / 5 - corner / 2, x = at % 5 - corner % 2;
                    if (corner == 4 || y >= 4 || x >= 4) continue;
                    Eight weight = reinterpret_cast<const Eight*>(pass.weights + CONV2)[16 * f + 4 * y + x];
                    for (u32 i = 0; i < 6; i++) sums.at[i] = fused(weight.at[i], feature_errors[LINE * window + f], sums.at[i]);
                }
            }
            cell_errors[cell] = sums;
        }
    }

    // A warp takes a row of taps, and the last one the bias. Its lanes take neighbouring cells, whose pixels are
    // neighbours in memory, and are added up in order at the end.
    DEVICE void conv1_backward() const {
        static_assert(DQN_THREADS == 8 * 32);
        __shared__ float parts[8 * 7][32 + 1];
        u32 y = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll 1
        for (u32 f = 0; f < 6; f++) {
            float sums[7] = {};
#pragma unroll 2
            for (u32 cell = lane; cell < net.cells; cell += 32) {
                u32 corner = u32(cell_choices[cell].at[f]);
                float error = has(net.cell_pictures[cell]) && corner < 4 ? cell_errors[cell].at[f] : 0.0f;
                for (u32 x = 0; x < 7; x++) sums[x] = fused(y < 7 ? pixel(cell, corner % 4, y, x) : 1.0f, error, sums[x]);
            }
            for (u32 x = 0; x < 7; x++) parts[7 * y + x][lane] = sums[x];
            __syncthreads();
            FOR_EACH(tap, 50) {
                float sum = 0;
                for (u32 part = 0; part < 32; part++) sum += parts[tap][part];
                pass.gradient[tap < 49 ? CONV1 + 6 * tap + f : CONV1_BIAS + f] = sum;
            }
            __syncthreads();
        }
    }

    DEVICE void backward() const {
        fc1_backward();
        __syncthreads();
        conv2_backward();
        __syncthreads();
        conv1_backward();
    }
};
