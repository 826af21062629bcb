//! One attempt at a run of `erm` or `evar`: how deep its induction goes, and how accurately its tail is solved.

use crate::criterion::Criterion;
use crate::engine::PlannerSettings;
use crate::engine::{Job, Run, Span};
use crate::evaluate::{Depth, MAX_SWEEPS};

#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub job: &'a Job,
    pub run: &'a Run,
    /// A limit on the steps before the tail. With `None`, the induction goes to its full depth.
    trial_depth: Option<u32>,
    /// A guess at the magnitude of the value, which the tolerance is relative to.
    scale: f64,
}

impl<'a> Attempt<'a> {
    pub fn first(job: &'a Job, run: &'a Run) -> Self {
        let scale = job.mdp.extremes.reward_bound.clamp(job.mdp.extremes.smallest_reward.min(1.0), 1.0);
        Self { job, run, trial_depth: None, scale }.deeper()
    }

    /// The attempt at the next trial depth, or at the full depth if no trial is left.
    pub fn deeper(self) -> Self {
        let extreme_lambda = if self.is_evar() { f64::MIN } else { self.run.parameter };
        let limit = if self.has_tail() { self.full_depth(extreme_lambda) } else { Depth(0) };
        Self { trial_depth: limit.trials().find(|&depth| Some(depth) > self.trial_depth), ..self }
    }

    /// A more accurate attempt, if this one's tolerance was too loose for the `scale` that the value turned out to
    /// have.
    pub fn finer(self, scale: f64) -> Option<Self> {
        let scale = scale.max(1e-12 * self.job.mdp.extremes.smallest_reward);
        let is_too_loose = self.has_tail() && 0.8 * self.allowed_error(self.scale) > self.allowed_error(scale);
        is_too_loose.then_some(Self { scale: scale / 2.0, ..self })
    }

    /// The tail errs in two ways: by where it is cut off, and by how far it is solved. Each may be this large.
    pub fn allowed_error(&self, scale: f64) -> f64 {
        // The tolerance of `evar` is always relative, and most of it is kept for the search.
        self.run.planner.tolerance * if self.is_evar() { 0.02 * scale } else { 0.4 * scale.min(1.0) }
    }

    /// The run of `erm` at `lambda`. If there is no horizon, it has a neutral tail.
    pub fn erm(&self, lambda: f64) -> Run {
        if self.job.kind.span == Span::Undiscounted {
            // It is solved to rounding, since no sweep shows how far its values still have to go.
            let planner = PlannerSettings { max_iterations: MAX_SWEEPS, ..PlannerSettings::default() };
            return Run { parameter: lambda, planner, ..*self.run };
        }
        let run = Run {
            parameter: lambda,
            planner: PlannerSettings {
                risky_steps: self.run.planner.horizon,
                max_iterations: u64::MAX,
                ..self.run.planner
            },
            ..*self.run
        };
        if run.planner.horizon > 0 {
            return run;
        }
        let (Depth(full_depth), allowed) = (self.full_depth(lambda), self.allowed_error(self.scale));
        let risky_steps = self.trial_depth.map_or(full_depth, |depth| depth.min(full_depth));
        let truncation = if risky_steps < full_depth { 0.0 } else { allowed };
        Run {
            planner: PlannerSettings {
                horizon: risky_steps + 1,
                risky_steps,
                truncation,
                tolerance: allowed / self.scale.min(1.0),
                ..run.planner
            },
            ..run
        }
    }

    fn full_depth(&self, lambda: f64) -> Depth {
        Depth::new(lambda, self.run.gamma, self.job.mdp.extremes.reward_bound, self.allowed_error(self.scale))
    }

    fn has_tail(&self) -> bool {
        self.run.planner.horizon == 0 && self.job.kind.span == Span::Horizon
    }

    fn is_evar(&self) -> bool {
        self.job.kind.criterion == Criterion::Evar
    }
}
