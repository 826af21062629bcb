//! The host's side of `kernels/algo/dqn.cuh` and `kernels/nn`.

use bytemuck::Pod;
use cudarc::driver::LaunchConfig;
use rayon::prelude::*;

use super::Batch;
use super::device::{Array, Device};
use super::learner::{LearnerLaunch, Learners};
use super::slices::{self, Slice};
use crate::algo::dqn::{DqnModel, DqnRun, MOST_FITTED};
use crate::algo::{CurvePoint, Solution};
use crate::error::Result;
use crate::nn::cnn::{POSITIONS, Pictures, WIDTH};
use crate::nn::{LINE, Shape};
use crate::num::{Pointer, device_struct};

pub(super) const DQN_THREADS: u32 = 256;

device_struct! {
    struct NetLaunch<T> {
        /// By run: its weights; its gradient and Adam's two moments; its pass's rows, its lists and its stem.
        weights: Pointer<T>,
        moments: Pointer<T>,
        rows: Pointer<T>,
        lists: Pointer<u32>,
        stems: Pointer<T>,
        /// For each dense layer: its first weight, its inputs, its outputs, its first bias, and its place in a row.
        layers: Pointer<u32>,
        /// The `Pictures`, and the picture that each cell and each window belongs to.
        patches: Pointer<T>,
        window_cells: Pointer<u32>,
        first_window: Pointer<u32>,
        cell_pictures: Pointer<u32>,
        window_pictures: Pointer<u32>,
        /// For each position, the pictures' own windows there.
        first_at_position: Pointer<u32>,
        at_position: Pointer<u32>,
        /// For each cell, 25·window + place for the windows that see it.
        first_reader: Pointer<u32>,
        readers: Pointer<u32>,
        weight_count: u64,
        layer_count: u32,
        row_width: u32,
        most_places: u32,
        states: u32,
        /// 0 for an `mlp`.
        cells: u32,
        windows: u32,
    }
}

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

/// Keeps arrays alive for as long as a launch's argument points to them.
struct Held<'a>(&'a Device, Vec<Box<dyn Send>>);

impl Held<'_> {
    fn keep<X: Pod + Send>(&mut self, array: Array<X>) -> Pointer<X> {
        let pointer = array.pointer;
        self.1.push(Box::new(array));
        pointer
    }

    fn upload<X: Pod + Send>(&mut self, items: &[X]) -> Result<Pointer<X>> {
        self.0.upload(items).map(|array| self.keep(array))
    }

    fn zeros<X: Pod + Send>(&mut self, len: usize) -> Result<Pointer<X>> {
        self.0.zeros(len).map(|array| self.keep(array))
    }

    /// Uploads the items of `(key, item)` pairs in order of key, and where each of the `keys` starts.
    fn grouped(&mut self, keys: usize, mut pairs: Vec<(u32, u32)>) -> Result<(Pointer<u32>, Pointer<u32>)> {
        pairs.sort_unstable();
        let firsts: Vec<_> = (0..=keys as u32).map(|key| pairs.partition_point(|pair| pair.0 < key) as u32).collect();
        Ok((self.upload(&firsts)?, self.upload(&pairs.iter().map(|pair| pair.1).collect::<Vec<_>>())?))
    }

    fn pictures(&mut self, pictures: &Pictures, runs: usize) -> Result<NetLaunch<f32>> {
        let owners = |firsts: &[u32]| -> Vec<u32> {
            firsts.windows(2).zip(0..).flat_map(|(own, picture)| (own[0]..own[1]).map(move |_| picture)).collect()
        };
        let (cell_pictures, window_pictures) = (owners(&pictures.first_cell), owners(&pictures.first_window));
        let (cells, windows) = (cell_pictures.len(), (0..).zip(&pictures.windows));
        let own = windows.clone().skip(POSITIONS).map(|(index, window)| (window.position, index));
        let (first_at_position, at_position) = self.grouped(POSITIONS, own.collect())?;
        let reads = windows.flat_map(|(index, window)| window.cells.into_iter().zip(25 * index..));
        let (first_reader, readers) = self.grouped(cells, reads.collect())?;
        Ok(NetLaunch {
            stems: self.zeros(runs * (24 * cells + 3 * LINE * window_pictures.len() + WIDTH))?,
            patches: self.upload(pictures.patches.as_flattened().as_flattened())?,
            window_cells: self.upload(bytemuck::cast_slice(&pictures.windows))?,
            first_window: self.upload(&pictures.first_window)?,
            cell_pictures: self.upload(&cell_pictures)?,
            window_pictures: self.upload(&window_pictures)?,
            first_at_position,
            at_position,
            first_reader,
            readers,
            cells: cells as u32,
            windows: window_pictures.len() as u32,
            ..NetLaunch::default()
        })
    }

    fn network(&mut self, shape: &Shape, runs: usize, states: usize, most_places: usize) -> Result<NetLaunch<f32>> {
        let (mut layers, mut row_width) = (Vec::new(), 0);
        for layer in &shape.layers {
            layers.extend([layer.first, layer.inputs, layer.outputs, layer.biases(), row_width].map(|n| n as u32));
            row_width += layer.inputs;
        }
        row_width += shape.last().width();
        Ok(NetLaunch {
            rows: self.zeros(runs * most_places * row_width)?,
            lists: self.zeros(runs * (most_places + states))?,
            layers: self.upload(&layers)?,
            weight_count: shape.weights() as u64,
            layer_count: shape.layers.len() as u32,
            row_width: row_width as u32,
            most_places: most_places as u32,
            states: states as u32,
            ..shape.pictures.as_ref().map(|pictures| self.pictures(pictures, runs)).transpose()?.unwrap_or_default()
        })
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
        weights: &[f32],
    ) -> Result<Self> {
        let (count, slots, acting) = (runs.len(), model.learner.blank.len(), model.states.len());
        let largest_batch =
            runs.iter().map(|run| run.learner.batch.min(batch.job.kind.buffer)).max().unwrap_or(0) as usize;
        let (moments, frozen) = (device.zeros(3 * weights.len())?, device.zeros(count * slots)?);
        let (runs, weights) = (device.upload(runs)?, device.upload(weights)?);
        let (learners, mut held) = (Learners::new(device, batch, &model.learner)?, Held(device, Vec::new()));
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
        let advance = |slice: Slice<f32>| {
            let shape =
                LaunchConfig { grid_dim: (slice.places, 1, 1), block_dim: (DQN_THREADS, 1, 1), shared_mem_bytes: 0 };
            let argument = DqnLaunch { learner: LearnerLaunch { slice, ..self.learners.launch }, ..self.launch };
            // SAFETY: `dqn` takes a `DqnLaunch`, whose arrays were sized for the batch and live as long as `self`.
            unsafe { device.launch("dqn", shape, argument) }
        };
        slices::advance(device, self.batch, (4, &model.learner.rows), advance, |_, _| {})
    }

    fn solutions(&self, model: &DqnModel, curves: Vec<Vec<CurvePoint>>) -> Result<Vec<Solution>> {
        let (device, job, count, slots) = (self.held.0, self.batch.job, curves.len(), model.learner.blank.len());
        let size = if job.keep.weights { model.shape.weights() } else { 0 };
        let (runs, frozen) = (device.download(&self.runs, count)?, device.download(&self.frozen, count * slots)?);
        let weights = device.download(&self.weights, count * size)?;
        let solution = |(i, curve): (usize, _)| {
            model.solution(
                job,
                (&job.runs[self.batch.runs.start + i], &runs[i]),
                curve,
                &frozen[i * slots..][..slots],
                &weights[i * size..][..size],
            )
        };
        Ok(curves.into_par_iter().enumerate().map(solution).collect())
    }
}

pub(super) fn train(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, model) = (batch.job, DqnModel::new(batch.job));
    let (runs, weights): (Vec<_>, Vec<_>) =
        job.runs[batch.runs.clone()].par_iter().map(|run| model.start(job, run)).unzip();
    let weights: Vec<f32> = weights.into_iter().flat_map(|weights| weights.to_vec()).collect();
    let agents = Agents::new(device, batch, &model, &runs, &weights)?;
    agents.solutions(&model, agents.train(&model)?)
}
