//! `etd`: q + α·(U(δ) − sign λ), the utility-shortfall rule of Shen et al. (2014) with the exponential utility.

use std::marker::PhantomData;

use super::neutral::unless_neutral;
use super::utility::ExponentialUtility;
use super::{Outcomes, Risk, Rule, Traits, Update, UtilityMonitor};
use crate::num::Real;

pub(crate) struct Etd<U>(PhantomData<U>);

impl<U: ExponentialUtility> Rule for Etd<U> {
    const TRAITS: Traits = Traits { computes_utility: true, needs_discount: U::TRUNCATED, ..Traits::EXPONENTIAL };
}

impl<U: ExponentialUtility> Update for Etd<U> {
    #[inline(always)]
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R {
        let expected = targets.expect(
            #[inline(always)]
            |y| U::of(y - q, risk, monitor),
        );
        let signed_step = R::select(risk.parameter.below(q.constant(0.0)), -risk.alpha, risk.alpha);
        unless_neutral((expected - q.constant(1.0)).fma(signed_step, q), q, targets, risk)
    }
}
