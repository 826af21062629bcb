//! Numbers that an environment computes about a policy, in its own terms.

use super::{Mdp, river};

/// The action that a policy takes at a step in a state, if it takes any.
pub(crate) type Actions<'a> = &'a dyn Fn(u32, usize) -> Option<u32>;

/// A count that describes a policy: the steps for which it keeps to a route.
///
/// Listing one in [`MEASURES`] gives it its columns in the runs, the summary and a frontier, its figures in a report,
/// and a name that `--require` can bound.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measure {
    /// The name of its column, in snake case.
    pub name: &'static str,
    /// The route's state and action at a step, until it ends.
    pub route: fn(&Mdp, u32) -> Option<(usize, u32)>,
}

/// The measures of all environments, in the order of their columns.
pub(crate) const MEASURES: [Measure; 1] = [river::SAFE_STEPS];

/// A policy's value of each of [`MEASURES`], or `None` where that is not a measure of its model.
pub(crate) type Measured = [Option<u32>; MEASURES.len()];

impl Measure {
    /// The value in `measured` of the measure called `name`.
    pub fn look_up(name: &str, measured: &Measured) -> Option<u32> {
        measured[MEASURES.iter().position(|measure| measure.name == name)?]
    }

    /// The column that holds its value for the optimal policy.
    pub fn optimal_column(&self) -> String {
        format!("{}_optimal", self.name)
    }
}

impl Mdp {
    /// Measures a policy.
    pub fn measure(&self, actions: Actions) -> Measured {
        let keeps_to = |&(step, (state, action)): &(u32, _)| actions(step, state) == Some(action);
        self.measured(|measure| (0..).zip(self.route(measure)).take_while(keeps_to).count() as u32)
    }

    /// The `value` of each of its own measures.
    pub fn measured(&self, value: impl Fn(&Measure) -> u32) -> Measured {
        let is_own = |measure: &Measure| self.measures.iter().any(|own| own.name == measure.name);
        MEASURES.map(|measure| is_own(&measure).then(|| value(&measure)))
    }

    fn route(&self, &Measure { route, .. }: &Measure) -> impl Iterator<Item = (usize, u32)> {
        (0..).map_while(move |step| route(self, step))
    }

    /// The route of each of its own measures.
    pub fn routes(&self) -> impl Iterator<Item = impl Iterator<Item = (usize, u32)>> {
        self.measures.iter().map(|measure| self.route(measure))
    }
}
