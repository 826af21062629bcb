// The planners, in two layouts. Usually a block has some runs along x, so that a warp reads one entry of the model and
// consecutive values, and its threads along y share out the states. With few runs on a model whose stages are very wide,
// the whole grid shares out the states, and each pass over them is a launch.
#pragma once
#include "planner/sweep.cuh"

// The dynamic shared memory has the stats of each thread, and then V, if the host has made room for it.
template <class T, bool DAMPED> DEVICE void plan(const PlannerLaunch<T>& launch) {
    const Slice<T>& slice = launch.slice;
    u32 lanes = blockDim.x, workers = blockDim.y, worker = threadIdx.y, place = blockIdx.x * lanes + threadIdx.x;
    Planner<T, DAMPED> planner(launch, at_most(place, slice.places - 1), worker, workers);
    Deadline deadline(slice);
    bool running = place < slice.places && planner.report.goes_on();
    auto goes_on = [&] { return __syncthreads_or(running && worker == 0 && deadline.is_ahead()); };
    if (!goes_on()) return;

    auto* parts = static_cast<PaddedStats<T>*>(dynamic_shared());
    Column<T> home = planner.v;
    bool moves_v = running && launch.v_is_shared;
    if (launch.v_is_shared) planner.v = {reinterpret_cast<T*>(parts + lanes * workers) + threadIdx.x, lanes};
    if (moves_v) EACH_OWN(place, launch.places + 1) planner.v[place] = home[place];
    __syncthreads();
    u32 sweeps = 0;
    do {
        Sweep<T> sweep = planner.begin_sweep();
        for (u32 pass = 0; pass < launch.passes; pass++) {
            if (running) planner.pass(pass, sweep);
            if (pass + 1 == launch.passes) parts[worker * lanes + threadIdx.x].stats = sweep.stats;
            __syncthreads();
        }
        if (running && worker == 0) {
#pragma unroll 1
            for (u32 other = 1; other < workers; other++) sweep.stats.merge(parts[other * lanes + threadIdx.x].stats);
            planner.conclude(sweep.stats);
            sweeps++;
        }
        __syncthreads();
        if (running) planner.note();
        running = running && planner.report.goes_on();
    } while (goes_on());
    if (moves_v) EACH_OWN(place, launch.places) home[place] = planner.v[place];
    if (sweeps > 0) atomicAdd(&slice.tally->work, u64(sweeps));
}

// Does `launch.pass`. The two after the last conclude the sweep, with a block for each run, and note it.
template <class T, bool DAMPED> DEVICE void plan_wide(const PlannerLaunch<T>& launch) {
    __shared__ PaddedStats<T> merged[PLANNER_THREADS];
    SweepStats<T>* parts = reinterpret_cast<SweepStats<T>*>(launch.parts);
    u32 places = launch.slice.places, thread = blockIdx.x * PLANNER_THREADS + threadIdx.x;

    if (launch.pass == launch.passes) {
        auto stats = SweepStats<T>::none();
        for (u32 worker = threadIdx.x; worker < launch.workers; worker += PLANNER_THREADS) stats.merge(parts[worker * places + blockIdx.x]);
        for (u32 half = PLANNER_THREADS / 2; half > 0; half /= 2) {
            if (threadIdx.x >= half && threadIdx.x < 2 * half) merged[threadIdx.x].stats = stats;
            __syncthreads();
            if (threadIdx.x < half) stats.merge(merged[threadIdx.x + half].stats);
        }
        if (threadIdx.x == 0) Planner<T, DAMPED>(launch, blockIdx.x, 0, 1).conclude(stats);
        return;
    }
    Planner<T, DAMPED> planner(launch, thread % places, thread / places, u32(launch.workers));
    if (planner.worker >= launch.workers) return;
    if (launch.pass > launch.passes) {
        planner.note();
    } else if (planner.report.goes_on()) {
        Sweep<T> sweep = planner.begin_sweep();
        if (launch.pass > 0) sweep.stats = parts[thread];
        planner.pass(launch.pass, sweep);
        parts[thread] = sweep.stats;
    }
}

#define PLANNER_KERNELS_IN(name, T, DAMPED)                                         \
    KERNEL(name, PLANNER_THREADS, 1, PlannerLaunch<T>) { plan<T, DAMPED>(launch); } \
    KERNEL(name##_wide, PLANNER_THREADS, 1, PlannerLaunch<T>) { plan_wide<T, DAMPED>(launch); }

#define PLANNER_KERNELS(name, DAMPED) PLANNER_KERNELS_IN(name##_f32, float, DAMPED) PLANNER_KERNELS_IN(name##_f64, double, DAMPED)
