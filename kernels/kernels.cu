// All the kernels. Each folder here mirrors the one of the same name in src/, where the methods are explained. A formula
// has the same operations in the same order on both sides, so that it gives the same bits.
#include "algo/all.cuh"
#include "engine/findings.cuh"
#include "engine/target.cuh"
#include "evaluate/judge.cuh"
#include "probe.cuh"

// Copies each of some items to its place in an array, where its words are together. A thread is a word.
KERNEL(gather, 256, 1, GatherLaunch) {
    u64 word = u64(blockIdx.x) * blockDim.x + threadIdx.x, item = word / launch.words;
    if (item >= launch.items) return;
    u32 own = u32(word - item * launch.words);
    launch.to[word] = launch.from[launch.firsts[item] + own / launch.width * launch.stride + own % launch.width];
}

KERNEL(probe_criterion_f32, 256, 1, CriterionProbeLaunch<float>) { probe_criterion(launch); }
KERNEL(probe_criterion_f64, 256, 1, CriterionProbeLaunch<double>) { probe_criterion(launch); }
KERNEL(probe_network, CNN_THREADS, 1, NetworkProbeLaunch<float>) {
    launch.net.pictures.cells > 0 ? run_phase<Cnn>(launch) : run_phase<Mlp>(launch);
}
