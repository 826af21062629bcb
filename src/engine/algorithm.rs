//! What an algorithm declares about itself. The rest of the program knows algorithms only through this.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::learner::Experience;
use super::{Kind, Run, Solution, Solved, Worker};
use crate::criterion::Criterion;
use crate::model::Footprint;

pub(crate) struct Algorithm {
    pub method: Method,
    /// The settings that apply to its runs.
    pub settings: &'static [Hyperparameter],
    /// Its own defaults, as the flags would take them. One for a setting that it does not take cannot be changed.
    pub defaults: &'static [(Hyperparameter, &'static str)],
    /// What it adds to a run's row.
    pub columns: &'static [Column],
    /// Why it cannot run a criterion, in words that follow the criterion's name.
    pub objection: fn(Criterion) -> Option<&'static str>,
    pub memory: fn(&Kind, &Footprint) -> Memory,
    /// A rough number of updates or backups in a run. It only steers how work is shared out, and never a result.
    pub work: fn(&Kind, &Run, &Footprint) -> f64,
    /// Carries out runs on one thread of the CPU.
    pub solve: fn(&Worker) -> Solved,
    /// How the names of its CUDA kernels begin, which is also the name of their file in `kernels/algo`.
    pub kernel: Option<&'static str>,
}

/// The kind of loop that drives an algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// Sweeps over the whole model.
    Planner {
        /// Each Q takes a step of the criterion's update, where otherwise it is replaced by the backup.
        is_damped: bool,
        /// After each sweep with the best actions, further sweeps evaluate the policy that it chose.
        evaluates_policies: bool,
    },
    /// Sweeps with no discount, until all values grow at the same pace.
    LongRun,
    /// Solving for the value of a given policy.
    Evaluation,
    /// Learning a table from sampled steps. The fields are those of its [`Learner`](super::learner::Learner).
    Tabular { experience: Experience, plans_ahead: bool },
    /// Learning a network from sampled steps.
    Network,
}

/// A setting that only some algorithms take. Each is explained with the axis of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Hyperparameter {
    Gamma,
    Horizon,
    Limit,
    Alpha,
    AlphaDecay,
    Epsilon,
    Episodes,
    MaxSteps,
    QInit,
    Buffer,
    Warmup,
    Batch,
    Policy,
    Tolerance,
    Threshold,
    MaxIterations,
    Features,
    Net,
    Hidden,
    Targets,
    LearningRate,
    Sync,
    Precision,
    Seed,
}

/// A column of the table of runs.
pub(crate) struct Column {
    pub name: &'static str,
    pub cell: Number,
}

/// The type of a column, and how to get a run's cell of it.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Whole(fn(&Solution) -> Option<u64>),
    Real(fn(&Solution) -> Option<f64>),
}

/// Rough numbers of bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    /// For a run while it is in progress.
    pub run: u64,
    /// The most that a lane of a vector takes beyond that, even if it is idle.
    pub lane: u64,
    /// For all runs together.
    pub shared: u64,
}

impl Algorithm {
    pub fn takes(&self, setting: Hyperparameter) -> bool {
        self.settings.contains(&setting)
    }

    pub fn is_learner(&self) -> bool {
        matches!(self.method, Method::Tabular { .. } | Method::Network)
    }

    /// Whether it works with a criterion's backup, and not with its update.
    pub fn backs_up(&self) -> bool {
        matches!(self.method, Method::Planner { is_damped: false, .. } | Method::LongRun)
    }

    pub fn is_damped(&self) -> bool {
        matches!(self.method, Method::Planner { is_damped: true, .. })
    }

    pub fn evaluates_policies(&self) -> bool {
        matches!(self.method, Method::Planner { evaluates_policies: true, .. } | Method::LongRun)
    }

    /// Whether it learns the value of a policy that it is given, and so is not compared with the best one.
    pub fn predicts(&self) -> bool {
        self.takes(Hyperparameter::Policy) && self.is_learner()
    }

    /// What it learns from, if it is a tabular learner.
    pub fn experience(&self) -> Option<Experience> {
        if let Method::Tabular { experience, .. } = self.method { Some(experience) } else { None }
    }
}

// Each algorithm is one static, so its address identifies it.
impl PartialEq for Algorithm {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Algorithm {}

impl Hash for Algorithm {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} with the kernel {:?}", self.method, self.kernel)
    }
}
