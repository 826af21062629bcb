//! The inner loop: some places of a sweep, for a vector of runs.

use std::marker::PhantomData;
use std::ops::Range;

use super::{PlannerModel, few_ulps};
use crate::criterion::{
    Backup, Outcomes, Risk, Rule, Update, UtilityMonitor, WithBackup, WithUpdate, mixed_with_worst,
};
use crate::engine::Kind;
use crate::model::Outcome;
use crate::num::{Mask, Real};

/// What all places of a sweep read.
pub(super) struct Shared<'a, R: Real> {
    pub model: &'a PlannerModel<R::Float>,
    pub kind: Kind,
    pub risk: Risk<R>,
    pub gamma: R,
    /// For a sweep that evaluates policies: the lanes that take part, and the action in each place.
    pub evaluated: Option<(R::Mask, &'a [R])>,
}

/// V by place, and then the end of the episode.
pub(super) enum Values<'a, R> {
    InPlace(&'a mut [R]),
    /// `new` holds only the places that are being swept.
    Apart {
        old: &'a [R],
        new: &'a mut [R],
    },
}

/// Consecutive places, with their Q.
pub(super) struct Part<'a, R> {
    pub places: Range<usize>,
    pub v: Values<'a, R>,
    pub q: &'a mut [R],
    /// How far the sweep moves each V, or 0 if that is only rounding.
    pub moves: &'a mut [R],
}

/// The outcomes of one pair, each worth r + γ·V(next).
struct Worths<'a, R: Real> {
    terms: &'a [Outcome<R::Float>],
    v: &'a [R],
    gamma: R,
}

impl<R: Real> Outcomes<R> for Worths<'_, R> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.terms.len()
    }
    #[inline(always)]
    fn probability(&self, index: usize) -> R::Float {
        self.terms[index].probability
    }
    #[inline(always)]
    fn chance(&self, index: usize) -> R {
        R::splat(self.gamma.isa(), self.probability(index))
    }
    #[inline(always)]
    fn worth(&self, index: usize) -> R {
        let term = &self.terms[index];
        // The last value is that of the episode's end. Clamping to it takes no branch, and leaves no bound to check.
        let Some(end) = self.v.len().checked_sub(1) else { unreachable!() };
        self.v[end.min(term.next.unwrap_or(u32::MAX) as usize)].fma(self.gamma, R::splat(self.gamma.isa(), term.reward))
    }
}

/// What a sweep, or a part of one, did to each lane. Parts merge in any order to the same bits.
pub(super) struct SweepStats<R: Real> {
    /// As in a `SweepReport`, and then the largest utility.
    pub change: R,
    pub lowest: R,
    pub highest: R,
    pub size: R,
    pub largest: R,
    /// Lanes, as bits.
    pub overflowed: u64,
    pub vanished: u64,
    pub underflowed: u64,
}

impl<R: Real> SweepStats<R> {
    pub fn merge(self, other: Self) -> Self {
        Self {
            change: self.change.at_least(other.change),
            lowest: self.lowest.at_most(other.lowest),
            highest: self.highest.at_least(other.highest),
            size: self.size.at_least(other.size),
            largest: self.largest.at_least(other.largest),
            overflowed: self.overflowed | other.overflowed,
            vanished: self.vanished | other.vanished,
            underflowed: self.underflowed | other.underflowed,
        }
    }
}

/// Replaces each Q by `action_value(q, outcomes, risk, monitor)`, and sets V from them.
#[inline(always)]
fn visit<R: Real, C: Rule>(
    shared: &Shared<R>,
    Part { places, mut v, q, moves }: Part<R>,
    action_value: impl Fn(&R, &Worths<R>, &Risk<R>, &mut UtilityMonitor<R>) -> R,
) -> SweepStats<R> {
    let Shared { model, kind, risk, gamma, evaluated } = *shared;
    let (zero, first_place, first_pair) = (gamma.constant(0.0), places.start, model.pairs(places.clone()).start);
    let (mut monitor, all_terms) = (kind.monitor(gamma.isa()), model.terms());
    // `poison` stays 0 until it meets an infinity or a NaN.
    let (mut change, mut size, mut poison) = (zero, zero, zero);
    let (mut lowest, mut highest) = (zero.constant(f64::INFINITY), zero.constant(f64::NEG_INFINITY));
    let slack = zero.constant(few_ulps(kind.precision));
    for place in places {
        let old: &[R] = match &v {
            Values::InPlace(old) => old,
            Values::Apart { old, .. } => old,
        };
        let (mut chosen, mut worst) = (zero.constant(f64::NEG_INFINITY), zero.constant(f64::INFINITY));
        for (action, pair) in model.pairs(place..place + 1).enumerate() {
            let taken = evaluated.map(
                #[inline(always)]
                |(lanes, policy)| lanes & policy[place].equals(zero.constant(action as f64)),
            );
            if let Some(taken) = taken
                && !C::TRAITS.weighs_worst_action
                && !taken.any()
            {
                continue;
            }
            let terms = &all_terms[model.first_term[pair] as usize..model.first_term[pair + 1] as usize];
            let entry = &mut q[pair - first_pair];
            let value =
                kind.precision.stored(action_value(entry, &Worths { terms, v: old, gamma }, &risk, &mut monitor));
            chosen = if let Some(taken) = taken { R::select(taken, value, chosen) } else { chosen.at_least(value) };
            (*entry, worst, poison) = (value, worst.at_most(value), value.fma(zero, poison));
        }
        let mut value = if C::TRAITS.weighs_worst_action {
            kind.precision.stored(mixed_with_worst(chosen, worst, risk.parameter))
        } else {
            chosen
        };
        if let Some((lanes, _)) = evaluated {
            value = R::select(lanes, value, old[place]);
        }
        let moved = value - old[place];
        let past_rounding = R::select((slack * value.magnitude()).below(moved.magnitude()), moved, zero);
        moves[place - first_place] = past_rounding;
        (lowest, highest) = (lowest.at_most(past_rounding), highest.at_least(past_rounding));
        (change, size) = (change.at_least(moved.magnitude()), size.at_least(value.magnitude()));
        match &mut v {
            Values::InPlace(new) => new[place] = value,
            Values::Apart { new, .. } => new[place - first_place] = value,
        }
    }
    let (overflowed, vanished) = ((!(poison + monitor.largest).finite()).bits(), monitor.vanished.bits());
    SweepStats {
        change,
        lowest,
        highest,
        size,
        largest: monitor.largest,
        overflowed,
        vanished,
        underflowed: monitor.underflowed().bits(),
    }
}

pub(super) type Visit<R> = fn(&Shared<R>, Part<R>) -> SweepStats<R>;

struct Compile<R>(PhantomData<R>);

macro_rules! compile {
    ($visitor:ident, $offer:ident, |$q:pat_param, $outcomes:ident, $risk:ident, $monitor:ident| $value:expr) => {
        impl<R: Real> $visitor for Compile<R> {
            type Output = Visit<R>;
            fn with<C: $offer>(self) -> Visit<R> {
                |shared, part| {
                    accelerated!(R, shared.gamma.isa(), {
                        visit::<R, C>(
                            shared,
                            part,
                            #[inline(always)]
                            |$q, $outcomes, $risk, $monitor| $value,
                        )
                    })
                }
            }
        }
    };
}

compile!(WithBackup, Backup, |_, outcomes, risk, monitor| C::backup(outcomes, risk, monitor));
compile!(WithUpdate, Update, |q, outcomes, risk, monitor| C::update(*q, outcomes, risk, monitor));

pub(super) fn compiled_for<R: Real>(kind: Kind) -> Visit<R> {
    let (criterion, compile) = (kind.criterion, Compile(PhantomData));
    let visit =
        if kind.algorithm.is_damped() { criterion.with_update(compile) } else { criterion.with_backup(compile) };
    visit.expect("a plan holds only criteria that the algorithm takes")
}
