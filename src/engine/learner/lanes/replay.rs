//! Learners that replay. Each lane acts on its own until a batch is due. Then all lanes replay their batches together,
//! one transition in each tick.

use fearless_simd::Simd;

use super::apply::update_slots;
use super::block::{Block, Trainer};
use super::sampler::Transitions;
use crate::engine::learner::model::{END, LearnerModel};
use crate::engine::learner::rule::Learner;
use crate::num::{Aligned, Flags, Float, Integer, LaneAddresses, Lanes, U32Lanes, random, set_bits};

/// A [`Buffer`](crate::engine::learner::Buffer) for each lane. The lanes' entries for one position lie side by side.
pub(super) struct Buffers<'a, S: Simd> {
    filled: U32Lanes<S>,
    /// The size of the batch that is being replayed.
    size: U32Lanes<S>,
    order: LaneAddresses<S, Aligned<u32>>,
    ring: LaneAddresses<S, Aligned<u32>>,
    transitions: Transitions<'a, S>,
    cursors: [u32; 16],
}

impl<'a, S: Simd> Buffers<'a, S> {
    pub fn new<T: Float>(isa: S, model: &'a LearnerModel<T>) -> Self {
        let (none, empty) = (U32Lanes::splat(isa, 0), || LaneAddresses::at_zeros(isa, 0, 0));
        let transitions = Transitions::new(isa, model);
        Self { filled: none, size: none, order: empty(), ring: empty(), transitions, cursors: [0; 16] }
    }

    fn clear(&mut self, lane: usize) {
        self.filled.set_lane(lane, 0);
        self.size.set_lane(lane, 0);
        self.cursors[lane] = 0;
    }

    #[inline(always)]
    fn push(&mut self, lane: usize, transition: u32, capacity: u32) {
        let cursor = self.cursors[lane];
        let position = cursor as usize * U32Lanes::<S>::LANES + lane;
        if cursor == self.filled.lane(lane) {
            self.order.grow(position + U32Lanes::<S>::LANES);
            self.ring.grow(position + 1);
            self.order[position] = position as u32;
            self.filled.set_lane(lane, cursor + 1);
        }
        self.ring[position] = transition;
        self.cursors[lane] = if cursor + 1 == capacity { 0 } else { cursor + 1 };
    }

    /// The lanes whose batch has more than so many transitions.
    #[inline(always)]
    fn has_more(&self, drawn: u32) -> Flags<S> {
        self.size.constant(drawn).is_less(self.size)
    }

    /// The first phase of a draw: picks one of the positions that have not been `drawn`.
    #[inline(always)]
    fn pick(&mut self, drawn: u32, stream: &mut [U32Lanes<S>; 4]) {
        let (has_more, mut advanced, drawn) = (self.has_more(drawn), *stream, self.size.constant(drawn));
        let ahead = random::below(random::next_word(&mut advanced), self.filled.minus(drawn));
        for word in 0..4 {
            stream[word] = U32Lanes::select(has_more, advanced[word], stream[word]);
        }
        let pick = U32Lanes::select(has_more, drawn.plus(ahead), drawn);
        self.order.point_at((pick << U32Lanes::<S>::LANES.ilog2()) | U32Lanes::counting(pick.isa()));
    }

    /// The second phase moves the picked position to the front.
    #[inline(always)]
    fn swap(&mut self, drawn: u32) {
        let (first, picked) = (drawn as usize * U32Lanes::<S>::LANES, self.order.gather_words(0));
        let displaced = U32Lanes::load(picked.isa(), &self.order[first..]);
        self.order.scatter(
            #[inline(always)]
            |lane| displaced.lane(lane),
        );
        picked.store(&mut self.order[first..]);
        self.ring.point_at(picked);
    }
}

pub(super) fn slice<A: Learner, L: Lanes>(
    blocks: &mut [Block<L>],
    buffers: &mut [Buffers<L::Isa>],
    trainer: &mut Trainer<L>,
) {
    let model = trainer.model;
    accelerated!(L, blocks[0].isa(), {
        let mut longest = 0;
        for (block, buffers) in blocks.iter_mut().zip(&mut *buffers) {
            for lane in set_bits(block.busy) {
                block.act_until_due::<A>(lane, buffers, trainer);
            }
            longest = longest.max(buffers.size.largest());
        }
        for buffers in &mut *buffers {
            buffers.order.grow(longest as usize * L::LANES);
        }
        for drawn in 0..longest {
            for (block, buffers) in blocks.iter_mut().zip(&mut *buffers) {
                buffers.pick(drawn, &mut block.actor.stream);
            }
            for buffers in &mut *buffers {
                buffers.swap(drawn);
            }
            for buffers in &mut *buffers {
                // A lane whose batch is done replays the model's first transition, which belongs to the slot `END`.
                let taken = buffers.ring.gather_words(0);
                buffers.transitions.point_at::<L>(U32Lanes::select(buffers.has_more(drawn), taken, taken.constant(0)));
            }
            for (Block { episode, update, tables, .. }, buffers) in blocks.iter_mut().zip(&*buffers) {
                (episode.reward, episode.next, update.slot) = buffers.transitions.load();
                match model.short_width() {
                    Some(_) => tables.point_at(episode.next),
                    None => tables.point_at_long_rows(episode.next, model),
                }
            }
            for block in &mut *blocks {
                block.set_target(match model.short_width() {
                    Some(actions) => A::next_value(&mut block.next_state(block.tables.short_row(actions))),
                    None => A::next_value(&mut block.next_state(block.tables.long_row())),
                });
            }
            update_slots(blocks, trainer, |block, position, lane, trainer| {
                block.lanes[lane].run.updates -= u64::from(buffers[position].size.lane(lane) - drawn - 1);
                block.end_run(lane, trainer);
                buffers[position].clear(lane);
            });
        }
    })
}

impl<L: Lanes> Block<'_, L> {
    /// Steps `lane` through the environment, and on into later episodes and runs, until it has a batch to replay.
    #[inline(always)]
    fn act_until_due<A: Learner>(&mut self, lane: usize, buffers: &mut Buffers<L::Isa>, trainer: &mut Trainer<L>) {
        self.lanes[lane].run.stream = self.stream_of(lane);
        while self.busy >> lane & 1 == 1 && !trainer.progress.is_stopped() {
            if self.lanes[lane].run.state == END {
                if !self.end_episode(lane, trainer) {
                    buffers.clear(lane);
                }
                continue;
            }
            let run = &mut self.lanes[lane].run;
            let (taken, is_due) = run.act::<A>(trainer.model, self.tables.of(lane));
            buffers.push(lane, taken, self.kind.buffer);
            if is_due {
                let (size, stream) = (run.batch.min(buffers.filled.lane(lane)), run.stream);
                run.updates += u64::from(size);
                buffers.size.set_lane(lane, size);
                return self.set_stream(lane, stream);
            }
        }
        buffers.size.set_lane(lane, 0);
    }
}
