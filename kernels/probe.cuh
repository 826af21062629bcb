// The pieces of the other kernels, one at a time, for selftest and the benchmarks. src/backend/probe explains them.
#pragma once
#include "criterion/rule.cuh"
#include "nn/network.cuh"

// A gamble that is stored as each outcome's probability and worth.
template <class T> struct Listed {
    const T* numbers;
    u32 length;
    DEVICE u32 count() const { return length; }
    DEVICE T probability(u32 i) const { return numbers[2 * i]; }
    DEVICE T worth(u32 i) const { return numbers[2 * i + 1]; }
};

// A thread for each value of λ.
template <class C, class T> DEVICE void sum_over_gambles(const CriterionProbeLaunch<T>& launch) {
    u32 lane = blockIdx.x * blockDim.x + threadIdx.x;
    if (lane >= launch.lanes) return;
    Risk<T> risk = launch.risks[lane];
    UtilityMonitor<T> monitor(Rule(launch.rule).precision);
    T sum = 0;
#pragma unroll 1
    for (u32 index = 0; index < launch.count; index++) {
        Listed<T> gamble{launch.gambles + 2 * index * launch.outcomes, launch.outcomes};
        T value = launch.is_update ? C::update(gamble.worth(0), Certain<T>{gamble.worth(1)}, risk, monitor) : C::backup(gamble, risk, monitor);
        sum += stored(monitor.precision, value);
    }
    launch.sums[lane] = is_finite(monitor.largest) && !monitor.vanished && !monitor.underflowed() ? sum : infinity<T>();
}

template <class T> DEVICE void probe_criterion(const CriterionProbeLaunch<T>& launch) {
    if (Rule(launch.rule).criterion == Criterion::Eeu) sum_over_gambles<Eeu>(launch);
    else sum_over_gambles<Entropic>(launch);
}

// An optimiser that only writes the gradient down.
struct GradientRecorder {
    float* gradient;

    struct Fetched {};
    DEVICE void prefetch_moments(u64, u32) const {}
    DEVICE Fetched fetch(u64) const { return {}; }
    DEVICE void apply(u64 first, Fetched, const Four& own) const { store(gradient + first, own); }
};

// A block for each copy of the network, which is fitted to the targets of all states.
template <class Stem> DEVICE void run_phase(const NetworkProbeLaunch<float>& launch) {
    Network<Stem> network{pass_of<false>(launch.net, blockIdx.x)};
    u32 states = network.count = launch.net.states, actions = launch.net.outputs;
    GradientRecorder recorder{launch.gradients + blockIdx.x * launch.net.weight_count};
    if (Phase(launch.phase) == Phase::Forward) {
        FOR_EACH(state, states) network.states()[state] = network.places()[state] = state;
        network.note_states(states);
        network.forward();
        if (blockIdx.x == 0) FOR_EACH(entry, states * actions) launch.outputs[entry] = network.outputs(entry / actions)[entry % actions];
    } else if (Phase(launch.phase) == Phase::Backward) {
        FOR_EACH(entry, states * actions) {
            float& output = network.outputs(entry / actions)[entry % actions];
            output = (output - launch.targets[entry]) * (2.0f / (states * actions));
        }
        network.copy_weights();
        __syncthreads();
        network.backward(recorder);
    } else {
        Adam adam(network, blockIdx.x, adam_step(launch.rate, launch.decayed_1, launch.decayed_2));
        FOR_EACH(four, launch.net.weight_count / 4) descend(adam, 4 * four, load<4>(recorder.gradient + 4 * four));
    }
}
