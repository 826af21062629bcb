// A run's network: the stem, the dense layers and Adam. Every thread of the block has to make each call.
#pragma once
#include "cnn.cuh"

// A dense layer. Its inputs start at `from` in a row, and its outputs follow them.
struct Dense {
    u32 first, inputs, outputs, biases, from;
};

struct Network {
    Pass pass;
    u64 run;

    DEVICE Network(const NetLaunch<float>& net, u64 run) : pass(net, run), run(run) {}

    DEVICE Dense layer(u32 index) const { return reinterpret_cast<const Dense*>(pass.net.layers)[index]; }

    DEVICE float* outputs(u32 place) const {
        Dense last = layer(pass.net.layer_count - 1);
        return pass.row(place) + last.from + last.inputs;
    }

    // Passes through the first `count` of pass.states, whose places have to be set.
    APART void forward(u32 count) {
        pass.count = count;
        u32 width = layer(0).inputs, biases = layer(0).first - width;
        if (pass.net.cells > 0) {
            Cnn(pass, run).forward();
        } else {
            FOR_EACH(entry, count * width) {
                u32 place = entry / width, unit = entry % width;
                pass.row(place)[unit] = pass.weights[pass.states[place] * width + unit] + pass.weights[biases + unit];
            }
        }
        __syncthreads();
#pragma unroll 1
        for (u32 index = 0; index < pass.net.layer_count; index++) {
            Dense dense = layer(index);
            FOR_EACH(entry, count * dense.outputs) {
                u32 output = entry % dense.outputs;
                float *input = pass.row(entry / dense.outputs) + dense.from, sum = 0;
                for (u32 i = 0; i < dense.inputs; i++) sum = fused(pass.weights[dense.first + output * dense.inputs + i], relu(input[i]), sum);
                input[dense.inputs + output] = sum + pass.weights[dense.biases + output];
            }
            __syncthreads();
        }
    }

    // Sets the gradient, from the errors that have replaced the outputs.
    APART void backward() const {
#pragma unroll 1
        for (u32 index = pass.net.layer_count; index-- > 0;) {
            Dense dense = layer(index);
            // The input past the last stands for the bias.
            FOR_EACH(entry, dense.outputs * (dense.inputs + 1)) {
                u32 output = entry / (dense.inputs + 1), i = entry % (dense.inputs + 1);
                float sum = 0;
                for (u32 place = 0; place < pass.count; place++) {
                    const float* input = pass.row(place) + dense.from;
                    sum = fused(input[dense.inputs + output], i < dense.inputs ? relu(input[i]) : 1.0f, sum);
                }
                pass.gradient[i < dense.inputs ? dense.first + output * dense.inputs + i : dense.biases + output] = sum;
            }
            __syncthreads();
            FOR_EACH(entry, pass.count * dense.inputs) {
                u32 i = entry % dense.inputs;
                float *input = pass.row(entry / dense.inputs) + dense.from, sum = 0;
                for (u32 output = 0; output < dense.outputs; output++)
                    sum = fused(pass.weights[dense.first + output * dense.inputs + i], input[dense.inputs + output], sum);
                input[i] = 0.0f < input[i] ? sum : 0.0f;
            }
            __syncthreads();
        }
        u32 width = layer(0).inputs;
        if (pass.net.cells > 0) {
            Cnn(pass, run).backward();
        } else {
            FOR_EACH(entry, pass.net.states * width) {
                u32 place = pass.places[entry / width];
                pass.gradient[entry] = place == ABSENT ? 0.0f : pass.row(place)[entry % width];
            }
            FOR_EACH(unit, width) {
                float sum = 0;
                for (u32 place = 0; place < pass.count; place++) sum += pass.row(place)[unit];
                pass.gradient[pass.net.states * width + unit] = sum;
            }
        }
        __syncthreads();
    }

    // One Adam step, given β₁ᵗ and β₂ᵗ. Returns whether a weight or a moment overflowed.
    APART bool adam(double rate, double decayed_1, double decayed_2) const {
        double root = sqrt(1.0 - decayed_2);
        float step = float(-rate * root / (1.0 - decayed_1)), floor = float(EPSILON * root);
        // These come from far memory, so a thread asks for eight of each at a time.
        u64 count = pass.net.weight_count / 8;
        Eight *weights = reinterpret_cast<Eight*>(pass.weights), *gradients = reinterpret_cast<Eight*>(pass.gradient);
        Eight *means = gradients + count, *squares = means + count;
        bool overflowed = false;
        FOR_EACH(i, count) {
            Eight weight = weights[i], gradient = gradients[i], old_mean = means[i], old_square = squares[i], new_mean, new_square;
#pragma unroll
            for (u32 k = 0; k < 8; k++) {
                float mean = fused(old_mean.at[k], float(BETA_1), gradient.at[k] * float(1.0 - BETA_1));
                float square = fused(old_square.at[k], float(BETA_2), gradient.at[k] * gradient.at[k] * float(1.0 - BETA_2));
                new_mean.at[k] = magnitude(mean) < float(NEGLIGIBLE) ? 0.0f : mean;
                new_square.at[k] = square < float(NEGLIGIBLE) ? 0.0f : square;
                weight.at[k] = fused(mean / (sqrtf(square) + floor), step, weight.at[k]);
                overflowed |= !is_finite(square + weight.at[k]);
            }
            weights[i] = weight, means[i] = new_mean, squares[i] = new_square;
        }
        return __syncthreads_or(overflowed);
    }
};
