//! All that can be asked about a policy of any kind: its value, its return, its costs and where it goes.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};

use super::distribution::{chance_below, cvar, value_at_risk};
use super::evar::EvarSearch;
use super::induction::Induction;
use super::rewards::RewardScale;
use super::{Distribution, Effort, Followed, MAX_SWEEPS, Moments, Objective};
use crate::criterion::Criterion;
use crate::error::Result;
use crate::model::{Mdp, Outcome};
use crate::policy::Policy;
use crate::progress::Progress;

/// The effort of the first distribution. Each further one takes `GROWTH` times that of the last.
const FIRST_EFFORT: Effort = Effort { atoms: 1e5, resolution: 1e-6 };
const GROWTH: f64 = 4.0;
/// A value that is read from distributions is refined until two in a row agree to this part of it. Its error falls with
/// the square of the effort, so the last is far closer than that.
const VALUE_AGREEMENT: f64 = 2e-5;
/// The same for a policy with a target. That was planned to a tolerance, and a sweep has one for each of its levels.
const TARGET_AGREEMENT: f64 = 2e-4;

/// Reads a number from the atoms of a distribution.
type Reader<'a> = &'a dyn Fn(&[(f64, f64)]) -> f64;

/// A policy on a model. It keeps what several questions share.
pub(crate) struct Assessment<'a> {
    mdp: &'a Mdp,
    policy: &'a Policy,
    gamma: f64,
    /// 0 if there is none.
    horizon: u32,
    progress: &'a Progress,
    followed: OnceCell<Followed>,
    moments: OnceCell<Option<(f64, f64)>>,
    /// In rising order of effort.
    distributions: RefCell<Vec<Distribution>>,
}

impl<'a> Assessment<'a> {
    pub fn new(mdp: &'a Mdp, policy: &'a Policy, gamma: f64, horizon: u32, progress: &'a Progress) -> Self {
        let (followed, moments, distributions) = Default::default();
        Self { mdp, policy, gamma, horizon, progress, followed, moments, distributions }
    }

    fn followed(&self) -> &Followed {
        self.followed.get_or_init(|| self.followed_for(Criterion::Neutral))
    }

    fn followed_for(&self, criterion: Criterion) -> Followed {
        Followed::new(self.mdp, self.policy, self.gamma, self.horizon, criterion.traits())
    }

    /// The start value under `objective`, or `None` if it is undefined or was not found.
    pub fn value(&self, objective: Objective) -> Option<f64> {
        self.value_within(objective, if self.policy.target().is_some() { TARGET_AGREEMENT } else { VALUE_AGREEMENT })
    }

    /// The same, where a value that comes from the distribution is refined up to this `agreement`.
    pub fn value_within(&self, objective: Objective, agreement: f64) -> Option<f64> {
        let Objective { criterion, parameter, gamma, .. } = objective;
        let erm = |atoms: &[(f64, f64)], lambda| {
            // A backup takes its likeliest outcome first.
            let mut gamble: Vec<_> = atoms.iter().map(|&(amount, mass)| (mass, amount)).collect();
            gamble.sort_by(|a, b| b.0.total_cmp(&a.0));
            Objective::of(Criterion::Entropic, lambda, gamma).backup(&gamble)
        };
        let traits = criterion.traits();
        match criterion {
            Criterion::StaticCvar if parameter == 1.0 => Some(self.moments()?.0),
            Criterion::StaticCvar => self.read_off(agreement, &|atoms| cvar(atoms, parameter)),
            Criterion::StaticVar => self.read_off(agreement, &|atoms| value_at_risk(atoms, parameter)),
            Criterion::Erm if self.policy.target().is_some() => {
                self.read_off(agreement, &|atoms| erm(atoms, parameter))
            }
            Criterion::Evar if self.policy.target().is_some() => {
                let rewards = RewardScale::of(self.mdp, self.policy.pairs_taken(self.mdp).into_iter());
                let search = EvarSearch { level: parameter, rewards };
                let evar =
                    |atoms: &[_]| search.maximise(|lambda| Some(erm(atoms, lambda))).map_or(f64::NAN, |own| own.0);
                self.read_off(agreement, &evar)
            }
            _ if traits.is_robust || traits.weighs_worst_action => {
                self.followed_for(criterion).value(objective, self.progress)
            }
            _ => self.followed().value(objective, self.progress),
        }
    }

    /// The Q of each pair that a stationary policy takes under a nested `objective` with no horizon. The others have −∞.
    pub fn q(&self, objective: Objective) -> Option<Vec<f64>> {
        if self.horizon > 0 || self.policy.steps > 0 || objective.criterion.traits().is_whole {
            return None;
        }
        let Followed { mdp, policy, states, .. } = self.followed_for(objective.criterion);
        let own = objective.state_values(&mdp, &policy.actions, 0..states.len(), MAX_SWEEPS, self.progress)?;
        let (mut values, mut q) = (vec![0.0; self.mdp.states()], vec![f64::NEG_INFINITY; self.mdp.pair_count()]);
        states.iter().zip(own).for_each(|(&state, value)| values[state as usize] = value);
        for pair in self.policy.pairs_taken(self.mdp) {
            let value = objective.q(&values, self.mdp.outcomes(pair));
            q[pair] = if self.gamma == 1.0 { super::restore_infinity(value) } else { value };
        }
        Some(q)
    }

    /// Whether the episode ends with probability 1.
    pub fn is_proper(&self) -> bool {
        self.horizon > 0 || self.mdp.is_always_proper() || self.followed().is_proper()
    }

    /// The mean and the standard deviation of the return, if they are finite.
    pub fn moments(&self) -> Option<(f64, f64)> {
        *self.moments.get_or_init(|| {
            if self.policy.target().is_some() {
                let moments = |atoms: &[_]| Moments::of(atoms.iter().copied());
                let mean = self.read_off(TARGET_AGREEMENT, &|atoms| moments(atoms).mean())?;
                let distributions = self.distributions.borrow();
                let Distribution { atoms, lost_variance, .. } = distributions.last()?;
                return Some((mean, (moments(atoms).squared_deviation() + lost_variance).sqrt()));
            }
            let (Followed { mdp, policy, horizon, .. }, neutral) = (self.followed(), Criterion::Neutral);
            let induction = Induction::new(mdp, policy, Objective::of(neutral, 0.0, self.gamma), self.progress);
            induction.moments(*horizon).map(|(mean, variance)| (mean, variance.sqrt()))
        })
    }

    /// The chance that the return is less than `amount`.
    pub fn chance_below(&self, amount: f64, agreement: f64) -> Option<f64> {
        self.refined(&|atoms| chance_below(atoms, amount), &|chance, _| agreement * chance.max(0.01))
    }

    /// The expected discounted total of a cost that has these `amounts`, by outcome.
    pub fn total(&self, amounts: &[f64], gamma: f64) -> Option<f64> {
        let charging = self.mdp.charging(&[amounts]);
        let own = matches!(charging, Cow::Owned(_))
            .then(|| Followed::new(&charging, self.policy, self.gamma, self.horizon, Criterion::Neutral.traits()));
        let pays = |index: usize, outcome| Outcome { reward: amounts[index], ..outcome };
        own.as_ref().unwrap_or_else(|| self.followed()).expected(gamma, &pays, self.progress)
    }

    /// The chance that some step leads to `state`.
    pub fn reach(&self, state: u32) -> Option<f64> {
        let stops_there = |index, outcome| match self.mdp.destination(index) == Some(state) {
            true => Outcome { next: None, reward: 1.0, ..outcome },
            false => Outcome { reward: 0.0, ..outcome },
        };
        Some(self.followed().expected(1.0, &stops_there, self.progress)?.clamp(0.0, 1.0))
    }

    /// The distribution of the return.
    pub fn distribution(&self, effort: Effort) -> Result<Distribution> {
        let (gamma, horizon) = (self.gamma, (self.horizon > 0).then_some(self.horizon));
        match self.policy.target() {
            Some(_) => {
                Distribution::of((self.mdp, &self.policy.completed(self.mdp)), gamma, horizon, effort, self.progress)
            }
            None => {
                Distribution::of((&self.followed().mdp, &self.followed().policy), gamma, horizon, effort, self.progress)
            }
        }
    }

    /// An amount of the return. Near 0, its `agreement` is relative to a small part of the return's spread.
    fn read_off(&self, agreement: f64, amount: Reader) -> Option<f64> {
        self.refined(amount, &|value, spread| agreement * value.abs().max(0.01 * spread))
    }

    /// Reads a number from finer and finer distributions, until two in a row differ by no more than is
    /// `allowed(number, standard deviation)`. It does not depend on what else has been asked.
    fn refined(&self, read: Reader, allowed: &dyn Fn(f64, f64) -> f64) -> Option<f64> {
        let (mut distributions, mut effort) = (self.distributions.borrow_mut(), FIRST_EFFORT);
        let mut earlier: Option<(f64, f64)> = None;
        for index in 0.. {
            if index == distributions.len() {
                distributions.push(self.distribution(effort).ok()?);
            }
            let Distribution { atoms, lost_variance, effort: spent } = &distributions[index];
            let (number, variance) = (read(atoms), Moments::of(atoms.iter().copied()).squared_deviation());
            // Where the least number of atoms for a state has bound both, their agreement means nothing.
            let agrees = earlier.is_some_and(|(other, lost)| {
                2.0 * lost_variance <= lost && (number - other).abs() <= allowed(number, variance.sqrt())
            });
            effort.atoms = GROWTH * effort.atoms.max(*spent);
            if agrees
                || *lost_variance <= 4.0 * effort.resolution.powi(2) * variance
                || effort.atoms > Effort::FULL.atoms
            {
                return Some(number);
            }
            earlier = Some((number, *lost_variance));
        }
        None
    }
}

#[cfg(test)]
mod tests;
