//! The settings of one run, which may differ between the lanes of a vector.

use crate::criterion::Risk;
use crate::model::Mdp;
use crate::num::Float;

/// What all runs have, and a part for each kind of loop.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Run {
    pub gamma: f64,
    /// The criterion's own parameter, such as λ.
    pub parameter: f64,
    pub alpha: f64,
    pub alpha_decay: f64,
    pub planner: PlannerSettings,
    pub learner: LearnerSettings,
    pub network: NetworkSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PlannerSettings {
    /// The steps of backward induction, or 0.
    pub horizon: u32,
    /// For `erm`: the steps that have a λ of their own. If the horizon has one more step, that step stands for an endless
    /// tail. The tail is solved at `tail_parameter`, which can err by the `truncation`.
    pub risky_steps: u32,
    pub tail_parameter: f64,
    pub truncation: f64,
    /// The error to reach, or 0 for an exact solve. A damped planner stops once its change falls below this.
    pub tolerance: f64,
    pub max_iterations: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LearnerSettings {
    /// The first value of every Q, unless the job has a table of them.
    pub q_init: f64,
    /// Which of its job's policies it follows, if it is not to find its own.
    pub policy: Option<u32>,
    pub epsilon: f64,
    pub warmup: u64,
    pub seed: u64,
    pub episodes: u32,
    pub max_steps: u32,
    pub batch: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct NetworkSettings {
    pub sync: u32,
    pub learning_rate: f64,
    pub targets: Targets,
}

impl Run {
    pub fn risk<T: Float>(&self, mdp: &Mdp) -> Risk<T> {
        let risk = Risk::new(self.parameter, self.alpha, mdp.extremes.reward_bound / (1.0 - self.gamma));
        Risk { decay: T::from_f64(self.alpha_decay), ..risk }
    }
}

/// What a network is fitted to.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Targets {
    /// A table that takes the criterion's update for each replayed transition, and chooses the actions.
    #[default]
    Table,
    /// The criterion's update of the network's own output, for each replayed transition.
    Direct,
}
