//! The stem of the `cnn`: 6 filters 7×7 at stride 3, max-pool, ReLU, 12 filters 4×4, max-pool, ReLU, and 432 → 216.
//!
//! Pictures of a grid differ from their common background in one small patch. So the unit of work is not a picture but
//! a pooled output: a *cell* of the first convolution, or a *window* of the second. The background has all of them,
//! and a picture has its own only where it differs. That is exact, and pictures that differ everywhere simply have all.

mod conv1;
mod conv2_by_cell;
mod conv2_by_window;
mod fc1;
mod pictures;

use conv2_by_cell::OUTPUTS;
pub(crate) use pictures::Pictures;
#[cfg(test)]
pub(crate) use pictures::{Picture, background, disc};

use super::{IsaOf, LINE, Vectors};
use crate::num::{Aligned, Real};

/// The network's strides and pools let it see only this many rows and columns of its 100×100 input.
pub(crate) const SIDE: usize = 94;
/// A cell sees a patch of this side, and the next cell's patch starts 6 pixels on.
const PATCH: usize = 10;
/// Cells and windows along a side. A window sees 5×5 cells, and the next one starts 2 cells on.
pub(crate) const CELLS: usize = 15;
const WINDOWS: usize = 6;
pub(crate) const POSITIONS: usize = WINDOWS * WINDOWS;
pub(crate) const UNITS: usize = 216;
/// `UNITS`, padded.
pub(crate) const WIDTH: usize = 224;

// Where each layer's weights and biases start.
/// By tap, then by filter.
pub(crate) const CONV1: usize = 0;
pub(crate) const CONV1_BIAS: usize = (49 * 6usize).next_multiple_of(LINE);
/// By filter, then by tap, then by input channel, padded to 8.
pub(crate) const CONV2: usize = CONV1_BIAS + LINE;
pub(crate) const CONV2_BIAS: usize = CONV2 + 12 * 16 * 8;
/// By position, then by channel, then by unit.
pub(crate) const FC1: usize = CONV2_BIAS + LINE;
pub(crate) const FC1_BIAS: usize = FC1 + POSITIONS * 12 * WIDTH;
pub(crate) const STEM_WEIGHTS: usize = FC1_BIAS + WIDTH;

/// A layer's name, its first weight, the length and stride of each of PyTorch's dimensions, and its first bias.
type Layout = (&'static str, usize, Vec<(usize, usize)>, usize);

pub(super) fn stem_layout() -> [Layout; 3] {
    [
        ("conv1", CONV1, vec![(6, 1), (1, 0), (7, 7 * 6), (7, 6)], CONV1_BIAS),
        ("conv2", CONV2, vec![(12, 16 * 8), (6, 1), (4, 4 * 8), (4, 8)], CONV2_BIAS),
        ("fc1", FC1, vec![(UNITS, 1), (12, WIDTH), (POSITIONS, 12 * WIDTH)], FC1_BIAS),
    ]
}

/// One number for each filter of the second convolution, or for each cell of a block.
type Line = [f32; LINE];
/// One number for each filter of the first convolution.
type Cell = [f32; 8];
/// The second convolution's weights, by tap and input channel.
type Taps = [[Line; 6]; 16];

/// Passes each of their indices from `CONV2` on, with its tap, input channel and filter.
fn for_each_tap(mut take: impl FnMut(usize, usize, usize, usize)) {
    for filter in 0..12 {
        (0..16).for_each(|tap| (0..6).for_each(|input| take((filter * 16 + tap) * 8 + input, tap, input, filter)));
    }
}

/// One run's latest pass through the stem.
pub(super) struct Stem<'a> {
    pictures: &'a Pictures,
    /// By block of cells: whether it has been computed with the present weights, and which of its pool's four inputs
    /// each filter took, or 4 for none.
    fresh: Vec<bool>,
    cell_choices: Aligned<[Line; 6]>,
    /// By cell.
    cells: Aligned<Cell>,
    /// How it differs from the background's cell at its place. The background's differ from 0.
    changes: Aligned<Cell>,
    cell_errors: Aligned<Cell>,
    /// The pictures of this pass, the background first, and their windows, which the arrays below follow.
    shown: Vec<usize>,
    windows: Vec<u32>,
    features: Aligned<Line>,
    choices: Aligned<Line>,
    feature_errors: Aligned<Line>,
    /// For each position, the pictures' own windows there: their index in `windows`, and the picture's place.
    by_position: [Vec<(u32, u32)>; POSITIONS],
    /// The second convolution's weights, its outputs for the background, and for the picture at hand.
    taps: Aligned<Taps>,
    background_outputs: Aligned<Line>,
    outputs: Aligned<Line>,
    /// The hidden layer of the background.
    base: Aligned<f32>,
}

impl<'a> Stem<'a> {
    pub fn new(pictures: &'a Pictures) -> Self {
        let blocks = pictures.patches.len();
        Self {
            pictures,
            fresh: vec![false; blocks],
            cell_choices: Aligned::zeros(blocks),
            cells: Aligned::zeros(blocks * LINE),
            changes: Aligned::zeros(blocks * LINE),
            cell_errors: Aligned::zeros(blocks * LINE),
            shown: Vec::new(),
            windows: Vec::new(),
            features: Aligned::zeros(0),
            choices: Aligned::zeros(0),
            feature_errors: Aligned::zeros(0),
            by_position: [const { Vec::new() }; POSITIONS],
            taps: Aligned::zeros(1),
            background_outputs: Aligned::zeros(OUTPUTS),
            outputs: Aligned::zeros(OUTPUTS),
            base: Aligned::zeros(WIDTH),
        }
    }

    /// Sets a row of `hidden` for each of `states`.
    pub fn forward<V: Vectors>(&mut self, isa: IsaOf<V>, weights: &[f32], states: &[u32], hidden: &mut [f32]) {
        // The background stays valid from one pass to the next, until the weights change.
        let renew = !self.fresh[0];
        self.shown.clear();
        self.shown.push(0);
        self.windows.clear();
        self.windows.extend(0..POSITIONS as u32);
        self.by_position.iter_mut().for_each(Vec::clear);
        self.conv1_forward::<V::One>(isa, weights, self.pictures.blocks(0));
        for (place, picture) in states.iter().map(|&state| state as usize + 1).enumerate() {
            self.conv1_forward::<V::One>(isa, weights, self.pictures.blocks(picture));
            self.shown.push(picture);
            for (index, window) in (self.pictures.first_window[picture]..).zip(self.pictures.windows_of(picture)) {
                self.by_position[window.position as usize].push((self.windows.len() as u32, place as u32));
                self.windows.push(index);
            }
        }
        self.features.resize(self.windows.len() + 1);
        self.choices.resize(self.windows.len() + 1);
        if renew {
            let taps = &mut self.taps[0];
            for_each_tap(|index, tap, input, filter| taps[tap][input][filter] = weights[CONV2 + index]);
        }
        if self.pictures.differ_in_few_cells() {
            self.forward_by_cell::<V::One>(isa, weights, renew);
        } else {
            self.forward_by_window::<V::One>(isa, weights, renew);
        }
        self.fc1_forward::<V::Wide>(isa, weights, renew, bytemuck::cast_slice_mut(hidden));
    }

    /// From the `errors` of the hidden rows, calls `apply(weights, first, gradient)` for each part of the stem.
    pub fn backward<V: Vectors>(
        &mut self,
        isa: IsaOf<V>,
        weights: &mut [f32],
        errors: &[f32],
        mut apply: impl FnMut(&mut [f32], usize, &[f32]),
    ) {
        self.fc1_backward::<V::Wide, V::One>(isa, weights, bytemuck::cast_slice(errors), &mut apply);
        let gradient = match self.pictures.differ_in_few_cells() {
            true => self.backward_by_cell::<V::One>(isa),
            false => self.backward_by_window::<V::One>(isa, weights),
        };
        apply(weights, CONV2, &gradient);
        apply(weights, CONV1, &self.conv1_backward::<V::One>(isa));
        self.fresh.fill(false);
    }
}

/// The largest of a pool's four inputs plus `bias`, after the ReLU, and which input that is: the first if several are,
/// and 4 if the ReLU cut it off.
#[inline(always)]
fn pool<R: Real>(inputs: [R; 4], bias: R) -> (R, R) {
    let (mut best, mut choice) = (inputs[0], bias.constant(0.0));
    for input in 1..4 {
        choice = R::select(best.below(inputs[input]), bias.constant(input as f64), choice);
        best = best.at_least(inputs[input]);
    }
    let (value, zero) = (best + bias, bias.constant(0.0));
    (value.at_least(zero), R::select(zero.below(value), choice, bias.constant(4.0)))
}

/// The total of the lanes of each of `sums`.
#[inline(always)]
fn totals<R: Real<Float = f32>>(mut sums: [R; LINE]) -> Line {
    // Adding up neighbours halves the vectors each time, until each lane holds a whole sum.
    let mut totals = [0.0; LINE];
    for round in 1..=R::LANES.ilog2() {
        for pair in 0..LINE >> round {
            sums[pair] = sums[2 * pair].add_neighbours(sums[2 * pair + 1]);
        }
    }
    for part in 0..LINE / R::LANES {
        sums[part].store(&mut totals[part * R::LANES..]);
    }
    totals
}
