//! `vi` and `vi-damped`. All lanes read the same entry of the model, so nothing is gathered.

mod model;
mod run;
mod sweep;

pub(crate) use model::{PlannerModel, Term};
pub(crate) use run::PlannerRun;
use run::SweepReport;
use sweep::Tables;

use super::{Progress, Queue, Sample, Solution, Verdict};
use crate::criterion::Risk;
use crate::num::{Mask, Real};

/// A run in a lane.
struct Lane<T> {
    index: usize,
    run: PlannerRun<T>,
    curve: Vec<Sample<T>>,
}

/// Solves runs from `queue`, at most `width` at a time, until there are no more. A lane whose run ends takes the next.
pub(crate) fn solve<R: Real>(
    isa: R::Isa,
    queue: &Queue,
    model: &PlannerModel<R::Float>,
    width: usize,
    progress: &Progress,
) -> Vec<(usize, Solution)> {
    let job = queue.job;
    let mut tables = Tables::<R>::new(isa, &job.mdp, job.kind.precision);
    let sweep = sweep::compiled_for::<R>(job.kind);
    let take = |tables: &mut Tables<R>, lane: usize| {
        // An idle lane is made neutral, so that it never leads the others down a slow branch.
        tables.risk.set_lane(lane, &Risk::default());
        let index = queue.take()?;
        let run = PlannerRun::new(job, &job.runs[index]);
        tables.restart(lane, &run);
        Some(Lane { index, run, curve: Vec::new() })
    };
    let mut lanes: Vec<_> = (0..width.min(R::LANES)).map(|lane| take(&mut tables, lane)).collect();
    let mut solved = Vec::new();

    while lanes.iter().any(Option::is_some) && !progress.is_stopped() {
        let swept = sweep(&mut tables, model);
        let (overflowed, vanished) = (swept.overflowed.bits(), swept.watch.vanished.bits());
        let underflowed = swept.watch.underflowed().bits();
        let solved_before = solved.len();
        for (lane, slot) in lanes.iter_mut().enumerate() {
            let Some(Lane { index, run, curve }) = slot else { continue };
            let verdict = run.judge(&SweepReport {
                change: swept.change.lane(lane).into(),
                lowest: swept.lowest.lane(lane).into(),
                highest: swept.highest.lane(lane).into(),
                overflowed: overflowed >> lane & 1 == 1,
                vanished: vanished >> lane & 1 == 1,
                underflowed: underflowed >> lane & 1 == 1,
            });
            if job.keep.curves && !matches!(verdict, Verdict::Overflowed | Verdict::Vanished) {
                let (v_start, max_utility) = (tables.v[job.mdp.start].lane(lane), swept.watch.largest.lane(lane));
                curve.push(Sample { v_start, max_utility, ..Sample::default() });
            }
            if verdict != Verdict::Running {
                solved.push((*index, run.solution(job, curve, tables.q.iter().map(|q| q.lane(lane)))));
                *slot = take(&mut tables, lane);
            }
        }
        progress.add(job, solved.len() - solved_before);
    }
    solved
}
