//! `sarsa`: a tick of `ql` that chooses the next action before its update, and looks ahead to that one.

use super::act::{GREEDY, explore, take, take_alone};
use super::block::{Block, Worker};
use super::long_rows::act_in_rows;
use super::model::{END, LearnerModel};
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
    if model.narrow > 0 {
        for block in &mut *blocks {
            block.explore_together(model);
            block.keep_to_plan();
            block.act_together();
            block.draw();
        }
        step(blocks, model);
        for block in &mut *blocks {
            block.look_around(model);
        }
        for block in &mut *blocks {
            block.plan_together(model);
            if block.any_cut {
                (0..N).for_each(|lane| block.plan_alone(lane, model));
            }
        }
    } else {
        for block in &mut *blocks {
            block.aim_at_rows(false, model);
            block.explore_rows();
            block.keep_to_plan();
            block.draw();
        }
        act_in_rows(blocks);
        step(blocks, model);
        plan_in_rows(blocks, model);
    }
    learn(blocks, worker, apply);
}

/// Sets `planned` and `best_next` in long rows.
#[inline(always)]
fn plan_in_rows<R: Real, const N: usize>(blocks: &mut [Block<R, N>], model: &LearnerModel<R::Float>) {
    for block in &mut *blocks {
        block.aim_at_rows(true, model);
        block.explore_rows();
    }
    for block in &mut *blocks {
        block.choose_in_rows();
        for lane in 0..N {
            let is_new = block.episode_steps[lane] == 0;
            block.planned[lane] = if is_new { R::Float::from_i32(GREEDY) } else { block.scratch[lane] };
        }
    }
    for block in blocks {
        block.tables.gather(&mut block.best_next);
        block.tables.aim(&block.slot);
    }
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Puts the action that is `planned`, if one is, in place of that in `scratch`.
    #[inline(always)]
    fn keep_to_plan(&mut self) {
        let (planned, explored) = (R::load(self.gamma.isa(), &self.planned), R::load(self.gamma.isa(), &self.scratch));
        R::select(planned.below(planned.constant(0.0)), explored, planned).store(&mut self.scratch);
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
        let action = take_alone(row, explore(self.choice[lane], self.explore_below[lane], row.len() as u32));
        self.best_next[lane] = row[action as usize];
        self.planned[lane] = R::Float::from_i32(if self.episode_steps[lane] == 0 { GREEDY } else { action as i32 });
    }
}
