//! A run's random stream: xoshiro128++ (Blackman and Vigna, 2019), whose 32-bit steps vectorise.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// The first state of the stream of `seed`.
pub(crate) fn seeded(seed: u64) -> [u32; 4] {
    // A named generator, so `rand` promises the same words in every release.
    let mut source = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (low, high) = (source.next_u64(), source.next_u64());
    [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]
}

#[inline(always)]
pub(crate) fn next_word([a, b, c, d]: &mut [u32; 4]) -> u32 {
    let word = a.wrapping_add(*d).rotate_left(7).wrapping_add(*a);
    let shifted = *b << 9;
    *c ^= *a;
    *d ^= *b;
    *b ^= *c;
    *a ^= *d;
    *c ^= shifted;
    *d = d.rotate_left(11);
    word
}

/// Maps a uniform word to `0..count`.
#[inline(always)]
pub(crate) fn below(word: u32, count: u32) -> u32 {
    ((u64::from(word) * u64::from(count)) >> 32) as u32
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
