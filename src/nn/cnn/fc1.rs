//! The dense layer 432 → 216, a position at a time, with its units in the lanes. It is linear, so a picture's row is
//! the background's plus what its own windows change.

use super::{FC1, FC1_BIAS, LINE, Line, POSITIONS, Stem, WIDTH, totals};
use crate::nn::dense::sum_rows;
use crate::num::{Aligned, Real};

type Row = [f32; WIDTH];
/// The weights of one position, by channel.
type Slab = [Row; 12];

/// `row += Σ features[channel]·weights[channel]`, for the lanes from `at` on.
#[inline(always)]
fn add_products<R: Real<Float = f32>>(isa: R::Isa, weights: &[R; 12], features: &Line, row: &mut Row, at: usize) {
    let mut sum = R::load(isa, &row[at..]);
    for channel in 0..12 {
        sum = weights[channel].fma(R::splat(isa, features[channel]), sum);
    }
    sum.store(&mut row[at..]);
}

/// `Σ slab[channel]·errors`, for each channel.
#[inline(always)]
fn back_through<R: Real<Float = f32>>(isa: R::Isa, slab: &Slab, errors: &Row) -> Line {
    let mut sums = [R::splat(isa, 0.0); LINE];
    for at in (0..WIDTH).step_by(R::LANES) {
        let error = R::load(isa, &errors[at..]);
        for channel in 0..12 {
            sums[channel] = R::load(isa, &slab[channel][at..]).fma(error, sums[channel]);
        }
    }
    totals(sums)
}

impl Stem<'_> {
    /// Makes each picture's features their difference from the background's, and sets its row of `hidden`.
    pub(super) fn fc1_forward<R: Real<Float = f32>>(
        &mut self,
        isa: R::Isa,
        weights: &[f32],
        renew: bool,
        hidden: &mut [Row],
    ) {
        let slabs: &[Slab] = bytemuck::cast_slice(&weights[FC1..FC1_BIAS]);
        let (base, features): (&mut Row, _) =
            (&mut bytemuck::cast_slice_mut(&mut self.base)[0], &mut self.features[..]);
        accelerated!(R, isa, {
            hidden.fill([0.0; WIDTH]);
            if renew {
                base.copy_from_slice(&weights[FC1_BIAS..][..WIDTH]);
            }
            for (position, own) in self.by_position.iter().enumerate().filter(|(_, own)| renew || !own.is_empty()) {
                let background = features[position];
                for &(window, _) in own {
                    let features = &mut features[window as usize];
                    (0..LINE).for_each(|channel| features[channel] -= background[channel]);
                }
                for at in (0..WIDTH).step_by(R::LANES) {
                    let mut weights = [R::splat(isa, 0.0); 12];
                    for channel in 0..12 {
                        weights[channel] = R::load(isa, &slabs[position][channel][at..]);
                    }
                    if renew {
                        add_products(isa, &weights, &background, base, at);
                    }
                    for &(window, place) in own {
                        add_products(isa, &weights, &features[window as usize], &mut hidden[place as usize], at);
                    }
                }
            }
            for row in hidden {
                crate::nn::dense::add::<R>(isa, base, row);
            }
        });
    }

    /// Sets the features' errors, and applies the gradient of each position's weights, and then of the biases.
    pub(super) fn fc1_backward<R: Real<Float = f32>, One: Real<Float = f32, Isa = R::Isa>>(
        &mut self,
        isa: R::Isa,
        weights: &mut [f32],
        errors: &[Row],
        apply: &mut impl FnMut(&mut [f32], usize, &[f32]),
    ) {
        // Every row has the background's in it, so the background's error is the sum of theirs.
        let (mut base_error, mut gradient) = (Aligned::<Row>::zeros(1), Aligned::<Slab>::zeros(1));
        let (base_error, gradient) = (&mut base_error[0], &mut gradient[0]);
        accelerated!(R, isa, { sum_rows::<R>(isa, errors.as_flattened(), base_error) });
        self.feature_errors.resize(self.windows.len());
        let (features, feature_errors) = (&self.features[..], &mut self.feature_errors[..]);
        for position in 0..POSITIONS {
            let (first, own) = (FC1 + position * 12 * WIDTH, &self.by_position[position]);
            let slab: &Slab = &bytemuck::cast_slice(&weights[first..][..12 * WIDTH])[0];
            accelerated!(R, isa, {
                let mut background_error = back_through::<One>(isa, slab, base_error);
                for &(window, place) in own {
                    let error = back_through::<One>(isa, slab, &errors[place as usize]);
                    (0..LINE).for_each(|channel| background_error[channel] -= error[channel]);
                    feature_errors[window as usize] = error;
                }
                feature_errors[position] = background_error;

                for at in (0..WIDTH).step_by(R::LANES) {
                    let mut sums = [R::load(isa, &base_error[at..]); 12];
                    for channel in 0..12 {
                        sums[channel] = sums[channel] * R::splat(isa, features[position][channel]);
                    }
                    for &(window, place) in own {
                        let (features, error) =
                            (&features[window as usize], R::load(isa, &errors[place as usize][at..]));
                        for channel in 0..12 {
                            sums[channel] = R::splat(isa, features[channel]).fma(error, sums[channel]);
                        }
                    }
                    for channel in 0..12 {
                        sums[channel].store(&mut gradient[channel][at..]);
                    }
                }
            });
            apply(weights, first, gradient.as_flattened());
        }
        apply(weights, FC1_BIAS, base_error);
    }
}
