//! `sarsa` (Rummery and Niranjan, 1994). Each step's target is r + γ·Q(s′, a′), where a′ is the action taken next.

use crate::engine::Algorithm;
use crate::engine::Hyperparameter::*;
use crate::engine::learner::{self, Experience, Learner, NextState, Row};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Alpha, AlphaDecay, Epsilon, Episodes, MaxSteps, QInit, Precision, Seed],
    objection: learner::on_policy_objection,
    ..learner::algorithm::<Sarsa>("sarsa")
};

struct Sarsa;

impl Learner for Sarsa {
    const EXPERIENCE: Experience = Experience::Online;
    const PLANS_AHEAD: bool = true;

    #[inline(always)]
    fn next_value<R: Row>(next: &mut NextState<R>) -> R::Real {
        next.plan_action()
    }
}
