//! Newton's method, for a component that is left so rarely, or in so many ways, that extrapolation does not help.
//! `kernels/evaluate/newton.cuh` has the same steps.

use super::{Bellman, Component};
use crate::criterion::Backup;
use crate::model::Outcome;
use crate::num::Real;
use crate::progress::Progress;

pub(crate) const MAX_NEWTON_STEPS: u32 = 40;

/// One state's linearised Bellman equation: its step = `residual` + Σ weight·(the step of each state).
struct Equation {
    weights: Vec<f64>,
    /// The weight that is lost to the discount or leaves the component. With it, the weights sum to 1.
    exit: f64,
    residual: f64,
}

impl Component {
    /// Returns whether the values converged. If they did not, they are left as they were.
    pub(super) fn newton<C: Backup>(&mut self, bellman: &Bellman<C>, progress: &Progress) -> bool {
        let (before, mut last_step) = (self.values.clone(), f64::INFINITY);
        for _ in (0..MAX_NEWTON_STEPS).take_while(|_| !progress.is_stopped()) {
            let equations = (0..self.values.len()).map(|state| self.linearise(bellman, state));
            let Some(steps) = solve_linear(equations.collect()) else { break };
            self.values.iter_mut().zip(&steps).for_each(|(value, step)| *value += step);
            let largest = |numbers: &[f64]| numbers.iter().fold(0.0, |largest, number| number.abs().max(largest));
            let (step, size) = (largest(&steps), largest(&self.values));
            // Small steps that have stopped shrinking are rounding error, which a rare exit magnifies.
            if step <= 1e-14 * size || step <= 1e-7 * size && step > 0.5 * last_step {
                return true;
            }
            last_step = step;
        }
        self.values = before;
        false
    }

    /// Linearises the backup of `state` at the present values, by finite differences.
    fn linearise<C: Backup>(&self, bellman: &Bellman<C>, state: usize) -> Equation {
        let offsets = &self.first_outcome[self.first_action[state]..=self.first_action[state + 1]];
        let (outcomes, gamma) = (&self.outcomes[offsets[0]..offsets[offsets.len() - 1]], bellman.gamma);
        // The backup is applied to the TD errors and not to the targets, so that a rare exit is not lost in rounding.
        let td_error = |outcome: &Outcome| {
            let ahead = outcome.next.map_or(0.0, |next| self.values[next as usize]).fma(gamma, -self.values[state]);
            Outcome { next: None, reward: outcome.reward + ahead, ..*outcome }
        };
        let mut errors: Vec<_> = outcomes.iter().map(td_error).collect();
        let residual = |errors: &[Outcome]| {
            let mut actions = offsets.windows(2).map(|ends| &errors[ends[0] - offsets[0]..ends[1] - offsets[0]]);
            let chosen = actions.next().expect("a state has an action");
            accelerated!(f64, (), { bellman.actions(&[], chosen, actions).value })
        };
        let mut equation = Equation { weights: vec![0.0; self.values.len()], exit: 0.0, residual: residual(&errors) };
        let size =
            |(outcome, error): (&Outcome, &Outcome)| outcome.probability * (outcome.reward.abs() + error.reward.abs());
        let mean_size: f64 = outcomes.iter().zip(&errors).map(size).sum();
        for (index, outcome) in outcomes.iter().enumerate() {
            let error = errors[index].reward;
            let delta = (1e-6 * mean_size).max(1e-7 * error.abs()).max(1e-200);
            errors[index].reward = error - delta;
            let weight = ((equation.residual - residual(&errors)) / delta).max(0.0);
            errors[index].reward = error;
            equation.exit += if outcome.next.is_some() { (1.0 - gamma) * weight } else { weight };
            outcome.next.iter().for_each(|&next| equation.weights[next as usize] += gamma * weight);
        }
        equation
    }
}

/// Solves for the steps, or returns `None` if some states have no exit.
///
/// This is Gaussian elimination in a form that never subtracts, so even the rarest exit keeps its digits (Grassmann,
/// Taksar and Heyman, 1985).
fn solve_linear(mut equations: Vec<Equation>) -> Option<Vec<f64>> {
    for state in 0..equations.len() {
        let (pivot, later) = equations[state..].split_first_mut()?;
        let weights = &mut pivot.weights[state + 1..];
        let leaving = pivot.exit + weights.iter().sum::<f64>();
        weights.iter_mut().chain([&mut pivot.exit, &mut pivot.residual]).for_each(|term| *term /= leaving);
        for other in later.iter_mut().filter(|other| other.weights[state] > 0.0) {
            let share = other.weights[state];
            other.weights[state + 1..].iter_mut().zip(&*weights).for_each(|(weight, added)| *weight += share * added);
            (other.exit, other.residual) = (other.exit + share * pivot.exit, other.residual + share * pivot.residual);
        }
    }
    let mut steps = vec![0.0; equations.len()];
    for (state, Equation { weights, residual, .. }) in equations.iter().enumerate().rev() {
        steps[state] = residual
            + weights[state + 1..].iter().zip(&steps[state + 1..]).map(|(weight, step)| weight * step).sum::<f64>();
    }
    steps.iter().all(|step| step.is_finite()).then_some(steps)
}
