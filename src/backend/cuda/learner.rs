//! The host's side of `kernels/algo/learner.cuh`.

use cudarc::driver::LaunchConfig;
use rayon::prelude::*;

use super::Batch;
use super::device::{Array, Device};
use super::slices::{self, Slice};
use crate::algo::learner::{LearnerModel, LearnerRun, Transition};
use crate::algo::{Algo, Solution};
use crate::error::Result;
use crate::num::{Float, Pointer, device_struct};

device_struct! {
    struct LearnerLaunch<T> {
        slice: Slice<T>,
        runs: Pointer<LearnerRun<T>>,
        /// By run: its `slots`, and its ring and its order of `buffer` entries each.
        tables: Pointer<T>,
        buffers: Pointer<u32>,
        blank: Pointer<T>,
        actions: Pointer<u32>,
        /// Null if each slot has one fork.
        first_fork: Pointer<u32>,
        chances: Pointer<u32>,
        transitions: Pointer<Transition<T>>,
        slots: u32,
        buffer: u32,
        start: u32,
        narrow: u32,
    }
}

/// A learner's model on a device, with tables and buffers for a batch of runs.
pub(super) struct Learners<T> {
    pub tables: Array<T>,
    /// A launch's argument, but for its slice and its runs.
    pub launch: LearnerLaunch<T>,
    _arrays: (Array<T>, Array<Transition<T>>, [Array<u32>; 4]),
}

impl<T: Float> Learners<T> {
    pub fn new(device: &Device, batch: &Batch, model: &LearnerModel<T>) -> Result<Self> {
        let (count, slots, buffer) = (batch.runs.len(), model.blank.len(), batch.job.kind.buffer);
        let (blank, transitions) = (device.upload(&model.blank)?, device.upload(&model.transitions)?);
        let (actions, chances) = (device.upload(&model.actions)?, device.upload(&model.chances)?);
        let first_fork = device.upload(&model.first_fork)?;
        let (tables, buffers) = (device.zeros(slots * count)?, device.zeros(2 * buffer as usize * count)?);
        let launch = LearnerLaunch {
            tables: tables.pointer,
            buffers: buffers.pointer,
            blank: blank.pointer,
            actions: actions.pointer,
            first_fork: if model.first_fork.is_empty() { Pointer::default() } else { first_fork.pointer },
            chances: chances.pointer,
            transitions: transitions.pointer,
            slots: slots as u32,
            buffer,
            start: model.start,
            narrow: model.narrow,
            ..LearnerLaunch::default()
        };
        Ok(Self { tables, launch, _arrays: (blank, transitions, [actions, chances, first_fork, buffers]) })
    }
}

pub(super) fn train<T: Float>(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, count) = (batch.job, batch.runs.len());
    let model = LearnerModel::<T>::new(&job.mdp);
    let slots = model.blank.len();
    let runs: Vec<_> = job.runs[batch.runs.clone()].par_iter().map(|run| LearnerRun::new(job, &model, run)).collect();
    let (runs, learners) = (device.upload(&runs)?, Learners::new(device, batch, &model)?);

    // A step is a chain of dependent loads from the table, so the table goes in shared memory if a multiprocessor
    // then still holds two warps.
    let warp_bytes = 32 * slots * size_of::<T>();
    let (place, threads, shared) =
        if 2 * warp_bytes <= device.shared_memory { ("shared", 32, warp_bytes) } else { ("global", 128, 0) };
    let kernel = format!("{}_{place}_{}", if job.kind.algo == Algo::Ql { "ql" } else { "ql_replay" }, T::NAME);
    let curves = slices::advance(device, batch, 1024, |slice| {
        let (grid_dim, block_dim) = ((slice.places.div_ceil(threads), 1, 1), (threads, 1, 1));
        let shape = LaunchConfig { grid_dim, block_dim, shared_mem_bytes: shared as u32 };
        // SAFETY: the learners take a `LearnerLaunch`, whose arrays were sized for the batch and outlive the launches.
        unsafe { device.launch(&kernel, shape, LearnerLaunch { slice, runs: runs.pointer, ..learners.launch }) }
    })?;

    let (runs, tables) = (device.download(&runs, count)?, device.download(&learners.tables, slots * count)?);
    let solution = |index: usize| runs[index].solution(job, &curves[index], &tables[index * slots..][..slots]);
    Ok((0..count).into_par_iter().map(solution).collect())
}
