//! `td0`: one-step temporal differences (Sutton, 1988), which estimate the value of a given policy.
//!
//! It is Q-learning with no exploration, on a table in which only the policy's actions are finite.

use super::ql::QLearning;
use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, learner};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Alpha, AlphaDecay, Episodes, MaxSteps, QInit, Policy, Precision, Seed],
    objection: learner::on_policy_objection,
    ..learner::algorithm::<QLearning>("ql")
};
