// The stem of the cnn.
#pragma once
#include "conv1.cuh"
#include "conv2.cuh"
#include "fc1.cuh"

struct Cnn : PicturePass {
    DEVICE void note_states() const {
        FOR_EACH(window, tables().windows) window_place(window) = place_of(tables().window_pictures[window]);
    }

    DEVICE void copy_weights() const {
        FOR_EACH(weight, CONV2) conv_weights()[weight] = pass.weights[weight];
        Conv2{pass}.copy_weights();
        __syncthreads();
    }

    DEVICE void forward() const {
        Conv1{pass}.forward();
        __syncthreads();
        Conv2{pass}.forward();
        __syncthreads();
        Fc1{pass}.forward();
    }

    template <class Optimiser> DEVICE void backward(Optimiser& optimiser) const {
        Fc1{pass}.backward(optimiser);
        Conv2{pass}.add_up_errors();
        __syncthreads();
        Conv2{pass}.set_gradient();
        __syncthreads();
        Conv2{pass}.pass_errors_back();
        __syncthreads();
        Conv1{pass}.set_gradient();
        __syncthreads();
        FOR_EACH(four, FC1 / 4) descend(optimiser, 4 * four, load<4>(conv_gradient() + 4 * four));
    }
};
