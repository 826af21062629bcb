//! `ql`: each tick is one step in the environment, and its update.

use super::act::{GREEDY, best, explore, take};
use super::block::{Block, Worker};
use super::model::{END, LearnerModel, ROW};
use super::tables::index;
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
            block.tables.aim(&block.state);
            for lane in 0..N {
                block.action[lane] = R::Float::from_i32(block.draw(lane, model.narrow.min(ROW as u32)));
            }
        }
        for block in &mut *blocks {
            block.act_together(model);
        }
    } else {
        for block in &mut *blocks {
            (0..N).for_each(|lane| block.act_alone(lane, model));
        }
    }
    for block in &mut *blocks {
        block.land(model);
        block.tables.aim(&block.next);
    }
    for block in &mut *blocks {
        block.look_ahead(model);
    }
    apply(blocks);
    worker.tick += 1;
    for block in blocks {
        block.tables.scatter(&block.q);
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
    /// Draws a step's two words: the action to explore, if any, and the luck that decides the outcome.
    #[inline(always)]
    fn draw(&mut self, lane: usize, actions: u32) -> i32 {
        let explored = explore(self.next_word(lane), self.explore_below[lane], actions);
        self.luck[lane] = self.next_word(lane);
        explored
    }

    /// Sets `slot` and `q` in every lane, from the short rows that the tables are aimed at and the explored `action`.
    #[inline(always)]
    fn act_together(&mut self, model: &LearnerModel<R::Float>) {
        let isa = self.gamma.isa();
        let (action, q) = take(self.tables.columns::<R>(isa), R::load(isa, &self.action));
        q.store(&mut self.q);
        (action + action.constant(R::Float::ONES)).store(&mut self.action);
        let last = model.packed.len().saturating_sub(1) as u32;
        for lane in 0..N {
            self.slot[lane] = self.state[lane] + self.action[lane].low_bits() % ROW as u32;
            self.fork[lane] = 4 * self.slot[lane].min(last);
        }
    }

    /// Sets `slot` and `q` in one lane, for a row of any length.
    #[inline(always)]
    pub fn act_alone(&mut self, lane: usize, model: &LearnerModel<R::Float>) {
        let explored = self.draw(lane, model.actions[self.state[lane] as usize / ROW]);
        let row = model.row(self.tables.of(lane), self.state[lane]);
        let action = std::hint::select_unpredictable(explored == GREEDY, best(row).1, explored as u32);
        (self.slot[lane], self.q[lane]) = (self.state[lane] + action, row[action as usize]);
    }

    /// Sets `reward` and `next` in every lane, from its `slot` and its `luck`.
    #[inline(always)]
    fn land(&mut self, model: &LearnerModel<R::Float>) {
        if model.packed.is_empty() {
            for lane in 0..N {
                let transition = model.transitions[model.sample(self.slot[lane], self.luck[lane]) as usize];
                (self.reward[lane], self.next[lane]) = (transition.reward, transition.next);
            }
            return;
        }
        let mut fork = [[R::Float::default(); N]; 4];
        let first = model.packed.as_ptr().cast::<R::Float>();
        let columns = R::columns(
            self.gamma.isa(),
            #[inline(always)]
            // SAFETY: `act_together` clamped these to the packed forks.
            |lane| unsafe { *first.add(index(&self.fork, lane)).cast() },
        );
        for (column, stored) in columns.into_iter().zip(&mut fork) {
            column.store(stored);
        }
        for lane in 0..N {
            let (second, next) = (self.luck[lane] < fork[0][lane].low_bits(), fork[1][lane].low_bits());
            self.next[lane] = (if second { next >> 16 } else { next & 0xFFFF }) * ROW as u32;
            self.action[lane] = R::Float::from_i32(second.into());
        }
        let first = R::load(self.gamma.isa(), &self.action).equals(self.gamma.constant(0.0));
        R::select(first, columns[2], columns[3]).store(&mut self.reward);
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
            any_due |= due;
        }
        let isa = self.gamma.isa();
        (R::load(isa, &self.episode_return) + R::load(isa, &self.reward)).store(&mut self.episode_return);
        any_due
    }
}
