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

/// `for $k in $first..$count`, written out, for a constant count of up to 10. The formulas inline thousands of such loops,
/// and leaving them for the compiler to unroll takes a large part of the build.
macro_rules! unrolled {
    ($k:ident in $first:literal..$count:expr => $body:expr) => {
        unrolled!($k, $first, $count, $body, 0 1 2 3 4 5 6 7 8 9)
    };
    ($k:ident, $first:literal, $count:expr, $body:expr, $($each:literal)*) => {{
        const { assert!($count <= 10) };
        $(if const { matches!($each, $first..) && matches!($count.checked_sub($each), Some(1..)) } {
            let $k: usize = $each;
            $body;
        })*
    }};
}

mod addresses;
mod aligned;
pub(crate) mod elementary;
mod integers;
mod isa;
mod lanes;
mod layout;
mod precision;
pub(crate) mod random;
mod real;
mod simd;

pub(crate) use addresses::LaneAddresses;
pub(crate) use aligned::Aligned;
pub(crate) use integers::{Flags, Integer, U32Lanes};
pub use isa::Isa;
pub(crate) use isa::{WithIsa, with_isa};
pub(crate) use lanes::{Doubles, Lanes, Singles};
#[cfg(test)]
pub(crate) use layout::DeviceType;
pub(crate) use layout::{Pointer, device_struct};
pub use precision::Precision;
pub(crate) use real::{Float, Mask, Real, set_bits};
pub(crate) use simd::Pack;
