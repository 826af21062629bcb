//! [`Real`] over SIMD registers.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

use super::{Float, Mask, Real};

/// `K` registers `V` of the instruction set `S`, used as one vector. The formulas are long chains of dependent
/// operations, and each chain fills the time that the others spend waiting.
#[derive(Clone, Copy)]
pub(crate) struct Pack<S, V, const K: usize>(S, [V; K]);

#[derive(Clone, Copy)]
pub(crate) struct PackMask<S, M, const K: usize>(S, [M; K]);

/// The array of `$register` for each `$k`. `array::from_fn` would not be inlined into code with SIMD enabled.
macro_rules! each {
    ($k:ident => $register:expr) => {{
        let $k = 0;
        let mut registers = [$register; K];
        for $k in 1..K {
            registers[$k] = $register;
        }
        registers
    }};
}

macro_rules! operators {
    ($pack:ident of $register:ident: $($binary:ident $op:ident),*; $unary:ident $unary_op:ident) => {
        $(impl<S: Simd, V: $register<S>, const K: usize> $binary for $pack<S, V, K> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, other: Self) -> Self {
                Self(self.0, each!(k => self.1[k].$op(other.1[k])))
            }
        })*
        impl<S: Simd, V: $register<S>, const K: usize> $unary for $pack<S, V, K> {
            type Output = Self;
            #[inline(always)]
            fn $unary_op(self) -> Self {
                Self(self.0, each!(k => self.1[k].$unary_op()))
            }
        }
    };
}

operators!(Pack of SimdFloat: Add add, Sub sub, Mul mul, Div div; Neg neg);
operators!(PackMask of SimdMask: BitAnd bitand, BitOr bitor; Not not);

impl<S: Simd, M: SimdMask<S>, const K: usize> Mask for PackMask<S, M, K> {
    #[inline(always)]
    fn bits(self) -> u64 {
        let mut bits = 0;
        for k in 0..K {
            bits |= self.1[k].to_bitmask() << (k * M::LEN);
        }
        bits
    }
    #[inline(always)]
    fn any(self) -> bool {
        let mut any = self.1[0];
        for k in 1..K {
            any |= self.1[k];
        }
        any.any_true()
    }
}

impl<S: Simd, V: SimdFloat<S, Element: Float>, const K: usize> Real for Pack<S, V, K> {
    type Float = V::Element;
    type Mask = PackMask<S, V::Mask, K>;
    type Isa = S;
    const LANES: usize = K * V::LEN;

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
        Self(isa, [V::splat(isa, x); K])
    }
    #[inline(always)]
    fn load(isa: S, from: &[V::Element]) -> Self {
        Self(isa, each!(k => V::from_slice(isa, &from[k * V::LEN..][..V::LEN])))
    }
    #[inline(always)]
    fn store(self, to: &mut [V::Element]) {
        for k in 0..K {
            self.1[k].store_slice(&mut to[k * V::LEN..][..V::LEN]);
        }
    }
    #[inline(always)]
    fn columns(isa: S, mut row: impl FnMut(usize) -> [V::Element; 4]) -> [Self; 4] {
        let parts = each!(k => transposed::<S, V>(isa, k * V::LEN, &mut row));
        [
            Self(isa, each!(k => parts[k][0])),
            Self(isa, each!(k => parts[k][1])),
            Self(isa, each!(k => parts[k][2])),
            Self(isa, each!(k => parts[k][3])),
        ]
    }
    #[inline(always)]
    fn low_words<const N: usize>(self) -> [u32; N] {
        let (mut words, length) = ([0; N], S::u32s::LEN);
        for (part, words) in words.chunks_exact_mut(length).enumerate() {
            if V::LEN == length {
                words.copy_from_slice(bytemuck::cast_slice(self.1[part].as_slice()));
            } else {
                let front = S::u32s::from_slice(self.0, bytemuck::cast_slice(self.1[2 * part].as_slice()));
                let back = S::u32s::from_slice(self.0, bytemuck::cast_slice(self.1[2 * part + 1].as_slice()));
                front.unzip_low(back).store_slice(words);
            }
        }
        words
    }
    #[inline(always)]
    fn lane(&self, lane: usize) -> V::Element {
        self.1[lane / V::LEN][lane % V::LEN]
    }
    #[inline(always)]
    fn set_lane(&mut self, lane: usize, x: V::Element) {
        self.1[lane / V::LEN][lane % V::LEN] = x;
    }
    #[inline(always)]
    fn fma(self, factor: Self, term: Self) -> Self {
        Self(self.0, each!(k => self.1[k].mul_add_precise(factor.1[k], term.1[k])))
    }
    #[inline(always)]
    fn magnitude(self) -> Self {
        Self(self.0, each!(k => self.1[k].abs()))
    }
    #[inline(always)]
    fn root(self) -> Self {
        Self(self.0, each!(k => self.1[k].sqrt()))
    }
    #[inline(always)]
    fn total(self) -> V::Element {
        let mut sum = self.1[0];
        for k in 1..K {
            sum += self.1[k];
        }
        sum.reduce_sum()
    }
    #[inline(always)]
    fn add_neighbours(self, other: Self) -> Self {
        let all = [self.1, other.1];
        let all = all.as_flattened();
        Self(self.0, each!(k => all[2 * k].unzip_low(all[2 * k + 1]) + all[2 * k].unzip_high(all[2 * k + 1])))
    }
    #[inline(always)]
    fn below(self, other: Self) -> Self::Mask {
        PackMask(self.0, each!(k => self.1[k].simd_lt(other.1[k])))
    }
    #[inline(always)]
    fn equals(self, other: Self) -> Self::Mask {
        PackMask(self.0, each!(k => self.1[k].simd_eq(other.1[k])))
    }
    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(mask.0, each!(k => mask.1[k].select(yes.1[k], no.1[k])))
    }
    #[inline(always)]
    fn at_least(self, other: Self) -> Self {
        // x86's own instruction has this very meaning, with its operands swapped.
        if cfg!(target_arch = "x86_64") {
            return Self(self.0, each!(k => other.1[k].max(self.1[k])));
        }
        Self::select(self.below(other), other, self)
    }
    #[inline(always)]
    fn at_most(self, other: Self) -> Self {
        if cfg!(target_arch = "x86_64") {
            return Self(self.0, each!(k => other.1[k].min(self.1[k])));
        }
        Self::select(other.below(self), other, self)
    }
    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(self.0, each!(k => V::from_bits(self.1[k].to_bits() << V::Element::FRACTION_BITS)))
    }
    #[inline(always)]
    fn split_octave(self) -> (Self, Self) {
        let shift = V::Element::FRACTION_BITS;
        let (one, lowest) = (self.constant(1.0).1[0].to_bits(), self.constant(FRAC_1_SQRT_2).1[0].to_bits());
        let biased = each!(k => (self.1[k].to_bits() + (one - lowest)) >> shift);
        let mantissa = each!(k => V::from_bits(self.1[k].to_bits() + one - (biased[k] << shift)));
        // AVX2 cannot convert 64-bit integers, so they are counted up from `ONES`.
        let ones = self.constant(V::Element::ONES).1[0].to_bits();
        let counted = Self(self.0, each!(k => V::from_bits(biased[k] | ones)));
        (counted - self.constant(V::Element::ONES + V::Element::EXPONENT_BIAS), Self(self.0, mantissa))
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
