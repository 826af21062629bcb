//! The instructions that only compute, as NVIDIA's "Parallel Thread Execution ISA" defines them.
//!
//! Floating-point arithmetic has to say `.rn`. Without it the assembler may fuse or approximate, and the bits that a
//! GPU gives would not be known. The exceptions are the two approximations that Adam asks for by name. They are exact
//! here, and within two units of the last place on a GPU.

#![allow(non_camel_case_types, reason = "the types have their names in PTX")]

use super::{Computation, LANES, Register, Row, blend};

type pred = bool;
type b16 = u16;
type b32 = u32;
type b64 = u64;
type s8 = i8;
type s16 = i16;
type s32 = i32;
type s64 = i64;

/// A type that a register can hold.
trait Value: Copy {
    fn read(bits: u64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! values {
    ($($($type:ty)*: |$bits:ident| $read:expr, |$value:ident| $written:expr;)*) => {
        $($(impl Value for $type {
            #[inline(always)]
            fn read($bits: u64) -> Self {
                $read
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                let $value = self;
                $written
            }
        })*)*
    };
}

values! {
    u8 u16 u32 u64 i8 i16 i32 i64: |bits| bits as Self, |value| value as u64;
    bool: |bits| bits & 1 == 1, |value| value.into();
    // Arithmetic in single precision gives a GPU's one NaN, whatever went in.
    f32: |bits| f32::from_bits(bits as u32), |value| if value.is_nan() { 0x7FFF_FFFF } else { value.to_bits().into() };
    f64: |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// Sets the first of `registers` to `compute` of the `N` others. All lanes compute, so that the loop is vectorised.
fn lanewise<const N: usize>(
    registers: &[Register],
    compute: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Option<Computation> {
    let (&to, from) = registers.split_first()?;
    let from: [Register; N] = from.try_into().ok()?;
    Some(Box::new(move |rows: &mut [Row], mask| {
        let (operands, mut result) = (from.map(|register| &rows[register].0), [0; LANES]);
        for lane in 0..LANES {
            result[lane] = compute(operands.map(|operand| operand[lane]));
        }
        rows[to].set(mask, &result);
    }))
}

/// Runs `$body` with `T` as whichever of the listed types is called `$name`.
macro_rules! typed {
    ($name:expr, [$($type:ident)*] as $T:ident, $body:expr) => {
        match $name {
            $(stringify!($type) => {
                type $T = $type;
                $body
            })*
            _ => None,
        }
    };
}

/// The instruction with this `opcode`, cut at its dots, on these `registers`.
pub(super) fn computation(opcode: &[&str], registers: &[Register]) -> Option<Computation> {
    macro_rules! of {
        (|$($operand:ident: $type:ty),*| $result:expr) => {
            lanewise(registers, |[$($operand),*]| {
                $(let $operand = <$type as Value>::read($operand);)*
                Value::bits($result)
            })
        };
    }
    let (&kind, operation) = opcode.split_last()?;
    macro_rules! for_types {
        ($types:tt as $T:ident, $($closure:tt)*) => { typed!(kind, $types as $T, of!($($closure)*)) };
    }
    macro_rules! floats {
        ($($rest:tt)*) => { for_types!([f32 f64] as $($rest)*) };
    }
    macro_rules! integers {
        ($($rest:tt)*) => { for_types!([u16 u32 u64 s16 s32 s64] as $($rest)*) };
    }
    macro_rules! bitwise {
        ($($rest:tt)*) => { for_types!([pred b16 b32 b64] as $($rest)*) };
    }
    macro_rules! ordered {
        ($($rest:tt)*) => { for_types!([b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64] as $($rest)*) };
    }
    let is_float = kind.starts_with('f');

    #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "PTX's unordered comparisons are these negations")]
    match operation {
        // An address is the same in its own space and in the generic one.
        ["mov"] | ["cvta", ..] => of!(|a: u64| a),
        ["selp"] => of!(|a: u64, b: u64, takes_a: u64| blend(takes_a, a, b)),

        ["add", "rn"] => floats!(T, |a: T, b: T| a + b),
        ["sub", "rn"] => floats!(T, |a: T, b: T| a - b),
        ["mul", "rn"] => floats!(T, |a: T, b: T| a * b),
        ["div", "rn"] => floats!(T, |a: T, b: T| a / b),
        ["fma", "rn"] => floats!(T, |a: T, b: T, c: T| a.mul_add(b, c)),
        ["rcp", "rn"] => floats!(T, |a: T| a.recip()),
        ["sqrt", "rn"] => floats!(T, |a: T| a.sqrt()),
        ["rcp", "approx", "ftz"] => for_types!([f32] as T, |a: T| flushed(flushed(a).recip())),
        ["sqrt", "approx", "ftz"] => for_types!([f32] as T, |a: T| flushed(a).sqrt()),
        ["abs"] => floats!(T, |a: T| a.abs()),
        ["neg"] if is_float => floats!(T, |a: T| -a),
        // A NaN loses to a number, and −0 is less than +0.
        ["min"] if is_float => {
            floats!(T, |a: T, b: T| if a < b || b.is_nan() || a == b && a.is_sign_negative() { a } else { b })
        }
        ["max"] if is_float => {
            floats!(T, |a: T, b: T| if a > b || b.is_nan() || a == b && b.is_sign_negative() { a } else { b })
        }

        ["add"] => integers!(T, |a: T, b: T| a.wrapping_add(b)),
        ["sub"] => integers!(T, |a: T, b: T| a.wrapping_sub(b)),
        ["neg"] => integers!(T, |a: T| a.wrapping_neg()),
        ["mul", "lo"] => integers!(T, |a: T, b: T| a.wrapping_mul(b)),
        ["mad", "lo"] => integers!(T, |a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c)),
        ["mul", "wide"] => for_types!([u16 s16 u32 s32] as T, |a: T, b: T| a.bits().wrapping_mul(b.bits())),
        ["mul", "hi"] => integers!(T, |a: T, b: T| (i128::from(a).wrapping_mul(b.into()) >> T::BITS) as T),
        ["min"] => integers!(T, |a: T, b: T| a.min(b)),
        ["max"] => integers!(T, |a: T, b: T| a.max(b)),
        ["div"] => integers!(T, |a: T, b: T| a.checked_div(b).unwrap_or(!0)),
        ["rem"] => integers!(T, |a: T, b: T| a.checked_rem(b).unwrap_or(!0)),

        ["and"] => bitwise!(T, |a: T, b: T| a & b),
        ["or"] => bitwise!(T, |a: T, b: T| a | b),
        ["xor"] => bitwise!(T, |a: T, b: T| a ^ b),
        ["not"] => bitwise!(T, |a: T| !a),
        ["shl"] => for_types!([b16 b32 b64] as T, |a: T, by: u32| a.unbounded_shl(by)),
        ["shr"] => integers!(T, |a: T, by: u32| a.unbounded_shr(by)),
        ["popc"] => for_types!([b32 b64] as T, |a: T| a.count_ones()),
        ["shf", "l", "wrap"] => of!(|low: u32, high: u32, by: u32| joined(low, high) << (by % 32) >> 32),
        ["bfi"] => for_types!([b32 b64] as T, |field: T, into: T, at: u8, length: u8| {
            let mask = (!T::MAX.unbounded_shl(length.into())).unbounded_shl(at.into());
            into & !mask | field.unbounded_shl(at.into()) & mask
        }),
        ["prmt"] => of!(|low: u32, high: u32, choices: u32| permuted(joined(low, high), choices)),
        ["vote", "sync", "any"] => vote(registers),
        ["shfl", "sync", "bfly"] => butterfly(registers),

        ["setp", "eq"] => ordered!(T, |a: T, b: T| a == b),
        ["setp", "ne"] => ordered!(T, |a: T, b: T| a.partial_cmp(&b).is_some_and(|order| order.is_ne())),
        ["setp", "lt"] => ordered!(T, |a: T, b: T| a < b),
        ["setp", "le"] => ordered!(T, |a: T, b: T| a <= b),
        ["setp", "gt"] => ordered!(T, |a: T, b: T| a > b),
        ["setp", "ge"] => ordered!(T, |a: T, b: T| a >= b),
        ["setp", "neu"] => floats!(T, |a: T, b: T| a != b),
        ["setp", "ltu"] => floats!(T, |a: T, b: T| !(a >= b)),
        ["setp", "leu"] => floats!(T, |a: T, b: T| !(a > b)),
        ["setp", "gtu"] => floats!(T, |a: T, b: T| !(a <= b)),
        ["setp", "geu"] => floats!(T, |a: T, b: T| !(a < b)),

        // Rust's casts do the same: they round to nearest into a float, and toward 0, saturating, out of one.
        ["cvt", "rn", to @ ("f32" | "f64")] => {
            typed!(*to, [f32 f64] as To, for_types!([u16 u32 u64 s32 s64 f64] as T, |a: T| a as To))
        }
        ["cvt", "f64"] => for_types!([f32] as T, |a: T| f64::from(a)),
        ["cvt", "rzi", to] => typed!(*to, [u32 s32] as To, floats!(T, |a: T| a as To)),
        // A register holds an integer extended to 64 bits, of which its readers keep as many as they want.
        ["cvt", to] if !to.starts_with('f') => for_types!([u8 u16 u32 u64 s8 s16 s32 s64] as T, |a: T| a),
        _ => None,
    }
}

fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

/// Each lane takes the value of the lane whose number differs from its own in the bits of `distance`. Only a whole warp
/// may do so here, and anything less gets NaNs.
fn butterfly(registers: &[Register]) -> Option<Computation> {
    let &[to, from, distance, last_lane, members] = registers else { return None };
    Some(Box::new(move |rows: &mut [Row], mask| {
        let is_whole = mask == !0 && rows[members].0[0] as u32 == mask && rows[last_lane].0[0] == 31;
        let taken = |lane: usize| rows[from].0[(lane ^ rows[distance].0[lane] as usize) % LANES];
        let result = if is_whole { std::array::from_fn(taken) } else { [u64::MAX; LANES] };
        rows[to].set(mask, &result);
    }))
}

/// Whether the predicate holds in any lane. As with a shuffle, the whole warp has to take part.
fn vote(registers: &[Register]) -> Option<Computation> {
    let &[any, own, members] = registers else { return None };
    Some(Box::new(move |rows: &mut [Row], mask| {
        assert!(mask == !0 && rows[members].0[0] as u32 == mask, "some threads of the warp missed a vote");
        let holds = rows[own].0.iter().any(|bits| bits & 1 == 1);
        rows[any].set(mask, &[holds.into(); LANES]);
    }))
}

fn joined(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Each four bits of `choices` pick one of the `bytes`, and their top bit fills it with its own sign.
fn permuted(bytes: u64, choices: u32) -> u32 {
    u32::from_le_bytes([0, 4, 8, 12].map(|at| {
        let byte = bytes.to_le_bytes()[(choices >> at & 7) as usize];
        if choices >> at & 8 == 0 { byte } else { (byte.cast_signed() >> 7).cast_unsigned() }
    }))
}
