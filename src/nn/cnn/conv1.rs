//! The first convolution, with a cell in each lane.

use std::ops::Range;

use super::{CONV1, CONV1_BIAS, CONV2, LINE, Line, PATCH, Stem, pool};
use crate::num::{Aligned, Real};

/// Where each of a pool's four inputs starts in the patch.
const CORNERS: [usize; 4] = [0, 3, 3 * PATCH, 3 * PATCH + 3];

impl Stem<'_> {
    pub(super) fn conv1_forward<R: Real<Float = f32>>(&mut self, isa: R::Isa, weights: &[f32], blocks: Range<usize>) {
        let taps: &[[[f32; 6]; 7]; 7] = bytemuck::from_bytes(bytemuck::cast_slice(&weights[CONV1..][..49 * 6]));
        let biases = &weights[CONV1_BIAS..][..6];
        accelerated!(R, isa, {
            for block in blocks {
                if std::mem::replace(&mut self.fresh[block], true) {
                    continue;
                }
                let (patches, mut pooled) = (&self.pictures.patches[block], [[0.0; LINE]; 6]);
                for lane in (0..LINE).step_by(R::LANES) {
                    // Half a pool at a time, since twelve sums fit the registers of every instruction set.
                    let upper = half_pool::<R>(isa, &patches[CORNERS[0]..], lane, taps);
                    let lower = half_pool::<R>(isa, &patches[CORNERS[2]..], lane, taps);
                    for filter in 0..6 {
                        let inputs = [upper[0][filter], upper[1][filter], lower[0][filter], lower[1][filter]];
                        let (value, choice) = pool(inputs, R::splat(isa, biases[filter]));
                        value.store(&mut pooled[filter][lane..]);
                        choice.store(&mut self.cell_choices[block][filter][lane..]);
                    }
                }
                for (lane, cell) in self.cells[block * LINE..][..LINE].iter_mut().enumerate() {
                    (0..6).for_each(|filter| cell[filter] = pooled[filter][lane]);
                }
            }
        });
    }

    /// The gradient of its weights and biases. It leaves the cells' errors at 0.
    pub(super) fn conv1_backward<R: Real<Float = f32>>(&mut self, isa: R::Isa) -> [f32; CONV2] {
        // Each lane sums over its own cells, and the lanes are added up only at the end. The last row is the biases'.
        let mut sums = Aligned::<[Line; 6]>::zeros(50);
        let (sums, mut gradient) = (&mut sums[..50], [0.0; CONV2]);
        accelerated!(R, isa, {
            let zero = R::splat(isa, 0.0);
            for block in (0..self.fresh.len()).filter(|&block| self.fresh[block]) {
                let (patches, mut errors) = (&self.pictures.patches[block], [[0.0; LINE]; 6]);
                for (lane, cell) in self.cell_errors[block * LINE..][..LINE].iter_mut().enumerate() {
                    (0..6).for_each(|filter| errors[filter][lane] = cell[filter]);
                    *cell = [0.0; 8];
                }
                for lane in (0..LINE).step_by(R::LANES) {
                    // Each filter's error goes to one of a pool's two rows, and it takes the left or the right pixel.
                    let (mut routed, mut is_right) = ([[zero; 2]; 6], [zero.below(zero); 6]);
                    for filter in 0..6 {
                        let (error, choice) = (
                            R::load(isa, &errors[filter][lane..]),
                            R::load(isa, &self.cell_choices[block][filter][lane..]),
                        );
                        let error = R::select(choice.below(zero.constant(4.0)), error, zero);
                        let is_upper = choice.below(zero.constant(2.0));
                        routed[filter] = [R::select(is_upper, error, zero), R::select(is_upper, zero, error)];
                        is_right[filter] = choice.equals(zero.constant(1.0)) | choice.equals(zero.constant(3.0));
                        let bias = &mut sums[49][filter][lane..];
                        (R::load(isa, bias) + error).store(bias);
                    }
                    for y in 0..7 {
                        for x in 0..7 {
                            let mut pixels = [zero; 4];
                            for input in 0..4 {
                                pixels[input] = R::load(isa, &patches[CORNERS[input] + y * PATCH + x][lane..]);
                            }
                            for filter in 0..6 {
                                let stored = &mut sums[y * 7 + x][filter][lane..];
                                let mut sum = R::load(isa, stored);
                                for row in 0..2 {
                                    let pixel = R::select(is_right[filter], pixels[2 * row + 1], pixels[2 * row]);
                                    sum = routed[filter][row].fma(pixel, sum);
                                }
                                sum.store(stored);
                            }
                        }
                    }
                }
            }
            for (index, lanes) in sums.as_flattened().iter().enumerate() {
                let place = if index < 49 * 6 { CONV1 + index } else { CONV1_BIAS + index % 6 };
                for lanes in lanes.chunks_exact(R::LANES) {
                    gradient[place] += R::load(isa, lanes).total();
                }
            }
        });
        gradient
    }
}

/// Each filter at the two inputs of a pool that start at `pixels[0]` and `pixels[3]`.
#[inline(always)]
fn half_pool<R: Real<Float = f32>>(
    isa: R::Isa,
    pixels: &[Line],
    lane: usize,
    taps: &[[[f32; 6]; 7]; 7],
) -> [[R; 6]; 2] {
    let (mut sums, pixels) = ([[R::splat(isa, 0.0); 6]; 2], &pixels[..7 * PATCH]);
    for y in 0..7 {
        for x in 0..7 {
            let (left, right) =
                (R::load(isa, &pixels[y * PATCH + x][lane..]), R::load(isa, &pixels[y * PATCH + x + 3][lane..]));
            for filter in 0..6 {
                let weight = R::splat(isa, taps[y][x][filter]);
                (sums[0][filter], sums[1][filter]) =
                    (left.fma(weight, sums[0][filter]), right.fma(weight, sums[1][filter]));
            }
        }
    }
    sums
}
