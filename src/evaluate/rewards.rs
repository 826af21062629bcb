//! The scale of a policy's rewards, which sets the tolerances of its evaluation.

use crate::model::Mdp;

/// The smallest and the largest nonzero |reward| that a policy can collect.
///
/// The rewards of other actions are left out, so that a large penalty which the policy avoids costs it no accuracy.
#[derive(Clone, Copy)]
pub(super) struct RewardScale {
    pub smallest: f64,
    pub largest: f64,
}

impl RewardScale {
    /// The scale of a policy that takes these state-action `pairs`.
    pub fn of(mdp: &Mdp, pairs: impl Iterator<Item = usize>) -> Self {
        let sizes = pairs.flat_map(|pair| mdp.outcomes(pair)).map(|outcome| outcome.reward.abs());
        let (smallest, largest) = sizes
            .filter(|&size| size > 0.0)
            .fold((f64::MAX, 0.0), |(smallest, largest), size| (size.min(smallest), size.max(largest)));
        Self { smallest, largest }
    }
}
