//! Environments. Each one only builds an [`Mdp`]; no algorithm knows which it was.

mod bandit;
mod mdp;
mod river;

use std::fmt;

pub(crate) use bandit::Bandit;
pub(crate) use mdp::{Mdp, MdpBuilder, Outcome};
pub(crate) use river::River;

/// The built-in environments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum EnvKind {
    /// River Crossing: a short swim that can go wrong, or a long walk over the bridge.
    River,
    /// One choice between a sure reward and a gamble.
    Bandit,
}

/// The rows and columns of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Size {
    /// The height.
    pub rows: u32,
    /// The width.
    pub columns: u32,
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)
    }
}

/// What a cell of a grid looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Terrain {
    Dry,
    Water,
    Fall,
}

/// The map of a model whose states are cells, row by row.
#[derive(Debug)]
pub(crate) struct Grid {
    pub size: Size,
    pub terrain: Vec<Terrain>,
}

/// What is known of a model before it is built. The counts are upper bounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub states: u64,
    pub pairs: u64,
    pub outcomes: u64,
    pub smallest_probability: f64,
    pub grid: Option<Size>,
    /// A rough number of steps in an episode, for sharing out work.
    pub episode_steps: f64,
}

impl Footprint {
    /// The memory that the model takes, in all its forms.
    pub fn bytes(&self) -> u64 {
        500 + 64 * self.outcomes + 24 * self.pairs
    }
}

/// An environment with its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Environment {
    River(River),
    Bandit(Bandit),
}

impl Environment {
    pub fn build(&self) -> Mdp {
        match self {
            Self::River(river) => river.build(),
            Self::Bandit(bandit) => bandit.build(),
        }
    }

    pub fn footprint(&self) -> Footprint {
        match self {
            Self::River(river) => river.footprint(),
            Self::Bandit(bandit) => bandit.footprint(),
        }
    }

    pub fn safe_steps(&self, policy: &[u32]) -> Option<u32> {
        match self {
            Self::River(river) => Some(river.safe_steps(policy)),
            Self::Bandit(_) => None,
        }
    }
}
