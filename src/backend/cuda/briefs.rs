//! Solves a window and judges its runs on the device, so that only a few words for each run come back.
//!
//! The device leaves open what is rare and intricate, such as a value that overflows. The host then fetches that run's
//! policy, or solves it again with its table.

use rustc_hash::FxHashMap;

use super::findings::{Brief, Findings, bytes_per_run, needs_values, working_bytes};
use super::planner::Planners;
use super::{Batch, Cuda, learner};
use crate::engine::planner::{Ending, PlannerRun};
use crate::engine::{
    CurvePoint, Greedy, Job, Method, Outputs, Processor, Run, RunState, Solution, Solutions, Span, Verdict, Worth,
    utility_met,
};
use crate::error::Result;
use crate::num::Precision;
use crate::parallel;
use crate::plan::{Piece, Window};
use crate::policy::Policy;
use crate::progress::Progress;

/// One thread judges a run, which would hold up its launch on a model with more outcomes than these.
const MOST_OUTCOMES: usize = 1 << 16;
/// A few exact solves leave a GPU nearly idle for long. The CPU makes them if each serves so many runs.
const SERVED_RUNS: usize = 16;

/// All that has come back of a job's runs.
struct Briefs {
    briefs: Vec<Brief>,
    /// It is empty unless curves are saved.
    curves: Vec<Vec<CurvePoint>>,
    /// By run: the policies that are needed, and the error bounds that needed a table.
    policies: FxHashMap<usize, Vec<u32>>,
    bounds: FxHashMap<usize, Option<f64>>,
}

impl Briefs {
    fn solution(&self, job: &Job, run: usize) -> Solution {
        let (curve, policy) = (self.curves.get(run).cloned(), self.policies.get(&run).cloned());
        let mut solution =
            self.briefs[run].solution(job, &job.runs[run], curve.unwrap_or_default(), policy.unwrap_or_default());
        solution.error_bound = self.bounds.get(&run).copied().unwrap_or(solution.error_bound);
        solution
    }
}

impl Brief {
    /// An error bound that needs the run's table is NaN.
    fn solution(&self, job: &Job, run: &Run, curve: Vec<CurvePoint>, policy: Vec<u32>) -> Solution {
        let (mdp, run_state) = (&*job.mdp, RunState::from_code(self.run_state));
        let greedy = || Greedy {
            v_start: self.v_start,
            action_start: mdp.start().filter(|_| !mdp.is_mixed).map(|_| self.action_start),
            policy: Policy::stationary(policy),
            values: Vec::new(),
        };
        let verdict = Some(Verdict {
            is_proper: self.is_proper > 0,
            measures: mdp.measured(|_| self.route_steps),
            worth: if job.kind.is_exact() {
                Worth::Optimal
            } else {
                Worth::from_repr(self.worth).expect("the kernel has this enum")
            },
            value: self.v_policy,
        });
        if job.kind.algorithm.is_learner() {
            // An overflow during learning stops the run, so this Q is a first value that its type cannot hold.
            let has_overflowed = run_state.leaves_values() && !self.largest_q.is_finite();
            let solution = Solution::new(if has_overflowed { RunState::Overflowed } else { run_state }, curve, greedy);
            let max_utility = utility_met(job, run, self.max_utility);
            return Solution { steps: Some(self.steps), updates: Some(self.updates), max_utility, verdict, ..solution };
        }
        let ending =
            Ending { run_state, iterations: self.steps, error_bound: self.error_bound, start_size: self.start_size };
        let (run_state, error_bound) = match job.kind.precision {
            Precision::F64 => PlannerRun::<f64>::conclude(job, run, ending, self.largest_q),
            _ => PlannerRun::<f32>::conclude(job, run, ending, self.largest_q),
        };
        let solution = Solution::new(run_state, curve, greedy);
        Solution { iterations: Some(self.steps), error_bound, verdict, ..solution }
    }
}

impl Cuda {
    /// Whether the device can judge all the runs of `window`, and nothing needs their tables.
    pub(super) fn can_brief(&self, window: &Window) -> bool {
        let is_evaluated = window.pieces.iter().any(|piece| piece.is_evaluated);
        let can_judge = |job: &Job| {
            let Job { kind, outputs, .. } = job;
            let is_plain = kind.has_kernel() && kind.algorithm.method != Method::Network && !kind.works_in_rounds();
            let is_stationary = kind.span == Span::Discounted;
            let needs_no_steps = kind.is_exact() && !outputs.policy;
            // With γ = 1 a value can be infinite, and where the worst action has a weight, it depends on more states than
            // the policy reaches.
            let is_intricate =
                kind.criterion.traits().weighs_worst_action || job.runs.iter().any(|run| run.gamma == 1.0);
            is_plain
                && (is_stationary && !(is_evaluated && is_intricate) || needs_no_steps)
                && !outputs.values
                && job.mdp.outcome_count() <= MOST_OUTCOMES
                && job.mdp.routes().count() <= 1
        };
        let bytes = |job: &Job| {
            (job.runs.len() * bytes_per_run(job) + working_bytes(job)) as u64 + job.memory.shared + job.memory.run
        };
        window.jobs.iter().all(can_judge) && window.jobs.iter().map(bytes).sum::<u64>() <= self.device.memory / 2
    }

    /// Solves the runs of `job`, and returns their findings and their curves.
    fn find<'a>(&'a self, job: &'a Job, progress: &Progress) -> Result<(Findings<'a>, Vec<Vec<CurvePoint>>)> {
        let device = &self.device;
        let (findings, mut curves) = (Findings::new(device, job)?, Vec::new());
        for batch in &Batch::all(job, device.memory / 2, false, progress) {
            curves.append(&mut match (job.kind.algorithm.is_learner(), job.kind.precision) {
                (true, Precision::F64) => learner::train::<f64>(device, batch)?.add_to(&findings)?,
                (true, _) => learner::train::<f32>(device, batch)?.add_to(&findings)?,
                (false, Precision::F64) => Planners::<f64>::new(device, batch)?.add_to(&findings)?,
                (false, _) => Planners::<f32>::new(device, batch)?.add_to(&findings)?,
            });
        }
        Ok((findings, curves))
    }

    pub(super) fn brief(&self, window: &Window, progress: &Progress) -> Result<Vec<Solutions>> {
        let (leaders, runs) = (window.leaders(), window.jobs.iter().map(|job| job.runs.len()).sum::<usize>());
        let mut on_host = FxHashMap::default();
        for (index, job) in window.jobs.iter().enumerate().filter(|(_, job)| job.is_auxiliary) {
            if job.runs.len() * SERVED_RUNS <= runs {
                on_host.insert(index, self.cpu.solve(&[job], progress)?.remove(0));
            } else if leaders.contains(&index) {
                on_host.insert(index, self.solve_job(job, progress)?);
            }
        }
        let jobs =
            window.jobs_following(&|(job, run)| Some(on_host[&job][run].greedy.as_ref()?.policy.actions.clone()));
        let find = |(index, job)| match on_host.get(&index) {
            Some(optima) => Ok((Findings::of_optima(&self.device, job, optima)?, Vec::new())),
            None => self.find(job, progress),
        };
        let (findings, curves): (Vec<_>, Vec<_>) =
            jobs.iter().map(|job| &**job).enumerate().map(find).collect::<Result<_>>()?;
        let mut pieces = vec![Vec::new(); jobs.len()];
        window.pieces.iter().for_each(|piece| pieces[piece.job].push(piece));

        let conclude = |(index, ((own, curves), pieces)): (usize, ((&Findings, _), Vec<&Piece>))| {
            if let Some(optima) = on_host.remove(&index) {
                return Ok(Solutions::Made(optima.into_iter()));
            }
            let optima = pieces.iter().find_map(|piece| piece.optimum).map(|(job, _)| &findings[job]);
            own.judge(&pieces, optima, progress)?;
            let (briefs, evaluates) = (own.briefs()?, needs_values(own.job, &pieces));
            let is_needed = |brief: &Brief| own.job.outputs.policy || evaluates && brief.worth == Worth::Open as u32;
            let policies = own.policies(&briefs, &is_needed)?;
            let briefs = Briefs { bounds: self.bounds(own.job, &briefs, progress)?, briefs, curves, policies };
            Ok(Solutions::OnDemand(Box::new(move |job, run| briefs.solution(job, run))))
        };
        findings.iter().zip(curves).zip(pieces).enumerate().map(conclude).collect()
    }

    /// Solves again, with their tables, the planners whose error bounds need those.
    fn bounds(&self, job: &Job, briefs: &[Brief], progress: &Progress) -> Result<FxHashMap<usize, Option<f64>>> {
        if job.is_auxiliary || !job.kind.algorithm.backs_up() {
            return Ok(FxHashMap::default());
        }
        let bound = |run: usize| briefs[run].solution(job, &job.runs[run], Vec::new(), Vec::new()).error_bound;
        let is_open = parallel::map_indices(briefs.len(), 1024, |run| bound(run).is_some_and(f64::is_nan));
        let open: Vec<_> = (0..briefs.len()).filter(|&run| is_open[run]).collect();
        let again = job.helper(job.kind.criterion, Outputs::default(), open.iter().map(|&run| job.runs[run]).collect());
        Ok(open.into_iter().zip(self.solve_job(&again, progress)?.into_iter().map(|own| own.error_bound)).collect())
    }
}
