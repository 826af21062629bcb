//! `robust-l2`: the worst mean within a Euclidean distance of p.
//!
//! Let d be the worths scaled to [0, 1]. The worst weights are max(0, p + lift − tilt·d). Once it is known which of
//! them are positive, lift and tilt have a closed form. Any weight that comes out negative is 0 at the optimum, so it
//! drops those and solves again. That ends in a few passes, as in Michelot's projection on the simplex (1986).

use super::neutral::or_mean;
use super::{Backup, Outcomes, Risk, Rounding, Rule, Traits, UtilityMonitor};
use crate::num::{Float, Mask, Precision, Real};

pub(crate) struct RobustL2;

impl Rule for RobustL2 {
    const TRAITS: Traits = Traits::ROBUST;
}

impl Backup for RobustL2 {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        if outcomes.count() == 1 {
            return outcomes.worth(0);
        }
        let (worst, span, scale) = outcomes.unit_scale();
        let (zero, one, tiny) = (span.constant(0.0), span.constant(1.0), span.constant(R::Float::ROUNDING.powi(2)));
        // No two distributions are further apart than √2.
        let radius = risk.parameter.at_most(span.constant(2.0));
        let (mut lift, mut tilt, mut value, mut fewest) = (zero, zero, zero, span.constant(f64::INFINITY));
        let mut open = zero.below(one);
        while open.any() {
            let [mut kept, mut sum, mut squares, mut mean, mut freed, mut freed_squares] = [zero; 6];
            for index in 0..outcomes.count() {
                let (d, chance) = ((outcomes.worth(index) - worst) * scale, outcomes.chance(index));
                let stays = d.fma(tilt, -lift).below(chance);
                let (d, lost) = (R::select(stays, d, zero), R::select(stays, zero, chance));
                kept = R::select(stays, kept + one, kept);
                (sum, squares, mean) = (sum + d, d.fma(d, squares), d.fma(chance, mean));
                (freed, freed_squares) = (freed + lost, lost.fma(lost, freed_squares));
            }
            let (centre, share) = (sum / kept, freed / kept);
            let spread = (-centre).fma(sum, squares).at_least(zero);
            let slack = (radius * radius - share.fma(freed, freed_squares)).at_least(zero);
            open = open & kept.below(fewest);
            value = R::select(open, freed.fma(centre, mean) - (slack * spread).root(), value);
            open = open & tiny.below(spread);
            tilt = (slack / spread.at_least(tiny)).root();
            (lift, fewest) = (tilt.fma(centre, share), kept);
        }
        or_mean(risk.is_neutral(), value.at_least(zero).fma(span, worst), outcomes)
    }

    fn rounding(count: f64, unit: f64, _: f64, _: Precision) -> Rounding {
        Rounding { per_span: (3.0 * count * count.sqrt() + 16.0) * unit, absolute: 0.0 }
    }
}
