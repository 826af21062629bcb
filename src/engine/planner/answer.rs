//! The result of a planner's run once its sweeps have ended: its policy, its status and its error bound.

use super::bound::ErrorBounds;
use super::undiscounted::PolicyIteration;
use super::{PlannerModel, PlannerRun, Sweeps};
use crate::engine::{Greedy, Job, Run, RunState, Solution, Span};
use crate::num::{Float, Precision};
use crate::progress::Progress;

/// Actions are tied if their Q differ by no more than this part of the best, in a precision that computes in `T`.
pub(crate) fn tie<T: Float>() -> f64 {
    8.0 * T::ROUNDING
}

/// A run whose sweeps have ended, and what it was asked.
pub(crate) struct FinishedRun<'a, T> {
    pub job: &'a Job,
    pub model: &'a PlannerModel<T>,
    pub config: &'a Run,
    pub run: &'a PlannerRun<T>,
    pub progress: &'a Progress,
}

impl<T: Float> FinishedRun<'_, T> {
    /// `q(pair)` is the run's table, by pair of the planner's model.
    pub fn solution(&self, Sweeps { curve, choices }: Sweeps, q: impl Fn(usize) -> T) -> Solution {
        let Self { job, model, config, run, .. } = *self;
        // A run that has settled by its span bounds has yet to add their shift.
        let run_state = RunState::from_code(run.run_state);
        let shift = T::from_f64(if run_state == RunState::Finished { run.shift } else { 0.0 });
        let q = || model.by_pair(|pair| q(pair) + shift);
        let run_state = if job.kind.algorithm.is_damped() { self.unless_stuck(run_state, q) } else { run_state };
        let backs_up = job.kind.algorithm.backs_up() && job.inputs.basis.is_none();
        let (run_state, found) = if backs_up && job.kind.span == Span::Undiscounted {
            self.without_discount(run_state, q)
        } else {
            let with_policy =
                |q: Vec<f64>| (Greedy::new(job, config, tie::<T>(), &q).over_time(config, &job.mdp, choices), q);
            (run_state, run_state.leaves_values().then(q).map(with_policy))
        };
        // An exact solve only serves as the optimum for other runs, and nothing reads its bound.
        let is_bounded = backs_up
            && config.planner.tolerance > 0.0
            && !job.outputs.skips_bound
            && matches!(run_state, RunState::Finished | RunState::Exhausted);
        let bound =
            found.as_ref().filter(|_| is_bounded).and_then(|(greedy, q)| self.error_bound(run_state, greedy, q));
        let greedy = || found.map(|(greedy, q)| greedy.keeping(job, q)).expect("this verdict leaves values");
        let (iterations, error_bound) = (Some(run.iterations), bound.filter(|bound| bound.is_finite()));
        Solution { iterations, error_bound, ..Solution::new(run_state, curve, greedy) }
    }

    /// `etd` can overshoot so far that its steps back are lost to rounding. No value then moves, although no sum of
    /// rewards could be that large.
    fn unless_stuck(&self, run_state: RunState, q: impl Fn() -> Vec<f64>) -> RunState {
        let Self { job, config, run, .. } = *self;
        let most = 2.0
            * job.mdp.extremes.reward_bound
            * (1.0 / (1.0 - run.gamma)).min(config.planner.max_iterations.max(1000) as f64);
        let rounds_away =
            |value: &f64| value.abs() > most && value.abs() * job.kind.precision.rounding() > run.threshold;
        match run_state {
            RunState::Finished if q().iter().any(rounds_away) => {
                if run.gamma < 1.0 {
                    RunState::Exhausted
                } else {
                    RunState::Diverged
                }
            }
            run_state => run_state,
        }
    }

    /// How a run with γ = 1 ended, and its policy with its Q.
    fn without_discount(
        &self,
        run_state: RunState,
        q: impl Fn() -> Vec<f64>,
    ) -> (RunState, Option<(Greedy, Vec<f64>)>) {
        let Self { job, model, config, run, progress } = *self;
        let (mdp, precision) = (&*job.mdp, job.kind.precision);
        let is_handed_over = run_state == RunState::Diverged && run.iterations < config.planner.max_iterations;
        if !run_state.leaves_values() && !is_handed_over {
            return (run_state, None);
        }
        let q = q();
        let greedy = Greedy::new(job, config, tie::<T>(), &q);
        // If every cycle costs something, or no reward is positive, values that have settled from 0 are right, and so
        // is their policy.
        if run_state != RunState::Diverged && (mdp.charges_for_going_on() || mdp.extremes.best_reward == 0.0) {
            return (run_state, Some((greedy, q)));
        }
        let (objective, states) = (job.kind.objective(config), &model.order.states[..]);
        let search = PolicyIteration { mdp, objective, states, max_sweeps: config.planner.max_iterations, progress };
        let is_hopeless = is_handed_over && search.start_surely_diverges(&q);
        let Some((mut greedy, mut q)) = (!is_hopeless).then(|| search.solve(greedy.policy.actions)).flatten() else {
            return (RunState::Diverged, None);
        };
        if precision != Precision::F64 {
            q.iter_mut().chain([&mut greedy.v_start]).for_each(|value| *value = precision.stored(*value as f32).into());
        }
        let run_state = if is_handed_over { RunState::Finished } else { run_state };
        if greedy.v_start.is_finite() { (run_state, Some((greedy, q))) } else { (RunState::Overflowed, None) }
    }

    fn error_bound(&self, run_state: RunState, greedy: &Greedy, q: &[f64]) -> Option<f64> {
        let Self { job, model, config, run, progress } = *self;
        let bounds = || ErrorBounds::new(&job.mdp, job.kind.objective(config), q);
        if job.kind.span == Span::Undiscounted {
            return bounds().undiscounted(&model.order.states, progress);
        }
        // The steps over which rounding adds up.
        let has_horizon = job.kind.span == Span::Horizon;
        let steps = (1.0 / (1.0 - run.gamma)).min(if has_horizon { run.iterations as f64 } else { f64::INFINITY });
        let everywhere = run.error_bound + run.reward_noise * steps;
        let is_near_the_least = everywhere <= 32.0 * (run.per_size * run.start_size + run.floor) * steps;
        let bound = if is_near_the_least || everywhere <= run.allowed() && !has_horizon {
            everywhere
        } else if has_horizon {
            everywhere.min(bounds().over_time(greedy, steps, run.per_size) + run.floor * steps + run.truncation)
        } else {
            // If the run stopped before rounding made it, the states off the policy's path are only within its own
            // bound.
            let has_stopped_short = run_state == RunState::Exhausted || run.error_bound <= run.allowed();
            bounds().discounted(everywhere).max(if has_stopped_short { run.error_bound } else { 0.0 })
        };
        Some(bound + config.planner.truncation)
    }
}
