//! The second convolution, for pictures that differ in few cells. It is linear, so a picture's outputs are the
//! background's plus what its own cells change. The lanes are its filters.

use std::ops::Range;

use super::{
    CELLS, CONV2, CONV2_BIAS, Cell, FC1, LINE, Line, POSITIONS, Stem, Taps, WINDOWS, for_each_tap, pool, totals,
};
use crate::nn::dense::add;
use crate::num::{Aligned, Real};

/// The outputs have a border, so that every cell has one under each of its taps.
const SIDE: usize = CELLS + 3;
pub(super) const OUTPUTS: usize = SIDE * SIDE;
/// Where each of a pool's four inputs is, from the first.
const CORNERS: [usize; 4] = [0, 1, SIDE, SIDE + 1];

/// The outputs whose `CORNERS` the pool at a window's `position` takes.
#[inline(always)]
fn pooled_at(position: u32) -> Range<usize> {
    let first = (position as usize / WINDOWS * 2 + 3) * SIDE + position as usize % WINDOWS * 2 + 3;
    first..first + SIDE + 2
}

/// The outputs that see the cell at a `place` of the picture, among which [`under`] finds that of a tap.
#[inline(always)]
fn around(place: u8) -> Range<usize> {
    let first = (place as usize + place as usize / CELLS * (SIDE - CELLS)).min(OUTPUTS - AROUND);
    first..first + AROUND
}

const AROUND: usize = 3 * SIDE + 4;

/// Whether any output under a `row` of the taps of the cell at `place` is no part of the border.
#[inline(always)]
fn is_seen(place: u8, row: usize) -> bool {
    (place as usize).wrapping_sub(row * CELLS) < 2 * WINDOWS * CELLS
}

#[inline(always)]
const fn under(tap: usize) -> usize {
    (3 - tap / 4) * SIDE + 3 - tap % 4
}

impl Stem<'_> {
    /// Computes the pass's windows, but for the background's unless it is to `renew` them.
    pub(super) fn forward_by_cell<R: Real<Float = f32>>(&mut self, isa: R::Isa, weights: &[f32], renew: bool) {
        let Self { pictures, shown, cells, changes, taps, background_outputs, outputs, features, choices, .. } = self;
        let (taps, cells, changes) = (&taps[0], &cells[..], &mut changes[..]);
        if renew {
            outputs.fill([0.0; LINE]);
        }
        accelerated!(R, isa, {
            let (outputs, mut index) = (&mut outputs[..OUTPUTS], if renew { 0 } else { POSITIONS });
            for &picture in &shown[usize::from(!renew)..] {
                let windows = pictures.windows_of(picture);
                for window in windows.iter().filter(|_| picture > 0) {
                    let pooled = pooled_at(window.position);
                    let (outputs, background) = (&mut outputs[pooled.clone()], &background_outputs[pooled]);
                    for output in CORNERS {
                        outputs[output] = background[output];
                    }
                }
                for cell in pictures.cells_of(picture) {
                    let (place, mut change) = (pictures.places[cell], cells[cell]);
                    if picture > 0 {
                        (0..8).for_each(|input| change[input] -= cells[place as usize][input]);
                    }
                    changes[cell] = change;
                    add_cell::<R>(isa, place, &change, taps, outputs);
                }
                if picture == 0 {
                    background_outputs.copy_from_slice(outputs);
                }
                for window in windows {
                    let pooled = &outputs[pooled_at(window.position)];
                    for lane in (0..12).step_by(R::LANES) {
                        let mut inputs = [R::splat(isa, 0.0); 4];
                        for corner in 0..4 {
                            inputs[corner] = R::load(isa, &pooled[CORNERS[corner]][lane..]);
                        }
                        let (value, choice) = pool(inputs, R::load(isa, &weights[CONV2_BIAS + lane..]));
                        value.store(&mut features[index][lane..]);
                        choice.store(&mut choices[index][lane..]);
                    }
                    index += 1;
                }
            }
        });
    }

    /// The gradient of its weights and biases. It adds to the cells' errors.
    pub(super) fn backward_by_cell<R: Real<Float = f32>>(&mut self, isa: R::Isa) -> Aligned<f32> {
        let Self { pictures, shown, windows, changes, taps, choices, feature_errors, cell_errors, .. } = self;
        let (mut errors, mut by_tap) = (Aligned::<Line>::zeros(2 * OUTPUTS), Aligned::<Taps>::zeros(1));
        // Every picture's outputs have the background's in them, so the background's errors are the total of theirs.
        let ((own, total), by_tap, taps) = (errors.split_at_mut(OUTPUTS), &mut by_tap[0], &taps[0]);
        accelerated!(R, isa, {
            let (zero, mut first, cell_errors) = (R::splat(isa, 0.0), windows.len(), &mut cell_errors[..]);
            for &picture in shown.iter().rev() {
                let (windows, cells) = (pictures.windows_of(picture), pictures.cells_of(picture));
                first -= windows.len();
                for (index, window) in (first..).zip(windows) {
                    let pooled = pooled_at(window.position);
                    let (own, total) = (&mut own[pooled.clone()], &mut total[pooled]);
                    for lane in (0..12).step_by(R::LANES) {
                        let (error, choice) =
                            (R::load(isa, &feature_errors[index][lane..]), R::load(isa, &choices[index][lane..]));
                        for (corner, output) in CORNERS.into_iter().enumerate() {
                            let routed = R::select(choice.equals(zero.constant(corner as f64)), error, zero);
                            routed.store(&mut own[output][lane..]);
                            (R::load(isa, &total[output][lane..]) + routed).store(&mut total[output][lane..]);
                        }
                    }
                }
                let (errors, places) = (if picture == 0 { &*total } else { &*own }, &pictures.places[cells.clone()]);
                add_gradient::<R>(isa, errors, places, &changes[cells.clone()], by_tap);
                for (cell, &place) in cells.zip(places) {
                    let error = back_through::<R>(isa, place, errors, taps);
                    add::<f32>((), &error, &mut cell_errors[cell]);
                    if picture > 0 {
                        add::<f32>((), &error.map(|error| -error), &mut cell_errors[place as usize]);
                    }
                }
            }
        });
        let mut gradient = Aligned::zeros(FC1 - CONV2);
        for_each_tap(|index, tap, input, filter| gradient[index] = by_tap[tap][input][filter]);
        for errors in &*total {
            (0..LINE).for_each(|filter| gradient[CONV2_BIAS - CONV2 + filter] += errors[filter]);
        }
        gradient
    }
}

/// Adds what the `change` of the cell at `place` brings to the `outputs`.
#[inline(always)]
fn add_cell<R: Real<Float = f32>>(isa: R::Isa, place: u8, change: &Cell, taps: &Taps, outputs: &mut [Line]) {
    let outputs = &mut outputs[around(place)];
    for lane in (0..12).step_by(R::LANES) {
        for row in 0..4 {
            if !is_seen(place, row) {
                continue;
            }
            let (outputs, taps) = (&mut outputs[under(4 * row + 3)..][..4], &taps[4 * row..][..4]);
            // From 0, so that only the last addition waits for the cell before.
            let mut sums = [R::splat(isa, -0.0); 4];
            for input in 0..6 {
                for column in 0..4 {
                    sums[column] =
                        R::load(isa, &taps[column][input][lane..]).fma(R::splat(isa, change[input]), sums[column]);
                }
            }
            for column in 0..4 {
                let output = &mut outputs[3 - column][lane..];
                (R::load(isa, output) + sums[column]).store(output);
            }
        }
    }
}

/// Adds what the `changes` of the cells at these `places` owe to the outputs' `errors`.
#[inline(always)]
fn add_gradient<R: Real<Float = f32>>(
    isa: R::Isa,
    errors: &[Line],
    places: &[u8],
    changes: &[Cell],
    by_tap: &mut Taps,
) {
    let mut firsts = [0; CELLS * CELLS];
    firsts.iter_mut().zip(places).for_each(|(first, &place)| *first = around(place).start as u16);
    for lane in (0..12).step_by(R::LANES) {
        // Two taps at a time, since twelve sums fit the registers of every instruction set.
        for pair in 0..8 {
            let (stored, mut sums) = (&mut by_tap[2 * pair..][..2], [[R::splat(isa, 0.0); 6]; 2]);
            let errors = &errors[under(2 * pair + 1)..][..OUTPUTS - AROUND + 2];
            for tap in 0..2 {
                for input in 0..6 {
                    sums[tap][input] = R::load(isa, &stored[tap][input][lane..]);
                }
            }
            for (&first, change) in firsts.iter().zip(changes) {
                let errors = &errors[first as usize..first as usize + 2];
                let errors = [R::load(isa, &errors[1][lane..]), R::load(isa, &errors[0][lane..])];
                for input in 0..6 {
                    let change = R::splat(isa, change[input]);
                    (sums[0][input], sums[1][input]) =
                        (errors[0].fma(change, sums[0][input]), errors[1].fma(change, sums[1][input]));
                }
            }
            for tap in 0..2 {
                for input in 0..6 {
                    sums[tap][input].store(&mut stored[tap][input][lane..]);
                }
            }
        }
    }
}

/// The error of the cell at `place`, from the outputs' `errors`.
#[inline(always)]
fn back_through<R: Real<Float = f32>>(isa: R::Isa, place: u8, errors: &[Line], taps: &Taps) -> Cell {
    let (errors, mut sums) = (&errors[around(place)], [[R::splat(isa, 0.0); 6]; 2]);
    for lane in (0..12).step_by(R::LANES) {
        for row in 0..4 {
            if !is_seen(place, row) {
                continue;
            }
            let (errors, taps) = (&errors[under(4 * row + 3)..][..4], &taps[4 * row..][..4]);
            for column in 0..4 {
                let (error, sums) = (R::load(isa, &errors[3 - column][lane..]), &mut sums[column % 2]);
                for input in 0..6 {
                    sums[input] = R::load(isa, &taps[column][input][lane..]).fma(error, sums[input]);
                }
            }
        }
    }
    let mut by_input = [R::splat(isa, 0.0); LINE];
    for input in 0..6 {
        by_input[input] = sums[0][input] + sums[1][input];
    }
    *totals(by_input).first_chunk().expect("a cell is half a line")
}
