//! [`Real`], the arithmetic that every formula is written in, and its scalar forms.

use std::fmt::Debug;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// The result of a comparison, lane by lane.
pub(crate) trait Mask:
    Copy + Send + Sync + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    /// Lane `i` as bit `i`.
    fn bits(self) -> u64;

    #[inline(always)]
    fn any(self) -> bool {
        self.bits() != 0
    }

    /// The lanes where it holds.
    #[inline(always)]
    fn lanes(self) -> impl Iterator<Item = usize> {
        set_bits(self.bits())
    }
}

/// The positions of the set bits.
#[inline(always)]
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// One number for each of `LANES` independent runs.
pub(crate) trait Real:
    Copy
    + Send
    + Sync
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Float: Float;
    type Mask: Mask;
    /// Proof that the processor has the instructions that this type needs.
    type Isa: Copy + Send + Sync;
    const LANES: usize;

    /// Runs `work` with those instructions enabled. Only what is inlined into it gets them, which is why the formulas
    /// are all `#[inline(always)]`.
    fn accelerated<O>(isa: Self::Isa, work: impl FnOnce() -> O) -> O;
    fn isa(self) -> Self::Isa;
    fn splat(isa: Self::Isa, x: Self::Float) -> Self;
    fn load(isa: Self::Isa, from: &[Self::Float]) -> Self;
    fn store(self, to: &mut [Self::Float]);
    fn lane(&self, lane: usize) -> Self::Float;
    fn set_lane(&mut self, lane: usize, x: Self::Float);

    /// `self * factor + term`, rounded once.
    fn fma(self, factor: Self, term: Self) -> Self;
    fn magnitude(self) -> Self;
    fn root(self) -> Self;
    /// The sum of the lanes. This and the next depend on the width, and only the networks use them.
    fn total(self) -> Self::Float;
    /// The sums of lanes 0 and 1, 2 and 3 and so on, through `self` and then `other`.
    fn add_neighbours(self, other: Self) -> Self;
    fn below(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// Shifts the lowest bits into the exponent field: the number whose bits end in `k + bias` becomes 2ᵏ.
    fn shift_into_exponent(self) -> Self;
    /// Splits a positive normal number into `(k, m)`, with `self = 2ᵏ·m` and `m` in `[√½, √2)`.
    fn split_octave(self) -> (Self, Self);

    /// The lanes of `part(0)`, then those of `part(1)`, and so on.
    #[inline(always)]
    fn joined<Part: Real<Float = Self::Float>>(isa: Self::Isa, part: impl Fn(usize) -> Part) -> Self {
        let mut lanes = [Self::Float::default(); 64];
        unrolled!(index in 0..(Self::LANES / Part::LANES) => part(index).store(&mut lanes[index * Part::LANES..]));
        Self::load(isa, &lanes)
    }

    /// What [`joined`](Self::joined) had as `part(index)`.
    #[inline(always)]
    fn part<Part: Real<Float = Self::Float, Isa = Self::Isa>>(self, index: usize) -> Part {
        let mut lanes = [Self::Float::default(); 64];
        self.store(&mut lanes);
        Part::load(self.isa(), &lanes[index * Part::LANES..])
    }

    /// `x` in every lane.
    #[inline(always)]
    fn constant(self, x: f64) -> Self {
        Self::splat(self.isa(), Self::Float::from_f64(x))
    }

    /// The larger of the two, and `self` if they are unordered: unlike `max`, the same on every processor.
    #[inline(always)]
    fn at_least(self, other: Self) -> Self {
        Self::select(self.below(other), other, self)
    }

    /// The smaller of the two, and `self` if they are unordered.
    #[inline(always)]
    fn at_most(self, other: Self) -> Self {
        Self::select(other.below(self), other, self)
    }

    #[inline(always)]
    fn finite(self) -> Self::Mask {
        self.magnitude().below(self.constant(f64::INFINITY))
    }
}

/// `f32` or `f64`: a [`Real`] of one lane. The constants are also the source of those in `kernels/generated.cuh`.
pub(crate) trait Float:
    Real<Float = Self, Mask = bool, Isa = ()> + PartialOrd + Debug + Default + bytemuck::Pod + Into<f64>
{
    /// As in the names of kernels.
    const NAME: &str;
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: f64;
    /// Half the gap between 1 and the next number: the largest relative error of one rounding.
    const ROUNDING: f64 = 1.0 / (2u64 << Self::FRACTION_BITS) as f64;
    /// From here to twice this, the lowest bits count in ones.
    const ONES: f64 = (1u64 << Self::FRACTION_BITS) as f64;
    const SMALLEST_NORMAL: f64;
    /// Within ± this, e^x is a normal number with room to spare.
    const EXP_SAFE: f64;
    /// Beyond ± this, e^x is 0 or infinite.
    const EXP_SATURATED: f64;
    /// What is left of ln 2 after rounding it to this type.
    const LN_2_REST: f64;
    /// P in expm1(r) = r + r²·P(r) for |r| ≤ ½ ln 2, constant term first. From `scripts/fit_polynomials.py`.
    const EXPM1: &[f64];
    /// P in log((1+s)/(1−s)) = 2s + s³·P(s²) for |s| ≤ 3 − 2√2. From the same script.
    const LOG: &[f64];

    fn from_f64(x: f64) -> Self;
    fn from_i32(n: i32) -> Self;
    fn from_low_bits(bits: u32) -> Self;
    fn low_bits(self) -> u32;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Float for f64 {
    const NAME: &str = "f64";
    const FRACTION_BITS: u32 = 52;
    const EXPONENT_BIAS: f64 = 1023.0;
    const SMALLEST_NORMAL: f64 = f64::MIN_POSITIVE;
    const EXP_SAFE: f64 = 700.0;
    const EXP_SATURATED: f64 = 750.0;
    const LN_2_REST: f64 = 2.3190468138462996e-17;
    const EXPM1: &[f64] = &[
        0.5000000000000001,
        0.16666666666666669,
        0.041666666666624164,
        0.008333333333330065,
        0.0013888888917196719,
        0.00019841269863040545,
        2.4801521322368692e-05,
        2.7557268480310024e-06,
        2.7620075879983367e-07,
        2.5100375832561234e-08,
    ];
    const LOG: &[f64] = &[
        0.666666666666667,
        0.39999999999899505,
        0.28571428625975487,
        0.2222221113479508,
        0.18182889125261723,
        0.15331721600556042,
        0.14616449685043406,
    ];

    #[inline(always)]
    fn from_f64(x: f64) -> Self {
        x
    }
    #[inline(always)]
    fn from_i32(n: i32) -> Self {
        n.into()
    }
    fn from_low_bits(bits: u32) -> Self {
        Self::from_bits(bits.into())
    }
    fn low_bits(self) -> u32 {
        self.to_bits() as u32
    }
}

impl Float for f32 {
    const NAME: &str = "f32";
    const FRACTION_BITS: u32 = 23;
    const EXPONENT_BIAS: f64 = 127.0;
    const SMALLEST_NORMAL: f64 = f32::MIN_POSITIVE as f64;
    const EXP_SAFE: f64 = 80.0;
    const EXP_SATURATED: f64 = 105.0;
    const LN_2_REST: f64 = -1.9046542121259336e-09;
    const EXPM1: &[f64] =
        &[0.5, 0.16666577756404877, 0.041666556149721146, 0.008363173343241215, 0.0013926175888627768];
    const LOG: &[f64] = &[0.6666668653488159, 0.3998878002166748, 0.29579949378967285];

    #[inline(always)]
    fn from_f64(x: f64) -> Self {
        x as f32
    }
    #[inline(always)]
    fn from_i32(n: i32) -> Self {
        n as f32
    }
    fn from_low_bits(bits: u32) -> Self {
        Self::from_bits(bits)
    }
    fn low_bits(self) -> u32 {
        self.to_bits()
    }
}

impl Mask for bool {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.into()
    }
}

macro_rules! scalar_real {
    ($float:ident) => {
        impl Real for $float {
            type Float = Self;
            type Mask = bool;
            type Isa = ();
            const LANES: usize = 1;

            #[inline(always)]
            fn accelerated<O>((): (), work: impl FnOnce() -> O) -> O {
                // Baseline x86 has no fused multiply-add, and would call the C library for each one.
                #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
                if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
                    return fearless_simd::Simd::vectorize(avx2, work);
                }
                work()
            }
            #[inline(always)]
            fn isa(self) {}
            #[inline(always)]
            fn splat((): (), x: Self) -> Self {
                x
            }
            #[inline(always)]
            fn load((): (), from: &[Self]) -> Self {
                from[0]
            }
            #[inline(always)]
            fn store(self, to: &mut [Self]) {
                to[0] = self;
            }
            #[inline(always)]
            fn lane(&self, _: usize) -> Self {
                *self
            }
            #[inline(always)]
            fn set_lane(&mut self, _: usize, x: Self) {
                *self = x;
            }
            #[inline(always)]
            fn fma(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }
            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }
            #[inline(always)]
            fn total(self) -> Self {
                self
            }
            #[inline(always)]
            fn add_neighbours(self, other: Self) -> Self {
                self + other
            }
            #[inline(always)]
            fn below(self, other: Self) -> bool {
                self < other
            }
            #[inline(always)]
            fn equals(self, other: Self) -> bool {
                self == other
            }
            #[inline(always)]
            fn select(mask: bool, yes: Self, no: Self) -> Self {
                if mask { yes } else { no }
            }
            #[inline(always)]
            fn shift_into_exponent(self) -> Self {
                Self::from_bits(self.to_bits() << Self::FRACTION_BITS)
            }
            #[inline(always)]
            fn split_octave(self) -> (Self, Self) {
                let (one, lowest) = (Self::to_bits(1.0), std::$float::consts::FRAC_1_SQRT_2.to_bits());
                let biased = self.to_bits().wrapping_add(one - lowest) >> Self::FRACTION_BITS;
                let mantissa = self.to_bits().wrapping_add(one).wrapping_sub(biased << Self::FRACTION_BITS);
                (biased as Self - Self::EXPONENT_BIAS as Self, Self::from_bits(mantissa))
            }
        }
    };
}

scalar_real!(f32);
scalar_real!(f64);
