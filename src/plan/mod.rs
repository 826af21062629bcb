//! From a spec to numbered runs, and from those to jobs of like runs. Nothing here grows with the number of runs.

mod check;
mod combinations;
mod files;
mod given;
mod job_inputs;
mod shard;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use check::Demand;
use combinations::Combinations;
pub(crate) use given::PolicyColumns;
use shard::{ByAlgo, Dealer};
pub(crate) use window::{Appetite, Piece, Reused, Window, Windows};

use crate::engine::Method;
use crate::error::{Result, refuse};
use crate::evaluate::Gauge;
use crate::model::{Model, StateFile};
use crate::spec::{Axis, Case, Inputs, Options, Settings, Spec, Value, Values};

const MAX_RUNS: u128 = 100_000_000;

pub(crate) struct Plan {
    /// By axis and then by case, since defaults differ.
    values: Vec<Vec<Values>>,
    /// For each file, its models and its starts.
    pub files: Vec<(Arc<Model>, [Values; 2])>,
    pub options: Options,
    /// The axes that some run uses, in order, each with one such run for each environment, algorithm and default.
    pub columns: Vec<(Axis, Vec<Settings>)>,
    pub provided: Inputs,
    /// In the whole sweep, and in its shard.
    pub all_runs: u64,
    pub runs: u64,
    by_algo: ByAlgo,
    has_default_episodes: bool,
    pub policy_columns: PolicyColumns,
    /// The costs that have limits.
    pub costs: Vec<Arc<str>>,
    /// What is measured of each policy: the total of each of those costs, and then the items of `--measure`.
    pub gauges: Vec<Gauge>,
    /// The combinations that were left out, and why.
    pub left_out: Vec<String>,
}

impl Plan {
    pub fn new(mut spec: Spec) -> Result<Self> {
        let files = files::labels(&spec)?;
        files.iter().filter(|(model, _)| model.is_in_memory()).for_each(|(model, _)| spec.provide_model(model.clone()));
        let values = Axis::ALL.iter().map(|&axis| {
            let values = |case: &Case| {
                let asked = spec.axes[axis as usize].clone().filter(|_| !case.is_fixed);
                let default =
                    || Values::parse(case.default, axis.domain(), &Inputs::default()).expect("defaults are valid");
                asked.unwrap_or_else(|| if case.default.is_empty() { Values::unset() } else { default() })
            };
            axis.cases().iter().map(values).collect()
        });
        let costs: Vec<_> = match &spec.axes[Axis::Limit as usize] {
            Some(Values::Limits(limits)) => limits.costs().cloned().collect(),
            _ => Vec::new(),
        };
        let (mut gauges, mut named) = (Vec::from_iter(costs.iter().map(|cost| Gauge::total(cost))), BTreeSet::new());
        gauges.extend(spec.options.measures.iter().cloned());
        gauges.retain(|gauge| named.insert(gauge.column()));
        let (columns, left_out, by_algo) = Default::default();
        let mut plan = Self {
            values: values.collect(),
            has_default_episodes: spec.axes[Axis::Episodes as usize].is_none(),
            files,
            options: spec.options,
            provided: spec.inputs,
            columns,
            all_runs: 0,
            runs: 0,
            by_algo,
            policy_columns: PolicyColumns::default(),
            costs,
            gauges,
            left_out,
        };

        let (mut runs, mut by_algo, mut policy_columns) = (0u128, ByAlgo::default(), PolicyColumns::default());
        let (mut users, mut left_out) = (vec![Vec::new(); Axis::COUNT], BTreeSet::new());
        for shape in Combinations::new(&plan, Axis::takes_names).with_meaningless() {
            if let Some(reason) = shape.meaningless() {
                left_out.insert(reason);
                continue;
            }
            let own = plan.product(&shape, |axis| !axis.takes_names());
            (runs, by_algo[shape.algo as usize]) =
                (runs.saturating_add(own), by_algo[shape.algo as usize].wrapping_add(own as u64));
            let criterion = <&str>::from(shape.criterion);
            if shape.criterion.traits().is_supplied && plan.options.utility.is_none() {
                refuse!("--criterion {criterion} needs a utility, which only the Rust library can be given");
            }
            plan.check_limited(&shape)?;
            plan.note_policies(&shape, &mut policy_columns);
            for axis in shape.axes() {
                if shape.cell(axis) == Some(Value::Unset) {
                    refuse!("{criterion} needs --{}\n  --{0}: {}", axis.flag(), axis.meaning());
                }
                let users: &mut Vec<Settings> = &mut users[axis as usize];
                if !users
                    .iter()
                    .any(|user| (&user.env, user.algo, axis.case(user)) == (&shape.env, shape.algo, axis.case(&shape)))
                {
                    users.push(shape.clone());
                }
            }
        }
        (plan.left_out, plan.policy_columns) = (left_out.into_iter().collect(), policy_columns);
        if runs == 0 {
            refuse!("the sweep has no runs: {}", plan.left_out.join("; "));
        }
        if let Some(axis) =
            Axis::ALL.iter().find(|&&axis| spec.axes[axis as usize].is_some() && users[axis as usize].is_empty())
        {
            let flag = if *axis == Axis::Seed { "seed or --seeds" } else { axis.flag() };
            let [algos, criteria] = [Axis::Algo, Axis::Criterion].map(|axis| {
                plan.values[axis as usize][0].iter().map(|name| name.to_string()).collect::<Vec<_>>().join(",")
            });
            refuse!(
                "--{flag} applies to no run of this sweep, which has --algo {algos} --criterion {criteria}; leave it \
                 out, or add runs that use it\n  --{flag}: {}",
                axis.meaning()
            );
        }
        for (&axis, asked) in Axis::ALL.iter().zip(&spec.axes) {
            let (Some(asked), users) = (asked, &users[axis as usize]) else { continue };
            let overrules = |run: &Settings| {
                let case = &axis.cases()[axis.case(run)];
                case.is_fixed && asked.iter().all(|value| value.to_string() != case.default)
            };
            if users.iter().all(overrules) {
                let (flag, Case { name, default, .. }) = (axis.flag(), &axis.cases()[axis.case(&users[0])]);
                refuse!("--{flag} applies to no run of this sweep, since {name} is always {default}; leave it out");
            }
        }
        let has_network = users[Axis::Algo as usize].iter().any(|run| run.algo.declared().method == Method::Network);
        if plan.options.save_weights && !has_network {
            refuse!(
                "--save weights applies to no run of this sweep, since none has a network like that of dqn; leave it out"
            );
        }
        if runs > MAX_RUNS {
            refuse!("{runs} runs are past the limit of {MAX_RUNS} (100 million) in a sweep; use fewer values or seeds");
        }
        plan.columns = Axis::ALL.iter().copied().zip(users).filter(|(_, users)| !users.is_empty()).collect();
        (plan.all_runs, plan.runs, plan.by_algo) =
            (runs as u64, Dealer::new(plan.options.shard, by_algo).share(), by_algo);
        Ok(plan)
    }

    pub fn values(&self, axis: Axis, run: &Settings) -> &Values {
        let own = |file| self.files.iter().find(|(other, _)| Arc::ptr_eq(file, other));
        match (axis, run.env.model()) {
            (Axis::Model | Axis::Start, Some(file)) => {
                &own(file).expect("each file was looked up").1[usize::from(axis == Axis::Start)]
            }
            _ => &self.values[axis as usize][axis.case(run)],
        }
    }

    fn grows_episodes(&self, run: &Settings) -> bool {
        self.has_default_episodes && run.algo.declared().experience().is_some()
    }

    /// The values of `axis` for runs like `run`, as the manifest records them.
    pub fn recorded(&self, axis: Axis, run: &Settings) -> serde_json::Value {
        if axis != Axis::Episodes || !self.grows_episodes(run) {
            return self.values(axis, run).to_json();
        }
        let groups = Combinations::new(self, |axis| matches!(axis, Axis::Env | Axis::Model | Axis::Size | Axis::Algo));
        let grown = groups.with_meaningless().filter(|group| group.algo == run.algo).map(|group| group.episodes);
        let grown: BTreeSet<_> = grown.collect();
        if grown.len() == 1 { Vec::from_iter(grown).into() } else { "by model".into() }
    }

    /// Each file that it reads, and its SHA-256.
    pub fn inputs(&self) -> BTreeMap<String, String> {
        let models = self.files.iter().map(|(file, _)| (file.name.clone(), file.sha256().to_owned()));
        let tables =
            [Axis::Start, Axis::QInit, Axis::Policy, Axis::Features].map(|axis| self.values[axis as usize][0].iter());
        let table = |value| {
            if let Value::File(file) = value {
                Some((StateFile::path(&file.name).into(), file.sha256.clone()))
            } else {
                None
            }
        };
        models
            .chain(
                tables
                    .into_iter()
                    .flatten()
                    .chain(self.files.iter().map(|(_, [_, starts])| starts.get(0)))
                    .filter_map(table),
            )
            .collect()
    }

    /// Whether some run has `axis`.
    pub fn uses(&self, axis: Axis) -> bool {
        self.columns.iter().any(|&(own, _)| own == axis)
    }

    /// Whether some run has γ = 1.
    pub fn is_undiscounted(&self) -> bool {
        self.values[Axis::Gamma as usize][0].extremes().contains(&Value::Real(1.0))
    }

    /// The first run of each combination of the axes that take names.
    pub fn shapes(&self) -> impl Iterator<Item = Settings> {
        Combinations::new(self, Axis::takes_names)
    }

    /// The settings of its first run.
    pub fn first(&self) -> Settings {
        Combinations::new(self, |_| false).with_meaningless().next().expect("a walk has a first step")
    }

    /// The number of combinations of those `counted` axes that apply to `group`.
    fn product(&self, group: &Settings, counted: impl Fn(Axis) -> bool) -> u128 {
        let lengths = group.axes().filter(|&axis| counted(axis)).map(|axis| self.values(axis, group).len());
        lengths.fold(1, |product, length| product.saturating_mul(length.into()))
    }
}
