//! `ql`: each tick is one step in the environment, and its update.

use super::act::{best, choose};
use super::block::{Block, Worker};
use super::model::{END, LearnerModel, ROW};
use super::update::Apply;
use crate::num::Real;

#[inline(always)]
pub(super) fn tick<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    let model = worker.model;
    if model.narrow > 0 {
        for block in &mut *blocks {
            for lane in 0..N {
                let row = lane * model.blank.len() + block.state[lane] as usize;
                block.rows[lane].copy_from_slice(&block.tables[row..][..ROW]);
            }
        }
        for block in &mut *blocks {
            for lane in 0..N {
                block.act(lane, best(&block.rows[lane]).1, model.narrow);
            }
        }
    } else {
        for block in &mut *blocks {
            (0..N).for_each(|lane| block.act_alone(lane, model));
        }
    }
    for block in &mut *blocks {
        for lane in 0..N {
            block.aim(lane, model.transitions[model.sample(block.slot[lane], block.luck[lane]) as usize], model);
        }
    }
    for block in &mut *blocks {
        block.look_ahead(model);
    }
    apply(blocks);
    worker.tick += 1;
    for block in blocks {
        block.store(model);
        let any_due = block.move_on(model.start);
        let restarted = block.end_stopped_runs(worker);
        if any_due {
            for lane in 0..N {
                if block.countdown[lane] == 0 && restarted >> lane & 1 == 0 {
                    block.end_episode(lane, worker);
                }
            }
        }
    }
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Picks `lane`'s action, and draws the word that decides its outcome.
    #[inline(always)]
    fn act(&mut self, lane: usize, greedy: u32, actions: u32) {
        let word = self.next_word(lane);
        self.slot[lane] = self.state[lane] + choose(word, self.explore_below[lane], greedy, actions);
        self.luck[lane] = self.next_word(lane);
    }

    /// The same for a row of any length, straight from the table.
    #[inline(always)]
    pub fn act_alone(&mut self, lane: usize, model: &LearnerModel<R::Float>) {
        let row = model.row(self.table(lane), self.state[lane]);
        self.act(lane, best(row).1, row.len() as u32);
    }

    /// Takes each lane to its next state, or back to the start. Returns whether any countdown has run out.
    #[inline(always)]
    fn move_on(&mut self, start: u32) -> bool {
        let mut any_due = false;
        for lane in 0..N {
            let steps = self.episode_steps[lane].wrapping_add(1);
            let over = (self.next[lane] == END) | (steps == self.max_steps[lane]);
            self.countdown[lane] = self.countdown[lane].wrapping_sub(over.into());
            let due = self.countdown[lane] == 0;
            self.state[lane] = if over { start } else { self.next[lane] };
            // An episode that is due keeps its length, for its curve.
            self.episode_steps[lane] = if over & !due { 0 } else { steps };
            self.episode_return[lane] = self.episode_return[lane] + self.reward[lane];
            any_due |= due;
        }
        any_due
    }
}
