//! Turns the best mixture into a stationary policy that draws its action in no more states than there are limits.
//!
//! All candidates of that mixture are best at its prices, and so is any policy that is put together from their actions. So
//! they can be moved toward each other until they differ in only a few states. An exact program over how often each of the
//! differing actions is taken then has a vertex of the kind wanted (Altman, 1999).

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::mixture::{Mixture, excess};
use super::pricing::{Candidate, Pricing};
use super::program::{Constraint, largest, maximise};
use crate::error::Result;
use crate::model::Outcome;
use crate::policy::Policy;

/// A smaller probability than this is the rounding of the program.
const NEGLIGIBLE: f64 = 1e-11;

/// Gives each candidate, in the states that it does not reach, the action of the first one that does.
fn aligned(pricing: &Pricing, candidates: &[Arc<Candidate>]) -> Vec<Arc<Candidate>> {
    let mdp = &pricing.mdp;
    let reached =
        |own: &Arc<Candidate>| mdp.reached(|state, pair| pair == mdp.pairs(state).start + own.actions[state] as usize);
    let reached: Vec<_> = candidates.iter().map(reached).collect();
    let align = |(index, own): (usize, &Arc<Candidate>)| {
        let action = |state: usize| {
            let first = [index].into_iter().chain(0..candidates.len()).find(|&other| reached[other][state]);
            candidates[first.unwrap_or(0)].actions[state]
        };
        Arc::new(Candidate { actions: (0..mdp.states()).map(action).collect(), totals: own.totals.clone() })
    };
    candidates.iter().enumerate().map(align).collect()
}

/// Moves two of the `candidates` toward each other, as long as some mixture of them all is still worth `enough`.
fn bring_together(
    pricing: &Pricing,
    candidates: &mut [Arc<Candidate>],
    pair: [usize; 2],
    limits: &[f64],
    enough: f64,
) -> Result<()> {
    let mut size = usize::MAX;
    'halving: loop {
        let [first, second] = pair.map(|index| candidates[index].clone());
        let differing: Vec<_> =
            (0..first.actions.len()).filter(|&state| first.actions[state] != second.actions[state]).collect();
        size = size.min(differing.len() / 2);
        if differing.len() <= limits.len() + 1 || size == 0 {
            return Ok(());
        }
        for states in differing.chunks(size) {
            let mut actions = first.actions.clone();
            states.iter().for_each(|&state| actions[state] = second.actions[state]);
            let Some(between) = pricing.candidate(actions)?.map(Arc::new) else { continue };
            // With one limit, one of the two can always make way for it.
            for index in pair {
                let replaced = std::mem::replace(&mut candidates[index], between.clone());
                if Mixture::best(candidates, limits).is_some_and(|mixture| mixture.value >= enough) {
                    continue 'halving;
                }
                candidates[index] = replaced;
            }
        }
        size /= 2;
    }
}

/// The policy and its value, from the `candidates` of a mixture that is worth more than `enough`. It is `None` if no
/// stationary policy matches it, which can happen with γ = 1 if a candidate goes on for ever.
pub(super) fn stationary(
    pricing: &Pricing,
    candidates: &[Arc<Candidate>],
    limits: &[f64],
    enough: f64,
) -> Result<Option<(Policy, f64)>> {
    let (mdp, mut candidates) = (&pricing.mdp, aligned(pricing, candidates));
    for pair in (0..candidates.len()).flat_map(|second| (0..second).map(move |first| [first, second])) {
        bring_together(pricing, &mut candidates, pair, limits, enough)?;
    }
    let candidates = aligned(pricing, &candidates);
    let base = &candidates[0];
    let differences = |state| {
        candidates
            .iter()
            .map(move |own| (state, own.actions[state]))
            .filter(|&(state, action)| action != base.actions[state])
    };
    let mut others: Vec<(usize, u32)> = mdp.acting_states().flat_map(differences).collect();
    others.sort_unstable();
    others.dedup();
    if others.is_empty() {
        return Ok(Some((pricing.policy(&base.actions, &FxHashMap::default()), base.totals[0])));
    }

    // Each time that another action is taken, any total changes by that action's advantage under the base policy. The visits
    // to a state are such a total too.
    let states: Vec<_> = others.chunk_by(|a, b| a.0 == b.0).map(|own| own[0].0).collect();
    let amount = |total: usize, state: usize, outcome: usize| match total.checked_sub(pricing.amounts.len()) {
        None => pricing.amounts[total][outcome],
        Some(visited) => f64::from(state == states[visited]),
    };
    let totals = 0..pricing.amounts.len() + states.len();
    let models =
        totals.clone().map(|total| mdp.following(&base.actions, &|state, outcome| amount(total, state, outcome)));
    let Some(values) = pricing.values(models.collect())? else { return Ok(None) };
    let advantage = |total: usize, &(state, action): &(usize, u32)| {
        let (pair, values) = (mdp.pairs(state).start + action as usize, &values[total].1);
        let error = |(index, outcome): (usize, &Outcome)| {
            let later = outcome.next.map_or(0.0, |next| values[next as usize]);
            outcome.probability * (amount(total, state, index) + pricing.gamma * later - values[state])
        };
        mdp.indexed_outcomes(pair).map(error).sum::<f64>()
    };
    let advantages: Vec<Vec<f64>> =
        totals.map(|total| others.iter().map(|other| advantage(total, other)).collect()).collect();
    if !advantages.iter().flatten().all(|advantage| advantage.is_finite()) {
        return Ok(None);
    }

    // A state can be very rare, so how often an action is taken is counted in units of the most visits to any of them.
    let starts = &values[pricing.amounts.len()..];
    let unit = largest(starts.iter().map(|visits| visits.0));
    let costs = advantages[1..]
        .iter()
        .zip(excess(base, limits))
        .map(|(row, excess)| Constraint::at_most(row.clone(), -excess / unit));
    let visits = states.iter().zip(&advantages[pricing.amounts.len()..]).zip(starts).map(|((&state, row), visits)| {
        Constraint::at_most(
            others.iter().zip(row).map(|(other, more)| f64::from(other.0 == state) - more),
            visits.0 / unit,
        )
    });
    let Some(optimum) = maximise(&advantages[0], &costs.chain(visits).collect::<Vec<_>>()) else { return Ok(None) };
    let total = |total: usize| {
        values[total].0
            + unit * advantages[total].iter().zip(&optimum.variables).map(|(more, taken)| more * taken).sum::<f64>()
    };

    let draw = |(index, &state): (usize, &usize)| {
        let visits = total(pricing.amounts.len() + index);
        let taken = others.iter().zip(&optimum.variables).filter(|&(other, &taken)| other.0 == state && taken > 0.0);
        let mut chances: Vec<_> =
            taken.map(|(other, taken)| (other.1, unit * taken / visits.max(unit * taken))).collect();
        let rest = 1.0 - chances.iter().map(|own| own.1).sum::<f64>();
        if rest > NEGLIGIBLE {
            chances.push((base.actions[state], rest));
        } else {
            chances.iter_mut().for_each(|own| own.1 /= 1.0 - rest);
        }
        chances.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        (state, chances)
    };
    Ok(Some((pricing.policy(&base.actions, &states.iter().enumerate().map(draw).collect()), total(0))))
}
