//! `robust-l1`: the worst mean within an L1 distance of p. A mass of half the radius moves from the best outcomes
//! to the worst one.

use super::cvar::tail;
use super::neutral::or_mean;
use super::{Backup, Outcomes, Risk, Rule, Traits, UtilityMonitor};
use crate::num::Real;

pub(crate) struct RobustL1;

impl Rule for RobustL1 {
    const TRAITS: Traits = Traits::ROBUST;
}

impl Backup for RobustL1 {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        if outcomes.count() == 1 {
            return outcomes.worth(0);
        }
        let (moved, extremes) = (risk.parameter * risk.parameter.constant(0.5), outcomes.extremes());
        let (edge, shortfall) = tail(outcomes, extremes, moved.constant(1.0) - moved);
        or_mean(risk.is_neutral(), edge + (extremes.0 - edge).fma(moved, shortfall), outcomes)
    }
}
