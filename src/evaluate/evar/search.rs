//! The search over λ for a policy's EVaR. Callers differ only in how they compute the `erm` at a given λ.
//!
//! With τ = −1/λ, the *objective* is `erm` less the *penalty* −log(level)·τ. For a fixed policy it is concave in τ, so
//! it has one peak. The search works in *octaves*, log₂ τ.

use crate::evaluate::rewards::RewardScale;

/// Within ± this many octaves, both τ and λ are normal floating-point numbers.
pub(super) const MAX_OCTAVE: f64 = 1021.0;

#[derive(Clone, Copy)]
pub(in crate::evaluate) struct EvarSearch {
    pub level: f64,
    pub rewards: RewardScale,
}

/// The best octave so far, with the objective one `step` below it, at it, and one `step` above it.
struct Bracket {
    centre: f64,
    step: f64,
    values: [f64; 3],
}

pub(super) fn lambda_of(octave: f64) -> f64 {
    -(-octave.clamp(-MAX_OCTAVE, MAX_OCTAVE)).exp2()
}

impl EvarSearch {
    fn penalty(self, octave: f64) -> f64 {
        self.level.ln() / lambda_of(octave)
    }

    /// Whether no lower octave can beat the `value` at `octave` noticeably, so that the EVaR is the worst case.
    fn is_worst_case(self, octave: f64, value: f64) -> bool {
        let scale = value.abs().max(self.rewards.smallest);
        octave <= -MAX_OCTAVE || value.is_finite() && self.penalty(octave) < 1e-10 * scale
    }

    /// Whether the EVaR is just the mean return.
    pub(super) fn is_mean(self) -> bool {
        self.level == 1.0 || self.rewards.largest == 0.0
    }

    /// Returns the EVaR, and roughly the λ that attains it. `erm` has to take any λ ≤ 0.
    pub fn maximise(self, mut erm: impl FnMut(f64) -> Option<f64>) -> Option<(f64, f64)> {
        if self.is_mean() {
            return Some((erm(0.0)?, 0.0));
        }
        let low = (self.rewards.smallest.log2() - 50.0).max(-MAX_OCTAVE);
        let high = (self.rewards.largest.log2() + 50.0).min(MAX_OCTAVE);
        let centre = low.midpoint(high);
        let values = [f64::NEG_INFINITY, erm(lambda_of(centre))? - self.penalty(centre), f64::NEG_INFINITY];
        self.refine(Bracket { centre, step: high - centre, values }, erm)
    }

    /// Returns the EVaR from a `scan` of `(octave, erm)`, whose octaves fall by `step` at a time.
    ///
    /// It reads the scan until the objective has begun to fall, and interpolates the peak. Only at a sharp bend does it
    /// call `erm` for more points.
    pub(super) fn maximise_along(
        self,
        scan: impl Iterator<Item = (f64, f64)>,
        step: f64,
        erm: impl FnMut(f64) -> Option<f64>,
    ) -> Option<f64> {
        // The objective at the last seven octaves, the newest and lowest first.
        let mut latest = [f64::NEG_INFINITY; 7];
        for (octave, scanned) in scan {
            latest.rotate_right(1);
            latest[0] = scanned - self.penalty(octave);
            if latest[2] < latest[3] {
                let bracket = Bracket { centre: octave + 3.0 * step, step, values: [latest[2], latest[3], latest[4]] };
                let interpolated = interpolate_peak(latest, 1e-6 * self.penalty(bracket.centre));
                return interpolated.or_else(|| Some(self.refine(bracket, erm)?.0));
            } else if self.is_worst_case(octave, latest[0]) || !scanned.is_finite() {
                return Some(latest.into_iter().fold(f64::NEG_INFINITY, f64::max));
            }
        }
        None
    }

    /// Halves the bracket until its peak is known, and returns that with the λ of the centre.
    fn refine(self, bracket: Bracket, mut erm: impl FnMut(f64) -> Option<f64>) -> Option<(f64, f64)> {
        let Bracket { mut centre, mut step, mut values } = bracket;
        loop {
            let (left, right) = (values[1] - values[0], values[1] - values[2]);
            if step < 0.013 && 0.0 < left + right && left + right < 1e-4 * self.penalty(centre) {
                // In a bracket this narrow, the parabola through the three points gives the peak.
                let peak = values[1] + (left - right) / (8.0 * (left + right)) * (left - right);
                return Some((peak, lambda_of(centre)));
            } else if step < 1e-6 || self.is_worst_case(centre + step, values[1]) {
                return Some((values[1], lambda_of(centre)));
            }
            step /= 2.0;
            let mut objective = |octave| Some(erm(lambda_of(octave))? - self.penalty(octave));
            let five = [values[0], objective(centre - step)?, values[1], objective(centre + step)?, values[2]];
            // A tie goes to the highest octave, because where all values are −∞ the peak lies toward the neutral end.
            let best = (1..4).max_by(|&a, &b| five[a].total_cmp(&five[b]))?;
            (centre, values) = (centre + step * (best as f64 - 2.0), [five[best - 1], five[best], five[best + 1]]);
        }
    }
}

/// The peak of the polynomial through evenly spaced `values`, of which the middle one is the highest.
///
/// It returns `None` if the polynomial through the inner five differs by more than is `allowed`, as at a sharp bend.
fn interpolate_peak(values: [f64; 7], allowed: f64) -> Option<f64> {
    let lagrange = |radius: i32, x: f64| -> f64 {
        let weight = |node: i32| -> f64 {
            let others = (-radius..=radius).filter(|&other| other != node);
            others.map(|other| (x - f64::from(other)) / f64::from(node - other)).product()
        };
        (-radius..=radius).map(|node| weight(node) * (values[(node + 3) as usize] - values[3])).sum()
    };
    let (mut low, mut high) = (-1.0, 1.0);
    while high - low > 1e-6 {
        let (left, right) = (low + (high - low) / 3.0, high - (high - low) / 3.0);
        (low, high) = if lagrange(3, left) < lagrange(3, right) { (left, high) } else { (low, right) };
    }
    let is_smooth = [-0.5, 0.5].into_iter().all(|x| (lagrange(3, x) - lagrange(2, x)).abs() <= allowed);
    is_smooth.then(|| values[3] + lagrange(3, low))
}
