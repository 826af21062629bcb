//! The phases of a tick that `ql` and `ql-replay` share: look ahead, apply the criterion, store.

use std::marker::PhantomData;

use super::act::best;
use super::block::{Block, set_bits};
use super::model::{LearnerModel, ROW, Transition};
use crate::criterion::{Criterion, Sure, Update, Watch, WithUpdate};
use crate::num::{Mask, Real};

impl<R: Real, const N: usize> Block<R, N> {
    /// Makes `transition` the subject of `lane`'s next update.
    #[inline(always)]
    pub fn aim(&mut self, lane: usize, transition: Transition<R::Float>, model: &LearnerModel<R::Float>) {
        let table = &self.tables[lane * model.blank.len()..];
        (self.q[lane], self.reward[lane]) = (table[transition.slot as usize], transition.reward);
        (self.slot[lane], self.next[lane]) = (transition.slot, transition.next);
        if model.narrow > 0 {
            self.rows[lane].copy_from_slice(&table[transition.next as usize..][..ROW]);
        } else {
            self.best_next[lane] = best(model.row(table, transition.next)).0;
        }
    }

    #[inline(always)]
    pub fn look_ahead(&mut self, model: &LearnerModel<R::Float>) {
        if model.narrow > 0 {
            for lane in 0..N {
                self.best_next[lane] = best(&self.rows[lane]).0;
            }
        }
    }

    #[inline(always)]
    pub fn store(&mut self, model: &LearnerModel<R::Float>) {
        for lane in 0..N {
            self.tables[lane * model.blank.len() + self.slot[lane] as usize] = self.q[lane];
        }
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
