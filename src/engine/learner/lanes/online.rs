//! Online learners: each tick is one step in the environment, and its update.

use super::SLICE;
use super::block::{Block, Trainer, sample_outcomes};
use super::rows::ShortRow;
use crate::engine::learner::model::{END, LearnerModel};
use crate::engine::learner::row::{ROW, Row, UNDECIDED};
use crate::engine::learner::rule::{Learner, choosing_word, target};
use crate::num::{Integer, Lanes, Mask, U32Lanes, random, set_bits};

pub(super) fn slice<A: Learner, L: Lanes>(blocks: &mut [Block<L>], _: &mut [()], trainer: &mut Trainer<L>) {
    match trainer.model.short_width() {
        Some(actions) => accelerated!(L, blocks[0].isa(), { in_short_rows::<A, L>(blocks, actions, trainer) }),
        None => accelerated!(L, blocks[0].isa(), { in_long_rows::<A, L>(blocks, trainer) }),
    }
}

/// Loads each state's row only once, for both the target of one step and the action of the next.
#[inline(always)]
fn in_short_rows<A: Learner, L: Lanes>(blocks: &mut [Block<L>], actions: u32, trainer: &mut Trainer<L>) {
    let model = trainer.model;
    // The stores that end a tick share a loop with the arithmetic that begins the next, since they use different units.
    for tick in 0..=SLICE {
        for block in &mut *blocks {
            if tick > 0 {
                block.store_update(trainer);
            }
            if tick < SLICE {
                block.draw_words::<A>();
                block.begin_step(block.choose::<A>(block.updated_row(actions)));
            }
        }
        if tick == SLICE {
            break;
        }
        sample_outcomes(blocks);
        for block in &mut *blocks {
            block.count_step();
            block.tables.point_at(block.episode.state);
        }
        for block in &mut *blocks {
            let row = block.tables.short_row(actions);
            let (value, planned) = block.look_ahead::<A>(row);
            block.actor.columns = row.columns;
            block.keep_plan::<A>(planned);
            block.set_target(L::select(L::mask(block.episode.next.is(END)), value.constant(0.0), value));
            if block.episode.cut != 0 {
                block.look_past_cuts::<A>(model);
            }
        }
        (trainer.apply)(blocks);
        trainer.tick += 1;
    }
}

#[inline(always)]
fn in_long_rows<A: Learner, L: Lanes>(blocks: &mut [Block<L>], trainer: &mut Trainer<L>) {
    for _ in 0..SLICE {
        for block in &mut *blocks {
            block.tables.point_at_long_rows(block.episode.state, trainer.model);
            block.draw_words::<A>();
        }
        for block in &mut *blocks {
            block.begin_step(block.choose::<A>(block.tables.long_row()));
        }
        sample_outcomes(blocks);
        for block in &mut *blocks {
            block.count_step();
            block.tables.point_at_long_rows(block.episode.next, trainer.model);
        }
        for block in &mut *blocks {
            let (value, planned) = block.look_ahead::<A>(block.tables.long_row());
            block.keep_plan::<A>(planned);
            block.set_target(value);
        }
        (trainer.apply)(blocks);
        trainer.tick += 1;
        for block in &mut *blocks {
            block.store_update(trainer);
        }
    }
}

impl<L: Lanes> Block<'_, L> {
    /// Draws a step's two random words: one chooses the action, and the other the outcome.
    #[inline(always)]
    fn draw_words<A: Learner>(&mut self) {
        let mut stream = self.actor.stream;
        self.actor.word = choosing_word::<A, _>(&mut stream, &mut self.actor.next_word);
        self.sampler.outcome_word = random::next_word(&mut stream);
        self.actor.stream = stream;
    }

    /// The row of the current state, with the last update applied if that was in the same state.
    #[inline(always)]
    fn updated_row(&self, actions: u32) -> ShortRow<L> {
        let (mut columns, updated) = (self.actor.columns, self.update.slot.minus(self.episode.state));
        for action in 0..ROW {
            columns[action] = L::select(L::mask(updated.is(action as u32)), self.update.q, columns[action]);
        }
        ShortRow { columns, actions }
    }

    /// The action to take in `row`, and its Q.
    #[inline(always)]
    fn choose<A: Learner>(&self, row: impl Row<Real = L, Integer = U32Lanes<L::Isa>>) -> (U32Lanes<L::Isa>, L) {
        let (actor, explored) = (&self.actor, row.explore(self.actor.word, self.actor.explore_below));
        let or_planned = U32Lanes::select(actor.planned.is(UNDECIDED), explored, actor.planned);
        row.take(if A::PLANS_AHEAD { or_planned } else { explored }, &actor.word)
    }

    #[inline(always)]
    fn begin_step(&mut self, (action, q): (U32Lanes<L::Isa>, L)) {
        (self.update.slot, self.update.q) = (self.episode.state.plus(action), q);
        self.sampler.begin(self.update.slot);
    }

    #[inline(always)]
    fn count_step(&mut self) {
        let (is_over, episode) = (self.finish_step(), &mut self.episode);
        episode.countdown = episode.countdown.plus_where(is_over, u32::MAX);
        episode.total_reward = episode.total_reward + episode.reward;
    }

    /// What the learner makes of the next state: its value, and the action that it plans there.
    #[inline(always)]
    fn look_ahead<A: Learner>(&self, row: impl Row<Real = L, Integer = U32Lanes<L::Isa>>) -> (L, U32Lanes<L::Isa>) {
        let mut next = self.next_state(row);
        (A::next_value(&mut next), next.plan_unless(self.episode.steps.is(0)))
    }

    #[inline(always)]
    fn keep_plan<A: Learner>(&mut self, planned: U32Lanes<L::Isa>) {
        if A::PLANS_AHEAD {
            self.actor.planned = planned;
        }
    }

    /// A lane whose episode was cut has loaded the row of the start. This sets its target from the true next state.
    #[inline(never)]
    fn look_past_cuts<A: Learner>(&mut self, model: &LearnerModel<L::Float>) {
        accelerated!(L::Float, (), {
            for lane in set_bits(self.episode.cut & self.busy) {
                let (run, row) =
                    (&mut self.lanes[lane].run, model.row(self.tables.of(lane), self.episode.next.lane(lane)));
                run.next_word = self.actor.next_word.lane(lane);
                let value = A::next_value(&mut run.next_state(row, self.weighs_worst_action));
                self.update.target.set_lane(lane, target(self.episode.reward.lane(lane), run.gamma, value));
            }
        });
    }

    /// Stores the update, and ends the episodes and the runs that are over.
    #[inline(always)]
    fn store_update(&mut self, trainer: &mut Trainer<L>) {
        self.tables.store(&self.update.q);
        let due = self.episode.countdown.is(0).bits();
        if due | self.update.stopped != 0 {
            self.end_episodes(due, trainer);
        }
    }

    #[inline(never)]
    fn end_episodes(&mut self, due: u64, trainer: &mut Trainer<L>) {
        for lane in set_bits(due | std::mem::take(&mut self.update.stopped)) {
            let (stream, own) = (self.stream_of(lane), &mut self.lanes[lane]);
            let (run, steps) = (&mut own.run, trainer.tick - own.first_tick);
            // This can span several episodes, but not where a curve records it.
            run.episode_steps = (steps - run.steps) as u32;
            (run.steps, run.updates, run.stream) = (steps, steps, stream);
            run.episode_return = self.episode.total_reward.lane(lane);
            if !run.is_running() {
                self.end_run(lane, trainer);
            } else if self.busy >> lane & 1 == 0 || self.end_episode(lane, trainer) {
                self.enter_episode(lane, trainer);
            }
        }
    }
}
