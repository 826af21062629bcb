//! The algorithms, each written once for scalars and for every vector width. `kernels/algo` holds them for CUDA.

pub(crate) mod dqn;

pub use dqn::Targets;

use crate::criterion::Criterion;

/// How a run finds its policy.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Algo {
    /// Value iteration, with a bound on its error.
    Vi,
    /// The learners' update in expectation, on every entry at once.
    ViDamped,
    /// Policy iteration, with the same answer and bound as `vi`.
    Pi,
    /// Least-squares policy iteration, on features of the states.
    Lspi,
    /// Q-learning, one update a step.
    Ql,
    /// Q-learning from a replay buffer.
    QlReplay,
    /// Q-learning toward the action that is taken next.
    Sarsa,
    /// The value of a given policy, by one-step updates.
    Td0,
    /// The value of a given policy, by first-visit Monte Carlo.
    Mc,
    /// Deep Q-learning, with a small network.
    Dqn,
}

impl Algo {
    pub(crate) fn is_learner(self) -> bool {
        !matches!(self, Self::Vi | Self::ViDamped | Self::Pi | Self::Lspi)
    }

    /// Whether it works with backups, and not with updates.
    pub(crate) fn backs_up(self) -> bool {
        matches!(self, Self::Vi | Self::Pi | Self::Lspi)
    }

    /// Whether it estimates the value of a policy that it is given.
    pub(crate) fn predicts(self) -> bool {
        matches!(self, Self::Td0 | Self::Mc)
    }

    /// Why it cannot run `criterion`, if it cannot.
    pub(crate) fn objection(self, criterion: Criterion) -> Option<&'static str> {
        let traits = criterion.traits();
        match self {
            _ if traits.is_whole => (self != Self::Vi).then_some("needs the backward induction of vi"),
            _ if self.backs_up() => (!criterion.has_backup()).then_some("has no backup"),
            _ if !criterion.has_update() => Some("has no update"),
            Self::ViDamped | Self::Dqn if traits.only_falls => Some("needs a table that starts high"),
            Self::ViDamped if traits.hedges => Some("has no damped form"),
            Self::Sarsa | Self::Td0 | Self::Mc if traits.hedges => Some("does not follow a policy"),
            _ => None,
        }
    }
}
