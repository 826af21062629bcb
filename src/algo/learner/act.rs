//! ε-greedy action selection.

use crate::num::{Float, random};

/// The largest Q of a row, and the first action that has it.
#[inline(always)]
pub(super) fn best<T: Float>(row: &[T]) -> (T, u32) {
    let (mut best, mut action) = (row[0], 0);
    for (other, &q) in row.iter().enumerate().skip(1) {
        (best, action) = if q > best { (q, other as u32) } else { (best, action) };
    }
    (best, action)
}

/// With the chance `explore_below`/2³¹ any of the `actions`, else the `greedy` one.
#[inline(always)]
pub(super) fn choose(word: u32, explore_below: u32, greedy: u32, actions: u32) -> u32 {
    // The words that explore are the small ones. Multiplying by 2³²/φ spreads them evenly over all words.
    let any = random::below(word.wrapping_mul(0x9E37_79B9), actions);
    if word >> 1 < explore_below { any } else { greedy }
}
