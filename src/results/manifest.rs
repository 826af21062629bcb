//! `manifest.json`: which sweep a folder holds, and whether it is complete.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::checksum::Checksum;
use crate::plan::Plan;
use crate::spec::{Axis, Format, Settings, Shard};
use crate::table::Storage;

pub(super) const MANIFEST: &str = "manifest.json";
const FORMAT: u64 = 1;
/// The version of the results themselves. It goes up with each release that changes any row.
const NUMBERS: u64 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u64,
    pub version: String,
    pub numbers: u64,
    /// Everything that makes the sweep what it is, by flag name, with the defaults filled in.
    pub spec: Map<String, Value>,
    /// The SHA-256 of each input file. Built-in environments have none.
    pub inputs: BTreeMap<String, String>,
    /// The number of runs that this folder is for, and how many of them are safely on the disk.
    pub runs: u64,
    pub done: u64,
    pub backend: String,
    pub device: String,
    /// How the backend rounds, if the sweep has runs of `dqn`, whose rows depend on that.
    pub arithmetic: Option<String>,
    pub seconds: f64,
    pub complete: bool,
    /// The bytes in each table.
    pub tables: BTreeMap<String, u64>,
    /// The checksum of those bytes. Folders with `numbers` 1 have none.
    #[serde(default)]
    pub checksums: BTreeMap<String, Checksum>,
}

impl Manifest {
    /// The manifest of a sweep that has not begun. It lacks the inputs until [`Manifest::with_inputs`] adds them.
    pub fn new(plan: &Plan, [backend, device, arithmetic]: [String; 3]) -> Self {
        let mut spec = Map::new();
        for (axis, users) in &plan.columns {
            let values = |run| plan.recorded(*axis, run);
            // An axis is given case by case only where the runs' defaults differ.
            let case = |run: &Settings| {
                if axis.cases()[axis.case(run)].is_fixed {
                    axis.cases()[axis.case(run)].name.into()
                } else if *axis == Axis::Net || axis.shapes_model() {
                    run.env.name().to_owned()
                } else if matches!(axis, Axis::QInit | Axis::Tolerance) {
                    <&str>::from(run.criterion).into()
                } else {
                    <&str>::from(run.algo).into()
                }
            };
            let is_same = |run| std::ptr::eq(plan.values(*axis, run), plan.values(*axis, &users[0]));
            let same = *axis != Axis::Episodes && users.iter().all(is_same);
            let by_case: Map<_, _> =
                users.iter().take(if same { 1 } else { users.len() }).map(|run| (case(run), values(run))).collect();
            let first = by_case.values().next().cloned().unwrap_or_default();
            spec.insert(
                axis.flag().into(),
                if by_case.values().all(|other| *other == first) { first } else { by_case.into() },
            );
        }
        spec.extend(plan.options.utility.map(|utility| ("utility".into(), utility.name.into())));
        let measures = Some(&plan.gauges).filter(|gauges| !gauges.is_empty());
        spec.extend(measures.map(|gauges| ("measure".into(), gauges.iter().map(ToString::to_string).collect())));
        spec.insert("format".into(), <&str>::from(plan.options.format).into());
        spec.extend(plan.options.shard.map(|shard| ("shard".into(), shard.to_string().into())));
        spec.insert("save".into(), plan.options.saved().into());
        spec.insert("no-evaluate".into(), plan.options.no_evaluate.into());
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            numbers: NUMBERS,
            spec,
            inputs: BTreeMap::new(),
            runs: plan.runs,
            done: 0,
            backend,
            device,
            arithmetic: plan.uses(Axis::Net).then_some(arithmetic),
            seconds: 0.0,
            complete: false,
            tables: BTreeMap::new(),
            checksums: BTreeMap::new(),
        }
    }

    /// A copy with the hashes of the inputs. For a large model in memory, those can take long to compute.
    pub fn with_inputs(&self, plan: &Plan) -> Self {
        Self { inputs: plan.inputs(), ..self.clone() }
    }

    /// Adds to the backends and the devices that have taken part.
    pub fn credit(&mut self, backend: &str, device: &str) {
        for (all, added) in [(&mut self.backend, backend), (&mut self.device, device)] {
            let distinct: BTreeSet<_> = all.split("; ").chain(added.split("; ")).collect();
            *all = Vec::from_iter(distinct).join("; ");
        }
    }

    /// What the `dqn` runs in `folder` were made with, if it has any runs.
    pub fn arithmetic_in(folder: &Path) -> Option<String> {
        Self::read(folder).ok().filter(|stored| stored.done > 0)?.arithmetic
    }

    /// The manifest of the unsharded sweep, before it has any rows.
    pub(super) fn merged<'a>(shards: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let all = |of: fn(&Self) -> Option<&String>| {
            let distinct: BTreeSet<_> = shards.clone().filter_map(of).flat_map(|own| own.split("; ")).collect();
            distinct.into_iter().collect::<Vec<_>>().join("; ")
        };
        let mut first = shards.clone().next().expect("there is a shard").clone();
        first.spec.shift_remove("shard");
        Self {
            runs: shards.clone().map(|shard| shard.runs).sum(),
            seconds: shards.clone().map(|shard| shard.seconds).sum(),
            backend: all(|shard| Some(&shard.backend)),
            device: all(|shard| Some(&shard.device)),
            arithmetic: first.arithmetic.as_ref().map(|_| all(|shard| shard.arithmetic.as_ref())),
            done: 0,
            complete: false,
            tables: BTreeMap::new(),
            checksums: BTreeMap::new(),
            ..first
        }
    }

    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let foreign =
            |cause: serde_json::Error| format!("its {MANIFEST} is damaged, or not a risksweep manifest ({cause})");
        let text = std::fs::read(folder.join(MANIFEST));
        let text = text.map_err(|cause| format!("it holds no results, since {MANIFEST} cannot be read ({cause})"))?;
        let json: Value = serde_json::from_slice(&text).map_err(foreign)?;
        match json["format"].as_u64() {
            Some(format) if format > FORMAT => Err(format!("it has format {format}, from a newer risksweep")),
            _ => serde_json::from_value(json).map_err(foreign),
        }
    }

    pub(super) fn record(&mut self, table: String, bytes: u64, checksum: Checksum) {
        self.checksums.insert(table.clone(), checksum);
        self.tables.insert(table, bytes);
    }

    /// Removes and returns the length and the checksum of `table`.
    pub(super) fn forget(&mut self, table: &str) -> Option<(u64, Checksum)> {
        self.tables.remove(table).zip(self.checksums.remove(table))
    }

    fn setting<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.spec.get(name)?.as_str()?.parse().ok()
    }

    pub(crate) fn shard(&self) -> Option<Shard> {
        self.setting("shard")
    }

    pub(super) fn table_format(&self) -> Format {
        self.setting("format").unwrap_or_default()
    }

    /// The form in which its folder takes new rows.
    pub(crate) fn storage(&self) -> Storage {
        if self.table_format() == Format::Csv { Storage::Csv } else { Storage::Columns }
    }

    /// What was given to `--save`.
    pub(super) fn saved(&self) -> impl Iterator<Item = &str> {
        self.listed("save")
    }

    /// The words of the setting `name`.
    pub(super) fn listed(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.spec.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    pub(crate) fn changed_input(&self, stored: &Self) -> Option<String> {
        let changed = |&(path, hash): &(&String, &String)| stored.inputs.get(path).is_some_and(|stored| stored != hash);
        self.inputs.iter().find(changed).map(|(path, _)| format!("{path} has changed since"))
    }

    /// The reason, if any, why this sweep would compute other rows than `stored` has for the same settings.
    pub(crate) fn other_numbers(&self, stored: &Self) -> Option<String> {
        match (&self.arithmetic, &stored.arithmetic) {
            _ if self.numbers != stored.numbers => {
                Some(format!("it is from risksweep {}, which gives other numbers", stored.version))
            }
            (Some(own), Some(other)) if own != other => {
                Some(format!("its dqn runs were made with {other}, and would differ with {own}"))
            }
            _ => None,
        }
    }

    /// The first way in which `stored` is another sweep than this one, but for the `ignored` settings.
    pub(super) fn difference(&self, stored: &Self, ignored: &[&str]) -> Option<String> {
        if let Some(changed) = self.changed_input(stored) {
            return Some(changed);
        }
        let mut names = self.spec.keys().chain(stored.spec.keys()).filter(|name| !ignored.contains(&name.as_str()));
        let name = names.find(|&name| self.spec.get(name) != stored.spec.get(name))?;
        let [there, here] = [stored, self].map(|manifest| manifest.spec.get(name));
        // Long lists often begin alike, so the message shows the first value that differs.
        let lists = there.and_then(Value::as_array).zip(here.and_then(Value::as_array));
        let alike = lists.map_or(0, |(there, here)| there.iter().zip(here).take_while(|(a, b)| a == b).count());
        let brief = |value: Option<&Value>| match value {
            Some(Value::Array(values)) if alike > 3 => {
                format!(
                    "{} values{}",
                    values.len(),
                    values.get(alike).map_or(String::new(), |own| format!(" with {own}"))
                )
            }
            _ => {
                let text = value.map_or("not used".into(), Value::to_string);
                text.char_indices().nth(60).map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
            }
        };
        Some(format!("--{name} is {} there and {} here", brief(there), brief(here)))
    }
}
