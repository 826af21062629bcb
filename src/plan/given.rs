//! The policy that `--policy` gives a run, and the states and costs that `--measure` and `--limit` name.

use rustc_hash::FxHashSet;

use super::{Combinations, Plan};
use crate::criterion::{Criterion, Parameter};
use crate::engine::Method;
use crate::error::{Error, Result, refuse};
use crate::model::Mdp;
use crate::policy::Policy;
use crate::spec::{Axis, Settings, Source, Value};

/// The columns that a table of policies needs beside the state and the action.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PolicyColumns {
    pub steps: bool,
    pub probabilities: bool,
    pub targets: bool,
}

impl PolicyColumns {
    /// Whether the table has each of [`PolicyRow::OPTIONAL`](crate::model::PolicyRow::OPTIONAL).
    pub fn present(self) -> [bool; 5] {
        [self.steps, self.probabilities, self.targets, self.targets, self.targets]
    }
}

impl Source {
    /// Whether it is a policy that depends on the step, that draws its actions, and that depends on a target.
    fn policy_needs(&self) -> [bool; 3] {
        self.file().map_or([false, self.is("uniform"), false], |file| file.policy_needs())
    }
}

impl Settings {
    /// Whether it learns the value of a policy that draws its actions. Its model then has that draw as its one action.
    pub(super) fn learns_of_draws(&self) -> bool {
        self.algo.declared().predicts() && self.policy.policy_needs()[1]
    }

    /// The policy that it is given, unless that is the optimal one. An error is about `--policy`.
    pub(crate) fn given_policy(&self, mdp: &Mdp) -> std::result::Result<Option<Policy>, String> {
        let Some(source) = self.table(Axis::Policy).filter(|source| !source.is("optimal")) else { return Ok(None) };
        let Some(file) = source.file() else { return Ok(Some(Policy::uniform(mdp))) };
        let named = |cause| format!("{} {cause}", file.name);
        let policy = Policy::from_rows(mdp, file.policy_rows(mdp)?).map_err(named)?;
        if self.algo.declared().predicts() && (policy.steps > 0 || policy.target().is_some()) {
            return Err(named(format!("depends on the step, which {} cannot follow; use --algo evaluate", self.algo)));
        }
        let all_actions = self.criterion.traits().weighs_worst_action;
        policy.check_reach(mdp, self.run(0.0).planner.horizon, all_actions).map_err(named)?;
        Ok(Some(policy))
    }
}

impl Plan {
    /// Adds what the policies of the runs like `shape` need.
    pub(super) fn note_policies(&self, shape: &Settings, columns: &mut PolicyColumns) {
        let traits = shape.criterion.traits();
        columns.steps |= traits.is_whole || Axis::Horizon.applies(shape);
        columns.probabilities |= Axis::Limit.applies(shape);
        columns.targets |= traits.tracks_target;
        if shape.algo.declared().method == Method::Evaluation {
            for value in self.values(Axis::Policy, shape).iter() {
                let [steps, probabilities, targets] = Source::of(value).policy_needs();
                (columns.steps, columns.targets) = (columns.steps | steps, columns.targets | targets);
                columns.probabilities |= probabilities;
            }
        }
    }

    /// Refuses runs like `group` if they have limits, and a criterion that is not the mean.
    pub(super) fn check_limited(&self, group: &Settings) -> Result<()> {
        let (criterion, is_zero) = (group.criterion, |lambda: &Value| *lambda == Value::Real(0.0));
        match criterion.traits().parameter {
            _ if !Axis::Limit.applies(group) || criterion == Criterion::Neutral => Ok(()),
            Some(Parameter::Lambda) if !criterion.traits().is_supplied => {
                if !self.values(Axis::Lambda, group).extremes().iter().all(is_zero) {
                    refuse!("--limit is for the mean, so {criterion} can only have --lambda 0");
                }
                Ok(())
            }
            _ => refuse!("--limit is for the mean, and not for {criterion}; use --criterion neutral"),
        }
    }

    /// Refuses a policy that does not fit its model, and a state or a cost that a model lacks.
    pub(super) fn check_given(&self) -> Result<()> {
        let has_files = self.uses(Axis::Policy)
            && self.values[Axis::Policy as usize][0].iter().any(|own| matches!(own, Value::File(_)));
        if !has_files && self.gauges.is_empty() {
            return Ok(());
        }
        let rolled =
            |axis: Axis| axis.takes_names() || axis.shapes_model() || matches!(axis, Axis::Policy | Axis::Horizon);
        let (mut latest, mut checked) = (None, FxHashSet::default());
        for group in Combinations::new(self, rolled) {
            let (model, env) = ((group.environment(), group.start.clone()), group.env.name());
            if latest.as_ref().is_none_or(|(other, _)| *other != model) {
                let mdp = group.model();
                for (index, gauge) in self.gauges.iter().enumerate() {
                    let flag = if index < self.costs.len() { "limit" } else { "measure" };
                    gauge.check(&mdp).map_err(|cause| Error::Input(format!("--{flag} on {env}: {cause}")))?;
                }
                latest = Some((model, mdp));
                checked.clear();
            }
            let (_, mdp) = latest.as_ref().expect("it was just built");
            let Some(file) = group.table(Axis::Policy).and_then(Source::file) else { continue };
            let horizon = group.run(0.0).planner.horizon;
            if checked.insert((file.name.clone(), group.algo, group.criterion.traits().weighs_worst_action, horizon)) {
                group.given_policy(mdp).map_err(|cause| Error::Input(format!("--policy on {env}: {cause}")))?;
            }
        }
        Ok(())
    }
}
