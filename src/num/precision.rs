//! The number types that a run can work in.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Float, Real};

/// The type of a run's values. The 16-bit types compute in `f32`, and round each Q, V and U as it is produced.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    /// IEEE double precision.
    F64,
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The range of `f32` with 8 significant bits.
    Bf16,
}

impl Precision {
    /// The type that it computes in.
    pub(crate) fn arithmetic(self) -> Self {
        if self == Self::F64 { self } else { Self::F32 }
    }

    /// The largest relative error of storing a value.
    pub(crate) fn rounding(self) -> f64 {
        match self {
            Self::F64 => f64::ROUNDING,
            Self::F32 => f32::ROUNDING,
            Self::F16 => f16::EPSILON.to_f64() / 2.0,
            Self::Bf16 => bf16::EPSILON.to_f64() / 2.0,
        }
    }

    pub(crate) fn smallest_normal(self) -> f64 {
        match self {
            Self::F64 => f64::SMALLEST_NORMAL,
            Self::F32 | Self::Bf16 => f32::SMALLEST_NORMAL,
            Self::F16 => f16::MIN_POSITIVE.to_f64(),
        }
    }

    /// `x` as this type stores it.
    #[inline(always)]
    pub(crate) fn stored<R: Real>(self, x: R) -> R {
        if size_of::<R::Float>() == 8 || self == Self::F32 {
            return x;
        }
        let mut lanes = [R::Float::default(); 64];
        x.store(&mut lanes);
        self.round_to_16_bits(bytemuck::cast_slice_mut(&mut lanes[..R::LANES]));
        R::load(x.isa(), &lanes)
    }

    #[cold]
    fn round_to_16_bits(self, values: &mut [f32]) {
        if self == Self::Bf16 {
            return values.iter_mut().for_each(|x| *x = bf16::from_f32(*x).to_f32());
        }
        // Whole slices go through the processor's own instructions.
        let halves = &mut [f16::ZERO; 64][..values.len()];
        halves.convert_from_f32_slice(values);
        halves.convert_to_f32_slice(values);
    }
}
