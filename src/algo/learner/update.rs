//! The phases of a tick that `ql` and `ql-replay` share: look ahead, and apply the criterion.

use std::marker::PhantomData;

use super::act::best;
use super::block::{Block, set_bits};
use super::model::LearnerModel;
use crate::criterion::{Criterion, Sure, Update, Watch, WithUpdate};
use crate::num::{Mask, Real};

impl<R: Real, const N: usize> Block<R, N> {
    /// Sets `best_next` from the rows in `next`, which the tables are aimed at, and then aims them at `slot`.
    #[inline(always)]
    pub fn look_ahead(&mut self, model: &LearnerModel<R::Float>) {
        if model.narrow > 0 {
            let [a, b, c, d] = self.tables.columns::<R>(self.gamma.isa());
            a.at_least(b).at_least(c.at_least(d)).store(&mut self.best_next);
        } else {
            for lane in 0..N {
                self.best_next[lane] = best(model.row(self.tables.of(lane), self.next[lane])).0;
            }
        }
        self.tables.aim(&self.slot);
    }
}

/// Replaces each `q` by its update, and marks the runs that this stops.
fn apply<R: Real, const N: usize, C: Update>(blocks: &mut [Block<R, N>]) {
    let isa = blocks[0].gamma.isa();
    R::accelerated(
        isa,
        #[inline(always)]
        || {
            for block in blocks {
                let target = R::load(isa, &block.best_next).fma(block.gamma, R::load(isa, &block.reward));
                let mut watch = Watch::new(isa, block.precision);
                let q = C::update(R::load(isa, &block.q), &Sure(target), &block.risk, &mut watch);
                let q = block.precision.stored(q);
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
                    set_bits(watch.underflowed().bits()).for_each(|lane| block.lanes[lane].run.underflows += 1);
                }
            }
        },
    );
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
