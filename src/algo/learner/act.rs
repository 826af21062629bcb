//! ε-greedy action selection.

use fearless_simd::Simd;

use super::model::ROW;
use crate::criterion::hedged;
use crate::num::{Float, Lanes, Word, Words, random};

/// The largest Q of a row, and the first action that has it.
#[inline(always)]
pub(crate) fn best<T: Float>(row: &[T]) -> (T, u32) {
    let (mut best, mut action) = (row[0], 0);
    for (other, &q) in row.iter().enumerate().skip(1) {
        (best, action) = if q > best { (q, other as u32) } else { (best, action) };
    }
    (best, action)
}

/// What the state of `row` is worth to a learner: its best Q, or under `pessimistic` that hedged by `beta`.
#[inline(always)]
pub(crate) fn row_worth<T: Float>(row: &[T], beta: Option<T>) -> T {
    let Some(beta) = beta else { return best(row).0 };
    hedged(best(row).0, row.iter().fold(row[0], |worst, &q| worst.at_most(q)), beta)
}

/// 2³²/φ. The words that explore are the small ones, and multiplying by this spreads them evenly over all words.
pub(crate) const SPREAD: u32 = 0x9E37_79B9;
/// What [`explore`] returns when the greedy action is to be taken.
pub(crate) const GREEDY: i32 = -1;
/// The same for vectors. Its lowest bits are clear.
pub(super) const UNDECIDED: u32 = 1 << 31;

/// The action that an exploring `word` takes, of at most [`ROW`]. It needs no product of 64 bits.
#[inline(always)]
fn any_of_few<W: Word>(word: W, actions: W) -> W {
    (word.times(word.constant(SPREAD)) >> 2).times(actions) >> 30
}

#[inline(always)]
fn any_of_many<W: Word>(word: W, actions: W) -> W {
    random::below(word.times(word.constant(SPREAD)), actions)
}

/// With the chance `explore_below`/2³¹ any of the `actions`, else [`GREEDY`].
#[inline(always)]
pub(crate) fn explore(word: u32, explore_below: u32, actions: u32) -> i32 {
    let any = if actions as usize <= ROW { any_of_few(word, actions) } else { any_of_many(word, actions) };
    if word >> 1 < explore_below { any as i32 } else { GREEDY }
}

/// [`explore`] in short rows.
#[inline(always)]
pub(super) fn explore_short<S: Simd>(word: Words<S>, explore_below: Words<S>, actions: u32) -> Words<S> {
    Words::select((word >> 1).below(explore_below), any_of_few(word, word.constant(actions)), word.constant(UNDECIDED))
}

/// [`explore`] in rows of any length.
#[inline(always)]
pub(super) fn explore_any<S: Simd>(word: Words<S>, explore_below: Words<S>, actions: Words<S>) -> Words<S> {
    let is_long = word.constant(ROW as u32).is_less(actions);
    let any = Words::select(is_long, any_of_many(word, actions), any_of_few(word, actions));
    Words::select((word >> 1).below(explore_below), any, word.constant(UNDECIDED))
}

/// In the short `row` that has these `columns`: the slot of the action `explored`, or else of the greedy one, and its Q.
/// The action is found a bit at a time.
#[inline(always)]
pub(super) fn take<L: Lanes>(
    row: Words<L::Isa>,
    [a, b, c, d]: [L; ROW],
    explored: Words<L::Isa>,
) -> (Words<L::Isa>, L) {
    let is_greedy = explored.is(UNDECIDED);
    let is_back = is_greedy & L::flags(a.at_least(b).below(c.at_least(d))) | !(explored & 2).is(0);
    let (even, odd) = (L::select(L::mask(is_back), c, a), L::select(L::mask(is_back), d, b));
    let is_odd = is_greedy & L::flags(even.below(odd)) | !(explored & 1).is(0);
    (row.plus_where(is_back, 2).plus_where(is_odd, 1), L::select(L::mask(is_odd), odd, even))
}
