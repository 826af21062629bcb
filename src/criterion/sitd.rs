//! `sitd`: q + α·2δ/(1 + e^(−λδ)), the soft-indicator rule of Delétang et al. (2021).

use super::neutral::unless_neutral;
use super::{Outcomes, Risk, Rule, Traits, Update, UtilityMonitor};
use crate::num::Real;
use crate::num::elementary::exp;

pub(crate) struct Sitd;

impl Rule for Sitd {
    const TRAITS: Traits = Traits::EXPONENTIAL;
}

impl Update for Sitd {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, _: &mut UtilityMonitor<R>) -> R {
        // An infinite exponential does not count as an overflow here, because it gives the correct limit of 0.
        let expected = targets.expect(
            #[inline(always)]
            |y| (y - q) / (exp(risk.parameter * (q - y)) + q.constant(1.0)),
        );
        unless_neutral(expected.fma(risk.alpha + risk.alpha, q), q, targets, risk)
    }
}
