// The values of the states of a chain, for γ < 1. It leaves the hard cases to the host: those that need Newton's method,
// that overflow, or that would hold up the launch.
#pragma once
#include "../criterion/rule.cuh"
#include "chain.cuh"

// The link of a state whose value is final.
constexpr u32 SOLVED = ASSIGNED - 1;
// The outcomes that one run may read.
constexpr u32 MOST_READ = 1 << 17;

struct Evaluation {
    const Chain& chain;
    Rule rule;
    Risk<double> risk;
    double gamma;
    // By state, and by a state's index in the chain.
    Column<double> values, changes;
    u32 read = 0;

    DEVICE double backup(const Term<double>* terms, double discount) {
        UtilityMonitor<double> monitor(Precision::F64);
        read += terms->count;
        return rule.backup(Worths<double>{terms, values, discount}, risk, monitor);
    }

    // The value of the start distribution, from those of its states.
    DEVICE double at_start() { return chain.launch.starts->count == 1 ? values[chain.launch.starts->next] : backup(chain.launch.starts, 1.0); }

    DEVICE u32 state(u32 index) const { return chain.reached[index] & ~LAST; }

    // Whether a component is one state with no loop, which needs only one backup.
    DEVICE bool is_passing(u32 first) const {
        const Term<double>* terms = chain.edges(state(first));
        bool passes = chain.reached[first] & LAST;
#pragma unroll 1
        for (u32 i = 0; i < terms->count; i++) passes &= terms[i].next != state(first);
        return passes;
    }

    // Starts the values of a component at 0, and returns its largest |reward|. That of an exit includes what follows.
    DEVICE double load(u32 first, u32 end) {
        double largest = 0;
        for (u32 index = first; index < end; index++) {
            Worths<double> worths{chain.edges(state(index)), values, gamma};
#pragma unroll 1
            for (u32 i = 0; i < worths.count(); i++)
                largest = at_least(largest, magnitude(chain.links[worths.term(i).next] == SOLVED ? worths.worth(i) : worths.term(i).reward));
            values[state(index)] = 0;
        }
        return largest;
    }

    // Gauss–Seidel sweeps with Aitken's extrapolation. Returns whether they converged.
    DEVICE bool iterate(u32 first, u32 end) {
        const double unknown = from_bits(~0ull), largest_reward = load(first, end);
        double last_change = unknown, last_ratio = unknown, change_at_jump = infinity<double>(), least_change = infinity<double>();
        for (u32 sweeps = 1, stalled = 0; sweeps < SWEEPS_BEFORE_NEWTON && read < MOST_READ; sweeps++) {
            double tolerance = double(2 + sweeps / 16) * (2 * Float<double>::ROUNDING), change = 0, size = 0;
            for (u32 index = first; index < end; index++) {
                double value = backup(chain.edges(state(index)), gamma), difference = value - values[state(index)];
                if (!is_finite(difference)) return false;
                values[state(index)] = value;
                changes[index] = difference = magnitude(difference) <= tolerance * magnitude(value) ? 0.0 : difference;
                change = magnitude(difference) <= magnitude(change) ? change : difference;
                size = at_least(size, magnitude(value));
            }
            bool is_stalled = least_change <= magnitude(change) && magnitude(change) <= tolerance * at_least(size, largest_reward);
            least_change = at_most(least_change, magnitude(change)), stalled = is_stalled ? stalled + 1 : 0;
            if (change == 0.0 || stalled == MAX_STALLED_SWEEPS) return true;

            double ratio = change / last_change;
            bool is_geometric = ratio > 0.0 && magnitude(ratio - last_ratio) < STEADY_RATIO * (1.0 - ratio);
            last_change = change, last_ratio = ratio;
            if (is_geometric && magnitude(change) < 0.5 * change_at_jump) {
#pragma unroll 1
                for (u32 index = first; index < end; index++) values[state(index)] += changes[index] * ratio / (1.0 - ratio);
                last_change = unknown, change_at_jump = magnitude(change), least_change = infinity<double>();
            }
        }
        return false;
    }

    // Returns whether all the values were found.
    DEVICE bool solve() {
        chain.links[chain.launch.found.states] = SOLVED;
        for (u32 first = 0; first < chain.count;) {
            // The threads of a warp get past these together, and so meet again for the long work on a component.
            for (; first < chain.count && is_passing(first); first++) {
                if (!is_finite(values[state(first)] = backup(chain.edges(state(first)), gamma))) return false;
                chain.links[state(first)] = SOLVED;
            }
            if (first == chain.count) break;
            u32 end = first;
            while (!(chain.reached[end++] & LAST)) {}
            if (!iterate(first, end)) return false;
#pragma unroll 1
            for (; first < end; first++) chain.links[state(first)] = SOLVED;
        }
        return true;
    }
};
