//! The phase of a tick that applies the criterion.

use std::marker::PhantomData;

use super::block::{Apply, Block, Trainer};
use crate::criterion::{Criterion, Risk, Update, WithUpdate};
use crate::engine::RunState;
use crate::engine::learner::model::END;
use crate::engine::learner::update::Updated;
use crate::num::{Integer, Lanes, Mask, Real, set_bits};

/// Updates the slots that the tables point at toward their targets. It passes the block, its position and the lane of
/// each run that this has `stopped`.
#[inline(always)]
pub(super) fn update_slots<'a, L: Lanes>(
    blocks: &mut [Block<'a, L>],
    trainer: &mut Trainer<L>,
    mut stopped: impl FnMut(&mut Block<'a, L>, usize, usize, &mut Trainer<L>),
) {
    for block in &mut *blocks {
        block.update.q = block.tables.entries.gather();
    }
    (trainer.apply)(blocks);
    for (position, block) in blocks.iter_mut().enumerate() {
        block.tables.store(&block.update.q);
        for lane in set_bits(std::mem::take(&mut block.update.stopped)) {
            stopped(block, position, lane, trainer);
        }
    }
}

/// One wide vector from a field of each block's update. If the group is short, its last block fills the rest.
macro_rules! joined {
    ($group:ident.$field:ident) => {
        Wide::joined(
            $group[0].isa(),
            #[inline(always)]
            |index| $group[index.min($group.len() - 1)].update.$field,
        )
    };
}

#[inline(always)]
fn risks<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(group: &[Block<L>]) -> Risk<Wide> {
    Risk::joined(
        group[0].isa(),
        #[inline(always)]
        |index| &group[index.min(group.len() - 1)].update.risk,
    )
}

/// Counts the update of each lane's slot, and sets the step size from that count.
#[inline(never)]
fn decay_steps<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(blocks: &mut [Block<L>]) {
    accelerated!(L, blocks[0].isa(), {
        for Block { update, .. } in &mut *blocks {
            let Some(counts) = &mut update.counts else { return };
            counts.point_at(update.slot);
        }
        for Block { update, .. } in &mut *blocks {
            let Some(counts) = &update.counts else { return };
            update.count = counts.entries.gather::<L>() + update.count.constant(1.0);
        }
        for group in blocks.chunks_mut(Wide::LANES / L::LANES) {
            let mut risk = risks::<L, Wide>(group);
            risk.decay_step(joined!(group.count));
            for index in 0..Wide::LANES / L::LANES {
                let Some(Block { update, .. }) = group.get_mut(index) else { break };
                let Some(counts) = &mut update.counts else { break };
                (update.risk.alpha, update.risk.keep) = (risk.alpha.part(index), risk.keep.part(index));
                counts.store(&update.count);
            }
        }
    });
}

/// Replaces each `q` by its update, and marks the runs that this stops. It takes a group of blocks at a time, because
/// exp and log are long chains of dependent operations that only overlap with those of other blocks.
fn apply<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>, C: Update>(blocks: &mut [Block<L>]) {
    let (isa, kind) = (blocks[0].isa(), blocks[0].kind);
    if kind.decays {
        decay_steps::<L, Wide>(blocks);
    }
    accelerated!(L, isa, {
        for group in blocks.chunks_mut(Wide::LANES / L::LANES) {
            let Updated { q, is_finite, utilities } =
                Updated::by::<C>(joined!(group.q), joined!(group.target), &risks::<L, Wide>(group), &kind);
            let utility = Wide::select(is_finite, utilities.largest, q.constant(0.0));
            for index in 0..Wide::LANES / L::LANES {
                let Some(Block { update, .. }) = group.get_mut(index) else { break };
                update.q = q.part(index);
                if C::TRAITS.computes_utility {
                    let largest = update.utility.at_least(utility.part(index));
                    update.utility = L::select(L::mask(update.slot.is(END)), update.utility, largest);
                }
            }
            let (underflowed, vanished) = (utilities.underflowed(), utilities.vanished);
            if (!is_finite).any() || C::TRAITS.inverts_utility && (vanished | underflowed).any() {
                record_failures(group, [underflowed.bits(), vanished.bits(), (!is_finite).bits()]);
            }
        }
    });
}

/// Takes the lanes of a `group` whose update went wrong, as bits.
#[cold]
fn record_failures<L: Lanes>(group: &mut [Block<L>], [underflowed, vanished, overflowed]: [u64; 3]) {
    for (first, Block { update, lanes, busy, .. }) in (0..).step_by(L::LANES).zip(group) {
        // An update of the slot `END` only keeps a waiting lane occupied, and does not count.
        let counting = (!update.slot.is(END)).bits() & *busy;
        set_bits(underflowed >> first & counting).for_each(|lane| lanes[lane].run.underflows += 1);
        for (failed, state) in [(vanished, RunState::Vanished), (overflowed, RunState::Overflowed)] {
            let failed = failed >> first & ((1 << L::LANES) - 1);
            set_bits(failed & counting).for_each(|lane| lanes[lane].run.run_state = state as u32);
            set_bits(failed & !counting).for_each(|lane| update.q.set_lane(lane, Default::default()));
            update.stopped |= failed & counting;
        }
    }
}

pub(super) fn compiled_for<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(criterion: Criterion) -> Apply<L> {
    struct Compile<L, Wide>(PhantomData<(L, Wide)>);
    impl<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>> WithUpdate for Compile<L, Wide> {
        type Output = Apply<L>;
        fn with<C: Update>(self) -> Self::Output {
            apply::<L, Wide, C>
        }
    }
    criterion.with_update(Compile::<L, Wide>(PhantomData)).expect("a learner needs an update")
}
