//! Rows of any length, for a vector of runs: four actions at a time, with those past the end of a lane's row masked.

use super::act::explore;
use super::block::Block;
use super::model::{LearnerModel, ROW};
use super::tables::index;
use crate::criterion::hedged;
use crate::num::{Float, Real};

impl<R: Real, const N: usize> Block<R, N> {
    /// Aims the tables at each lane's `state`, or with `ahead` at its `next`, and notes how many `actions` that has.
    #[inline(always)]
    pub fn aim_at_rows(&mut self, ahead: bool, model: &LearnerModel<R::Float>) {
        let rows = if ahead { &self.next } else { &self.state };
        self.tables.aim(rows);
        if model.width > 0 {
            for lane in 0..N {
                self.actions[lane] = if rows[lane] == 0 { 1 } else { model.width };
            }
        } else {
            (0..N).for_each(|lane| self.actions[lane] = model.actions[index(rows, lane) / ROW]);
        }
    }

    /// Of the rows aimed at: the best Q, the first action that has it, and if `WORST` the worst Q.
    #[inline(always)]
    fn scan<const WORST: bool>(&self) -> (R, R, R) {
        let (isa, mut counts, mut most) = (self.gamma.isa(), [R::Float::default(); N], 0);
        for lane in 0..N {
            (counts[lane], most) = (R::Float::from_i32(self.actions[lane] as i32), most.max(self.actions[lane]));
        }
        let (counts, zero) = (R::load(isa, &counts), self.gamma.constant(0.0));
        let (mut best, mut worst) = (zero.constant(f64::NEG_INFINITY), zero.constant(f64::INFINITY));
        let (mut greedy, mut action) = (zero, zero);
        for first in (0..most as usize).step_by(ROW) {
            for q in self.tables.columns_from::<R>(isa, first) {
                let is_there = action.below(counts);
                let is_better = is_there & best.below(q);
                (best, greedy) = (R::select(is_better, q, best), R::select(is_better, action, greedy));
                if WORST {
                    worst = R::select(is_there, worst.at_most(q), worst);
                }
                action = action + zero.constant(1.0);
            }
        }
        (best, greedy, worst)
    }

    /// What the rows aimed at are worth.
    #[inline(always)]
    pub fn scanned_worth(&self) -> R {
        if !self.hedges {
            return self.scan::<false>().0;
        }
        let (best, _, worst) = self.scan::<true>();
        hedged(best, worst, self.risk.parameter)
    }

    /// Sets `scratch` to the action that each lane's `choice` explores in the row aimed at.
    #[inline(always)]
    pub fn explore_rows(&mut self) {
        for lane in 0..N {
            self.scratch[lane] =
                R::Float::from_i32(explore(self.choice[lane], self.explore_below[lane], self.actions[lane]));
        }
    }

    /// Leaves the action in `scratch` as it is, or takes the greedy one there. Aims the tables at its entry, and returns it.
    #[inline(always)]
    pub fn choose_in_rows(&mut self) -> [u32; N] {
        let explored = R::load(self.gamma.isa(), &self.scratch);
        let action = R::select(explored.below(explored.constant(0.0)), self.scan::<false>().1, explored);
        action.store(&mut self.scratch);
        let mut actions = (action + action.constant(R::Float::ONES)).low_words::<N>();
        actions.iter_mut().for_each(|action| *action %= 1 << f32::FRACTION_BITS);
        self.tables.aim_further(&actions);
        actions
    }
}

/// Sets `slot` and `q` in every lane, from the rows aimed at, which are those of `state`, and from `scratch`.
#[inline(always)]
pub(super) fn act_in_rows<R: Real, const N: usize>(blocks: &mut [Block<R, N>]) {
    for block in &mut *blocks {
        let actions = block.choose_in_rows();
        for lane in 0..N {
            block.slot[lane] = block.state[lane] + actions[lane];
        }
    }
    for block in blocks {
        block.tables.gather(&mut block.q);
    }
}
