//! `rvi`: relative value iteration (White, 1963), for the best long-run value of each step.

use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, Method, planner};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    method: Method::LongRun,
    settings: &[Tolerance, MaxIterations],
    // The gain is a difference of values that can be far larger, so it needs all the digits.
    defaults: &[(Gamma, "1"), (Precision, "f64")],
    ..planner::ALGORITHM
};
