//! `mc`: first-visit Monte Carlo, which estimates the value of a given policy from whole returns.

use crate::engine::Algorithm;
use crate::engine::Hyperparameter::*;
use crate::engine::learner::{self, Experience, Learner, NextState, Row};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Alpha, AlphaDecay, Episodes, MaxSteps, QInit, Policy, Precision, Seed],
    objection: learner::on_policy_objection,
    ..learner::algorithm::<MonteCarlo>("mc")
};

struct MonteCarlo;

impl Learner for MonteCarlo {
    const EXPERIENCE: Experience = Experience::Episodes;

    #[inline(always)]
    fn next_value<R: Row>(next: &mut NextState<R>) -> R::Real {
        next.greedy_value()
    }
}
