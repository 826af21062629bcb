//! `erm` and `evar` (Hau, Petrik and Ghavamzadeh, 2023). `erm` is backward induction at λ·γᵗ in step t, and `evar` a
//! search over the λ of `erm`.
//!
//! With no horizon, the steps from some depth T on are a *tail*, which is solved as a discounted problem at one λ. At a
//! tail's λ of 0 and at λ·γᵀ, the value errs in opposite directions, since the true λ of each later step lies between.
//! Where episodes are short, the two agree at a small T. Otherwise T is made so large that the first is sure to be close.

mod evar;

use crate::criterion::Criterion;
use crate::engine::{Job, Keep, Run, Solution, Status};
use crate::error::Result;
use crate::num::elementary::log;

/// Past this, the depth that an endless problem needs would be hundreds of thousands of steps.
pub(crate) const LARGEST_ENDLESS_GAMMA: f64 = 0.9999;

/// λ·γ^`step`, by squaring, which gives the same bits everywhere.
pub(crate) fn lambda_at(mut lambda: f64, mut gamma: f64, mut step: u32) -> f64 {
    while step > 0 {
        (lambda, gamma, step) = (if step % 2 == 1 { lambda * gamma } else { lambda }, gamma * gamma, step / 2);
    }
    lambda
}

/// The steps after which a neutral tail is sure to be close enough.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Depth(pub u32);

impl Depth {
    /// For an error that is `allowed`, with rewards within `reward_bound`. From step T on, the return has γᵀ times its
    /// whole range. The tail errs by no more than that, nor than |λ|/8 times its square (Hoeffding).
    pub fn new(lambda: f64, gamma: f64, reward_bound: f64, allowed: f64) -> Self {
        let log = |x: f64| log(x.max(1e-300));
        let range = log(2.0) + log(reward_bound) - log(1.0 - gamma);
        let shrunk = (log(allowed) - range).max((log(8.0 * allowed) - log(lambda.abs())) / 2.0 - range);
        Self((shrunk / log(gamma)).ceil().max(1.0) as u32)
    }

    /// The smaller depths that are worth trying first. All of them together cost a small part of it.
    pub fn shortcuts(self) -> impl Iterator<Item = u32> {
        (2..14).map(|power| 2 << (2 * power)).take_while(move |steps| *steps < self.0 / 16)
    }
}

/// Solves a job of `erm`.
type Solve<'a> = &'a dyn Fn(&Job) -> Result<Vec<Solution>>;

/// One try at a run.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    job: &'a Job,
    run: &'a Run,
    /// It takes no more steps before the tail than these, if they are set.
    shortcut: Option<u32>,
    /// What it takes the size of the value to be.
    size: f64,
}

impl Attempt<'_> {
    /// The error that each of the tail's two parts may have: where it begins, and how far it is solved.
    fn allowed(&self, size: f64) -> f64 {
        // That of `evar` is relative, and most of it is for the search.
        let share = if self.job.kind.criterion == Criterion::Evar { 0.02 * size } else { 0.4 * size.min(1.0) };
        self.run.tolerance * share
    }

    fn depth(&self, lambda: f64) -> Depth {
        Depth::new(lambda, self.run.gamma, self.job.mdp.extremes.reward_bound, self.allowed(self.size))
    }

    /// The run of `erm` at `lambda`, with a neutral tail if it has no horizon.
    fn erm(&self, lambda: f64) -> Run {
        let run = Run { parameter: lambda, risky_steps: self.run.horizon, max_iterations: u64::MAX, ..*self.run };
        if run.horizon > 0 {
            return run;
        }
        let (Depth(enough), allowed) = (self.depth(lambda), self.allowed(self.size));
        let risky_steps = self.shortcut.map_or(enough, |steps| steps.min(enough));
        let truncation = if risky_steps < enough { 0.0 } else { allowed };
        Run { horizon: risky_steps + 1, risky_steps, truncation, tolerance: allowed / self.size.min(1.0), ..run }
    }

    /// The next try after this one has found a value of `size`, or has taken too few steps.
    fn next(self, size: f64, is_too_short: bool) -> Option<Self> {
        let size = size.max(1e-12 * self.job.mdp.extremes.smallest_reward);
        if is_too_short {
            return Some(Self { shortcut: self.shortcuts().find(|&steps| Some(steps) > self.shortcut), ..self });
        }
        let is_too_coarse = self.run.horizon == 0 && 0.8 * self.allowed(self.size) > self.allowed(size);
        is_too_coarse.then_some(Self { size: size / 2.0, ..self })
    }

    fn shortcuts(&self) -> impl Iterator<Item = u32> {
        let boldest = if self.job.kind.criterion == Criterion::Evar { f64::MIN } else { self.run.parameter };
        Depth(if self.run.horizon > 0 { 0 } else { self.depth(boldest).0 }).shortcuts()
    }
}

/// From the solutions of one `erm` with a `neutral` tail and with a `nested` one, the one whose policy is sure to earn
/// its values, if the two agree within what is `allowed`.
fn bracket(neutral: Solution, nested: Solution, lambda: f64, allowed: f64) -> Option<Solution> {
    let values = |solution: &'_ Solution| {
        Some(solution.greedy.as_ref().filter(|_| solution.status == Status::Ok)?.values.clone())
    };
    let past_rounding =
        |(a, b): (f64, f64)| if (a - b).abs() <= 64.0 * f64::EPSILON * a.abs() { 0.0 } else { (a - b).abs() };
    let gap = values(&neutral)?.into_iter().zip(values(&nested)?).map(past_rounding).fold(0.0, f64::max);
    let error_bound = neutral.error_bound.zip(nested.error_bound).map(|(a, b)| a.max(b) + gap);
    (gap <= allowed).then_some(Solution { error_bound, ..if lambda < 0.0 { nested } else { neutral } })
}

/// Solves a job of `erm` or `evar`, in rounds of plain `erm`.
pub(crate) fn solve(job: &Job, solve: Solve) -> Result<Vec<Solution>> {
    let erm = |runs: Vec<Run>, keep| {
        if runs.is_empty() { Ok(Vec::new()) } else { solve(&job.helper(Criterion::Erm, keep, runs)) }
    };
    let first = |run| {
        let attempt = Attempt {
            job,
            run,
            shortcut: None,
            size: job.mdp.extremes.reward_bound.clamp(job.mdp.extremes.smallest_reward.min(1.0), 1.0),
        };
        Attempt { shortcut: attempt.shortcuts().next(), ..attempt }
    };
    let (mut attempts, mut solved): (Vec<_>, _) = (job.runs.iter().map(first).enumerate().collect(), Vec::new());
    while !attempts.is_empty() {
        let searches = match job.kind.criterion {
            Criterion::Evar => evar::search(attempts.iter().map(|own| own.1), |runs| {
                erm(runs, Keep { skips_steps: true, ..Keep::default() })
            })?,
            _ => Vec::new(),
        };
        let lambda = |place: usize| searches.get(place).map_or(attempts[place].1.run.parameter, evar::Search::lambda);
        let runs: Vec<_> =
            attempts.iter().enumerate().map(|(place, (_, attempt))| attempt.erm(lambda(place))).collect();
        let is_short = |run: &Run| run.risky_steps < run.horizon && run.truncation == 0.0;
        let with_nested_tail = |run: &Run| {
            let tail_parameter = lambda_at(run.parameter, run.gamma, run.risky_steps);
            Run { tail_parameter, max_iterations: 4 * u64::from(run.horizon), ..*run }
        };
        let nested: Vec<_> = runs.iter().filter(|run| is_short(run)).map(with_nested_tail).collect();
        let keep = Keep { values: job.keep.values || !nested.is_empty(), ..job.keep };
        let mut solutions = erm([runs.clone(), nested].concat(), keep)?;
        let mut nested = solutions.split_off(runs.len()).into_iter();

        for (place, ((index, attempt), mut solution)) in
            std::mem::take(&mut attempts).into_iter().zip(solutions).enumerate()
        {
            let (run, search) = (&runs[place], searches.get(place));
            let other = is_short(run).then(|| nested.next()).flatten();
            let size = solution.greedy.as_ref().map(|greedy| search.map_or(greedy.v_start.abs(), evar::Search::size));
            if let (Some(other), Some(size)) = (other, size) {
                let Some(bracketed) = bracket(solution, other, run.parameter, attempt.allowed(size)) else {
                    attempts.extend(attempt.next(size, true).map(|next| (index, next)));
                    continue;
                };
                solution = bracketed;
            } else if let Some(next) = size.and_then(|size| attempt.next(size, false)) {
                attempts.push((index, next));
                continue;
            }
            solution.greedy.iter_mut().filter(|_| !job.keep.values).for_each(|greedy| greedy.values = Vec::new());
            solved.push((index, if let Some(search) = search { search.solution(solution) } else { solution }));
        }
    }
    solved.sort_by_key(|own| own.0);
    Ok(solved.into_iter().map(|own| own.1).collect())
}
