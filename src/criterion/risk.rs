//! A run's parameters, in the form that the formulas use.

use crate::num::elementary::exp;
use crate::num::{Float, Real, device_struct};

device_struct! {
    /// Each field holds one number for each run in `T`.
    struct Risk<T> {
        lambda: T,
        /// 1/λ, and 0 at λ = 0.
        inverse: T,
        alpha: T,
        /// 1 − α.
        keep: T,
        /// The truncated utility is exponential on ± this.
        reach: T,
        /// The slope of e^(λx) outside, as the truncation continues it.
        slope: T,
        /// e^(λx) at the two ends: the smaller, then the larger.
        low: T,
        high: T,
    }
}

impl<T: Float> Risk<T> {
    /// `value_bound` is the largest |value| that the model allows: max |reward| / (1 − γ).
    pub fn new(lambda: f64, alpha: f64, value_bound: f64) -> Self {
        // Both λ and 1/λ have to be normal numbers.
        let largest = 1.0 / T::SMALLEST_NORMAL;
        let lambda = if lambda.abs() < T::SMALLEST_NORMAL { 0.0 } else { lambda.clamp(-largest, largest) };
        let inverse = T::from_f64(if lambda == 0.0 { 0.0 } else { 1.0 / lambda });
        let (lambda, reach) = (T::from_f64(lambda), T::from_f64(2.0 * value_bound));
        let (low, high) = T::accelerated(
            (),
            #[inline(always)]
            || (exp(-lambda.magnitude() * reach), exp(lambda.magnitude() * reach)),
        );
        let (alpha, keep) = (T::from_f64(alpha), T::from_f64(1.0 - alpha));
        Self { lambda, inverse, alpha, keep, reach, slope: lambda * low, low, high }
    }
}

impl<R: Real> Risk<R> {
    pub fn zeros(isa: R::Isa) -> Self {
        let zero = R::splat(isa, Default::default());
        Self { lambda: zero, inverse: zero, alpha: zero, keep: zero, reach: zero, slope: zero, low: zero, high: zero }
    }

    pub fn set_lane(&mut self, lane: usize, run: &Risk<R::Float>) {
        macro_rules! copy {
            ($($field:ident)*) => {
                let Risk { $($field),* } = *run;
                $(self.$field.set_lane(lane, $field);)*
            };
        }
        copy!(lambda inverse alpha keep reach slope low high);
    }

    /// Every criterion that takes λ is neutral where it is 0.
    #[inline(always)]
    pub fn is_neutral(&self) -> R::Mask {
        self.lambda.equals(self.lambda.constant(0.0))
    }
}
