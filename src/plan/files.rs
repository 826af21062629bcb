//! Looks up `--model` and `--start` in each of the user's models.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::{Env, Labels, Model};
use crate::spec::{Axis, Label, Spec, Value, Values};

/// Each model, with the values of its model axis and of its start axis.
pub(super) fn labels(spec: &Spec) -> Result<Vec<(Arc<Model>, [Values; 2])>> {
    let envs = spec.axes[Axis::Env as usize].iter().flat_map(Values::iter);
    let models = envs.filter_map(|env| if let Value::Env(Env::Model(model)) = env { Some(model) } else { None });
    let only = |text: &str| Values::Listed([Value::Label(Label { text: text.into(), index: 0 })].into());
    let look_up = |model: Arc<Model>| {
        let variants = match &model.variant_labels {
            Some(labels) => chosen(spec, Axis::Model, &model, labels, labels.len())?,
            None => only("all"),
        };
        let starts = match model.own_start().filter(|_| spec.axes[Axis::Start as usize].is_none()) {
            Some(own) => only(&own),
            None => chosen(spec, Axis::Start, &model, &model.states, 1)?,
        };
        Ok((model, [variants, starts]))
    };
    models.map(look_up).collect()
}

/// Those of `labels` that `axis` names, or else the first `count`.
fn chosen(spec: &Spec, axis: Axis, model: &Model, labels: &Labels, count: usize) -> Result<Values> {
    let label = |index| Value::Label(Label { text: labels.text(index).into(), index });
    let find = |wanted: Value| {
        let (flag, name, first, text) = (axis.flag(), model.name(), labels.text(0), wanted.to_string());
        let is_distribution =
            matches!(wanted, Value::File(_)) || text == "uniform" || model.own_start().as_ref() == Some(&text);
        let unknown =
            || Error::Input(format!("--{flag}: {name} has no '{text}'; use its own number or name, such as {first}"));
        labels.find(&text).map(label).or((axis == Axis::Start && is_distribution).then_some(wanted)).ok_or_else(unknown)
    };
    Ok(Values::Listed(match &spec.axes[axis as usize] {
        Some(asked) => asked.iter().map(find).collect::<Result<_>>()?,
        None => (0..count as u32).map(label).collect(),
    }))
}
