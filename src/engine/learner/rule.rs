//! What a tabular learner has to say about itself. It says it once, for scalars and for vectors.

use super::row::{Row, UNDECIDED};
use crate::num::{Integer, Real, random};

/// A learner moves Q(s, a) toward r + γ·[`next_value`](Self::next_value), by its criterion's update.
pub(crate) trait Learner: 'static {
    const EXPERIENCE: Experience;
    /// Whether `next_value` calls [`NextState::plan_action`].
    const PLANS_AHEAD: bool = false;

    /// What the state after a step is worth. It has to be `#[inline(always)]`, to get the vector instructions.
    fn next_value<R: Row>(next: &mut NextState<R>) -> R::Real;
}

/// What a learner learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub(crate) enum Experience {
    /// Each step, as it is taken.
    Online,
    /// Batches of earlier steps, drawn from a buffer.
    Replay,
    /// The return after the first visit to each state, once an episode is over. The policy stays as it began, and
    /// `next_value` only stands for the rest of an episode that was cut.
    Episodes,
}

/// The state after a step, as a learner sees it. The end of an episode is a state with one action, whose Q is 0.
pub(crate) struct NextState<R: Row> {
    pub row: R,
    /// The learner's probability of a random action.
    pub epsilon: R::Real,
    pub(super) weight_of_worst: Option<R::Real>,
    pub(super) explore_below: R::Integer,
    /// The random word that will choose the action here, if the learner plans ahead.
    pub(super) word: R::Integer,
    /// The action that it has planned, or [`UNDECIDED`].
    pub(super) planned: R::Integer,
}

impl<R: Row> NextState<R> {
    /// What the state is worth to an agent that acts greedily, under its criterion.
    #[inline(always)]
    pub fn greedy_value(&self) -> R::Real {
        self.row.value(self.weight_of_worst)
    }

    /// Chooses the ε-greedy action that the next step will take, and returns its Q.
    #[inline(always)]
    pub fn plan_action(&mut self) -> R::Real {
        let q;
        (self.planned, q) = self.row.choose(self.word, self.explore_below);
        q
    }

    /// The action to take next. The first action of a new episode is only chosen after the update.
    #[inline(always)]
    pub(super) fn plan_unless(&self, is_over: <R::Integer as Integer>::Flags) -> R::Integer {
        Integer::select(is_over, self.planned.constant(UNDECIDED), self.planned)
    }
}

/// The target of an update.
#[inline(always)]
pub(super) fn target<R: Real>(reward: R, gamma: R, next_value: R) -> R {
    next_value.fma(gamma, reward)
}

/// Draws the word that chooses a step's action. A learner that plans ahead drew it a step earlier, into `next_word`.
#[inline(always)]
pub(super) fn choosing_word<A: Learner, W: Integer>(stream: &mut [W; 4], next_word: &mut W) -> W {
    let drawn = random::next_word(stream);
    if A::PLANS_AHEAD { std::mem::replace(next_word, drawn) } else { drawn }
}
