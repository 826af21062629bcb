//! The gamble that a criterion is applied to.

use crate::num::{Float, Real};

/// At least one outcome, the likeliest first. Probabilities are the same in every lane; worths are not.
pub(crate) trait Outcomes<R: Real> {
    fn count(&self) -> usize;
    fn probability(&self, index: usize) -> R::Float;
    fn worth(&self, index: usize) -> R;

    /// Σ p·term(x).
    #[inline(always)]
    fn expect(&self, mut term: impl FnMut(R) -> R) -> R {
        // Adding to −0 changes nothing, not even the sign of a zero, so the compiler drops it for a sure outcome.
        let mut sum = self.worth(0).constant(-0.0);
        for index in 0..self.count() {
            sum = term(self.worth(index)).fma(R::splat(sum.isa(), self.probability(index)), sum);
        }
        sum
    }
}

/// One outcome, with probability 1.
pub(crate) struct Sure<R>(pub R);

impl<R: Real> Outcomes<R> for Sure<R> {
    #[inline(always)]
    fn count(&self) -> usize {
        1
    }
    #[inline(always)]
    fn probability(&self, _: usize) -> R::Float {
        R::Float::from_f64(1.0)
    }
    #[inline(always)]
    fn worth(&self, _: usize) -> R {
        self.0
    }
}

/// A list of `(probability, worth)`.
#[cfg(test)]
impl<T: Float> Outcomes<T> for Vec<(T, T)> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }
    #[inline(always)]
    fn probability(&self, index: usize) -> T {
        self[index].0
    }
    #[inline(always)]
    fn worth(&self, index: usize) -> T {
        self[index].1
    }
}
