//! Error bounds computed from a finished run's Q, which hold at the start and in the states that the policy visits.
//!
//! The bound that a run keeps while it sweeps covers every state and action, so one large number anywhere makes it
//! loose. The bounds here take their scale only from the rewards that the policy collects.

use super::run::rounding_of;
use crate::engine::Greedy;
use crate::evaluate::Objective;
use crate::model::{Mdp, Outcome};
use crate::num::Precision;
use crate::progress::Progress;

/// The relative step of the finite difference that measures the weights of a backup.
const DELTA: f64 = 1e-6;
/// The relative margin that the bound for γ = 1 adds to each backup. It is far more than the backup's rounding.
const MARGIN: f64 = 1.0 / (1u64 << 40) as f64;
/// With γ = 1, an action is ruled out if it trails the best by this fraction of its state's scale.
const ELIMINATION_GAP: f64 = 1e-3;
const MAX_BACKUPS: usize = 4_000_000;

pub(super) struct ErrorBounds<'a> {
    mdp: &'a Mdp,
    objective: Objective,
    q: &'a [f64],
    /// Each state's best Q.
    best: Vec<f64>,
    values: Vec<f64>,
}

impl<'a> ErrorBounds<'a> {
    pub fn new(mdp: &'a Mdp, objective: Objective, q: &'a [f64]) -> Self {
        let backups = (0..mdp.states()).map(|state| objective.greedy(q[mdp.pairs(state)].iter().copied()));
        let (best, values) = backups.map(|(_, backup)| (backup.q, backup.value)).unzip();
        Self { mdp, objective, q, best, values }
    }

    /// The magnitude that the rounding of the backup of `pair` is proportional to.
    ///
    /// It is the mean |reward|, plus the discounted |value| of the next state if `with_values`, under the weights that
    /// the criterion gives the outcomes. A loss of 10⁸ with a weight of 10⁻⁶ thus rounds like a number of 100. The
    /// likeliest outcome counts in full, because backups measure the others from it.
    fn scale(&self, pair: usize, with_values: bool) -> f64 {
        let ahead =
            |outcome: &Outcome| outcome.next.map_or(0.0, |next| self.objective.gamma * self.values[next as usize]);
        let size = |outcome: &Outcome| outcome.reward.abs() + if with_values { ahead(outcome).abs() } else { 0.0 };
        let outcomes = self.mdp.outcomes(pair);
        let lowered = |by: f64| {
            let lower = |outcome: &Outcome| (outcome.probability, outcome.reward + ahead(outcome) - by * size(outcome));
            self.objective.backup(&outcomes.iter().map(lower).collect::<Vec<_>>())
        };
        size(&outcomes[0]).max((lowered(0.0) - lowered(DELTA)).abs() / DELTA)
    }

    /// Whether `pair` can affect the value of `state`. It can if it is within `gap` of the best, and under a criterion
    /// that weighs the worst action, every pair can.
    fn is_candidate(&self, state: usize, pair: usize, gap: f64) -> bool {
        self.best[state] - self.q[pair] <= gap || self.objective.weighs_worst_action()
    }

    /// Tightens a `bound` that holds everywhere, for γ < 1.
    ///
    /// An action that trails the best by twice the bound is not optimal. The start therefore depends only on the states
    /// that the remaining actions reach. The largest Bellman residual among those gives a new bound, and so on.
    pub fn discounted(&self, mut bound: f64) -> f64 {
        let Self { mdp, objective, q, ref values, .. } = *self;
        let (relative, floor) = rounding_of(objective.criterion, objective.parameter, mdp, Precision::F64);
        let residual =
            |pair| (objective.q(values, mdp.outcomes(pair)) - q[pair]).abs() + relative * self.scale(pair, true);
        let mut residuals = vec![None; mdp.pair_count()];
        loop {
            let mut largest = 0.0;
            mdp.reached(|state, pair| {
                let is_candidate = self.is_candidate(state, pair, 2.0 * bound);
                if is_candidate {
                    largest = residuals[pair].get_or_insert_with(|| residual(pair)).max(largest);
                }
                is_candidate
            });
            let tighter = (largest + floor) / (1.0 - objective.gamma);
            if tighter >= bound / 2.0 || tighter.is_nan() {
                return bound.min(tighter);
            }
            bound = tighter;
        }
    }

    /// The rounding error of backward induction along the policy of `greedy`, if each backup has this `relative` error.
    ///
    /// `steps` is the sum of the discounts of all steps. No value can exceed that many times the largest reward.
    pub fn over_time(&self, greedy: &Greedy, steps: f64, relative: f64) -> f64 {
        let rewards = greedy.policy.pairs_taken(self.mdp).into_iter().map(|pair| self.scale(pair, false));
        relative * rewards.fold(0.0, f64::max) * (1.0 + steps) * steps
    }

    /// The bound for γ = 1, with the `states` in the order of a sweep. It returns `None` if it finds no bound, as when
    /// the best actions include a zero-reward cycle.
    ///
    /// Values that every backup lowers lie above the true ones, and values that every backup raises lie below them.
    /// Sweeping with a small margin added to each backup gives the first kind, and subtracting it gives the second.
    pub fn undiscounted(&self, states: &[u32], progress: &Progress) -> Option<f64> {
        let Self { mdp, objective, .. } = *self;
        let (mut scales, mut is_candidate) = (vec![0.0; mdp.states()], vec![false; mdp.pair_count()]);
        let is_reached = mdp.reached(|state, pair| {
            if pair == mdp.pairs(state).start {
                let best = mdp.pairs(state).find(|&pair| self.q[pair] == self.best[state]).unwrap_or(pair);
                scales[state] = self.scale(best, true) + self.values[state].abs();
            }
            is_candidate[pair] = self.is_candidate(state, pair, ELIMINATION_GAP * scales[state]);
            is_candidate[pair]
        });
        let states: Vec<_> = states.iter().map(|&state| state as usize).filter(|&state| is_reached[state]).collect();
        let backup = |values: &[f64], state: usize| {
            // A self-loop with no reward can be taken for ever, which earns 0.
            let is_idle = |outcome: &Outcome| outcome.next == Some(state as u32) && outcome.reward == 0.0;
            let q = |outcomes: &[Outcome]| {
                let earns_nothing = outcomes.iter().all(is_idle) && !objective.weighs_worst_action();
                if earns_nothing { 0.0 } else { objective.q(values, outcomes) }
            };
            let candidates = mdp.pairs(state).filter(|&pair| is_candidate[pair]);
            objective.greedy(candidates.map(|pair| q(mdp.outcomes(pair)))).1.value
        };
        // How far the values move when each backup has this margin added.
        let distance = |margin: f64| {
            let (mut values, mut earlier_change) = (self.values.clone(), f64::INFINITY);
            for sweeps in (1..=MAX_BACKUPS / states.len() + 64).take_while(|_| !progress.is_stopped()) {
                // The largest change, in units of the margin.
                let mut change = 0.0_f64;
                for &state in &states {
                    let value = backup(&values, state) + margin * scales[state];
                    let difference = value - std::mem::replace(&mut values[state], value);
                    change = change.max(difference.abs() / (MARGIN * scales[state]));
                }
                if change <= 0.5 {
                    return states.iter().map(|&state| (values[state] - self.values[state]).abs()).reduce(f64::max);
                }
                let is_check_due = sweeps >= 128 && sweeps.is_power_of_two();
                if is_check_due && change > 0.9997 * std::mem::replace(&mut earlier_change, change) {
                    break;
                }
            }
            None
        };
        let largest = Some(states.iter().map(|&state| scales[state]).fold(0.0, f64::max)).filter(|x| x.is_finite())?;
        let bound = distance(MARGIN)?.max(distance(-MARGIN)?);
        (2.0 * bound <= ELIMINATION_GAP * largest).then_some(bound)
    }
}
