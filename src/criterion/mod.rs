//! Risk criteria, as pure functions of numbers. `kernels/criterion` holds the same formulas for CUDA.
//!
//! A criterion offers a [`Backup`], an [`Update`] or both, and that decides which algorithms take it.

mod cvar;
mod eeu;
mod entropic;
mod erm;
mod etd;
mod neutral;
mod outcomes;
mod pessimistic;
mod piecewise;
#[cfg(test)]
mod properties;
mod risk;
mod robust_interval;
mod robust_kl;
mod robust_l1;
mod robust_l2;
mod shortfall;
mod sitd;
mod static_tail;
mod utility;
mod worst_case;

pub(crate) use entropic::Entropic;
#[cfg(test)]
pub(crate) use entropic::SMALLEST_BLEND;
pub(crate) use outcomes::{Certain, Outcomes};
pub(crate) use pessimistic::mixed_with_worst;
pub(crate) use risk::Risk;
#[cfg(test)]
pub(crate) use robust_kl::MOST_KL_STEPS;
pub use shortfall::Utility;
pub(crate) use utility::UtilityMonitor;
use utility::{Exponential, Truncated};

use crate::num::{Precision, Real};

/// `eeu`, which has the same value as `entropic` but computes the textbook formula directly.
pub(crate) type Eeu = eeu::Eeu<Exponential>;

/// The setting that controls a criterion's attitude to risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parameter {
    Lambda,
    Kappa,
    Beta,
    Level,
    Radius,
}

/// What the rest of the program needs to know about a criterion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Traits {
    pub parameter: Option<Parameter>,
    /// It computes U(x) = sign(λ)·e^(λx) directly, so it can overflow.
    pub computes_utility: bool,
    /// It computes U⁻¹, so it can underflow too.
    pub inverts_utility: bool,
    /// It needs γ < 1, because its utility is truncated at a bound on the values.
    pub needs_discount: bool,
    /// Its update takes no step size and never raises an estimate, so the estimates have to start high.
    pub only_falls: bool,
    /// A state's value is its best Q mixed with its worst, by [`mixed_with_worst`].
    pub weighs_worst_action: bool,
    /// It applies once to the whole return, and not at each step.
    pub is_whole: bool,
    /// Its best policies depend on the return so far.
    pub tracks_target: bool,
    /// An adversary moves the probabilities of each action's outcomes, but not those with which actions are drawn.
    pub is_robust: bool,
    /// It calls a [`Utility`] that the caller supplies, so it has no CUDA kernel.
    pub is_supplied: bool,
    /// The criterion that its policies are evaluated by, if that is a different one.
    pub objective: Option<Criterion>,
}

impl Traits {
    const PLAIN: Self = Self {
        parameter: None,
        computes_utility: false,
        inverts_utility: false,
        needs_discount: false,
        only_falls: false,
        weighs_worst_action: false,
        is_whole: false,
        tracks_target: false,
        is_robust: false,
        is_supplied: false,
        objective: None,
    };
    /// The traits of an alternative to `entropic`, whose policies are evaluated by `entropic`.
    const EXPONENTIAL: Self = Self { objective: Some(Criterion::Entropic), ..Self::taking(Parameter::Lambda) };
    const ROBUST: Self = Self { is_robust: true, ..Self::taking(Parameter::Radius) };

    const fn taking(parameter: Parameter) -> Self {
        Self { parameter: Some(parameter), ..Self::PLAIN }
    }
}

/// The type of a criterion.
pub(crate) trait Rule: 'static {
    const TRAITS: Traits;
}

/// A bound on the rounding error of one backup: `per_span`·(max x − min x) + `absolute`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rounding {
    pub per_span: f64,
    pub absolute: f64,
}

/// What planners need: the certainty equivalent of a gamble.
///
/// Their error bounds rely on three properties, which `properties.rs` tests for every backup. It is monotone in each
/// outcome, adding a constant to all outcomes adds that constant to it, and it lies between the worst and the best.
pub(crate) trait Backup: Rule {
    fn backup<R: Real>(outcomes: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R;

    /// Bounds the rounding error for up to `count` outcomes, if each operation has a relative error of `unit`. The
    /// default suits a weighted mean of the outcomes.
    fn rounding(count: f64, unit: f64, _parameter: f64, _: Precision) -> Rounding {
        Rounding { per_span: (3.0 * count + 8.0) * unit, absolute: 0.0 }
    }
}

/// What learners need: a step from the estimate `q` toward a target. A sampled target is one [`Certain`] outcome.
/// `vi-damped` passes all the outcomes, to take the expected step.
pub(crate) trait Update: Rule {
    fn update<R: Real>(q: R, targets: &impl Outcomes<R>, risk: &Risk<R>, monitor: &mut UtilityMonitor<R>) -> R;
}

/// Turns a [`Criterion`] into the type of its backup, so that a loop can be compiled for it.
pub(crate) trait WithBackup {
    type Output;
    fn with<C: Backup>(self) -> Self::Output;
}

/// Turns a [`Criterion`] into the type of its update, as [`WithBackup`] does for its backup.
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
        #[derive(strum::Display)]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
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
    /// Exponential expected utility, computed directly from its formula.
    Eeu: eeu::Eeu<Exponential> { backup: true, update: true }
    /// `eeu` with a utility that continues as a straight line.
    EeuTrunc: eeu::Eeu<Truncated> { backup: false, update: true }
    /// The exponential transformation of the TD error.
    Etd: etd::Etd<Exponential> { backup: false, update: true }
    /// `etd` with a utility that continues as a straight line.
    EtdTrunc: etd::Etd<Truncated> { backup: false, update: true }
    /// The soft-indicator transformation of the TD error.
    Sitd: sitd::Sitd { backup: false, update: true }
    /// A piecewise linear utility, whose slopes for gains and for losses are set by κ.
    Piecewise: piecewise::Piecewise { backup: true, update: true }
    /// The worst outcome.
    WorstCase: worst_case::WorstCase { backup: true, update: true }
    /// The expected value, if the worst action is taken with probability β.
    Pessimistic: pessimistic::Pessimistic { backup: true, update: true }
    /// The nested conditional value at risk: at each step, the mean of the worst fraction of the outcomes.
    Cvar: cvar::Cvar { backup: true, update: false }
    /// The worst mean within an L1 distance of the probabilities.
    RobustL1: robust_l1::RobustL1 { backup: true, update: false }
    /// The worst mean within a Euclidean distance of the probabilities.
    RobustL2: robust_l2::RobustL2 { backup: true, update: false }
    /// The worst mean within a relative entropy of the probabilities.
    RobustKl: robust_kl::RobustKl { backup: true, update: false }
    /// The worst mean with each probability in an interval.
    RobustInterval: robust_interval::RobustInterval { backup: true, update: false }
    /// The entropic risk of the whole return.
    Erm: erm::WholeReturn<false> { backup: true, update: false }
    /// The entropic value at risk of the whole return.
    Evar: erm::WholeReturn<true> { backup: false, update: false }
    /// The utility-shortfall rule with the [`Utility`] in [`Options::utility`](crate::Options::utility).
    Shortfall: shortfall::Shortfall { backup: true, update: true }
    /// The conditional value at risk of the whole return, which is the mean of its worst fraction.
    StaticCvar: static_tail::StaticTail { backup: false, update: false }
    /// The value at risk of the whole return: the largest amount below which it falls with at most a given chance.
    StaticVar: static_tail::StaticTail { backup: false, update: false }
}

impl Criterion {
    /// Why a planner that only repeats backups cannot run it, in words that follow its name.
    pub(crate) fn objection_to_backup(self) -> Option<&'static str> {
        self.objection_to_repeating().or((!self.has_backup()).then_some("has no backup"))
    }

    /// The same for an algorithm that repeats updates.
    pub(crate) fn objection_to_update(self) -> Option<&'static str> {
        self.objection_to_repeating().or((!self.has_update()).then_some("has no update"))
    }

    /// The same for one whose estimates may also start below their true values.
    pub(crate) fn objection_to_update_from_below(self) -> Option<&'static str> {
        self.objection_to_update().or(self.traits().only_falls.then_some("needs a table that starts high"))
    }

    fn objection_to_repeating(self) -> Option<&'static str> {
        self.traits().is_whole.then_some("needs the backward induction of vi")
    }

    /// The built-in criteria that apply at each step.
    pub(crate) fn nested() -> impl Iterator<Item = Self> {
        let all = <Self as strum::VariantArray>::VARIANTS.iter().copied();
        all.filter(|criterion| !criterion.traits().is_whole && !criterion.traits().is_supplied)
    }

    /// Whether a gamble and a parameter are all that it needs, with no model and no utility from the caller.
    pub(crate) fn applies_to_one_gamble(self) -> bool {
        let Traits { is_whole, is_supplied, needs_discount, weighs_worst_action, .. } = self.traits();
        !(is_whole || is_supplied || needs_discount || weighs_worst_action)
    }

    /// The criterion that this one's policies are evaluated by.
    pub(crate) fn objective(self) -> Self {
        self.traits().objective.unwrap_or(self)
    }
}
