//! Numbers that an environment computes about a policy, in its own terms.

use super::{Mdp, river};

/// The action that a policy takes at a step in a state, if it takes any.
pub(crate) type Actions<'a> = &'a dyn Fn(u32, usize) -> Option<u32>;

/// A count that describes a policy. It is a column of the tables, and the summary averages it over the seeds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measure {
    pub name: &'static str,
    pub of: fn(&Mdp, Actions) -> u32,
}

/// The measures of all environments, in the order of their columns.
pub(crate) const MEASURES: [Measure; 1] = [river::SAFE_STEPS];

impl Mdp {
    /// Each of [`MEASURES`] for a policy, or `None` where that is not one of this model's.
    pub fn measure(&self, actions: Actions) -> [Option<u32>; MEASURES.len()] {
        let is_own = |measure: &Measure| self.measures.iter().any(|own| own.name == measure.name);
        MEASURES.map(|measure| is_own(&measure).then(|| (measure.of)(self, actions)))
    }
}
