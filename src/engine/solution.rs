//! What an algorithm gives back for one run.

use crate::engine::{Job, Run};
use crate::model::{Mdp, Measured};
use crate::nn::Tensor;
use crate::num::Real;
use crate::policy::{ActionChange, Policy};

/// How a run ended.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It finished, and none of the others applies.
    Ok,
    /// A value or a utility would have become infinite, and the run stopped there.
    Overflow,
    /// The utilities of `eeu` fell below the smallest normal number.
    Underflow,
    /// A planner reached its limit of iterations, or diverged.
    NotConverged,
    /// No policy keeps to its limits.
    Infeasible,
}

/// The state of a run, as the CPU code and the kernels record it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, strum::VariantArray)]
#[repr(u32)]
pub(crate) enum RunState {
    Running,
    Finished,
    /// It finished, but its utilities were too small to trust.
    Underflowed,
    /// Out of iterations.
    Exhausted,
    /// It ran out of iterations with γ = 1, so its values may be diverging.
    Diverged,
    Overflowed,
    /// Stopped by a utility of 0.
    Vanished,
}

impl RunState {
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

/// A run after one of its episodes or iterations.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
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

impl CurvePoint {
    /// `starts` are the best Q of the model's start states, and `episode` is a learner's return and steps.
    pub(crate) fn new(
        job: &Job,
        run: &Run,
        starts: impl Iterator<Item = f64>,
        max_utility: f64,
        episode: Option<(f64, u64)>,
    ) -> Self {
        Self {
            v_start: job.kind.objective(run).at_start(&job.mdp, starts),
            episode_return: episode.map(|episode| episode.0),
            steps: episode.map(|episode| episode.1),
            max_utility: utility_met(job, run, max_utility),
        }
    }
}

/// The `largest` utility, if the run computes utilities and met any.
pub(crate) fn utility_met(job: &Job, run: &Run, largest: f64) -> Option<f64> {
    let is_curved = || run.parameter.abs() >= job.kind.precision.arithmetic().smallest_normal();
    (job.kind.criterion.traits().computes_utility && largest > 0.0 && is_curved()).then_some(largest)
}

/// The values and the greedy policy that a run ended with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Greedy {
    /// The largest Q at the start state.
    pub v_start: f64,
    /// The action at the start state, unless there are several.
    pub action_start: Option<u32>,
    /// The greedy policy.
    pub policy: Policy,
    /// Q by state and then by action. It is empty unless `values` are saved. It is −∞ for the actions that a given
    /// policy never takes, and with γ = 1 it can be infinite elsewhere too.
    pub values: Vec<f64>,
}

#[inline(always)]
fn best(row: &[f64]) -> f64 {
    row.iter().fold(f64::NEG_INFINITY, |best, &q| best.at_least(q))
}

impl Greedy {
    /// In each state, the first action that is short of the best by no more than the part `tie` of it. `q` is by pair.
    pub(crate) fn choose(mdp: &Mdp, q: &[f64], tie: f64) -> Vec<u32> {
        let choose = |row: &[f64]| {
            let enough = best(row).abs().fma(-tie, best(row));
            // Backwards and to the end, because an early exit would be an unpredictable branch.
            row.iter().enumerate().rfold(Policy::NO_ACTION, |later, (a, &q)| if q >= enough { a as u32 } else { later })
        };
        (0..mdp.states()).map(|state| choose(&q[mdp.pairs(state)])).collect()
    }

    pub(crate) fn new(job: &Job, run: &Run, tie: f64, q: &[f64]) -> Self {
        let mdp = &*job.mdp;
        let v_start = job.kind.objective(run).at_start(mdp, mdp.start_states().map(|state| best(&q[mdp.pairs(state)])));
        Self::of(mdp, v_start, Self::choose(mdp, q, tie), Vec::new())
    }

    /// With `q` as its values, if `job` wants those.
    pub(crate) fn keeping(self, job: &Job, q: Vec<f64>) -> Self {
        Self { values: if job.outputs.values { q } else { Vec::new() }, ..self }
    }

    pub(crate) fn of(mdp: &Mdp, v_start: f64, policy: Vec<u32>, values: Vec<f64>) -> Self {
        let action_start = mdp.start().filter(|_| !mdp.is_mixed).map(|state| policy[state]);
        Self { v_start, action_start, policy: Policy::stationary(policy), values }
    }

    /// Of a `policy` of any kind. It has an `action_start` only if that is certain.
    pub(crate) fn following(mdp: &Mdp, v_start: f64, policy: Policy) -> Self {
        let action_start = mdp.start().and_then(|state| policy.sure_action(0, state, 0.0));
        Self { v_start, action_start, policy, values: Vec::new() }
    }

    /// With the policy of backward induction, from each of its `changes` that differed from the next step's.
    pub(crate) fn over_time(self, run: &Run, mdp: &Mdp, changes: Vec<ActionChange>) -> Self {
        let policy = Policy::from_backward_induction(self.policy.actions, run.planner.horizon, changes);
        Self { action_start: mdp.start().map(|state| policy.actions[state]), policy, ..self }
    }
}

/// What a GPU found out about a run's policy, which it then need not send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Verdict {
    /// It means nothing with a horizon, or on a model where all policies are alike in this.
    pub is_proper: bool,
    pub measures: Measured,
    pub worth: Worth,
    pub value: f64,
}

/// What a [`Verdict`] knows of the policy's exact value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, strum::VariantArray)]
#[repr(u32)]
pub(crate) enum Worth {
    /// Nothing. If the value is wanted, the solution has the policy.
    Open,
    /// The policy agrees with the optimal one wherever it goes.
    Optimal,
    /// It is the verdict's `value`.
    Found,
}

/// What a run found out about one of its limits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LimitReport {
    /// The shadow price: what one more unit of the limit would add to the value.
    pub price: Option<f64>,
    /// If the run is infeasible, the least total of this cost that any policy has.
    pub least: Option<f64>,
}

/// What a run found. `None` means "does not apply" or "not known".
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Solution {
    /// How it ended.
    pub status: Status,
    /// Missing if the run was stopped.
    pub greedy: Option<Greedy>,
    /// A planner's sweeps. For `pi` and `lspi`, only those that improve the policy.
    pub iterations: Option<u64>,
    /// No value of `vi` or `pi` is further than this from the true one, at the start and wherever the policy goes.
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
    /// One for each of its limits, in their order. It is empty if the run did not converge.
    pub limits: Box<[LimitReport]>,
    pub(crate) verdict: Option<Verdict>,
}

/// Makes the solution of a job's run.
type Maker = Box<dyn Fn(&Job, usize) -> Solution + Send + Sync>;

/// Those of a job's runs.
pub(crate) enum Solutions {
    /// In order.
    Made(std::vec::IntoIter<Solution>),
    /// A GPU's windows are too large for the cache, so each solution is made from a few words just before its row is.
    OnDemand(Maker),
}

/// How far, relative to their size, the values of a short run with a network may differ between two backends.
const DQN_ROUNDING: f64 = 2e-5;

impl Solution {
    /// Whether `other` took the same steps, and its values differ by no more than the rounding of a short `dqn` run on
    /// another backend explains.
    pub(crate) fn is_close_to(&self, other: &Self) -> bool {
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
            && own.iter().zip(others).all(|(a, b)| (a - b).abs() <= DQN_ROUNDING * a.abs().max(1.0))
    }

    /// The parts that planners and learners fill in alike.
    pub(crate) fn new(run_state: RunState, curve: Vec<CurvePoint>, greedy: impl FnOnce() -> Greedy) -> Self {
        Self { curve, ..Self::of(run_state.status(), run_state.leaves_values().then(greedy)) }
    }

    /// A run of which nothing else is known.
    pub(crate) fn of(status: Status, greedy: Option<Greedy>) -> Self {
        Self {
            status,
            greedy,
            iterations: None,
            error_bound: None,
            steps: None,
            updates: None,
            max_utility: None,
            curve: Vec::new(),
            weights: Vec::new(),
            limits: Box::default(),
            verdict: None,
        }
    }

    /// A run of which nothing is known yet but its `curve`.
    pub(crate) fn of_curve(curve: Vec<CurvePoint>) -> Self {
        Self::new(RunState::Running, curve, || unreachable!("a run that has not ended leaves no values"))
    }
}
