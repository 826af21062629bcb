//! [`Real`] over SIMD registers.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

use super::{Float, Mask, Real};

/// `K` registers `V` of the instruction set `S`, used as one vector. The formulas are long chains of dependent
/// operations, and each chain fills the time that the others spend waiting.
#[derive(Clone, Copy)]
pub(crate) struct Pack<S, V, const K: usize>(pub(super) S, pub(super) [V; K]);

#[derive(Clone, Copy)]
pub(crate) struct PackMask<S, M, const K: usize>(pub(super) S, pub(super) [M; K]);

/// The array of `$register` for each `$k`. `array::from_fn` would not be inlined into code with SIMD enabled.
macro_rules! each {
    ($k:ident => $register:expr) => {{
        let $k = 0;
        let mut registers = [$register; K];
        unrolled!($k in 1..K => registers[$k] = $register);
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
        unrolled!(k in 0..K => bits |= self.1[k].to_bitmask() << (k * M::LEN));
        bits
    }
    #[inline(always)]
    fn any(self) -> bool {
        let mut any = self.1[0];
        unrolled!(k in 1..K => any |= self.1[k]);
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
        isa.vectorize(
            #[inline(always)]
            || {
                // This makes the compiler align the frame. Otherwise the vectors that it spills straddle cache lines, and
                // on a thread whose frame happens to span two pages, a loop is much slower.
                let mut line = std::mem::MaybeUninit::<super::aligned::CacheLine>::uninit();
                std::hint::black_box(&mut line);
                work()
            },
        )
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
        unrolled!(k in 0..K => self.1[k].store_slice(&mut to[k * V::LEN..][..V::LEN]));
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
        unrolled!(k in 1..K => sum += self.1[k]);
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
