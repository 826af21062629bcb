//! The host's side of `kernels/algo/learner.cuh`.

use cudarc::driver::LaunchConfig;
use rayon::prelude::*;

use super::Batch;
use super::device::Device;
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

pub(super) fn train<T: Float>(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, count) = (batch.job, batch.runs.len());
    let model = LearnerModel::<T>::new(&job.mdp);
    let slots = model.blank.len();
    let runs: Vec<_> = job.runs[batch.runs.clone()].par_iter().map(|run| LearnerRun::new(job, &model, run)).collect();
    let (runs, blank, actions) = (device.upload(&runs)?, device.upload(&model.blank)?, device.upload(&model.actions)?);
    let first_fork = (!model.first_fork.is_empty()).then(|| device.upload(&model.first_fork)).transpose()?;
    let (chances, transitions) = (device.upload(&model.chances)?, device.upload(&model.transitions)?);
    let (tables, buffers) = (device.zeros(slots * count)?, device.zeros(2 * job.kind.buffer as usize * count)?);

    // A step is a chain of dependent loads from the table, so the table goes in shared memory if a multiprocessor
    // then still holds two warps.
    let warp_bytes = 32 * slots * size_of::<T>();
    let (place, threads, shared) =
        if 2 * warp_bytes <= device.shared_memory { ("shared", 32, warp_bytes) } else { ("global", 128, 0) };
    let kernel = format!("{}_{place}_{}", if job.kind.algo == Algo::Ql { "ql" } else { "ql_replay" }, T::NAME);
    let curves = slices::advance(device, batch, 1024, |slice| {
        let argument = LearnerLaunch {
            slice,
            runs: runs.pointer,
            tables: tables.pointer,
            buffers: buffers.pointer,
            blank: blank.pointer,
            actions: actions.pointer,
            first_fork: first_fork.as_ref().map(|array| array.pointer).unwrap_or_default(),
            chances: chances.pointer,
            transitions: transitions.pointer,
            slots: slots as u32,
            buffer: job.kind.buffer,
            start: model.start,
            narrow: model.narrow,
        };
        let (grid_dim, block_dim) = ((slice.places.div_ceil(threads), 1, 1), (threads, 1, 1));
        // SAFETY: the learners take a `LearnerLaunch`, whose arrays were sized above and outlive the launches.
        unsafe {
            device.launch(&kernel, LaunchConfig { grid_dim, block_dim, shared_mem_bytes: shared as u32 }, argument)
        }
    })?;

    let (runs, tables) = (device.download(&runs, count)?, device.download(&tables, slots * count)?);
    let solution = |index: usize| runs[index].solution(job, &curves[index], &tables[index * slots..][..slots]);
    Ok((0..count).into_par_iter().map(solution).collect())
}
