//! The parts of a component's solve that only γ = 1 needs, where values can be infinite.

use super::{Bellman, Component};
use crate::criterion::Backup;
use crate::evaluate::bisect_positive;
use crate::evaluate::infinity::{INFINITE_GAIN, INFINITE_LOSS, INFINITY_THRESHOLD};

/// The stand-in for the infinity that has the sign of `direction`.
fn infinity_toward(direction: f64) -> f64 {
    if direction > 0.0 { INFINITE_GAIN } else { INFINITE_LOSS }
}

impl Component {
    /// Tests whether the states that move with the largest `change` diverge, and if so sets them to that infinity.
    ///
    /// The test gives every other state a huge value of the opposite sign, and sweeps on. A backup is monotone, so if
    /// the states all keep moving even then, nothing can stop them.
    pub(super) fn mark_diverging_states<C: Backup>(&mut self, bellman: &Bellman<C>, change: f64, sweeps: u64) -> bool {
        let is_infinite = |state: usize| self.values[state].abs() > INFINITY_THRESHOLD;
        let is_moving: Vec<_> =
            (0..self.changes.len()).map(|state| self.changes[state] / change > 1e-3 && !is_infinite(state)).collect();
        if change == 0.0 || !is_moving.contains(&true) {
            return false;
        }
        let mut isolated = self.clone();
        for outcome in &mut isolated.outcomes {
            if outcome.next.is_none_or(|next| !is_moving[next as usize] && !is_infinite(next as usize)) {
                (outcome.next, outcome.reward) = (None, outcome.reward - INFINITY_THRESHOLD.copysign(change));
            }
        }
        let [earlier, later] = [(); 2].map(|()| {
            (0..sweeps).for_each(|_| _ = isolated.sweep(bellman, 0.0));
            isolated.values.clone()
        });
        let moving = || (0..is_moving.len()).filter(|&state| is_moving[state]);
        let rounding = 16.0 * f64::EPSILON * sweeps as f64;
        let diverges =
            moving().all(|state| (later[state] - earlier[state]) * change.signum() > rounding * earlier[state].abs());
        if diverges {
            moving().for_each(|state| self.values[state] = infinity_toward(change));
        }
        diverges
    }

    /// The value of a component that is one state with a loop. It is the fixed point nearest to 0, which bisection
    /// finds to the last digit however rarely the loop is left.
    pub(super) fn self_loop_value<C: Backup>(&mut self, bellman: &Bellman<C>) -> f64 {
        let original = self.outcomes.clone();
        // Subtracting the value from the exits gives the same residual as adding it to the loop, and it keeps the
        // digits of the loop's rewards.
        let mut residual = |value: f64| {
            for (shifted, exit) in self.outcomes.iter_mut().zip(&original).filter(|(_, exit)| exit.next.is_none()) {
                shifted.reward = exit.reward - value;
            }
            self.sweep(bellman, 0.0);
            std::mem::take(&mut self.values[0])
        };
        let direction = residual(0.0);
        if direction == 0.0 {
            return 0.0;
        }
        let limit = infinity_toward(direction);
        let mut is_too_small = |size: f64| residual(size.copysign(direction)) * direction.signum() > 0.0;
        if is_too_small(limit.abs()) { limit } else { bisect_positive(limit.abs(), is_too_small).copysign(direction) }
    }
}
