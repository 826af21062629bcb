//! One sweep over the model, for a vector of runs.

use std::marker::PhantomData;

use super::{PlannerModel, PlannerRun, Term};
use crate::algo::{Algo, Kind};
use crate::criterion::{Backup, Outcomes, Risk, Update, Watch, WithBackup, WithUpdate};
use crate::env::Mdp;
use crate::num::{Float, Precision, Real};

pub(super) struct Tables<R> {
    /// By state, and then the end of the episode.
    pub v: Vec<R>,
    /// By pair.
    pub q: Vec<R>,
    pub risk: Risk<R>,
    gamma: R,
    precision: Precision,
}

impl<R: Real> Tables<R> {
    pub fn new(isa: R::Isa, mdp: &Mdp, precision: Precision) -> Self {
        let zero = R::splat(isa, Default::default());
        let (v, q) = (vec![zero; mdp.states() + 1], vec![zero; mdp.pair_count()]);
        Self { v, q, risk: Risk::zeros(isa), gamma: zero, precision }
    }

    pub fn restart(&mut self, lane: usize, run: &PlannerRun<R::Float>) {
        // Only `vi-damped` reads Q before it writes it.
        let read: &mut [R] = if run.threshold > 0.0 { &mut self.q } else { &mut [] };
        self.v.iter_mut().chain(read).for_each(|entry| entry.set_lane(lane, Default::default()));
        self.risk.set_lane(lane, &run.risk);
        self.gamma.set_lane(lane, R::Float::from_f64(run.gamma));
    }
}

/// The outcomes of one pair, each worth r + γ·V(next).
struct Worths<'a, R: Real> {
    terms: &'a [Term<R::Float>],
    v: &'a [R],
    gamma: R,
}

impl<'a, R: Real> Worths<'a, R> {
    #[inline(always)]
    fn of(pair: usize, model: &'a PlannerModel<R::Float>, v: &'a [R], gamma: R) -> Self {
        Self { terms: &model.terms[model.first_term[pair] as usize..model.first_term[pair + 1] as usize], v, gamma }
    }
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
    fn worth(&self, index: usize) -> R {
        let term = &self.terms[index];
        self.v[term.next as usize].fma(self.gamma, R::splat(self.gamma.isa(), term.reward))
    }
}

/// What a sweep did, lane by lane.
pub(super) struct Swept<R: Real> {
    pub change: R,
    pub lowest: R,
    pub highest: R,
    pub overflowed: R::Mask,
    pub watch: Watch<R>,
}

/// Takes each state's new Q from `action_value(tables, pair, watch)`, and sets V to the best.
#[inline(always)]
fn improve<R: Real>(
    tables: &mut Tables<R>,
    model: &PlannerModel<R::Float>,
    mut watch: Watch<R>,
    action_value: impl Fn(&Tables<R>, usize, &mut Watch<R>) -> R,
) -> Swept<R> {
    let zero = tables.gamma.constant(0.0);
    // `poison` stays 0 until it meets an infinity or a NaN.
    let (mut change, mut lowest, mut highest, mut poison) = (zero, zero, zero, zero);
    for &state in &model.order {
        let state = state as usize;
        let mut best = zero.constant(f64::NEG_INFINITY);
        for pair in model.first_pair[state] as usize..model.first_pair[state + 1] as usize {
            let q = action_value(tables, pair, &mut watch);
            (tables.q[pair], best, poison) = (q, best.at_least(q), q.fma(zero, poison));
        }
        change = change.at_least((best - tables.v[state]).magnitude());
        (tables.v[state], lowest, highest) = (best, lowest.at_most(best), highest.at_least(best));
    }
    Swept { change, lowest, highest, overflowed: !(poison + watch.largest).finite(), watch }
}

/// `vi`: Gauss–Seidel, in the model's order.
fn in_place<R: Real, C: Backup>(tables: &mut Tables<R>, model: &PlannerModel<R::Float>) -> Swept<R> {
    R::accelerated(
        tables.gamma.isa(),
        #[inline(always)]
        || {
            let (risk, gamma, precision) = (tables.risk, tables.gamma, tables.precision);
            improve(
                tables,
                model,
                Watch::new(gamma.isa(), precision),
                #[inline(always)]
                |tables, pair, watch| {
                    precision.stored(C::backup(&Worths::of(pair, model, &tables.v, gamma), &risk, watch))
                },
            )
        },
    )
}

/// `vi-damped`: every Q takes its step from the old V.
fn damped<R: Real, C: Update>(tables: &mut Tables<R>, model: &PlannerModel<R::Float>) -> Swept<R> {
    R::accelerated(
        tables.gamma.isa(),
        #[inline(always)]
        || {
            let (risk, gamma, precision) = (tables.risk, tables.gamma, tables.precision);
            let mut watch = Watch::new(gamma.isa(), precision);
            for (pair, q) in tables.q.iter_mut().enumerate() {
                *q = precision.stored(C::update(*q, &Worths::of(pair, model, &tables.v, gamma), &risk, &mut watch));
            }
            improve(tables, model, watch, |tables, pair, _| tables.q[pair])
        },
    )
}

type Sweep<R> = fn(&mut Tables<R>, &PlannerModel<<R as Real>::Float>) -> Swept<R>;

struct Compile<R>(PhantomData<R>);

impl<R: Real> WithBackup for Compile<R> {
    type Output = Sweep<R>;
    fn with<C: Backup>(self) -> Sweep<R> {
        in_place::<R, C>
    }
}

impl<R: Real> WithUpdate for Compile<R> {
    type Output = Sweep<R>;
    fn with<C: Update>(self) -> Sweep<R> {
        damped::<R, C>
    }
}

pub(super) fn compiled_for<R: Real>(kind: Kind) -> Sweep<R> {
    let (criterion, compile) = (kind.criterion, Compile(PhantomData));
    let sweep = if kind.algo == Algo::Vi { criterion.with_backup(compile) } else { criterion.with_update(compile) };
    sweep.expect("a plan holds only criteria that the algorithm takes")
}
