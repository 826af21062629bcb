//! The value of a policy that depends on the step, by backward induction.

use super::policy_evar::{EvarSearch, TOLERANCE};
use super::{Chain, MOST_SWEEPS, Objective};
use crate::criterion::{Backup, Criterion, Risk, WithBackup};
use crate::engine::whole_return::{Depth, lambda_at};
use crate::model::Mdp;
use crate::policy::ActionChange;
use crate::policy::Policy;
use crate::progress::Progress;

/// Where an endless `erm` is not bracketed, this part of the tolerance is left to its neutral tail.
const TAIL_SHARE: f64 = 1e-3;

/// A policy, with what it can reach.
pub(super) struct Course<'a> {
    mdp: &'a Mdp,
    policy: &'a Policy,
    gamma: f64,
    /// The pairs that it takes.
    pairs: Vec<usize>,
    /// The states that its value depends on.
    pub states: Vec<usize>,
    /// The policy of its last step, and its changes, each with the action that it replaced.
    last: Vec<u32>,
    undone: Vec<ActionChange>,
    progress: &'a Progress,
}

impl Objective {
    /// The value at the start of a policy over so many `steps`. `erm` and `evar` take 0 for no end.
    pub fn over_time(&self, mdp: &Mdp, policy: &Policy, steps: u32, progress: &Progress) -> Option<f64> {
        let course = Course::new(mdp, policy, *self, progress);
        let zeros = || vec![0.0; mdp.states()];
        match (self.criterion, steps) {
            (Criterion::Erm, 0) => course.endless(self.parameter, |erm| Some((erm(self.parameter)?, self.parameter))),
            (Criterion::Evar, 0) => course.endless_evar(self.parameter),
            (Criterion::Evar, _) => {
                let erm = |lambda| course.induce(Self::of(Criterion::Erm, lambda, self.gamma), steps, zeros());
                Some(course.objective(self.parameter).peak(erm)?.0)
            }
            _ => course.induce(*self, steps, zeros()),
        }
    }
}

/// The `erm` at a λ.
type Erm<'a> = &'a mut dyn FnMut(f64) -> Option<f64>;

impl<'a> Course<'a> {
    pub fn new(mdp: &'a Mdp, policy: &'a Policy, objective: Objective, progress: &'a Progress) -> Self {
        let (mut last, mut undone) = (policy.actions.clone(), policy.changes.clone());
        undone.iter_mut().for_each(|change| std::mem::swap(&mut last[change.state as usize], &mut change.action));
        let (pairs, hedges) = (policy.pairs_taken(mdp), objective.criterion.traits().hedges);
        let is_reached = mdp.reached(|_, pair| hedges || pairs.binary_search(&pair).is_ok());
        let states = (0..mdp.states()).filter(|&state| is_reached[state]).collect();
        Self { mdp, policy, gamma: objective.gamma, pairs, states, last, undone, progress }
    }

    /// The smallest |reward| that it can collect, but for 0, and the largest.
    pub fn reward_sizes(&self) -> (f64, f64) {
        let EvarSearch { smallest, largest, .. } = self.objective(1.0);
        (smallest, largest)
    }

    fn objective(&self, level: f64) -> EvarSearch {
        EvarSearch::new(level, self.pairs.iter().flat_map(|&pair| self.mdp.outcomes(pair)))
    }

    /// The value at the start of so many `steps`, after which the states are worth `values`.
    fn induce(&self, objective: Objective, steps: u32, values: Vec<f64>) -> Option<f64> {
        objective.criterion.with_backup(Induction { course: self, objective, steps, values }).expect("it has a backup")
    }

    /// What the states are worth under the last step's policy for ever, and `entropic` at one `lambda`.
    fn tail(&self, lambda: f64, sweeps: u64) -> Option<Vec<f64>> {
        let mut chain = Chain::default();
        chain.follow_from(self.mdp, &self.last, false, self.states.iter().copied());
        chain.solve(Objective::of(Criterion::Entropic, lambda, self.gamma), sweeps, self.progress)?;
        Some(chain.values)
    }

    fn erm(&self, lambda: f64, steps: u32, tail: &[f64]) -> Option<f64> {
        self.induce(Objective::of(Criterion::Erm, lambda, self.gamma), steps.max(self.policy.steps), tail.into())
    }

    fn depth(&self, lambda: f64) -> Depth {
        let (smallest, largest) = self.reward_sizes();
        Depth::new(lambda, self.gamma, largest, TAIL_SHARE * TOLERANCE * smallest.min(1.0))
    }

    /// What `measure` makes of the `erm` over all time, if one of the short `depths` pins that down. It returns its
    /// value, and the λ whose `erm` that rests on.
    fn bracketed(&self, depths: impl Iterator<Item = u32>, measure: impl Fn(Erm) -> Option<(f64, f64)>) -> Option<f64> {
        let mut means = None;
        for steps in depths.map(|steps| steps.max(self.policy.steps)) {
            let means = means.get_or_insert_with(|| self.tail(0.0, MOST_SWEEPS)).as_ref()?;
            let (value, lambda) = measure(&mut |lambda| self.erm(lambda, steps, means))?;
            let Some(nested) = self.tail(lambda_at(lambda, self.gamma, steps), 4 * u64::from(steps)) else { continue };
            let gap = self.erm(lambda, steps, &nested)? - self.erm(lambda, steps, means)?;
            if gap.abs() <= (0.1 * TOLERANCE * value.abs().min(1.0)).max(16.0 * f64::EPSILON * value.abs()) {
                return Some(value);
            }
        }
        None
    }

    /// The same in any case, for values of λ up to the `boldest`.
    fn endless(&self, boldest: f64, measure: impl Fn(Erm) -> Option<(f64, f64)>) -> Option<f64> {
        self.bracketed(self.depth(boldest).shortcuts(), &measure).or_else(|| {
            let means = self.tail(0.0, MOST_SWEEPS)?;
            Some(measure(&mut |lambda| self.erm(lambda, self.depth(lambda).0, &means))?.0)
        })
    }

    fn endless_evar(&self, level: f64) -> Option<f64> {
        self.endless(f64::MIN, |erm| self.objective(level).peak(erm))
    }

    /// The `evar` over all time, if episodes are so short that a search of few steps finds it. One induction through
    /// every λ is as dear as about forty such searches.
    pub fn brief_evar(&self, level: f64) -> Option<f64> {
        self.bracketed(Depth(self.depth(f64::MIN).0 / 40).shortcuts(), |erm| self.objective(level).peak(erm))
    }
}

struct Induction<'a> {
    course: &'a Course<'a>,
    objective: Objective,
    steps: u32,
    values: Vec<f64>,
}

impl WithBackup for Induction<'_> {
    type Output = Option<f64>;

    fn with<C: Backup>(self) -> Option<f64> {
        let Self {
            course: &Course { mdp, ref states, ref last, ref undone, progress, .. },
            objective,
            steps,
            mut values,
        } = self;
        let (mut policy, mut undone, mut fresh) = (last.clone(), undone.iter().rev().peekable(), values.clone());
        for step in (0..steps).rev() {
            while let Some(change) = undone.next_if(|change| change.step > step) {
                policy[change.state as usize] = change.action;
            }
            let lambda = || lambda_at(objective.parameter, objective.gamma, step);
            let risk = if C::TRAITS.is_whole { Risk::default().with_parameter(lambda()) } else { objective.risk() };
            accelerated!(f64, (), {
                for &state in states {
                    let (taken, all) = (mdp.pairs(state).start + policy[state] as usize, mdp.pairs(state));
                    let (q, value) =
                        objective.step::<C>(&risk, &values, mdp.outcomes(taken), all.map(|pair| mdp.outcomes(pair)));
                    fresh[state] = if step == 0 { q } else { value };
                }
            });
            std::mem::swap(&mut values, &mut fresh);
            if progress.is_stopped() {
                return None;
            }
        }
        Some(objective.at_start(mdp, mdp.start_states().map(|state| values[state])))
    }
}
