//! The host's side of `kernels/algo/planner.cuh`.

use cudarc::driver::LaunchConfig;
use rayon::prelude::*;

use super::Batch;
use super::device::Device;
use super::slices::{self, Slice};
use crate::algo::planner::{PlannerModel, PlannerRun, Term};
use crate::algo::{Algo, Solution};
use crate::error::Result;
use crate::num::{Float, Pointer, device_struct};

/// A block is a warp of runs, times this many warps that share out the states.
pub(super) const PLANNER_WARPS: u32 = 8;

device_struct! {
    struct PlannerLaunch<T> {
        slice: Slice<T>,
        runs: Pointer<PlannerRun<T>>,
        /// By state and by pair, and then by run, so that a warp reads consecutive addresses.
        v: Pointer<T>,
        q: Pointer<T>,
        order: Pointer<u32>,
        stage_bounds: Pointer<u32>,
        first_pair: Pointer<u32>,
        first_term: Pointer<u32>,
        terms: Pointer<Term<T>>,
        run_count: u32,
        stages: u32,
        pairs: u32,
        start: u32,
    }
}

pub(super) fn solve<T: Float>(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, mdp, count) = (batch.job, &*batch.job.mdp, batch.runs.len());
    let model = PlannerModel::<T>::new(mdp);
    let (order, bounds) = model.stages(mdp);
    let runs: Vec<_> = job.runs[batch.runs.clone()].par_iter().map(|run| PlannerRun::<T>::new(job, run)).collect();
    let (runs, order, stage_bounds) = (device.upload(&runs)?, device.upload(&order)?, device.upload(&bounds)?);
    let (first_pair, first_term) = (device.upload(&model.first_pair)?, device.upload(&model.first_term)?);
    let terms = device.upload(&model.terms)?;
    let (v, q) = (device.zeros((mdp.states() + 1) * count)?, device.zeros(mdp.pair_count() * count)?);

    let kernel = format!("{}_{}", if job.kind.algo == Algo::Vi { "vi" } else { "vi_damped" }, T::NAME);
    let curves = slices::advance(device, batch, ((1 << 14) / model.terms.len()).max(1) as u32, |slice| {
        let argument = PlannerLaunch {
            slice,
            runs: runs.pointer,
            v: v.pointer,
            q: q.pointer,
            order: order.pointer,
            stage_bounds: stage_bounds.pointer,
            first_pair: first_pair.pointer,
            first_term: first_term.pointer,
            terms: terms.pointer,
            run_count: count as u32,
            stages: bounds.len() as u32 - 1,
            pairs: mdp.pair_count() as u32,
            start: mdp.start as u32,
        };
        let (grid_dim, block_dim) = ((slice.places.div_ceil(32), 1, 1), (32, PLANNER_WARPS, 1));
        // SAFETY: the planners take a `PlannerLaunch`, whose arrays were sized above and outlive the launches.
        unsafe { device.launch(&kernel, LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }, argument) }
    })?;

    let (runs, q) = (device.download(&runs, count)?, device.download(&q, mdp.pair_count() * count)?);
    let solution = |index: usize| runs[index].solution(job, &curves[index], q[index..].iter().step_by(count).copied());
    Ok((0..count).into_par_iter().map(solution).collect())
}
