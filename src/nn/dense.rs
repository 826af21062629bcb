//! The dense layers after the stem. Each takes the ReLU of the layer before, which holds a row for each state.
//!
//! The inner loops index by hand: the compiler does not always inline a `zip` of chunks, which then divides each time.

use super::Dense;
use crate::num::Real;

impl Dense {
    pub(super) fn forward<R: Real<Float = f32>>(
        &self,
        isa: R::Isa,
        weights: &[f32],
        before: &[f32],
        after: &mut [f32],
    ) {
        let (rows, biases) = (&weights[self.first..self.biases()], &weights[self.biases()..self.end()]);
        accelerated!(R, isa, {
            let zero = R::splat(isa, 0.0);
            for (input, output) in before.chunks_exact(self.inputs).zip(after.chunks_exact_mut(self.width())) {
                for (group, rows) in rows.chunks_exact(4 * self.inputs).enumerate() {
                    let mut sums = [zero; 4];
                    for at in (0..self.inputs).step_by(R::LANES) {
                        let active = R::load(isa, &input[at..]).at_least(zero);
                        for row in 0..4 {
                            sums[row] = R::load(isa, &rows[row * self.inputs + at..]).fma(active, sums[row]);
                        }
                    }
                    for row in 0..4 {
                        output[4 * group + row] = sums[row].total() + biases[4 * group + row];
                    }
                }
            }
        });
    }

    /// From the `errors` of this layer's outputs, sets the `gradient` of its weights and biases, and replaces the
    /// layer `before` by its own errors.
    pub(super) fn backward<R: Real<Float = f32>>(
        &self,
        isa: R::Isa,
        weights: &[f32],
        errors: &[f32],
        before: &mut [f32],
        gradient: &mut [f32],
    ) {
        let (rows, width) = (&weights[self.first..self.biases()], self.width());
        let ((by_row, by_bias), places) = (gradient.split_at_mut(rows.len()), errors.len() / width);
        accelerated!(R, isa, {
            let zero = R::splat(isa, 0.0);
            sum_rows::<R>(isa, errors, by_bias);
            for at in (0..self.inputs).step_by(R::LANES) {
                for group in (0..self.rows()).step_by(4) {
                    let mut sums = [zero; 4];
                    for place in 0..places {
                        let active = R::load(isa, &before[place * self.inputs + at..]).at_least(zero);
                        let error = &errors[place * width + group..][..4];
                        for row in 0..4 {
                            sums[row] = R::splat(isa, error[row]).fma(active, sums[row]);
                        }
                    }
                    for row in 0..4 {
                        sums[row].store(&mut by_row[(group + row) * self.inputs + at..]);
                    }
                }
            }
            for (input, error) in before.chunks_exact_mut(self.inputs).zip(errors.chunks_exact(width)) {
                for at in (0..self.inputs).step_by(R::LANES) {
                    let mut sums = [zero; 4];
                    for group in (0..self.rows()).step_by(4) {
                        let (rows, error) = (&rows[group * self.inputs..], &error[group..][..4]);
                        for row in 0..4 {
                            sums[row] =
                                R::load(isa, &rows[row * self.inputs + at..]).fma(R::splat(isa, error[row]), sums[row]);
                        }
                    }
                    let passes = zero.below(R::load(isa, &input[at..]));
                    R::select(passes, (sums[0] + sums[1]) + (sums[2] + sums[3]), zero).store(&mut input[at..]);
                }
            }
        });
    }
}

/// Sets `sum` to the sum of `rows`, which are as long as it is.
#[inline(always)]
pub(super) fn sum_rows<R: Real<Float = f32>>(isa: R::Isa, rows: &[f32], sum: &mut [f32]) {
    sum.fill(0.0);
    for row in rows.chunks_exact(sum.len()) {
        add::<R>(isa, row, sum);
    }
}

#[inline(always)]
pub(super) fn add<R: Real<Float = f32>>(isa: R::Isa, row: &[f32], sum: &mut [f32]) {
    let row = &row[..sum.len()];
    for at in (0..sum.len() / R::LANES).map(|part| part * R::LANES) {
        (R::load(isa, &row[at..]) + R::load(isa, &sum[at..])).store(&mut sum[at..]);
    }
}
