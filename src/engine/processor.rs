//! Planners that work in rounds. The host steers them, and a backend does the work of each round.

use super::target::Layers;
use super::{Job, Solution, Span, limits, long_run, target, whole_return};
use crate::error::Result;
use crate::progress::Progress;

/// What such a planner needs of a backend.
pub(crate) trait Processor: Sync {
    /// The solutions of each job's runs, in order. Each job is solved in a single round.
    fn solve(&self, jobs: &[&Job], progress: &Progress) -> Result<Vec<Vec<Solution>>>;
    fn layers(&self) -> Box<dyn Layers + '_>;
    /// The bytes that one job may take.
    fn memory(&self) -> u64;
    /// Whether several threads may call it at once.
    fn is_concurrent(&self) -> bool;
}

/// The solutions of a job that works in rounds.
pub(crate) fn solve_in_rounds(job: &Job, processor: &dyn Processor, progress: &Progress) -> Result<Vec<Solution>> {
    let solve = |job: &Job| Ok(processor.solve(&[job], progress)?.remove(0));
    let solutions = match job.kind {
        kind if kind.is_limited => limits::solve(job, processor, progress),
        kind if kind.span == Span::LongRun => long_run::solve(job, &solve),
        kind if kind.criterion.traits().tracks_target => target::solve(job, processor, progress),
        _ => whole_return::solve(job, &solve),
    }?;
    job.count_finished(job.runs.len(), progress);
    Ok(solutions)
}
