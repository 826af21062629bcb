//! Adam (Kingma and Ba, 2015), in PyTorch's form.

use crate::num::{Aligned, Mask, Real};

pub(crate) const BETA_1: f64 = 0.9;
pub(crate) const BETA_2: f64 = 0.999;
pub(crate) const EPSILON: f64 = 1e-7;
/// A moment below this is taken as 0. It could move no weight, and on its way to 0 it would pass through the subnormal
/// numbers, which many processors are very slow at.
pub(crate) const NEGLIGIBLE: f64 = 1e-30;

pub(super) struct Adam {
    rate: f64,
    mean: Aligned<f32>,
    square: Aligned<f32>,
    /// β₁ᵗ and β₂ᵗ.
    decayed: (f64, f64),
    pub overflowed: bool,
}

impl Adam {
    pub fn new(weights: usize, rate: f64) -> Self {
        Self {
            rate,
            mean: Aligned::zeros(weights),
            square: Aligned::zeros(weights),
            decayed: (1.0, 1.0),
            overflowed: false,
        }
    }

    pub fn begin_step(&mut self) {
        self.decayed = (self.decayed.0 * BETA_1, self.decayed.1 * BETA_2);
    }

    /// Moves the `weights` that start at `first` against their `gradient`. A step does so once for every weight.
    pub fn apply<R: Real<Float = f32>>(&mut self, isa: R::Isa, first: usize, weights: &mut [f32], gradient: &[f32]) {
        // Both bias corrections are folded into two constants.
        let root = (1.0 - self.decayed.1).sqrt();
        let (step, floor) = (-self.rate * root / (1.0 - self.decayed.0), EPSILON * root);
        let (means, squares) = (&mut self.mean[first..][..weights.len()], &mut self.square[first..][..weights.len()]);
        self.overflowed |= accelerated!(R, isa, {
            let zero = R::splat(isa, 0.0);
            let mut poison = zero;
            for part in 0..weights.len() / R::LANES {
                let own = part * R::LANES..(part + 1) * R::LANES;
                let (weight, gradient) = (&mut weights[own.clone()], R::load(isa, &gradient[own.clone()]));
                let (means, squares) = (&mut means[own.clone()], &mut squares[own]);
                let mean = R::load(isa, means).fma(zero.constant(BETA_1), gradient * zero.constant(1.0 - BETA_1));
                let square =
                    R::load(isa, squares).fma(zero.constant(BETA_2), gradient * gradient * zero.constant(1.0 - BETA_2));
                R::select(mean.magnitude().below(zero.constant(NEGLIGIBLE)), zero, mean).store(means);
                R::select(square.below(zero.constant(NEGLIGIBLE)), zero, square).store(squares);
                let moved =
                    (mean / (square.root() + zero.constant(floor))).fma(zero.constant(step), R::load(isa, weight));
                moved.store(weight);
                poison = (square + moved).fma(zero, poison);
            }
            (!poison.finite()).any()
        });
    }
}
