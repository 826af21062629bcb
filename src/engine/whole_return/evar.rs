//! `evar`: the largest erm(λ) − log(level)/λ over λ < 0, by branch and bound.
//!
//! With τ = −1/λ, the objective is erm − cost·τ, and erm rises with τ. So between two points nothing beats the erm of the
//! right one less the cost of the left. Where no episode is very unlikely, the objective also bends only so fast, which
//! closes the flat stretch that a level equal to the worst outcome's probability makes.
//!
//! All levels pick their points from one lattice, and so share their solves, but
//! each follows only its own search: its result does not depend on the others.

use rustc_hash::FxHashMap;

use super::Attempt;
use crate::engine::{Run, Solution, Status};
use crate::error::Result;
use crate::model::{Mdp, Outcome};
use crate::num::elementary::{exp, log};

/// The points in an octave of τ. Point 0 is at τ = 1.
const OCTAVE: i64 = 1 << 30;
/// These two stand for the worst case and for the mean.
const WORST: i64 = -1020 * OCTAVE;
const NEUTRAL: i64 = 1020 * OCTAVE;
/// Toward those two, the points spread out by at least this much at a time.
const STRIDE: i64 = 12 * OCTAVE;
/// The tolerance is relative, but to no less than this part of the mean or of the smallest |reward|, whichever is less.
const SMALLEST_SCALE: f64 = 1e-3;
/// With fewer intervals than this to split, vectors would be half empty, so each is split in four.
const FEW: usize = 12;
const MOST_SOLVES: u64 = 100_000;

/// What a solve depends on: γ, the tolerance, λ and the steps.
type Key = [u64; 4];

pub(super) struct Search<'a> {
    attempt: Attempt<'a>,
    /// The point of a typical |reward|, around which the search begins.
    centre: i64,
    /// The least size that the tolerance is relative to.
    least_size: f64,
    /// No policy's erm has a second derivative in τ below −`bend`/τ.
    bend: f64,
    /// Neighbouring points between which a better one may lie, and the points that have yet to be taken in.
    open: Vec<(i64, i64)>,
    fresh: Vec<i64>,
    best: (f64, i64),
    /// The most that the intervals which were closed could hold.
    ceiling: f64,
    solves: u64,
}

impl<'a> Search<'a> {
    fn new(attempt: Attempt<'a>, centre: i64, bend: f64) -> Self {
        let points = [WORST].into_iter().chain((-7..=7).map(|point| centre + 2 * point * OCTAVE)).chain([NEUTRAL]);
        let fresh: Vec<_> = if attempt.run.parameter == 1.0 { vec![NEUTRAL] } else { points.collect() };
        let open = fresh.windows(2).map(|ends| (ends[0], ends[1])).collect();
        let (best, ceiling) = ((f64::NEG_INFINITY, NEUTRAL), f64::NEG_INFINITY);
        let least_size = SMALLEST_SCALE * attempt.job.mdp.extremes.smallest_reward;
        Self { attempt, centre, least_size, bend, open, fresh, best, ceiling, solves: 0 }
    }

    fn key(&self, point: i64) -> Key {
        let run = self.erm(point);
        [
            run.gamma.to_bits(),
            run.tolerance.to_bits(),
            run.parameter.to_bits(),
            u64::from(run.horizon) << 32 | u64::from(run.risky_steps),
        ]
    }

    fn tau(&self, point: i64) -> f64 {
        match point {
            WORST => 0.0,
            NEUTRAL => f64::INFINITY,
            _ => exp(point as f64 / OCTAVE as f64 * std::f64::consts::LN_2),
        }
    }

    fn cost(&self, point: i64) -> f64 {
        if self.attempt.run.parameter == 1.0 { 0.0 } else { -log(self.attempt.run.parameter) * self.tau(point) }
    }

    fn erm(&self, point: i64) -> Run {
        self.attempt.erm((-1.0 / self.tau(point)).max(f64::MIN))
    }

    /// That of the best point.
    pub fn lambda(&self) -> f64 {
        self.erm(self.best.1).parameter
    }

    /// What the tolerance is relative to.
    pub fn size(&self) -> f64 {
        self.best.0.abs().max(self.least_size)
    }

    /// Takes in the fresh points, whose `(value, error)` are `known` now, and picks the next.
    fn refine(&mut self, known: &FxHashMap<Key, (f64, f64)>) {
        for point in std::mem::take(&mut self.fresh) {
            let value = known[&self.key(point)].0 - self.cost(point);
            if point == NEUTRAL && known[&self.key(point)].0 != 0.0 {
                self.least_size = self.least_size.min(SMALLEST_SCALE * known[&self.key(point)].0.abs());
            }
            (self.best, self.solves) = (if value > self.best.0 { (value, point) } else { self.best }, self.solves + 1);
        }
        let gap = 0.75 * self.attempt.run.tolerance * self.size();
        let mut open = std::mem::take(&mut self.open);
        open.retain(|&(left, right)| {
            let (value, error) = known[&self.key(right)];
            let (on_left, width) = (known[&self.key(left)].0 - self.cost(left), self.tau(right) - self.tau(left));
            let by_bend = on_left.max(value - self.cost(right)) + self.bend * width * width / (8.0 * self.tau(left));
            let bound = by_bend.min(value - self.cost(left));
            let is_open = bound > self.best.0 + gap.max(error) && right - left >= 4 && self.solves < MOST_SOLVES;
            self.ceiling = if is_open { self.ceiling } else { self.ceiling.max(bound + error) };
            is_open
        });
        let parts = if open.len() < FEW { 4 } else { 2 };
        for (left, right) in open {
            // The peak is far likelier near the rewards than hundreds of octaves away.
            let reach = |from: i64| STRIDE.max((from - self.centre).abs()).min((right - left) / 2) / (parts - 1);
            let cut = |part: i64| match (left, right) {
                (WORST, _) if part > 0 => right - reach(right) * (parts - part),
                (_, NEUTRAL) if part < parts => left + reach(left) * part,
                _ => left + (right - left) * part / parts,
            };
            self.open.extend((0..parts).map(|part| (cut(part), cut(part + 1))));
            self.fresh.extend((1..parts).map(cut));
        }
    }

    /// From that of `erm` at the best point.
    pub fn solution(&self, mut solution: Solution) -> Solution {
        let cost = self.cost(self.best.1);
        if let Some(greedy) = &mut solution.greedy {
            greedy.values.iter_mut().chain([&mut greedy.v_start]).for_each(|value| *value -= cost);
        }
        solution.curve.iter_mut().for_each(|point| point.v_start -= cost);
        solution.error_bound = solution.error_bound.map(|own| own.max(self.ceiling - self.best.0));
        let is_cut_short = solution.status == Status::Ok && self.solves >= MOST_SOLVES;
        Solution {
            iterations: Some(self.solves),
            status: if is_cut_short { Status::NotConverged } else { solution.status },
            ..solution
        }
    }
}

/// −log of the probability of the least likely episode of so many `steps`, or of any length for 0. Past a hundred it
/// would be of no use, and is infinite.
fn greatest_surprise(mdp: &Mdp, steps: u32) -> f64 {
    let after = |outcomes: &[Outcome], later: &[f64]| {
        let surprise =
            |outcome: &Outcome| outcome.next.map_or(0.0, |next| later[next as usize]) - log(outcome.probability);
        outcomes.iter().map(surprise).fold(0.0, f64::max)
    };
    let mut later = vec![0.0; mdp.states()];
    for step in 1..=1000 {
        let now: Vec<_> = (0..mdp.states()).map(|state| after(mdp.all_outcomes(state), &later)).collect();
        match after(&mdp.starts, &now) {
            100.0.. => break,
            surprise if step == steps || now == later => return surprise,
            _ => later = now,
        }
    }
    f64::INFINITY
}

/// The point of the median |reward| that is not 0. A few penalties or prizes do not move it.
fn centre(mdp: &Mdp) -> i64 {
    let rewards = mdp.acting_states().flat_map(|state| mdp.all_outcomes(state)).map(|outcome| outcome.reward.abs());
    let mut sizes: Vec<_> = rewards.filter(|&size| size > 0.0).collect();
    let Some(middle) = sizes.len().checked_sub(1).map(|last| last / 2) else { return 0 };
    let octaves = log(*sizes.select_nth_unstable_by(middle, f64::total_cmp).1) / std::f64::consts::LN_2;
    (octaves.clamp(-1000.0, 1000.0) * OCTAVE as f64) as i64
}

/// Finds the best λ of each of the `attempts`, which have one model, through something that can `solve` runs of `erm`.
pub(super) fn search<'a>(
    attempts: impl Iterator<Item = Attempt<'a>>,
    solve: impl Fn(Vec<Run>) -> Result<Vec<Solution>>,
) -> Result<Vec<Search<'a>>> {
    let (mut bends, mut typical) = (FxHashMap::default(), None);
    let begin = |attempt: Attempt<'a>| {
        let (mdp, steps) = (&attempt.job.mdp, attempt.run.horizon);
        // A tilted weight is at most 1/p times p, which bounds the variance of λ·return, and that is the second derivative.
        let bend = *bends.entry(steps).or_insert_with(|| greatest_surprise(mdp, steps).powi(2) + 2.0);
        Search::new(attempt, *typical.get_or_insert_with(|| centre(mdp)), bend)
    };
    let mut searches: Vec<_> = attempts.map(begin).collect();
    let mut known = FxHashMap::default();
    while searches.iter().any(|search| !search.fresh.is_empty()) {
        let (mut keys, mut runs) = (Vec::new(), Vec::new());
        for (search, &point) in searches.iter().flat_map(|search| search.fresh.iter().map(move |point| (search, point)))
        {
            known.entry(search.key(point)).or_insert_with(|| {
                keys.push(search.key(point));
                runs.push(search.erm(point));
                (f64::NAN, 0.0)
            });
        }
        for (key, Solution { greedy, error_bound, .. }) in keys.into_iter().zip(solve(runs)?) {
            known.insert(key, (greedy.map_or(f64::NAN, |greedy| greedy.v_start), error_bound.unwrap_or(0.0)));
        }
        searches.iter_mut().for_each(|search| search.refine(&known));
    }
    Ok(searches)
}
