//! Finite stand-ins for the infinite values that can arise with γ = 1.
//!
//! A backup can turn an infinite outcome into a finite value: a risk-seeking agent accepts some chance of losing for
//! ever. A true infinity would give NaN there. The two stand-ins differ in size, so that they cannot cancel.

/// Stands for +∞.
pub(crate) const INFINITE_GAIN: f64 = 1e290;
/// Stands for −∞.
pub(super) const INFINITE_LOSS: f64 = -1e250;
/// A value of greater magnitude than this comes from one of the stand-ins, and counts as infinite.
pub(crate) const INFINITY_THRESHOLD: f64 = 1e145;

/// Turns a value that stands for an infinity into that infinity, and leaves any other as it is.
pub(crate) fn restore_infinity(value: f64) -> f64 {
    if value.abs() > INFINITY_THRESHOLD { value * f64::INFINITY } else { value }
}
