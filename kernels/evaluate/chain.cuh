// The states that a policy reaches, grouped into strongly connected components.
#pragma once
#include "../criterion/worths.cuh"

// What a state's link holds if it is not the earliest visit that the state is known to reach.
constexpr u32 UNVISITED = 0, ASSIGNED = ~0u;
// Marks the last state of a component.
constexpr u32 LAST = 1u << 31;

struct Chain {
    const JudgeLaunch& launch;
    Column<u32> policy;
    // By state. The one after the last stands for the end of the episode.
    Column<u32> links;
    // The states, and the first term of each. A component comes after all those that it leads to.
    Column<u32> reached, first_terms;
    // The states that the search has left but not yet assigned, and its stack of states, visits and outcomes tried.
    Column<u32> unassigned, stack;
    u32 count = 0;
    bool is_proper = true;

    DEVICE u32 first_term(u32 state) const { return launch.first_term[launch.first_pair[state] + policy[state]]; }
    DEVICE const Term<double>* edges(u32 state) const { return launch.terms + first_term(state); }
    DEVICE const Term<double>* edges_at(u32 index) const { return launch.terms + first_terms[index]; }

    // Assigns the states that were left since this `visit` to one component.
    DEVICE void close(u32 visit, u32& waiting) {
        u32 first = waiting;
        while (first > 0 && links[unassigned[first - 1]] >= visit) first--;
        bool leaves = false;
        for (u32 member = first; member < waiting && !leaves; member++) {
            const Term<double>* terms = edges(unassigned[member]);
#pragma unroll 1
            for (u32 i = 0; i < terms->count; i++) leaves |= links[terms[i].next] == ASSIGNED;
        }
        is_proper &= leaves;
#pragma unroll 1
        for (u32 member = first; member < waiting; member++) {
            links[unassigned[member]] = ASSIGNED;
            first_terms[count] = first_term(unassigned[member]);
            reached[count++] = unassigned[member] | (member + 1 == waiting ? LAST : 0);
        }
        waiting = first;
    }

    // Pearce's form of Tarjan's algorithm, in the order of the CPU's, on which the last digits of a value depend.
    DEVICE void build() {
        links[launch.found.states] = ASSIGNED;
        u32 visits = 0, waiting = 0;
        for (u32 i = 0; i < launch.starts->count; i++) {
            u32 state = launch.starts[i].next, depth = 0, tried = 0;
            if (links[state] != UNVISITED) continue;
            u32 visit = links[state] = ++visits;
            while (true) {
                const Term<double>* terms = edges(state);
                u32 lowest = links[state], link;
                for (; tried < terms->count && (link = links[terms[tried].next]) != UNVISITED; tried++) lowest = at_most(lowest, link);
                links[state] = lowest;
                if (tried < terms->count) {
                    stack[depth] = state, stack[depth + 1] = visit, stack[depth + 2] = tried, depth += 3;
                    state = terms[tried].next, tried = 0, visit = links[state] = ++visits;
                    continue;
                }
                unassigned[waiting++] = state;
                if (lowest == visit) close(visit, waiting);
                if (depth == 0) break;
                depth -= 3, state = stack[depth], visit = stack[depth + 1], tried = stack[depth + 2];
            }
        }
    }

    DEVICE bool agrees_with(Column<u32> other) const {
        bool agrees = true;
#pragma unroll 4
        for (u32 i = 0; i < count; i++) agrees &= other[reached[i] & ~LAST] == policy[reached[i] & ~LAST];
        return agrees;
    }
};
