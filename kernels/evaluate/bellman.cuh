// The backup of a policy's states.
#pragma once
#include "../criterion/rule.cuh"
#include "chain.cuh"

// The link of a state whose value is final. While its component is being solved, the link is its index there.
constexpr u32 SOLVED = ASSIGNED - 1;
// The outcomes that one run may read.
constexpr u32 MOST_READ = 1 << 17;

struct Bellman {
    const Chain& chain;
    Rule rule;
    Risk<double> risk;
    double gamma;
    // By state, and by a state's index in the chain.
    Column<double> values, changes;
    u32 read = 0;

    // A thread that has given up goes through the remaining loops idly. Leaving them would part it from its warp for good.
    DEVICE void give_up() { read = MOST_READ; }
    DEVICE bool goes_on() const { return read < MOST_READ; }

    DEVICE u32 state(u32 index) const { return chain.reached[index] & ~LAST; }

    DEVICE double backup(const Term<double>* terms, double discount) {
        UtilityMonitor<double> monitor(Precision::F64);
        read += terms->count;
        return rule.backup(Worths<double>{terms, values, discount}, risk, monitor);
    }
};
