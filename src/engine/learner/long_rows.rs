//! Rows of any length, for a block: four actions at a time, with those past the end of a lane's row masked.

use super::act::{UNDECIDED, explore_any, which_tie};
use super::block::Block;
use super::model::{END, LearnerModel, ROW};
use crate::criterion::hedged;
use crate::num::{Integer, Lanes, Mask, U32Lanes};

impl<L: Lanes> Block<'_, L> {
    /// Aims the tables at `rows`, and notes how many `actions` they have.
    #[inline(always)]
    pub fn point_at_rows(&mut self, rows: U32Lanes<L::Isa>, model: &LearnerModel<L::Float>) {
        self.point_at(rows);
        if model.width > 0 {
            self.actions = U32Lanes::select(rows.is(END), rows.constant(1), rows.constant(model.width));
        } else {
            let mut counts = [0; 16];
            for lane in 0..L::LANES {
                counts[lane] = model.actions[rows.lane(lane) as usize / ROW];
            }
            self.actions = U32Lanes::load(rows.isa(), &counts);
        }
    }

    /// Passes each action of the rows aimed at, whether a lane has it, and its Q.
    #[inline(always)]
    fn scan(&self, mut visit: impl FnMut(U32Lanes<L::Isa>, L::Mask, L)) {
        let mut action = self.actions.constant(0);
        for first in (0..self.actions.largest() as usize).step_by(ROW) {
            for q in self.tables.columns::<L>(first) {
                visit(action, L::mask(action.is_less(self.actions)), q);
                action = action.plus(action.constant(1));
            }
        }
    }

    /// What the rows aimed at are worth.
    #[inline(always)]
    pub fn scanned_worth(&self) -> L {
        let (mut best, mut worst) = (self.q.constant(f64::NEG_INFINITY), self.q.constant(f64::INFINITY));
        self.scan(
            #[inline(always)]
            |_, is_there, q| best = L::select(is_there, best.at_least(q), best),
        );
        if !self.hedges {
            return best;
        }
        self.scan(
            #[inline(always)]
            |_, is_there, q| worst = L::select(is_there, worst.at_most(q), worst),
        );
        hedged(best, worst, self.risk.parameter)
    }

    /// The action that `choice` explores in the row aimed at, or [`UNDECIDED`].
    #[inline(always)]
    pub fn explore_long(&self, choice: U32Lanes<L::Isa>) -> U32Lanes<L::Isa> {
        explore_any(choice, self.explore_below, self.actions)
    }

    /// The action `explored` by `word`, or else a greedy one in the row aimed at.
    #[inline(always)]
    pub fn choose_long(&self, explored: U32Lanes<L::Isa>, word: U32Lanes<L::Isa>) -> U32Lanes<L::Isa> {
        let (mut best, none) = (self.q.constant(f64::NEG_INFINITY), explored.constant(0));
        let (mut greedy, mut ties) = (none, none);
        self.scan(
            #[inline(always)]
            |action, is_there, q| {
                let is_better = is_there & best.below(q);
                (best, greedy) = (L::select(is_better, q, best), U32Lanes::select(L::flags(is_better), action, greedy));
                ties = U32Lanes::select(L::flags(is_better), none, ties)
                    .plus_where(L::flags(is_there & q.equals(best)), 1);
            },
        );
        if (explored.is(UNDECIDED) & none.constant(1).is_less(ties)).any() {
            let mut left = which_tie(word, ties);
            self.scan(
                #[inline(always)]
                |action, is_there, q| {
                    let is_tied = L::flags(is_there & q.equals(best));
                    (greedy, left) =
                        (U32Lanes::select(is_tied & left.is(0), action, greedy), left.plus_where(is_tied, u32::MAX));
                },
            );
        }
        U32Lanes::select(explored.is(UNDECIDED), greedy, explored)
    }
}

/// Begins a step in every lane. The tables are aimed at the rows of `state`.
#[inline(always)]
pub(super) fn act<L: Lanes>(blocks: &mut [Block<L>]) {
    for block in &mut *blocks {
        block.slot = block.state.plus(block.choose_long(block.explored, block.word));
        block.point_at(block.slot);
        block.sampler.take(block.slot);
    }
    for block in blocks {
        block.q = block.tables.gather();
    }
}
