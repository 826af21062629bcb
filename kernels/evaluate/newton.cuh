// Newton's method on one component of a chain.
#pragma once
#include "bellman.cuh"

// A larger component is left to the host. That would not try this method after the same number of sweeps if it were very large.
constexpr u32 MOST_NEWTON_STATES = 128;

struct Newton {
    Bellman& bellman;
    // The component is so many states, from this index of the chain on.
    u32 first, count;
    // For each state, its linearised equation: a weight for each state, the weight of its exit, and its residual.
    double* equations;
    // One action's outcomes, with their TD errors for rewards.
    Term<double>* errors;

    DEVICE double* equation(u32 index) const { return equations + index * (count + 2); }
    DEVICE double& value(u32 index) const { return bellman.values[bellman.state(first + index)]; }
    DEVICE double& step(u32 index) const { return bellman.changes[first + index]; }

    // Takes its memory from what the launch has set aside, and returns whether enough was left.
    DEVICE bool find_room() {
        const JudgeLaunch& launch = bellman.chain.launch;
        if (count > MOST_NEWTON_STATES) return false;
        u64 matrix = count * (count + 2), numbers = matrix + launch.most_outcomes * sizeof(Term<double>) / sizeof(double);
        u64 taken = atomicAdd(launch.spare_taken, numbers);
        equations = launch.spare + taken, errors = reinterpret_cast<Term<double>*>(equations + matrix);
        return taken + numbers <= launch.spare_numbers;
    }

    DEVICE void linearise(u32 index) {
        const Chain& chain = bellman.chain;
        Worths<double> worths{chain.edges_at(first + index), bellman.values, bellman.gamma};
        double *own = equation(index), mean_size = 0, residual = 0;
        for (u32 column = 0; column <= count; column++) own[column] = 0;
#pragma unroll 1
        for (u32 i = 0; i < worths.count(); i++) {
            Term<double> term = worths.term(i);
            bool leaves = chain.links[term.next] == SOLVED;
            double reward = leaves ? worths.worth(i) : term.reward;
            double error = reward + fused(leaves ? 0.0 : bellman.values[term.next], bellman.gamma, -value(index));
            errors[i] = {term.probability, error, chain.launch.found.states, term.count};
            mean_size += term.probability * (magnitude(reward) + magnitude(error));
        }
        // The first turn lowers no outcome, and finds the residual.
#pragma unroll 1
        for (u32 turn = 0; turn <= worths.count(); turn++) {
            u32 i = at_least(turn, 1u) - 1, link = chain.links[worths.term(i).next];
            double error = errors[i].reward, delta = fmax(fmax(1e-6 * mean_size, 1e-7 * magnitude(error)), 1e-200);
            if (turn > 0) errors[i].reward = error - delta;
            double backed_up = bellman.backup(errors, bellman.gamma), weight = fmax((residual - backed_up) / delta, 0.0);
            errors[i].reward = error;
            if (turn == 0) own[count + 1] = residual = backed_up;
            else if (link == SOLVED) own[count] += weight;
            else own[count] += (1.0 - bellman.gamma) * weight, own[link] += bellman.gamma * weight;
        }
    }

    // Sets the steps, by elimination in a form that never subtracts.
    DEVICE void eliminate() const {
        for (u32 index = 0; index < count; index++) {
            double *pivot = equation(index), onward = 0;
            for (u32 column = index + 1; column < count; column++) onward += pivot[column];
            double leaving = pivot[count] + onward;
            // Most weights are 0, which a division is slow on.
#pragma unroll 1
            for (u32 column = index + 1; column < count + 2; column++)
                if (pivot[column] != 0.0 || !(leaving > 0.0)) pivot[column] /= leaving;
            for (u32 later = index + 1; later < count; later++) {
                double *other = equation(later), share = other[index];
                if (share > 0.0) for (u32 column = index + 1; column < count + 2; column++) other[column] += share * pivot[column];
            }
        }
        for (u32 index = count; index-- > 0;) {
            double onward = 0;
            for (u32 column = index + 1; column < count; column++) onward += equation(index)[column] * step(column);
            step(index) = equation(index)[count + 1] + onward;
        }
    }

    // Gives up unless the values converge.
    DEVICE void solve() {
        if (!find_room()) bellman.give_up();
        double last_step = infinity<double>();
        bool is_done = false;
        for (u32 steps = 1; !is_done && bellman.goes_on(); steps++) {
            for (u32 index = 0; index < count; index++) linearise(index);
            eliminate();
            // An elimination takes about as long as reading this many outcomes.
            bellman.read += count * count;
            double largest_step = 0, size = 0;
#pragma unroll 1
            for (u32 index = 0; index < count; index++) {
                if (!is_finite(value(index) += step(index))) bellman.give_up();
                largest_step = at_least(largest_step, magnitude(step(index))), size = at_least(size, magnitude(value(index)));
            }
            is_done = largest_step <= 1e-14 * size || (largest_step <= 1e-7 * size && largest_step > 0.5 * last_step);
            last_step = largest_step;
            if (!is_done && steps == MAX_NEWTON_STEPS) bellman.give_up();
        }
    }
};
