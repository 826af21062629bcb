//! The host's side of `kernels/nn`.

use bytemuck::Pod;
use cudarc::driver::LaunchConfig;

use super::device::{Array, Device};
use crate::error::Result;
use crate::nn::cnn::{POSITIONS, Pictures, WIDTH};
use crate::nn::{LINE, Shape};
use crate::num::{Pointer, device_struct};

pub(super) const DQN_THREADS: u32 = 256;

/// The shape of a launch with a block for each of so many `networks`.
pub(super) fn block_for_each(networks: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (networks, 1, 1), block_dim: (DQN_THREADS, 1, 1), shared_mem_bytes: 0 }
}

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

/// Keeps arrays alive for as long as a launch's argument points to them.
pub(super) struct Held<'a>(pub &'a Device, Vec<Box<dyn Send>>);

impl<'a> Held<'a> {
    pub fn on(device: &'a Device) -> Self {
        Self(device, Vec::new())
    }

    fn keep<X: Pod + Send>(&mut self, array: Array<X>) -> Pointer<X> {
        let pointer = array.pointer;
        self.1.push(Box::new(array));
        pointer
    }

    pub fn upload<X: Pod + Send>(&mut self, items: &[X]) -> Result<Pointer<X>> {
        self.0.upload(items).map(|array| self.keep(array))
    }

    pub fn zeros<X: Pod + Send>(&mut self, len: usize) -> Result<Pointer<X>> {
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

    /// All that so many `runs` of a network need but their weights and moments.
    pub fn network(&mut self, shape: &Shape, runs: usize, states: usize, most_places: usize) -> Result<NetLaunch<f32>> {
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
