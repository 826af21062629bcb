//! Finds data races: two threads use one word, at least one of them writes, and no barrier lies between the two.
//!
//! The check does not depend on the order in which the threads happen to run here.

use std::ops::Range;

use super::Fault;
use crate::ptx::Space;

const WORD: usize = 4;

/// Time is counted in *epochs*. A new one begins with each block and at each barrier.
#[derive(Default)]
pub(super) struct Epochs {
    now: u32,
    /// The first epochs of the running block and of its launch.
    block: u32,
    launch: u32,
}

impl Epochs {
    pub fn begin_launch(&mut self) {
        self.launch = self.now + 1;
    }

    pub fn begin_block(&mut self) {
        self.now += 1;
        self.block = self.now;
    }

    pub fn pass_barrier(&mut self) {
        self.now += 1;
    }
}

#[derive(Clone, Copy, Default)]
struct Visit {
    epoch: u32,
    thread: u32,
}

/// Stands for several threads.
const SEVERAL: u32 = u32::MAX;

/// For each word of a buffer: its last write, and the read that a later write is likeliest to race with.
#[derive(Default)]
pub(super) struct History(Vec<(Visit, Visit)>);

impl History {
    /// Takes note of the `accesses`, each a thread and its bytes, to a buffer of `size` bytes.
    pub fn note(
        &mut self,
        epochs: &Epochs,
        (space, size): (Space, usize),
        is_write: bool,
        accesses: impl Iterator<Item = (usize, Range<usize>)>,
    ) -> Result<(), Fault> {
        self.0.resize(size.div_ceil(WORD), Default::default());
        // Each block has shared memory of its own.
        let other_blocks = if space == Space::Shared { 0..0 } else { epochs.launch..epochs.block };
        for (thread, bytes) in accesses {
            let own = Visit { epoch: epochs.now, thread: thread as u32 };
            let is_unordered = |earlier: Visit| {
                other_blocks.contains(&earlier.epoch) || earlier.epoch == own.epoch && earlier.thread != own.thread
            };
            for (write, read) in &mut self.0[bytes.start / WORD..bytes.end.div_ceil(WORD)] {
                if is_unordered(*write) || is_write && is_unordered(*read) {
                    return Err(format!(
                        "thread {thread} races with another for byte {} in {space:?} memory",
                        bytes.start
                    ));
                }
                match () {
                    () if is_write => *write = own,
                    () if is_unordered(*read) => read.thread = SEVERAL,
                    () => *read = own,
                }
            }
        }
        Ok(())
    }
}
