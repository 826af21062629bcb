//! `shortfall`: the rule q + α·(u(δ) − u(0)) of Shen et al. (2014), with a utility u that a Rust caller supplies.

use std::hash::{Hash, Hasher};

use super::{Backup, Outcomes, Parameter, Risk, Rule, Traits, Update, UtilityMonitor};
use crate::num::{Float, Real};

/// A utility for [`Criterion::Shortfall`](super::Criterion::Shortfall). `examples/own_utility.rs` runs one.
#[derive(Clone, Copy, Debug)]
pub struct Utility {
    /// Its name in the manifest. A results folder tells utilities apart only by their names.
    pub name: &'static str,
    /// The function u(δ, λ), which has to increase with δ.
    pub function: fn(f64, f64) -> f64,
}

impl Utility {
    /// The placeholder for the runs of other criteria.
    pub(crate) const LINEAR: Self = Self { name: "linear", function: |delta, _| delta };

    /// Σ p·(u(x − q) − u(0)) in one lane.
    fn surplus<R: Real>(self, q: f64, outcomes: &impl Outcomes<R>, risk: &Risk<R>, lane: usize) -> f64 {
        let lambda = risk.parameter.lane(lane).to_f64();
        let gain = |index| (self.function)(outcomes.worth(index).lane(lane).to_f64() - q, lambda);
        let at_zero = (self.function)(0.0, lambda);
        (0..outcomes.count()).map(|index| outcomes.probability(index).to_f64() * (gain(index) - at_zero)).sum()
    }
}

impl PartialEq for Utility {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Utility {}

impl Hash for Utility {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

pub(crate) struct Shortfall;

impl Rule for Shortfall {
    const TRAITS: Traits = Traits { is_supplied: true, ..Traits::taking(Parameter::Lambda) };
}

impl Backup for Shortfall {
    /// Finds the fixed point of the update. It uses bisection, because all that is known of u is that it increases.
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let (mut value, best) = outcomes.extremes();
        for lane in 0..R::LANES {
            let (mut low, mut high) = (value.lane(lane).to_f64(), best.lane(lane).to_f64());
            for _ in 0..if low < high { R::Float::FRACTION_BITS + 2 } else { 0 } {
                let middle = low.midpoint(high);
                match monitor.supplied.surplus(middle, outcomes, risk, lane) {
                    surplus if surplus.is_nan() => low = f64::NAN,
                    surplus if surplus < 0.0 => high = middle,
                    _ => low = middle,
                }
            }
            value.set_lane(lane, Float::from_f64(low));
        }
        value
    }
}

impl Update for Shortfall {
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let mut surplus = q;
        for lane in 0..R::LANES {
            surplus.set_lane(lane, Float::from_f64(monitor.supplied.surplus(q.lane(lane).into(), targets, risk, lane)));
        }
        surplus.fma(risk.alpha, q)
    }
}
