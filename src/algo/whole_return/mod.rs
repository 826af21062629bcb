//! `erm` and `evar` (Hau, Petrik and Ghavamzadeh, 2023). `erm` is backward induction at λ·γᵗ in step t, and `evar` a
//! search over the λ of `erm`.

pub(crate) mod evar;

use super::Run;
use crate::num::elementary::log;

/// Past this, the depth that an endless problem needs would be hundreds of thousands of steps.
pub(crate) const LARGEST_ENDLESS_GAMMA: f64 = 0.9999;

/// λ·γ^`step`, by squaring, which gives the same bits everywhere.
pub(crate) fn lambda_at(mut lambda: f64, mut gamma: f64, mut step: u32) -> f64 {
    while step > 0 {
        (lambda, gamma, step) = (if step % 2 == 1 { lambda * gamma } else { lambda }, gamma * gamma, step / 2);
    }
    lambda
}

impl Run {
    /// For `erm`: the run with the steps that it needs, on a model whose rewards are within `reward_bound`.
    ///
    /// With no horizon, the steps from T on are taken as neutral, which errs by at most |λ|·γ²ᵀ·range²/8 (Hoeffding).
    /// Those are solved by going on to where the rest of the return is negligible, even for choosing an action.
    pub(crate) fn deepened(self, reward_bound: f64) -> Self {
        if self.horizon > 0 {
            return Self { risky_steps: self.horizon, ..self };
        }
        let (bound, shrink) = (reward_bound.max(f64::MIN_POSITIVE), log(self.gamma.max(1e-300)));
        let (tolerance, range) =
            (log(self.tolerance) + log(bound.min(1.0)), log(2.0) + log(bound) - log(1.0 - self.gamma));
        let horizon = ((tolerance + log((1.0 - self.gamma) / 8.0) - range) / shrink).ceil().max(1.0);
        let risky = (tolerance + log(4.0) - log(self.parameter.abs().max(1e-300)) - 2.0 * range) / (2.0 * shrink);
        let truncation = 0.75 * self.tolerance * bound.min(1.0);
        Self { horizon: horizon as u32, risky_steps: risky.ceil().clamp(1.0, horizon) as u32, truncation, ..self }
    }
}
