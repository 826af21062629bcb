//! ε-greedy action selection. One random word decides whether to explore, and then picks evenly among all the actions
//! or among those that tie for the best.

use fearless_simd::Simd;

use super::model::ROW;
use crate::criterion::hedged;
use crate::num::{Float, Integer, Lanes, Mask, U32Lanes, random};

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
/// In place of an action: the greedy one, which is yet to be found. Its lowest bits are clear.
pub(crate) const UNDECIDED: u32 = 1 << 31;

/// The action that an exploring `word` takes, of at most [`ROW`]. It needs no product of 64 bits.
#[inline(always)]
fn any_of_few<W: Integer>(word: W, actions: W) -> W {
    (word.times(word.constant(SPREAD)) >> 2).times(actions) >> 30
}

#[inline(always)]
fn any_of_many<W: Integer>(word: W, actions: W) -> W {
    random::below(word.times(word.constant(SPREAD)), actions)
}

/// Which of so many `ties` a `word` that does not explore picks. Up to [`ROW`], it is what [`any_of_few`] gives.
#[inline(always)]
pub(super) fn which_tie<W: Integer>(word: W, ties: W) -> W {
    random::below(word.times(word.constant(SPREAD)) >> 2 << 2, ties)
}

/// With the chance `explore_below`/2³¹ any of the `actions`.
#[inline(always)]
pub(crate) fn explore(word: u32, explore_below: u32, actions: u32) -> Option<u32> {
    let any = if actions as usize <= ROW { any_of_few(word, actions) } else { any_of_many(word, actions) };
    (word >> 1 < explore_below).then_some(any)
}

/// One of the best actions of `row`, for a `word` that does not explore.
#[inline(always)]
pub(crate) fn exploit<T: Float>(row: &[T], word: u32) -> u32 {
    let (best, first) = best(row);
    let tied = || (0..).zip(row).filter(|&(_, &q)| q == best).map(|(action, _)| action);
    match tied().count() as u32 {
        0 | 1 => first,
        ties => tied().nth(which_tie(word, ties) as usize).unwrap_or(first),
    }
}

/// [`explore`] in short rows, or else [`UNDECIDED`].
#[inline(always)]
pub(super) fn explore_short<S: Simd>(word: U32Lanes<S>, explore_below: U32Lanes<S>, actions: u32) -> U32Lanes<S> {
    U32Lanes::select(
        (word >> 1).below(explore_below),
        any_of_few(word, word.constant(actions)),
        word.constant(UNDECIDED),
    )
}

/// The same in rows of any length.
#[inline(always)]
pub(super) fn explore_any<S: Simd>(word: U32Lanes<S>, explore_below: U32Lanes<S>, actions: U32Lanes<S>) -> U32Lanes<S> {
    let is_long = word.constant(ROW as u32).is_less(actions);
    let any = U32Lanes::select(is_long, any_of_many(word, actions), any_of_few(word, actions));
    U32Lanes::select((word >> 1).below(explore_below), any, word.constant(UNDECIDED))
}

/// In the short `row` that has these `columns`: the slot of the action `explored` by `word`, or else of a greedy one,
/// and its Q.
/// Unless some lane has a tie, the action is found a bit at a time.
#[inline(always)]
pub(super) fn take<L: Lanes>(
    row: U32Lanes<L::Isa>,
    [a, b, c, d]: [L; ROW],
    (explored, word): (U32Lanes<L::Isa>, &U32Lanes<L::Isa>),
) -> (U32Lanes<L::Isa>, L) {
    let (is_greedy, front, back) = (explored.is(UNDECIDED), a.at_least(b), c.at_least(d));
    let is_back = is_greedy & L::flags(front.below(back)) | !(explored & 2).is(0);
    let (even, odd) = (L::select(L::mask(is_back), c, a), L::select(L::mask(is_back), d, b));
    if (is_greedy & L::flags(front.equals(back) | even.equals(odd))).any() {
        let action = U32Lanes::select(is_greedy, drawn_among_ties([a, b, c, d], *word), explored);
        let (is_front, is_even) = (L::mask((action & 2).is(0)), L::mask((action & 1).is(0)));
        return (row.plus(action), L::select(is_even, L::select(is_front, a, c), L::select(is_front, b, d)));
    }
    let is_odd = is_greedy & L::flags(even.below(odd)) | !(explored & 1).is(0);
    (row.plus_where(is_back, 2).plus_where(is_odd, 1), L::select(L::mask(is_odd), odd, even))
}

/// [`exploit`] in a short row.
#[inline(always)]
fn drawn_among_ties<L: Lanes>([a, b, c, d]: [L; ROW], word: U32Lanes<L::Isa>) -> U32Lanes<L::Isa> {
    let best = a.at_least(b).at_least(c.at_least(d));
    // The ties up to each action. The drawn one is the first at which they pass its number.
    let to_a = word.constant(0).plus_where(L::flags(a.equals(best)), 1);
    let to_b = to_a.plus_where(L::flags(b.equals(best)), 1);
    let to_c = to_b.plus_where(L::flags(c.equals(best)), 1);
    let drawn = any_of_few(word, to_c.plus_where(L::flags(d.equals(best)), 1));
    let before_d = word.constant(3).plus_where(drawn.is_less(to_c), u32::MAX);
    before_d.plus_where(drawn.is_less(to_b), u32::MAX).plus_where(drawn.is_less(to_a), u32::MAX)
}
