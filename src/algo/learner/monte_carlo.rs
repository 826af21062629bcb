//! `mc`: each tick updates one first visit. A lane that has none left first takes those of its next episode.

use super::block::{Block, Lane, Worker};
use super::model::{END, LearnerModel};
use super::update::{Apply, replay};
use crate::num::{Real, set_bits};

/// A step waits on the one before, so lanes walk in turns this short, which the processor overlaps.
const TURN: u32 = 4;

#[inline(always)]
pub(super) fn tick<R: Real, const N: usize>(
    blocks: &mut [Block<R, N>],
    worker: &mut Worker<R::Float>,
    apply: Apply<R, N>,
) {
    for block in &mut *blocks {
        for lane in set_bits(block.due()) {
            block.play(lane, worker);
        }
        for lane in 0..N {
            block.countdown[lane] -= 1;
            // An idle lane has none, and updates the end's slot to no effect.
            (block.slot[lane], block.reward[lane]) =
                block.lanes[lane].trail.visits().get(block.countdown[lane] as usize).copied().unwrap_or_default();
        }
    }
    for block in &mut *blocks {
        block.tables.aim(&block.slot);
    }
    replay(blocks, worker, apply);
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Takes the next episode of `lane`, or the first of its next run.
    #[inline(always)]
    fn play(&mut self, lane: usize, worker: &mut Worker<R::Float>) {
        if self.state[lane] == END {
            self.end_episode(lane, worker);
        }
        if self.lanes[lane].index.is_none() {
            return self.countdown[lane] = u32::MAX;
        }
        if !self.lanes[lane].trail.is_walked() {
            self.walk_ahead(worker.model);
        }
        let Lane { run, trail, .. } = &mut self.lanes[lane];
        let (length, sum) = trail.look_back(worker.model, self.tables.of(lane), run.gamma);
        (self.state[lane], self.episode_steps[lane], self.episode_return[lane]) = (END, length, sum);
        (self.countdown[lane], run.steps) = (trail.visits().len() as u32, run.steps + u64::from(length));
    }

    /// Walks the next episode of every lane that has not yet.
    #[inline(always)]
    fn walk_ahead(&mut self, model: &LearnerModel<R::Float>) {
        let mut walking = (0..N).fold(0, |bits, lane| bits | u64::from(!self.lanes[lane].trail.is_walked()) << lane);
        while walking != 0 {
            for lane in set_bits(walking) {
                let trail = &mut self.lanes[lane].trail;
                trail.walk(model, TURN);
                walking &= !(u64::from(trail.is_walked()) << lane);
            }
        }
    }
}
