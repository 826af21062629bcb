//! The distribution of a policy's discounted return.
//!
//! It works forward in time, and keeps for each state the returns collected on the paths to it, as *atoms*. Atoms that
//! are close together are replaced by their mean. So is the rest of the return, once it hardly varies. Each such
//! replacement keeps the mean and removes a known variance. The sum of those variances is the mean squared distance
//! between the true return and the computed one.

mod atoms;
mod tail;

use std::borrow::Cow;

pub(crate) use atoms::Moments;
use atoms::{Atom, AtomTable, Flow, MAX_ATOMS};
use rayon::prelude::*;
pub(crate) use tail::{LEVEL_SLACK, chance_below, cvar, quantile, value_at_risk};

use super::induction::Induction;
use super::rewards::RewardScale;
use super::{INFINITY_THRESHOLD, MAX_SWEEPS, Objective};
use crate::criterion::Criterion;
use crate::error::{Error, Result, refuse};
use crate::model::{Mdp, Outcome};
use crate::policy::{Cursor, Policy};
use crate::progress::Progress;

const MAX_STEPS: u32 = 100_000_000;

/// How finely a distribution is found.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    /// About how many atoms may be moved over all steps. This sets how many a state can hold.
    pub atoms: f64,
    /// The rest of the return counts as certain once it varies by no more than this part of the whole.
    pub resolution: f64,
}

impl Effort {
    pub const FULL: Self = Self { atoms: 1e8, resolution: 1e-9 };
}

pub(crate) struct Distribution {
    /// The atoms, in rising order of amount.
    pub atoms: Vec<Atom>,
    /// The variance of the true return less that of the atoms.
    pub lost_variance: f64,
    /// The most atoms that one step moved, on the scale of [`Effort::atoms`].
    pub(super) effort: f64,
}

/// The mean and the variance of the return under a stationary `policy`, by state. Only `states` are solved.
pub(crate) fn mean_and_variance(
    mdp: &Mdp,
    policy: &[u32],
    gamma: f64,
    states: &[usize],
    progress: &Progress,
) -> Option<Vec<(f64, f64)>> {
    let expected_sum = |gamma: f64, reward: &dyn Fn(usize, &Outcome) -> f64| {
        let model = mdp.following(policy, &|state, index| reward(state, mdp.outcome(index)));
        let neutral = Objective::of(Criterion::Neutral, 0.0, gamma);
        let values =
            neutral.state_values(&model, &vec![0; mdp.states()], states.iter().copied(), MAX_SWEEPS, progress)?;
        let limit = if gamma == 1.0 { INFINITY_THRESHOLD } else { f64::INFINITY };
        states.iter().all(|&state| values[state].abs() < limit).then_some(values)
    };
    let means = expected_sum(gamma, &|_, outcome| outcome.reward)?;
    let td_error = |state: usize, outcome: &Outcome| {
        outcome.reward + gamma * outcome.next.map_or(0.0, |next| means[next as usize]) - means[state]
    };
    let variances = expected_sum(gamma * gamma, &|state, outcome| td_error(state, outcome).powi(2))?;
    Some(means.into_iter().zip(variances).collect())
}

impl Distribution {
    /// With no `horizon`, the actions of the policy's last step apply for ever. The policy may not draw its actions.
    pub(super) fn of(
        (mdp, policy): (&Mdp, &Policy),
        gamma: f64,
        horizon: Option<u32>,
        effort: Effort,
        progress: &Progress,
    ) -> Result<Self> {
        let Induction { rewards: RewardScale { smallest, largest }, states, .. } =
            Induction::new(mdp, policy, Objective::of(Criterion::Neutral, 0.0, gamma), progress);
        let negligible_variance = (effort.resolution * smallest.min(largest)).powi(2);
        let likely_steps = (8.0 / (1.0 - gamma)).min(horizon.map_or(1000.0, f64::from));
        let (budget, mut most_moved, mut cursor) = (effort.atoms / likely_steps, 0, Cursor::new(policy));
        // The number of tables is fixed, so that the sums do not depend on the number of threads.
        let [mut current, mut previous]: [[AtomTable; 8]; 2] = Default::default();
        // The atoms of the episodes that have ended.
        let mut ended = Vec::new();
        // The mean and the variance of the rest of the return from each state, once the policy no longer changes.
        let mut tails: Option<Vec<(f64, f64)>> = None;
        let (mut discount, mut lost, mut most_remaining) = (1.0, 0.0, 0.0_f64);
        let (zero, moments) = ([(0.0, 1.0)], Moments::of([(0.0, 1.0)].into_iter()));
        for &Outcome { next, probability, .. } in &mdp.starts {
            match next {
                Some(state) => {
                    current[0].add(state as usize, &[Flow { probability, ..Flow::identity(&zero, &moments) }], 1)
                }
                None => ended.push((0.0, probability)),
            }
        }
        for step in 0.. {
            let actions = cursor.at(policy, step);
            if tails.is_none() && horizon.is_none() && step >= policy.last_change() {
                tails = mean_and_variance(mdp, actions, gamma, &states, progress);
                if tails.is_none() && !progress.is_stopped() {
                    let cause = if gamma < 1.0 {
                        "its rewards are too large to square"
                    } else {
                        "at γ = 1, it has to end its episodes"
                    };
                    refuse!("this policy's return has no finite mean and variance: {cause}");
                }
            }
            if progress.is_stopped() {
                return Err(Error::Interrupted);
            }
            let variance_bound = if Some(step) == horizon { 0.0 } else { (largest / (1.0 - gamma).max(1e-9)).powi(2) };
            let tail = |state: usize| tails.as_ref().map_or((0.0, variance_bound), |tails| tails[state]);
            std::mem::swap(&mut current, &mut previous);
            let occupied = || previous.iter().flat_map(AtomTable::states);
            let variance_to_come = |state, moments: &Moments| discount * discount * moments.mass * tail(state).1;
            let (count, remaining) = occupied().fold((0.0, 0.0), |(count, sum), (state, _, moments)| {
                (count + 1.0, sum + variance_to_come(state, moments))
            });
            most_remaining = most_remaining.max(remaining);
            // It stops once the remaining variance is negligible beside both the smallest reward and its own peak, or
            // is small beside the variance already lost. Without tails, stopping also loses the rest of the mean.
            let negligible = negligible_variance.min(effort.resolution.powi(2) * most_remaining);
            let small = lost * if tails.is_some() { 0.01 } else { 1e-8 };
            let is_last = remaining <= negligible.max(small) || step == MAX_STEPS;
            // A state that would add next to nothing to the variance already lost is ended early.
            let threshold = if is_last { f64::INFINITY } else { 0.005 * lost / count / f64::from(step + 1) };

            let mut acting = Vec::new();
            for (state, atoms, moments) in occupied() {
                let to_come = variance_to_come(state, moments);
                if to_come <= threshold && (is_last || tails.is_some()) {
                    ended.extend(atoms.iter().map(|&(amount, mass)| (amount + discount * tail(state).0, mass)));
                    lost += to_come;
                    continue;
                }
                let pair = |action: u32| mdp.pairs(state).start + action as usize;
                if policy.rule(actions[state]).is_empty() {
                    acting.push((pair(actions[state]), Cow::Borrowed(atoms), *moments));
                    continue;
                }
                let action = |atom: &Atom| policy.chances_of(actions[state], atom.0).next().map_or(0, |own| own.0);
                let mut by_action: Vec<_> = atoms.iter().map(|atom| (action(atom), *atom)).collect();
                by_action.sort_by_key(|own| own.0);
                for alike in by_action.chunk_by(|a, b| a.0 == b.0) {
                    let atoms = alike.iter().map(|own| own.1);
                    acting.push((pair(alike[0].0), atoms.clone().collect(), Moments::of(atoms)));
                }
            }
            let mut flows = Vec::new();
            for (pair, atoms, moments) in &acting {
                for &Outcome { next, probability, reward } in mdp.outcomes(*pair) {
                    let flow = Flow { next, atoms, moments, reward: discount * reward, probability };
                    if next.is_some() { flows.push(flow) } else { ended.extend(flow.arrivals()) }
                }
            }
            if ended.len() > if flows.is_empty() { MAX_ATOMS } else { 16 * MAX_ATOMS } {
                lost += atoms::compress(&mut ended);
            }
            if flows.is_empty() {
                break;
            }
            most_moved = most_moved.max(flows.iter().map(|flow| flow.atoms.len()).sum());
            flows.par_sort_by_key(|flow| flow.next);
            atoms::refill(&mut current, &flows, budget);
            lost += current.iter_mut().map(|table| std::mem::take(&mut table.lost_variance)).sum::<f64>();
            discount *= gamma;
        }
        ended.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // Two paths with the same return can round it differently.
        let same = |a: &Atom, b: &Atom| b.0 - a.0 <= 1e-14 * a.0.abs();
        let atoms = ended.chunk_by(same).map(|equal| (equal[0].0, equal.iter().map(|atom| atom.1).sum())).collect();
        Ok(Self { atoms, lost_variance: lost, effort: most_moved as f64 * likely_steps })
    }
}
