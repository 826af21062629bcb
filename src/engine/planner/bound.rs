//! Error bounds for the start and the states that the policy goes to, worked out from a finished run's Q.
//!
//! The bound that a run keeps as it goes covers every state and action, so one large number anywhere makes it wide. These
//! take their scale only from what the policy collects.

use super::run::rounding_of;
use crate::engine::Greedy;
use crate::evaluate::{Objective, Worths};
use crate::model::{Mdp, Outcome};
use crate::num::Precision;
use crate::progress::Progress;

/// The part of its size by which a worth is lowered, to measure how much it weighs in a backup.
const NUDGE: f64 = 1e-6;
/// With γ = 1: the part of its size that is added to each backup, which is far more than its rounding.
const MARGIN: f64 = 1.0 / (1u64 << 40) as f64;
/// There, an action that is worse by this part of its state's size is taken to be out of the running.
const FAR_WORSE: f64 = 1e-3;
const MOST_BACKUPS: usize = 4_000_000;

pub(super) struct Audit<'a> {
    mdp: &'a Mdp,
    objective: Objective,
    q: &'a [f64],
    /// By state: its best Q, and its value.
    best: Vec<f64>,
    values: Vec<f64>,
}

impl<'a> Audit<'a> {
    pub fn new(mdp: &'a Mdp, objective: Objective, q: &'a [f64]) -> Self {
        let of_rows = |start, pick: fn(f64, f64) -> f64| -> Vec<f64> {
            (0..mdp.states()).map(|state| q[mdp.pairs(state)].iter().copied().fold(start, pick)).collect()
        };
        let (best, worst) = (of_rows(f64::NEG_INFINITY, f64::max), of_rows(f64::INFINITY, f64::min));
        let values = best.iter().zip(worst).map(|(&best, worst)| objective.state_value(best, worst)).collect();
        Self { mdp, objective, q, best, values }
    }

    fn backup(&self, values: &[f64], pair: usize) -> f64 {
        self.objective.backup(&Worths { outcomes: self.mdp.outcomes(pair), values, gamma: self.objective.gamma })
    }

    /// The mean |reward| of `pair`, with the |value| of its next state if `with_values`, by the weights that the criterion
    /// gives its outcomes. A disaster of 10⁸ that has a weight of 10⁻⁶ rounds like a number of 100. The likeliest outcome
    /// counts in full, since backups are measured from it.
    fn size(&self, pair: usize, with_values: bool) -> f64 {
        let ahead =
            |outcome: &Outcome| outcome.next.map_or(0.0, |next| self.objective.gamma * self.values[next as usize]);
        let size = |outcome: &Outcome| outcome.reward.abs() + if with_values { ahead(outcome).abs() } else { 0.0 };
        let outcomes = self.mdp.outcomes(pair);
        let lowered = |by: f64| {
            let gamble = outcomes.iter().map(|own| (own.probability, own.reward + ahead(own) - by * size(own)));
            self.objective.backup(&gamble.collect::<Vec<_>>())
        };
        size(&outcomes[0]).max((lowered(0.0) - lowered(NUDGE)).abs() / NUDGE)
    }

    /// Whether `pair` of `state` is within `gap` of the best, or counts anyway because the criterion hedges.
    fn contends(&self, state: usize, pair: usize, gap: f64) -> bool {
        self.best[state] - self.q[pair] <= gap || self.objective.minds_every_action()
    }

    /// For γ < 1, from a `bound` that holds everywhere.
    ///
    /// An action that is worse than the best by twice a bound is not optimal. The start then depends only on the states
    /// that the other actions reach, and the largest Bellman residual among those gives a new bound, and so on.
    pub fn discounted(&self, mut bound: f64) -> f64 {
        let (mdp, gamma) = (self.mdp, self.objective.gamma);
        let (per_size, floor) = rounding_of(self.objective.criterion, self.objective.parameter, mdp, Precision::F64);
        let mut residuals = vec![None; mdp.pair_count()];
        loop {
            let mut largest = 0.0;
            mdp.reached(|state, pair| {
                let residual =
                    || (self.backup(&self.values, pair) - self.q[pair]).abs() + per_size * self.size(pair, true);
                let contends = self.contends(state, pair, 2.0 * bound);
                largest = if contends { residuals[pair].get_or_insert_with(residual).max(largest) } else { largest };
                contends
            });
            let tighter = (largest + floor) / (1.0 - gamma);
            if tighter >= bound / 2.0 || tighter.is_nan() {
                return bound.min(tighter);
            }
            bound = tighter;
        }
    }

    /// For backward induction: the rounding of so many `steps` of `greedy`, counted with their discount, if each backup
    /// errs by `per_size` of what goes into it. No value is more than its rewards can add up to.
    pub fn over_time(&self, greedy: &Greedy, steps: f64, per_size: f64) -> f64 {
        let taken = greedy.policy.pairs_taken(self.mdp).into_iter().map(|pair| self.size(pair, false));
        per_size * taken.fold(0.0, f64::max) * (1.0 + steps) * steps
    }

    /// For γ = 1, with the `states` in the order of a sweep. `None` if no bound is found, as where the best actions can
    /// go round a loop that is free.
    ///
    /// Values that every backup lowers are above the true ones, and values that every backup raises are below them.
    /// It gets such values by sweeping with a small margin added to each backup, and with it taken away.
    pub fn undiscounted(&self, states: &[u32], progress: &Progress) -> Option<f64> {
        let (mdp, mut sizes) = (self.mdp, vec![0.0; self.mdp.states()]);
        let mut contenders = vec![false; mdp.pair_count()];
        let is_reached = mdp.reached(|state, pair| {
            if pair == mdp.pairs(state).start {
                let best = mdp.pairs(state).find(|&pair| self.q[pair] == self.best[state]).unwrap_or(pair);
                sizes[state] = self.size(best, true) + self.values[state].abs();
            }
            contenders[pair] = self.contends(state, pair, FAR_WORSE * sizes[state]);
            contenders[pair]
        });
        let states: Vec<_> = states.iter().map(|&state| state as usize).filter(|&state| is_reached[state]).collect();
        let worth = |values: &[f64], state: usize| {
            // An action that stays where it is for nothing can be taken for ever, and is then worth 0.
            let waits = |pair| mdp.outcomes(pair).iter().all(|own| own.next == Some(state as u32) && own.reward == 0.0);
            let q = |pair| {
                if waits(pair) && !self.objective.minds_every_action() { 0.0 } else { self.backup(values, pair) }
            };
            let all = mdp.pairs(state).filter(|&pair| contenders[pair]).map(q);
            let (best, worst) =
                all.fold((f64::NEG_INFINITY, f64::INFINITY), |(best, worst), q| (best.max(q), worst.min(q)));
            self.objective.state_value(best, worst)
        };
        let distance = |margin: f64| {
            let (mut values, mut earlier) = (self.values.clone(), f64::INFINITY);
            for sweeps in (1..=MOST_BACKUPS / states.len() + 64).take_while(|_| !progress.is_stopped()) {
                // The largest move, in margins.
                let mut moved = 0.0_f64;
                for &state in &states {
                    let value = worth(&values, state) + margin * sizes[state];
                    moved = moved
                        .max((value - std::mem::replace(&mut values[state], value)).abs() / (MARGIN * sizes[state]));
                }
                if moved <= 0.5 {
                    return states.iter().map(|&state| (values[state] - self.values[state]).abs()).reduce(f64::max);
                } else if sweeps >= 128
                    && sweeps.is_power_of_two()
                    && moved > 0.9997 * std::mem::replace(&mut earlier, moved)
                {
                    break;
                }
            }
            None
        };
        let largest = states.iter().map(|&state| sizes[state]).fold(0.0, f64::max);
        let bound =
            Some(largest).filter(|size| size.is_finite()).and_then(|_| Some(distance(MARGIN)?.max(distance(-MARGIN)?)));
        bound.filter(|bound| 2.0 * bound <= FAR_WORSE * largest)
    }
}
