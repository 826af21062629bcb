//! A chain's values in `f64`, to rounding: one component at a time, each after those that it leads to.

use super::chain::outcomes_read;
use super::component::{Component, Solved};
use super::objective::Worths;
use super::{Chain, Objective};
use crate::criterion::{Backup, WithBackup};
use crate::model::Outcome;
use crate::num::Real;
use crate::progress::Progress;

/// With γ = 1, these stand in for ±∞ while solving, since a backup can still make a finite value of them: a risk-seeking
/// agent does not mind some chance of losing for ever. They differ in size, so that a chance of each does not cancel.
pub(crate) const GAINS_FOR_EVER: f64 = 1e290;
pub(crate) const LOSES_FOR_EVER: f64 = -1e250;
/// A value past this size comes from one of them.
pub(crate) const ENDLESS: f64 = 1e145;
/// The sweeps of one component, where the user sets no limit.
pub(crate) const MOST_SWEEPS: u64 = 1_000_000;

/// A value that was solved with γ = 1, as the infinity that it may stand for.
pub(crate) fn unless_endless(value: f64) -> f64 {
    if value.abs() > ENDLESS { value * f64::INFINITY } else { value }
}

impl Chain<'_> {
    /// The value at the start of the policy last followed, unless it is undefined or not known. It can be infinite at γ = 1.
    pub fn value(&mut self, objective: Objective, progress: &Progress) -> Option<f64> {
        let (mdp, is_defined) = (self.mdp(), self.solve(objective, MOST_SWEEPS, progress)?);
        // The first action is the policy's own, so under a criterion that hedges it is worth its Q and not the hedged value.
        let worth = |state: usize| {
            let outcomes = mdp.outcomes(self.steps[self.places[state] as usize].1 as usize);
            let q = || objective.backup(&Worths { outcomes, values: &self.values, gamma: objective.gamma });
            if objective.criterion.traits().hedges { q() } else { self.values[state] }
        };
        let value = objective.at_start(mdp, mdp.start_states().map(worth));
        let value = if objective.gamma == 1.0 { unless_endless(value) } else { value };
        (is_defined || value.is_finite()).then_some(value)
    }

    /// Sets the `values` of the states reached, with at most so many `sweeps` of each component. Returns whether they
    /// are all defined, or `None` if some are not known. Those that are not defined are taken as [`LOSES_FOR_EVER`].
    pub fn solve(&mut self, objective: Objective, sweeps: u64, progress: &Progress) -> Option<bool> {
        self.values.resize(self.mdp().states(), 0.0);
        self.places.resize(self.mdp().states(), 0);
        (0..).zip(&self.steps).for_each(|(place, &(state, _))| self.places[state as usize] = place);
        let solver = Solver { chain: self, objective, sweeps, progress };
        objective.criterion.with_backup(solver).expect("an objective has a backup")
    }
}

struct Solver<'a, 'b> {
    chain: &'a mut Chain<'b>,
    objective: Objective,
    sweeps: u64,
    progress: &'a Progress,
}

impl WithBackup for Solver<'_, '_> {
    type Output = Option<bool>;

    fn with<C: Backup>(self) -> Option<bool> {
        let Self { chain, objective, sweeps, progress } = self;
        let (mdp, risk, mut component) = (chain.mdp(), objective.risk(), Component::default());
        let (Chain { steps, ends, values, places, .. }, mut is_defined) = (chain, true);
        // The actions that a state's value depends on, besides the policy's own.
        let others = |state: u32| mdp.pairs(state as usize).filter(|_| C::TRAITS.hedges);
        for (start, &end) in [0].into_iter().chain(ends.iter().copied()).zip(&*ends) {
            if let [(state, pair)] = steps[start..end]
                && outcomes_read(mdp, state, pair, C::TRAITS.hedges).iter().all(|outcome| outcome.next != Some(state))
            {
                let (taken, others) = (mdp.outcomes(pair as usize), others(state).map(|pair| mdp.outcomes(pair)));
                values[state as usize] = accelerated!(f64, (), { objective.step::<C>(&risk, values, taken, others).1 });
                continue;
            }
            let seen_from_inside = |outcome: &Outcome| match outcome.next.map(|next| (next, places[next as usize])) {
                Some((_, place)) if place as usize >= start => Outcome { next: Some(place - start as u32), ..*outcome },
                Some((next, _)) => Outcome {
                    next: None,
                    reward: values[next as usize].fma(objective.gamma, outcome.reward),
                    ..*outcome
                },
                None => *outcome,
            };
            component.load(steps[start..end].iter().map(|&(state, pair)| {
                [pair as usize]
                    .into_iter()
                    .chain(others(state))
                    .map(|pair| mdp.outcomes(pair).iter().map(seen_from_inside))
            }));
            match component.solve::<C>(&objective, sweeps, progress) {
                Solved::Settled => {}
                Solved::Undefined => {
                    component.values.fill(LOSES_FOR_EVER);
                    is_defined = false;
                }
                Solved::Unknown => return None,
            }
            steps[start..end]
                .iter()
                .zip(&component.values)
                .for_each(|(&(state, _), &value)| values[state as usize] = value);
        }
        Some(is_defined)
    }
}
