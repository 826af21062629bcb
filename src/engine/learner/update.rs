//! One update of an estimate, and what can go wrong with it.

use crate::criterion::{Certain, Risk, Update, UtilityMonitor};
use crate::engine::Kind;
use crate::num::Real;

/// The result of an update, in each lane.
pub(crate) struct Updated<R: Real> {
    pub q: R,
    /// Whether the estimate and all utilities are finite. Otherwise the run has overflowed.
    pub is_finite: R::Mask,
    /// The utilities that the criterion computed.
    pub utilities: UtilityMonitor<R>,
}

impl<R: Real> Updated<R> {
    /// Moves `q` toward `target` by the update of the criterion `C`.
    #[inline(always)]
    pub fn by<C: Update>(q: R, target: R, risk: &Risk<R>, kind: &Kind) -> Self {
        let mut utilities = kind.monitor(q.isa());
        let q = kind.precision.stored(C::update(q, &Certain(target), risk, &mut utilities));
        let is_finite = if C::TRAITS.computes_utility { q.finite() & utilities.largest.finite() } else { q.finite() };
        Self { q, is_finite, utilities }
    }
}
