//! From numbers to positions along an axis, and the ticks that label it.

use super::figure::{Spacing, thinned};

/// Maps numbers to fractions of the length of an axis.
pub(super) struct Ruler<'a> {
    spacing: &'a Spacing,
    /// −1 if the numbers are negative, so that a logarithmic scale can flip them.
    sign: f64,
    low: f64,
    high: f64,
}

/// Formats `x` briefly enough for a tick.
pub(super) fn brief(x: f64) -> String {
    let rounded: f64 = format!("{x:.11e}").parse().unwrap_or(x) + 0.0;
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
        .replace('-', "−")
}

impl<'a> Ruler<'a> {
    /// Covers `numbers`, and `margin` of their range beyond each end.
    pub fn new(spacing: &'a Spacing, numbers: impl Iterator<Item = f64> + Clone, margin: f64) -> Self {
        let sign = if numbers.clone().any(|x| x < 0.0) { -1.0 } else { 1.0 };
        let ruler = Self { spacing, sign, low: 0.0, high: 1.0 };
        let positions = numbers.map(|x| ruler.transformed(x)).filter(|x| x.is_finite());
        let (low, high) =
            positions.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        let (low, high) = match spacing {
            Spacing::Ranks(ranks) => (-0.5, ranks.len() as f64 - 0.5),
            _ if low > high => (0.0, 1.0),
            // Differences in the last digits are not worth a scale.
            _ if high - low <= 1e-5 * high.abs() => {
                (low - 0.05 * low.abs().max(10.0), high + 0.05 * high.abs().max(10.0))
            }
            _ => (low - margin * (high - low), high + margin * (high - low)),
        };
        Self { low, high, ..ruler }
    }

    fn transformed(&self, x: f64) -> f64 {
        if *self.spacing == Spacing::Log { self.sign * (self.sign * x).log10() } else { x }
    }

    /// How far along the axis `x` lies, from 0 at the low end to 1 at the high one.
    pub fn fraction(&self, x: f64) -> f64 {
        (self.transformed(x) - self.low) / (self.high - self.low)
    }

    /// About `most` ticks at round numbers, each as its fraction of the axis and its text.
    pub fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        if let Spacing::Ranks(ranks) = self.spacing {
            let stride = ranks.len().div_ceil(most).max(1);
            let even =
                (stride..2 * stride).find(|stride| (ranks.len().max(1) - 1).is_multiple_of(*stride)).unwrap_or(stride);
            return ranks
                .iter()
                .enumerate()
                .step_by(even)
                .map(|(rank, text)| (self.fraction(rank as f64), text.clone()))
                .collect();
        }
        let is_log = *self.spacing == Spacing::Log;
        let step = round_step((self.high - self.low) / most as f64);
        let multiples = |step: f64| {
            ((self.low / step).ceil() as i64..=(self.high / step).floor() as i64).map(move |i| i as f64 * step)
        };
        let numbers: Vec<f64> = if !is_log {
            multiples(step).collect()
        } else if self.high - self.low >= 2.0 {
            multiples(step.max(1.0)).map(|power| self.sign * 10f64.powf(self.sign * power)).collect()
        } else {
            let (decade, factors) =
                ((self.sign * self.low).min(self.sign * self.high).floor(), [1.0, 2.0, 3.0, 5.0, 7.0]);
            (0..3)
                .flat_map(|above| factors.map(|factor| self.sign * factor * 10f64.powf(decade + f64::from(above))))
                .collect()
        };
        let ticks: Vec<_> = numbers
            .into_iter()
            .map(|x| (self.fraction(x), brief(x)))
            .filter(|(fraction, _)| (-1e-9..=1.0 + 1e-9).contains(fraction))
            .collect();
        thinned(&ticks, most + 1)
    }
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `rough`.
pub(super) fn round_step(rough: f64) -> f64 {
    let unit = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0, 10.0].map(|factor| factor * unit).into_iter().find(|&step| step >= rough).unwrap_or(unit)
}
