//! `pessimistic`: the expected value, for an agent that takes the worst action with probability β (Gaskett, 2003).

use super::neutral::{Neutral, toward};
use super::{Backup, Outcomes, Parameter, Risk, Rule, Traits, Update, UtilityMonitor};
use crate::num::Real;

pub(crate) struct Pessimistic;

/// The value of a state, from the Q of its `chosen` action and of its `worst` one.
#[inline(always)]
pub(crate) fn mixed_with_worst<R: Real>(chosen: R, worst: R, beta: R) -> R {
    toward(chosen, worst, beta)
}

impl Rule for Pessimistic {
    const TRAITS: Traits = Traits { weighs_worst_action: true, ..Traits::taking(Parameter::Beta) };
}

impl Backup for Pessimistic {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        Neutral::backup(outcomes, risk, monitor)
    }
}

impl Update for Pessimistic {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        Neutral::update(q, targets, risk, monitor)
    }
}
