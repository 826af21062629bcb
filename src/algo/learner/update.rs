//! The phases of a tick that the learners share: look ahead, and apply the criterion.

use std::marker::PhantomData;

use super::act::row_worth;
use super::block::{Block, Worker};
use super::model::{LearnerModel, ROW};
use crate::criterion::{Criterion, Sure, Update, WithUpdate, hedged};
use crate::num::{Mask, Real};

impl<R: Real, const N: usize> Block<R, N> {
    /// Sets `best_next` from the rows in `next`, which the tables are aimed at, and then aims them at `slot`.
    #[inline(always)]
    pub fn look_ahead(&mut self, model: &LearnerModel<R::Float>) {
        if model.narrow > 0 {
            self.columns_worth(self.tables.columns_from::<R>(self.gamma.isa(), 0), model).store(&mut self.best_next);
        } else {
            self.scanned_worth().store(&mut self.best_next);
        }
        self.tables.aim(&self.slot);
    }

    #[inline(always)]
    pub fn look_ahead_alone(&mut self, lane: usize, model: &LearnerModel<R::Float>) {
        let beta = self.hedges.then(|| self.risk.parameter.lane(lane));
        self.best_next[lane] = row_worth(model.row(self.tables.of(lane), self.next[lane]), beta);
    }

    /// [`row_worth`] of short rows.
    #[inline(always)]
    pub fn columns_worth(&self, [a, b, c, d]: [R; ROW], model: &LearnerModel<R::Float>) -> R {
        let best = a.at_least(b).at_least(c.at_least(d));
        if !self.hedges {
            return best;
        }
        let mut worst = a;
        for (action, q) in (1..).zip([b, c, d]) {
            worst = if action < model.narrow { worst.at_most(q) } else { worst };
        }
        hedged(best, worst, self.risk.parameter)
    }
}

/// Updates the slots that the tables are aimed at.
#[inline(always)]
pub(super) fn replay<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    for block in &mut *blocks {
        block.tables.gather(&mut block.q);
    }
    apply(blocks);
    worker.tick += 1;
    for block in blocks {
        block.tables.scatter(&block.q);
        block.end_stopped_runs(worker);
    }
}

/// Counts the update of each lane's `slot`, and sets its step.
#[inline(never)]
fn slow_down<R: Real, const N: usize>(blocks: &mut [Block<R, N>]) {
    let isa = blocks[0].gamma.isa();
    accelerated!(R, isa, {
        for Block { counts, slot, .. } in &mut *blocks {
            counts.iter_mut().for_each(|counts| counts.aim(slot));
        }
        for Block { counts, scratch, .. } in &mut *blocks {
            counts.iter().for_each(|counts| counts.gather(scratch));
        }
        for Block { counts, scratch, risk, .. } in blocks {
            let count = R::load(isa, scratch) + risk.alpha.constant(1.0);
            count.store(scratch);
            risk.slow_down(count);
            counts.iter_mut().for_each(|counts| counts.scatter(scratch));
        }
    });
}

/// Replaces each `q` by its update, and marks the runs that this stops.
fn apply<R: Real, const N: usize, C: Update>(blocks: &mut [Block<R, N>]) {
    let isa = blocks[0].gamma.isa();
    if blocks[0].kind.decays {
        slow_down(blocks);
    }
    accelerated!(R, isa, {
        for block in blocks {
            let target = R::load(isa, &block.best_next).fma(block.gamma, R::load(isa, &block.reward));
            let mut watch = block.kind.watch(isa);
            let q = C::update(R::load(isa, &block.q), &Sure(target), &block.risk, &mut watch);
            let q = block.kind.precision.stored(q);
            q.store(&mut block.q);

            let mut sound = q.finite();
            if C::TRAITS.computes_utility {
                sound = sound & watch.largest.finite();
                let largest = block.episode_utility.at_least(watch.largest);
                block.episode_utility = R::select(sound, largest, block.episode_utility);
            }
            block.overflowed = (!sound).bits();
            if C::TRAITS.inverts_utility {
                block.vanished = watch.vanished.bits();
                watch.underflowed().lanes().for_each(|lane| block.lanes[lane].run.underflows += 1);
            }
        }
    });
}

pub(super) type Apply<R, const N: usize> = fn(&mut [Block<R, N>]);

pub(super) fn compiled_for<R: Real, const N: usize>(criterion: Criterion) -> Apply<R, N> {
    struct Compile<R, const N: usize>(PhantomData<R>);
    impl<R: Real, const N: usize> WithUpdate for Compile<R, N> {
        type Output = Apply<R, N>;
        fn with<C: Update>(self) -> Self::Output {
            apply::<R, N, C>
        }
    }
    criterion.with_update(Compile(PhantomData)).expect("a plan holds only criteria that the algorithm takes")
}
