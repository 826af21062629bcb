//! `sarsa`: a tick of `ql` that chooses the next action before its update, and looks ahead to that one.

use super::act::{UNDECIDED, explore_short, take};
use super::block::{Block, Worker};
use super::model::{END, LearnerModel};
use super::online::{learn, step};
use super::{SLICE, long_rows};
use crate::num::{Integer, Lanes, U32Lanes, set_bits};

pub(super) fn slice<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    accelerated!(L, blocks[0].gamma.isa(), {
        for _ in 0..SLICE {
            match worker.model.narrow() {
                Some(actions) => step_in_short_rows(blocks, actions, worker.model),
                None => step_in_long_rows(blocks, worker.model),
            }
            learn(blocks, worker);
        }
    })
}

#[inline(always)]
fn step_in_short_rows<L: Lanes>(blocks: &mut [Block<L>], actions: u32, model: &LearnerModel<L::Float>) {
    for block in &mut *blocks {
        block.keep_to_plan(explore_short(block.choice, block.explore_below, actions));
    }
    for block in &mut *blocks {
        block.act();
    }
    step(blocks, false, model);
    for block in blocks {
        block.columns = block.tables.columns(0);
        let explored = explore_short(block.choice, block.explore_below, actions);
        let (action, q) = take(explored.constant(0), block.columns, (explored, &block.choice));
        block.plan(action);
        block.set_target(L::select(L::mask(block.next.is(END)), q.constant(0.0), q));
        if block.cut != 0 {
            block.plan_past_cuts(model);
        }
    }
}

#[inline(always)]
fn step_in_long_rows<L: Lanes>(blocks: &mut [Block<L>], model: &LearnerModel<L::Float>) {
    for block in &mut *blocks {
        block.point_at_rows(block.state, model);
        block.keep_to_plan(block.explore_long(block.choice));
    }
    long_rows::act(blocks);
    step(blocks, true, model);
    for block in &mut *blocks {
        let action = block.choose_long(block.explore_long(block.choice), block.choice);
        block.plan(action);
        block.point_at(block.next.plus(action));
    }
    for block in blocks {
        block.set_target(block.tables.gather());
    }
}

impl<L: Lanes> Block<'_, L> {
    /// Settles on the action that is `planned`, or else the one `explored`, and draws the word that will choose the next.
    #[inline(always)]
    fn keep_to_plan(&mut self, explored: U32Lanes<L::Isa>) {
        self.explored = U32Lanes::select(self.planned.is(UNDECIDED), explored, self.planned);
        (self.word, self.choice) = (self.choice, self.draw());
    }

    /// A new episode chooses its first action only after the update.
    #[inline(always)]
    fn plan(&mut self, action: U32Lanes<L::Isa>) {
        self.planned = U32Lanes::select(self.episode_steps.is(0), action.constant(UNDECIDED), action);
    }

    /// An episode that was cut is back at the start, but still looks ahead from where it was going.
    #[inline(never)]
    fn plan_past_cuts(&mut self, model: &LearnerModel<L::Float>) {
        for lane in set_bits(self.cut & self.busy) {
            let (table, next) = (self.table(lane), self.next.lane(lane));
            let action = self.lanes[lane].run.choose(model, table, next, self.choice.lane(lane));
            self.set_lane_target(lane, table[(next + action) as usize]);
        }
    }
}
