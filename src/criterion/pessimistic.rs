//! `pessimistic`: neutral, for an agent that expects to take the worst action with the chance β (Gaskett, 2003).

use super::neutral::{Neutral, toward};
use super::{Backup, Outcomes, Parameter, Risk, Rule, Traits, Update, Watch};
use crate::num::Real;

pub(crate) struct Pessimistic;

/// What a state is worth, from the Q of the action that the agent means to take there, and of the worst.
#[inline(always)]
pub(crate) fn hedged<R: Real>(meant: R, worst: R, beta: R) -> R {
    toward(meant, worst, beta)
}

impl Rule for Pessimistic {
    const TRAITS: Traits = Traits { hedges: true, ..Traits::taking(Parameter::Beta) };
}

impl Backup for Pessimistic {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, watch: &mut Watch<R>) -> R {
        Neutral::backup(outcomes, risk, watch)
    }
}

impl Update for Pessimistic {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, watch: &mut Watch<R>) -> R {
        Neutral::update(q, targets, risk, watch)
    }
}
