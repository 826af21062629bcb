//! `sarsa`: a tick of `ql` that chooses the next action before its update, and looks ahead to that one.

use super::act::{GREEDY, explore, take, take_alone};
use super::block::{Block, Worker};
use super::model::{END, LearnerModel, ROW};
use super::online::{learn, step};
use super::update::Apply;
use crate::num::{Float, Real};

#[inline(always)]
pub(super) fn tick<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    let model = worker.model;
    for block in &mut *blocks {
        if model.is_narrow::<N>() {
            block.explore_together(model);
            let (planned, explored) =
                (R::load(block.gamma.isa(), &block.planned), R::load(block.gamma.isa(), &block.scratch));
            R::select(planned.below(planned.constant(0.0)), explored, planned).store(&mut block.scratch);
            block.act_together(model);
        } else {
            for lane in 0..N {
                let planned = block.planned[lane].to_f64() as i32;
                let explored =
                    if planned == GREEDY { block.explore_alone(lane, model, block.state[lane]) } else { planned };
                block.act_as(lane, model, explored);
            }
        }
    }
    for block in &mut *blocks {
        for lane in 0..N {
            (block.choice[lane], block.luck[lane]) = (block.next_word(lane), block.next_word(lane));
        }
    }
    step(blocks, model);
    for block in blocks.iter_mut().filter(|_| model.is_narrow::<N>()) {
        block.look_around(model);
    }
    for block in &mut *blocks {
        if model.is_narrow::<N>() {
            block.plan_together(model);
        } else {
            block.tables.aim(&block.slot);
        }
        if !model.is_narrow::<N>() || block.any_cut {
            (0..N).for_each(|lane| block.plan_alone(lane, model));
        }
    }
    learn(blocks, worker, apply);
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Sets `scratch` to the action that each lane's `choice` explores in a short row.
    #[inline(always)]
    fn explore_together(&mut self, model: &LearnerModel<R::Float>) {
        for lane in 0..N {
            let explored = explore(self.choice[lane], self.explore_below[lane], model.narrow.min(ROW as u32));
            self.scratch[lane] = R::Float::from_i32(explored);
        }
    }

    #[inline(always)]
    fn explore_alone(&self, lane: usize, model: &LearnerModel<R::Float>, row: u32) -> i32 {
        explore(self.choice[lane], self.explore_below[lane], model.actions[row as usize / ROW])
    }

    /// Sets `planned` and `best_next` from `columns`, for the lanes whose episode was not cut. `scratch` holds `next`.
    #[inline(always)]
    fn plan_together(&mut self, model: &LearnerModel<R::Float>) {
        let (isa, zero) = (self.gamma.isa(), self.gamma.constant(0.0));
        let ended = R::load(isa, &self.scratch).equals(zero.constant(END.into()));
        self.explore_together(model);
        let (action, q) = take(self.columns, R::load(isa, &self.scratch));
        R::select(ended, zero, q).store(&mut self.best_next);
        R::select(ended, zero.constant(GREEDY.into()), action).store(&mut self.planned);
    }

    /// The same in one lane. A new episode chooses its first action only after the update.
    #[inline(always)]
    fn plan_alone(&mut self, lane: usize, model: &LearnerModel<R::Float>) {
        let row = model.row(self.tables.of(lane), self.next[lane]);
        let action = take_alone(row, self.explore_alone(lane, model, self.next[lane]));
        self.best_next[lane] = row[action as usize];
        self.planned[lane] = R::Float::from_i32(if self.episode_steps[lane] == 0 { GREEDY } else { action as i32 });
    }
}
