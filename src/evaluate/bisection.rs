//! Bisection to the last digit.

/// The smallest positive number that is not `too_small`, or `limit` if all numbers below that are.
///
/// Positive numbers are ordered like their bits. Bisecting the bits therefore takes at most 63 steps at any scale.
pub(crate) fn bisect_positive(limit: f64, mut too_small: impl FnMut(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0, limit.to_bits());
    while high - low > 1 {
        let middle = low.midpoint(high);
        (low, high) = if too_small(f64::from_bits(middle)) { (middle, high) } else { (low, middle) };
    }
    f64::from_bits(high)
}
