//! The second convolution, with its filters in the lanes. It is linear, so a picture's outputs are the background's plus
//! what its own cells change, and the work goes by those cells.

use std::ops::Range;

use super::{CELLS, CONV2, CONV2_BIAS, Cell, FC1, LINE, Line, POSITIONS, Stem, WINDOWS, pool};
use crate::num::{Aligned, Real};

/// The outputs have a border, so that every cell has one under each of its taps.
const SIDE: usize = CELLS + 3;
pub(super) const OUTPUTS: usize = SIDE * SIDE;
/// Where each of a pool's four inputs is, from the first.
const CORNERS: [usize; 4] = [0, 1, SIDE, SIDE + 1];

/// By tap and input channel.
pub(super) type Taps = [[Line; 6]; 16];

/// The outputs whose `CORNERS` the pool at a window's `position` takes.
#[inline(always)]
fn pooled_at(position: u32) -> Range<usize> {
    let first = (position as usize / WINDOWS * 2 + 3) * SIDE + position as usize % WINDOWS * 2 + 3;
    first..first + SIDE + 2
}

/// The outputs that see the cell at a `place` of the picture, among which [`under`] finds that of a tap.
#[inline(always)]
fn around(place: u8) -> Range<usize> {
    let first = place as usize / CELLS * SIDE + place as usize % CELLS;
    first..first + 3 * SIDE + 4
}

#[inline(always)]
const fn under(tap: usize) -> usize {
    (3 - tap / 4) * SIDE + 3 - tap % 4
}

/// Passes each weight's index from `CONV2` on, with its tap, input channel and filter.
fn for_each_weight(mut take: impl FnMut(usize, usize, usize, usize)) {
    for filter in 0..12 {
        (0..16).for_each(|tap| (0..6).for_each(|input| take((filter * 16 + tap) * 8 + input, tap, input, filter)));
    }
}

impl Stem<'_> {
    /// Computes the pass's windows, but for the background's unless it is to `renew` them.
    pub(super) fn conv2_forward<R: Real<Float = f32>>(&mut self, isa: R::Isa, weights: &[f32], renew: bool) {
        let Self { pictures, shown, cells, changes, taps, background_outputs, outputs, features, choices, .. } = self;
        let (taps, cells, changes) = (&mut taps[0], &cells[..], &mut changes[..]);
        let count = shown.iter().map(|&picture| pictures.windows_of(picture).len()).sum();
        features.resize(count);
        choices.resize(count);
        if renew {
            for_each_weight(|index, tap, input, filter| taps[tap][input][filter] = weights[CONV2 + index]);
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
                    add_cell::<R>(isa, &change, taps, &mut outputs[around(place)]);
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
    pub(super) fn conv2_backward<R: Real<Float = f32>>(&mut self, isa: R::Isa) -> Aligned<f32> {
        let Self { pictures, shown, changes, taps, choices, feature_errors, cell_errors, .. } = self;
        let (mut errors, mut by_tap) = (Aligned::<Line>::zeros(2 * OUTPUTS), Aligned::<Taps>::zeros(1));
        // Every picture's outputs have the background's in them, so the background's errors are the total of theirs.
        let ((own, total), by_tap, taps) = (errors.split_at_mut(OUTPUTS), &mut by_tap[0], &taps[0]);
        accelerated!(R, isa, {
            let (zero, mut first) = (R::splat(isa, 0.0), choices.len());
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
                    let error = back_through::<R>(isa, &errors[around(place)], taps);
                    (0..8).for_each(|input| cell_errors[cell][input] += error[input]);
                    if picture > 0 {
                        (0..8).for_each(|input| cell_errors[place as usize][input] -= error[input]);
                    }
                }
            }
        });
        let mut gradient = Aligned::zeros(FC1 - CONV2);
        for_each_weight(|index, tap, input, filter| gradient[index] = by_tap[tap][input][filter]);
        for errors in &*total {
            (0..LINE).for_each(|filter| gradient[CONV2_BIAS - CONV2 + filter] += errors[filter]);
        }
        gradient
    }
}

/// Adds what a cell's `change` brings to the `outputs` [`around`] it.
#[inline(always)]
fn add_cell<R: Real<Float = f32>>(isa: R::Isa, change: &Cell, taps: &Taps, outputs: &mut [Line]) {
    for lane in (0..12).step_by(R::LANES) {
        for row in 0..4 {
            let (outputs, taps) = (&mut outputs[under(4 * row + 3)..][..4], &taps[4 * row..][..4]);
            for column in 0..4 {
                let mut sum = R::load(isa, &outputs[3 - column][lane..]);
                for input in 0..6 {
                    sum = R::load(isa, &taps[column][input][lane..]).fma(R::splat(isa, change[input]), sum);
                }
                sum.store(&mut outputs[3 - column][lane..]);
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
    for lane in (0..12).step_by(R::LANES) {
        // Two taps at a time, since twelve sums fit the registers of every instruction set.
        for pair in 0..8 {
            let (stored, mut sums) = (&mut by_tap[2 * pair..][..2], [[R::splat(isa, 0.0); 6]; 2]);
            for (&place, change) in places.iter().zip(changes) {
                let errors = &errors[around(place).start + under(2 * pair + 1)..][..2];
                let errors = [R::load(isa, &errors[1][lane..]), R::load(isa, &errors[0][lane..])];
                for input in 0..6 {
                    let change = R::splat(isa, change[input]);
                    (sums[0][input], sums[1][input]) =
                        (errors[0].fma(change, sums[0][input]), errors[1].fma(change, sums[1][input]));
                }
            }
            for tap in 0..2 {
                for input in 0..6 {
                    let stored = &mut stored[tap][input][lane..];
                    (R::load(isa, stored) + sums[tap][input]).store(stored);
                }
            }
        }
    }
}

/// The error of a cell, from those of the outputs [`around`] it.
#[inline(always)]
fn back_through<R: Real<Float = f32>>(isa: R::Isa, errors: &[Line], taps: &Taps) -> Cell {
    let (mut sums, mut cell) = ([[R::splat(isa, 0.0); 6]; 2], [0.0; 8]);
    for lane in (0..12).step_by(R::LANES) {
        for pair in 0..8 {
            for half in 0..2 {
                let error = R::load(isa, &errors[under(2 * pair + half)][lane..]);
                for input in 0..6 {
                    sums[half][input] =
                        R::load(isa, &taps[2 * pair + half][input][lane..]).fma(error, sums[half][input]);
                }
            }
        }
    }
    for input in 0..6 {
        cell[input] = (sums[0][input] + sums[1][input]).total();
    }
    cell
}
