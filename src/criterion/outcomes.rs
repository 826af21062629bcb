//! The gamble that a criterion is applied to.

use crate::num::{Float, Real};

/// A gamble, which has at least one outcome and lists the likeliest first.
///
/// An outcome's *worth* is the amount that it pays, such as r + γ·V(next). Worths differ between lanes, and
/// probabilities do not.
pub(crate) trait Outcomes<R: Real> {
    fn count(&self) -> usize;
    fn probability(&self, index: usize) -> R::Float;
    fn worth(&self, index: usize) -> R;

    /// The probability, copied to every lane.
    #[inline(always)]
    fn chance(&self, index: usize) -> R {
        R::splat(self.worth(index).isa(), self.probability(index))
    }

    /// The worst and the best worth.
    #[inline(always)]
    fn extremes(&self) -> (R, R) {
        let (mut worst, mut best) = (self.worth(0), self.worth(0));
        for index in 1..self.count() {
            let worth = self.worth(index);
            (worst, best) = (worst.at_most(worth), best.at_least(worth));
        }
        (worst, best)
    }

    /// Returns `(worst, span, scale)` such that (x − worst)·scale lies in [0, 1], where it can be squared safely.
    #[inline(always)]
    fn unit_scale(&self) -> (R, R, R) {
        let (worst, best) = self.extremes();
        let span = (best - worst).at_least(worst.constant(R::Float::SMALLEST_NORMAL));
        (worst, span, span.constant(1.0) / span)
    }

    /// The expectation Σ p·term(x).
    #[inline(always)]
    fn expect(&self, mut term: impl FnMut(R) -> R) -> R {
        // Adding to −0 changes nothing, not even the sign of a zero, so the compiler drops it for a sure outcome.
        let mut sum = self.worth(0).constant(-0.0);
        for index in 0..self.count() {
            sum = term(self.worth(index)).fma(self.chance(index), sum);
        }
        sum
    }
}

/// One outcome, with probability 1.
pub(crate) struct Certain<R>(pub R);

impl<R: Real> Outcomes<R> for Certain<R> {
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
