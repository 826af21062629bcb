//! `ql-replay`: each lane acts on its own until a batch is due, and then all replay theirs together, a transition a tick.

use fearless_simd::Simd;

use super::block::{Block, Worker};
use super::model::{END, LearnerModel};
use super::sampler::Transitions;
use super::update::update_slots;
use crate::num::{Aligned, Flags, Float, Integer, LaneAddresses, Lanes, U32Lanes, random, set_bits};

/// A [`Buffer`](super::Buffer) for each lane, with the lanes' entries for one place side by side.
pub(super) struct Rings<'a, S: Simd> {
    filled: U32Lanes<S>,
    /// The size of the batch that is being replayed.
    size: U32Lanes<S>,
    order: LaneAddresses<S, Aligned<u32>>,
    ring: LaneAddresses<S, Aligned<u32>>,
    transitions: Transitions<'a, S>,
    cursors: [u32; 16],
}

impl<'a, S: Simd> Rings<'a, S> {
    pub fn new<T: Float>(isa: S, model: &'a LearnerModel<T>) -> Self {
        let (none, empty) = (U32Lanes::splat(isa, 0), || LaneAddresses::at_zeros(isa, 0, 0));
        let transitions = Transitions::new(isa, model);
        Self { filled: none, size: none, order: empty(), ring: empty(), transitions, cursors: [0; 16] }
    }

    pub fn clear(&mut self, lane: usize) {
        self.filled.set_lane(lane, 0);
        self.size.set_lane(lane, 0);
        self.cursors[lane] = 0;
    }

    #[inline(always)]
    fn push(&mut self, lane: usize, transition: u32, capacity: u32) {
        let cursor = self.cursors[lane];
        let place = cursor as usize * U32Lanes::<S>::LANES + lane;
        if cursor == self.filled.lane(lane) {
            self.order.grow(place + U32Lanes::<S>::LANES);
            self.ring.grow(place + 1);
            self.order[place] = place as u32;
            self.filled.set_lane(lane, cursor + 1);
        }
        self.ring[place] = transition;
        self.cursors[lane] = if cursor + 1 == capacity { 0 } else { cursor + 1 };
    }

    /// The lanes whose batch has more than so many transitions.
    #[inline(always)]
    fn has_more(&self, drawn: u32) -> Flags<S> {
        self.size.constant(drawn).is_less(self.size)
    }

    /// The first phase of a draw: picks one of the places that are not yet `drawn`.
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

    /// The second: moves the place picked to the front.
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

pub(super) fn slice<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    let model = worker.model;
    accelerated!(L, blocks[0].gamma.isa(), {
        let mut longest = 0;
        for block in &mut *blocks {
            set_bits(block.busy).for_each(
                #[inline(always)]
                |lane| block.act_until_due(lane, worker),
            );
            longest = longest.max(block.rings.size.largest());
        }
        for block in &mut *blocks {
            block.rings.order.grow(longest as usize * L::LANES);
        }
        for drawn in 0..longest {
            for Block { rings, stream, .. } in &mut *blocks {
                rings.pick(drawn, stream);
            }
            for Block { rings, .. } in &mut *blocks {
                rings.swap(drawn);
            }
            for Block { rings, .. } in &mut *blocks {
                // The model's first transition is one of the slot `END`.
                let taken = rings.ring.gather_words(0);
                rings.transitions.point_at::<L>(U32Lanes::select(rings.has_more(drawn), taken, taken.constant(0)));
            }
            for block in &mut *blocks {
                (block.reward, block.next, block.slot) = block.rings.transitions.load();
                if model.narrow().is_some() {
                    block.point_at(block.next)
                } else {
                    block.point_at_rows(block.next, model)
                }
            }
            for block in &mut *blocks {
                block.set_target(match model.narrow() {
                    Some(_) => block.columns_worth(block.tables.columns(0), model),
                    None => block.scanned_worth(),
                });
            }
            update_slots(blocks, worker, |block, lane, worker| {
                block.lanes[lane].run.updates -= u64::from(block.rings.size.lane(lane) - drawn - 1);
                block.end_run(lane, worker);
            });
        }
    })
}

impl<L: Lanes> Block<'_, L> {
    /// Steps `lane` through the environment, and on into later episodes and runs, until it has a batch to replay.
    #[inline(always)]
    fn act_until_due(&mut self, lane: usize, worker: &mut Worker<L>) {
        let (model, capacity) = (worker.model, self.kind.buffer);
        self.lanes[lane].run.stream = self.stream_of(lane);
        while self.busy >> lane & 1 == 1 && !worker.progress.is_stopped() {
            if self.lanes[lane].run.state == END {
                self.end_episode(lane, worker);
                continue;
            }
            let (run, table) = (&mut self.lanes[lane].run, &self.tables[self.firsts.lane(lane) as usize..]);
            let (taken, is_due) = run.act(model, table);
            self.rings.push(lane, taken, capacity);
            if is_due {
                let (size, stream) = (run.batch.min(self.rings.filled.lane(lane)), run.stream);
                run.updates += u64::from(size);
                self.rings.size.set_lane(lane, size);
                return self.set_stream(lane, stream);
            }
        }
        self.rings.size.set_lane(lane, 0);
    }
}
