// The stem of the mlp. A one-hot state picks out a row of weights, and the biases follow the last state's row.
#pragma once
#include "adam.cuh"

struct Mlp {
    const Pass& pass;

    DEVICE u32 weight(u32 state, u32 unit) const { return state * ((pass.net.units + LINE - 1) / LINE * LINE) + unit; }

    DEVICE void note_states() const {}
    DEVICE void copy_weights() const {}

    DEVICE void forward() const {
        u32 fours = pass.net.units / 4;
        FOR_EACH(entry, pass.count * fours) {
            u32 place = entry / fours, unit = entry % fours * 4;
            Four biases = load<4>(pass.weights + weight(pass.net.states, unit));
            store(pass.row(place) + unit, relu(load<4>(pass.weights + weight(pass.states()[place], unit)) + biases));
        }
    }

    // The weights of a state that is not in the pass have no gradient, but their moments still move them.
    template <class Optimiser> DEVICE void backward(Optimiser& optimiser) const {
        u32 fours = pass.net.units / 4;
        FOR_EACH(entry, pass.net.states * fours) {
            u32 state = entry / fours, unit = entry % fours * 4, place = pass.places()[state];
            descend(optimiser, weight(state, unit), place == ABSENT ? Four{} : load<4>(pass.row(place) + unit));
        }
        pass.sum_rows(0, pass.net.units, [&](u32 unit, Four sums) { descend(optimiser, weight(pass.net.states, unit), sums); });
    }
};
