//! `robust-interval`: the worst mean with each probability within the radius of p. Outcomes below some quantile get
//! the largest probability allowed, and those above it get the smallest.

use super::cvar::quantile;
use super::neutral::or_mean;
use super::{Backup, Outcomes, Risk, Rule, Traits, UtilityMonitor};
use crate::num::Real;

pub(crate) struct RobustInterval;

impl Rule for RobustInterval {
    const TRAITS: Traits = Traits::ROBUST;
}

impl Backup for RobustInterval {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        if outcomes.count() == 1 {
            return outcomes.worth(0);
        }
        let (zero, radius) = (risk.parameter.constant(0.0), risk.parameter.at_most(risk.parameter.constant(1.0)));
        let mut spare = zero;
        for index in 0..outcomes.count() {
            spare = spare + outcomes.chance(index).at_most(radius);
        }
        let edge = quantile(
            outcomes,
            outcomes.extremes(),
            spare,
            #[inline(always)]
            |index| outcomes.chance(index).at_most(radius) + radius,
        );
        let mut sum = zero;
        for index in 0..outcomes.count() {
            let (offset, chance) = (outcomes.worth(index) - edge, outcomes.chance(index));
            sum = offset.fma(R::select(offset.below(zero), chance + radius, (chance - radius).at_least(zero)), sum);
        }
        or_mean(risk.is_neutral(), edge + sum, outcomes)
    }
}
