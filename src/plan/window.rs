//! Cuts the sweep into windows of consecutive runs that fit in memory, and sorts each window into jobs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Combinations, Dealer, Plan, job_inputs};
use crate::algo::Algo;
use crate::engine::{Job, Kind, LARGE_RUN, Outputs, PreparedModel, Run, Solutions, Span, planner};
use crate::engine::{LearnerSettings, PlannerSettings, Processor, solve_in_rounds};
use crate::error::Result;
use crate::evaluate::{Gauges, MAX_SWEEPS};
use crate::model::{Environment, Footprint, Mdp};
use crate::num::Precision;
use crate::progress::Progress;
use crate::spec::{Axis, Options, Settings, Source, Value};

/// Pieces are what threads share out when they evaluate and format.
const PIECE_RUNS: u64 = 128;
/// A run is short if it has less work than this.
const SHORT_RUN: f64 = 5000.0;

/// A window of this size is long enough that little time is lost while so many `lanes` wait for its slowest runs.
pub(super) fn ample_bytes(lanes: u64) -> u64 {
    (lanes << 16).clamp(8 << 20, 256 << 20)
}

/// The most that a window may take of a memory `budget`.
pub(super) fn most_bytes(budget: u64) -> u64 {
    (budget / 4).min(2 << 30)
}

/// Rough sizes.
pub(super) struct Bytes {
    /// The model, in all its forms.
    pub model: u64,
    /// What a finished run takes until it is written.
    pub held: u64,
    pub written: u64,
    /// How many lanes of a backend a run takes up.
    pub lanes: u64,
}

impl Bytes {
    pub fn of(group: &Settings, options: &Options) -> Self {
        let (model, kind, run) = (group.environment().footprint(), group.kind(options), group.run(0.0));
        let points = if kind.algorithm.is_learner() {
            run.learner.episodes.into()
        } else {
            planner::likely_iterations(&kind, &run, &model) as u64
        };
        let [values, policy, curves] = [
            (options.save_values, model.pairs),
            (options.save_policy, model.states * if kind.span == Span::Horizon { points } else { 1 }),
            (options.save_curves, points),
        ]
        .map(|(saved, rows)| if saved { rows } else { 0 });
        let weights = kind.net.filter(|_| options.save_weights).map_or(0, |net| 4 * net.weights(&model));
        let written = 160 + weights + 28 * values + 10 * policy + 36 * curves;
        let lanes = match kind.memory(&model).run > LARGE_RUN {
            true if kind.algorithm.experience().is_some() => 16,
            true => 64,
            false => kind.lanes(),
        };
        // A policy with rules can have one for each state, or for each state and step.
        let rules = if kind.criterion.traits().tracks_target { 64 * model.states * points.min(1000) } else { 0 };
        let held = rules + 600 + 8 * model.states + 8 * values + 80 * curves + 2 * written;
        Self { model: kind.memory(&model).shared + 8 * model.states * group.feature_count(), held, written, lanes }
    }
}

/// A job of the window, and a run of that job.
pub(crate) type Place = (usize, usize);

/// Consecutive runs of one group.
pub(crate) struct Piece {
    pub group: Arc<Settings>,
    pub first_run: u64,
    /// Its job, and its runs there.
    pub job: usize,
    pub runs: Range<usize>,
    /// The run that solves the group's objective exactly.
    pub optimum: Option<Place>,
    pub is_evaluated: bool,
    /// What is to be measured of its policies.
    pub gauges: Option<Arc<Gauges>>,
}

/// Consecutive runs of one group that are taken from another folder. A planner's has the seed 0.
#[derive(Clone)]
pub(crate) struct Reused {
    pub group: Arc<Settings>,
    pub first_run: u64,
    pub seeds: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Window {
    pub pieces: Vec<Piece>,
    pub reused: Vec<Reused>,
    /// The sum of [`Kind::work`] over its own runs.
    pub work: f64,
    pub jobs: Vec<Job>,
    /// The policies that are yet to be filled in: each as its job and its index there, with the run that finds it.
    followed: Vec<((usize, usize), Place)>,
}

impl Window {
    /// The jobs whose policies others follow.
    pub fn leaders(&self) -> BTreeSet<usize> {
        self.followed.iter().map(|&(_, (job, _))| job).collect()
    }

    /// Its jobs, with the policies that they follow filled in from the `policy` of a leader's run.
    pub fn jobs_following(&self, policy: &dyn Fn(Place) -> Option<Vec<u32>>) -> Vec<Cow<'_, Job>> {
        let mut jobs: Vec<_> = self.jobs.iter().map(Cow::Borrowed).collect();
        for &((follower, index), leader) in &self.followed {
            // Where there is no optimum, any policy will do: the rows are then marked as not converged.
            let Job { mdp, inputs, .. } = jobs[follower].to_mut();
            inputs.policies[index] = policy(leader).unwrap_or_else(|| vec![0; mdp.states()]);
        }
        jobs
    }

    /// The solutions of each job. The leaders go first.
    pub fn solve(&self, processor: &dyn Processor, progress: &Progress) -> Result<Vec<Solutions>> {
        let solve = |jobs: &[&Job]| processor.solve(jobs, progress);
        let leaders = self.leaders();
        let led = solve(&leaders.iter().map(|&job| &self.jobs[job]).collect::<Vec<_>>())?;
        let mut led: BTreeMap<_, _> = leaders.into_iter().zip(led).collect();
        let jobs = self.jobs_following(&|(job, run)| Some(led[&job][run].greedy.as_ref()?.policy.actions.clone()));
        for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.kind.works_in_rounds()) {
            led.insert(index, solve_in_rounds(job, processor, progress)?);
        }
        let rest: Vec<_> = (0..jobs.len()).filter(|job| !led.contains_key(job)).map(|job| &*jobs[job]).collect();
        let mut rest = solve(&rest)?.into_iter();
        let in_order = (0..self.jobs.len()).filter_map(|job| led.remove(&job).or_else(|| rest.next()));
        Ok(in_order.map(|own| Solutions::Made(own.into_iter())).collect())
    }
}

/// The run that finds the optimum of the objective of `run`, to rounding.
fn exact_solve(kind: Kind, run: &Run) -> (Kind, Run) {
    if kind.criterion.traits().is_whole {
        return (Kind { algorithm: Algo::EXACT.declared(), precision: Precision::F64, ..kind }, *run);
    }
    let (gamma, parameter, horizon) = (run.gamma, run.parameter, run.planner.horizon);
    let (algorithm, criterion, span) = (Algo::EXACT.declared(), kind.criterion.objective(), Span::of(gamma, horizon));
    let kind =
        Kind { algorithm, criterion, precision: Precision::F64, span, decays: false, buffer: 0, net: None, ..kind };
    (
        kind,
        Run {
            gamma,
            parameter,
            planner: PlannerSettings { horizon, max_iterations: MAX_SWEEPS, ..PlannerSettings::default() },
            ..Run::default()
        },
    )
}

/// A kind, and the names of its input tables. An exact solve has `None`.
type JobKey = (Kind, Option<Vec<String>>);

/// The model of the current run. The model's axes change slowest, so the sweep never returns to an earlier model.
struct CurrentModel {
    environment: Environment,
    start: Option<Source>,
    footprint: Footprint,
    mdp: Arc<Mdp>,
    gauges: Option<Arc<Gauges>>,
    /// The jobs of the current window, and the prepared models of the last jobs of the previous window.
    jobs: FxHashMap<JobKey, usize>,
    earlier: FxHashMap<JobKey, (Arc<Mdp>, Option<PreparedModel>)>,
    /// Each exact solve, by its job, γ, parameter, tolerance and horizon.
    optima: FxHashMap<(usize, [u64; 3], u32), usize>,
    /// For a job and an optimum, which of the job's policies that is.
    policies: FxHashMap<(usize, Place), u32>,
}

impl CurrentModel {
    fn of(group: &Settings, plan: &Plan) -> Self {
        let (environment, start, mdp) = (group.environment(), group.start.clone(), group.model());
        let footprint = environment.footprint();
        let (jobs, earlier, optima, policies) = Default::default();
        let gauges = (!plan.gauges.is_empty()).then(|| Gauges::new(mdp.clone(), &plan.gauges).into());
        Self { environment, start, footprint, mdp, gauges, jobs, earlier, optima, policies }
    }

    /// Finds or adds the job of `group`, or with `None` a job of exact solves.
    fn job(&mut self, jobs: &mut Vec<Job>, kind: Kind, group: Option<(&Settings, Outputs)>) -> usize {
        let names = |group: &Settings| {
            let tables = job_inputs::TABLES.into_iter().filter(|&axis| group.table(axis).is_some());
            tables.filter_map(|axis| Some(group.cell(axis)?.to_string())).collect()
        };
        *self.jobs.entry((kind, group.map(|(group, _)| names(group)))).or_insert_with_key(|key| {
            let inputs = group.map(|(group, _)| group.job_inputs(&self.mdp)).unwrap_or_default();
            let (mdp, prepared) = self.earlier.remove(key).unwrap_or_else(|| {
                let drawn = inputs.given.as_ref().filter(|_| group.is_some_and(|(group, _)| group.learns_of_draws()));
                let mixed = drawn
                    .map(|policy| policy.completed(&self.mdp))
                    .map(|policy| self.mdp.mixed(&|state| policy.chances(0, state, 0.0)));
                (mixed.map_or_else(|| self.mdp.clone(), Arc::new), None)
            });
            jobs.push(Job {
                mdp,
                // The rounds of a job share one prepared model.
                prepared: prepared.or_else(|| kind.works_in_rounds().then(PreparedModel::default)),
                kind,
                outputs: group.map(|(_, keep)| keep).unwrap_or_default(),
                inputs,
                is_auxiliary: group.is_none(),
                runs: Vec::new(),
                work: 0.0,
                memory: kind.memory(&self.footprint),
            });
            jobs.len() - 1
        })
    }

    /// Finds or adds the exact solve with which a `run` of this `kind` is compared.
    fn optimum(&mut self, jobs: &mut Vec<Job>, kind: Kind, run: &Run) -> Place {
        let (kind, run) = exact_solve(kind, run);
        let job = self.job(jobs, kind, None);
        let key = (job, [run.gamma, run.parameter, run.planner.tolerance].map(f64::to_bits), run.planner.horizon);
        let run = *self.optima.entry(key).or_insert_with(|| {
            jobs[job].work += kind.work(&run, &self.footprint);
            jobs[job].runs.push(run);
            jobs[job].runs.len() - 1
        });
        (job, run)
    }

    /// Which of the policies of `job` is that of `optimum`.
    fn policy(&mut self, window: &mut Window, job: usize, optimum: Place) -> u32 {
        *self.policies.entry((job, optimum)).or_insert_with(|| {
            let policies = &mut window.jobs[job].inputs.policies;
            window.followed.push(((job, policies.len()), optimum));
            policies.push(Vec::new());
            policies.len() as u32 - 1
        })
    }
}

/// A group that is partly handed out.
struct Cursor {
    group: Arc<Settings>,
    /// The place of its next seed.
    place: u64,
    /// The seeds that need not be computed, in order, once they have been asked for.
    held: Option<Vec<RangeInclusive<u64>>>,
}

pub(crate) struct Windows<'a> {
    plan: &'a Plan,
    groups: Combinations<'a>,
    cursor: Option<Cursor>,
    model: Option<CurrentModel>,
    dealer: Dealer,
    next_run: u64,
    /// The runs of this shard that are yet to be passed over.
    done: u64,
    /// Whether the caller sees each run's policy, saved or not.
    shows_policies: bool,
}

/// The size of window that suits a backend.
#[derive(Clone, Copy)]
pub(crate) struct Appetite {
    /// It should have about this much work, and more if it would otherwise not fill so many `lanes` twice.
    pub work: f64,
    pub lanes: u64,
    /// The budget for solving and writing it.
    pub memory: u64,
    /// It has at most so many runs, so that other GPUs get some too.
    pub runs: u64,
    /// It ends with so many if they are short. Their rows then take longer than solving does, and less while in the cache.
    pub short_runs: u64,
}

impl Plan {
    /// The windows after the runs that are `done`.
    pub fn windows(&self, done: u64, shows_policies: bool) -> Windows<'_> {
        let (groups, dealer) =
            (Combinations::new(self, |axis| axis != Axis::Seed), Dealer::new(self.options.shard, self.by_algo));
        Windows { plan: self, groups, cursor: None, model: None, dealer, next_run: 0, done, shows_policies }
    }
}

impl Windows<'_> {
    /// The next window. `held(group)` are the seeds that can be reused.
    pub fn next(&mut self, appetite: Appetite, held: impl Fn(&Settings) -> Vec<RangeInclusive<u64>>) -> Option<Window> {
        let (plan, mut window, mut bytes, mut lanes, mut runs) = (self.plan, Window::default(), 0, 0, 0);
        let (most_bytes, ample_bytes) = (most_bytes(appetite.memory), ample_bytes(appetite.lanes));
        while bytes <= most_bytes
            && runs < appetite.runs
            && (bytes < ample_bytes && window.work < appetite.work || lanes < 2 * appetite.lanes)
        {
            if runs >= appetite.short_runs && window.work < SHORT_RUN * runs as f64 {
                break;
            }
            let fresh = || Some(Cursor { group: Arc::new(self.groups.next()?), place: 0, held: None });
            let Some(mut cursor) = self.cursor.take().or_else(fresh) else { break };
            let (group, algo) = (&cursor.group, cursor.group.algo as usize);
            let seeds = Axis::Seed.applies(group).then(|| plan.values(Axis::Seed, group));
            let (left, (is_own, dealt)) = (seeds.map_or(1, |seeds| seeds.len() - cursor.place), self.dealer.next(algo));
            let mut count = left.min(dealt);

            if is_own && self.done > 0 {
                count = count.min(self.done);
                self.done -= count;
            } else if is_own {
                let size = Bytes::of(group, &plan.options);
                count = count
                    .min(appetite.runs - runs)
                    .min((most_bytes.saturating_sub(bytes) / size.held).clamp(1, PIECE_RUNS / size.lanes));
                let seed =
                    |place| if let Some(Value::Whole(seed)) = seeds.map(|seeds| seeds.get(place)) { seed } else { 0 };
                let held = cursor.held.get_or_insert_with(|| held(group));
                let is_held = |seed: &u64| {
                    held.get(held.partition_point(|seeds| seeds.end() < seed)).is_some_and(|seeds| seeds.contains(seed))
                };
                let is_reused = is_held(&seed(cursor.place));
                let seeds: Vec<_> = (cursor.place..cursor.place + count)
                    .map(seed)
                    .take_while(|seed| is_held(seed) == is_reused)
                    .collect();
                count = seeds.len() as u64;
                if is_reused {
                    window.reused.push(Reused { group: group.clone(), first_run: self.next_run, seeds });
                } else {
                    bytes += if self.add(&mut window, group, &seeds) { size.model } else { 0 };
                }
                runs += count;
                (lanes, bytes) = (lanes + count * size.lanes, bytes + count * size.held + size_of::<Settings>() as u64);
            }
            self.dealer.pass(algo, count);
            (self.next_run, cursor.place) = (self.next_run + count, cursor.place + count);
            self.cursor = (count < left).then_some(cursor);
        }
        if let Some(model) = &mut self.model {
            // The next window is likely to go on where this one ends, and a large model is slow to prepare.
            let last = window.pieces.last().map(|piece| [piece.job, piece.optimum.map_or(piece.job, |place| place.0)]);
            let kept = |(key, job): (_, usize)| {
                let Job { mdp, prepared, .. } = &mut window.jobs[job];
                last?.contains(&job).then(|| (key, (mdp.clone(), Some(prepared.get_or_insert_default().clone()))))
            };
            model.earlier = model.jobs.drain().filter_map(kept).collect();
            model.optima.clear();
            model.policies.clear();
        }
        (lanes > 0).then_some(window)
    }

    /// Adds the runs of `group` with these `seeds`. Returns whether they are on a new model, so that the window now
    /// holds one more.
    fn add(&mut self, window: &mut Window, group: &Arc<Settings>, seeds: &[u64]) -> bool {
        let (options, environment) = (&self.plan.options, group.environment());
        let is_another =
            self.model.take_if(|model| model.environment != environment || model.start != group.start).is_some();
        let model = self.model.get_or_insert_with(|| CurrentModel::of(group, self.plan));

        let keep = Outputs {
            policy: options.save_policy || self.shows_policies || model.gauges.is_some(),
            values: options.save_values,
            curves: options.save_curves,
            weights: options.save_weights,
            skips_steps: false,
            skips_bound: options.skips_bounds,
        };
        let (kind, mut run) = (group.kind(options), group.run(model.mdp.extremes.best_reward));
        let (job, is_evaluated) = (model.job(&mut window.jobs, kind, Some((group, keep))), !options.no_evaluate);
        let has_optimum =
            if kind.algorithm.predicts() { group.follows("optimal") } else { is_evaluated && !kind.is_exact() };
        let optimum = has_optimum.then(|| model.optimum(&mut window.jobs, kind, &run));
        if kind.algorithm.predicts() && !group.learns_of_draws() {
            run.learner.policy = Some(optimum.map_or(0, |optimum| model.policy(window, job, optimum)));
        }
        let (work, own) = (seeds.len() as f64 * kind.work(&run, &model.footprint), &mut window.jobs[job]);
        let runs = own.runs.len()..own.runs.len() + seeds.len();
        own.runs.extend(seeds.iter().map(|&seed| Run { learner: LearnerSettings { seed, ..run.learner }, ..run }));
        own.inputs
            .limits
            .extend(group.limit.iter().filter(|_| kind.is_limited).map(|own| own.iter().map(|own| own.1).collect()));
        (own.work, window.work) = (own.work + work, window.work + work);
        let (group, gauges) = (group.clone(), model.gauges.clone());
        window.pieces.push(Piece { group, first_run: self.next_run, job, runs, optimum, is_evaluated, gauges });
        is_another
    }
}
