//! Looks up `--model` and `--start` in each MDP file.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::{Env, Labels, MdpFile};
use crate::spec::{Axis, Label, Spec, Value, Values};

/// For each file, the values of its model axis and of its start axis.
pub(super) fn labels(spec: &Spec) -> Result<Vec<(Arc<MdpFile>, [Values; 2])>> {
    let envs = spec.axes[Axis::Env as usize].iter().flat_map(Values::iter);
    let files = envs.filter_map(|env| if let Value::Env(Env::File(file)) = env { Some(file) } else { None });
    let look_up = |file: Arc<MdpFile>| {
        // Without the column, the file's one model is at index 0, as the placeholder's is.
        let all = Values::parse("all", Axis::Model.domain(), &spec.inputs).map_err(Error::Input);
        let models =
            file.models.as_ref().map_or(all, |models| chosen(spec, Axis::Model, &file, models, models.len()))?;
        let own_start = format!("{}.start.csv", file.path);
        let starts = if spec.axes[Axis::Start as usize].is_none() && spec.inputs.0.contains_key(&own_start) {
            Values::parse(&own_start, Axis::Start.domain(), &spec.inputs).map_err(Error::Input)?
        } else {
            chosen(spec, Axis::Start, &file, &file.states, 1)?
        };
        Ok((file, [models, starts]))
    };
    files.map(look_up).collect()
}

/// Those of `labels` that `axis` names, or else the first `count`.
fn chosen(spec: &Spec, axis: Axis, file: &MdpFile, labels: &Labels, count: usize) -> Result<Values> {
    let label = |index| Value::Label(Label { text: labels.text(index).into(), index });
    let find = |wanted: Value| {
        let (flag, path, first, text) = (axis.flag(), &file.path, labels.text(0), wanted.to_string());
        let is_spread = axis == Axis::Start && (matches!(wanted, Value::File(_)) || text == "uniform");
        let unknown =
            || Error::Input(format!("--{flag}: {path} has no '{text}'; use its own number or name, such as {first}"));
        labels.find(&text).map(label).or(is_spread.then_some(wanted)).ok_or_else(unknown)
    };
    Ok(Values::Listed(match &spec.axes[axis as usize] {
        Some(given) => given.iter().map(find).collect::<Result<_>>()?,
        None => (0..count as u32).map(label).collect(),
    }))
}
