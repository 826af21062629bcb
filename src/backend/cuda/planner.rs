//! The host's side of `kernels/engine/planner.cuh`.

use std::ops::Range;

use cudarc::driver::LaunchConfig;

use super::Batch;
use super::device::{Array, Device, thread_for_each};
use super::slices::{self, Slice};
use crate::engine::Solution;
use crate::engine::planner::{FinishedRun, PlannerModel, PlannerRun, Sweeps, few_ulps};
use crate::error::Result;
use crate::model::Outcome;
use crate::num::{Float, Pointer, device_struct};
use crate::parallel;
use crate::policy::ActionChange;

/// A block is a warp of runs, times this many warps that share out the states.
pub(super) const PLANNER_WARPS: u32 = 8;

/// The threads of a launch in the wide layout: enough for a large GPU.
const WIDE_THREADS: u32 = if cfg!(test) { 300 } else { 1 << 17 };
/// That layout pays once it has this many times the threads for each run that the other has.
const WIDE_GAIN: u32 = if cfg!(test) { 0 } else { 8 };
/// About the most launches of that layout between two looks at the runs.
const WIDE_LAUNCHES: u32 = 256;
/// The numbers that hold what one thread did in a sweep.
pub(super) const SWEEP_STATS_LENGTH: usize = 6;

device_struct! {
    /// An outcome. One that ends the episode leads to an extra place, whose value stays 0.
    struct Term<T> {
        probability: T,
        reward: T,
        next: u64,
    }
}

device_struct! {
    struct PlannerLaunch<T> {
        slice: Slice<T>,
        runs: Pointer<PlannerRun<T>>,
        /// By place or by pair, and then by run, so that a warp reads consecutive addresses.
        v: Pointer<T>,
        q: Pointer<T>,
        /// Null unless the runs choose as they go.
        policy: Pointer<T>,
        /// How far the last sweep moved V. Null unless the runs extrapolate.
        moves: Pointer<T>,
        /// Wide: what each thread has done in this sweep.
        parts: Pointer<T>,
        stage_bounds: Pointer<u32>,
        first_pair: Pointer<u32>,
        first_term: Pointer<u32>,
        terms: Pointer<Term<T>>,
        /// [`few_ulps`].
        slack: f64,
        run_count: u32,
        places: u32,
        is_synchronous: u32,
        passes: u32,
        /// Wide: the pass to do, and the threads of each run.
        pass: u32,
        workers: u32,
    }
}

device_struct! {
    /// Copies so many `runs`, from the `first` on, out of a table that is laid out by pair and then by run.
    struct ColumnsLaunch<T> {
        from: Pointer<T>,
        to: Pointer<T>,
        pairs: u64,
        stride: u64,
        first: u64,
        runs: u64,
    }
}

/// The threads that the wide layout gives each of `runs`, if it pays.
fn wide_workers<T: Float>(model: &PlannerModel<T>, runs: u32) -> Option<u32> {
    let widest = model.order.stages().map(|stage| stage.len()).max().unwrap_or(1) as u32;
    let usable = (WIDE_THREADS / runs).min((model.places() / model.order.stages().count()) as u32);
    (usable > WIDE_GAIN * PLANNER_WARPS && runs < WIDE_THREADS / 8).then_some(widest.min(WIDE_THREADS / runs))
}

pub(super) fn solve<T: Float>(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, config, count) = (batch.job, batch.configs(), batch.runs.len());
    let model = PlannerModel::<T>::new(job);
    let runs: Vec<_> = parallel::map_indices(count, 1024, |run| PlannerRun::new(job, &model, &config[run]));
    let (runs, stage_bounds) = (device.upload(&runs)?, device.upload(&model.order.bounds)?);
    let (first_pair, first_term) = (device.upload(&model.first_pair)?, device.upload(&model.first_term)?);
    let (places, pairs) = (model.places(), job.mdp.pair_count());
    let term = |&Outcome { probability, reward, next }| Term {
        probability,
        reward,
        next: next.map_or(places as u64, u64::from),
    };
    let terms = device.upload(&model.terms().iter().map(term).collect::<Vec<_>>())?;
    let (v, q) = (device.zeros((places + 1) * count)?, device.zeros(pairs * count)?);
    let policy = job.chooses_as_it_goes().then(|| device.zeros(places * count)).transpose()?;
    let moves = job.kind.uses_aitken().then(|| device.zeros(places * count)).transpose()?;
    let threads = wide_workers(&model, 1).map_or(0, |workers| (workers as usize * count).min(WIDE_THREADS as usize));
    let parts = device.zeros(SWEEP_STATS_LENGTH * threads)?;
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
        slack: few_ulps(job.kind.precision),
        run_count: count as u32,
        places: places as u32,
        is_synchronous: model.order.is_synchronous.into(),
        passes: if model.order.is_synchronous { 2 } else { model.order.stages().count() as u32 },
        ..PlannerLaunch::default()
    };

    let kernel = format!("{}_{}", batch.kernel(), T::NAME);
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
        (0..(WIDE_LAUNCHES / common.passes).clamp(1, 16)).flat_map(|_| 0..common.passes + 2).try_for_each(|pass| {
            let blocks = if pass == common.passes { slice.places } else { (workers * slice.places).div_ceil(threads) };
            launch(&kernel, blocks, (threads, 1, 1), PlannerLaunch { slice, pass, workers, ..common })
        })
    };
    // By run: its choices so far, its latest policy, and how many it has had.
    let mut histories = vec![(Vec::new(), Vec::new(), 0); count];
    let curves = slices::advance(device, batch, &model.place_of, advance, |run, policy| {
        let (choices, latest, taken) = &mut histories[run];
        *taken += 1;
        for (place, &action) in policy.iter().enumerate().filter(|&(place, action)| latest.get(place) != Some(action)) {
            let (step, state) = (config[run].planner.horizon - *taken, model.order.states[place]);
            choices.push(ActionChange { step, state, action: action.to_f64() as u32 });
        }
        policy.clone_into(latest);
    })?;

    let runs: Vec<PlannerRun<T>> = device.download(&runs, 0..count)?;
    let sweeps = curves.into_iter().zip(histories).map(|(curve, (choices, ..))| Sweeps { curve, choices });
    device.download_each(
        (sweeps.collect(), pairs),
        |part| columns(device, (&q, pairs, count), part),
        |index, sweeps, q| {
            FinishedRun { job, model: &model, config: &config[index], run: &runs[index], progress: batch.progress }
                .solution(sweeps, |pair| q[pair])
        },
    )
}

/// The Q of these `runs`, one run after the other, from a table of so many `pairs` and `count` runs.
fn columns<T: Float>(
    device: &Device,
    (q, pairs, count): (&Array<T>, usize, usize),
    runs: Range<usize>,
) -> Result<Vec<T>> {
    let entries = pairs * runs.len();
    let to = device.zeros(entries)?;
    let [pairs, stride, first, runs] = [pairs, count, runs.start, runs.len()].map(|number| number as u64);
    let argument = ColumnsLaunch { from: q.pointer, to: to.pointer, pairs, stride, first, runs };
    // SAFETY: the kernel takes a `ColumnsLaunch`, and both arrays have the sizes that it is told.
    unsafe { device.launch(&format!("columns_{}", T::NAME), thread_for_each(entries), argument) }?;
    device.download(&to, 0..entries)
}
