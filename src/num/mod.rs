//! Numbers: one interface over scalars and SIMD vectors, the elementary functions and the random stream.
//!
//! Everything here is built from operations that IEEE 754 defines to the bit, in a fixed order. That is why a run has
//! the same result in any lane of any instruction set, and in `kernels/num`.

/// Runs a block with the instructions of `$vector` enabled.
macro_rules! accelerated {
    ($vector:ty, $isa:expr, $body:block) => {
        <$vector as $crate::num::Real>::accelerated(
            $isa,
            #[inline(always)]
            || $body,
        )
    };
}

mod aim;
mod aligned;
pub(crate) mod elementary;
mod lanes;
mod layout;
mod precision;
pub(crate) mod random;
mod real;
mod simd;
mod words;

pub(crate) use aim::Aim;
pub(crate) use aligned::Aligned;
pub(crate) use lanes::{Doubles, Lanes, Singles};
#[cfg(test)]
pub(crate) use layout::DeviceType;
pub(crate) use layout::{Pointer, device_struct};
pub use precision::Precision;
pub(crate) use real::{Float, Mask, Real, set_bits};
pub(crate) use simd::Pack;
pub(crate) use words::{Flags, Word, Words};
