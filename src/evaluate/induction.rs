//! Evaluates a policy by backward induction, which a horizon or a criterion of the whole return calls for.

use super::bellman::Bellman;
use super::distribution::mean_and_variance;
use super::evar::EvarSearch;
use super::rewards::RewardScale;
use super::{Depth, MAX_SWEEPS, Objective, lambda_at, restore_infinity};
use crate::criterion::{Backup, Criterion, WithBackup};
use crate::model::{Mdp, Outcome};
use crate::policy::{ActionChange, Policy};
use crate::progress::Progress;

/// The error allowed in an `erm` with no horizon, relative to the policy's smallest |reward| or to 1, whichever is
/// less.
pub(super) const TOLERANCE: f64 = 1e-6;
/// The share of the tolerance that a neutral tail may use at the full depth.
const TAIL_SHARE: f64 = 1e-3;

impl Objective {
    /// The start value of a policy that may depend on the step, over so many `steps`. With 0 steps there is no
    /// horizon, and the actions of its last step apply for ever.
    pub fn over_time(&self, mdp: &Mdp, policy: &Policy, steps: u32, progress: &Progress) -> Option<f64> {
        let (induction, parameter) = (Induction::new(mdp, policy, *self, progress), self.parameter);
        let search = EvarSearch { level: parameter, rewards: induction.rewards };
        let finite = |objective| induction.run(objective, steps, vec![0.0; mdp.states()]);
        let finite_erm = |lambda| finite(Self::of(Criterion::Erm, lambda, self.gamma));
        let endless = |objective: Objective| {
            let states = induction.states.iter().copied();
            let tail = objective.state_values(mdp, &induction.last_actions, states, MAX_SWEEPS, progress)?;
            let value = induction.run(objective, policy.steps.max(1), tail)?;
            Some(if self.gamma == 1.0 { restore_infinity(value) } else { value })
        };
        // With no discount, `erm` equals the nested `entropic`. Where that does not converge, it is −∞.
        let undiscounted_erm = |lambda| endless(Self::of(Criterion::Entropic, lambda, 1.0));
        let or_loss = |erm: Option<f64>| erm.or((!progress.is_stopped()).then_some(f64::NEG_INFINITY));
        match (self.criterion, steps) {
            (Criterion::Erm, 0) if self.gamma == 1.0 => undiscounted_erm(parameter),
            (Criterion::Evar, 0) if self.gamma == 1.0 => {
                Some(search.maximise(|lambda| or_loss(undiscounted_erm(lambda)))?.0)
            }
            (Criterion::Erm, 0) => induction.without_horizon(parameter, |erm| Some((erm(parameter)?, parameter))),
            (Criterion::Evar, 0) => induction.without_horizon(f64::MIN, |erm| search.maximise(erm)),
            (Criterion::Evar, _) => Some(search.maximise(finite_erm)?.0),
            (_, 0) => endless(*self),
            _ => finite(*self),
        }
    }
}

/// A function from λ to the policy's `erm`.
type Erm<'a> = &'a mut dyn FnMut(f64) -> Option<f64>;

/// A policy, prepared for any number of backward passes.
pub(super) struct Induction<'a> {
    mdp: &'a Mdp,
    gamma: f64,
    /// The number of steps that the policy covers.
    policy_steps: u32,
    pub rewards: RewardScale,
    /// The states that the policy's value depends on.
    pub states: Vec<usize>,
    /// The actions of the policy's last step.
    pub last_actions: Vec<u32>,
    /// The policy's changes of action, each holding the action that it replaced, so that they can be undone.
    undo_log: Vec<ActionChange>,
    progress: &'a Progress,
}

impl<'a> Induction<'a> {
    pub fn new(mdp: &'a Mdp, policy: &Policy, objective: Objective, progress: &'a Progress) -> Self {
        let (mut last_actions, mut undo_log) = (policy.actions.clone(), policy.changes.clone());
        for change in &mut undo_log {
            std::mem::swap(&mut last_actions[change.state as usize], &mut change.action);
        }
        let (pairs, all_actions) = (policy.pairs_taken(mdp), objective.reads_all_actions());
        let is_reached = mdp.reached(|_, pair| all_actions || pairs.binary_search(&pair).is_ok());
        let states = (0..mdp.states()).filter(|&state| is_reached[state]).collect();
        let rewards = RewardScale::of(mdp, pairs.into_iter());
        Self {
            mdp,
            gamma: objective.gamma,
            policy_steps: policy.steps,
            rewards,
            states,
            last_actions,
            undo_log,
            progress,
        }
    }

    /// The start value of so many `steps`, after which the states have these `values`.
    fn run(&self, objective: Objective, steps: u32, values: Vec<f64>) -> Option<f64> {
        objective.dispatch(BackwardPass { induction: self, objective, steps, values })
    }

    /// The mean and the variance of the return over so many `steps`, or with 0 of them for ever. It is `None` if either is
    /// not finite.
    pub fn moments(&self, steps: u32) -> Option<(f64, f64)> {
        let (mdp, gamma, mut actions) = (self.mdp, self.gamma, self.last_actions.clone());
        let mut later = match steps {
            0 => mean_and_variance(mdp, &actions, gamma, &self.states, self.progress)?,
            _ => vec![(0.0, 0.0); mdp.states()],
        };
        let moments = |outcomes: &[Outcome], later: &[(f64, f64)], gamma: f64| {
            let of = |outcome: &Outcome| {
                let (mean, variance) = outcome.next.map_or((0.0, 0.0), |next| later[next as usize]);
                (outcome.probability, outcome.reward + gamma * mean, gamma * gamma * variance)
            };
            let first = of(&outcomes[0]).1;
            let mean = first + outcomes.iter().map(of).map(|(p, target, _)| p * (target - first)).sum::<f64>();
            (mean, outcomes.iter().map(of).map(|(p, target, rest)| p * ((target - mean).powi(2) + rest)).sum())
        };
        let (mut earlier, mut undo_log) = (later.clone(), self.undo_log.iter().rev().peekable());
        for step in (0..if steps > 0 { steps } else { self.policy_steps }).rev() {
            while let Some(change) = undo_log.next_if(|change| change.step > step) {
                actions[change.state as usize] = change.action;
            }
            for &state in &self.states {
                earlier[state] = moments(mdp.outcomes(mdp.pairs(state).start + actions[state] as usize), &later, gamma);
            }
            std::mem::swap(&mut later, &mut earlier);
            if self.progress.is_stopped() {
                return None;
            }
        }
        Some(moments(&mdp.starts, &later, 1.0)).filter(|(mean, variance)| (mean + variance).is_finite())
    }

    /// The values of following the last step's actions for ever, under `entropic` at a fixed `lambda`.
    fn tail_values(&self, lambda: f64, max_sweeps: u64) -> Option<Vec<f64>> {
        let objective = Objective::of(Criterion::Entropic, lambda, self.gamma);
        objective.state_values(self.mdp, &self.last_actions, self.states.iter().copied(), max_sweeps, self.progress)
    }

    /// The `erm` with a `tail` that begins at `depth`, or after the policy's last step if that is later.
    fn erm(&self, lambda: f64, depth: u32, tail: &[f64]) -> Option<f64> {
        self.run(Objective::of(Criterion::Erm, lambda, self.gamma), depth.max(self.policy_steps), tail.into())
    }

    pub fn full_depth(&self, lambda: f64) -> Depth {
        let RewardScale { smallest, largest } = self.rewards;
        Depth::new(lambda, self.gamma, largest, TAIL_SHARE * TOLERANCE * smallest.min(1.0))
    }

    /// Computes a `measure` of the policy's `erm` with no horizon, for which it may use any λ from 0 to
    /// `extreme_lambda`. The measure returns its value, and the λ whose `erm` that value comes from.
    fn without_horizon(&self, extreme_lambda: f64, measure: impl Fn(Erm) -> Option<(f64, f64)>) -> Option<f64> {
        self.at_trial_depths(self.full_depth(extreme_lambda), &measure).or_else(|| {
            let neutral = self.tail_values(0.0, MAX_SWEEPS)?;
            Some(measure(&mut |lambda| self.erm(lambda, self.full_depth(lambda).0, &neutral))?.0)
        })
    }

    /// As [`without_horizon`](Self::without_horizon), but it tries only the [`trials`](Depth::trials) of `limit`. It
    /// returns `None` unless the neutral and the nested tail agree at one of them.
    pub fn at_trial_depths(&self, limit: Depth, measure: impl Fn(Erm) -> Option<(f64, f64)>) -> Option<f64> {
        let mut neutral = None;
        for depth in limit.trials().map(|depth| depth.max(self.policy_steps)) {
            let neutral = neutral.get_or_insert_with(|| self.tail_values(0.0, MAX_SWEEPS)).as_ref()?;
            let (value, lambda) = measure(&mut |lambda| self.erm(lambda, depth, neutral))?;
            let tail_lambda = lambda_at(lambda, self.gamma, depth);
            let Some(nested) = self.tail_values(tail_lambda, 4 * u64::from(depth)) else { continue };
            let gap = self.erm(lambda, depth, &nested)? - self.erm(lambda, depth, neutral)?;
            if gap.abs() <= (0.1 * TOLERANCE * value.abs().min(1.0)).max(16.0 * f64::EPSILON * value.abs()) {
                return Some(value);
            }
        }
        None
    }
}

struct BackwardPass<'a> {
    induction: &'a Induction<'a>,
    objective: Objective,
    steps: u32,
    values: Vec<f64>,
}

impl WithBackup for BackwardPass<'_> {
    type Output = Option<f64>;

    fn with<C: Backup>(self) -> Option<f64> {
        let Self { induction, objective, steps, mut values } = self;
        let (mdp, Objective { parameter, gamma, .. }) = (induction.mdp, objective);
        let (mut actions, mut undo_log) = (induction.last_actions.clone(), induction.undo_log.iter().rev().peekable());
        let mut earlier = values.clone();
        for step in (0..steps).rev() {
            while let Some(change) = undo_log.next_if(|change| change.step > step) {
                actions[change.state as usize] = change.action;
            }
            let parameter = if C::TRAITS.is_whole { lambda_at(parameter, gamma, step) } else { parameter };
            let bellman = Bellman::<C>::new(&Objective { parameter, ..objective });
            accelerated!(f64, (), {
                for &state in &induction.states {
                    let backup = bellman.state(mdp, &values, state, mdp.pairs(state).start + actions[state] as usize);
                    // The first action is certain to be the policy's, so the first step counts with its Q.
                    earlier[state] = if step == 0 { backup.q } else { backup.value };
                }
            });
            std::mem::swap(&mut values, &mut earlier);
            if induction.progress.is_stopped() {
                return None;
            }
        }
        Some(objective.at_start(mdp, mdp.start_states().map(|state| values[state])))
    }
}
