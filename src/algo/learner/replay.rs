//! `ql-replay`: each tick replays one transition. A lane whose batch is used up first acts until the next is due.

use super::act::{explore, take_alone};
use super::block::{Block, Lane, Worker};
use super::model::{END, ROW, Transition};
use super::update::{Apply, replay};
use crate::num::{Real, random, set_bits};

/// A batch is due at every this many steps of an episode.
pub(crate) const PERIOD: u32 = 4;

/// A ring of the latest transitions, each as its index in the model.
#[derive(Default)]
pub(crate) struct Buffer {
    ring: Vec<u32>,
    /// A permutation of the ring's places. Shuffling its front draws a batch without replacement.
    order: Vec<u32>,
    cursor: usize,
    batch: Vec<u32>,
}

impl Buffer {
    pub fn clear(&mut self) {
        self.ring.clear();
        self.order.clear();
        self.batch.clear();
        self.cursor = 0;
    }

    #[inline(always)]
    pub fn push(&mut self, transition: u32, capacity: usize) {
        if self.ring.len() < capacity {
            self.order.push(self.ring.len() as u32);
            self.ring.push(transition);
        } else {
            self.ring[self.cursor] = transition;
        }
        self.cursor = if self.cursor + 1 == capacity { 0 } else { self.cursor + 1 };
    }

    /// Draws `wanted` transitions, or all if there are fewer. Doing so at one go keeps the ring in cache.
    #[inline(always)]
    pub fn draw(&mut self, wanted: u32, stream: &mut [u32; 4]) -> &[u32] {
        let (ring, order, mut own) = (&self.ring[..], &mut self.order[..], *stream);
        self.batch.resize(order.len().min(wanted as usize), 0);
        for (drawn, transition) in self.batch.iter_mut().enumerate() {
            let pick = drawn + random::below(random::next_word(&mut own), (order.len() - drawn) as u32) as usize;
            let place = order[pick];
            (order[pick], order[drawn]) = (order[drawn], place);
            *transition = ring[place as usize];
        }
        *stream = own;
        &self.batch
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
        for lane in set_bits(block.due()) {
            block.act_until_due(lane, worker);
        }
        let transitions = &model.transitions[..];
        for lane in 0..N {
            // An idle lane has no batch, and gets the model's first transition, which changes nothing.
            let batch = &block.lanes[lane].buffer.batch;
            let taken = batch.get(batch.len().wrapping_sub(block.countdown[lane] as usize)).copied().unwrap_or(0);
            let Transition { reward, next, slot } = transitions[taken as usize];
            (block.reward[lane], block.next[lane], block.slot[lane]) = (reward, next, slot);
        }
        for lane in 0..N {
            block.countdown[lane] -= 1;
        }
    }
    for block in &mut *blocks {
        block.aim_at_rows(true, model);
    }
    for block in &mut *blocks {
        block.look_ahead(model);
    }
    replay(blocks, worker, apply);
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Steps `lane` through the environment, and on into later episodes and runs, until it has a batch to replay.
    #[inline(always)]
    fn act_until_due(&mut self, lane: usize, worker: &mut Worker<R::Float>) {
        let (model, capacity) = (worker.model, worker.queue.job.kind.buffer);
        while self.countdown[lane] == 0 {
            if self.lanes[lane].index.is_none() || worker.progress.is_stopped() {
                self.countdown[lane] = u32::MAX;
            } else if self.state[lane] == END {
                self.end_episode(lane, worker);
            } else {
                let (state, word) = (self.state[lane], self.next_word(lane));
                let explored = explore(word, self.explore_below[lane], model.actions[state as usize / ROW]);
                let slot = state + take_alone(model.row(self.tables.of(lane), state), explored);
                let taken = model.sample(slot, self.next_word(lane));
                let Lane { run, buffer, .. } = &mut self.lanes[lane];
                buffer.push(taken, capacity as usize);
                (run.episode_steps, run.episode_return) = (self.episode_steps[lane], self.episode_return[lane]);
                if run.record_step(&model.transitions[taken as usize]) {
                    let [a, b, c, d] = &mut self.stream;
                    let mut stream = [a[lane], b[lane], c[lane], d[lane]];
                    self.countdown[lane] = buffer.draw(run.batch, &mut stream).len() as u32;
                    [a[lane], b[lane], c[lane], d[lane]] = stream;
                }
                (self.state[lane], self.episode_steps[lane]) = (run.state, run.episode_steps);
                self.episode_return[lane] = run.episode_return;
            }
        }
    }
}
