//! `eeu`: exponential expected utility, U⁻¹(Σ p·U(x)), computed directly so that it fails where the formula does.

use std::marker::PhantomData;

use super::neutral::{Neutral, mean, toward, unless_neutral};
use super::utility::{Exponential, ExponentialUtility};
use super::{Backup, Outcomes, Risk, Rounding, Rule, Traits, Update, UtilityMonitor};
use crate::num::{Precision, Real};

pub(crate) struct Eeu<U>(PhantomData<U>);

impl<U: ExponentialUtility> Rule for Eeu<U> {
    const TRAITS: Traits =
        Traits { computes_utility: true, inverts_utility: true, needs_discount: U::TRUNCATED, ..Traits::EXPONENTIAL };
}

#[inline(always)]
fn expected_utility<U: ExponentialUtility, R: Real>(
    outcomes: &impl Outcomes<R>,
    risk: &Risk<R>,
    monitor: &mut UtilityMonitor<R>,
) -> R {
    outcomes.expect(
        #[inline(always)]
        |x| U::of(x, risk, monitor),
    )
}

impl Backup for Eeu<Exponential> {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let expected = expected_utility::<Exponential, R>(outcomes, risk, monitor);
        R::select(risk.is_neutral(), mean(outcomes), Exponential::inverse(expected, risk, monitor))
    }

    fn rounding(count: f64, unit: f64, lambda: f64, precision: Precision) -> Rounding {
        if lambda == 0.0 {
            return Neutral::rounding(count, unit, lambda, precision);
        }
        // A relative error in the utilities becomes an absolute error in the value, magnified by 1/λ. The errors of λx
        // and of the logarithm are proportional to |x|, which the span bounds because it includes 0.
        let relative = (count + 5.0) * unit + 2.0 * precision.rounding();
        Rounding { per_span: 8.0 * unit, absolute: relative / lambda.abs() }
    }
}

impl<U: ExponentialUtility> Update for Eeu<U> {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let mixed = toward(U::of(q, risk, monitor), expected_utility::<U, R>(targets, risk, monitor), risk.alpha);
        unless_neutral(U::inverse(mixed, risk, monitor), q, targets, risk)
    }
}
