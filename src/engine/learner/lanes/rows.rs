//! The Q tables of a block, and a [`Row`] of them for each lane.

use std::ops::Range;

use crate::engine::learner::model::{END, LearnerModel};
use crate::engine::learner::row::{ROW, Row, UNDECIDED, if_exploring, one_of_few, one_of_many, one_of_ties};
use crate::num::{Aligned, Integer, LaneAddresses, Lanes, Mask, U32Lanes};

/// A table for each lane, one after the other in memory.
#[repr(C)]
pub(super) struct Tables<L: Lanes> {
    /// Where each lane's table begins.
    pub firsts: U32Lanes<L::Isa>,
    /// For [`LongRow`]: the number of actions in each row that the tables point at.
    actions: U32Lanes<L::Isa>,
    pub entries: LaneAddresses<L::Isa, Aligned<L::Float>>,
    slots: usize,
}

impl<L: Lanes> Tables<L> {
    /// Tables of zeros for the first `width` lanes. The other lanes share one more row.
    pub fn new(isa: L::Isa, model: &LearnerModel<L::Float>, width: usize) -> Self {
        let (slots, none) = (model.blank.len(), U32Lanes::splat(isa, 0));
        let firsts = U32Lanes::counting(isa).at_most(width as u32).times(none.constant(slots as u32));
        Self { firsts, actions: none, entries: LaneAddresses::at_zeros(isa, width * slots + ROW, model.longest), slots }
    }

    /// The entries of one lane's table.
    pub fn range(&self, lane: usize) -> Range<usize> {
        lane * self.slots..(lane + 1) * self.slots
    }

    /// One lane's table, followed by those of the later lanes.
    #[inline(always)]
    pub fn of(&self, lane: usize) -> &[L::Float] {
        &self.entries[self.firsts.lane(lane) as usize..]
    }

    /// Points each lane at one of its own slots.
    #[inline(always)]
    pub fn point_at(&mut self, slots: U32Lanes<L::Isa>) {
        self.entries.point_at(self.firsts.plus(slots));
    }

    /// Points each lane at one of its own `rows`, which [`long_row`](Self::long_row) can then read.
    #[inline(always)]
    pub fn point_at_long_rows(&mut self, rows: U32Lanes<L::Isa>, model: &LearnerModel<L::Float>) {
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

    #[inline(always)]
    pub fn long_row(&self) -> LongRow<'_, L> {
        LongRow(self)
    }

    /// Loads the rows that the tables point at, in a model whose states all have so many `actions`.
    #[inline(always)]
    pub fn short_row(&self, actions: u32) -> ShortRow<L> {
        ShortRow { columns: self.entries.columns(0), actions }
    }

    /// Sets the entries that the tables point at.
    #[inline(always)]
    pub fn store(&mut self, values: &L) {
        self.entries.scatter(
            #[inline(always)]
            |lane| values.lane(lane),
        );
    }
}

/// Rows of at most [`ROW`] actions, held in registers. The actions that they lack are −∞.
#[derive(Clone, Copy)]
pub(super) struct ShortRow<L> {
    pub columns: [L; ROW],
    pub actions: u32,
}

impl<L: Lanes> Row for ShortRow<L> {
    type Real = L;
    type Integer = U32Lanes<L::Isa>;

    #[inline(always)]
    fn constant(self, x: f64) -> L {
        self.columns[0].constant(x)
    }

    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(L::Mask, L)) {
        let (zero, all) = (self.constant(0.0), self.columns);
        for action in 0..ROW {
            if (action as u32) < self.actions {
                visit(zero.equals(zero), all[action]);
            }
        }
    }

    #[inline(always)]
    fn best(self) -> L {
        let [a, b, c, d] = self.columns;
        a.at_least(b).at_least(c.at_least(d))
    }

    #[inline(always)]
    fn explore(self, word: Self::Integer, explore_below: Self::Integer) -> Self::Integer {
        if_exploring(word, explore_below, one_of_few(word, word.constant(self.actions)))
    }

    /// Unless some lane has a tie, two comparisons give the two bits of the action.
    #[inline(always)]
    fn take(self, explored: Self::Integer, word: &Self::Integer) -> (Self::Integer, L) {
        let [a, b, c, d] = self.columns;
        let (is_greedy, front, back) = (explored.is(UNDECIDED), a.at_least(b), c.at_least(d));
        let is_back = is_greedy & L::flags(front.below(back)) | !(explored & 2).is(0);
        let (even, odd) = (L::select(L::mask(is_back), c, a), L::select(L::mask(is_back), d, b));
        if (is_greedy & L::flags(front.equals(back) | even.equals(odd))).any() {
            let action = U32Lanes::select(is_greedy, self.one_of_best(*word), explored);
            let (is_front, is_even) = (L::mask((action & 2).is(0)), L::mask((action & 1).is(0)));
            return (action, L::select(is_even, L::select(is_front, a, c), L::select(is_front, b, d)));
        }
        let is_odd = is_greedy & L::flags(even.below(odd)) | !(explored & 1).is(0);
        (explored.constant(0).plus_where(is_back, 2).plus_where(is_odd, 1), L::select(L::mask(is_odd), odd, even))
    }
}

impl<L: Lanes> ShortRow<L> {
    #[inline(always)]
    fn one_of_best(self, word: U32Lanes<L::Isa>) -> U32Lanes<L::Isa> {
        let ([a, b, c, d], best) = (self.columns, self.best());
        // These count the ties up to each action. The first action whose count exceeds the drawn number is taken.
        let to_a = word.constant(0).plus_where(L::flags(a.equals(best)), 1);
        let to_b = to_a.plus_where(L::flags(b.equals(best)), 1);
        let to_c = to_b.plus_where(L::flags(c.equals(best)), 1);
        let drawn = one_of_few(word, to_c.plus_where(L::flags(d.equals(best)), 1));
        let before_d = word.constant(3).plus_where(drawn.is_less(to_c), u32::MAX);
        before_d.plus_where(drawn.is_less(to_b), u32::MAX).plus_where(drawn.is_less(to_a), u32::MAX)
    }
}

/// Rows of any length, read from the tables four actions at a time.
#[derive(Clone, Copy)]
pub(super) struct LongRow<'a, L: Lanes>(&'a Tables<L>);

impl<L: Lanes> LongRow<'_, L> {
    /// [`Row::for_each`], with the number of each action.
    #[inline(always)]
    fn enumerate(self, mut visit: impl FnMut(U32Lanes<L::Isa>, L::Mask, L)) {
        let (Tables { actions, entries, .. }, mut action) = (self.0, self.0.actions.constant(0));
        for first in (0..actions.largest() as usize).step_by(ROW) {
            for q in entries.columns::<L>(first) {
                visit(action, L::mask(action.is_less(*actions)), q);
                action = action.plus(action.constant(1));
            }
        }
    }
}

impl<L: Lanes> Row for LongRow<'_, L> {
    type Real = L;
    type Integer = U32Lanes<L::Isa>;

    #[inline(always)]
    fn constant(self, x: f64) -> L {
        L::splat(self.0.actions.isa(), Default::default()).constant(x)
    }

    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(L::Mask, L)) {
        self.enumerate(
            #[inline(always)]
            |_, is_there, q| visit(is_there, q),
        );
    }

    #[inline(always)]
    fn best(self) -> L {
        let mut best = self.constant(f64::NEG_INFINITY);
        self.for_each(
            #[inline(always)]
            |is_there, q| best = L::select(is_there, best.at_least(q), best),
        );
        best
    }

    #[inline(always)]
    fn explore(self, word: Self::Integer, explore_below: Self::Integer) -> Self::Integer {
        let (actions, is_long) = (self.0.actions, word.constant(ROW as u32).is_less(self.0.actions));
        let action = U32Lanes::select(is_long, one_of_many(word, actions), one_of_few(word, actions));
        if_exploring(word, explore_below, action)
    }

    #[inline(always)]
    fn take(self, explored: Self::Integer, word: &Self::Integer) -> (Self::Integer, L) {
        let (mut best, none) = (self.constant(f64::NEG_INFINITY), explored.constant(0));
        let (mut greedy, mut ties, mut explored_q) = (none, none, best);
        self.enumerate(
            #[inline(always)]
            |action, is_there, q| {
                let is_better = is_there & best.below(q);
                (best, greedy) = (L::select(is_better, q, best), U32Lanes::select(L::flags(is_better), action, greedy));
                ties = U32Lanes::select(L::flags(is_better), none, ties);
                ties = ties.plus_where(L::flags(is_there & q.equals(best)), 1);
                explored_q = L::select(L::mask(action.equals(explored)), q, explored_q);
            },
        );
        let is_greedy = explored.is(UNDECIDED);
        if (is_greedy & none.constant(1).is_less(ties)).any() {
            let mut left = one_of_ties(*word, ties);
            self.enumerate(
                #[inline(always)]
                |action, is_there, q| {
                    let is_tied = L::flags(is_there & q.equals(best));
                    greedy = U32Lanes::select(is_tied & left.is(0), action, greedy);
                    left = left.plus_where(is_tied, u32::MAX);
                },
            );
        }
        (U32Lanes::select(is_greedy, greedy, explored), L::select(L::mask(is_greedy), best, explored_q))
    }
}
