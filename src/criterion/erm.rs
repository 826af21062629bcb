//! `erm` and `evar`: criteria of the whole return. Each step of their backward induction is an `entropic` backup, and
//! `engine::whole_return` sets its λ.

use super::entropic::Entropic;
use super::{Backup, Outcomes, Parameter, Risk, Rounding, Rule, Traits, UtilityMonitor};
use crate::num::{Precision, Real};

/// This is `evar` if `AT_RISK`, and otherwise `erm`. `evar` has no backup, because it is solved as many runs of `erm`.
pub(crate) struct WholeReturn<const AT_RISK: bool>;

impl<const AT_RISK: bool> Rule for WholeReturn<AT_RISK> {
    const TRAITS: Traits =
        Traits { is_whole: true, ..Traits::taking(if AT_RISK { Parameter::Level } else { Parameter::Lambda }) };
}

impl Backup for WholeReturn<false> {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        Entropic::backup(outcomes, risk, monitor)
    }

    fn rounding(count: f64, unit: f64, lambda: f64, precision: Precision) -> Rounding {
        // Computing λ·γᵗ rounds an `f64` up to 40 times.
        let Rounding { per_span, absolute } = Entropic::rounding(count, unit, lambda, precision);
        Rounding { per_span: per_span + 20.0 * f64::EPSILON, absolute }
    }
}
