//! Checks that span several axes, and what the sweep will ask of the machine.

use std::sync::Arc;

use bytesize::ByteSize;

use super::window::{Bytes, ample_bytes, most_bytes};
use super::{Combinations, Plan};
use crate::criterion::Criterion;
use crate::engine::whole_return::LARGEST_ENDLESS_GAMMA;
use crate::error::{Error, Result, refuse};
use crate::model::{Environment, MAX_OUTCOMES, Mdp};
use crate::nn::Net;
use crate::nn::cnn::Pictures;
use crate::spec::{Axis, Settings, Value};

const MAX_WEIGHTS: u64 = 1_000_000_000;

/// Rough figures, for `--dry-run` and for choosing a backend.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// Updates and backups in all.
    pub work: f64,
    /// The part of `work` in jobs with many runs, which can keep a GPU busy.
    pub wide_work: f64,
    /// The bytes that the largest run needs to be computed.
    pub largest_run: u64,
    pub output: u64,
    pub has_networks: bool,
}

/// Whether `axis` bears on the memory or the limits of a run.
fn sizing(axis: Axis) -> bool {
    use Axis::{Buffer, Episodes, Features, Hidden, Horizon, Model, Size, Slip, Spread};
    axis.takes_names() || matches!(axis, Model | Size | Slip | Spread | Buffer | Episodes | Hidden | Horizon | Features)
}

impl Plan {
    /// The runs like those of `group` that can share a job.
    fn job_runs(&self, group: &Settings) -> u64 {
        self.product(group, |axis| !sizing(axis) && !axis.shapes_model()) as u64
    }

    /// Roughly the host memory that it takes within a `budget`, with so many `windows` at a time for so many `lanes` of
    /// a backend, where the CPU has `host_lanes`.
    pub fn memory(&self, budget: u64, windows: u64, lanes: u64, host_lanes: u64) -> u64 {
        let of_group = |group: Settings| {
            let (kind, bytes) = (group.kind(&self.options), Bytes::of(&group, &self.options));
            let full = ample_bytes(lanes)
                .max(bytes.held.saturating_mul(2 * lanes / bytes.lanes))
                .min(most_bytes(budget / windows));
            let in_progress = self.job_runs(&group).min(2 * host_lanes / bytes.lanes).min(host_lanes / kind.lanes());
            // For a GPU's runs, each thread only prepares or finishes a few at a time.
            let in_progress =
                if windows > 1 && kind.has_kernel() { in_progress.min(host_lanes / 16) } else { in_progress };
            let working = kind.memory(&group.environment().footprint()).run.saturating_mul(1 + in_progress);
            let held = bytes.held.saturating_mul(self.runs).min(windows * full);
            let models = (held / full.max(1)).max(1);
            models.saturating_mul(bytes.model + bytes.held).saturating_add(held).saturating_add(working)
        };
        Combinations::new(self, sizing).map(of_group).max().unwrap_or(0)
    }

    /// Refuses a sweep that has a run that cannot be carried out in `memory` bytes, or at all. A job is wide from
    /// `wide` runs on.
    pub fn check(&self, memory: u64, wide: u64) -> Result<Demand> {
        let mut demand = Demand::default();
        for group in Combinations::new(self, sizing) {
            let (settings, kind, model) = (&group, group.kind(&self.options), group.environment().footprint());
            let (criterion, precision) = (<&str>::from(group.criterion), <&str>::from(kind.precision));
            if kind.criterion.traits().needs_discount && self.is_undiscounted() {
                refuse!("--gamma 1: {criterion} needs a gamma below 1, to know where to truncate");
            }
            let is_slow = |gamma| matches!(gamma, Value::Real(gamma) if gamma > LARGEST_ENDLESS_GAMMA && gamma < 1.0);
            let gammas = self.values(Axis::Gamma, settings);
            // The end of a range may be 1, and then its neighbour is the one that counts.
            let nearest = [gammas.len().saturating_sub(2), 1.min(gammas.len() - 1)].map(|place| gammas.get(place));
            if group.criterion.traits().is_whole
                && !kind.is_limited
                && group.horizon.is_none()
                && gammas.extremes().into_iter().chain(nearest).any(is_slow)
            {
                refuse!(
                    "--gamma: {} needs a --horizon, unless γ is 1 or within the limit of {LARGEST_ENDLESS_GAMMA}",
                    group.criterion
                );
            }
            if kind.criterion == Criterion::StaticVar
                && self.values(Axis::Level, settings).extremes().contains(&Value::Real(1.0))
            {
                refuse!("--level: static-var needs a level below 1, since at 1 any amount would do");
            }
            let unrolled = model.outcomes.saturating_mul(group.horizon.filter(|_| kind.is_limited).unwrap_or(1).into());
            if kind.is_limited && unrolled > MAX_OUTCOMES {
                refuse!(
                    "--limit: {unrolled} outcomes over the --horizon are past the limit of {MAX_OUTCOMES} (100 million)"
                );
            }
            if model.outcomes > MAX_OUTCOMES {
                refuse!(
                    "{} outcomes are past the limit of {MAX_OUTCOMES} (100 million); use a smaller --size",
                    model.outcomes
                );
            }
            let smallest = kind.precision.arithmetic().smallest_normal();
            if model.smallest_probability < smallest {
                let flag = [Axis::Slip, Axis::Spread]
                    .into_iter()
                    .find(|axis| axis.applies(settings))
                    .unwrap_or(Axis::Env)
                    .flag();
                refuse!(
                    "--{flag} makes a probability of {:e}, past the limit of {smallest:e} for --precision {precision}; \
                     change one of the two",
                    model.smallest_probability
                );
            }

            match model.grid.filter(|_| kind.net == Some(Net::Cnn)) {
                None if kind.net == Some(Net::Cnn) => {
                    refuse!("--net cnn: {} is no grid, so it has no pictures; use --net mlp", settings.env.name());
                }
                Some(size) if !Pictures::can_tell_apart(size) => {
                    refuse!(
                        "--net cnn: a grid of {size} is too fine to draw, and states would look the same; use --net mlp"
                    );
                }
                _ => {}
            }
            if let Some(weights) = kind.net.map(|net| net.weights(&model)).filter(|&weights| weights > MAX_WEIGHTS) {
                refuse!("a network of {weights} weights is past the limit of {MAX_WEIGHTS}; use a smaller --hidden");
            }

            let (bytes, working) = (Bytes::of(&group, &self.options), kind.memory(&model).run);
            let copies = if kind.is_limited { 4 * (unrolled / model.outcomes.max(1)) } else { 1 };
            let alone = copies * bytes.model + bytes.held + working;
            if alone > memory {
                refuse!(
                    "a single run needs about {}, past the memory limit of {}; raise --memory, or make the run smaller",
                    ByteSize(alone),
                    ByteSize(memory)
                );
            }
            let runs = self.product(&group, |axis| !sizing(axis)) as u64;
            let work = runs as f64 * kind.work(&group.run(0.0), &model);
            let is_large = !kind.algorithm.is_learner() && model.states >= 1000 * wide;
            demand.largest_run = demand.largest_run.max(bytes.model + working);
            demand.work += work;
            demand.has_networks |= kind.net.is_some();
            demand.wide_work += if kind.has_kernel() && (self.job_runs(&group) * kind.lanes() >= wide || is_large) {
                work
            } else {
                0.0
            };
            demand.output = demand.output.saturating_add(runs.saturating_mul(bytes.written));
        }
        self.check_tables()?;
        self.check_given()?;
        let share = self.runs as f64 / self.all_runs as f64;
        (demand.work, demand.wide_work) = (demand.work * share, demand.wide_work * share);
        demand.output = (demand.output as f64 * share) as u64;
        Ok(demand)
    }

    /// Refuses a start or a table that does not fit its model. Only the models that have any are built.
    fn check_tables(&self) -> Result<()> {
        const TABLES: [Axis; 2] = [Axis::QInit, Axis::Features];
        let is_undiscounted = self.is_undiscounted();
        let is_limitless =
            |group: &Settings| is_undiscounted && group.table(Axis::QInit).is_some_and(|q| q.is("optimistic"));
        let has_tables = |group: &Settings| {
            TABLES
                .iter()
                .filter_map(|&axis| group.table(axis))
                .any(|table| table.file().is_some() || table.family().is_some())
        };
        let rolled = |axis: Axis| axis.takes_names() || axis.shapes_model() || TABLES.contains(&axis);
        let (mut built, mut checked): (Option<(Environment, Arc<Mdp>)>, Vec<_>) = Default::default();
        for group in Combinations::new(self, rolled) {
            let environment = group.environment();
            if group.start.is_none() && !has_tables(&group) && !is_limitless(&group) {
                continue;
            }
            if built.take_if(|(last, _)| *last != environment).is_some() {
                checked.clear();
            }
            let (_, mdp) = built.get_or_insert_with(|| (environment.clone(), environment.build()));
            let refused =
                |axis: Axis, cause| Error::Input(format!("--{} on {}: {cause}", axis.flag(), group.env.name()));
            group.start_in(mdp).map_err(|cause| refused(Axis::Start, cause))?;
            if is_limitless(&group) && mdp.extremes.best_reward > 0.0 {
                refuse!(
                    "--gamma 1: a positive reward leaves no optimistic start for the table; give --q-init a number"
                );
            }
            let tables = TABLES.map(|axis| group.table(axis).cloned());
            if !checked.contains(&tables) {
                group.tables(mdp).map_err(|(axis, cause)| refused(axis, cause))?;
                checked.push(tables);
            }
        }
        Ok(())
    }
}
