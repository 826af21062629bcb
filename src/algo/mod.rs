//! The algorithms. Each has a folder, in which it declares its settings, columns, memory and kernel, and its step.

pub(crate) mod dqn;
mod evaluate;
mod expected_sarsa;
mod lspi;
mod mc;
mod pi;
mod ql;
mod ql_replay;
mod rvi;
mod sarsa;
mod td0;
mod vi;
mod vi_damped;

use crate::engine::Algorithm;

macro_rules! algorithms {
    ($($(#[$doc:meta])* $name:ident: $module:ident,)*) => {
        /// How a run finds its policy.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Algo {
            $($(#[$doc])* $name,)*
        }

        impl Algo {
            pub(crate) fn declared(self) -> &'static Algorithm {
                match self { $(Self::$name => &$module::ALGORITHM,)* }
            }
        }
    };
}

algorithms! {
    /// Value iteration, with a bound on its error.
    Vi: vi,
    /// The learners' update in expectation, on every entry at once.
    ViDamped: vi_damped,
    /// Policy iteration, with the same answer and bound as `vi`.
    Pi: pi,
    /// Least-squares policy iteration, on features of the states.
    Lspi: lspi,
    /// Q-learning, one update a step.
    Ql: ql,
    /// Q-learning from a replay buffer.
    QlReplay: ql_replay,
    /// Learning toward the Q of the action that is taken next.
    Sarsa: sarsa,
    /// The value of a given policy, by one-step updates.
    Td0: td0,
    /// The value of a given policy, by first-visit Monte Carlo.
    Mc: mc,
    /// Deep Q-learning, with a small network.
    Dqn: dqn,
    /// Learning toward the mean Q of the action that is taken next.
    ExpectedSarsa: expected_sarsa,
    /// The exact value of a given policy.
    Evaluate: evaluate,
    /// Relative value iteration, for the best long-run value of each step.
    Rvi: rvi,
}

impl Algo {
    /// The algorithm that finds the optimum by which other runs are evaluated.
    pub(crate) const EXACT: Self = Self::Vi;
}
