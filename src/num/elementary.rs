//! exp, expm1, log and log1p, without branches. The first three are within 2 ulps of the true value. log1p adds
//! the caller's rounding of 1 + x, which makes 3.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Float, Real};

/// Even and odd terms form two chains, which halves the latency of Horner's rule.
#[inline(always)]
fn polynomial<R: Real>(coefficients: &[f64], x: R) -> R {
    let (square, terms) = (x * x, coefficients.len());
    let mut chains = [x; 2];
    for power in (0..terms).rev() {
        let coefficient = x.constant(coefficients[power]);
        chains[power % 2] = if power + 2 >= terms { coefficient } else { chains[power % 2].fma(square, coefficient) };
    }
    chains[1].fma(x, chains[0])
}

/// Adding this rounds a small number to a whole `k`, and leaves `k + bias` in the lowest bits.
#[inline(always)]
fn rounder<R: Real>(like: R) -> R {
    like.constant(1.5 * R::Float::ONES + R::Float::EXPONENT_BIAS)
}

/// Returns `k + rounder` and `rest`, where e^x = 2ᵏ·(1 + rest).
#[inline(always)]
fn reduce<R: Real>(x: R) -> (R, R) {
    let rounded = x.fma(x.constant(LOG2_E), rounder(x));
    let k = rounded - rounder(x);
    let r = k.fma(x.constant(-R::Float::LN_2_REST), k.fma(x.constant(-LN_2), x));
    (rounded, (r * r).fma(polynomial(R::Float::EXPM1, r), r))
}

/// Returns `(scale, rest)` with e^x = scale·(1 + rest), for |x| ≤ `EXP_SAFE`. Both e^x and e^x − 1 follow from it.
#[inline(always)]
pub(crate) fn exp_parts<R: Real>(x: R) -> (R, R) {
    let (rounded, rest) = reduce(x);
    (rounded.shift_into_exponent(), rest)
}

/// e^x for any x, and e^x − 1 for x ≤ `EXP_SAFE`.
#[inline(always)]
pub(crate) fn exp_and_expm1<R: Real>(x: R) -> (R, R) {
    let limit = x.constant(R::Float::EXP_SATURATED);
    let (rounded, rest) = reduce(x.at_least(-limit).at_most(limit));
    // 2ᵏ may be out of range where the result is not, so it is applied in two halves.
    let k = rounded - rounder(x);
    let half = k.fma(x.constant(0.5), rounder(x));
    let first = half.shift_into_exponent();
    let second = (rounded - (half - rounder(x))).shift_into_exponent();
    let scale = first * second;
    (first.fma(rest, first) * second, scale.fma(rest, scale - x.constant(1.0)))
}

#[inline(always)]
pub(crate) fn exp<R: Real>(x: R) -> R {
    exp_and_expm1(x).0
}

/// k·ln 2 + log(1 + f), for 1 + f in `[√½, √2]`.
#[inline(always)]
fn log_of_parts<R: Real>(k: R, f: R) -> R {
    let s = f / (f + f.constant(2.0));
    let z = s * s;
    let correction = z.fma(polynomial(R::Float::LOG, z), -f);
    k.fma(f.constant(LN_2), s.fma(correction, f))
}

/// log x, for a finite x > 0.
#[inline(always)]
pub(crate) fn log<R: Real>(x: R) -> R {
    let subnormal = x.below(x.constant(R::Float::SMALLEST_NORMAL));
    let (k, mantissa) = R::select(subnormal, x * x.constant((1u64 << 60) as f64), x).split_octave();
    log_of_parts(R::select(subnormal, k - x.constant(60.0), k), mantissa - x.constant(1.0))
}

/// log1p(`excess`), given also the normal number `sum` = 1 + `excess`, computed on its own. Near 1 only `excess` has
/// all its digits, and near 0 only `sum` has.
#[inline(always)]
pub(crate) fn log1p<R: Real>(excess: R, sum: R) -> R {
    let (k, mantissa) = sum.split_octave();
    log_of_parts(k, R::select(k.equals(k.constant(0.0)), excess, mantissa - k.constant(1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The error of `got` against `high + low`, in units of the last place of `T`.
    fn ulps<T: Float>(got: T, high: f64, low: f64) -> f64 {
        let octave = f64::from_bits(high.abs().max(T::SMALLEST_NORMAL).to_bits() >> 52 << 52);
        ((got.to_f64() - high) - low).abs() / octave / (2.0 * T::ROUNDING)
    }

    /// The error as a part of the stated bound.
    fn error<T: Float>(function: &str, x: T, high: f64, low: f64) -> f64 {
        let got = match function {
            "exp" => exp(x),
            "expm1" => exp_and_expm1(x).1,
            "log" => log(x),
            _ => log1p(x, x + x.constant(1.0)),
        };
        ulps(got, high, low) / if function == "log1p" { 3.0 } else { 2.0 }
    }

    #[test]
    fn f64_is_within_the_stated_ulps_of_mpmath() {
        let table = include_str!("../../tests/reference/elementary.csv");
        for line in table.lines().skip(1) {
            let (function, numbers) = line.split_once(',').unwrap();
            let numbers: Vec<f64> = numbers.split(',').map(|cell| cell.parse().unwrap()).collect();
            let error = error(function, numbers[0], numbers[1], numbers[2]);
            assert!(error <= 1.0, "{line}: {error} of the bound");
        }
    }

    #[test]
    fn f32_is_within_the_stated_ulps_over_its_whole_range() {
        for x in (0..u32::MAX).step_by(4099).map(f32::from_bits).filter(|x| x.is_finite()) {
            let wide = f64::from(x);
            let cases = [
                ("exp", wide.exp(), x < 88.7),
                ("expm1", wide.exp_m1(), x <= 80.0),
                ("log", wide.ln(), x > 0.0),
                ("log1p", wide.ln_1p(), x > -1.0),
            ];
            for (function, expected, _) in cases.into_iter().filter(|case| case.2) {
                let error = error(function, x, expected, 0.0);
                assert!(error <= 1.0, "{function}({x:e}): {error} of the bound");
            }
        }
    }

    #[test]
    fn exp_leaves_the_range_where_the_true_value_does() {
        assert!(exp(709.78_f64).is_finite() && exp(88.72_f32).is_finite());
        assert_eq!((exp(709.79_f64), exp(88.73_f32)), (f64::INFINITY, f32::INFINITY));
        assert_eq!((exp(-745.1_f64), exp(-745.2_f64)), (5e-324, 0.0));
        assert_eq!((exp(f64::INFINITY), exp(f64::NEG_INFINITY)), (f64::INFINITY, 0.0));
        assert!(exp(f64::NAN).is_nan());
    }
}
