//! Plans for `erm` and `evar`, the criteria of the whole return (Hau, Petrik and Ghavamzadeh, 2023).
//!
//! `erm` is backward induction with λ·γᵗ at step t, and `evar` is a search over the λ of `erm`. With no horizon, the
//! induction ends in a tail, as `evaluate/tail.rs` explains. A run is attempted at growing depths until its neutral and
//! nested tails agree, or until the depth is so large that the neutral tail is enough. With γ = 1, λ stays the same at
//! every step, so `erm` with no horizon is simply the nested `entropic`.

mod attempt;
mod evar;

use attempt::Attempt;
use evar::BranchAndBound;

use crate::criterion::Criterion;
use crate::engine::PlannerSettings;
use crate::engine::{Job, Outputs, Run, Solution, Span, Status};
use crate::error::Result;
use crate::evaluate::lambda_at;

/// With a larger γ and no horizon, the induction would need hundreds of thousands of steps.
pub(crate) const LARGEST_ENDLESS_GAMMA: f64 = 0.9999;

/// Solves a job of `erm` or `evar` in rounds. `solve_erm` solves a job of plain backward inductions on a backend.
pub(crate) fn solve(job: &Job, solve_erm: &dyn Fn(&Job) -> Result<Vec<Solution>>) -> Result<Vec<Solution>> {
    let solve_runs = |runs: Vec<Run>, keep| {
        let erm = if job.kind.span == Span::Undiscounted { Criterion::Entropic } else { Criterion::Erm };
        if runs.is_empty() { Ok(Vec::new()) } else { solve_erm(&job.helper(erm, keep, runs)) }
    };
    let mut pending: Vec<_> = job.runs.iter().map(|run| Attempt::first(job, run)).enumerate().collect();
    let mut solved = Vec::new();
    while !pending.is_empty() {
        let (indices, attempts): (Vec<usize>, Vec<Attempt>) = pending.drain(..).unzip();
        let (searches, runs): (_, Vec<_>) = if job.kind.criterion == Criterion::Evar {
            let searches =
                evar::search(&attempts, |runs| solve_runs(runs, Outputs { skips_steps: true, ..Outputs::default() }))?;
            let runs = searches.iter().map(BranchAndBound::best_run).collect();
            (searches, runs)
        } else {
            (Vec::new(), attempts.iter().map(|attempt| attempt.erm(attempt.run.parameter)).collect())
        };
        let nested: Vec<_> = runs.iter().filter(|run| is_trial(run)).map(with_nested_tail).collect();
        let keep = Outputs { values: job.outputs.values || !nested.is_empty(), ..job.outputs };
        let mut solutions = solve_runs([runs.clone(), nested].concat(), keep)?;
        let mut nested = solutions.split_off(runs.len()).into_iter();

        for (i, mut solution) in solutions.into_iter().enumerate() {
            let (index, attempt, run, search) = (indices[i], attempts[i], &runs[i], searches.get(i));
            let nested = is_trial(run).then(|| nested.next()).flatten();
            let scale =
                solution.greedy.as_ref().map(|greedy| search.map_or(greedy.v_start.abs(), BranchAndBound::scale));
            if let (Some(nested), Some(scale)) = (nested, scale) {
                let Some(agreed) = reconcile(solution, nested, run.parameter, attempt.allowed_error(scale)) else {
                    pending.push((index, attempt.deeper()));
                    continue;
                };
                solution = agreed;
            } else if let Some(finer) = scale.and_then(|scale| attempt.finer(scale)) {
                pending.push((index, finer));
                continue;
            }
            solution.greedy.iter_mut().filter(|_| !job.outputs.values).for_each(|greedy| greedy.values = Vec::new());
            solved.push((index, if let Some(search) = search { search.solution(solution) } else { solution }));
        }
    }
    solved.sort_by_key(|&(index, _)| index);
    Ok(solved.into_iter().map(|(_, solution)| solution).collect())
}

/// Whether the tail of `run` begins before the full depth, so that a nested tail has to confirm its result.
fn is_trial(run: &Run) -> bool {
    run.planner.risky_steps < run.planner.horizon && run.planner.truncation == 0.0
}

fn with_nested_tail(run: &Run) -> Run {
    let tail_parameter = lambda_at(run.parameter, run.gamma, run.planner.risky_steps);
    Run {
        planner: PlannerSettings { tail_parameter, max_iterations: 4 * u64::from(run.planner.horizon), ..run.planner },
        ..*run
    }
}

/// Compares the solutions with a `neutral` and a `nested` tail. If they agree within what is `allowed`, it returns the
/// lower one, whose policy is sure to earn its values.
fn reconcile(neutral: Solution, nested: Solution, lambda: f64, allowed: f64) -> Option<Solution> {
    fn values(solution: &Solution) -> Option<&[f64]> {
        Some(&solution.greedy.as_ref().filter(|_| solution.status == Status::Ok)?.values)
    }
    let beyond_rounding =
        |(a, b): (&f64, &f64)| if (a - b).abs() <= 64.0 * f64::EPSILON * a.abs() { 0.0 } else { (a - b).abs() };
    let gap = values(&neutral)?.iter().zip(values(&nested)?).map(beyond_rounding).fold(0.0, f64::max);
    let error_bound = neutral.error_bound.zip(nested.error_bound).map(|(a, b)| a.max(b) + gap);
    (gap <= allowed).then_some(Solution { error_bound, ..if lambda < 0.0 { nested } else { neutral } })
}
