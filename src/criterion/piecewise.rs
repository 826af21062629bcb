//! `piecewise`: the utility-shortfall rule with u(δ) = (1 + κ)·δ for gains and (1 − κ)·δ for losses (Mihatsch and
//! Neuneier, 2002). Its backup is an expectile.

use super::neutral::{mean, or_mean};
use super::{Backup, Outcomes, Parameter, Risk, Rounding, Rule, Traits, Update, UtilityMonitor};
use crate::num::{Mask, Precision, Real};

pub(crate) struct Piecewise;

impl Rule for Piecewise {
    const TRAITS: Traits = Traits::taking(Parameter::Kappa);
}

/// The slope of u at `delta`.
#[inline(always)]
fn slope<R: Real>(delta: R, kappa: R) -> R {
    R::select(delta.constant(0.0).below(delta), delta.constant(1.0) + kappa, delta.constant(1.0) - kappa)
}

impl Backup for Piecewise {
    /// Uses Newton's method from the mean. Its steps all go the same way, and each solves one linear piece exactly.
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        let (anchor, kappa) = (outcomes.worth(0), risk.parameter);
        if outcomes.count() == 1 {
            return anchor;
        }
        let zero = anchor.constant(0.0);
        let mut root = mean(outcomes) - anchor;
        for step in 0.. {
            let (mut moment, mut mass) = (zero, zero);
            for index in 0..outcomes.count() {
                let offset = outcomes.worth(index) - anchor;
                let weight = slope(offset - root, kappa) * outcomes.chance(index);
                (moment, mass) = (offset.fma(weight, moment), mass + weight);
            }
            let next = moment / mass;
            let moved = zero.below(R::select(kappa.below(zero), root - next, next - root));
            root = if step == 0 { next } else { R::select(moved, next, root) };
            if outcomes.count() == 2 || (step > 0 && !moved.any()) {
                break;
            }
        }
        or_mean(risk.is_neutral(), anchor + root, outcomes)
    }

    fn rounding(count: f64, unit: f64, kappa: f64, _: Precision) -> Rounding {
        // An outcome within rounding of the root may get the wrong slope.
        let slopes = (1.0 + kappa.abs()) / (1.0 - kappa.abs()).max(unit);
        Rounding { per_span: (3.0 * count + 8.0 + 4.0 * slopes) * unit, absolute: 0.0 }
    }
}

impl Update for Piecewise {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        let expected = targets.expect(
            #[inline(always)]
            |y| (y - q) * slope(y - q, risk.parameter),
        );
        expected.fma(risk.alpha, q)
    }
}
