//! `neutral`: the expected value.

use super::{Backup, Outcomes, Risk, Rounding, Rule, Traits, Update, UtilityMonitor};
use crate::num::{Mask, Precision, Real};

pub(crate) struct Neutral;

/// The mean Σ p·x. It sums the differences from the likeliest outcome, so that rounded probabilities act as if they
/// summed to exactly 1.
#[inline(always)]
pub(super) fn mean<R: Real>(outcomes: &impl Outcomes<R>) -> R {
    let anchor = outcomes.worth(0);
    let mut sum = anchor.constant(-0.0);
    if outcomes.count() == 2 {
        return toward(anchor, outcomes.worth(1), outcomes.chance(1));
    }
    for index in 1..outcomes.count() {
        sum = (outcomes.worth(index) - anchor).fma(outcomes.chance(index), sum);
    }
    anchor + sum
}

/// Replaces `value` by the mean in the `neutral` lanes, so that they match the criterion `neutral` bit for bit.
#[inline(always)]
pub(super) fn or_mean<R: Real>(neutral: R::Mask, value: R, outcomes: &impl Outcomes<R>) -> R {
    if neutral.any() { R::select(neutral, mean(outcomes), value) } else { value }
}

/// q + weight·(target − q).
#[inline(always)]
pub(super) fn toward<R: Real>(q: R, target: R, weight: R) -> R {
    (target - q).fma(weight, q)
}

/// Replaces `value` by the neutral update in the lanes where λ = 0.
#[inline(always)]
pub(super) fn unless_neutral<R: Real>(value: R, q: R, targets: &impl Outcomes<R>, risk: &Risk<R>) -> R {
    R::select(risk.is_neutral(), toward(q, mean(targets), risk.alpha), value)
}

impl Rule for Neutral {
    const TRAITS: Traits = Traits::PLAIN;
}

impl Backup for Neutral {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, _: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        mean(outcomes)
    }

    fn rounding(count: f64, unit: f64, _: f64, _: Precision) -> Rounding {
        Rounding { per_span: 3.0 * (count - 1.0) * unit, absolute: 0.0 }
    }
}

impl Update for Neutral {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        toward(q, mean(targets), risk.alpha)
    }
}
