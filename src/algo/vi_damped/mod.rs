//! `vi-damped`: every Q takes the learners' update in expectation, all at once. It shows what they converge to.

use crate::criterion::Criterion;
use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, Method, planner};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    method: Method::Planner { is_damped: true, evaluates_policies: false },
    settings: &[Alpha, AlphaDecay, Threshold, MaxIterations, Precision],
    objection,
    kernel: Some("vi_damped"),
    ..planner::ALGORITHM
};

fn objection(criterion: Criterion) -> Option<&'static str> {
    criterion
        .objection_to_update_from_below()
        .or(criterion.traits().weighs_worst_action.then_some("has no damped form"))
}
