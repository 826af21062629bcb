//! `mc`: each tick updates one first visit. A lane that has none left first plays another episode.

use super::act::best;
use super::block::{Block, Lane, Worker};
use super::model::{END, LearnerModel, ROW, Transition};
use super::update::{Apply, replay};
use crate::num::{Float, Real, random, set_bits};

/// Marks a transition out of a state that its episode had not been in before.
pub(crate) const FIRST_VISIT: u32 = 1 << 31;

/// A run's policy, and the episode that it is learning from.
#[derive(Default)]
pub(super) struct Trail<T> {
    /// By row: the slot that the policy takes, and the latest episode that was there.
    rows: Vec<(u32, u32)>,
    episode: u32,
    /// The episode's steps as slot and reward. Once it is over, the front holds each first visit and its return.
    steps: Vec<(u32, T)>,
}

impl<T: Float> Trail<T> {
    /// Takes the policy from a run's first `table`.
    pub fn restart(&mut self, model: &LearnerModel<T>, table: &[T]) {
        self.rows.resize(model.actions.len(), (END, 0));
        model.rows.iter().for_each(|&row| self.rows[row as usize / ROW] = (row + best(model.row(table, row)).1, 0));
        self.episode = 0;
        self.steps.resize(64, Default::default());
    }

    /// Plays an episode from `state`. Returns its length, its undiscounted return, and the row where it stopped.
    #[inline(always)]
    fn play(
        &mut self,
        model: &LearnerModel<T>,
        mut state: u32,
        max_steps: u32,
        stream: &mut [u32; 4],
    ) -> (u32, T, u32) {
        let (mut length, mut sum, episode) = (0, T::default(), self.episode + 1);
        while state != END && length < max_steps {
            let (slot, latest) = &mut self.rows[state as usize / ROW];
            let marked = *slot | (u32::from(std::mem::replace(latest, episode) != episode) * FIRST_VISIT);
            let Transition { reward, next, .. } =
                model.transitions[model.sample(*slot, random::next_word(stream)) as usize];
            match self.steps.get_mut(length as usize) {
                Some(step) => *step = (marked, reward),
                None => self.steps.push((marked, reward)),
            }
            (state, sum, length) = (next, sum + reward, length + 1);
        }
        self.episode = episode;
        (length, sum, state)
    }

    /// Turns `length` steps, after which the state is worth `ahead`, into first visits. Returns how many there are.
    #[inline(always)]
    fn look_back(&mut self, length: usize, mut ahead: T, gamma: T) -> u32 {
        let (steps, mut marks) = (&mut self.steps[..length], FIRST_VISIT);
        for (slot, reward) in steps.iter_mut().rev() {
            ahead = ahead.fma(gamma, *reward);
            (*reward, marks) = (ahead, marks & *slot);
        }
        if marks != 0 {
            return length as u32;
        }
        let mut visits = 0;
        for step in 0..length {
            steps[visits] = steps[step];
            visits += usize::from(steps[step].0 >= FIRST_VISIT);
        }
        visits as u32
    }
}

#[inline(always)]
pub(super) fn tick<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    for block in &mut *blocks {
        let due = (0..N).fold(0, |due, lane| due | u64::from(block.countdown[lane] == 0) << lane);
        for lane in set_bits(due) {
            block.play(lane, worker);
        }
        for lane in 0..N {
            block.countdown[lane] -= 1;
            // An idle lane has none, and updates the end's slot to no effect.
            let (slot, target) =
                block.lanes[lane].trail.steps.get(block.countdown[lane] as usize).copied().unwrap_or_default();
            (block.slot[lane], block.reward[lane]) = (slot & !FIRST_VISIT, target);
        }
    }
    for block in &mut *blocks {
        block.tables.aim(&block.slot);
    }
    replay(blocks, worker, apply);
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Plays the next episode of `lane`, or the first of its next run.
    #[inline(always)]
    fn play(&mut self, lane: usize, worker: &mut Worker<R::Float>) {
        if self.state[lane] == END {
            self.end_episode(lane, worker);
        }
        let (model, Lane { index, run, trail, .. }) = (worker.model, &mut self.lanes[lane]);
        if index.is_none() {
            return self.countdown[lane] = u32::MAX;
        }
        let [a, b, c, d] = &mut self.stream;
        let mut stream = [a[lane], b[lane], c[lane], d[lane]];
        let (length, sum, last) = trail.play(model, self.state[lane], run.max_steps, &mut stream);
        [a[lane], b[lane], c[lane], d[lane]] = stream;
        self.countdown[lane] =
            trail.look_back(length as usize, best(model.row(self.tables.of(lane), last)).0, run.gamma);
        (self.state[lane], self.episode_steps[lane], self.episode_return[lane]) = (END, length, sum);
        run.steps += u64::from(length);
    }
}
