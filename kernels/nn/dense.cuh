// A dense layer. A thread works on four inputs and four outputs at a time.
#pragma once
#include "adam.cuh"

struct Dense {
    // Its first weight, the weights from one output to the next, and its first bias.
    u32 first, stride, biases;
    // Its inputs start at this column of a row, and its outputs follow them. Both are padded to fours.
    u32 column, inputs, outputs;

    static DEVICE const float* copied(const Pass& pass, u32 weight) {
        return pass.array(pass.net.workspace.dense_weights + (weight - pass.net.stem_weights));
    }

    // Neighbouring threads take neighbouring places, so that they read the same weights.
    DEVICE void forward(const Pass& pass, bool has_relu) const {
        FOR_EACH(entry, outputs / 4 * pass.count) {
            u32 output = entry / pass.count * 4;
            float* row = pass.row(entry % pass.count) + column;
            const float* weights = copied(pass, first + output * stride);
            Four sums{};
#pragma unroll 2
            for (u32 input = 0; input < inputs; input += 4) {
                Four values = load<4>(row + input);
                UNROLLED for (u32 i = 0; i < 4; i++) add_dot(sums[i], load<4>(weights + i * stride + input), values);
            }
            sums = sums + load<4>(copied(pass, biases + output));
            store(row + inputs + output, has_relu ? relu(sums) : sums);
        }
    }

    // A team shares out the places, since a small layer has too few weights to occupy the block.
    template <class Optimiser> DEVICE void descend_weights(const Pass& pass, Optimiser& optimiser) const {
        FOR_EACH(entry, whole_warps(outputs / 4 * (inputs / 4) * TEAM)) {
            u32 tile = entry / TEAM, member = entry % TEAM, output = tile / (inputs / 4) * 4, input = tile % (inputs / 4) * 4;
            u32 end = output < outputs ? pass.count : 0;
            Floats<16> sums{};
#pragma unroll 2
            for (u32 place = member; place < end; place += TEAM) {
                const float* row = pass.row(place) + column;
                add_products(sums, load<4>(row + inputs + output), load<4>(row + input));
            }
            Four gradient = sum_across<TEAM, 4>(sums);
            if (output < outputs && member % 2 == 0) descend(optimiser, first + (output + member / 2) * stride + input, gradient);
        }
        pass.sum_rows(column + inputs, outputs, [&](u32 output, Four sums) { descend(optimiser, biases + output, sums); });
    }

    // Replaces the inputs by their errors before the ReLU.
    DEVICE void pass_errors_back(const Pass& pass) const {
        FOR_EACH(entry, inputs / 4 * pass.count) {
            u32 input = entry / pass.count * 4;
            float* row = pass.row(entry % pass.count) + column;
            Four sums{}, values = load<4>(row + input);
            ROLLED for (u32 output = 0; output < outputs; output += 4) {
                Four errors = load<4>(row + inputs + output);
                UNROLLED for (u32 i = 0; i < 4; i++) add_scaled(sums, errors[i], load<4>(copied(pass, first + (output + i) * stride + input)));
            }
            store(row + input, floats<4>([&](int i) { return 0.0f < values[i] ? sums[i] : 0.0f; }));
        }
    }
};
