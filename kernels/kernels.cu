// All the kernels. Each folder here mirrors the one of the same name in src/, where the methods are explained. A formula
// has the same operations in the same order on both sides, so that it gives the same bits.
#include "algo/all.cuh"
#include "probe.cuh"

KERNEL(probe_criterion_f32, 256, 1, CriterionProbeLaunch<float>) { probe_criterion(launch); }
KERNEL(probe_criterion_f64, 256, 1, CriterionProbeLaunch<double>) { probe_criterion(launch); }
KERNEL(probe_network, CNN_THREADS, 1, NetworkProbeLaunch<float>) {
    launch.net.pictures.cells > 0 ? run_phase<Cnn>(launch) : run_phase<Mlp>(launch);
}
