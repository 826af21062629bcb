//! Vectors of floats that have the lanes of a register of [`U32Lanes`], and so can be steered by whole numbers.

use fearless_simd::prelude::*;

use super::simd::{Pack, PackMask};
use super::{Flags, Float, Real, U32Lanes};

/// One register of `f32`, or two of `f64`.
pub(crate) trait Lanes: Real<Isa: Simd> {
    fn flags(mask: Self::Mask) -> Flags<Self::Isa>;
    fn mask(flags: Flags<Self::Isa>) -> Self::Mask;
    /// The lowest 32 bits of each lane.
    fn low_words(self) -> U32Lanes<Self::Isa>;
    /// The floats with these bits. An `f32` has no `high` ones.
    fn from_words(low: U32Lanes<Self::Isa>, high: U32Lanes<Self::Isa>) -> Self;
    /// The four columns of the rows `row(0)`, `row(1)` and so on. Loading rows and transposing them takes fewer cycles
    /// than a single gather instruction on most processors.
    fn columns(isa: Self::Isa, row: impl FnMut(usize) -> [Self::Float; 4]) -> [Self; 4];
}

pub(crate) type Singles<S> = Pack<S, <S as Simd>::f32s, 1>;
pub(crate) type Doubles<S> = Pack<S, <S as Simd>::f64s, 2>;

impl<S: Simd> Lanes for Singles<S> {
    #[inline(always)]
    fn flags(mask: Self::Mask) -> Flags<S> {
        mask
    }
    #[inline(always)]
    fn mask(flags: Flags<S>) -> Self::Mask {
        flags
    }
    #[inline(always)]
    fn low_words(self) -> U32Lanes<S> {
        U32Lanes(self.1[0].to_bits())
    }
    #[inline(always)]
    fn from_words(low: U32Lanes<S>, _: U32Lanes<S>) -> Self {
        Self(low.isa(), [low.0.bitcast()])
    }
    #[inline(always)]
    fn columns(isa: S, mut row: impl FnMut(usize) -> [f32; 4]) -> [Self; 4] {
        let [a, b, c, d] = transposed::<S, S::f32s>(isa, 0, &mut row);
        [Self(isa, [a]), Self(isa, [b]), Self(isa, [c]), Self(isa, [d])]
    }
}

impl<S: Simd> Lanes for Doubles<S> {
    #[inline(always)]
    fn flags(PackMask(isa, [front, back]): Self::Mask) -> Flags<S> {
        PackMask(isa, [front.narrow(back)])
    }
    #[inline(always)]
    fn mask(PackMask(isa, [flags]): Flags<S>) -> Self::Mask {
        let (front, back) = flags.widen();
        PackMask(isa, [front, back])
    }
    #[inline(always)]
    fn low_words(self) -> U32Lanes<S> {
        U32Lanes(self.1[0].bitcast::<S::u32s>().unzip_low(self.1[1].bitcast::<S::u32s>()))
    }
    #[inline(always)]
    fn from_words(low: U32Lanes<S>, high: U32Lanes<S>) -> Self {
        let (front, back) = low.0.interleave(high.0);
        Self(low.isa(), [front.bitcast(), back.bitcast()])
    }
    #[inline(always)]
    fn columns(isa: S, mut row: impl FnMut(usize) -> [f64; 4]) -> [Self; 4] {
        let [a, b, c, d] = transposed::<S, S::f64s>(isa, 0, &mut row);
        let [e, f, g, h] = transposed::<S, S::f64s>(isa, S::f64s::LEN, &mut row);
        [Self(isa, [a, e]), Self(isa, [b, f]), Self(isa, [c, g]), Self(isa, [d, h])]
    }
}

/// [`Lanes::columns`] for one register, from the row `first` on.
#[inline(always)]
fn transposed<S: Simd, V: SimdFloat<S, Element: Float>>(
    isa: S,
    first: usize,
    row: &mut impl FnMut(usize) -> [V::Element; 4],
) -> [V; 4] {
    // A row of `f32` is one 128-bit block, and shuffles within blocks are the cheap ones. They need the rows dealt out
    // to the four registers in turn.
    let in_blocks = size_of::<V::Element>() == 4;
    let mut rows = [[V::Element::default(); 4]; 16];
    // Written out, so that the compiler keeps the rows in registers.
    macro_rules! load {
        ($($lane:literal)*) => {
            $(if $lane < V::LEN {
                rows[if in_blocks { $lane % 4 * (V::LEN / 4) + $lane / 4 } else { $lane }] = row(first + $lane);
            })*
        };
    }
    load!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    let (flat, len) = (rows.as_flattened(), V::LEN);
    let front = unzip(V::from_slice(isa, &flat[..len]), V::from_slice(isa, &flat[len..2 * len]), in_blocks);
    let back =
        unzip(V::from_slice(isa, &flat[2 * len..3 * len]), V::from_slice(isa, &flat[3 * len..4 * len]), in_blocks);
    let (even, odd) = (unzip(front.0, back.0, in_blocks), unzip(front.1, back.1, in_blocks));
    [even.0, odd.0, even.1, odd.1]
}

/// The even elements of `a` then `b`, and the odd ones: over the whole register, or within each block of four `f32`.
#[inline(always)]
fn unzip<S: Simd, V: SimdFloat<S>>(a: V, b: V, in_blocks: bool) -> (V, V) {
    #[cfg(target_arch = "x86_64")]
    if in_blocks {
        use std::arch::x86_64::{_mm256_shuffle_ps, _mm512_shuffle_ps};
        use std::mem::transmute_copy as cast;
        macro_rules! shuffled {
            ($shuffle:ident) => {
                // SAFETY: `V` is a native register of this size, so its token vouches for the instruction.
                return unsafe {
                    (cast(&$shuffle::<0x88>(cast(&a), cast(&b))), cast(&$shuffle::<0xDD>(cast(&a), cast(&b))))
                }
            };
        }
        match size_of::<V>() {
            64 => shuffled!(_mm512_shuffle_ps),
            32 => shuffled!(_mm256_shuffle_ps),
            _ => {}
        }
    }
    debug_assert!(!in_blocks || V::LEN == 4);
    a.deinterleave(b)
}
