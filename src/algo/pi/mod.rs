//! `pi`: modified policy iteration (Puterman and Shin, 1978).

use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, Method, planner};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    method: Method::Planner { is_damped: false, evaluates_policies: true },
    settings: &[Limit, Tolerance, MaxIterations, Precision],
    ..planner::ALGORITHM
};
