//! Rows of any length, for a block: four actions at a time, with those past the end of a lane's row masked.

use super::act::{UNDECIDED, explore_any};
use super::block::Block;
use super::model::{END, LearnerModel, ROW};
use crate::criterion::hedged;
use crate::num::{Lanes, Word, Words};

impl<L: Lanes> Block<'_, L> {
    /// Aims the tables at `rows`, and notes how many `actions` they have.
    #[inline(always)]
    pub fn aim_at_rows(&mut self, rows: Words<L::Isa>, model: &LearnerModel<L::Float>) {
        self.aim(rows);
        if model.width > 0 {
            self.actions = Words::select(rows.is(END), rows.constant(1), rows.constant(model.width));
        } else {
            let mut counts = [0; 16];
            for lane in 0..L::LANES {
                counts[lane] = model.actions[rows.lane(lane) as usize / ROW];
            }
            self.actions = Words::load(rows.isa(), &counts);
        }
    }

    /// Of the rows aimed at: the best Q, the first action that has it, and if `WORST` the worst Q.
    #[inline(always)]
    fn scan<const WORST: bool>(&self) -> (L, Words<L::Isa>, L) {
        let (mut best, mut worst) = (self.q.constant(f64::NEG_INFINITY), self.q.constant(f64::INFINITY));
        let (mut greedy, mut action) = (self.actions.constant(0), self.actions.constant(0));
        for first in (0..self.actions.largest() as usize).step_by(ROW) {
            for q in self.tables.columns::<L>(first) {
                let is_there = L::mask(action.is_less(self.actions));
                let is_better = is_there & best.below(q);
                (best, greedy) = (L::select(is_better, q, best), Words::select(L::flags(is_better), action, greedy));
                if WORST {
                    worst = L::select(is_there, worst.at_most(q), worst);
                }
                action = action.plus(action.constant(1));
            }
        }
        (best, greedy, worst)
    }

    /// What the rows aimed at are worth.
    #[inline(always)]
    pub fn scanned_worth(&self) -> L {
        if !self.hedges {
            return self.scan::<false>().0;
        }
        let (best, _, worst) = self.scan::<true>();
        hedged(best, worst, self.risk.parameter)
    }

    /// The action that `choice` explores in the row aimed at, or [`UNDECIDED`].
    #[inline(always)]
    pub fn explore_long(&self, choice: Words<L::Isa>) -> Words<L::Isa> {
        explore_any(choice, self.explore_below, self.actions)
    }

    /// The action `explored`, or else the greedy one in the row aimed at.
    #[inline(always)]
    pub fn choose_long(&self, explored: Words<L::Isa>) -> Words<L::Isa> {
        Words::select(explored.is(UNDECIDED), self.scan::<false>().1, explored)
    }
}

/// Begins a step in every lane. The tables are aimed at the rows of `state`.
#[inline(always)]
pub(super) fn act<L: Lanes>(blocks: &mut [Block<L>]) {
    for block in &mut *blocks {
        block.slot = block.state.plus(block.choose_long(block.explored));
        block.aim(block.slot);
        block.sampler.take(block.slot);
    }
    for block in blocks {
        block.q = block.tables.gather();
    }
}
