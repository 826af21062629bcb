//! The host's side of `kernels/nn`.

use cudarc::driver::LaunchConfig;

use super::device::Held;
use crate::error::Result;
use crate::nn::Shape;
use crate::nn::cnn::{CELLS, FC1, POSITIONS, Pictures};
use crate::num::{Pointer, device_struct};

pub(super) const CNN_THREADS: u32 = 512;
pub(super) const MLP_THREADS: u32 = 256;
/// The pictures are dealt out to so many groups of threads for the forward pass of fc1.
pub(super) const PICTURE_GROUPS: u32 = 4;
pub(super) const ABSENT: u32 = u32::MAX;

/// The shape of a launch with a block of so many `threads` for each of the `networks`.
pub(super) fn block_for_each(networks: u32, threads: u32, shared_mem_bytes: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (networks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes }
}

device_struct! {
    /// Where each array starts in a run's workspace, in words. `kernels/nn` explains them.
    struct Workspace<T> {
        /// By run. It is null if the workspace is in shared memory.
        memory: Pointer<T>,
        words: u64,
        states: u32,
        places: u32,
        dense_weights: u32,
        conv_gradient: u32,
        cells: u32,
        cell_winners: u32,
        features: u32,
        feature_errors: u32,
        window_winners: u32,
        window_places: u32,
        total_errors: u32,
        rows: u32,
    }
}

device_struct! {
    /// The `Pictures`, with their windows in order of position, and then of group. The background's leads each position.
    struct PictureTables<T> {
        patches: Pointer<T>,
        /// The picture that each cell and each window belongs to.
        cell_pictures: Pointer<u32>,
        window_pictures: Pointer<u32>,
        /// By position and group.
        first_window: Pointer<u32>,
        /// By each of the 25 cells that a window sees, and then by window.
        window_cells: Pointer<u32>,
        /// By tap of the second convolution, and then by cell: the output that the tap takes it to, or `ABSENT`. That is
        /// 4·window + corner, and for a cell of the background 4·position + corner.
        cell_outputs: Pointer<u32>,
        /// The background's cell that each cell stands in for, and the reverse.
        replaced: Pointer<u32>,
        first_replacement: Pointer<u32>,
        replacements: Pointer<u32>,
        /// 0 for an `mlp`.
        cells: u32,
        windows: u32,
        most_at_a_position: u64,
    }
}

device_struct! {
    struct NetLaunch<T> {
        /// By run: its weights, and Adam's two moments.
        weights: Pointer<T>,
        moments: Pointer<T>,
        /// The `Dense` of `kernels/nn/dense.cuh`.
        layers: Pointer<u32>,
        workspace: Workspace<T>,
        pictures: PictureTables<T>,
        weight_count: u64,
        stem_weights: u32,
        layer_count: u32,
        /// The widths of the stem's outputs and of the last layer's, padded to fours, and where those start in a row.
        units: u32,
        outputs: u32,
        output_column: u32,
        row_width: u32,
        most_places: u32,
        states: u32,
    }
}

impl Workspace<f32> {
    fn of(net: &NetLaunch<f32>) -> Self {
        let (PictureTables { cells, windows, .. }, mut end) = (net.pictures, 0);
        let mut take = |words: u32| {
            let first = end;
            end += words.next_multiple_of(4);
            first
        };
        let if_cnn = |words: usize| if cells > 0 { words as u32 } else { 0 };
        let workspace = Self {
            states: take(net.most_places),
            places: take(net.states),
            dense_weights: take(net.weight_count as u32 - net.stem_weights),
            conv_gradient: take(if_cnn(FC1)),
            cells: take(6 * cells),
            cell_winners: take(cells),
            features: take(12 * windows),
            feature_errors: take(12 * windows),
            window_winners: take(2 * windows),
            window_places: take(windows),
            total_errors: take(if_cnn(POSITIONS * 4 * 12)),
            ..Self::default()
        };
        let rows = u64::from(net.most_places + if_cnn(1)) * u64::from(net.row_width);
        Self { rows: end, words: u64::from(end) + rows, ..workspace }
    }
}

/// Where each of the `keys` starts among these `sorted` ones, and where the last ends.
fn firsts(keys: usize, sorted: &[u32]) -> Vec<u32> {
    (0..=keys as u32).map(|key| sorted.partition_point(|&other| other < key) as u32).collect()
}

/// The picture of each cell or window, given where each picture's own start.
fn owners(firsts: &[u32]) -> Vec<u32> {
    firsts.windows(2).zip(0..).flat_map(|(own, picture)| (own[0]..own[1]).map(move |_| picture)).collect()
}

impl Held<'_> {
    fn upload_all(&mut self, items: impl Iterator<Item = u32>) -> Result<Pointer<u32>> {
        self.upload(&items.collect::<Vec<_>>())
    }

    fn pictures(&mut self, pictures: &Pictures) -> Result<PictureTables<f32>> {
        let (cell_pictures, cells) = (owners(&pictures.first_cell), pictures.places.len());
        let mut windows: Vec<_> = pictures.windows.iter().zip(owners(&pictures.first_window)).collect();
        let group = |position: u32, picture: u32| position * PICTURE_GROUPS + picture % PICTURE_GROUPS;
        windows.sort_by_key(|&(window, picture)| group(window.position, picture));
        let groups: Vec<_> = windows.iter().map(|&(window, picture)| group(window.position, picture)).collect();
        let at_positions = windows.chunk_by(|a, b| a.0.position == b.0.position).map(<[_]>::len);

        let mut cell_outputs = vec![ABSENT; 16 * cells];
        for (&(window, picture), index) in windows.iter().zip(0..) {
            for (tap, corner) in (0..16).flat_map(|tap| (0..4).map(move |corner| (tap, corner))) {
                let cell = window.cells[(corner / 2 + tap / 4) * 5 + corner % 2 + tap % 4] as usize;
                if cell_pictures[cell] == picture {
                    let pool = if picture == 0 { window.position } else { index };
                    cell_outputs[tap * cells + cell] = 4 * pool + corner as u32;
                }
            }
        }

        let replaced = |cell: u32| u32::from(pictures.places[cell as usize]);
        let mut replacements: Vec<_> = ((CELLS * CELLS) as u32..cells as u32).collect();
        replacements.sort_by_key(|&cell| replaced(cell));
        let replaced_in_order: Vec<_> = replacements.iter().map(|&cell| replaced(cell)).collect();
        Ok(PictureTables {
            patches: self.upload(pictures.patches.as_flattened().as_flattened())?,
            cell_pictures: self.upload(&cell_pictures)?,
            window_pictures: self.upload_all(windows.iter().map(|window| window.1))?,
            first_window: self.upload(&firsts(POSITIONS * PICTURE_GROUPS as usize, &groups))?,
            window_cells: self
                .upload_all((0..25).flat_map(|at| windows.iter().map(move |window| window.0.cells[at])))?,
            cell_outputs: self.upload(&cell_outputs)?,
            replaced: self.upload_all((0..cells as u32).map(replaced))?,
            first_replacement: self.upload(&firsts(CELLS * CELLS, &replaced_in_order))?,
            replacements: self.upload(&replacements)?,
            cells: cells as u32,
            windows: windows.len() as u32,
            most_at_a_position: at_positions.max().unwrap_or(0) as u64,
        })
    }

    /// All that a network needs but its weights, its moments and the memory of its workspace.
    pub fn network(&mut self, shape: &Shape, states: usize, most_places: usize) -> Result<NetLaunch<f32>> {
        let units = shape.units.next_multiple_of(4);
        let (mut layers, mut column, mut width) = (Vec::new(), 0, units);
        for layer in &shape.layers {
            layers.extend([layer.first, layer.inputs, layer.biases(), column, width, layer.rows()].map(|n| n as u32));
            (column, width) = (column + width, layer.rows());
        }
        let net = NetLaunch {
            layers: self.upload(&layers)?,
            pictures: shape.pictures.as_ref().map(|pictures| self.pictures(pictures)).transpose()?.unwrap_or_default(),
            weight_count: shape.weights() as u64,
            stem_weights: shape.layers[0].first as u32,
            layer_count: shape.layers.len() as u32,
            units: units as u32,
            outputs: width as u32,
            output_column: column as u32,
            // With an odd number of fours, neighbouring rows start in different banks.
            row_width: (column + width) as u32 | 4,
            most_places: most_places as u32,
            states: states as u32,
            ..NetLaunch::default()
        };
        Ok(NetLaunch { workspace: Workspace::of(&net), ..net })
    }

    /// Gives each of so many `runs` its workspace in global memory.
    pub fn place_workspaces(&mut self, net: &mut NetLaunch<f32>, runs: usize) -> Result<()> {
        self.zeros(runs * net.workspace.words as usize).map(|memory| net.workspace.memory = memory)
    }
}
