// What the layers of the cnn's stem share. They work on the background's cells and windows, and on those in which the
// pass's pictures differ from it.
#pragma once
#include "adam.cuh"

constexpr u32 BACKGROUND_CELLS = CELLS * CELLS;

// A 2×2 max-pool of N filters, with their biases and ReLU.
template <int N> struct Pool {
    Floats<N> values;
    // For each corner, a bit for each filter in which it won and then passed the ReLU.
    u32 winners[4] = {};

    DEVICE Pool(const Floats<N> (&corners)[4], const Floats<N>& biases) {
        UNROLLED for (u32 f = 0; f < N; f++) {
            float best = corners[0][f];
            u32 winner = 0;
            UNROLLED for (u32 corner = 1; corner < 4; corner++)
                if (best < corners[corner][f]) best = corners[corner][f], winner = corner;
            values[f] = best + biases[f];
            UNROLLED for (u32 corner = 0; corner < 4; corner++) winners[corner] |= u32(winner == corner && 0.0f < values[f]) << f;
        }
        values = relu(values);
    }
};

struct PicturePass {
    const Pass& pass;

    DEVICE const PictureTables<float>& tables() const { return pass.net.pictures; }
    DEVICE const Workspace<float>& layout() const { return pass.net.workspace; }

    // Picture 0 is the background, which every pass has. Its row follows those of the states.
    DEVICE u32 place_of(u32 picture) const { return picture == 0 ? pass.net.most_places : pass.places()[picture - 1]; }
    DEVICE float* background_row() const { return pass.row(pass.net.most_places); }
    DEVICE bool has_cell(u32 cell) const { return place_of(tables().cell_pictures[cell]) != ABSENT; }

    // The place of a window's picture, or ABSENT.
    DEVICE u32& window_place(u32 window) const { return pass.array<u32>(layout().window_places)[window]; }
    // The first window at a position, which is the background's.
    DEVICE u32 first_window(u32 position) const { return tables().first_window[position * PICTURE_GROUPS]; }

    // A copy of the convolutions' weights, which fits in the shared memory of any GPU, and their gradient.
    static DEVICE float* conv_weights() {
        __shared__ __align__(16) float weights[FC1];
        return weights;
    }
    DEVICE float* conv_gradient() const { return pass.array(layout().conv_gradient); }

    // A cell's 6 values, and later their errors.
    DEVICE float* cell_values(u32 cell) const { return pass.array(layout().cells) + 6 * cell; }
    // A window's 12 values. From fc1 on, a picture's own are kept as their differences from the background's.
    DEVICE float* features(u32 window) const { return pass.array(layout().features) + 12 * window; }
    DEVICE float* feature_errors(u32 window) const { return pass.array(layout().feature_errors) + 12 * window; }
};
