//! `erm` and `evar` (Hau, Petrik and Ghavamzadeh, 2023). `erm` is backward induction at λ·γᵗ in step t, and `evar` a
//! search over the λ of `erm`.

pub(crate) mod evar;

use std::sync::Arc;

use super::{Algo, Job, Keep, Kind, Run, Span};
use crate::criterion::{Criterion, Utility};
use crate::env::Mdp;
use crate::num::Precision;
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

/// The solves of `erm`, with no horizon, for each of `lambdas`.
pub(crate) fn erm_job(mdp: &Arc<Mdp>, gamma: f64, lambdas: &[f64]) -> Job {
    let (algo, criterion, precision, utility) = (Algo::Vi, Criterion::Erm, Precision::F64, Utility::LINEAR);
    let run = |&parameter| Run { gamma, parameter, tolerance: 1e-6, ..Run::default() }.deepened(mdp.reward_bound);
    Job {
        mdp: mdp.clone(),
        kind: Kind { algo, criterion, precision, utility, span: Span::Horizon, decays: true, buffer: 0, net: None },
        keep: Keep { skips_steps: true, ..Keep::default() },
        given: Default::default(),
        is_yardstick: true,
        runs: lambdas.iter().map(run).collect(),
        work: 1.0,
        run_bytes: 8 * (mdp.pair_count() + 4 * mdp.states()) as u64,
        model_bytes: 0,
    }
}

/// The `evar` at `level` of one policy, from its `erm` at any values of λ ≤ 0. That is concave in τ = −1/λ, so the
/// objective has one peak. Each round cuts the steps on both sides of the best τ so far into so many `parts`.
pub(crate) fn evar_of_policy(
    level: f64,
    reward_bound: f64,
    parts: i32,
    mut erm: impl FnMut(&[f64]) -> Option<Vec<f64>>,
) -> Option<f64> {
    if level == 1.0 || reward_bound == 0.0 {
        return erm(&[0.0])?.pop();
    }
    let tau = |octave: f64| reward_bound * octave.exp2();
    let cost = |octave: f64| -level.ln() * tau(octave);
    // The octave of the best τ, and the objective a step to its left, there, and a step to its right.
    let (mut centre, mut step, mut known) = (0.0, 50.0, [f64::NEG_INFINITY, f64::NAN, f64::NEG_INFINITY]);
    loop {
        step /= f64::from(parts);
        let places = (1 - parts..parts).filter(|&place| place != 0 || known[1].is_nan());
        let octaves: Vec<_> = places.map(|place| centre + step * f64::from(place)).collect();
        let found = erm(&octaves.iter().map(|&octave| -1.0 / tau(octave)).collect::<Vec<_>>())?;
        let mut values: Vec<_> = found.iter().zip(&octaves).map(|(erm, &octave)| erm - cost(octave)).collect();
        if !known[1].is_nan() {
            values.insert(parts as usize - 1, known[1]);
        }
        let values = [&[known[0]], &values[..], &[known[2]]].concat();
        // Of equals it takes the last: where all are −∞, the peak lies toward the neutral end.
        let best = (1..values.len() - 1).max_by(|&a, &b| values[a].total_cmp(&values[b]))?;
        (centre, known) =
            (centre + step * (best as f64 - f64::from(parts)), [0, 1, 2].map(|side| values[best + side - 1]));

        let (left, right) = (known[1] - known[0], known[1] - known[2]);
        if step < 0.013 && 0.0 < left + right && left + right < 1e-4 * cost(centre) {
            // This close, the peak is that of the parabola through the three.
            return Some(known[1] + (left - right).powi(2) / (8.0 * (left + right)));
        } else if step < 1e-6 || known[1].is_finite() && cost(centre + step) < 1e-10 * reward_bound {
            return Some(known[1]);
        }
    }
}
