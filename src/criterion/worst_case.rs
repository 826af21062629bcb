//! `worst-case`: the worst outcome, however unlikely (Heger, 1994).

use super::{Backup, Outcomes, Risk, Rounding, Rule, Traits, Update, UtilityMonitor};
use crate::num::{Precision, Real};

pub(crate) struct WorstCase;

impl Rule for WorstCase {
    const TRAITS: Traits = Traits { only_falls: true, ..Traits::PLAIN };
}

impl Backup for WorstCase {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, _: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        outcomes.extremes().0
    }

    fn rounding(_: f64, _: f64, _: f64, _: Precision) -> Rounding {
        Rounding { per_span: 0.0, absolute: 0.0 }
    }
}

impl Update for WorstCase {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, _: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        q.at_most(targets.extremes().0)
    }
}
