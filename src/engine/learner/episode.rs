//! When an episode is over, and the returns within it.

use super::model::END;
use super::rule::target;
use crate::num::{Float, Integer};

/// Marks the slot of a step from a state that its episode had not visited before.
pub(crate) const FIRST_VISIT: u32 = 1 << 31;

/// Where an episode stands after a step.
pub(super) struct AfterStep<W: Integer> {
    pub steps: W,
    /// It has reached its limit of steps. Its last update still looks ahead to the state that it was going to.
    pub is_cut: W::Flags,
    /// It was cut, or it has ended.
    pub is_over: W::Flags,
}

impl<W: Integer> AfterStep<W> {
    /// For an episode that had so many `steps` before the one that led to the row `next`.
    #[inline(always)]
    pub fn new(steps: W, max_steps: W, next: W) -> Self {
        let steps = steps.plus(steps.constant(1));
        let is_cut = steps.equals(max_steps);
        Self { steps, is_cut, is_over: is_cut | next.is(END) }
    }
}

/// Goes backward through the `steps` of an episode, each a marked slot and a reward, from the value that lies `ahead` of
/// the last. It lists the first visits with `put(position, slot, return)`, and returns how many there are.
#[inline(always)]
pub(super) fn first_visit_returns<T: Float>(
    steps: impl DoubleEndedIterator<Item = (u32, T)>,
    mut ahead: T,
    gamma: T,
    mut put: impl FnMut(usize, u32, T),
) -> usize {
    let mut count = 0;
    for (slot, reward) in steps.rev() {
        ahead = target(reward, gamma, ahead);
        // Any other visit is listed too and then overwritten, since a branch here could not be predicted.
        put(count, slot & !FIRST_VISIT, ahead);
        count += usize::from(slot >= FIRST_VISIT);
    }
    count
}
