//! `ql` and `td0`: each tick is one step in the environment, and its update.

use super::act::{explore, take, take_alone};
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
    for block in blocks.iter_mut().filter(|_| model.is_narrow::<N>()) {
        for lane in 0..N {
            block.scratch[lane] = R::Float::from_i32(block.draw(lane, model.narrow.min(ROW as u32)));
        }
    }
    for block in &mut *blocks {
        if model.is_narrow::<N>() {
            block.act_together(model);
        } else {
            (0..N).for_each(|lane| block.act_alone(lane, model));
        }
    }
    step(blocks, model);
    for block in &mut *blocks {
        if model.is_narrow::<N>() {
            block.look_around(model);
        } else {
            block.look_ahead(model);
        }
    }
    learn(blocks, worker, apply);
}

/// Takes the action of each lane's `slot`.
#[inline(always)]
pub(super) fn step<R: Real, const N: usize>(blocks: &mut [Block<R, N>], model: &LearnerModel<R::Float>) {
    for block in &mut *blocks {
        block.land(model);
    }
    // With several starts, `end_episode` draws the real one.
    let start = model.starts[0][1];
    for block in &mut *blocks {
        block.move_on(start);
    }
}

/// Makes the update, and ends the episodes and the runs that are over.
#[inline(always)]
pub(super) fn learn<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    apply(blocks);
    worker.tick += 1;
    for block in blocks {
        block.tables.scatter(&block.q);
        let restarted = block.end_stopped_runs(worker);
        if block.any_due {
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

    /// Sets `slot` and `q` in every lane, from the short row in `columns` and the explored action in `scratch`.
    #[inline(always)]
    pub fn act_together(&mut self, model: &LearnerModel<R::Float>) {
        let (isa, mut columns) = (self.gamma.isa(), self.columns);
        let (updated, stale) = (R::load(isa, &self.q), R::load(isa, &self.stale));
        for (action, column) in columns.iter_mut().enumerate() {
            *column = R::select(stale.equals(stale.constant(action as f64)), updated, *column);
        }
        let (action, q) = take(columns, R::load(isa, &self.scratch));
        q.store(&mut self.q);
        (action + action.constant(R::Float::ONES)).store(&mut self.scratch);
        let last = model.packed.len().saturating_sub(1) as u32;
        for lane in 0..N {
            self.slot[lane] = self.state[lane] + self.scratch[lane].low_bits() % ROW as u32;
            self.fork[lane] = 4 * self.slot[lane].min(last);
        }
    }

    /// Sets `slot` and `q` in one lane, for a row of any length.
    #[inline(always)]
    pub fn act_alone(&mut self, lane: usize, model: &LearnerModel<R::Float>) {
        let explored = self.draw(lane, model.actions[self.state[lane] as usize / ROW]);
        self.act_as(lane, model, explored);
    }

    /// The same, for an action that has been `explored` already.
    #[inline(always)]
    pub fn act_as(&mut self, lane: usize, model: &LearnerModel<R::Float>, explored: i32) {
        let row = model.row(self.tables.of(lane), self.state[lane]);
        let action = take_alone(row, explored);
        (self.slot[lane], self.q[lane]) = (self.state[lane] + action, row[action as usize]);
    }

    /// Sets `reward` and `next` in every lane, from its `slot` and its `luck`.
    #[inline(always)]
    fn land(&mut self, model: &LearnerModel<R::Float>) {
        if N == 1 || model.packed.is_empty() {
            for lane in 0..N {
                let transition = model.transitions[model.sample(self.slot[lane], self.luck[lane]) as usize];
                (self.reward[lane], self.next[lane]) = (transition.reward, transition.next);
            }
            return;
        }
        let (isa, first) = (self.gamma.isa(), model.packed.as_ptr().cast::<R::Float>());
        let [chances, rows, first_reward, second_reward] = R::columns(
            isa,
            #[inline(always)]
            // SAFETY: `act_together` clamped these to the packed forks.
            |lane| unsafe { *first.add(index(&self.fork, lane)).cast() },
        );
        let mut bits = [[R::Float::default(); N]; 2];
        chances.store(&mut bits[0]);
        rows.store(&mut bits[1]);
        for lane in 0..N {
            let (second, next) = (self.luck[lane] < bits[0][lane].low_bits(), bits[1][lane].low_bits());
            self.next[lane] = (if second { next >> 16 } else { next & 0xFFFF }) * ROW as u32;
            self.scratch[lane] = R::Float::from_i32(second.into());
        }
        let is_first = R::load(isa, &self.scratch).equals(self.gamma.constant(0.0));
        R::select(is_first, first_reward, second_reward).store(&mut self.reward);
    }

    /// Takes each lane to its next state, or back to the start, and aims the tables there.
    #[inline(always)]
    fn move_on(&mut self, start: u32) {
        let (mut any_due, mut any_cut) = (false, false);
        for lane in 0..N {
            let steps = self.episode_steps[lane].wrapping_add(1);
            let (ended, cut) = (self.next[lane] == END, steps == self.max_steps[lane]);
            self.countdown[lane] = self.countdown[lane].wrapping_sub((ended | cut).into());
            let due = self.countdown[lane] == 0;
            self.state[lane] = if ended | cut { start } else { self.next[lane] };
            // An episode that is due keeps its length, for its curve.
            self.episode_steps[lane] = if (ended | cut) & !due { 0 } else { steps };
            (any_due, any_cut) = (any_due | due, any_cut | cut);
        }
        (self.any_due, self.any_cut) = (any_due, any_cut);
        let isa = self.gamma.isa();
        (R::load(isa, &self.episode_return) + R::load(isa, &self.reward)).store(&mut self.episode_return);
        self.tables.aim(&self.state);
    }

    /// Loads the new state's short row once, both for this update's `best_next` and for the next step's action.
    #[inline(always)]
    pub fn look_around(&mut self, model: &LearnerModel<R::Float>) {
        let isa = self.gamma.isa();
        for lane in 0..N {
            self.stale[lane] = R::Float::from_i32(self.slot[lane].wrapping_sub(self.state[lane]) as i32);
            self.scratch[lane] = R::Float::from_i32(self.next[lane] as i32);
        }
        self.columns = self.tables.columns::<R>(isa);
        let zero = self.gamma.constant(0.0);
        let ended = R::load(isa, &self.scratch).equals(zero.constant(END.into()));
        R::select(ended, zero, self.columns_worth(self.columns, model)).store(&mut self.best_next);
        // An episode that was cut is back at the start, but still looks ahead from where it was going.
        if self.any_cut {
            for lane in 0..N {
                if self.next[lane] != self.state[lane] {
                    self.look_ahead_alone(lane, model);
                }
            }
        }
        self.tables.aim(&self.slot);
    }
}
