//! `ql-replay`: the targets of Q-learning, on batches from a replay buffer (Lin, 1992).

use crate::engine::Algorithm;
use crate::engine::Hyperparameter::*;
use crate::engine::learner::{self, Experience, Learner, NextState, Row};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Alpha, AlphaDecay, Epsilon, Episodes, MaxSteps, QInit, Buffer, Warmup, Batch, Precision, Seed],
    defaults: &[(Episodes, "300")],
    ..learner::algorithm::<QLearningWithReplay>("ql_replay")
};

struct QLearningWithReplay;

impl Learner for QLearningWithReplay {
    const EXPERIENCE: Experience = Experience::Replay;

    #[inline(always)]
    fn next_value<R: Row>(next: &mut NextState<R>) -> R::Real {
        next.greedy_value()
    }
}
