//! The exponential utility U(x) = sign(λ)·e^(λx) of `eeu` and `etd`, and the record of its overflows and underflows.
//!
//! The formulas work with sign(λ)·U, which rounds exactly as U does.

use super::{Risk, Utility};
use crate::num::elementary::{exp, log};
use crate::num::{Precision, Real};

/// Records the smallest and the largest |utility| computed so far. An infinite `largest` means an overflow.
pub(crate) struct UtilityMonitor<R: Real> {
    pub precision: Precision,
    /// The utility that the caller supplied for `shortfall`.
    pub supplied: Utility,
    pub largest: R,
    pub smallest: R,
    /// The lanes in which a utility was 0 where its inverse was needed.
    pub vanished: R::Mask,
    /// Whether an inverse has been computed. A tiny utility counts as an underflow only then.
    inverted: bool,
}

impl<R: Real> UtilityMonitor<R> {
    #[inline(always)]
    pub fn new(isa: R::Isa, precision: Precision, supplied: Utility) -> Self {
        let zero = R::splat(isa, Default::default());
        Self {
            precision,
            supplied,
            largest: zero,
            smallest: zero.constant(f64::INFINITY),
            vanished: zero.below(zero),
            inverted: false,
        }
    }

    /// Rounds a utility to the run's precision, and records it.
    #[inline(always)]
    pub(super) fn observe(&mut self, utility: R) -> R {
        let utility = self.precision.stored(utility);
        self.largest = self.largest.at_least(utility.magnitude());
        self.smallest = self.smallest.at_most(utility.magnitude());
        utility
    }

    #[inline(always)]
    pub fn underflowed(&self) -> R::Mask {
        self.smallest.below(self.smallest.constant(if self.inverted { self.precision.smallest_normal() } else { 0.0 }))
    }
}

pub(crate) trait ExponentialUtility: 'static {
    const TRUNCATED: bool;

    #[inline(always)]
    fn of<R: Real>(x: R, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let utility = if Self::TRUNCATED {
            let inside = x.at_least(-risk.reach).at_most(risk.reach);
            (x - inside).fma(risk.slope, exp(risk.parameter * inside))
        } else {
            exp(risk.parameter * x)
        };
        monitor.observe(R::select(risk.is_neutral(), x.constant(1.0), utility))
    }

    #[inline(always)]
    fn inverse<R: Real>(utility: R, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let utility = monitor.observe(utility);
        let inside = if Self::TRUNCATED { utility.at_least(risk.low).at_most(risk.high) } else { utility };
        monitor.inverted = true;
        monitor.vanished = monitor.vanished | inside.equals(utility.constant(0.0));
        let x = log(inside) * risk.inverse;
        if Self::TRUNCATED { R::select(inside.equals(utility), x, x + (utility - inside) / risk.slope) } else { x }
    }
}

pub(crate) struct Exponential;

/// A utility that is exponential within ±`reach`. Outside, it continues as a straight line with the smallest slope that
/// it has inside (Shen et al., 2014).
pub(crate) struct Truncated;

impl ExponentialUtility for Exponential {
    const TRUNCATED: bool = false;
}

impl ExponentialUtility for Truncated {
    const TRUNCATED: bool = true;
}
