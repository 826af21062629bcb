//! Risk criteria, as pure functions of numbers. `kernels/criterion` holds the same formulas for CUDA.
//!
//! A criterion offers a [`Backup`], an [`Update`] or both, and that decides which algorithms take it.

mod eeu;
mod entropic;
mod etd;
mod neutral;
mod outcomes;
#[cfg(test)]
mod properties;
mod risk;
mod sitd;
mod utility;

#[cfg(test)]
pub(crate) use entropic::SMALLEST_BLEND;
pub(crate) use outcomes::{Outcomes, Sure};
pub(crate) use risk::Risk;
pub(crate) use utility::Watch;
use utility::{Exponential, Truncated};

use crate::num::{Precision, Real};

/// What the rest of the program needs to know of a criterion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Traits {
    pub takes_lambda: bool,
    /// It computes U(x) = sign(λ)·e^(λx) as written, so it can overflow.
    pub computes_utility: bool,
    /// It takes U⁻¹, so it can underflow too.
    pub inverts_utility: bool,
    pub needs_discount: bool,
    /// The criterion that its policies are judged by, where that is another.
    pub yardstick: Option<Criterion>,
}

impl Traits {
    const PLAIN: Self = Self {
        takes_lambda: false,
        computes_utility: false,
        inverts_utility: false,
        needs_discount: false,
        yardstick: None,
    };
    /// A rival of `entropic`, judged by it.
    const EXPONENTIAL: Self = Self { takes_lambda: true, yardstick: Some(Criterion::Entropic), ..Self::PLAIN };
}

pub(crate) trait Rule: 'static {
    const TRAITS: Traits;
}

/// A bound on the rounding error of one backup: `per_span`·(max x − min x) + `absolute`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rounding {
    pub per_span: f64,
    pub absolute: f64,
}

/// What planners need: the sure amount that a gamble is worth.
pub(crate) trait Backup: Rule {
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, watch: &mut Watch<R>) -> R;

    /// For up to `count` outcomes, with a relative error of `unit` in each operation.
    fn rounding(count: f64, unit: f64, lambda: f64, precision: Precision) -> Rounding;
}

/// What learners need: a step from the estimate `q` toward a target. A sampled target is one [`Sure`] outcome, and
/// `vi-damped` passes all the outcomes for the same step in expectation.
pub(crate) trait Update: Rule {
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, watch: &mut Watch<R>) -> R;
}

/// Turns a [`Criterion`] into the type of its backup, so that a loop can be compiled for it.
pub(crate) trait WithBackup {
    type Output;
    fn with<C: Backup>(self) -> Self::Output;
}

/// The same for its update.
pub(crate) trait WithUpdate {
    type Output;
    fn with<C: Update>(self) -> Self::Output;
}

macro_rules! criteria {
    (@offer $visitor:ident $rule:ty, true) => { Some($visitor.with::<$rule>()) };
    (@offer $visitor:ident $rule:ty, false) => { None };
    ($($(#[$doc:meta])* $name:ident: $rule:ty { backup: $backup:tt, update: $update:tt })*) => {
        /// How a run weighs uncertain outcomes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[derive(strum::EnumString, strum::IntoStaticStr, strum::VariantNames, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        pub enum Criterion {
            $($(#[$doc])* $name,)*
        }

        impl Criterion {
            pub(crate) fn traits(self) -> Traits {
                match self { $(Self::$name => <$rule>::TRAITS,)* }
            }
            pub(crate) fn has_backup(self) -> bool {
                match self { $(Self::$name => $backup,)* }
            }
            pub(crate) fn has_update(self) -> bool {
                match self { $(Self::$name => $update,)* }
            }
            #[inline(always)]
            pub(crate) fn with_backup<V: WithBackup>(self, visitor: V) -> Option<V::Output> {
                match self { $(Self::$name => criteria!(@offer visitor $rule, $backup),)* }
            }
            #[inline(always)]
            pub(crate) fn with_update<V: WithUpdate>(self, visitor: V) -> Option<V::Output> {
                match self { $(Self::$name => criteria!(@offer visitor $rule, $update),)* }
            }
            /// The module that defines it, which is also the name of its CUDA header.
            #[cfg(test)]
            pub(crate) fn module(self) -> &'static str {
                match self { $(Self::$name => stringify!($rule).split("::").next().unwrap(),)* }
            }
        }
    };
}

criteria! {
    /// The expected value.
    Neutral: neutral::Neutral { backup: true, update: true }
    /// Exponential expected utility by LogSumExp, which cannot overflow.
    Entropic: entropic::Entropic { backup: true, update: true }
    /// Exponential expected utility, computed as written.
    Eeu: eeu::Eeu<Exponential> { backup: true, update: true }
    /// `eeu` with a utility that continues as a straight line.
    EeuTrunc: eeu::Eeu<Truncated> { backup: false, update: true }
    /// The exponential transformation of the TD error.
    Etd: etd::Etd<Exponential> { backup: false, update: true }
    /// `etd` with a utility that continues as a straight line.
    EtdTrunc: etd::Etd<Truncated> { backup: false, update: true }
    /// The soft-indicator transformation of the TD error.
    Sitd: sitd::Sitd { backup: false, update: true }
}

impl Criterion {
    /// The criterion that this one's policies are judged by.
    pub(crate) fn yardstick(self) -> Self {
        self.traits().yardstick.unwrap_or(self)
    }
}
