//! `entropic`: (1/λ)·log Σ p·e^(λx), in forms that neither overflow for a large λ nor cancel for a small one.

use super::neutral::{Neutral, mean, or_mean, toward};
use super::{Backup, Outcomes, Parameter, Risk, Rounding, Rule, Traits, Update, UtilityMonitor};
use crate::num::elementary::{exp_and_expm1, exp_parts, log1p};
use crate::num::{Float, Mask, Precision, Real};

pub(crate) struct Entropic;

/// The smallest weight for which [`blend`] is accurate: weight·e^`EXP_SAFE` has to be far larger than 1.
pub(crate) const SMALLEST_BLEND: f64 = 1e-20;

/// The backup of `q` with probability `keep` and `y` with probability `weight`, with one exp and one log:
/// q + log1p(weight·expm1(λ(y − q)))/λ.
#[inline(always)]
fn blend<R: Real>(q: R, y: R, keep: R, weight: R, risk: &Risk<R>) -> R {
    let limit = q.constant(R::Float::EXP_SAFE);
    let exponent = risk.parameter * (y - q);
    let is_nonlinear = q.constant(R::Float::ROUNDING).below(exponent.magnitude());
    let value = if limit.below(exponent.magnitude()).any() {
        // With so large an exponent, one term dominates. Where that is the term of y, the result is y + log(weight)/λ.
        let (zero, one) = (q.constant(0.0), q.constant(1.0));
        let follows_y = limit.below(exponent) | (exponent.below(-limit) & keep.equals(zero));
        let exponent = R::select(follows_y, zero, exponent.at_least(-limit));
        let growth = log_growth(exponent, R::select(follows_y, zero, keep), weight, R::select(follows_y, one, weight));
        growth.fma(risk.inverse, R::select(follows_y, y, q))
    } else {
        log_growth(exponent, keep, weight, weight).fma(risk.inverse, q)
    };
    R::select(is_nonlinear, value, toward(q, y, weight))
}

/// log(keep + weight·e^exponent), where `complement` is 1 − keep without its rounding error.
#[inline(always)]
fn log_growth<R: Real>(exponent: R, keep: R, weight: R, complement: R) -> R {
    let (scale, rest) = exp_parts(exponent);
    let scaled = weight * scale;
    log1p(scaled.fma(rest, scaled - complement), scaled.fma(rest, scaled + keep))
}

/// LogSumExp, shifted by the likeliest outcome so that a rare and distant one costs the result no digits. If an
/// exponential could then overflow, the extreme outcome dominates the sum, and the shift is by that outcome instead.
#[inline(always)]
fn log_sum_exp<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>) -> R {
    let ((worst, best), likeliest) = (outcomes.extremes(), outcomes.worth(0));
    let zero = worst.constant(0.0);
    let extreme = R::select(risk.parameter.below(zero), worst, best);
    let is_safe = (risk.parameter * (extreme - likeliest)).below(zero.constant(R::Float::EXP_SAFE));
    let origin = R::select(is_safe, likeliest, extreme);
    let (mut sum, mut excess) = (zero, zero);
    for index in 0..outcomes.count() {
        let probability = outcomes.chance(index);
        let (exp, expm1) = exp_and_expm1(risk.parameter * (outcomes.worth(index) - origin));
        (sum, excess) = (exp.fma(probability, sum), expm1.fma(probability, excess));
    }
    let value = log1p(excess, sum).fma(risk.inverse, origin);
    let is_nonlinear = zero.constant(R::Float::ROUNDING).below(risk.parameter.magnitude() * (best - worst));
    or_mean(!is_nonlinear, value, outcomes)
}

impl Rule for Entropic {
    const TRAITS: Traits = Traits::taking(Parameter::Lambda);
}

impl Backup for Entropic {
    #[inline(always)]
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        let first = outcomes.worth(0);
        match outcomes.count() {
            1 => first,
            2 if !(!first.equals(outcomes.worth(1))).any() => mean(outcomes),
            2 if outcomes.probability(1) >= R::Float::from_f64(SMALLEST_BLEND) => {
                blend(first, outcomes.worth(1), outcomes.chance(0), outcomes.chance(1), risk)
            }
            _ if !(!risk.is_neutral()).any() => mean(outcomes),
            _ => log_sum_exp(outcomes, risk),
        }
    }

    fn rounding(count: f64, unit: f64, lambda: f64, precision: Precision) -> Rounding {
        if lambda == 0.0 || count == 1.0 {
            return Neutral::rounding(count, unit, lambda, precision);
        }
        // The sum has an error of (count + 3) units, and log1p uses it only where |log sum| > 1/3. The exponents, the
        // logarithm and the division by λ add 8 more units.
        Rounding { per_span: (3.0 * (count + 3.0) + 8.0) * unit, absolute: 0.0 }
    }
}

impl Update for Entropic {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        blend(q, Self::backup(targets, risk, monitor), risk.keep, risk.alpha, risk)
    }
}
