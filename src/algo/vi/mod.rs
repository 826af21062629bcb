//! `vi`: value iteration (Bellman, 1957). With a horizon it is backward induction.

use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, planner};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    settings: &[Horizon, Limit, Tolerance, MaxIterations, Precision],
    // Only backward induction can solve a criterion of the whole return.
    objection: |criterion| criterion.objection_to_backup().filter(|_| !criterion.traits().is_whole),
    ..planner::ALGORITHM
};
