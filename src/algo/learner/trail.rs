//! The episodes of `mc`. Its policy is fixed, so they can be walked ahead of its updates.

use std::ops::Range;

use super::act::best;
use super::model::{END, LearnerModel, ROW, Transition};
use super::run::LearnerRun;
use crate::num::{Float, random};

/// Marks a step out of a state that its episode had not been in before.
pub(crate) const FIRST_VISIT: u32 = 1 << 31;

/// A run's policy, the episode that it is walking, and what it has to learn from the one before.
#[derive(Default)]
pub(super) struct Trail<T> {
    /// By row: the slot that the policy takes, and the count of episodes left when one was last there.
    rows: Vec<(u32, u32)>,
    episodes_left: u32,
    max_steps: u32,
    stream: [u32; 4],
    state: u32,
    sum: T,
    /// As slot and reward, up to `length`.
    steps: Vec<(u32, T)>,
    length: u32,
    /// As slot and return, in the range `visited`.
    visits: Vec<(u32, T)>,
    visited: Range<usize>,
}

impl<T: Float> Trail<T> {
    /// Takes the policy from the first `table` of `run`.
    pub fn restart(&mut self, model: &LearnerModel<T>, table: &[T], run: &LearnerRun<T>) {
        self.rows.resize(model.actions.len(), (END, 0));
        model.rows.iter().for_each(|&row| self.rows[row as usize / ROW] = (row + best(model.row(table, row)).1, 0));
        (self.episodes_left, self.max_steps, self.stream) = (run.episodes_left, run.max_steps, run.stream);
        (self.state, self.sum, self.length, self.visited) = (run.state, T::default(), 0, 0..0);
    }

    /// Whether its episode is over or cut.
    #[inline(always)]
    pub fn is_walked(&self) -> bool {
        self.state == END || self.length == self.max_steps
    }

    /// Goes on for at most so many `steps`.
    #[inline(always)]
    pub fn walk(&mut self, model: &LearnerModel<T>, steps: u32) {
        let end = self.max_steps.min(self.length + steps) as usize;
        if self.steps.len() < end {
            self.steps.resize(end, Default::default());
        }
        let Self { mut stream, mut state, mut sum, mut length, episodes_left, .. } = *self;
        let (rows, mut free) = (&mut self.rows[..], self.steps[length as usize..end].iter_mut());
        while let Some(step) = free.next().filter(|_| state != END) {
            let (slot, latest) = &mut rows[state as usize / ROW];
            let marked = *slot | (u32::from(std::mem::replace(latest, episodes_left) != episodes_left) * FIRST_VISIT);
            let Transition { reward, next, .. } =
                model.transitions[model.sample(*slot, random::next_word(&mut stream)) as usize];
            (*step, state, sum, length) = ((marked, reward), next, sum + reward, length + 1);
        }
        (self.stream, self.state, self.sum, self.length) = (stream, state, sum, length);
    }

    /// Turns the episode that it has walked into its `visits`, and begins the next. Returns its length and its
    /// undiscounted return.
    #[inline(always)]
    pub fn look_back(&mut self, model: &LearnerModel<T>, table: &[T], gamma: T) -> (u32, T) {
        std::mem::swap(&mut self.steps, &mut self.visits);
        let (steps, mut ahead) = (&mut self.visits[..self.length as usize], best(model.row(table, self.state)).0);
        let mut first = steps.len();
        for step in (0..steps.len()).rev() {
            let (slot, reward) = steps[step];
            ahead = ahead.fma(gamma, reward);
            // A later visit is written over, since a branch here could not be predicted.
            steps[first - 1] = (slot & !FIRST_VISIT, ahead);
            first -= usize::from(slot >= FIRST_VISIT);
        }
        (self.visited, self.episodes_left) = (first..steps.len(), self.episodes_left - 1);
        self.state = if self.episodes_left == 0 { END } else { model.start(|| random::next_word(&mut self.stream)) };
        (std::mem::take(&mut self.length), std::mem::take(&mut self.sum))
    }

    /// Each first visit of the last episode, with its return. They are learnt from the last to the first.
    #[inline(always)]
    pub fn visits(&self) -> &[(u32, T)] {
        &self.visits[self.visited.clone()]
    }
}
