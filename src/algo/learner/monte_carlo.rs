//! `mc`: each tick updates one first visit. A lane that has none left first plays another episode.

use super::act::best;
use super::block::{Block, Lane, Worker};
use super::model::{END, LearnerModel, ROW};
use super::update::{Apply, replay};
use crate::num::{Real, random};

/// Marks a transition out of a state that its episode had not been in before.
pub(crate) const FIRST_VISIT: u32 = 1 << 31;

/// The part of an episode that has not been learned from yet.
#[derive(Default)]
pub(super) struct Trail {
    transitions: Vec<u32>,
    /// For each `ROW` slots, which belong to one state: whether the trail has a visit there.
    visited: Vec<bool>,
}

impl Trail {
    pub fn clear(&mut self) {
        self.transitions.clear();
        self.visited.clear();
    }
}

#[inline(always)]
pub(super) fn tick<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    let model = worker.model;
    for block in &mut *blocks {
        if block.countdown.iter().fold(false, |any, &left| any | (left == 0)) {
            (0..N).for_each(|lane| block.play(lane, worker));
        }
        for lane in 0..N {
            block.countdown[lane] -= 1;
            block.step_back(lane, model);
        }
        block.tables.aim(&block.slot);
    }
    replay(blocks, worker, apply);
    for block in blocks {
        let isa = block.gamma.isa();
        R::load(isa, &block.best_next).fma(block.gamma, R::load(isa, &block.reward)).store(&mut block.best_next);
    }
}

impl<R: Real, const N: usize> Block<R, N> {
    /// If `lane` has learned all of its episode, plays its next, or the first of its next run. `best_next` is then the
    /// return that follows the trail.
    #[inline(always)]
    fn play(&mut self, lane: usize, worker: &mut Worker<R::Float>) {
        let model = worker.model;
        if self.countdown[lane] == 0 && self.state[lane] == END {
            self.end_episode(lane, worker);
        }
        if self.countdown[lane] > 0 {
            return;
        }
        let Lane { index, run, trail, .. } = &mut self.lanes[lane];
        if index.is_none() {
            return self.countdown[lane] = u32::MAX;
        }
        trail.visited.resize(model.actions.len(), false);
        let (table, mut state, mut sum, mut visits) = (self.tables.of(lane), self.state[lane], R::Float::default(), 0);
        let mut stream = [0, 1, 2, 3].map(|word| self.stream[word][lane]);
        while state != END && trail.transitions.len() < run.max_steps as usize {
            let slot = state + best(model.row(table, state)).1;
            let taken = model.sample(slot, random::next_word(&mut stream));
            let is_first = !std::mem::replace(&mut trail.visited[slot as usize / ROW], true);
            trail.transitions.push(taken | (u32::from(is_first) * FIRST_VISIT));
            let transition = model.transitions[taken as usize];
            (state, sum, visits) = (transition.next, sum + transition.reward, visits + u32::from(is_first));
        }
        (0..4).for_each(|word| self.stream[word][lane] = stream[word]);
        run.steps += trail.transitions.len() as u64;
        (self.episode_steps[lane], self.episode_return[lane]) = (trail.transitions.len() as u32, sum);
        (self.state[lane], self.countdown[lane], self.best_next[lane]) = (END, visits, best(model.row(table, state)).0);
    }

    /// Goes back along the trail to a first visit, and sets its update. An idle lane gets one that changes nothing.
    #[inline(always)]
    fn step_back(&mut self, lane: usize, model: &LearnerModel<R::Float>) {
        let trail = &mut self.lanes[lane].trail;
        while let Some(taken) = trail.transitions.pop() {
            let transition = model.transitions[(taken & !FIRST_VISIT) as usize];
            if taken & FIRST_VISIT != 0 {
                (self.slot[lane], self.reward[lane]) = (transition.slot, transition.reward);
                return trail.visited[transition.slot as usize / ROW] = false;
            }
            self.best_next[lane] = self.best_next[lane].fma(self.gamma.lane(lane), transition.reward);
        }
        (self.slot[lane], self.reward[lane], self.best_next[lane]) = Default::default();
    }
}
