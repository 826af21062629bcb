//! `manifest.json`: which sweep a folder holds, and whether it is complete.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::backend::Backend;
use crate::plan::Plan;
use crate::spec::{Axis, Settings};

pub(super) const FORMAT: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u64,
    pub version: String,
    /// Everything that makes the sweep what it is, by flag name, with the defaults filled in.
    pub spec: Map<String, Value>,
    /// The SHA-256 of each input file. Built-in environments have none.
    pub inputs: BTreeMap<String, String>,
    pub runs: u64,
    pub backend: String,
    pub device: String,
    pub seconds: f64,
    pub complete: bool,
    /// The bytes in each table, once complete.
    pub tables: BTreeMap<String, u64>,
}

impl Manifest {
    pub fn new(plan: &Plan, backend: &dyn Backend) -> Self {
        let mut spec = Map::new();
        for (axis, users) in &plan.columns {
            let values = |run| plan.values(*axis, run).to_json();
            // An axis is given case by case only where the runs' defaults differ.
            let case = |run: &Settings| {
                if *axis == Axis::Net || axis.shapes_model() {
                    run.env.name().to_owned()
                } else if *axis == Axis::QInit {
                    <&str>::from(run.criterion).into()
                } else {
                    <&str>::from(run.algo).into()
                }
            };
            let same = users.iter().all(|run| std::ptr::eq(plan.values(*axis, run), plan.values(*axis, &users[0])));
            let by_case: Map<_, _> =
                users.iter().take(if same { 1 } else { users.len() }).map(|run| (case(run), values(run))).collect();
            let first = by_case.values().next().cloned().unwrap_or_default();
            spec.insert(
                axis.flag().into(),
                if by_case.values().all(|other| *other == first) { first } else { by_case.into() },
            );
        }
        spec.extend(plan.options.utility.map(|utility| ("utility".into(), utility.name.into())));
        spec.insert("save".into(), plan.options.saved().into());
        spec.insert("no-evaluate".into(), plan.options.no_evaluate.into());
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            spec,
            inputs: plan.inputs(),
            runs: plan.runs,
            backend: backend.name().into(),
            device: backend.device(),
            seconds: 0.0,
            complete: false,
            tables: BTreeMap::new(),
        }
    }

    /// The first way in which `stored` is another sweep than this one.
    pub(super) fn difference(&self, stored: &Self) -> Option<String> {
        let changed = |&(path, hash): &(&String, &String)| stored.inputs.get(path).is_some_and(|stored| stored != hash);
        if let Some((path, _)) = self.inputs.iter().find(changed) {
            return Some(format!("{path} has changed since"));
        }
        let name =
            self.spec.keys().chain(stored.spec.keys()).find(|&name| self.spec.get(name) != stored.spec.get(name))?;
        let brief = |manifest: &Self| {
            let text = manifest.spec.get(name).map_or("not used".into(), Value::to_string);
            text.char_indices().nth(60).map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
        };
        Some(format!("--{name} is {} there and {} here", brief(stored), brief(self)))
    }
}
