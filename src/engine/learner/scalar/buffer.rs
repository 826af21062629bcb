//! The replay buffer of a run that trains on its own.

use crate::num::random;

/// A ring of the latest transitions, each as its index in the model.
#[derive(Default)]
pub(crate) struct Buffer {
    ring: Vec<u32>,
    /// A permutation of the ring's positions. Shuffling its front draws a batch without replacement.
    order: Vec<u32>,
    cursor: usize,
    batch: Vec<u32>,
}

impl Buffer {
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

    /// Draws `wanted` transitions, or all if there are fewer. Doing so all at once keeps the ring in cache.
    #[inline(always)]
    pub fn draw(&mut self, wanted: u32, stream: &mut [u32; 4]) -> &[u32] {
        let (ring, order, mut own) = (&self.ring[..], &mut self.order[..], *stream);
        self.batch.resize(order.len().min(wanted as usize), 0);
        for (drawn, transition) in self.batch.iter_mut().enumerate() {
            let pick = drawn + random::below(random::next_word(&mut own), (order.len() - drawn) as u32) as usize;
            let position = order[pick];
            (order[pick], order[drawn]) = (order[drawn], position);
            *transition = ring[position as usize];
        }
        *stream = own;
        &self.batch
    }
}
