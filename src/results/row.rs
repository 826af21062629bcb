//! A run's row: what it found, and how good that is.

use std::sync::Arc;

use rayon::prelude::*;

use crate::algo::evaluate::Chain;
use crate::algo::{Job, Progress, Solution, Status};
use crate::env::Mdp;
use crate::plan::{Piece, Window};
use crate::spec::Settings;

/// One run. `None` means "does not apply" or "not known".
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// Its number in the sweep, from 0.
    pub run: u64,
    /// A learner's seed.
    pub seed: Option<u64>,
    /// What it found.
    pub solution: Solution,
    /// Whether its greedy policy ends the episode with probability 1. `None` where no policy does.
    pub proper: Option<bool>,
    /// How often its policy goes north before it does anything else, on the river.
    pub safe_steps: Option<u32>,
    /// The exact value of the best policy.
    pub v_optimal: Option<f64>,
    /// The exact value of its policy, which can be infinite at γ = 1.
    pub v_policy: Option<f64>,
}

impl Row {
    /// What its policy gives away against the best.
    pub fn regret(&self) -> Option<f64> {
        Some(self.v_optimal? - self.v_policy?)
    }
}

/// Consecutive runs of one *group*: the runs that differ only by their seed.
#[derive(Clone, Debug)]
pub struct Rows {
    /// What they have in common, which is all but the seed.
    pub settings: Arc<Settings>,
    /// The runs, in order.
    pub rows: Vec<Row>,
    pub(crate) mdp: Arc<Mdp>,
    /// Whether the group ends with these.
    pub(crate) is_last: bool,
}

/// Evaluates a window's solutions, and puts them in the order of the sweep.
pub(crate) fn judge<'a>(window: &'a Window, solutions: Vec<Vec<Solution>>, progress: &Progress) -> Vec<Rows> {
    let Window { pieces, jobs } = window;
    let mut unclaimed: Vec<_> = solutions.into_iter().map(Vec::into_iter).collect();
    let claimed: Vec<Vec<_>> =
        pieces.iter().map(|piece| unclaimed[piece.job].by_ref().take(piece.runs.len()).collect()).collect();
    let can_end: Vec<_> = jobs.par_iter().map(|job| !job.is_yardstick && job.mdp.has_proper_policy()).collect();

    let judge_piece = |chain: &mut Chain<'a>, (piece, solutions): (&'a Piece, Vec<Solution>)| {
        let job = &jobs[piece.job];
        let optimum = piece.optimum.map(|(job, run)| &unclaimed[job].as_slice()[run]);
        let judge = Judge { piece, job, optimum, can_end: can_end[piece.job], progress };
        let rows = solutions.into_iter().enumerate().map(|(offset, solution)| judge.row(chain, offset, solution));
        Rows { settings: piece.group.clone(), rows: rows.collect(), mdp: job.mdp.clone(), is_last: piece.is_last }
    };
    pieces.par_iter().zip(claimed).map_init(Chain::default, judge_piece).collect()
}

struct Judge<'a, 'b> {
    piece: &'a Piece,
    job: &'a Job,
    optimum: Option<&'b Solution>,
    can_end: bool,
    progress: &'b Progress,
}

impl<'a> Judge<'a, '_> {
    fn row(&self, chain: &mut Chain<'a>, offset: usize, solution: Solution) -> Row {
        let (mdp, run) = (&*self.job.mdp, &self.job.runs[self.piece.runs.start + offset]);
        let best =
            self.optimum.filter(|optimum| optimum.status == Status::Ok).and_then(|optimum| optimum.greedy.as_ref());
        let (mut proper, mut safe_steps, mut v_policy) = (false, None, None);
        if let Some(greedy) = &solution.greedy {
            chain.follow(mdp, &greedy.policy);
            (proper, safe_steps) = (chain.is_proper(), self.piece.group.environment().safe_steps(&greedy.policy));
            v_policy = match best {
                // At γ = 1, a policy that never ends can be greedy for the optimal values and still not earn them.
                Some(best) if (proper || run.gamma < 1.0) && chain.agrees_with(&best.policy) => Some(best.v_start),
                _ if self.optimum.is_none() => None,
                _ => {
                    let value = chain.value(self.job.kind.criterion.yardstick(), run.lambda, run.gamma, self.progress);
                    // Two routes to one value can differ in the last digits, which must not make a negative regret.
                    value.map(|value| best.map_or(value, |best| value.min(best.v_start)))
                }
            };
        }
        Row {
            run: self.piece.first_run + offset as u64,
            seed: self.job.kind.algo.is_learner().then_some(run.seed),
            solution,
            proper: self.can_end.then_some(proper),
            safe_steps,
            v_optimal: best.map(|best| best.v_start),
            v_policy,
        }
    }
}
