//! `expected-sarsa` (van Seijen et al., 2009). Each step's target is r + γ·Σ π(a′)·Q(s′, a′), with π ε-greedy.

use crate::engine::Algorithm;
use crate::engine::Hyperparameter::*;
use crate::engine::learner::{self, Experience, Learner, NextState, Row};
use crate::num::Real;

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Alpha, AlphaDecay, Epsilon, Episodes, MaxSteps, QInit, Precision, Seed],
    objection: learner::on_policy_objection,
    ..learner::algorithm::<ExpectedSarsa>("expected_sarsa")
};

struct ExpectedSarsa;

impl Learner for ExpectedSarsa {
    const EXPERIENCE: Experience = Experience::Online;

    /// Tied actions share the greedy part of π, but they all have the best Q. So the sum is the best Q, less ε times the
    /// mean of how far each action falls short of it.
    #[inline(always)]
    fn next_value<R: Row>(next: &mut NextState<R>) -> R::Real {
        let (best, zero) = (next.row.best(), next.row.constant(0.0));
        let (mut shortfall, mut actions) = (zero, zero);
        next.row.for_each(
            #[inline(always)]
            |is_there, q| {
                shortfall = Real::select(is_there, shortfall + (best - q), shortfall);
                actions = Real::select(is_there, actions + zero.constant(1.0), actions);
            },
        );
        (shortfall / actions).fma(-next.epsilon, best)
    }
}
