//! Cuts the sweep into windows of consecutive runs that fit in memory, and sorts each window into jobs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Plan, Walk};
use crate::algo::{Algo, Job, Keep, Kind, Run};
use crate::env::{Environment, Footprint, Mdp};
use crate::num::Precision;
use crate::spec::{Axis, Options, Settings, Value};

/// A window of this size is long enough that its last stragglers cost little.
pub(super) const WINDOW_BYTES: u64 = 32 << 20;
/// Pieces are what threads share out when they evaluate and format.
const PIECE_RUNS: u64 = 128;

/// Rough sizes.
pub(super) struct Bytes {
    /// The model, in all its forms.
    pub model: u64,
    /// What a finished run takes until it is written.
    pub held: u64,
    pub written: u64,
}

impl Bytes {
    pub fn of(group: &Settings, options: &Options) -> Self {
        let (model, kind, run) = (group.environment().footprint(), group.kind(), group.run());
        let points = if kind.algo.is_learner() { run.episodes.into() } else { kind.iterations(&run, &model) as u64 };
        let [values, policy, curves] =
            [(options.save_values, model.pairs), (options.save_policy, model.states), (options.save_curves, points)]
                .map(|(saved, rows)| if saved { rows } else { 0 });
        let weights = kind.net.filter(|_| options.save_weights).map_or(0, |net| 4 * net.weights(&model));
        let written = 160 + weights + 28 * values + 10 * policy + 36 * curves;
        let held = 600 + 8 * model.states + 8 * values + 80 * curves + 2 * written;
        Self { model: kind.model_bytes(&model), held, written }
    }
}

/// Consecutive runs of one group.
pub(crate) struct Piece {
    pub group: Arc<Settings>,
    pub first_run: u64,
    /// Whether the group ends with it.
    pub is_last: bool,
    /// Its job, and its runs there.
    pub job: usize,
    pub runs: Range<usize>,
    /// The job and the run that solve the group's yardstick exactly.
    pub optimum: Option<(usize, usize)>,
}

#[derive(Default)]
pub(crate) struct Window {
    pub pieces: Vec<Piece>,
    pub jobs: Vec<Job>,
}

/// The model that the walk has reached. Its axes come first, so the walk never returns to an earlier one.
struct Model {
    environment: Environment,
    footprint: Footprint,
    mdp: Arc<Mdp>,
    /// Within the current window: its jobs by kind and by whether they are yardsticks, and each yardstick's run.
    jobs: HashMap<(Kind, bool), usize>,
    optima: HashMap<(usize, u64, u64), usize>,
}

impl Model {
    fn new(environment: Environment) -> Self {
        let (footprint, mdp) = (environment.footprint(), Arc::new(environment.describe().finish()));
        Self { environment, footprint, mdp, jobs: HashMap::new(), optima: HashMap::new() }
    }

    fn job(&mut self, jobs: &mut Vec<Job>, kind: Kind, keep: Keep, is_yardstick: bool) -> usize {
        *self.jobs.entry((kind, is_yardstick)).or_insert_with(|| {
            let (mdp, run_bytes, model_bytes) =
                (self.mdp.clone(), kind.working_bytes(&self.footprint), kind.model_bytes(&self.footprint));
            jobs.push(Job { mdp, kind, keep, is_yardstick, runs: Vec::new(), work: 0.0, run_bytes, model_bytes });
            jobs.len() - 1
        })
    }

    /// Finds or adds the exact solve that `group` is judged by.
    fn optimum(&mut self, jobs: &mut Vec<Job>, group: &Settings) -> (usize, usize) {
        let criterion = group.criterion.yardstick();
        let kind = Kind { algo: Algo::Vi, criterion, precision: Precision::F64, buffer: 0, net: None };
        let job = self.job(jobs, kind, Keep::default(), true);
        let Run { gamma, lambda, .. } = group.run();
        let run = *self.optima.entry((job, gamma.to_bits(), lambda.to_bits())).or_insert_with(|| {
            let run = Run { gamma, lambda, tolerance: 0.0, max_iterations: 1_000_000, ..Run::default() };
            jobs[job].work += kind.work(&run, &self.footprint);
            jobs[job].runs.push(run);
            jobs[job].runs.len() - 1
        });
        (job, run)
    }
}

pub(crate) struct Windows<'a> {
    plan: &'a Plan,
    groups: Walk<'a>,
    /// A group that is partly handed out, and the place of its next seed.
    unfinished: Option<(Arc<Settings>, u64)>,
    model: Option<Model>,
    next_run: u64,
    fewest_lanes: u64,
    most_bytes: u64,
}

impl Plan {
    /// Windows that fill at least `fewest_lanes`, as far as `memory` allows.
    pub fn windows(&self, fewest_lanes: u64, memory: u64) -> Windows<'_> {
        let (groups, most_bytes) = (Walk::new(self, |axis| axis != Axis::Seed), (memory / 4).min(2 << 30));
        Windows { plan: self, groups, unfinished: None, model: None, next_run: 0, fewest_lanes, most_bytes }
    }
}

impl Iterator for Windows<'_> {
    type Item = Window;

    fn next(&mut self) -> Option<Window> {
        let options = &self.plan.options;
        let keep = Keep { values: options.save_values, curves: options.save_curves, weights: options.save_weights };
        let (mut window, mut bytes, mut lanes) = (Window::default(), 0, 0);
        while bytes <= self.most_bytes && (bytes < WINDOW_BYTES || lanes < self.fewest_lanes) {
            let fresh = || Some((Arc::new(self.groups.next()?), 0));
            let Some((group, first_seed)) = self.unfinished.take().or_else(fresh) else { break };
            let (environment, size) = (group.environment(), Bytes::of(&group, options));
            if self.model.take_if(|model| model.environment != environment).is_some() {
                bytes += size.model;
            }
            let model = self.model.get_or_insert_with(|| Model::new(environment));

            let seeds = group.cell(Axis::Seed).map(|_| self.plan.values(Axis::Seed, &group));
            let left = seeds.map_or(1, |seeds| seeds.len() - first_seed);
            let count = left.min((self.most_bytes.saturating_sub(bytes) / size.held).clamp(1, PIECE_RUNS));
            let (kind, run) = (group.kind(), group.run());
            let job = model.job(&mut window.jobs, kind, keep, false);
            let Job { runs, work, .. } = &mut window.jobs[job];
            runs.extend((first_seed..first_seed + count).map(|place| match seeds.map(|seeds| seeds.get(place)) {
                Some(Value::Whole(seed)) => Run { seed, ..run },
                _ => run,
            }));
            *work += count as f64 * kind.work(&run, &model.footprint);

            let runs = runs.len() - count as usize..runs.len();
            let optimum = (!options.no_evaluate).then(|| model.optimum(&mut window.jobs, &group));
            self.unfinished = (count < left).then(|| (group.clone(), first_seed + count));
            window.pieces.push(Piece { group, first_run: self.next_run, is_last: count == left, job, runs, optimum });
            self.next_run += count;
            lanes += count * kind.lanes();
            bytes += count * size.held + size_of::<Settings>() as u64;
        }
        if let Some(model) = &mut self.model {
            model.jobs.clear();
            model.optima.clear();
        }
        (!window.pieces.is_empty()).then_some(window)
    }
}
