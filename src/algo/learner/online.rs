//! `ql` and `td0`: each tick is one step in the environment, and its update.

use super::act::{explore, take};
use super::block::{Block, Worker};
use super::long_rows::act_in_rows;
use super::model::{END, LearnerModel, ROW};
use super::tables::index;
use super::update::Apply;
use crate::num::{Float, Real, random};

#[inline(always)]
pub(super) fn tick<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    let model = worker.model;
    if model.narrow > 0 {
        for block in &mut *blocks {
            block.draw();
            block.explore_together(model);
        }
        for block in &mut *blocks {
            block.act_together();
        }
        step(blocks, model);
        for block in &mut *blocks {
            block.look_around(model);
        }
    } else {
        for block in &mut *blocks {
            block.draw();
            block.aim_at_rows(false, model);
            block.explore_rows();
        }
        act_in_rows(blocks);
        step(blocks, model);
        for block in &mut *blocks {
            block.aim_at_rows(true, model);
        }
        for block in &mut *blocks {
            block.look_ahead(model);
        }
    }
    learn(blocks, worker, apply);
}

/// Takes the action of each lane's `slot`.
#[inline(always)]
pub(super) fn step<R: Real, const N: usize>(blocks: &mut [Block<R, N>], model: &LearnerModel<R::Float>) {
    for block in blocks.iter_mut().filter(|_| !model.packed.is_empty()) {
        block.pick_fork(model);
    }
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
    /// Draws a step's two words: the `choice` of an action, and the `luck` that decides the outcome.
    #[inline(always)]
    pub fn draw(&mut self) {
        for lane in 0..N {
            (self.choice[lane], self.luck[lane]) = (self.next_word(lane), self.next_word(lane));
        }
    }

    /// Sets `scratch` to the action that each lane's `choice` explores in a short row.
    #[inline(always)]
    pub fn explore_together(&mut self, model: &LearnerModel<R::Float>) {
        let (actions, mut explored) = (model.narrow.min(ROW as u32), [0; N]);
        for lane in 0..N {
            explored[lane] = explore(self.choice[lane], self.explore_below[lane], actions);
        }
        for lane in 0..N {
            self.scratch[lane] = R::Float::from_i32(explored[lane]);
        }
    }

    /// Sets `slot` and `q` in every lane, from the short row in `columns` and the explored action in `scratch`.
    #[inline(always)]
    pub fn act_together(&mut self) {
        let (isa, mut columns) = (self.gamma.isa(), self.columns);
        let (updated, stale) = (R::load(isa, &self.q), R::load(isa, &self.stale));
        for (action, column) in columns.iter_mut().enumerate() {
            *column = R::select(stale.equals(stale.constant(action as f64)), updated, *column);
        }
        let (action, q) = take(columns, R::load(isa, &self.scratch));
        q.store(&mut self.q);
        let actions = (action + action.constant(R::Float::ONES)).low_words::<N>();
        for lane in 0..N {
            self.slot[lane] = self.state[lane] + actions[lane] % ROW as u32;
        }
    }

    /// The first half of [`LearnerModel::sample`], which leaves `luck` to pick a side of `fork`.
    #[inline(always)]
    fn pick_fork(&mut self, model: &LearnerModel<R::Float>) {
        let last = model.packed.len() as u32 - 1;
        if model.first_fork.is_empty() {
            return (0..N).for_each(|lane| self.fork[lane] = 4 * self.slot[lane].min(last));
        }
        let mut ends = [0; N];
        for lane in 0..N {
            let slot = index(&self.slot, lane);
            (ends[lane], self.fork[lane]) = (model.first_fork[slot + 1], model.first_fork[slot]);
        }
        for lane in 0..N {
            let forks = ends[lane] - self.fork[lane];
            self.fork[lane] = 4 * (self.fork[lane] + random::below(self.luck[lane], forks)).min(last);
            self.luck[lane] = self.luck[lane].wrapping_mul(forks);
        }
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
        let (isa, first) = (self.gamma.isa(), model.packed.as_ptr().cast::<R::Float>());
        let [chances, rows, first_reward, second_reward] = R::columns(
            isa,
            #[inline(always)]
            // SAFETY: `pick_fork` clamped these to the packed forks.
            |lane| unsafe { *first.add(index(&self.fork, lane)).cast() },
        );
        let (chances, rows, mut seconds) = (chances.low_words::<N>(), rows.low_words::<N>(), [0; N]);
        for lane in 0..N {
            let (second, next) = (self.luck[lane] < chances[lane], rows[lane]);
            self.next[lane] = (if second { next >> 16 } else { next & 0xFFFF }) * ROW as u32;
            seconds[lane] = i32::from(second);
        }
        let mut is_second = [R::Float::default(); N];
        for lane in 0..N {
            is_second[lane] = R::Float::from_i32(seconds[lane]);
        }
        let is_first = R::load(isa, &is_second).equals(self.gamma.constant(0.0));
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
        self.columns = self.tables.columns_from::<R>(isa, 0);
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
