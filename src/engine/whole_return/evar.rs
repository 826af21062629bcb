//! The optimal `evar`: the largest erm(λ) − log(level)/λ over λ < 0, by branch and bound.
//!
//! With τ = −1/λ, the *objective* is `erm` less the *penalty* −log(level)·τ. Here `erm` is a maximum over policies, so
//! the objective can have many peaks, and the concave search that evaluates a single policy does not apply.
//!
//! An interval of τ has two upper bounds. Since `erm` rises with τ, nothing in it beats the `erm` at its right end less
//! the penalty at its left. And where no episode is very unlikely, the objective's curvature is bounded. That closes
//! the flat stretch which arises when the level equals the probability of the worst outcome.
//!
//! All levels take their points from one lattice, so they share solves. Each makes its own choices, so its result does
//! not depend on which other levels are in the sweep.

use rustc_hash::FxHashMap;

use super::Attempt;
use crate::engine::{Run, Solution, Status};
use crate::error::Result;
use crate::model::{Mdp, Outcome};
use crate::num::elementary::{exp, log};

/// A point of the lattice, which is log₂ τ in units of 1/`OCTAVE`.
type Point = i64;

const OCTAVE: Point = 1 << 30;
/// The point that stands for τ = 0, where `erm` is the worst case.
const WORST: Point = -1020 * OCTAVE;
/// The point that stands for τ = ∞, where `erm` is the mean.
const NEUTRAL: Point = 1020 * OCTAVE;
/// The search extends toward those two ends by at least this much at a time.
const STRIDE: Point = 12 * OCTAVE;
/// The tolerance is relative to the value, but a value near 0 counts as this fraction of the mean or of the smallest
/// |reward|, whichever is less.
const MIN_SCALE: f64 = 1e-3;
/// Halving fewer intervals than this would leave SIMD lanes empty, so each is then split in four.
const FEW_INTERVALS: usize = 12;
const MAX_SOLVES: u64 = 100_000;

/// The bits of everything that a solve depends on.
type Key = [u64; 4];
/// The start value and the error bound of each solve so far.
type Cache = FxHashMap<Key, (f64, f64)>;

fn key(run: &Run) -> Key {
    let steps = u64::from(run.planner.horizon) << 32 | u64::from(run.planner.risky_steps);
    [run.gamma.to_bits(), run.planner.tolerance.to_bits(), run.parameter.to_bits(), steps]
}

fn tau(point: Point) -> f64 {
    match point {
        WORST => 0.0,
        NEUTRAL => f64::INFINITY,
        _ => exp(point as f64 / OCTAVE as f64 * std::f64::consts::LN_2),
    }
}

/// The search of one run.
pub(super) struct BranchAndBound<'a> {
    attempt: Attempt<'a>,
    /// The point of a typical |reward|, around which the search begins.
    centre: Point,
    /// The least magnitude that the tolerance is relative to.
    min_scale: f64,
    /// No policy's `erm` has a second derivative in τ below −`curvature`/τ.
    curvature: f64,
    /// The intervals that may still hold a better point.
    open: Vec<(Point, Point)>,
    /// The points to solve next.
    pending: Vec<Point>,
    best_value: f64,
    best_point: Point,
    /// The largest upper bound of any interval that has been closed.
    upper_bound: f64,
    solves: u64,
}

impl<'a> BranchAndBound<'a> {
    fn new(attempt: Attempt<'a>, centre: Point, curvature: f64) -> Self {
        let points = [WORST].into_iter().chain((-7..=7).map(|point| centre + 2 * point * OCTAVE)).chain([NEUTRAL]);
        let pending: Vec<_> = if attempt.run.parameter == 1.0 { vec![NEUTRAL] } else { points.collect() };
        Self {
            attempt,
            centre,
            min_scale: MIN_SCALE * attempt.job.mdp.extremes.smallest_reward,
            curvature,
            open: pending.windows(2).map(|ends| (ends[0], ends[1])).collect(),
            pending,
            best_value: f64::NEG_INFINITY,
            best_point: NEUTRAL,
            upper_bound: f64::NEG_INFINITY,
            solves: 0,
        }
    }

    fn penalty(&self, point: Point) -> f64 {
        let level = self.attempt.run.parameter;
        if level == 1.0 { 0.0 } else { -log(level) * tau(point) }
    }

    fn run_at(&self, point: Point) -> Run {
        self.attempt.erm((-1.0 / tau(point)).max(f64::MIN))
    }

    /// The run of `erm` at the best λ.
    pub fn best_run(&self) -> Run {
        self.run_at(self.best_point)
    }

    /// The magnitude that the tolerance is relative to.
    pub fn scale(&self) -> f64 {
        self.best_value.abs().max(self.min_scale)
    }

    /// Takes in the results of the pending points, and closes the intervals that cannot beat the best of them.
    fn bound(&mut self, cache: &Cache) {
        for point in std::mem::take(&mut self.pending) {
            let (erm, _) = cache[&key(&self.run_at(point))];
            if point == NEUTRAL && !erm.is_finite() {
                // With no finite mean there is no optimum to find, and the run at this point says why.
                (self.best_point, self.open) = (NEUTRAL, Vec::new());
                return;
            } else if point == NEUTRAL && erm != 0.0 {
                self.min_scale = self.min_scale.min(MIN_SCALE * erm.abs());
            }
            let value = erm - self.penalty(point);
            if value > self.best_value {
                (self.best_value, self.best_point) = (value, point);
            }
            self.solves += 1;
        }
        let gap = 0.75 * self.attempt.run.planner.tolerance * self.scale();
        for (left, right) in std::mem::take(&mut self.open) {
            let [(left_erm, _), (right_erm, error)] = [left, right].map(|point| cache[&key(&self.run_at(point))]);
            let at_ends = (left_erm - self.penalty(left)).max(right_erm - self.penalty(right));
            let width = tau(right) - tau(left);
            let by_curvature = at_ends + self.curvature * width * width / (8.0 * tau(left));
            let bound = by_curvature.min(right_erm - self.penalty(left));
            if bound > self.best_value + gap.max(error) && right - left >= 4 && self.solves < MAX_SOLVES {
                self.open.push((left, right));
            } else {
                self.upper_bound = self.upper_bound.max(bound + error);
            }
        }
    }

    /// Splits each open interval, and makes the new points pending.
    fn branch(&mut self) {
        let parts = if self.open.len() < FEW_INTERVALS { 4 } else { 2 };
        for (left, right) in std::mem::take(&mut self.open) {
            // The peak is far likelier near the rewards than hundreds of octaves away, so the two outermost intervals
            // are cut near their inner ends.
            let stride = |from: Point| STRIDE.max((from - self.centre).abs()).min((right - left) / 2) / (parts - 1);
            let cut = |part: i64| match (left, right) {
                (WORST, _) if part > 0 => right - stride(right) * (parts - part),
                (_, NEUTRAL) if part < parts => left + stride(left) * part,
                _ => left + (right - left) * part / parts,
            };
            self.open.extend((0..parts).map(|part| (cut(part), cut(part + 1))));
            self.pending.extend((1..parts).map(cut));
        }
    }

    /// Turns the solution of [`best_run`](Self::best_run) into that of `evar`.
    pub fn solution(&self, mut solution: Solution) -> Solution {
        let penalty = self.penalty(self.best_point);
        if let Some(greedy) = &mut solution.greedy {
            greedy.values.iter_mut().chain([&mut greedy.v_start]).for_each(|value| *value -= penalty);
        }
        solution.curve.iter_mut().for_each(|point| point.v_start -= penalty);
        let bound =
            solution.error_bound.or(solution.greedy.as_ref().map(|_| 0.0).filter(|_| !self.attempt.job.keeps_steps()));
        solution.error_bound = bound.map(|bound| bound.max(self.upper_bound - self.best_value));
        let is_cut_short = solution.status == Status::Ok && self.solves >= MAX_SOLVES;
        Solution {
            iterations: Some(self.solves),
            status: if is_cut_short { Status::NotConverged } else { solution.status },
            ..solution
        }
    }
}

/// −log of the probability of the least likely episode within `horizon`, where 0 means any length. A result of 100 or
/// more would give a useless bound, and is returned as ∞.
fn max_surprisal(mdp: &Mdp, horizon: u32) -> f64 {
    let largest = |outcomes: &[Outcome], later: &[f64]| {
        let surprisal =
            |outcome: &Outcome| outcome.next.map_or(0.0, |next| later[next as usize]) - log(outcome.probability);
        outcomes.iter().map(surprisal).fold(0.0, f64::max)
    };
    let mut later = vec![0.0; mdp.states()];
    for step in 1..=1000 {
        let now: Vec<_> = (0..mdp.states()).map(|state| largest(mdp.all_outcomes(state), &later)).collect();
        match largest(&mdp.starts, &now) {
            100.0.. => break,
            surprisal if step == horizon || now == later => return surprisal,
            _ => later = now,
        }
    }
    f64::INFINITY
}

/// The point at which τ is the median nonzero |reward|. A few very large rewards do not move it.
fn median_reward_point(mdp: &Mdp) -> Point {
    let rewards = mdp.acting_states().flat_map(|state| mdp.all_outcomes(state)).map(|outcome| outcome.reward.abs());
    let mut sizes: Vec<_> = rewards.filter(|&size| size > 0.0).collect();
    let Some(middle) = sizes.len().checked_sub(1).map(|last| last / 2) else { return 0 };
    let octaves = log(*sizes.select_nth_unstable_by(middle, f64::total_cmp).1) / std::f64::consts::LN_2;
    (octaves.clamp(-1000.0, 1000.0) * OCTAVE as f64) as Point
}

/// Finds the best λ for each of the `attempts`, which share a model. `solve` solves a batch of runs of `erm`.
pub(super) fn search<'a>(
    attempts: &[Attempt<'a>],
    solve: impl Fn(Vec<Run>) -> Result<Vec<Solution>>,
) -> Result<Vec<BranchAndBound<'a>>> {
    let (mut curvatures, mut centre) = (FxHashMap::default(), None);
    let begin = |&attempt: &Attempt<'a>| {
        let (mdp, horizon) = (&attempt.job.mdp, attempt.run.planner.horizon);
        // The second derivative is the variance of λ·return under the exponentially tilted distribution. Tilting
        // multiplies a probability p by at most 1/p, which bounds that variance.
        let curvature = *curvatures.entry(horizon).or_insert_with(|| max_surprisal(mdp, horizon).powi(2) + 2.0);
        BranchAndBound::new(attempt, *centre.get_or_insert_with(|| median_reward_point(mdp)), curvature)
    };
    let mut searches: Vec<_> = attempts.iter().map(begin).collect();
    let mut cache = Cache::default();
    while searches.iter().any(|search| !search.pending.is_empty()) {
        let mut runs = Vec::new();
        for run in searches.iter().flat_map(|search| search.pending.iter().map(|&point| search.run_at(point))) {
            // The placeholder keeps a run that several searches want from being solved twice.
            cache.entry(key(&run)).or_insert_with(|| {
                runs.push(run);
                (f64::NAN, 0.0)
            });
        }
        let keys: Vec<_> = runs.iter().map(key).collect();
        for (key, Solution { greedy, error_bound, .. }) in keys.into_iter().zip(solve(runs)?) {
            // With γ = 1, a run has no values where every policy is worth −∞.
            cache.insert(key, (greedy.map_or(f64::NEG_INFINITY, |greedy| greedy.v_start), error_bound.unwrap_or(0.0)));
        }
        for search in &mut searches {
            search.bound(&cache);
            search.branch();
        }
    }
    Ok(searches)
}
