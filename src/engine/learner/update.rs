//! The phases of a tick that the learners share: set the target, apply the criterion, and store the result.

use std::marker::PhantomData;

use super::block::{Block, Worker};
use super::model::{END, LearnerModel, ROW};
use crate::criterion::{Criterion, Risk, Sure, Update, WithUpdate, hedged};
use crate::engine::RunState;
use crate::num::{Integer, Lanes, Mask, Real, set_bits};

impl<L: Lanes> Block<'_, L> {
    /// Sets the `target` from what the next state is `worth`, and aims the tables at `slot`.
    #[inline(always)]
    pub fn set_target(&mut self, worth: L) {
        self.target = worth.fma(self.gamma, self.reward);
        self.point_at(self.slot);
    }

    pub fn set_lane_target(&mut self, lane: usize, worth: L::Float) {
        let (gamma, reward) = (self.gamma.lane(lane), self.reward.lane(lane));
        self.target.set_lane(lane, accelerated!(L::Float, (), { worth.fma(gamma, reward) }));
    }

    /// [`row_worth`](super::row_worth) of short rows.
    #[inline(always)]
    pub fn columns_worth(&self, [a, b, c, d]: [L; ROW], model: &LearnerModel<L::Float>) -> L {
        let best = a.at_least(b).at_least(c.at_least(d));
        if !self.hedges {
            return best;
        }
        let mut worst = a;
        for (action, q) in (1..).zip([b, c, d]) {
            worst = if action < model.width { worst.at_most(q) } else { worst };
        }
        hedged(best, worst, self.risk.parameter)
    }

    #[inline(always)]
    pub fn store_update(&mut self) {
        self.tables.scatter(
            #[inline(always)]
            |lane| self.q.lane(lane),
        );
    }

    /// The lanes whose update counts, as bits. One of the slot [`END`] only fills the time.
    #[inline(always)]
    fn updating(&self) -> u64 {
        (!self.slot.is(END)).bits() & self.busy
    }

    #[cold]
    fn stop(&mut self, lanes: u64, verdict: RunState) {
        for lane in set_bits(lanes & ((1 << L::LANES) - 1)) {
            if self.updating() >> lane & 1 == 1 {
                (self.lanes[lane].run.verdict, self.stopped) = (verdict as u32, self.stopped | 1 << lane);
            } else {
                self.q.set_lane(lane, Default::default());
            }
        }
    }
}

/// Updates the slots that the tables are aimed at, and passes each lane whose run that has `stopped`.
#[inline(always)]
pub(super) fn update_slots<'a, L: Lanes>(
    blocks: &mut [Block<'a, L>],
    worker: &mut Worker<L>,
    stopped: impl Fn(&mut Block<'a, L>, usize, &mut Worker<L>),
) {
    for block in &mut *blocks {
        block.q = block.tables.gather();
    }
    (worker.apply)(blocks);
    for block in blocks {
        block.store_update();
        for lane in set_bits(std::mem::take(&mut block.stopped)) {
            stopped(block, lane, worker);
        }
    }
}

/// A field of each block in a group. Where the group is short, its last block stands in for the rest.
macro_rules! joined {
    ($group:ident.$field:ident) => {
        Wide::joined(
            $group[0].gamma.isa(),
            #[inline(always)]
            |index| $group[index.min($group.len() - 1)].$field,
        )
    };
}

#[inline(always)]
fn risks<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(group: &[Block<L>]) -> Risk<Wide> {
    Risk::joined(
        group[0].gamma.isa(),
        #[inline(always)]
        |index| &group[index.min(group.len() - 1)].risk,
    )
}

/// Counts the update of each lane's `slot`, and sets its step.
#[inline(never)]
fn decay_step<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(blocks: &mut [Block<L>]) {
    accelerated!(L, blocks[0].gamma.isa(), {
        for Block { counts, firsts, slot, .. } in &mut *blocks {
            let Some(counts) = counts else { return };
            counts.point_at(firsts.plus(*slot));
        }
        for Block { counts, count, .. } in &mut *blocks {
            let Some(counts) = counts else { return };
            *count = counts.gather::<L>() + count.constant(1.0);
        }
        for group in blocks.chunks_mut(Wide::LANES / L::LANES) {
            let mut risk = risks::<L, Wide>(group);
            risk.decay_step(joined!(group.count));
            for index in 0..Wide::LANES / L::LANES {
                let Some(Block { risk: own, counts: Some(counts), count, .. }) = group.get_mut(index) else { break };
                (own.alpha, own.keep) = (risk.alpha.part(index), risk.keep.part(index));
                counts.scatter(
                    #[inline(always)]
                    |lane| count.lane(lane),
                );
            }
        }
    });
}

/// Replaces each `q` by its update, and marks the runs that this stops. exp and log are long chains of dependent
/// operations, so it takes a group of blocks at a time.
fn apply<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>, C: Update>(blocks: &mut [Block<L>]) {
    let (isa, kind) = (blocks[0].gamma.isa(), blocks[0].kind);
    if kind.decays {
        decay_step::<L, Wide>(blocks);
    }
    accelerated!(L, isa, {
        for group in blocks.chunks_mut(Wide::LANES / L::LANES) {
            let mut watch = kind.watch(isa);
            let q = C::update(joined!(group.q), &Sure(joined!(group.target)), &risks::<L, Wide>(group), &mut watch);
            let q = kind.precision.stored(q);
            let is_sound = if C::TRAITS.computes_utility { q.finite() & watch.largest.finite() } else { q.finite() };
            let utility = Wide::select(is_sound, watch.largest, q.constant(0.0));
            for index in 0..Wide::LANES / L::LANES {
                let Some(block) = group.get_mut(index) else { break };
                block.q = q.part(index);
                if C::TRAITS.computes_utility {
                    let largest = block.episode_utility.at_least(utility.part(index));
                    block.episode_utility = L::select(L::mask(block.slot.is(END)), block.episode_utility, largest);
                }
            }
            if (!is_sound).any() || C::TRAITS.inverts_utility && (watch.vanished | watch.underflowed()).any() {
                note(group, [watch.underflowed().bits(), watch.vanished.bits(), (!is_sound).bits()]);
            }
        }
    });
}

/// Takes the lanes of a `group`, as bits, whose update went wrong.
#[cold]
fn note<L: Lanes>(group: &mut [Block<L>], [underflowed, vanished, overflowed]: [u64; 3]) {
    for (first, block) in (0..).step_by(L::LANES).zip(group) {
        set_bits(underflowed >> first & block.updating()).for_each(|lane| block.lanes[lane].run.underflows += 1);
        block.stop(vanished >> first, RunState::Vanished);
        block.stop(overflowed >> first, RunState::Overflowed);
    }
}

pub(super) type Apply<L> = fn(&mut [Block<L>]);

pub(super) fn compiled_for<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(criterion: Criterion) -> Apply<L> {
    struct Compile<L, Wide>(PhantomData<(L, Wide)>);
    impl<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>> WithUpdate for Compile<L, Wide> {
        type Output = Apply<L>;
        fn with<C: Update>(self) -> Self::Output {
            apply::<L, Wide, C>
        }
    }
    let apply = criterion.with_update(Compile::<L, Wide>(PhantomData));
    apply.expect("a plan holds only criteria that the algorithm takes")
}
