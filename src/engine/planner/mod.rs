//! The loop of the planners, which sweep over the whole model. All lanes read the same entry of the model, so nothing
//! has to be gathered.

mod answer;
mod basis;
mod bound;
mod model;
mod order;
mod run;
mod sweep;
mod tables;
#[cfg(test)]
mod tests;
mod undiscounted;

use std::hash::BuildHasher;

use fearless_simd::Simd;

pub(crate) use answer::{Ending, FinishedRun, tie};
pub(crate) use basis::Basis;
pub(crate) use model::PlannerModel;
use run::SweepReport;
#[cfg(test)]
pub(crate) use run::{AIM, CLEAR, DAMPING, FARTHEST_EXTRAPOLATION, PLAIN_EXTRAPOLATION, STALLED, STEADY};
pub(crate) use run::{PlannerRun, few_ulps};
use tables::Tables;

use crate::criterion::{Criterion, Risk};
use crate::engine::{
    Algorithm, Column, CurvePoint, Job, Kind, Memory, Method, Number, Queue, Run, RunState, Solved, Span, Worker,
};
use crate::model::Footprint;
use crate::num::{Float, Pack, Precision, Real, WithIsa, with_isa};
use crate::policy::ActionChange;
use crate::progress::Progress;

/// If the runs fit in this many registers, a narrow vector of one register is faster than a wide one.
pub(crate) const FEW_REGISTERS: usize = 3;
/// The registers of a wide vector. With more, its tables leave the cache and its sums leave the registers.
pub(crate) const WIDE_REGISTERS: usize = 4;

/// What the declarations of all planners share.
pub(crate) const ALGORITHM: Algorithm = Algorithm {
    method: Method::Planner { is_damped: false, evaluates_policies: false },
    settings: &[],
    defaults: &[],
    columns: &[
        Column { name: "iterations", cell: Number::Whole(|run| run.iterations) },
        Column { name: "error_bound", cell: Number::Real(|run| run.error_bound) },
    ],
    objection: Criterion::objection_to_backup,
    memory: |kind, model| Memory { run: kind.table_bytes(model) + 512, lane: 0, shared: model.bytes() },
    work: |kind, run, model| likely_iterations(kind, run, model) * (model.outcomes as f64 / 4.0 + 8.0),
    solve: |worker| with_isa(worker.isa.filter(|_| worker.uses_vectors), Planning(worker)),
    kernel: Some("vi"),
};

/// A rough number of sweeps in a run.
pub(crate) fn likely_iterations(kind: &Kind, run: &Run, model: &Footprint) -> f64 {
    if run.planner.horizon > 0 {
        return run.planner.horizon.into();
    } else if kind.criterion.traits().is_whole && run.gamma < 1.0 {
        return 25.0 / (1.0 - run.gamma);
    }
    let damping = if kind.algorithm.is_damped() { run.alpha } else { 1.0 };
    ((model.episode_steps + 4.0) / damping).min(run.planner.max_iterations as f64)
}

struct Planning<'a>(&'a Worker<'a>);

impl WithIsa for Planning<'_> {
    type Output = Solved;

    fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, isa: S) -> Solved {
        match self.0.queue.job.kind.precision {
            Precision::F64 => solve::<Pack<S, S::f64s, WIDE_REGISTERS>, Pack<S, S::f64s, 1>>(isa, self.0),
            _ => solve::<Pack<S, S::f32s, WIDE_REGISTERS>, Pack<S, S::f32s, 1>>(isa, self.0),
        }
    }

    fn in_scalars(self) -> Solved {
        let worker = Worker { width: 1, ..*self.0 };
        match worker.queue.job.kind.precision {
            Precision::F64 => solve::<f64, f64>((), &worker),
            _ => solve::<f32, f32>((), &worker),
        }
    }
}

/// What is kept of a run's iterations.
#[derive(Clone, Default)]
pub(crate) struct Sweeps {
    pub curve: Vec<CurvePoint>,
    /// Backward induction: each action that differs from that of the next step, latest first.
    pub choices: Vec<ActionChange>,
}

/// A run in a lane.
struct Lane<T> {
    index: usize,
    run: PlannerRun<T>,
    sweeps: Sweeps,
    /// With features: a hash of each policy so far, to notice a cycle.
    policies: Vec<u64>,
}

/// Solves runs from the worker's queue until there are no more. A lane whose run ends takes the next one. A few runs,
/// and the last few of many, work in the narrow vectors `Few`.
fn solve<Wide: Real, Few: Real<Float = Wide::Float, Isa = Wide::Isa>>(
    isa: Wide::Isa,
    &Worker { queue, progress, width, shares_sweeps: in_parallel, .. }: &Worker,
) -> Solved {
    let model = queue.prepared(PlannerModel::<Wide::Float>::new);
    let (narrow, mut solved) = (|| Tables::<Few>::new(isa, queue.job, model, in_parallel), Vec::new());
    let (mut tables, mut lanes);
    if width <= FEW_REGISTERS * Few::LANES {
        tables = narrow();
        lanes = (0..width.min(Few::LANES)).map(|lane| take(queue, &mut tables, lane)).collect::<Vec<_>>();
    } else {
        let mut wide = Tables::<Wide>::new(isa, queue.job, model, in_parallel);
        lanes = (0..width.min(Wide::LANES)).map(|lane| take(queue, &mut wide, lane)).collect();
        advance(queue, &mut wide, &mut lanes, Few::LANES, &mut solved, progress);
        let left: Vec<_> = (0..lanes.len()).filter(|&lane| lanes[lane].is_some()).collect();
        if left.is_empty() || progress.is_stopped() {
            return solved;
        }
        tables = narrow();
        tables.take_over(&wide, &left);
        lanes.retain(Option::is_some);
    }
    advance(queue, &mut tables, &mut lanes, 0, &mut solved, progress);
    solved
}

/// Starts the next run in `lane`.
fn take<R: Real>(queue: &Queue, tables: &mut Tables<R>, lane: usize) -> Option<Lane<R::Float>> {
    // An idle lane is made neutral, so that it never leads the others down a slow branch.
    tables.risk.set_lane(lane, &Risk::default());
    let index = queue.take()?;
    let run = PlannerRun::new(queue.job, tables.model, &queue.job.runs[index]);
    tables.restart(lane, &run);
    Some(Lane { index, run, sweeps: Sweeps::default(), policies: Vec::new() })
}

/// Sweeps until at most `left` lanes are still busy.
fn advance<R: Real>(
    queue: &Queue,
    tables: &mut Tables<R>,
    lanes: &mut [Option<Lane<R::Float>>],
    left: usize,
    solved: &mut Solved,
    progress: &Progress,
) {
    let (job, model) = (queue.job, tables.model);
    while lanes.iter().flatten().count() > left && !progress.is_stopped() {
        // Lanes wait for each other to finish evaluating, since only then can a sweep skip the actions not taken.
        let busy = || lanes.iter().enumerate().filter_map(|(lane, slot)| Some((lane, slot.as_ref()?)));
        let evaluating = busy()
            .take_while(|_| model.evaluations > 0)
            .fold(0, |bits, (lane, own)| bits | u64::from(own.run.evaluating > 0) << lane);
        let stats = tables.sweep(evaluating);
        if evaluating != 0 {
            for (lane, own) in lanes.iter_mut().enumerate().filter(|(lane, _)| evaluating >> lane & 1 == 1) {
                own.as_mut()
                    .expect("an evaluating lane is busy")
                    .run
                    .count_evaluation(stats.lowest.lane(lane).into(), stats.highest.lane(lane).into());
            }
            continue;
        }

        let (start, slack) = (tables.v[model.start], few_ulps(job.kind.precision));
        let report = |lane: usize| SweepReport {
            change: stats.change.lane(lane).into(),
            lowest: stats.lowest.lane(lane).into(),
            highest: stats.highest.lane(lane).into(),
            size: stats.size.lane(lane).into(),
            start: start.lane(lane).into(),
            overflowed: stats.overflowed >> lane & 1 == 1,
            vanished: stats.vanished >> lane & 1 == 1,
            underflowed: stats.underflowed >> lane & 1 == 1,
        };
        for (lane, slot) in lanes.iter_mut().enumerate() {
            slot.iter_mut().for_each(|own| _ = own.run.count_iteration(&report(lane), slack));
        }
        let extrapolation =
            |lane: usize| lanes.get(lane).and_then(Option::as_ref).map_or(0.0, |own| own.run.extrapolation);
        if (0..lanes.len()).any(|lane| extrapolation(lane) != 0.0) {
            tables.extrapolate(tables.vector(extrapolation));
        }
        let shift = |lane: usize| lanes.get(lane).and_then(Option::as_ref).map_or(0.0, |own| own.run.shift);
        if model.order.has_span_bounds || job.kind.span == Span::LongRun {
            tables.shift(tables.vector(shift));
        }
        if job.chooses_as_it_goes() {
            choose(job, model, tables, lanes);
        }
        let solved_before = solved.len();
        for (lane, slot) in lanes.iter_mut().enumerate() {
            let Some(Lane { index, run, sweeps, policies }) = slot else { continue };
            if job.inputs.basis.is_some() {
                let policy: Vec<_> = tables.policy.iter().map(|action| action.lane(lane).to_f64() as u32).collect();
                policies.push(rustc_hash::FxBuildHasher.hash_one(policy));
                policies.dedup();
                run.check_fit(&report(lane), policies[..policies.len() - 1].contains(&policies[policies.len() - 1]));
            }
            let (run_state, config) = (RunState::from_code(run.run_state), &job.runs[*index]);
            if job.outputs.curves
                && run.has_policy == 1
                && stats.overflowed >> lane & 1 == 0
                && run_state != RunState::Vanished
            {
                let q = |state| model.pairs_of_state(state).map(|pair| tables.q[pair].lane(lane).to_f64());
                let starts = job.mdp.start_states().map(|state| q(state).fold(f64::NEG_INFINITY, f64::at_least));
                sweeps.curve.push(CurvePoint::new(job, config, starts, stats.largest.lane(lane).into(), None));
            }
            if run_state != RunState::Running {
                let ended = FinishedRun { job, model, config, run, progress };
                solved.push((*index, ended.solution(std::mem::take(sweeps), |pair| tables.q[pair].lane(lane))));
                *slot = take(queue, tables, lane);
            } else if job.kind.decays {
                tables.risk.set_lane(lane, &run.risk);
            }
        }
        job.count_finished(solved.len() - solved_before, progress);
    }
}

/// Takes the greedy policy of the last iteration. Backward induction also records which actions changed.
fn choose<R: Real>(
    job: &Job,
    model: &PlannerModel<R::Float>,
    tables: &mut Tables<R>,
    lanes: &mut [Option<Lane<R::Float>>],
) {
    // The first step after a tail has to note every action, and not only those that differ from the tail's last sweep.
    let in_tail = lanes.iter().enumerate().filter(|(_, own)| own.as_ref().is_some_and(|own| own.run.has_policy == 0));
    let in_tail: Vec<_> = in_tail.map(|(lane, _)| lane).collect();
    tables.choose(|place, lane, action| {
        if let Some(Some(Lane { run, sweeps, .. })) =
            lanes.get_mut(lane).filter(|_| job.keeps_steps() && !in_tail.contains(&lane))
        {
            sweeps.choices.push(ActionChange { step: run.steps_left, state: model.order.states[place], action });
        }
    });
    in_tail.into_iter().for_each(|lane| tables.forget_policy(lane));
}
