//! The Q of one state's actions, and the ε-greedy choice among them.
//!
//! One random word decides whether to explore. The same word then picks evenly among all the actions, or among those
//! that tie for the best.

use crate::criterion::mixed_with_worst;
use crate::num::{Float, Integer, Real, random};

/// Rows are padded with −∞ to a multiple of this length, so that they load as aligned vectors.
pub(crate) const ROW: usize = 4;
/// 2³²/φ. The words that explore are the small ones, and multiplying by this spreads them evenly over all words.
pub(crate) const SPREAD: u32 = 0x9E37_79B9;
/// Stands for a greedy action that is yet to be found. Its lowest bits are clear.
pub(crate) const UNDECIDED: u32 = 1 << 31;

/// The Q of a state's actions, for one run or for a run in each lane.
pub(crate) trait Row: Copy {
    type Real: Real;
    type Integer: Integer;

    /// `x` in every lane.
    fn constant(self, x: f64) -> Self::Real;

    /// Passes the Q of each action in order, with the lanes whose state has that action.
    fn for_each(self, visit: impl FnMut(<Self::Real as Real>::Mask, Self::Real));

    fn best(self) -> Self::Real;

    /// A random action with the probability `explore_below`/2³¹, and otherwise [`UNDECIDED`].
    fn explore(self, word: Self::Integer, explore_below: Self::Integer) -> Self::Integer;

    /// The action and its Q. That is `explored`, or where that is [`UNDECIDED`], a best action that `word` picks.
    fn take(self, explored: Self::Integer, word: &Self::Integer) -> (Self::Integer, Self::Real);

    /// An ε-greedy action, and its Q.
    #[inline(always)]
    fn choose(self, word: Self::Integer, explore_below: Self::Integer) -> (Self::Integer, Self::Real) {
        self.take(self.explore(word, explore_below), &word)
    }

    /// What the state is worth: its best Q, mixed with its worst if the criterion gives that a weight.
    #[inline(always)]
    fn value(self, weight_of_worst: Option<Self::Real>) -> Self::Real {
        let Some(weight) = weight_of_worst else { return self.best() };
        let mut worst = self.constant(f64::INFINITY);
        self.for_each(
            #[inline(always)]
            |is_there, q| worst = Real::select(is_there, worst.at_most(q), worst),
        );
        mixed_with_worst(self.best(), worst, weight)
    }
}

/// The largest Q of a row, and the first action that has it.
#[inline(always)]
pub(crate) fn best<T: Float>(row: &[T]) -> (T, u32) {
    let (mut best, mut action) = (row[0], 0);
    for (other, &q) in row.iter().enumerate().skip(1) {
        (best, action) = if q > best { (q, other as u32) } else { (best, action) };
    }
    (best, action)
}

/// Picks one of at most [`ROW`] `choices`. It needs no product of 64 bits, which is slow in vectors.
#[inline(always)]
pub(super) fn one_of_few<W: Integer>(word: W, choices: W) -> W {
    (word.times(word.constant(SPREAD)) >> 2).times(choices) >> 30
}

#[inline(always)]
pub(super) fn one_of_many<W: Integer>(word: W, choices: W) -> W {
    random::below(word.times(word.constant(SPREAD)), choices)
}

/// Picks one of any number of `ties`. For up to [`ROW`] of them, it agrees with [`one_of_few`].
#[inline(always)]
pub(super) fn one_of_ties<W: Integer>(word: W, ties: W) -> W {
    random::below(word.times(word.constant(SPREAD)) >> 2 << 2, ties)
}

/// `action` if `word` explores, and otherwise [`UNDECIDED`].
#[inline(always)]
pub(super) fn if_exploring<W: Integer>(word: W, explore_below: W, action: W) -> W {
    W::select((word >> 1).below(explore_below), action, word.constant(UNDECIDED))
}

impl<T: Float> Row for &[T] {
    type Real = T;
    type Integer = u32;

    #[inline(always)]
    fn constant(self, x: f64) -> T {
        T::from_f64(x)
    }

    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(bool, T)) {
        for &q in self {
            visit(true, q);
        }
    }

    #[inline(always)]
    fn best(self) -> T {
        best(self).0
    }

    #[inline(always)]
    fn explore(self, word: u32, explore_below: u32) -> u32 {
        let actions = self.len() as u32;
        let action = if self.len() <= ROW { one_of_few(word, actions) } else { one_of_many(word, actions) };
        if_exploring(word, explore_below, action)
    }

    /// The branch on exploring lets the processor run ahead of an update that is still under way.
    #[inline(always)]
    fn take(self, explored: u32, word: &u32) -> (u32, T) {
        if explored != UNDECIDED {
            return (explored, self[explored as usize]);
        }
        let (best, first) = best(self);
        let tied = || (0..).zip(self).filter(|&(_, &q)| q == best).map(|(action, _)| action);
        match tied().count() as u32 {
            0 | 1 => (first, best),
            ties => (tied().nth(one_of_ties(*word, ties) as usize).unwrap_or(first), best),
        }
    }
}
