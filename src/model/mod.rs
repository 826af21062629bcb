//! Models: the built-in environments, and the user's own. Each only builds an [`Mdp`], so no algorithm knows which it was.

mod arrays;
mod assemble;
mod bandit;
mod cliff;
mod costs;
mod extremes;
mod file;
mod graph;
mod grid;
mod labels;
mod mdp;
mod measure;
mod river;
mod stored;
mod user;

use std::sync::Arc;

pub use arrays::{Rewards, SparseRows, Transition};
pub(crate) use assemble::check_total;
pub(crate) use bandit::Bandit;
pub(crate) use cliff::Cliff;
pub(crate) use costs::FALLS;
use extremes::Extremes;
pub use file::StateFile;
pub(crate) use file::{Content, PolicyRow, sha256};
pub use grid::Size;
pub(crate) use grid::{Grid, Terrain};
pub(crate) use labels::Labels;
pub(crate) use mdp::{Mdp, MdpBuilder, Names, Outcome};
pub(crate) use measure::{MEASURES, Measure, Measured};
pub(crate) use river::River;
pub use user::Model;

pub(crate) const MAX_STATES: u64 = 10_000_000;
pub(crate) const MAX_OUTCOMES: u64 = 100_000_000;

/// A quick hash that never changes, since the names of models are made from it.
#[inline(always)]
fn fingerprint(seed: u64, bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(bytes) ^ seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// A built-in environment, or a model of the user's.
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
    Model(Arc<Model>),
}

impl Env {
    pub(crate) const BUILT_IN: [Self; 3] = [Self::River, Self::Bandit, Self::Cliff];

    /// Its name, which for a file is its path as it was given.
    pub fn name(&self) -> &str {
        match self {
            Self::River => "river",
            Self::Bandit => "bandit",
            Self::Cliff => "cliff",
            Self::Model(model) => &model.name,
        }
    }

    pub(crate) fn model(&self) -> Option<&Arc<Model>> {
        if let Self::Model(model) = self { Some(model) } else { None }
    }
}

impl std::fmt::Display for Env {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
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
    Own { model: Arc<Model>, variant: u32 },
}

impl Environment {
    /// The grid world called `name`, as far as its map and its moves go.
    pub fn grid(name: &str, size: Size, slip: f64) -> Option<Self> {
        match Env::BUILT_IN.into_iter().find(|env| env.name() == name)? {
            Env::River => Some(Self::River(River { size, cost: 1.0, slip })),
            Env::Cliff => Some(Self::Cliff(Cliff { size, slip })),
            Env::Bandit | Env::Model(_) => None,
        }
    }

    pub fn describe(&self) -> MdpBuilder {
        match self {
            Self::River(river) => river.describe(),
            Self::Bandit(bandit) => bandit.describe(),
            Self::Cliff(cliff) => cliff.describe(),
            Self::Own { model, variant } => MdpBuilder(Mdp::clone(&model.variant(*variant).0)),
        }
    }

    /// Its model, with its default start.
    pub fn build(&self) -> Arc<Mdp> {
        match self {
            Self::Own { model, variant } => model.variant(*variant).0.clone(),
            built_in => built_in.describe().finish().into(),
        }
    }

    pub fn footprint(&self) -> Footprint {
        match self {
            Self::River(river) => river.footprint(),
            Self::Bandit(bandit) => bandit.footprint(),
            Self::Cliff(cliff) => cliff.footprint(),
            Self::Own { model, variant } => model.variant(*variant).1,
        }
    }
}
