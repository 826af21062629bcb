//! Solves one strongly connected component of a chain, once the values of the states that it leads to are known.
//!
//! It uses Gauss–Seidel sweeps with Aitken's extrapolation, and turns to Newton's method where those are slow.
//! `kernels/evaluate/value.cuh` has the same sweeps.

mod newton;
mod undiscounted;

#[cfg(test)]
pub(crate) use newton::MAX_NEWTON_STEPS;

use super::INFINITY_THRESHOLD;
use super::bellman::Bellman;
use crate::criterion::Backup;
use crate::model::Outcome;
use crate::num::Real;
use crate::progress::Progress;

/// After this many backups, a component counts as not converging.
const MAX_BACKUPS: usize = 200_000_000;
/// After this many sweeps in a row with no progress, the remaining change is taken to be rounding.
pub(crate) const MAX_STALLED_SWEEPS: u32 = 32;
pub(crate) const SWEEPS_BEFORE_NEWTON: u64 = 128;
/// The ratio ρ of one change to the last is steady once it moves by less than this fraction of 1 − ρ.
pub(crate) const STEADY_RATIO: f64 = 0.01;
const MAX_NEWTON_STATES: usize = 2000;

/// A component as a model of its own. An outcome that leaves it ends the episode, with the reward r + γ·V(next).
#[derive(Clone, Default)]
pub(super) struct Component {
    pub values: Vec<f64>,
    /// Each state has the policy's action first, followed by any others that its backup reads.
    outcomes: Vec<Outcome>,
    first_outcome: Vec<usize>,
    first_action: Vec<usize>,
    /// How far the last sweep moved each value, or 0 where that was only rounding.
    changes: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convergence {
    Converged,
    /// The episode never ends and its rewards cancel on average, so their sum has no limit.
    Undefined,
    /// The solve ran out of sweeps, overflowed or was interrupted.
    Failed,
}

struct SweepSummary {
    /// The entry of `changes` with the largest magnitude.
    change: f64,
    /// The largest |value|.
    size: f64,
}

impl Component {
    /// Loads the outcomes of each action of each state, and sets the values to 0.
    pub fn load<Action: Iterator<Item = Outcome>>(
        &mut self,
        states: impl Iterator<Item = impl Iterator<Item = Action>>,
    ) {
        let Self { values, outcomes, first_outcome, first_action, changes } = self;
        outcomes.clear();
        for offsets in [&mut *first_outcome, &mut *first_action] {
            offsets.clear();
            offsets.push(0);
        }
        for actions in states {
            for action in actions {
                outcomes.extend(action);
                first_outcome.push(outcomes.len());
            }
            first_action.push(first_outcome.len() - 1);
        }
        for by_state in [values, changes] {
            by_state.clear();
            by_state.resize(first_action.len() - 1, 0.0);
        }
    }

    /// Iterates the values to their fixed point.
    pub fn solve<C: Backup>(&mut self, bellman: &Bellman<C>, max_sweeps: u64, progress: &Progress) -> Convergence {
        let (states, is_undiscounted) = (self.values.len(), bellman.gamma == 1.0);
        if is_undiscounted && states == 1 {
            self.values[0] = self.self_loop_value(bellman);
            return Convergence::Converged;
        }
        let largest_reward = self.outcomes.iter().fold(0.0, |largest, outcome| outcome.reward.abs().max(largest));
        let (mut last_change, mut last_ratio, mut change_at_jump) = (f64::NAN, f64::NAN, f64::INFINITY);
        let (mut least_change, mut stalled) = (f64::INFINITY, 0);
        for sweeps in 1..=max_sweeps.min((MAX_BACKUPS / states + 1000) as u64) {
            // Rounding can keep the last digits cycling, so the tolerance grows with the number of sweeps.
            let tolerance = (2 + sweeps / 16).min(1024) as f64 * f64::EPSILON;
            let SweepSummary { change, size } = self.sweep(bellman, tolerance);
            if !change.is_finite() || progress.is_stopped() {
                break;
            }
            // A small value that is the difference of large ones carries their rounding, and never meets its tolerance.
            let is_stalled = least_change <= change.abs() && change.abs() <= tolerance * size.max(largest_reward);
            (least_change, stalled) = (least_change.min(change.abs()), if is_stalled { stalled + 1 } else { 0 });
            let is_check_due = sweeps >= 16 && sweeps.is_power_of_two() || stalled == MAX_STALLED_SWEEPS;
            if is_undiscounted && is_check_due && self.mark_diverging_states(bellman, change, sweeps.div_ceil(2)) {
                (last_change, least_change, stalled) = (f64::NAN, f64::INFINITY, 0);
                continue;
            }
            if change == 0.0 || stalled == MAX_STALLED_SWEEPS {
                let never_ends = is_undiscounted && self.outcomes.iter().all(|outcome| outcome.next.is_some());
                let is_undefined = never_ends && 0.0 < size && size < INFINITY_THRESHOLD;
                return if is_undefined { Convergence::Undefined } else { Convergence::Converged };
            }
            // Newton's method is tried once the sweeps have cost about as much as one of its steps.
            let is_slow = sweeps >= SWEEPS_BEFORE_NEWTON.max((states * states / 2048) as u64);
            if is_slow && sweeps.is_power_of_two() && states <= MAX_NEWTON_STATES && self.newton(bellman, progress) {
                (last_change, least_change) = (f64::NAN, f64::INFINITY);
                continue;
            }

            // Aitken's extrapolation: once the changes form a geometric series, the values jump to its limit. A loop
            // that is rarely left then takes tens of sweeps and not millions. Diverging values have a ratio of 1 up to
            // rounding, and must not jump.
            let ratio = change / last_change;
            let is_geometric = ratio > 0.0 && (ratio - last_ratio).abs() < STEADY_RATIO * (1.0 - ratio);
            let is_contracting = !is_undiscounted || (1.0 - ratio) * change.abs() > 64.0 * f64::EPSILON * size;
            (last_change, last_ratio) = (change, ratio);
            // The change has to halve between jumps, so that a bad jump cannot repeat for ever.
            if is_geometric && is_contracting && change.abs() < 0.5 * change_at_jump {
                for (value, change) in self.values.iter_mut().zip(&self.changes) {
                    *value += change * ratio / (1.0 - ratio);
                }
                (last_change, change_at_jump, least_change) = (f64::NAN, change.abs(), f64::INFINITY);
            }
        }
        Convergence::Failed
    }

    /// Backs up each state in place. A change within the relative `tolerance` counts as none.
    fn sweep<C: Backup>(&mut self, bellman: &Bellman<C>, tolerance: f64) -> SweepSummary {
        let Self { values, outcomes, first_outcome, first_action, changes } = self;
        accelerated!(f64, (), {
            let (mut change, mut size) = (0.0_f64, 0.0);
            for (state, actions) in first_action.windows(2).enumerate() {
                let action = |action: usize| &outcomes[first_outcome[action]..first_outcome[action + 1]];
                let value = bellman.actions(values, action(actions[0]), (actions[0] + 1..actions[1]).map(action)).value;
                let difference = value - std::mem::replace(&mut values[state], value);
                changes[state] = if difference.abs() <= tolerance * value.abs() { 0.0 } else { difference };
                change = if changes[state].abs() <= change.abs() { change } else { changes[state] };
                size = size.at_least(value.abs());
            }
            SweepSummary { change, size }
        })
    }
}
