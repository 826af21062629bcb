//! The host's side of `kernels/algo/dqn.cuh`.

use std::sync::OnceLock;

use super::Batch;
use super::device::{Array, Device};
use super::learner::{LearnerLaunch, Learners};
use super::network::{Held, NetLaunch, block_for_each};
use super::slices::{Slices, Turn};
use crate::algo::dqn::{DqnModel, DqnRun, MOST_FITTED};
use crate::engine::{CurvePoint, Solution};
use crate::error::Result;
use crate::num::{Pointer, device_struct};

device_struct! {
    struct DqnLaunch<T> {
        learner: LearnerLaunch<T>,
        net: NetLaunch<T>,
        runs: Pointer<DqnRun<T>>,
        /// By run, laid out as tables: the frozen values, and room for a look at the network's own.
        frozen: Pointer<T>,
        glances: Pointer<T>,
        /// By run: its shuffled states and its batch; and its batch's errors.
        draws: Pointer<u32>,
        errors: Pointer<T>,
        states: Pointer<u32>,
        row_of: Pointer<u32>,
        state_of: Pointer<u32>,
        acting: u32,
        largest_batch: u32,
    }
}

/// A batch of runs on a device.
pub(super) struct Agents<'a> {
    batch: &'a Batch<'a>,
    launch: DqnLaunch<f32>,
    runs: Array<DqnRun<f32>>,
    pub learners: Learners<f32>,
    pub weights: Array<f32>,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the kernel and the tests read it"))]
    pub moments: Array<f32>,
    pub frozen: Array<f32>,
    held: Held<'a>,
}

impl<'a> Agents<'a> {
    pub fn new(
        device: &'a Device,
        batch: &'a Batch,
        model: &DqnModel,
        runs: &[DqnRun<f32>],
        weights: Array<f32>,
    ) -> Result<Self> {
        let (count, slots, acting) = (runs.len(), model.learner.blank.len(), model.states.len());
        let largest_batch =
            runs.iter().map(|run| run.learner.batch.min(batch.job.kind.buffer)).max().unwrap_or(0) as usize;
        let (moments, frozen) = (device.zeros(3 * count * model.shape.weights())?, device.zeros(count * slots)?);
        let runs = device.upload(runs)?;
        let (learners, mut held) = (Learners::new(device, batch, &model.learner)?, Held::on(device));
        let net =
            held.network(&model.shape, count, model.learner.rows.len(), acting.min(largest_batch.max(MOST_FITTED)))?;
        let launch = DqnLaunch {
            learner: learners.launch,
            net: NetLaunch { weights: weights.pointer, moments: moments.pointer, ..net },
            runs: runs.pointer,
            frozen: frozen.pointer,
            glances: held.zeros(count * slots)?,
            draws: held.zeros(count * (acting + largest_batch))?,
            errors: held.zeros(count * largest_batch)?,
            states: held.upload(&model.states)?,
            row_of: held.upload(&model.learner.rows)?,
            state_of: held.upload(&model.state_of)?,
            acting: acting as u32,
            largest_batch: largest_batch as u32,
        };
        Ok(Self { batch, launch, runs, learners, weights, moments, frozen, held })
    }

    /// Trains them to the end, and returns their curves.
    pub fn train(&self, model: &DqnModel) -> Result<Vec<Vec<CurvePoint>>> {
        let device = self.held.0;
        let variant = self.learners.variant("dqn".into(), self.batch);
        let launch = &|Turn { slice, .. }| {
            let argument = DqnLaunch { learner: LearnerLaunch { slice, ..self.learners.launch }, ..self.launch };
            // SAFETY: `dqn` takes a `DqnLaunch`, whose arrays were sized for the batch and live as long as `self`.
            unsafe { device.launch(&variant, block_for_each(slice.places), argument) }
        };
        Slices { device, batch: self.batch, known_as: &model.learner.rows, layouts: None, launch }
            .advance(&mut |_, _| {})
    }

    fn solutions(&self, model: &DqnModel, curves: Vec<Vec<CurvePoint>>) -> Result<Vec<Solution>> {
        let (device, job, count, slots) = (self.held.0, self.batch.job, curves.len(), model.learner.blank.len());
        let (runs, size) = (device.download(&self.runs, 0..count)?, model.shape.weights());
        let (configs, mut solutions) =
            (self.batch.configs(), curves.into_iter().map(Solution::of_curve).collect::<Vec<_>>());
        device.download_each(
            (&mut solutions, slots),
            &|part, outputs| device.read(&self.frozen, part.start * slots, outputs),
            &|index, own, outputs| {
                *own = runs[index].learner.solution(
                    job,
                    &configs[index],
                    &model.learner,
                    std::mem::take(&mut own.curve),
                    outputs,
                );
            },
        )?;
        if job.outputs.weights {
            device.download_each(
                (&mut solutions, size),
                &|part, weights| device.read(&self.weights, part.start * size, weights),
                &|_, own, weights| *own = model.with_weights(job, own.clone(), weights),
            )?;
        }
        Ok(solutions)
    }
}

pub(super) fn train(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (model, runs) = (DqnModel::new(batch.job), vec![OnceLock::new(); batch.runs.len()]);
    let weights = device.upload_each((runs.len(), model.shape.weights()), &|index, own| {
        let (run, weights) = model.start(batch.job, &batch.configs()[index]);
        own.copy_from_slice(&weights);
        runs[index].get_or_init(|| run);
    })?;
    let runs: Vec<_> = runs.into_iter().filter_map(OnceLock::into_inner).collect();
    let agents = Agents::new(device, batch, &model, &runs, weights)?;
    agents.solutions(&model, agents.train(&model)?)
}
