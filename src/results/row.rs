//! A run's row: what it found, and how good that is.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use rayon::prelude::*;

use crate::engine::{Greedy, Job, Method, Run, Solution, Solutions, Span, Status, Verdict, Worth};
use crate::evaluate::{Assessment, Chain, Readings};
use crate::model::{Mdp, Measure, Measured};
use crate::plan::Piece;
use crate::policy::{Agent, Policy};
use crate::progress::Progress;
use crate::spec::Settings;

/// Two routes to one value can differ by this part of it.
const SAME_VALUE: f64 = 1e-13;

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
    /// The exact value of the best policy.
    pub v_optimal: Option<f64>,
    /// The exact value of its policy, which can be infinite at γ = 1.
    pub v_policy: Option<f64>,
    pub(super) measures: Measured,
    pub(super) optimal_measures: Measured,
    pub(super) readings: Option<Arc<Readings>>,
}

impl Row {
    /// The measure of its policy that the environment calls `name`, which is also the name of its column. Returns
    /// `None` if the environment has no such measure.
    pub fn measure(&self, name: &str) -> Option<u32> {
        Measure::look_up(name, &self.measures)
    }

    /// The same measure of the optimal policy.
    pub fn optimal_measure(&self, name: &str) -> Option<u32> {
        Measure::look_up(name, &self.optimal_measures)
    }

    /// What the setting `measure` found of its policy, by the name of its column, such as `cvar_0.05`. A cost that has a
    /// limit is always measured, as in `total_fuel`.
    pub fn reading(&self, column: &str) -> Option<f64> {
        let Readings { columns, numbers } = self.readings.as_deref()?;
        numbers[columns.iter().position(|own| own == column)?]
    }

    /// How much less its policy is worth than the optimal one.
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
}

impl Rows {
    /// Each state that has actions, with the greedy action of `row` there, as the model names them. With a horizon,
    /// that is the first step's. Where the action is drawn, it is the likeliest. It is empty if the run was stopped.
    pub fn policy<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (String, String)> {
        let (mdp, greedy) = (&self.mdp, row.solution.greedy.as_ref().filter(|_| !self.mdp.is_mixed));
        mdp.acting_states()
            .filter_map(move |state| Some(self.names(state, greedy?.policy.chances(0, state, 0.0).first()?.0)))
    }

    /// Follows the policy of `row` in a loop of one's own, unless the run was stopped.
    pub fn agent(&self, row: &Row) -> Option<Agent> {
        self.followed(row).map(|(mdp, policy)| Agent::new(mdp, policy, self.settings.gamma))
    }

    /// The policy of `row`, with the model whose actions it takes.
    pub(crate) fn followed(&self, row: &Row) -> Option<(Arc<Mdp>, Policy)> {
        let greedy = row.solution.greedy.as_ref()?;
        if !self.mdp.is_mixed {
            return Some((self.mdp.clone(), greedy.policy.clone()));
        }
        let mdp = self.settings.model();
        self.settings.given_policy(&mdp).ok()?.map(|policy| (mdp, policy))
    }

    /// Each state and action with its Q in `row`. It is empty unless `values` are saved.
    pub fn values<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = ((String, String), f64)> {
        let pairs =
            self.mdp.acting_states().flat_map(|state| (0..).zip(self.mdp.pairs(state)).map(move |own| (state, own)));
        pairs.filter_map(move |(state, (action, pair))| {
            let q = *row.solution.greedy.as_ref()?.values.get(pair)?;
            q.is_finite().then(|| (self.names(state, action), q))
        })
    }

    fn names(&self, state: usize, action: u32) -> (String, String) {
        let action = || self.mdp.action_name(state, action).map_or_else(|| action.to_string(), String::from);
        (self.mdp.state_label(state).into(), if self.mdp.is_mixed { String::new() } else { action() })
    }
}

/// Evaluates the next `pieces` of a window, whose jobs have these `solutions`.
pub(crate) fn evaluate<'a>(
    jobs: &'a [Job],
    pieces: &'a [Piece],
    solutions: &mut [Solutions],
    progress: &Progress,
) -> Vec<Rows> {
    let claim = |piece: &Piece| match &mut solutions[piece.job] {
        Solutions::Made(unclaimed) => unclaimed.take(piece.runs.len()).collect(),
        Solutions::OnDemand(_) => Vec::new(),
    };
    let claimed: Vec<Vec<_>> = pieces.iter().map(claim).collect();

    let evaluate_piece = |chain: &mut Chain<'a>, (piece, claimed): (&'a Piece, Vec<Solution>)| {
        // No piece claims the solutions of a job of optima.
        let solution = |(job, run): (usize, usize)| match &solutions[job] {
            Solutions::Made(unclaimed) => Cow::Borrowed(&unclaimed.as_slice()[run]),
            Solutions::OnDemand(make) => Cow::Owned(make(&jobs[job], run)),
        };
        let (job, optimum, mut claimed) = (&jobs[piece.job], piece.optimum.map(solution), claimed.into_iter());
        let evaluator = Evaluator { piece, job, optimum: optimum.as_deref(), progress };
        let row = |(offset, run)| {
            evaluator.row(chain, offset, claimed.next().unwrap_or_else(|| solution((piece.job, run)).into_owned()))
        };
        Rows {
            settings: piece.group.clone(),
            rows: piece.runs.clone().enumerate().map(row).collect(),
            mdp: job.mdp.clone(),
        }
    };
    let mut all: Vec<_> = pieces.par_iter().zip(claimed).map_init(Chain::default, evaluate_piece).collect();
    let (mut rest, same_model) =
        (&mut all[..], |a: &Piece, b: &Piece| a.gauges.as_ref().map(Arc::as_ptr) == b.gauges.as_ref().map(Arc::as_ptr));
    for pieces in pieces.chunk_by(same_model) {
        read_gauges(jobs, pieces, rest.split_off_mut(..pieces.len()).expect("each piece has its rows"), progress);
    }
    all
}

/// Measures the policies of `all` the rows of some `pieces`, which share a model.
fn read_gauges(jobs: &[Job], pieces: &[Piece], all: &mut [Rows], progress: &Progress) {
    let Some(gauges) = &pieces[0].gauges else { return };
    let mut subjects = Vec::new();
    for (piece, rows) in pieces.iter().zip(&*all) {
        let (job, found) = (&jobs[piece.job], rows.rows.iter().filter_map(|row| row.solution.greedy.as_ref()));
        let Run { gamma, planner, .. } = job.runs[piece.runs.start];
        subjects
            .extend(found.map(|greedy| (job.inputs.given.as_ref().unwrap_or(&greedy.policy), gamma, planner.horizon)));
    }
    let readings = gauges.read_all(&subjects, progress);
    let rows = all.iter_mut().flat_map(|rows| &mut rows.rows).filter(|row| row.solution.greedy.is_some());
    rows.zip(readings).for_each(|(row, readings)| row.readings = Some(readings));
}

/// The measures of a policy of any kind, over so many steps or with 0 for ever. A measure's route has no chance in it.
fn measure_any(mdp: &Mdp, policy: &Policy, &Run { gamma, planner, .. }: &Run) -> Measured {
    let so_far = Cell::new((0.0, 1.0));
    mdp.measure(&|step, state| {
        let (earned, discount) = if step == 0 { (0.0, 1.0) } else { so_far.get() };
        let action =
            policy.sure_action(step, state, earned).filter(|_| planner.horizon == 0 || step < planner.horizon)?;
        let reward = mdp.outcomes(mdp.pairs(state).start + action as usize)[0].reward;
        so_far.set((earned + discount * reward, discount * gamma));
        Some(action)
    })
}

fn is_proper<'a>(chain: &mut Chain<'a>, mdp: &'a Mdp, greedy: &Greedy) -> bool {
    chain.follow(mdp, &greedy.policy.actions);
    chain.is_proper()
}

/// Makes the rows of one piece.
struct Evaluator<'a, 'b> {
    piece: &'a Piece,
    job: &'a Job,
    /// The exact solution of the piece's objective, if that was solved as a run of its own.
    optimum: Option<&'b Solution>,
    progress: &'b Progress,
}

impl<'a> Evaluator<'a, '_> {
    fn row(&self, chain: &mut Chain<'a>, offset: usize, mut solution: Solution) -> Row {
        let (mdp, kind, run) = (&*self.job.mdp, self.job.kind, &self.job.runs[self.piece.runs.start + offset]);
        let optimum = if kind.is_exact() && self.piece.is_evaluated { Some(&solution) } else { self.optimum };
        let best = optimum.filter(|optimum| optimum.status == Status::Ok).and_then(|optimum| optimum.greedy.as_ref());
        let (mut proper, mut measures, mut v_policy) = (false, Measured::default(), None);
        let measure = |greedy: &Greedy, verdict: Option<Verdict>| {
            verdict.map_or_else(|| measure_any(mdp, &greedy.policy, run), |own| own.measures)
        };
        // A run that only predicts the value of a given policy is not compared with the optimum.
        let rival = best.filter(|_| !kind.algorithm.predicts());
        let mut v_optimal = rival.map(|best| best.v_start);
        let optimal_measures = rival.zip(optimum).map(|(best, own)| measure(best, own.verdict)).unwrap_or_default();
        if kind.algorithm.predicts() && optimum.is_some() && best.is_none() {
            // There was no optimal policy to follow.
            solution = Solution { status: Status::NotConverged, greedy: None, curve: Vec::new(), ..solution };
        } else if let Some(greedy) = &solution.greedy {
            let is_plain = kind.algorithm.method != Method::Evaluation
                && greedy.policy.rules.is_none()
                && greedy.policy.steps == 0;
            proper = run.planner.horizon > 0
                || mdp.has_proper_policy()
                    && (mdp.is_always_proper()
                        || match solution.verdict {
                            Some(verdict) => verdict.is_proper,
                            None if is_plain => is_proper(chain, mdp, greedy),
                            None => Assessment::new(mdp, &greedy.policy, run.gamma, 0, self.progress).is_proper(),
                        });
            if !mdp.is_mixed {
                measures = measure(greedy, solution.verdict);
            }
            v_policy = self
                .piece
                .is_evaluated
                .then(|| self.exact_value(chain, run, (greedy, solution.verdict), best))
                .flatten();
            if let Some((best, own)) = v_optimal.zip(v_policy).filter(|_| kind.algorithm.method == Method::Evaluation) {
                // A given policy can be better than an optimum that has a tolerance, or the same but for rounding.
                v_optimal = Some(if best - own <= SAME_VALUE * best.abs() { own } else { best });
            }
        }
        Row {
            run: self.piece.first_run + offset as u64,
            seed: kind.algorithm.is_learner().then_some(run.learner.seed),
            solution: Solution { verdict: None, ..solution },
            proper: mdp.has_proper_policy().then_some(proper),
            v_optimal,
            v_policy,
            measures,
            optimal_measures,
            readings: None,
        }
    }

    /// The exact value of `greedy`, of which a GPU may have given a verdict.
    fn exact_value(
        &self,
        chain: &mut Chain<'a>,
        run: &Run,
        (greedy, verdict): (&Greedy, Option<Verdict>),
        best: Option<&Greedy>,
    ) -> Option<f64> {
        let (mdp, kind, objective) = (&*self.job.mdp, self.job.kind, self.job.kind.objective(run));
        if kind.span == Span::LongRun {
            return best.map(|best| best.v_start);
        } else if kind.finds_own_value() {
            return Some(greedy.v_start);
        }
        let value = if let Some(verdict) = verdict.filter(|own| own.worth != Worth::Open) {
            if verdict.worth == Worth::Optimal { best.map(|best| best.v_start) } else { Some(verdict.value) }
        } else if kind.span == Span::Horizon || objective.criterion.traits().is_whole {
            if let Some(best) = best.filter(|best| {
                (&best.policy.actions, &best.policy.changes) == (&greedy.policy.actions, &greedy.policy.changes)
            }) {
                return Some(best.v_start);
            }
            objective.over_time(mdp, &greedy.policy, run.planner.horizon, self.progress)
        } else {
            chain.follow_for(objective, mdp, &greedy.policy.actions);
            if let Some(best) = best.filter(|best| verdict.is_none() && chain.agrees_with(&best.policy.actions)) {
                return Some(best.v_start);
            }
            chain.value(objective, self.progress)
        };
        // Two routes to one value can differ in the last digits, which must not make a negative regret.
        value.map(|value| best.map_or(value, |best| value.min(best.v_start)))
    }
}
