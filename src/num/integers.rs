//! Whole numbers of 32 bits, alone or one for each lane of a register.

use std::ops::{BitAnd, BitOr, BitXor, Shl, Shr};

use fearless_simd::prelude::*;

use super::Mask;
use super::simd::PackMask;

/// A `u32`, or one for each lane. Its arithmetic wraps.
pub(crate) trait Integer:
    Copy + BitOr<Output = Self> + BitXor<Output = Self> + Shl<u32, Output = Self> + Shr<u32, Output = Self>
{
    /// The result of a comparison.
    type Flags: Mask;

    /// `n` in every lane.
    fn constant(self, n: u32) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// The upper half of the 64-bit product.
    fn times_high(self, other: Self) -> Self;
    fn below(self, other: Self) -> Self::Flags;
    fn equals(self, other: Self) -> Self::Flags;
    fn select(flags: Self::Flags, yes: Self, no: Self) -> Self;

    #[inline(always)]
    fn is(self, n: u32) -> Self::Flags {
        self.equals(self.constant(n))
    }

    #[inline(always)]
    fn rotated(self, left: u32) -> Self {
        (self << left) | (self >> (32 - left))
    }
}

impl Integer for u32 {
    type Flags = bool;

    #[inline(always)]
    fn below(self, other: Self) -> bool {
        self < other
    }
    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self == other
    }
    #[inline(always)]
    fn select(flags: bool, yes: Self, no: Self) -> Self {
        if flags { yes } else { no }
    }
    #[inline(always)]
    fn constant(self, n: u32) -> Self {
        n
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
    #[inline(always)]
    fn times_high(self, other: Self) -> Self {
        ((u64::from(self) * u64::from(other)) >> 32) as u32
    }
}

/// A register of them.
#[derive(Clone, Copy)]
pub(crate) struct U32Lanes<S: Simd>(pub(super) S::u32s);

/// The result of comparing [`U32Lanes`].
pub(crate) type Flags<S> = PackMask<S, <S as Simd>::mask32s, 1>;

impl<S: Simd> Integer for U32Lanes<S> {
    type Flags = Flags<S>;

    #[inline(always)]
    fn below(self, other: Self) -> Flags<S> {
        PackMask(self.isa(), [self.0.simd_lt(other.0)])
    }
    #[inline(always)]
    fn equals(self, other: Self) -> Flags<S> {
        PackMask(self.isa(), [self.0.simd_eq(other.0)])
    }
    #[inline(always)]
    fn select(flags: Flags<S>, yes: Self, no: Self) -> Self {
        Self(flags.1[0].select(yes.0, no.0))
    }
    #[inline(always)]
    fn constant(self, n: u32) -> Self {
        Self::splat(self.isa(), n)
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }
    #[inline(always)]
    fn times_high(self, other: Self) -> Self {
        let (front, back) = self.0.widening_mul(other.0);
        Self((front >> 32).narrow(back >> 32))
    }
}

macro_rules! operators {
    ($($name:ident<$other:ty> $op:ident $(.$field:tt)?),*) => {
        $(impl<S: Simd> $name<$other> for U32Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, other: $other) -> Self {
                Self(self.0.$op(other$(.$field)?))
            }
        })*
    };
}

operators!(BitOr<Self> bitor.0, BitXor<Self> bitxor.0, BitAnd<u32> bitand, Shl<u32> shl, Shr<u32> shr);

impl<S: Simd> U32Lanes<S> {
    pub const LANES: usize = S::u32s::LEN;

    #[inline(always)]
    pub fn isa(self) -> S {
        self.0.token()
    }
    #[inline(always)]
    pub fn splat(isa: S, n: u32) -> Self {
        Self(S::u32s::splat(isa, n))
    }
    /// Each lane's own number.
    #[inline(always)]
    pub fn counting(isa: S) -> Self {
        Self::load(isa, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
    }
    #[inline(always)]
    pub fn load(isa: S, from: &[u32]) -> Self {
        Self(S::u32s::from_slice(isa, &from[..Self::LANES]))
    }
    #[inline(always)]
    pub fn store(self, to: &mut [u32]) {
        self.0.store_slice(&mut to[..Self::LANES]);
    }
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u32 {
        self.0[lane]
    }
    #[inline(always)]
    pub fn set_lane(&mut self, lane: usize, n: u32) {
        self.0[lane] = n;
    }
    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
    #[inline(always)]
    pub fn at_most(self, n: u32) -> Self {
        Self(self.0.min(n))
    }
    #[inline(always)]
    pub fn largest(self) -> u32 {
        self.0.reduce_max()
    }
    /// [`below`](Integer::below) for numbers under 2³¹, which AVX2 compares in one instruction.
    #[inline(always)]
    pub fn is_less(self, other: Self) -> Flags<S> {
        PackMask(self.isa(), [self.0.cast_signed().simd_lt(other.0.cast_signed())])
    }
    /// Adds `n` in the lanes of `flags`.
    #[inline(always)]
    pub fn plus_where(self, flags: Flags<S>, n: u32) -> Self {
        Self::select(flags, self.plus(self.constant(n)), self)
    }
}
