//! The host's side of `kernels/algo/planner.cuh`.

use cudarc::driver::LaunchConfig;
use rayon::prelude::*;

use super::Batch;
use super::device::Device;
use super::slices::{self, Slice};
use crate::algo::planner::{PlannerModel, PlannerRun, Sweeps, Term};
use crate::algo::{Algo, Choice, Solution};
use crate::error::Result;
use crate::num::{Float, Pointer, device_struct};

/// A block is a warp of runs, times this many warps that share out the states.
pub(super) const PLANNER_WARPS: u32 = 8;

/// The threads of a launch in the wide layout: enough for a large GPU.
const WIDE_THREADS: u32 = if cfg!(test) { 300 } else { 1 << 17 };
/// That layout pays once it has this many times the threads for each run that the other has.
const WIDE_GAIN: u32 = if cfg!(test) { 0 } else { 8 };
/// The numbers that hold what one thread did in a sweep.
pub(super) const SWEPT_LENGTH: usize = 5;

device_struct! {
    struct PlannerLaunch<T> {
        slice: Slice<T>,
        runs: Pointer<PlannerRun<T>>,
        /// By place or by pair, and then by run, so that a warp reads consecutive addresses.
        v: Pointer<T>,
        q: Pointer<T>,
        /// Null unless the runs choose as they go.
        policy: Pointer<T>,
        /// How far the last sweep moved V. Null unless the runs leap.
        moves: Pointer<T>,
        /// Wide: what each thread has done in this sweep.
        parts: Pointer<T>,
        stage_bounds: Pointer<u32>,
        first_pair: Pointer<u32>,
        first_term: Pointer<u32>,
        terms: Pointer<Term<T>>,
        run_count: u32,
        places: u32,
        is_apart: u32,
        passes: u32,
        /// Wide: the pass to do, and the threads of each run.
        pass: u32,
        workers: u32,
    }
}

/// The threads that the wide layout gives each of `runs`, if it pays.
fn wide_workers<T: Float>(model: &PlannerModel<T>, runs: u32) -> Option<u32> {
    let widest = model.order.stages().map(|stage| stage.len()).max().unwrap_or(1) as u32;
    let usable = (WIDE_THREADS / runs).min((model.places() / model.order.stages().count()) as u32);
    (usable > WIDE_GAIN * PLANNER_WARPS && runs < WIDE_THREADS / 8).then_some(widest.min(WIDE_THREADS / runs))
}

pub(super) fn solve<T: Float>(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, given, count) = (batch.job, &batch.job.runs[batch.runs.clone()], batch.runs.len());
    let model = PlannerModel::<T>::new(job);
    let runs: Vec<_> = given.par_iter().map(|run| PlannerRun::new(job, &model, run)).collect();
    let (runs, stage_bounds) = (device.upload(&runs)?, device.upload(&model.order.bounds)?);
    let (first_pair, first_term) = (device.upload(&model.first_pair)?, device.upload(&model.first_term)?);
    let (terms, places, pairs) = (device.upload(&model.terms)?, model.places(), job.mdp.pair_count());
    let (v, q) = (device.zeros((places + 1) * count)?, device.zeros(pairs * count)?);
    let policy = job.chooses_as_it_goes().then(|| device.zeros(places * count)).transpose()?;
    let moves = job.kind.leaps().then(|| device.zeros(places * count)).transpose()?;
    let threads = wide_workers(&model, 1).map_or(0, |workers| (workers as usize * count).min(WIDE_THREADS as usize));
    let parts = device.zeros(SWEPT_LENGTH * threads)?;
    let common = PlannerLaunch {
        runs: runs.pointer,
        v: v.pointer,
        q: q.pointer,
        policy: policy.as_ref().map_or(Pointer::default(), |policy| policy.pointer),
        moves: moves.as_ref().map_or(Pointer::default(), |moves| moves.pointer),
        parts: parts.pointer,
        stage_bounds: stage_bounds.pointer,
        first_pair: first_pair.pointer,
        first_term: first_term.pointer,
        terms: terms.pointer,
        run_count: count as u32,
        places: places as u32,
        is_apart: model.order.is_apart.into(),
        passes: if model.order.is_apart { 2 } else { model.order.stages().count() as u32 },
        ..PlannerLaunch::default()
    };

    let kernel = format!("{}_{}", if job.kind.algo == Algo::ViDamped { "vi_damped" } else { "vi" }, T::NAME);
    let launch = |kernel: &str, blocks, block_dim, argument| {
        // SAFETY: the planners take a `PlannerLaunch`, whose arrays were sized above and outlive the launches.
        unsafe {
            device.launch(kernel, LaunchConfig { grid_dim: (blocks, 1, 1), block_dim, shared_mem_bytes: 0 }, argument)
        }
    };
    let advance = |slice: Slice<T>| {
        let Some(workers) = wide_workers(&model, slice.places) else {
            return launch(
                &kernel,
                slice.places.div_ceil(32),
                (32, PLANNER_WARPS, 1),
                PlannerLaunch { slice, ..common },
            );
        };
        // The host cannot see a run end within a slice, so slices are kept short.
        let (kernel, threads) = (format!("{kernel}_wide"), 32 * PLANNER_WARPS);
        (0..slice.budget.min(16)).flat_map(|_| 0..common.passes + 2).try_for_each(|pass| {
            let blocks = if pass == common.passes { slice.places } else { (workers * slice.places).div_ceil(threads) };
            launch(&kernel, blocks, (threads, 1, 1), PlannerLaunch { slice, pass, workers, ..common })
        })
    };
    // By run: its choices so far, its latest policy, and how many it has had.
    let mut histories = vec![(Vec::new(), Vec::new(), 0); count];
    let first_budget = ((1 << 14) / model.terms.len()).max(1) as u32;
    let curves = slices::advance(device, batch, (first_budget, &model.place_of), advance, |run, policy| {
        let (choices, latest, taken) = &mut histories[run];
        *taken += 1;
        for (place, &action) in policy.iter().enumerate().filter(|&(place, action)| latest.get(place) != Some(action)) {
            let (step, state) = (given[run].horizon - *taken, model.order.states[place]);
            choices.push(Choice { step, state, action: action.to_f64() as u32 });
        }
        policy.clone_into(latest);
    })?;

    let (runs, q) = (device.download(&runs, count)?, device.download(&q, pairs * count)?);
    let solution = |(index, (curve, (choices, ..))): (usize, (_, (_, _, _)))| {
        let run: &PlannerRun<T> = &runs[index];
        run.solution(job, &given[index], Sweeps { curve, choices }, || model.by_pair(|pair| q[pair * count + index]))
    };
    Ok(curves.into_par_iter().zip(histories).enumerate().map(solution).collect())
}
