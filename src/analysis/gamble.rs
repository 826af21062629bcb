//! Applies a criterion to a single gamble, with no model.

use crate::criterion::{Certain, Criterion, Risk, Update, Utility, UtilityMonitor, WithUpdate};
use crate::error::{Error, Result, refuse};
use crate::evaluate::{Objective, bisect_positive};
use crate::model::check_total;
use crate::num::Precision;
use crate::spec::Axis;

/// Refuses a criterion that needs more than one gamble, and a `parameter` that is out of its range.
fn check_criterion(criterion: Criterion, parameter: f64, has_operation: bool, operation: &str) -> Result<()> {
    if !has_operation || !criterion.applies_to_one_gamble() {
        refuse!("{criterion} has no {operation} that can be used without a model; use another criterion");
    }
    Axis::of(criterion).map_or(Ok(()), |axis| axis.check(parameter))
}

/// Validates a gamble of `(outcome, probability)`, and puts it in the form that backups take: `(probability, outcome)`,
/// with the likeliest first and the probabilities scaled to sum to 1.
fn normalise(gamble: impl IntoIterator<Item = (f64, f64)>) -> Result<Vec<(f64, f64)>> {
    let mut outcomes: Vec<_> =
        gamble.into_iter().map(|(outcome, probability)| (probability, outcome)).filter(|o| o.0 != 0.0).collect();
    if let Some((probability, outcome)) = outcomes.iter().find(|(p, x)| !(*p >= f64::MIN_POSITIVE && x.is_finite())) {
        refuse!(
            "the outcome {outcome} with probability {probability} is not valid; use finite numbers, and no negative probability"
        );
    }
    let total: f64 = outcomes.iter().map(|outcome| outcome.0).sum();
    check_total(total, || "the gamble".into()).map_err(Error::Input)?;
    outcomes.iter_mut().for_each(|outcome| outcome.0 /= total);
    outcomes.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(outcomes)
}

/// The certainty equivalent of a `gamble` of `(outcome, probability)`, under `criterion` with this `parameter`.
///
/// ```
/// let worth = risksweep::backup(risksweep::Criterion::Entropic, -10.0, [(-1000.0, 0.5), (0.0, 0.5)])?;
/// assert!((worth - (-1000.0 + 2f64.ln() / 10.0)).abs() < 1e-12);
/// # Ok::<(), risksweep::Error>(())
/// ```
pub fn backup(criterion: Criterion, parameter: f64, gamble: impl IntoIterator<Item = (f64, f64)>) -> Result<f64> {
    // This also refuses `eeu`, because the result would not show when it has overflowed or underflowed.
    check_criterion(criterion, parameter, criterion.has_backup() && criterion.objective() == criterion, "backup")?;
    Ok(Objective::of(criterion, parameter, 1.0).backup(&normalise(gamble)?))
}

/// A learner's step of size `alpha` from the estimate `q` toward `target`. It is NaN where `eeu` or `etd` fails.
pub fn update(criterion: Criterion, parameter: f64, alpha: f64, q: f64, target: f64) -> Result<f64> {
    struct Step(Risk<f64>, f64, f64);
    impl WithUpdate for Step {
        type Output = f64;
        fn with<C: Update>(self) -> f64 {
            let mut monitor = UtilityMonitor::new((), Precision::F64, Utility::LINEAR);
            let value = accelerated!(f64, (), { C::update(self.1, &Certain(self.2), &self.0, &mut monitor) });
            if monitor.vanished || f64::is_infinite(monitor.largest) || self.2.is_nan() { f64::NAN } else { value }
        }
    }
    check_criterion(criterion, parameter, criterion.has_update(), "update")?;
    Axis::Alpha.check(alpha)?;
    let risk = Risk { alpha, keep: 1.0 - alpha, ..Risk::default() }.with_parameter(parameter);
    Ok(criterion.with_update(Step(risk, q, target)).expect("it has an update"))
}

/// The λ at which the entropic certainty equivalent of a `gamble` of `(outcome, probability)` equals `worth`.
///
/// ```
/// let lambda = risksweep::calibrate([(0.0, 0.5), (100.0, 0.5)], 40.0)?;
/// assert!((lambda + 0.00822163).abs() < 1e-8);
/// # Ok::<(), risksweep::Error>(())
/// ```
pub fn calibrate(gamble: impl IntoIterator<Item = (f64, f64)>, worth: f64) -> Result<f64> {
    let gamble = normalise(gamble).map_err(|cause| Error::Input(format!("--gamble: {cause}")))?;
    let (worst, best) = crate::criterion::Outcomes::extremes(&gamble);
    if worst == best {
        refuse!("--gamble: it always pays {best}, so every λ gives it the same worth; give it two different outcomes");
    } else if !(worst < worth && worth < best) {
        refuse!("--worth {worth} is not inside the gamble's range; use a number above {worst} and below {best}");
    }
    let excess = |lambda: f64| Objective::of(Criterion::Entropic, lambda, 1.0).backup(&gamble) - worth;
    if excess(0.0).abs() <= 2.0 * f64::EPSILON * best.max(-worst) {
        return Ok(0.0);
    }
    // The certainty equivalent rises with λ.
    let sign = -excess(0.0).signum();
    Ok(sign * bisect_positive(f64::MAX, |size| sign * excess(sign * size) < 0.0))
}
