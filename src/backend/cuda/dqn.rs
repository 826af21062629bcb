//! The host's side of `kernels/algo/dqn.cuh`.

use std::sync::OnceLock;

use super::Batch;
use super::device::{Array, Device, Held};
use super::learner::{LearnerLaunch, Learners};
use super::network::{CNN_THREADS, MLP_THREADS, NetLaunch, block_for_each};
use super::slices::{Slices, Turn};
use crate::algo::dqn::{DqnModel, DqnRun, MOST_FITTED};
use crate::engine::{CurvePoint, Solution};
use crate::error::Result;
use crate::num::{Pointer, device_struct};

/// The most shared memory that one of the kernels declares for itself, rounded up.
const DECLARED_SHARED_BYTES: u64 = 15 << 10;

device_struct! {
    struct DqnLaunch<T> {
        learner: LearnerLaunch<T>,
        net: NetLaunch<T>,
        runs: Pointer<DqnRun<T>>,
        /// By run, laid out as tables: the frozen values, and room for the network's own or for its errors.
        frozen: Pointer<T>,
        scratch: Pointer<T>,
        /// By run: a permutation of the `states`, which are those that have actions.
        shuffled: Pointer<u32>,
        states: Pointer<u32>,
        row_of: Pointer<u32>,
        state_of: Pointer<u32>,
        acting: u32,
        /// The actions of all those states.
        pairs: u32,
    }
}

/// A batch of runs on a device.
pub(super) struct Agents<'a> {
    batch: &'a Batch<'a>,
    kernel: String,
    threads: u32,
    shared_bytes: u32,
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
        let (moments, frozen) = (device.zeros(2 * count * model.shape.weights())?, device.zeros(count * slots)?);
        let runs = device.upload(runs)?;
        let (learners, mut held) = (Learners::new(device, batch, &model.learner)?, Held::on(device));
        let most_places = acting.min(largest_batch.max(MOST_FITTED));
        let mut net = held.network(&model.shape, model.learner.rows.len(), most_places)?;
        let (stem, threads) = if model.shape.pictures.is_some() { ("cnn", CNN_THREADS) } else { ("mlp", MLP_THREADS) };
        let workspace_bytes = 4 * net.workspace.words;
        let (kernel, shared_bytes) = if workspace_bytes + DECLARED_SHARED_BYTES <= device.shared_memory as u64 {
            (format!("dqn_{stem}_shared"), workspace_bytes as u32)
        } else {
            held.place_workspaces(&mut net, count)?;
            (format!("dqn_{stem}_global"), 0)
        };
        let launch = DqnLaunch {
            learner: learners.launch,
            net: NetLaunch { weights: weights.pointer, moments: moments.pointer, ..net },
            runs: runs.pointer,
            frozen: frozen.pointer,
            scratch: held.zeros(count * slots)?,
            shuffled: held.zeros(count * acting)?,
            states: held.upload(&model.states)?,
            row_of: held.upload(&model.learner.rows)?,
            state_of: held.upload(&model.state_of)?,
            acting: acting as u32,
            pairs: model.states.iter().map(|&state| batch.job.mdp.pairs(state as usize).len() as u32).sum(),
        };
        Ok(Self { batch, kernel, threads, shared_bytes, launch, runs, learners, weights, moments, frozen, held })
    }

    /// Trains them to the end, and returns their curves.
    pub fn train(&self, model: &DqnModel) -> Result<Vec<Vec<CurvePoint>>> {
        let device = self.held.0;
        let variant = self.learners.variant(self.kernel.clone(), self.batch);
        let launch = &|Turn { slice, .. }| {
            let argument = DqnLaunch { learner: LearnerLaunch { slice, ..self.learners.launch }, ..self.launch };
            let shape = block_for_each(slice.places, self.threads, self.shared_bytes);
            // SAFETY: the kernel takes a `DqnLaunch`, whose arrays were sized for the batch and live as long as `self`.
            unsafe { device.launch(&variant, shape, argument) }
        };
        Slices { device, batch: self.batch, known_as: &model.learner.rows, layouts: None, launch }
            .advance(&mut |_, _| {})
    }

    fn solutions(&self, model: &DqnModel, curves: Vec<Vec<CurvePoint>>) -> Result<Vec<Solution>> {
        let (device, job, count, slots) =
            (self.held.0, self.batch.job, self.batch.runs.len(), model.learner.blank.len());
        let (runs, size) = (device.download(&self.runs, 0..count)?, model.shape.weights());
        let (configs, mut solutions) =
            (self.batch.configs(), self.batch.each_curve(curves).map(Solution::of_curve).collect::<Vec<_>>());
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
