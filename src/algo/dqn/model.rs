//! What the runs of a `dqn` job share, and what each starts from and comes to, on the CPU and on the GPU.

use crate::engine::learner::{LearnerModel, LearnerRun, ROW};
use crate::engine::{Job, Run, Solution, Targets};
use crate::nn::cnn::Pictures;
use crate::nn::{Net, Shape};
use crate::num::{Aligned, device_struct, random};

/// With more states than this, each step with table targets fits a fresh sample of this many.
pub(crate) const MOST_FITTED: usize = 256;

pub(crate) const NEVER_FROZEN: u64 = u64::MAX;

pub(crate) struct DqnModel {
    pub learner: LearnerModel<f32>,
    pub shape: Shape,
    /// The states that have actions.
    pub states: Vec<u32>,
    /// The state of the row that holds slot `ROW`·i.
    pub state_of: Vec<u32>,
}

device_struct! {
    /// A `dqn` run, but for its arrays. Its `updates` count optimiser steps.
    struct DqnRun<T> {
        learner: LearnerRun<T>,
        rate: f64,
        /// Adam's β₁ᵗ and β₂ᵗ, where a kernel keeps them.
        decayed_1: f64,
        decayed_2: f64,
        /// The criterion's updates in this episode.
        episode_updates: u64,
        /// `updates` when the frozen values were last renewed.
        frozen_at: u64,
        /// The states that a kernel has passed through so far, of more than it takes at once.
        evaluated: u64,
        /// The updates between renewals, or 0 to renew at the end of each episode.
        sync: u32,
        direct: u32,
    }
}

impl DqnModel {
    pub fn new(job: &Job) -> Self {
        let (mdp, learner) = (&*job.mdp, LearnerModel::new(&job.mdp));
        let actions = (0..mdp.states()).map(|state| mdp.pairs(state).len()).max().unwrap_or(0);
        let shape = match job.kind.net.expect("dqn has a network") {
            Net::Cnn => {
                Shape::cnn(Pictures::of_grid(mdp.grid.as_ref().expect("a plan has cnn only on grids")), actions)
            }
            Net::Mlp(hidden) => Shape::mlp(mdp.states(), hidden, actions),
        };
        let mut state_of = vec![0];
        for state in mdp.acting_states() {
            state_of.resize(state_of.len() + mdp.pairs(state).len().div_ceil(ROW), state as u32);
        }
        Self { learner, shape, states: mdp.acting_states().map(|state| state as u32).collect(), state_of }
    }

    /// A run and its first weights, which are the first draws from its stream.
    pub fn start(&self, job: &Job, run: &Run) -> (DqnRun<f32>, Aligned<f32>) {
        let mut stream = random::seeded(run.learner.seed);
        let weights = self.shape.initial_weights(&mut stream);
        let learner = LearnerRun::with_stream(job, &self.learner, run, stream);
        let (rate, sync, direct) =
            (run.network.learning_rate, run.network.sync, (run.network.targets == Targets::Direct).into());
        (
            DqnRun {
                learner,
                rate,
                decayed_1: 1.0,
                decayed_2: 1.0,
                episode_updates: 0,
                frozen_at: NEVER_FROZEN,
                evaluated: 0,
                sync,
                direct,
            },
            weights,
        )
    }

    /// `solution` with the final `weights`, if those are wanted.
    pub fn with_weights(&self, job: &Job, mut solution: Solution, weights: &[f32]) -> Solution {
        if job.outputs.weights && solution.greedy.is_some() {
            solution.weights = self.shape.tensors(weights);
        }
        solution
    }
}
