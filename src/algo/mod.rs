//! The algorithms, each written once for scalars and for every vector width. `kernels/algo` holds them for CUDA.

pub(crate) mod dqn;
pub(crate) mod evaluate;
mod job;
pub(crate) mod learner;
pub(crate) mod planner;
mod solution;
#[cfg(test)]
mod tests;

pub use dqn::Targets;
pub use job::Progress;
pub(crate) use job::{Job, Keep, Kind, Queue, Run};
pub use solution::{CurvePoint, Greedy, Solution, Status};
pub(crate) use solution::{Sample, Verdict};

use crate::criterion::Criterion;

/// How a run finds its policy.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Algo {
    /// Value iteration, with a bound on its error.
    Vi,
    /// The learners' update in expectation, on every entry at once.
    ViDamped,
    /// Q-learning, one update a step.
    Ql,
    /// Q-learning from a replay buffer.
    QlReplay,
    /// Deep Q-learning, with a small network.
    Dqn,
}

impl Algo {
    pub(crate) fn is_learner(self) -> bool {
        matches!(self, Self::Ql | Self::QlReplay | Self::Dqn)
    }

    pub(crate) fn takes(self, criterion: Criterion) -> bool {
        if self == Self::Vi { criterion.has_backup() } else { criterion.has_update() }
    }
}
