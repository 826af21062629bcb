//! ε-greedy action selection.

use super::model::ROW;
use crate::criterion::hedged;
use crate::num::{Float, Real, random};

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

/// With the chance `explore_below`/2³¹ any of the `actions`, else [`GREEDY`].
#[inline(always)]
pub(crate) fn explore(word: u32, explore_below: u32, actions: u32) -> i32 {
    let spread = word.wrapping_mul(SPREAD);
    let any = if actions as usize <= ROW { ((spread >> 2) * actions) >> 30 } else { random::below(spread, actions) };
    if word >> 1 < explore_below { any as i32 } else { GREEDY }
}

/// The action in `row`: the one `explored`, unless that is [`GREEDY`].
#[inline(always)]
pub(super) fn take_alone<T: Float>(row: &[T], explored: i32) -> u32 {
    std::hint::select_unpredictable(explored == GREEDY, best(row).1, explored as u32)
}

/// For a row given as its `columns`: the action taken, which is `explored` unless that is [`GREEDY`], and its Q.
#[inline(always)]
pub(super) fn take<R: Real>([a, b, c, d]: [R; ROW], explored: R) -> (R, R) {
    let [zero, one, two, three] = [a.constant(0.0), a.constant(1.0), a.constant(2.0), a.constant(3.0)];
    let (front, back) = (a.at_least(b), c.at_least(d));
    let greedy = R::select(front.below(back), R::select(c.below(d), three, two), R::select(a.below(b), one, zero));
    let tried =
        R::select(explored.below(two), R::select(explored.below(one), a, b), R::select(explored.below(three), c, d));
    let is_greedy = explored.below(zero);
    (R::select(is_greedy, greedy, explored), R::select(is_greedy, front.at_least(back), tried))
}
