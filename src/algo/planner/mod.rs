//! `vi`, `vi-damped`, `pi` and `lspi`. All lanes read the same entry of the model, so nothing is gathered.

mod basis;
mod model;
mod order;
mod run;
mod sweep;
mod tables;
mod ties;

use std::hash::BuildHasher;

pub(crate) use basis::Basis;
pub(crate) use model::{PlannerModel, Term};
pub(crate) use run::PlannerRun;
use run::SweepReport;
#[cfg(test)]
pub(crate) use run::{CLEAR, STEADY};
use tables::Tables;

use super::{Choice, CurvePoint, Job, Progress, Queue, Solution, Verdict};
use crate::criterion::Risk;
use crate::num::{Float, Real};

/// What is kept of a run's iterations.
#[derive(Clone, Default)]
pub(crate) struct Sweeps {
    pub curve: Vec<CurvePoint>,
    /// Backward induction: each action that differs from that of the next step, latest first.
    pub choices: Vec<Choice>,
}

/// A run in a lane.
struct Lane<T> {
    index: usize,
    run: PlannerRun<T>,
    sweeps: Sweeps,
    /// `lspi`: a hash of each policy so far.
    policies: Vec<u64>,
}

/// Solves runs from `queue`, at most `width` at a time, until there are no more. A lane whose run ends takes the next.
/// With `in_parallel`, all threads share each sweep.
pub(crate) fn solve<R: Real>(
    isa: R::Isa,
    queue: &Queue,
    model: &PlannerModel<R::Float>,
    (width, in_parallel): (usize, bool),
    progress: &Progress,
) -> Vec<(usize, Solution)> {
    let job = queue.job;
    let mut tables = Tables::<R>::new(isa, job, model, in_parallel);
    let take = |tables: &mut Tables<R>, lane: usize| {
        // An idle lane is made neutral, so that it never leads the others down a slow branch.
        tables.risk.set_lane(lane, &Risk::default());
        let index = queue.take()?;
        let run = PlannerRun::new(job, model, &job.runs[index]);
        tables.restart(lane, &run);
        Some(Lane { index, run, sweeps: Sweeps::default(), policies: Vec::new() })
    };
    let mut lanes: Vec<_> = (0..width.min(R::LANES)).map(|lane| take(&mut tables, lane)).collect();
    let mut solved = Vec::new();

    while lanes.iter().any(Option::is_some) && !progress.is_stopped() {
        // Lanes wait for each other to finish evaluating, since only then can a sweep skip the actions not taken.
        let busy = || lanes.iter().enumerate().filter_map(|(lane, slot)| Some((lane, slot.as_ref()?)));
        let evaluating = busy()
            .take_while(|_| model.evaluations > 0)
            .fold(0, |bits, (lane, own)| bits | u64::from(own.run.evaluating > 0) << lane);
        let swept = tables.sweep(evaluating);
        if evaluating != 0 {
            for (lane, own) in lanes.iter_mut().enumerate().filter(|(lane, _)| evaluating >> lane & 1 == 1) {
                own.as_mut().expect("an evaluating lane is busy").run.count_evaluation(swept.change.lane(lane).into());
            }
            continue;
        }

        let report = |lane: usize| SweepReport {
            change: swept.change.lane(lane).into(),
            lowest: swept.lowest.lane(lane).into(),
            highest: swept.highest.lane(lane).into(),
            overflowed: swept.overflowed >> lane & 1 == 1,
            vanished: swept.vanished >> lane & 1 == 1,
            underflowed: swept.underflowed >> lane & 1 == 1,
        };
        for (lane, slot) in lanes.iter_mut().enumerate() {
            slot.iter_mut().for_each(|own| _ = own.run.judge(&report(lane)));
        }
        let leap = |lane: usize| lanes.get(lane).and_then(Option::as_ref).map_or(0.0, |own| own.run.leap);
        if (0..lanes.len()).any(|lane| leap(lane) > 0.0) {
            tables.leap(tables.vector(leap));
        }
        if job.chooses_as_it_goes() {
            choose(job, model, &mut tables, &mut lanes);
        }
        let solved_before = solved.len();
        for (lane, slot) in lanes.iter_mut().enumerate() {
            let Some(Lane { index, run, sweeps, policies }) = slot else { continue };
            if job.given.basis.is_some() {
                let policy: Vec<_> = tables.policy.iter().map(|action| action.lane(lane).to_f64() as u32).collect();
                policies.push(rustc_hash::FxBuildHasher.hash_one(policy));
                policies.dedup();
                run.judge_fit(&report(lane), policies[..policies.len() - 1].contains(&policies[policies.len() - 1]));
            }
            let (verdict, given) = (Verdict::from_code(run.verdict), &job.runs[*index]);
            if job.keep.curves && swept.overflowed >> lane & 1 == 0 && verdict != Verdict::Vanished {
                let q = |state| model.pairs_of_state(state).map(|pair| tables.q[pair].lane(lane).to_f64());
                let starts = job.mdp.start_states().map(|state| q(state).fold(f64::NEG_INFINITY, f64::at_least));
                sweeps.curve.push(CurvePoint::new(job, given, starts, swept.largest.lane(lane).into(), None));
            }
            if verdict != Verdict::Running {
                let q = || model.by_pair(&job.mdp, |pair| tables.q[pair].lane(lane));
                solved.push((*index, run.solution(job, given, std::mem::take(sweeps), q)));
                *slot = take(&mut tables, lane);
            } else if job.kind.decays {
                tables.risk.set_lane(lane, &run.risk);
            }
        }
        progress.add(job, solved.len() - solved_before);
    }
    solved
}

/// Takes the policy of the iteration that was just judged. Backward induction keeps what changed.
fn choose<R: Real>(
    job: &Job,
    model: &PlannerModel<R::Float>,
    tables: &mut Tables<R>,
    lanes: &mut [Option<Lane<R::Float>>],
) {
    let is_kept = job.keeps_steps();
    let own = |lane: usize| lanes.get(lane).and_then(Option::as_ref).filter(|_| is_kept);
    let tie = tables.vector(|lane| own(lane).map_or(0.0, |own| own.run.tie()));
    tables.choose(tie, |place, lane, action| {
        if let Some(Some(Lane { run, sweeps, .. })) = lanes.get_mut(lane).filter(|_| is_kept) {
            let (step, state) = (run.horizon - run.iterations as u32, model.order.states[place]);
            sweeps.choices.push(Choice { step, state, action });
        }
    });
}
