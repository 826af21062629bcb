// The values of the states of a chain, for γ < 1. It gives up where they overflow, or would hold up the launch.
#pragma once
#include "newton.cuh"

struct Evaluation : Bellman {
    // The value of the start distribution, from those of its states.
    DEVICE double at_start() { return chain.launch.starts->count == 1 ? values[chain.launch.starts->next] : backup(chain.launch.starts, 1.0); }

    // Whether a component is one state with no loop, which needs only one backup.
    DEVICE bool is_passing(u32 first) const {
        const Term<double>* terms = chain.edges_at(first);
        bool passes = chain.reached[first] & LAST;
#pragma unroll 1
        for (u32 i = 0; i < terms->count; i++) passes &= terms[i].next != state(first);
        return passes;
    }

    // Starts the values of a component at 0, and returns its largest |reward|. That of an exit includes what follows.
    DEVICE double load(u32 first, u32 end) {
        double largest = 0;
        for (u32 index = first; index < end; index++) {
            Worths<double> worths{chain.edges_at(index), values, gamma};
#pragma unroll 1
            for (u32 i = 0; i < worths.count(); i++)
                largest = at_least(largest, magnitude(chain.links[worths.term(i).next] == SOLVED ? worths.worth(i) : worths.term(i).reward));
            values[state(index)] = 0, chain.links[state(index)] = index - first;
        }
        return largest;
    }

    // Backs up each state in place. Returns the change of the largest magnitude, and sets `size` to the largest |value|.
    DEVICE double sweep(u32 first, u32 end, double tolerance, double& size) {
        double change = size = 0;
        for (u32 index = first; index < end; index++) {
            double &own = values[state(index)], before = own, value = own = backup(chain.edges_at(index), gamma), difference = value - before;
            if (!is_finite(difference)) give_up();
            changes[index] = difference = magnitude(difference) <= tolerance * magnitude(value) ? 0.0 : difference;
            change = magnitude(difference) <= magnitude(change) ? change : difference;
            size = at_least(size, magnitude(value));
        }
        return change;
    }

    // Gauss–Seidel sweeps with Aitken's extrapolation, and Newton's method where those are slow.
    DEVICE void iterate(u32 first, u32 end) {
        const double unknown = from_bits(~0ull), largest_reward = load(first, end);
        double last_change = unknown, last_ratio = unknown, change_at_jump = infinity<double>(), least_change = infinity<double>();
        bool is_done = false;
        for (u32 sweeps = 1, stalled = 0; !is_done && goes_on(); sweeps++) {
            double tolerance = double(at_most(2 + sweeps / 16, 1024u)) * (2 * Float<double>::ROUNDING), size, change = sweep(first, end, tolerance, size);
            bool is_stalled = least_change <= magnitude(change) && magnitude(change) <= tolerance * at_least(size, largest_reward);
            least_change = at_most(least_change, magnitude(change)), stalled = is_stalled ? stalled + 1 : 0;
            is_done = change == 0.0 || stalled == MAX_STALLED_SWEEPS;

            bool is_slow = !is_done && sweeps >= SWEEPS_BEFORE_NEWTON && (sweeps & (sweeps - 1)) == 0;
            if (is_slow) Newton{*this, first, end - first}.solve();
            double ratio = change / last_change;
            bool is_geometric = ratio > 0.0 && magnitude(ratio - last_ratio) < STEADY_RATIO * (1.0 - ratio);
            bool jumps = !is_done && !is_slow && is_geometric && magnitude(change) < 0.5 * change_at_jump;
#pragma unroll 1
            for (u32 index = first; jumps && index < end; index++) values[state(index)] += changes[index] * ratio / (1.0 - ratio);
            last_change = change, last_ratio = is_slow ? last_ratio : ratio, change_at_jump = jumps ? magnitude(change) : change_at_jump;
            if (is_slow || jumps) last_change = unknown, least_change = infinity<double>();
        }
    }

    // Returns whether all the values were found.
    DEVICE bool solve() {
        chain.links[chain.launch.found.states] = SOLVED;
        for (u32 first = 0; first < chain.count;) {
            // The threads of a warp get past these together, and so meet again for the long work on a component.
            for (; first < chain.count && is_passing(first); first++) {
                if (!is_finite(values[state(first)] = backup(chain.edges_at(first), gamma))) give_up();
                chain.links[state(first)] = SOLVED;
            }
            u32 end = first;
            while (end < chain.count && !(chain.reached[end++] & LAST)) {}
            iterate(first, end);
#pragma unroll 1
            for (; first < end; first++) chain.links[state(first)] = SOLVED;
        }
        return goes_on();
    }
};
