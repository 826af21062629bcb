//! The extreme numbers of a model, which are gathered while it is built.

use super::Outcome;
use crate::num::Real;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Extremes {
    /// The largest |reward|. It may be a penalty that no good policy pays, so it must set the scale of no result.
    pub reward_bound: f64,
    /// The smallest |reward| that is not 0, or 1 if all are 0.
    pub smallest_reward: f64,
    /// The largest reward, or 0 if that is more.
    pub best_reward: f64,
    pub smallest_probability: f64,
    /// The longest list of outcomes.
    pub most_outcomes: usize,
    /// Whether some outcome is marked as ending the episode.
    pub(super) ends: bool,
}

impl Extremes {
    pub(super) const NONE: Self = Self {
        reward_bound: 0.0,
        smallest_reward: f64::INFINITY,
        best_reward: 0.0,
        smallest_probability: 1.0,
        most_outcomes: 0,
        ends: false,
    };

    /// Takes in the outcomes of one action.
    #[inline(always)]
    pub(super) fn add(&mut self, outcomes: &[Outcome]) {
        let of_outcome = |&Outcome { next, probability, reward }: &Outcome| Self {
            reward_bound: reward.abs(),
            smallest_reward: if reward == 0.0 { f64::INFINITY } else { reward.abs() },
            best_reward: reward,
            smallest_probability: probability,
            most_outcomes: outcomes.len(),
            ends: next.is_none(),
        };
        *self = outcomes.iter().map(of_outcome).fold(*self, Self::merge);
    }

    #[inline(always)]
    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            reward_bound: self.reward_bound.at_least(other.reward_bound),
            smallest_reward: self.smallest_reward.at_most(other.smallest_reward),
            best_reward: self.best_reward.at_least(other.best_reward),
            smallest_probability: self.smallest_probability.at_most(other.smallest_probability),
            most_outcomes: self.most_outcomes.max(other.most_outcomes),
            ends: self.ends | other.ends,
        }
    }
}
