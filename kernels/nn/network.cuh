// A run's network: a stem, which is Cnn or Mlp, and then the dense layers.
#pragma once
#include "cnn.cuh"
#include "dense.cuh"
#include "mlp.cuh"

template <class Stem> struct Network : Pass {
    DEVICE Dense layer(u32 index) const { return reinterpret_cast<const Dense*>(net.layers)[index]; }

    // Takes note that the pass has so many states, which have been listed with their places.
    DEVICE void note_states(u32 listed) {
        count = listed;
        __syncthreads();
        Stem{*this}.note_states();
    }

    // The small layers read a copy of their weights. It is nearer, and stays as it is while the originals move.
    DEVICE void copy_weights() const {
        FOR_EACH(four, (net.weight_count - net.stem_weights) / 4)
            store(array(net.workspace.dense_weights) + 4 * four, load<4>(weights + net.stem_weights + 4 * four));
        Stem{*this}.copy_weights();
    }

    DEVICE void forward() const {
        copy_weights();
        Stem{*this}.forward();
        __syncthreads();
        ROLLED for (u32 index = 0; index < net.layer_count; index++) {
            layer(index).forward(*this, index + 1 < net.layer_count);
            __syncthreads();
        }
    }

    // Hands the optimiser the gradient of the errors that have replaced the outputs. A barrier has to come first.
    template <class Optimiser> DEVICE void backward(Optimiser& optimiser) const {
        ROLLED for (u32 index = net.layer_count; index-- > 0;) {
            Dense dense = layer(index);
            dense.descend_weights(*this, optimiser);
            __syncthreads();
            dense.pass_errors_back(*this);
            __syncthreads();
        }
        Stem{*this}.backward(optimiser);
    }
};
