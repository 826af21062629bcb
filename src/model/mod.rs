//! Environments. Each one only builds an [`Mdp`]; no algorithm knows which it was.

mod bandit;
mod cliff;
mod file;
mod grid;
mod mdp;
mod measure;
mod river;

use std::sync::Arc;

pub(crate) use bandit::Bandit;
pub(crate) use cliff::Cliff;
pub(crate) use file::{Content, Labels, check_total, sha256};
pub use file::{MdpFile, StateFile};
pub use grid::Size;
pub(crate) use grid::{Grid, Terrain};
pub(crate) use mdp::{Mdp, MdpBuilder, Names, Outcome};
pub(crate) use measure::{Actions, MEASURES, Measure, Measured};
pub(crate) use river::River;

pub(crate) const MAX_STATES: u64 = 10_000_000;
pub(crate) const MAX_OUTCOMES: u64 = 100_000_000;

/// A built-in environment, or a file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Env {
    /// River Crossing: a short swim that can go wrong, or a long walk over the bridge.
    River,
    /// One choice between a sure reward and a gamble.
    Bandit,
    /// A slippery walk along a cliff.
    Cliff,
    /// The user's own model.
    File(Arc<MdpFile>),
}

impl Env {
    pub(crate) const BUILT_IN: [Self; 3] = [Self::River, Self::Bandit, Self::Cliff];

    /// Its name, or the file's path as it was given.
    pub fn name(&self) -> &str {
        match self {
            Self::River => "river",
            Self::Bandit => "bandit",
            Self::Cliff => "cliff",
            Self::File(file) => &file.path,
        }
    }

    pub(crate) fn file(&self) -> Option<&Arc<MdpFile>> {
        if let Self::File(file) = self { Some(file) } else { None }
    }
}

/// What is known of a model before it is built. The counts are upper bounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub states: u64,
    /// In any one state.
    pub actions: u64,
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
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Environment {
    River(River),
    Bandit(Bandit),
    Cliff(Cliff),
    File { file: Arc<MdpFile>, model: u32 },
}

impl Environment {
    pub fn describe(&self) -> MdpBuilder {
        match self {
            Self::River(river) => river.describe(),
            Self::Bandit(bandit) => bandit.describe(),
            Self::Cliff(cliff) => cliff.describe(),
            Self::File { file, model } => file.describe(*model),
        }
    }

    pub fn footprint(&self) -> Footprint {
        match self {
            Self::River(river) => river.footprint(),
            Self::Bandit(bandit) => bandit.footprint(),
            Self::Cliff(cliff) => cliff.footprint(),
            Self::File { file, model } => file.footprint(*model),
        }
    }
}
