//! Plans for `static-cvar` and `static-var`, with the state augmented by a target (Bäuerle and Ott, 2011).
//!
//! The CVaR of a return G is the largest z − E(z − G)⁺/level, and its VaR is the largest z with P(G < z) ≤ level. For a
//! given target z, the *loss* E(z − G)⁺ or P(G < z) is a plain expectation. Backward induction minimises it, if the state
//! includes what remains of the target. One such *pass* serves all targets, and so all levels.
//!
//! A pass bounds the loss from both sides. A level takes finer and finer grids, and keeps only the targets that can still
//! be its best, until its bounds meet. Each makes its own choices, so its result does not depend on the other levels.

mod grid;
mod lattice;
mod layers;
mod neutral;
mod pass;
mod problem;
mod step;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytesize::ByteSize;
use grid::{Grid, Nodes};
use lattice::Lattice;
pub(crate) use layers::CpuLayers;
use neutral::{Neutral, Outlook};
use pass::Pass;
use problem::{Cone, Problem};
#[cfg(test)]
pub(crate) use step::{CLEARLY_LESS, Form};
pub(crate) use step::{Layers, Step, TargetRow, TargetTerm};

use super::{Greedy, Job, Processor, Run, Solution, Status};
use crate::criterion::Criterion;
use crate::error::{Error, Result, refuse};
use crate::evaluate::{Assessment, LEVEL_SLACK};
use crate::num::elementary::log;
use crate::parallel;
use crate::progress::Progress;

/// The most terms that one pass adds up, which takes a core about a minute.
const MOST_WORK: f64 = 1e11;
/// A pass with no more than this is worth making for an exact result, or for a tighter one near 0.
const CHEAP_WORK: f64 = 2e9;
/// The bytes for each node of the widest layer.
const NODE_BYTES: f64 = 52.0;
/// The cells of the first grid over the targets, and the most by which each grid is finer than the last.
const FIRST_CELLS: f64 = 64.0;
const MOST_REFINEMENT: f64 = 16.0;
/// A spacing is this times a power of 2, so that sums of plain rewards do not fall on the ends of the policy's ranges.
const ODD_SPACING: f64 = 0.739_085_133_215_160_7;
/// The depth of the first grid with γ = 1 and no horizon. It doubles while episodes outlast it.
const FIRST_DEPTH: u32 = 32;
/// As for `evar`, a value near 0 counts as this part of the mean or of the smallest |reward|, whichever is less.
const MIN_SCALE: f64 = 1e-3;

/// The largest power of 2 that is at most `x`.
fn power_below(x: f64) -> f64 {
    f64::from_bits(x.max(f64::MIN_POSITIVE).to_bits() & f64::INFINITY.to_bits())
}

/// What the runs with one discount and one horizon share.
struct Planner<'a> {
    problem: Problem<'a>,
    lattice: Option<Lattice>,
    start: Outlook,
}

/// The search of one run.
struct Search<'a> {
    run: &'a Run,
    /// The targets that can still be the best.
    window: [f64; 2],
    /// The grid of its next pass, or `None` once it has ended.
    grid: Option<Grid>,
    /// The optimum is between these.
    lower: f64,
    upper: f64,
    /// The pass and the target whose policy is sure of `lower`. With `None`, that is the neutral policy.
    best: Option<(Arc<Pass>, i64)>,
    last_spacing: f64,
    passes: u64,
}

impl Search<'_> {
    fn nodes(&self, grid: Grid) -> Nodes {
        grid.enclosing(self.window, grid.spacing)
    }

    /// Takes in its own part of a `pass`.
    fn narrow(&mut self, pass: &Arc<Pass>, counts_chance: bool) {
        let (level, [first, last], spacing) = (self.run.parameter, self.nodes(pass.grid), pass.grid.spacing);
        let (amount, nodes) = (|node: i64| node as f64 * spacing, || first..=last);
        let [sure, least] =
            [&pass.sure, &pass.least].map(|side| move |node: i64| side[(node - pass.window[0]) as usize]);
        let (found, upper);
        if counts_chance {
            let is_allowed = |chance: f64| chance <= level * (1.0 + LEVEL_SLACK);
            found = nodes().rfind(|&node| is_allowed(sure(node))).map(|node| (node, amount(node)));
            let too_high = nodes().find(|&node| !is_allowed(least(node)));
            upper = too_high.map_or(f64::INFINITY, |node| amount(node - i64::from(pass.grid.is_exact)));
        } else {
            let best = |loss: &dyn Fn(i64) -> f64| {
                nodes()
                    .map(|node| (node, amount(node) - loss(node) / level))
                    .reduce(|a, b| if b.1 > a.1 { b } else { a })
            };
            (found, upper) = (best(&sure), best(&least).map_or(f64::INFINITY, |own| own.1));
        }
        if let Some((node, lower)) = found.filter(|own| own.1 >= self.lower) {
            (self.lower, self.best) = (lower, Some((pass.clone(), node)));
        }
        (self.upper, self.passes) = (self.upper.min(upper).max(self.lower), self.passes + 1);
        self.window = if counts_chance {
            [self.lower - spacing, self.upper.min(2.0 * self.window[1] - self.window[0]) + spacing]
        } else {
            let mut hopeful = nodes().filter(|&node| amount(node) - least(node) / level >= self.lower);
            let ends = hopeful.next().map(|low| [amount(low - 1), amount(hopeful.next_back().unwrap_or(low) + 1)]);
            ends.unwrap_or(self.window)
        };
    }
}

impl<'a> Planner<'a> {
    /// Returns `None` if the best mean is not finite.
    fn new(job: &'a Job, run: &Run, processor: &dyn Processor, progress: &'a Progress) -> Result<Option<Self>> {
        let (mdp, gamma, counts_chance) = (&*job.mdp, run.gamma, job.kind.criterion == Criterion::StaticVar);
        let lattice = Lattice::of(mdp, gamma, run.planner.horizon);
        let horizon = lattice.map_or(run.planner.horizon, |lattice| lattice.horizon);
        check_memory(f64::from(horizon) * (mdp.states() * size_of::<Outlook>()) as f64, processor)?;
        let neutral = match horizon {
            0 => Neutral::for_ever(job, gamma, counts_chance, processor, progress)?,
            _ => Some(Neutral::over(horizon, mdp, gamma, counts_chance)),
        };
        let planner = |neutral: Neutral| Self {
            start: neutral.at_start(mdp),
            problem: Problem { mdp, gamma, counts_chance, neutral, progress },
            lattice,
        };
        Ok(neutral.map(planner).filter(|own| own.start.mean.is_finite() && own.start.deviation.is_finite()))
    }

    /// A grid that goes on until the rest of the return is small beside its `spacing`, or with γ = 1 for `depth` steps.
    fn grid(&self, spacing: f64, is_exact: bool, depth: u32) -> Grid {
        let Problem { gamma, ref neutral, .. } = self.problem;
        let widest = neutral.at(0).iter().map(|own| own.best - own.worst).fold(spacing, f64::max);
        let faded = ((log(spacing / 4.0) - log(widest)) / log(gamma.max(1e-300))).ceil() as u32;
        let depth = match neutral.horizon {
            0 if gamma == 1.0 => depth,
            0 => faded,
            horizon if gamma == 1.0 || is_exact => horizon,
            horizon => faded.min(horizon),
        };
        // Rounding adds each step's spacing to the gap. Later steps span less, so they can afford a finer one.
        let halves = self.problem.counts_chance && !is_exact && gamma < 1.0;
        let period = if halves { (2.0 * log(0.5) / log(gamma.max(1e-300))).ceil() as u32 } else { u32::MAX };
        Grid { spacing, period, is_exact, depth }
    }

    /// The exact grid, if there is one that takes no more than so much `work` for `search`.
    fn exact_grid(&self, search: &Search, depth: u32, work: f64) -> Option<Grid> {
        let grid = self.grid(self.lattice?.unit, true, depth);
        self.problem.cone(grid, search.nodes(grid), work).map(|_| grid)
    }

    fn begin<'r>(&self, run: &'r Run) -> Search<'r> {
        let (Outlook { worst, best, mean, deviation, .. }, level) = (self.start, run.parameter);
        // By Cantelli's inequality, the neutral policy is sure of this much.
        let lower = if level == 1.0 { mean } else { worst.max(mean - deviation / level.sqrt()) };
        let upper = if self.problem.counts_chance { best } else { mean };
        let window = match best - worst {
            f64::INFINITY => [
                lower,
                best.min(mean + deviation.max(self.problem.mdp.extremes.smallest_reward) / (1.0 - level).sqrt()),
            ],
            _ => [worst, best],
        };
        let mut search =
            Search { run, window, grid: None, lower, upper, best: None, last_spacing: f64::INFINITY, passes: 0 };
        if upper - lower > 16.0 * f64::EPSILON * upper.abs() {
            let spacing = ODD_SPACING * power_below((window[1] - window[0]) / FIRST_CELLS);
            let exact = self.exact_grid(&search, FIRST_DEPTH, CHEAP_WORK / 64.0);
            search.grid = exact.or(Some(self.grid(spacing, false, FIRST_DEPTH)));
        }
        search
    }

    /// The gap that `search` aims for, and the one that will do for a value near 0.
    fn allowed(&self, search: &Search) -> [f64; 2] {
        let (smallest, mean) = (self.problem.mdp.extremes.smallest_reward, self.start.mean.abs());
        let unit = if mean > 0.0 { smallest.min(mean) } else { smallest };
        [MIN_SCALE * unit, unit.min(1.0)]
            .map(|least| search.run.planner.tolerance * search.lower.abs().min(search.upper.abs()).max(least))
    }

    /// The grid for `search` after a `pass`, if it needs one.
    fn next_grid(&self, search: &Search, pass: &Pass) -> Option<Grid> {
        let (Grid { spacing, is_exact, depth, .. }, gap, [aim, enough]) =
            (pass.grid, search.upper - search.lower, self.allowed(search));
        // Whether the pass was cut must not depend on the other levels that shared it.
        let is_cut =
            || self.problem.cone(pass.grid, search.nodes(pass.grid), f64::INFINITY).is_some_and(|own| own.is_cut);
        let depth = if self.problem.gamma == 1.0 && is_cut() { depth.saturating_mul(2) } else { depth };
        if is_exact {
            return (gap > aim && (depth > pass.grid.depth || search.upper > search.window[1] - spacing))
                .then(|| self.grid(spacing, true, depth));
        }
        let wanted = if self.problem.counts_chance { gap / aim } else { (gap / aim).sqrt() };
        let finer = spacing / power_below(2.2 * wanted).clamp(2.0, MOST_REFINEMENT);
        let is_near_lattice = self.lattice.is_some_and(|lattice| finer <= 2.0 * lattice.unit);
        let is_within_rounding = finer < 1e-14 * search.window[0].abs().max(search.window[1].abs());
        let grid = self.grid(finer, false, depth);
        let is_done = gap <= aim
            || is_within_rounding
            || gap <= enough && self.problem.cone(grid, search.nodes(grid), CHEAP_WORK).is_none();
        let exact = (is_done || is_near_lattice)
            .then(|| self.exact_grid(search, depth, if is_done { CHEAP_WORK } else { MOST_WORK }));
        exact.flatten().or((!is_done).then_some(grid))
    }

    /// Makes one pass for all the `searches`, which have this `grid`.
    fn share_pass(&self, grid: Grid, searches: &mut [&mut Search], processor: &dyn Processor) -> Result<()> {
        let windows = searches.iter().map(|search| search.nodes(grid));
        let window = windows.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).expect("some search has this grid");
        let fits = |cone: &Cone| searches.len() == 1 || NODE_BYTES * cone.widest <= processor.memory() as f64;
        match (self.problem.cone(grid, window, MOST_WORK).filter(fits), searches) {
            _ if self.problem.progress.is_stopped() => return Err(Error::Interrupted),
            (Some(cone), searches) => {
                check_memory(NODE_BYTES * cone.widest, processor)?;
                let pass = Arc::new(self.problem.pass(grid, &cone, &mut *processor.layers())?);
                parallel::map(searches, |search| {
                    search.narrow(&pass, self.problem.counts_chance);
                    (search.grid, search.last_spacing) = (self.next_grid(search, &pass), grid.spacing);
                });
            }
            (None, [search]) => {
                let coarser = 2.0 * grid.spacing;
                let is_new = !grid.is_exact && coarser < search.last_spacing && search.passes > 0;
                search.grid = is_new.then(|| self.grid(coarser, false, grid.depth));
            }
            (None, searches) => {
                let (low, high) = searches.split_at_mut(searches.len() / 2);
                self.share_pass(grid, low, processor)?;
                self.share_pass(grid, high, processor)?;
            }
        }
        Ok(())
    }

    fn solution(&self, job: &Job, search: &Search) -> Solution {
        let (Problem { mdp, gamma, progress, .. }, &Search { run, lower, upper, .. }) = (&self.problem, search);
        let policy =
            self.problem.policy(search.best.as_ref().map(|(pass, node)| (&**pass, *node)), run.planner.horizon);
        let steps = f64::from(policy.steps + 4) * (4 + mdp.extremes.most_outcomes) as f64;
        let rounding = steps * f64::EPSILON * lower.abs().max(self.start.mean.abs());
        // The bounds leave little room, and the policy's own distribution says where in it the value is.
        let assessment = Assessment::new(mdp, &policy, *gamma, run.planner.horizon, progress);
        let earned = (upper - lower > rounding).then(|| assessment.value(job.kind.objective(run))).flatten();
        let (value, gap) = (earned.map_or(lower, |earned| earned.clamp(lower, upper)), upper - lower);
        let status = if gap <= self.allowed(search)[1] + rounding { Status::Ok } else { Status::NotConverged };
        Solution {
            iterations: Some(search.passes),
            error_bound: Some(gap + rounding).filter(|bound| bound.is_finite()),
            ..Solution::of(status, Some(Greedy::following(mdp, value, policy)))
        }
    }
}

fn check_memory(bytes: f64, processor: &dyn Processor) -> Result<()> {
    if bytes > processor.memory() as f64 {
        refuse!(
            "planning for the tail needs about {}, past the memory limit of {}; raise --memory or --tolerance, or take a \
             shorter --horizon",
            ByteSize(bytes as u64),
            ByteSize(processor.memory())
        );
    }
    Ok(())
}

/// Solves a job of `static-cvar` or `static-var`.
pub(super) fn solve(job: &Job, processor: &dyn Processor, progress: &Progress) -> Result<Vec<Solution>> {
    job.solve_by_discount_and_horizon(&|runs| {
        let Some(planner) = Planner::new(job, &job.runs[runs[0]], processor, progress)? else {
            return Ok(vec![Solution::of(Status::NotConverged, None); runs.len()]);
        };
        let mut searches = parallel::map(runs, |&run| planner.begin(&job.runs[run]));
        // The coarsest grid goes first, so that as many searches as possible meet at each.
        let coarseness = |grid: &Grid| (grid.spacing.to_bits(), u32::MAX - grid.depth);
        while let Some(grid) = searches.iter().filter_map(|search| search.grid).max_by_key(coarseness) {
            let mut sharing: Vec<_> = searches.iter_mut().filter(|search| search.grid == Some(grid)).collect();
            planner.share_pass(grid, &mut sharing, processor)?;
        }
        let solutions = parallel::map(&searches, |search| planner.solution(job, search));
        if progress.is_stopped() { Err(Error::Interrupted) } else { Ok(solutions) }
    })
}
