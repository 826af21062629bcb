//! Numbers that an environment computes about a policy, in its own terms.

use super::{Mdp, river};

/// The action that a policy takes at a step in a state, if it takes any.
pub(crate) type Actions<'a> = &'a dyn Fn(u32, usize) -> Option<u32>;

/// A count that describes a policy.
///
/// Listing one in [`MEASURES`] gives it its columns in the runs, the summary and a frontier, its figures in a report,
/// and a name that `--require` can bound.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measure {
    /// The name of its column, in snake case.
    pub name: &'static str,
    pub of: fn(&Mdp, Actions) -> u32,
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
        let is_own = |measure: &Measure| self.measures.iter().any(|own| own.name == measure.name);
        MEASURES.map(|measure| is_own(&measure).then(|| (measure.of)(self, actions)))
    }
}
