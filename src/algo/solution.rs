//! What an algorithm gives back for one run.

use super::Job;
use crate::nn::Tensor;
use crate::num::{Float, Real, device_struct};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    /// It finished, and none of the others applies.
    Ok,
    /// A value or a utility would have become infinite, and the run stopped there.
    Overflow,
    /// The utilities of `eeu` fell below the smallest normal number.
    Underflow,
    /// A planner reached its limit of iterations.
    NotConverged,
}

/// Where a run stands, as the CPU code and the kernels record it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, strum::VariantArray)]
#[repr(u32)]
pub(crate) enum Verdict {
    Running,
    Finished,
    /// Finished, with utilities too small to trust.
    Underflowed,
    /// Out of iterations.
    Exhausted,
    /// Out of iterations with nothing to bound the values, which may be running off.
    Diverged,
    Overflowed,
    /// Stopped by a utility of 0.
    Vanished,
}

impl Verdict {
    pub fn from_code(code: u32) -> Self {
        Self::from_repr(code).expect("verdicts are only written from this enum")
    }

    fn status(self) -> Status {
        match self {
            Self::Finished => Status::Ok,
            Self::Overflowed => Status::Overflow,
            Self::Underflowed | Self::Vanished => Status::Underflow,
            Self::Running | Self::Exhausted | Self::Diverged => Status::NotConverged,
        }
    }

    pub fn leaves_values(self) -> bool {
        matches!(self, Self::Finished | Self::Underflowed | Self::Exhausted)
    }
}

device_struct! {
    /// A point of a curve, as it is recorded.
    struct Sample<T> {
        v_start: T,
        max_utility: T,
        episode_return: f64,
        steps: u64,
    }
}

/// A run after one of its episodes or iterations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CurvePoint {
    /// The largest Q at the start state.
    pub v_start: f64,
    /// The episode's undiscounted return. Learners only.
    pub episode_return: Option<f64>,
    /// The episode's length. Learners only.
    pub steps: Option<u64>,
    /// The largest |U| in this episode or iteration, for criteria that compute U.
    pub max_utility: Option<f64>,
}

/// The values and the greedy policy that a run ended with.
#[derive(Clone, Debug, PartialEq)]
pub struct Greedy {
    /// The largest Q at the start state.
    pub v_start: f64,
    /// The action at the start state.
    pub action_start: u32,
    /// The action in each state, or [`Greedy::NO_ACTION`].
    pub policy: Vec<u32>,
    /// Q by state, then by action. Empty unless `values` are saved.
    pub values: Vec<f64>,
}

impl Greedy {
    /// The policy of a state that has no actions.
    pub const NO_ACTION: u32 = u32::MAX;

    /// `q` is by pair. The first action within `tie` of the best is taken.
    pub(crate) fn new(job: &Job, tie: f64, q: Vec<f64>) -> Self {
        let mdp = &*job.mdp;
        let best = |row: &[f64]| row.iter().fold(f64::NEG_INFINITY, |best, &q| best.at_least(q));
        let choose = |row: &[f64]| {
            let enough = best(row) - tie;
            // Backwards and to the end, because an early exit would be an unpredictable branch.
            row.iter().enumerate().rfold(Self::NO_ACTION, |later, (a, &q)| if q >= enough { a as u32 } else { later })
        };
        let policy: Vec<u32> = (0..mdp.states()).map(|state| choose(&q[mdp.pairs(state)])).collect();
        let (v_start, action_start) = (best(&q[mdp.pairs(mdp.start)]), policy[mdp.start]);
        Self { v_start, action_start, policy, values: if job.keep.values { q } else { Vec::new() } }
    }
}

/// What a run found. `None` means "does not apply" or "not known".
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// How it ended.
    pub status: Status,
    /// Missing if the run was stopped.
    pub greedy: Option<Greedy>,
    /// A planner's sweeps.
    pub iterations: Option<u64>,
    /// No value of `vi` is further than this from the fixed point.
    pub error_bound: Option<f64>,
    /// A learner's steps in the environment.
    pub steps: Option<u64>,
    /// A learner's updates of its table, or the optimiser steps of `dqn`.
    pub updates: Option<u64>,
    /// The largest |U| that a learner met, for criteria that compute U.
    pub max_utility: Option<f64>,
    /// Empty unless `curves` are saved.
    pub curve: Vec<CurvePoint>,
    /// The final network of `dqn`. Empty unless `weights` are saved.
    pub weights: Vec<Tensor>,
}

impl Solution {
    /// Whether `other` took the same steps, and its values differ by no more than the rounding of a short `dqn` run on
    /// another backend explains.
    pub fn is_close_to(&self, other: &Self) -> bool {
        let counts = |run: &Self| {
            (run.status, run.steps, run.updates, run.curve.iter().map(|point| point.steps).collect::<Vec<_>>())
        };
        let numbers = |run: &Self| -> Vec<f64> {
            let values = run.greedy.iter().flat_map(|greedy| greedy.values.iter().copied().chain([greedy.v_start]));
            values.chain(run.curve.iter().map(|point| point.v_start)).collect()
        };
        let (own, others) = (numbers(self), numbers(other));
        counts(self) == counts(other)
            && own.len() == others.len()
            && own.iter().zip(others).all(|(a, b)| (a - b).abs() < 1e-3)
    }

    /// The parts that planners and learners fill in alike.
    pub(crate) fn new<T: Float>(
        job: &Job,
        verdict: Verdict,
        has_utility: bool,
        curve: &[Sample<T>],
        greedy: impl FnOnce() -> Greedy,
    ) -> Self {
        let learner = job.kind.algo.is_learner();
        let point = |sample: &Sample<T>| CurvePoint {
            v_start: sample.v_start.to_f64(),
            episode_return: learner.then_some(sample.episode_return),
            steps: learner.then_some(sample.steps),
            max_utility: Some(sample.max_utility.to_f64()).filter(|&largest| has_utility && largest > 0.0),
        };
        Self {
            status: verdict.status(),
            greedy: verdict.leaves_values().then(greedy),
            iterations: None,
            error_bound: None,
            steps: None,
            updates: None,
            max_utility: None,
            curve: curve.iter().map(point).collect(),
            weights: Vec::new(),
        }
    }
}
