//! `cvar`: the mean of the worst fraction `level` of the probability mass.

use super::neutral::or_mean;
use super::{Backup, Outcomes, Parameter, Risk, Rule, Traits, UtilityMonitor};
use crate::num::{Mask, Real};

pub(crate) struct Cvar;

/// The lowest worth at which the `mass(index)` of the outcomes up to it reaches `wanted`.
///
/// Sorting would need a different order in each lane. This bisects instead, and snaps each new end of the bracket to
/// the nearest outcome. It finds the exact answer in about log₂(count) passes, and needs no memory.
#[inline(always)]
pub(super) fn quantile<R: Real>(
    outcomes: &impl Outcomes<R>,
    (mut low, mut high): (R, R),
    wanted: R,
    mass: impl Fn(usize) -> R,
) -> R {
    let (zero, half) = (wanted.constant(0.0), wanted.constant(0.5));
    while low.below(high).any() {
        let middle = low.fma(half, high * half);
        let pivot = R::select(middle.below(high), middle, low);
        let (mut reached, mut under, mut over) = (zero, low, high);
        for index in 0..outcomes.count() {
            let worth = outcomes.worth(index);
            let beyond = pivot.below(worth);
            reached = R::select(beyond, reached, reached + mass(index));
            under = R::select(beyond, under, under.at_least(worth));
            over = R::select(beyond, over.at_most(worth), over);
        }
        let short = reached.below(wanted);
        (low, high) = (R::select(short, over, low), R::select(short, high, under));
    }
    low
}

/// Returns the quantile t at `level`, and Σ p·min(x − t, 0).
#[inline(always)]
pub(super) fn tail<R: Real>(outcomes: &impl Outcomes<R>, extremes: (R, R), level: R) -> (R, R) {
    let edge = quantile(
        outcomes,
        extremes,
        level,
        #[inline(always)]
        |index| outcomes.chance(index),
    );
    let shortfall = outcomes.expect(
        #[inline(always)]
        |x| (x - edge).at_most(edge.constant(0.0)),
    );
    (edge, shortfall)
}

impl Rule for Cvar {
    const TRAITS: Traits = Traits::taking(Parameter::Level);
}

impl Backup for Cvar {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        if outcomes.count() == 1 {
            return outcomes.worth(0);
        }
        let (edge, shortfall) = tail(outcomes, outcomes.extremes(), risk.parameter);
        or_mean(risk.parameter.equals(edge.constant(1.0)), shortfall.fma(risk.inverse, edge), outcomes)
    }
}
