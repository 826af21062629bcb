//! `lspi`: policy iteration in which each sweep's values are replaced by their least-squares fit on features.

use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, Method, planner};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    method: Method::Planner { is_damped: false, evaluates_policies: true },
    settings: &[Tolerance, MaxIterations, Features, Precision],
    kernel: None,
    ..planner::ALGORITHM
};
