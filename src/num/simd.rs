//! [`Real`] over SIMD registers.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

use super::{Float, Mask, Real};

/// Two registers `V` of the instruction set `S`, used as one vector. The formulas are long chains of dependent
/// operations, and a second chain fills the time that the first spends waiting.
#[derive(Clone, Copy)]
pub(crate) struct Pack<S, V>(S, V, V);

#[derive(Clone, Copy)]
pub(crate) struct PackMask<S, M>(S, M, M);

macro_rules! operators {
    ($pack:ident of $register:ident: $($binary:ident $op:ident),*; $unary:ident $unary_op:ident) => {
        $(impl<S: Simd, V: $register<S>> $binary for $pack<S, V> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, other: Self) -> Self {
                Self(self.0, self.1.$op(other.1), self.2.$op(other.2))
            }
        })*
        impl<S: Simd, V: $register<S>> $unary for $pack<S, V> {
            type Output = Self;
            #[inline(always)]
            fn $unary_op(self) -> Self {
                Self(self.0, self.1.$unary_op(), self.2.$unary_op())
            }
        }
    };
}

operators!(Pack of SimdFloat: Add add, Sub sub, Mul mul, Div div; Neg neg);
operators!(PackMask of SimdMask: BitAnd bitand, BitOr bitor; Not not);

impl<S: Simd, M: SimdMask<S>> Mask for PackMask<S, M> {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.1.to_bitmask() | self.2.to_bitmask() << M::LEN
    }
    #[inline(always)]
    fn any(self) -> bool {
        (self.1 | self.2).any_true()
    }
}

/// [`Real::columns`] for one register, from the row `first` on.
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
    let back = unzip(V::from_slice(isa, &flat[2 * len..3 * len]), V::from_slice(isa, &flat[3 * len..4 * len]), in_blocks);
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
                return unsafe { (cast(&$shuffle::<0x88>(cast(&a), cast(&b))), cast(&$shuffle::<0xDD>(cast(&a), cast(&b)))) }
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

impl<S: Simd, V: SimdFloat<S, Element: Float>> Real for Pack<S, V> {
    type Float = V::Element;
    type Mask = PackMask<S, V::Mask>;
    type Isa = S;
    const LANES: usize = 2 * V::LEN;

    #[inline(always)]
    fn accelerated<O>(isa: S, work: impl FnOnce() -> O) -> O {
        isa.vectorize(work)
    }
    #[inline(always)]
    fn isa(self) -> S {
        self.0
    }
    #[inline(always)]
    fn splat(isa: S, x: V::Element) -> Self {
        let register = V::splat(isa, x);
        Self(isa, register, register)
    }
    #[inline(always)]
    fn load(isa: S, from: &[V::Element]) -> Self {
        Self(isa, V::from_slice(isa, &from[..V::LEN]), V::from_slice(isa, &from[V::LEN..Self::LANES]))
    }
    #[inline(always)]
    fn store(self, to: &mut [V::Element]) {
        self.1.store_slice(&mut to[..V::LEN]);
        self.2.store_slice(&mut to[V::LEN..Self::LANES]);
    }
    #[inline(always)]
    fn columns(isa: S, mut row: impl FnMut(usize) -> [V::Element; 4]) -> [Self; 4] {
        let (low, high) = (transposed::<S, V>(isa, 0, &mut row), transposed::<S, V>(isa, V::LEN, &mut row));
        [Self(isa, low[0], high[0]), Self(isa, low[1], high[1]), Self(isa, low[2], high[2]), Self(isa, low[3], high[3])]
    }
    #[inline(always)]
    fn lane(&self, lane: usize) -> V::Element {
        (if lane < V::LEN { &self.1 } else { &self.2 })[lane % V::LEN]
    }
    #[inline(always)]
    fn set_lane(&mut self, lane: usize, x: V::Element) {
        (if lane < V::LEN { &mut self.1 } else { &mut self.2 })[lane % V::LEN] = x;
    }
    #[inline(always)]
    fn fma(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.1.mul_add_precise(factor.1, term.1), self.2.mul_add_precise(factor.2, term.2))
    }
    #[inline(always)]
    fn magnitude(self) -> Self {
        Self(self.0, self.1.abs(), self.2.abs())
    }
    #[inline(always)]
    fn below(self, other: Self) -> Self::Mask {
        PackMask(self.0, self.1.simd_lt(other.1), self.2.simd_lt(other.2))
    }
    #[inline(always)]
    fn equals(self, other: Self) -> Self::Mask {
        PackMask(self.0, self.1.simd_eq(other.1), self.2.simd_eq(other.2))
    }
    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(mask.0, mask.1.select(yes.1, no.1), mask.2.select(yes.2, no.2))
    }
    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        let shift = V::Element::FRACTION_BITS;
        Self(self.0, V::from_bits(self.1.to_bits() << shift), V::from_bits(self.2.to_bits() << shift))
    }
    #[inline(always)]
    fn split_octave(self) -> (Self, Self) {
        let shift = V::Element::FRACTION_BITS;
        let (one, lowest) = (self.constant(1.0).1.to_bits(), self.constant(FRAC_1_SQRT_2).1.to_bits());
        let bits = (self.1.to_bits(), self.2.to_bits());
        let biased = ((bits.0 + (one - lowest)) >> shift, (bits.1 + (one - lowest)) >> shift);
        let mantissa = (bits.0 + one - (biased.0 << shift), bits.1 + one - (biased.1 << shift));
        // AVX2 cannot convert 64-bit integers, so they are counted up from `ONES`.
        let ones = self.constant(V::Element::ONES).1.to_bits();
        let counted = Self(self.0, V::from_bits(biased.0 | ones), V::from_bits(biased.1 | ones));
        (
            counted - self.constant(V::Element::ONES + V::Element::EXPONENT_BIAS),
            Self(self.0, V::from_bits(mantissa.0), V::from_bits(mantissa.1)),
        )
    }
}
