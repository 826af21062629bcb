//! Checks `--start`, `--q-init` and `--features` against a model, and turns them into a job's tables.

use crate::engine::JobInputs;
use std::sync::Arc;

use crate::engine::planner::Basis;
use crate::model::Mdp;
use crate::spec::{Axis, Settings, Source};

/// The axes whose values are tables that the runs of a job share.
pub(super) const TABLES: [Axis; 3] = [Axis::QInit, Axis::Policy, Axis::Features];

/// The probability of each state in which `source` has the episodes of `mdp` begin.
fn start(mdp: &Mdp, source: &Source) -> Result<Vec<(usize, f64)>, String> {
    let (chances, name) = match source {
        Source::File(file) => (file.start(mdp)?, format!("every state of {}", file.name)),
        Source::Word(word) => match mdp.state_named(word) {
            Some(state) => (vec![(state, 1.0)], format!("state {word}")),
            None if source.is("uniform") => {
                let chance = 1.0 / mdp.acting_states().count() as f64;
                return Ok(mdp.acting_states().map(|state| (state, chance)).collect());
            }
            None => return Err(format!("there is no state '{word}'; use a number from 0 to {}", mdp.states() - 1)),
        },
        Source::Number(_) => unreachable!("a state is a word, even if it is a number"),
    };
    let can_begin = chances.iter().any(|&(state, chance)| chance > 0.0 && !mdp.pairs(state).is_empty());
    can_begin.then_some(chances).ok_or(format!("{name} has no actions; give --start one that has"))
}

impl Settings {
    /// The probability of each start state, unless the episodes begin as `mdp` itself says.
    pub(super) fn start_in(&self, mdp: &Mdp) -> Result<Option<Vec<(usize, f64)>>, String> {
        let own = self.env.model().and_then(|model| model.own_start());
        let asked = self.start.as_ref().filter(|source| own.is_none_or(|own| !source.is(&own)));
        asked.map(|source| start(mdp, source)).transpose()
    }

    /// Its model, once the plan has been checked. A model of the user's is only copied if it has to start elsewhere.
    pub(crate) fn model(&self) -> Arc<Mdp> {
        let mut mdp = self.environment().build();
        let start = self.start_in(&mdp).expect("the start was checked");
        if let Some(chances) = start.filter(|chances| mdp.starts_of(chances.iter().copied()) != mdp.starts) {
            Arc::make_mut(&mut mdp).start_in(chances);
        }
        mdp
    }

    /// The value on one of [`TABLES`], if that applies and is more than a number.
    pub(super) fn table(&self, axis: Axis) -> Option<&Source> {
        let source = match axis {
            Axis::QInit => &self.q_init,
            Axis::Policy => &self.policy,
            _ => &self.features,
        };
        Some(source).filter(|source| axis.applies(self) && !matches!(source, Source::Number(_)))
    }

    pub(super) fn follows(&self, policy: &str) -> bool {
        self.table(Axis::Policy).is_some_and(|source| source.is(policy))
    }

    /// The number of features that are not one-hot.
    pub(super) fn feature_count(&self) -> u64 {
        match self.table(Axis::Features).map(|source| (source.family(), source.file())) {
            Some((Some(("poly", degree)), _)) => u64::from((degree + 1) * (degree + 2) / 2),
            Some((Some((_, count)), _)) => u64::from(1 + count * count),
            Some((_, Some(file))) => file.width as u64,
            _ => 0,
        }
    }

    /// The inputs of its job, once the plan has been checked.
    pub(super) fn job_inputs(&self, mdp: &Mdp) -> JobInputs {
        let JobInputs { mut values, basis, .. } = self.tables(mdp).expect("the tables were checked");
        let given = self.given_policy(mdp).expect("the policy was checked");
        let followed = given.as_ref().filter(|_| self.algo.declared().predicts()).map(|given| given.completed(mdp));
        if let Some((q, policy)) = values.as_mut().zip(followed.as_ref()).filter(|_| self.learns_of_draws()) {
            let mean = |state: usize| {
                let row = &q[mdp.pairs(state)];
                let chances = policy.chances(0, state, 0.0).into_iter();
                row[0] + chances.map(|(action, chance)| chance * (row[action as usize] - row[0])).sum::<f64>()
            };
            *q = mdp.acting_states().map(mean).collect();
        }
        let policies = followed.filter(|_| !self.learns_of_draws()).map(|policy| policy.actions).into_iter().collect();
        let limits = self.limit.iter().filter(|_| Axis::Limit.applies(self)).flat_map(|limits| limits.iter());
        JobInputs {
            values,
            policies,
            basis,
            given,
            costs: limits.map(|(cost, _)| cost.into()).collect(),
            limits: Vec::new(),
        }
    }

    /// Its first values and its features. Errors come with their axis.
    pub(super) fn tables(&self, mdp: &Mdp) -> Result<JobInputs, (Axis, String)> {
        let values = self.table(Axis::QInit).and_then(Source::file).map(|file| file.values(mdp));
        let values = values.transpose().map_err(|cause| (Axis::QInit, cause))?;
        let basis = self
            .table(Axis::Features)
            .map(|source| basis(mdp, source))
            .transpose()
            .map_err(|cause| (Axis::Features, cause))?;
        Ok(JobInputs { values, basis: basis.flatten(), ..JobInputs::default() })
    }
}

fn basis(mdp: &Mdp, source: &Source) -> Result<Option<Basis>, String> {
    let states: Vec<_> = mdp.acting_states().collect();
    Ok(match (source.file(), source.family(), &mdp.grid) {
        (Some(file), ..) => Some(Basis::of(file.features(mdp)?)),
        (_, Some(("poly", degree)), Some(grid)) => Some(Basis::polynomials(grid.size, &states, degree)),
        (_, Some((_, count)), Some(grid)) => Some(Basis::gaussians(grid.size, &states, count)),
        (_, Some((family, _)), None) => {
            return Err(format!("{family} needs a grid; use one-hot, or a file of features"));
        }
        _ => None,
    })
}
