//! `robust-kl`: the worst mean within a relative entropy of p.
//!
//! Let d be the worths scaled to [0, 1]. The backup is the largest −(log Σ p·e^(−θd) + radius)/θ over θ > 0. At that θ,
//! the relative entropy of the weights p·e^(−θd) equals the radius. Its square root is nearly linear in θ, so Newton's
//! method is applied to the square root. A step that would leave the bracket bisects it instead.

use super::neutral::or_mean;
use super::{Backup, Outcomes, Risk, Rounding, Rule, Traits, UtilityMonitor};
use crate::num::elementary::{exp_and_expm1, log1p};
use crate::num::{Float, Mask, Precision, Real};

pub(crate) struct RobustKl;

/// Plain bisection would close the bracket in fewer steps than this.
pub(crate) const MOST_KL_STEPS: u32 = 100;

impl Rule for RobustKl {
    const TRAITS: Traits = Traits::ROBUST;
}

impl Backup for RobustKl {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        if outcomes.count() == 1 {
            return outcomes.worth(0);
        }
        let ((worst, span, scale), radius) = (outcomes.unit_scale(), risk.parameter);
        let (zero, one, unit) = (span.constant(0.0), span.constant(1.0), span.constant(R::Float::ROUNDING));
        let (mut mean, mut squares, mut at_worst, mut elsewhere) = (zero, zero, zero, zero);
        for index in 0..outcomes.count() {
            let (d, chance) = ((outcomes.worth(index) - worst) * scale, outcomes.chance(index));
            (mean, squares) = (d.fma(chance, mean), (d * d).fma(chance, squares));
            at_worst = R::select(zero.below(d), at_worst, at_worst + chance);
            elsewhere = R::select(zero.below(d), elsewhere + chance, elsewhere);
        }
        let negligible = radius.below(unit * unit);
        // If the radius allows all the mass to go to the worst outcome, θ is infinite and the result is that outcome.
        let mut open = !negligible & radius.below(-log1p(-elsewhere, at_worst));
        let (mut low, mut high) = ((radius * span.constant(8.0)).root(), span.constant(1024.0 / R::Float::ROUNDING));
        let mut theta = ((radius + radius) / (-mean).fma(mean, squares).at_least(unit)).root().at_most(high);
        let mut value = zero;

        for _ in 0..MOST_KL_STEPS {
            if !open.any() {
                break;
            }
            let [mut sum, mut excess, mut first, mut second] = [zero; 4];
            for index in 0..outcomes.count() {
                let (d, chance) = ((outcomes.worth(index) - worst) * scale, outcomes.chance(index));
                let (exp, expm1) = exp_and_expm1(-theta * d);
                let weight = exp * chance;
                (sum, excess) = (sum + weight, expm1.fma(chance, excess));
                (first, second) = (d.fma(weight, first), (d * d).fma(weight, second));
            }
            let (log_sum, mean) = (log1p(excess, sum), first / sum);
            let (variance, distance) = ((-mean).fma(mean, second / sum), -theta.fma(mean, log_sum));
            value = R::select(open, value.at_least(-(log_sum + radius) / theta), value);

            let short = distance.below(radius);
            (low, high) = (R::select(short, theta, low), R::select(short, high, theta));
            let step = ((distance * radius).root() - distance) * span.constant(2.0) / (theta * variance);
            // The objective is concave in 1/θ, with the slope distance − radius. That bounds what is left to gain.
            let near = (step.magnitude() * span.constant(1024.0)).below(theta);
            let reach = R::select(near, step.magnitude() / (theta * theta), one / low - one / high);
            // A rare and very good outcome stretches the span. The digits that matter are then on the scale of 1/θ.
            open = open & unit.below((distance - radius).magnitude() * reach * theta.at_least(one));
            let inside = low.below(theta + step) & (theta + step).below(high);
            theta = R::select(inside, theta + step, (low * high).root());
        }
        or_mean(negligible, value.fma(span, worst), outcomes)
    }

    fn rounding(count: f64, unit: f64, _: f64, _: Precision) -> Rounding {
        Rounding { per_span: (3.0 * count + 32.0) * unit, absolute: 0.0 }
    }
}
