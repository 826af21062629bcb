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

fn backs_up(job: &Job) -> bool {
    job.kind.algorithm.backs_up() && job.inputs.basis.is_none()
}

/// Whether a run gets an error bound. An exact solve only serves as the optimum for other runs, and nothing reads its own.
fn is_bounded(job: &Job, config: &Run, run_state: RunState) -> bool {
    let is_wanted = config.planner.tolerance > 0.0 && !job.outputs.skips_bound;
    backs_up(job) && is_wanted && matches!(run_state, RunState::Finished | RunState::Exhausted)
}

/// The parts of a [`PlannerRun`] that say how its sweeps ended.
pub(crate) struct Ending {
    pub run_state: RunState,
    pub iterations: u64,
    pub error_bound: f64,
    pub start_size: f64,
}

impl<T: Float> PlannerRun<T> {
    /// The state and the error bound of a run with a discount or a horizon, as far as its `ending` and its largest |Q|
    /// settle them. The bound is NaN if it needs the run's table.
    pub fn conclude(job: &Job, config: &Run, ending: Ending, largest_q: f64) -> (RunState, Option<f64>) {
        let Ending { run_state, iterations, error_bound, start_size } = ending;
        let run = Self {
            run_state: run_state as u32,
            iterations,
            error_bound,
            start_size,
            ..Self::with_tolerances(job, config)
        };
        let run_state = run.unless_stuck(job, config, || largest_q);
        let bound = if run.is_tight(job) { run.bound_everywhere(job) + config.planner.truncation } else { f64::NAN };
        (run_state, Some(bound).filter(|bound| is_bounded(job, config, run_state) && !bound.is_infinite()))
    }

    /// Its state. `etd` can overshoot so far that its steps back are lost to rounding. No value then moves, although no
    /// sum of rewards could be that large.
    fn unless_stuck(&self, job: &Job, config: &Run, largest_q: impl Fn() -> f64) -> RunState {
        let steps = (1.0 / (1.0 - self.gamma)).min(config.planner.max_iterations.max(1000) as f64);
        let most = 2.0 * job.mdp.extremes.reward_bound * steps;
        let rounds_away = |size: f64| size > most && size * job.kind.precision.rounding() > self.threshold;
        match RunState::from_code(self.run_state) {
            RunState::Finished if job.kind.algorithm.is_damped() && rounds_away(largest_q()) => {
                if self.gamma < 1.0 {
                    RunState::Exhausted
                } else {
                    RunState::Diverged
                }
            }
            run_state => run_state,
        }
    }

    /// The steps over which rounding adds up.
    fn rounding_steps(&self, job: &Job) -> f64 {
        (1.0 / (1.0 - self.gamma)).min(if job.kind.span == Span::Horizon {
            self.iterations as f64
        } else {
            f64::INFINITY
        })
    }

    /// The bound that holds for every state and action.
    fn bound_everywhere(&self, job: &Job) -> f64 {
        self.error_bound + self.reward_noise * self.rounding_steps(job)
    }

    /// Whether that bound is good enough, or too near the least that rounding allows to be worth tightening.
    fn is_tight(&self, job: &Job) -> bool {
        let (everywhere, steps) = (self.bound_everywhere(job), self.rounding_steps(job));
        everywhere <= 32.0 * (self.per_size * self.start_size + self.floor) * steps
            || everywhere <= self.allowed() && job.kind.span != Span::Horizon
    }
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
        let run_state = run.unless_stuck(job, config, || q().iter().fold(0.0, |largest, q| q.abs().max(largest)));
        let (run_state, found) = if backs_up(job) && job.kind.span == Span::Undiscounted {
            self.without_discount(run_state, q)
        } else {
            let with_policy =
                |q: Vec<f64>| (Greedy::new(job, config, tie::<T>(), &q).over_time(config, &job.mdp, choices), q);
            (run_state, run_state.leaves_values().then(q).map(with_policy))
        };
        let bounded = found.as_ref().filter(|_| is_bounded(job, config, run_state));
        let bound = bounded.and_then(|(greedy, q)| self.error_bound(run_state, greedy, q));
        let greedy = || found.map(|(greedy, q)| greedy.keeping(job, q)).expect("this verdict leaves values");
        let (iterations, error_bound) = (Some(run.iterations), bound.filter(|bound| bound.is_finite()));
        Solution { iterations, error_bound, ..Solution::new(run_state, curve, greedy) }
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
        let (steps, everywhere) = (run.rounding_steps(job), run.bound_everywhere(job));
        let bound = if run.is_tight(job) {
            everywhere
        } else if job.kind.span == Span::Horizon {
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
