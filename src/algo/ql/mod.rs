//! `ql`: Q-learning (Watkins, 1989). Each step's target is r + γ·max Q(s′, ·).

use crate::engine::Algorithm;
use crate::engine::Hyperparameter::*;
use crate::engine::learner::{self, Experience, Learner, NextState, Row};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Alpha, AlphaDecay, Epsilon, Episodes, MaxSteps, QInit, Precision, Seed],
    ..learner::algorithm::<QLearning>("ql")
};

pub(super) struct QLearning;

impl Learner for QLearning {
    const EXPERIENCE: Experience = Experience::Online;

    #[inline(always)]
    fn next_value<R: Row>(next: &mut NextState<R>) -> R::Real {
        next.greedy_value()
    }
}
