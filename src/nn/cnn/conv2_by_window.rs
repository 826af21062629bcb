//! The second convolution, for pictures that differ in most of what their windows see.
//!
//! Going forward, the lanes are its filters. Going backward, they are the inputs of the one
//! place in four that each filter's pool took.

use super::{CONV2, CONV2_BIAS, Cell, FC1, LINE, POSITIONS, Stem, pool};
use crate::nn::dense::add;
use crate::num::{Aligned, Mask, Real, set_bits};

/// The cells of a window, side by side.
type Seen = [Cell; 25];
/// A filter's weights, or what it sees: 4 rows of 4 cells.
type Taps = [[f32; 32]; 4];
/// Where each of a pool's four inputs starts in a window.
const CORNERS: [usize; 4] = [0, 1, 5, 6];
/// The windows whose cells are gathered at a time, to stay in the first cache.
const CHUNK: usize = 16;

impl Stem<'_> {
    #[inline(always)]
    fn gather(&self, window: u32, seen: &mut Seen) {
        let cells = &self.cells[..];
        for (seen, &cell) in seen.iter_mut().zip(&self.pictures.windows[window as usize].cells) {
            *seen = cells[cell as usize];
        }
    }

    /// Computes the pass's windows but for the background's unless it is to `renew` them.
    pub(super) fn forward_by_window<R: Real<Float = f32>>(&mut self, isa: R::Isa, weights: &[f32], renew: bool) {
        // Windows go in pairs, for eight independent sums. An odd one out is paired with itself.
        let count = self.windows.len();
        accelerated!(R, isa, {
            let (mut seen, taps) = ([[[0.0; 8]; 25]; 2], &self.taps[0]);
            for first in (if renew { 0 } else { POSITIONS }..count).step_by(2) {
                self.gather(self.windows[first], &mut seen[0]);
                self.gather(self.windows[(first + 1).min(count - 1)], &mut seen[1]);
                for lane in (0..12).step_by(R::LANES) {
                    let mut sums = [[R::splat(isa, 0.0); 4]; 2];
                    for input in 0..6 {
                        // Written out, so that each cell is broadcast once for the up to four sums that it is in.
                        macro_rules! add_cells {
                            ($($cell:literal)*) => {$(
                                let values = [R::splat(isa, seen[0][$cell][input]), R::splat(isa, seen[1][$cell][input])];
                                for corner in 0..4 {
                                    let (y, x) = (($cell / 5usize).wrapping_sub(corner / 2), ($cell % 5usize).wrapping_sub(corner % 2));
                                    if y < 4 && x < 4 {
                                        let weight = R::load(isa, &taps[y * 4 + x][input][lane..]);
                                        sums[0][corner] = values[0].fma(weight, sums[0][corner]);
                                        sums[1][corner] = values[1].fma(weight, sums[1][corner]);
                                    }
                                }
                            )*};
                        }
                        add_cells!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
                    }
                    for which in 0..2 {
                        let (value, choice) = pool(sums[which], R::load(isa, &weights[CONV2_BIAS + lane..]));
                        value.store(&mut self.features[first + which][lane..]);
                        choice.store(&mut self.choices[first + which][lane..]);
                    }
                }
            }
        });
    }

    /// The gradient of its weights and biases. It adds to the cells' errors.
    pub(super) fn backward_by_window<R: Real<Float = f32>>(&mut self, isa: R::Isa, weights: &[f32]) -> Aligned<f32> {
        let filters: &[Taps; 12] = bytemuck::from_bytes(bytemuck::cast_slice(&weights[CONV2..CONV2_BIAS]));
        let (mut gradient, mut seen) = (Aligned::zeros(FC1 - CONV2), Aligned::<Seen>::zeros(CHUNK));
        let (by_tap, by_bias) = gradient.split_at_mut(CONV2_BIAS - CONV2);
        let (by_tap, seen): (&mut [Taps], _) = (bytemuck::cast_slice_mut(by_tap), &mut seen[..CHUNK]);
        let mut routed = Aligned::<[Taps; 4]>::zeros(1);
        let routed = &mut routed[0];
        accelerated!(R, isa, {
            for first in (0..self.windows.len()).step_by(CHUNK) {
                let count = CHUNK.min(self.windows.len() - first);
                // For each filter, the windows where it passed the ReLU: where its taps start in `seen`, and its error.
                let (mut passed, mut passes) = ([[(0, 0.0); CHUNK]; 12], [0; 12]);
                for index in 0..count {
                    let window = self.windows[first + index];
                    self.gather(window, &mut seen[index]);
                    let (errors, choices) = (&self.feature_errors[first + index], &self.choices[first + index]);
                    for (corner, routed) in routed.iter_mut().enumerate() {
                        let mut took = 0;
                        for lane in (0..12).step_by(R::LANES) {
                            took |= R::load(isa, &choices[lane..]).equals(R::splat(isa, corner as f32)).bits() << lane;
                        }
                        for lane in (0..LINE).step_by(R::LANES) {
                            let mut sums = [R::splat(isa, 0.0); 8];
                            for filter in set_bits(took & 0xFFF).map(|filter| filter.min(11)) {
                                let (taps, error) = (filters[filter].as_flattened(), errors[filter]);
                                for part in 0..8 {
                                    sums[part] =
                                        R::load(isa, &taps[part * LINE + lane..]).fma(R::splat(isa, error), sums[part]);
                                }
                                if lane == 0 {
                                    passed[filter][passes[filter] % CHUNK] =
                                        (8 * (25 * index + CORNERS[corner]), error);
                                    passes[filter] += 1;
                                }
                            }
                            for part in 0..8 {
                                sums[part].store(&mut routed.as_flattened_mut()[part * LINE + lane..]);
                            }
                        }
                    }
                    spread(routed, &self.pictures.windows[window as usize].cells, &mut self.cell_errors);
                }

                let seen = seen.as_flattened().as_flattened();
                for filter in 0..12 {
                    let passed = &passed[filter][..passes[filter]];
                    by_bias[filter] += passed.iter().map(|pass| pass.1).sum::<f32>();
                    for lane in (0..LINE).step_by(R::LANES) {
                        let mut sums = [R::splat(isa, 0.0); 8];
                        for &(start, error) in passed {
                            let (taps, error) = (&seen[start..][..3 * 40 + 32], R::splat(isa, error));
                            for part in 0..8 {
                                sums[part] = R::load(isa, &taps[part / 2 * 40 + part % 2 * LINE + lane..])
                                    .fma(error, sums[part]);
                            }
                        }
                        for part in 0..8 {
                            let stored = &mut by_tap[filter][part / 2][part % 2 * LINE + lane..];
                            (R::load(isa, stored) + sums[part]).store(stored);
                        }
                    }
                }
            }
        });
        gradient
    }
}

/// Adds the errors at the taps of each of a pool's inputs to the `cells` under them.
#[inline(always)]
fn spread(routed: &[Taps; 4], cells: &[u32; 25], errors: &mut [Cell]) {
    macro_rules! spread_to {
        ($($cell:literal)*) => {$(
            let stored = &mut errors[cells[$cell] as usize];
            let mut sum = *stored;
            for corner in 0..4 {
                let (y, x) = (($cell / 5usize).wrapping_sub(corner / 2), ($cell % 5usize).wrapping_sub(corner % 2));
                if y < 4 && x < 4 {
                    add::<f32>((), &routed[corner][y][8 * x..][..8], &mut sum);
                }
            }
            *stored = sum;
        )*};
    }
    spread_to!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
}
