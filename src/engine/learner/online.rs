//! `ql` and `td0`: each tick is one step in the environment, and its update.

use super::act::{explore_short, take};
use super::block::{Block, Worker};
use super::model::{END, LearnerModel, ROW};
use super::{SLICE, long_rows, sampler};
use crate::num::{Flags, Integer, Lanes, Mask, U32Lanes, random, set_bits};

pub(super) fn slice<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    let (isa, model) = (blocks[0].gamma.isa(), worker.model);
    let Some(actions) = model.narrow() else {
        return accelerated!(L, isa, {
            for _ in 0..SLICE {
                tick_in_long_rows(blocks, worker);
            }
        });
    };
    accelerated!(L, isa, {
        // The stores that end a tick go with the arithmetic that begins the next, since they use different units.
        for tick in 0..=SLICE {
            for block in &mut *blocks {
                if tick > 0 {
                    block.settle(worker);
                }
                if tick < SLICE {
                    block.word = block.draw();
                    block.explored = explore_short(block.word, block.explore_below, actions);
                    block.act();
                }
            }
            if tick == SLICE {
                break;
            }
            step(blocks, false, model);
            for block in &mut *blocks {
                block.columns = block.tables.columns(0);
                let worth = block.columns_worth(block.columns, model);
                block.set_target(L::select(L::mask(block.next.is(END)), worth.constant(0.0), worth));
                // An episode that was cut is back at the start, but still looks ahead from where it was going.
                if block.cut != 0 {
                    block.look_past_cuts(model);
                }
            }
            (worker.apply)(blocks);
            worker.tick += 1;
        }
    })
}

#[inline(always)]
fn tick_in_long_rows<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    for block in &mut *blocks {
        block.point_at_rows(block.state, worker.model);
        block.word = block.draw();
        block.explored = block.explore_long(block.word);
    }
    long_rows::act(blocks);
    step(blocks, true, worker.model);
    for block in &mut *blocks {
        block.set_target(block.scanned_worth());
    }
    learn(blocks, worker);
}

/// Finishes the step that each lane has begun, and aims the tables at its `state`, or at its `next` if rows are long.
#[inline(always)]
pub(super) fn step<L: Lanes>(blocks: &mut [Block<L>], are_rows_long: bool, model: &LearnerModel<L::Float>) {
    sampler::middle_phases(blocks);
    for block in blocks {
        let is_over = block.move_on();
        block.countdown = block.countdown.plus_where(is_over, u32::MAX);
        block.episode_return = block.episode_return + block.reward;
        if are_rows_long { block.point_at_rows(block.next, model) } else { block.point_at(block.state) }
    }
}

/// Makes the update, and ends the episodes and the runs that are over.
#[inline(always)]
pub(super) fn learn<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    (worker.apply)(blocks);
    worker.tick += 1;
    for block in blocks {
        block.settle(worker);
    }
}

impl<L: Lanes> Block<'_, L> {
    /// Draws a step's two words: one that chooses an action, which it returns, and the outcome_word that picks an outcome.
    #[inline(always)]
    pub fn draw(&mut self) -> U32Lanes<L::Isa> {
        let mut stream = self.stream;
        let (choice, outcome_word) = (random::next_word(&mut stream), random::next_word(&mut stream));
        (self.stream, self.sampler.outcome_word) = (stream, outcome_word);
        choice
    }

    /// Begins a step from the short row in `columns`.
    #[inline(always)]
    pub fn act(&mut self) {
        let (mut columns, updated) = (self.columns, self.slot.minus(self.state));
        for action in 0..ROW {
            columns[action] = L::select(L::mask(updated.is(action as u32)), self.q, columns[action]);
        }
        (self.slot, self.q) = take(self.state, columns, (self.explored, &self.word));
        self.sampler.take(self.slot);
    }

    /// Takes each lane to its next state, or back to the start. Returns the lanes whose episode is over.
    #[inline(always)]
    pub fn move_on(&mut self) -> Flags<L::Isa> {
        (self.reward, self.next) = self.sampler.land();
        let steps = self.episode_steps.plus(self.next.constant(1));
        let is_cut = steps.equals(self.max_steps);
        let is_over = is_cut | self.next.is(END);
        self.state = U32Lanes::select(is_over, self.start, self.next);
        (self.episode_steps, self.cut) = (U32Lanes::select(is_over, steps.constant(0), steps), is_cut.bits());
        is_over
    }

    #[inline(never)]
    fn look_past_cuts(&mut self, model: &LearnerModel<L::Float>) {
        for lane in set_bits(self.cut & self.busy) {
            let beta = self.hedges.then(|| self.risk.parameter.lane(lane));
            self.set_lane_target(lane, super::row_worth(model.row(self.table(lane), self.next.lane(lane)), beta));
        }
    }

    /// Stores the update.
    #[inline(always)]
    fn settle(&mut self, worker: &mut Worker<L>) {
        self.store_update();
        let due = self.countdown.is(0).bits();
        if due | self.stopped != 0 {
            self.end_episodes(due, worker);
        }
    }

    #[inline(never)]
    fn end_episodes(&mut self, due: u64, worker: &mut Worker<L>) {
        for lane in set_bits(due | std::mem::take(&mut self.stopped)) {
            let (stream, own) = (self.stream_of(lane), &mut self.lanes[lane]);
            let (run, steps) = (&mut own.run, worker.tick - own.first_tick);
            // This is one episode's length wherever a curve needs it.
            run.episode_steps = (steps - run.steps) as u32;
            (run.steps, run.updates, run.stream) = (steps, steps, stream);
            run.episode_return = self.episode_return.lane(lane);
            if !run.is_running() {
                self.end_run(lane, worker);
            } else if self.busy >> lane & 1 == 0 || self.end_episode(lane, worker) {
                self.enter_episode(lane, worker);
            }
        }
    }
}
