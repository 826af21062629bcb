//! A run's random stream: xoshiro128++ (Blackman and Vigna, 2019), whose 32-bit steps vectorise.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::Integer;

/// The first state of the stream of `seed`.
pub(crate) fn seeded(seed: u64) -> [u32; 4] {
    // A named generator, so `rand` promises the same words in every release.
    let mut source = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (low, high) = (source.next_u64(), source.next_u64());
    [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]
}

#[inline(always)]
pub(crate) fn next_word<W: Integer>([a, b, c, d]: &mut [W; 4]) -> W {
    let (word, shifted) = (a.plus(*d).rotated(7).plus(*a), *b << 9);
    (*c, *d) = (*c ^ *a, *d ^ *b);
    (*a, *b) = (*a ^ *d, *b ^ *c);
    (*c, *d) = (*c ^ shifted, d.rotated(11));
    word
}

/// Maps a uniform word to `0..count`.
#[inline(always)]
pub(crate) fn below<W: Integer>(word: W, count: W) -> W {
    word.times_high(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_library_word_for_word() {
        for seed in [0, 1, u64::MAX] {
            let mut state = seeded(seed);
            let bytes: Vec<u8> = state.iter().flat_map(|word| word.to_le_bytes()).collect();
            let mut library = rand::rngs::Xoshiro128PlusPlus::from_seed(bytes.try_into().unwrap());
            assert!((0..1000).all(|_| next_word(&mut state) == library.next_u32()));
        }
    }
}
