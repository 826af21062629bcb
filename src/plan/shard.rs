//! Deals the runs out to shards.
//!
//! Runs differ most in cost between algorithms, and then smoothly along the axes. So each algorithm's runs are cut into
//! blocks, many for each shard, and the blocks are dealt out in turn.

use strum::VariantArray;

use crate::algo::Algo;
use crate::spec::Shard;

const BLOCKS_PER_SHARD: u64 = 64;

pub(super) type ByAlgo = [u64; Algo::VARIANTS.len()];

/// Goes through the runs in order, and tells which of them belong to one shard.
#[derive(Clone)]
pub(super) struct Dealer {
    shard: Shard,
    runs: ByAlgo,
    dealt: ByAlgo,
}

impl Dealer {
    pub fn new(shard: Option<Shard>, runs: ByAlgo) -> Self {
        Self { shard: shard.unwrap_or(Shard { index: 0, count: 1 }), runs, dealt: ByAlgo::default() }
    }

    /// Whether the next run of `algo` is this shard's, and for how many runs that holds.
    pub fn next(&self, algo: usize) -> (bool, u64) {
        let count = u64::from(self.shard.count);
        if count == 1 {
            return (true, self.runs[algo] - self.dealt[algo]);
        }
        let length = (self.runs[algo] / (BLOCKS_PER_SHARD * count)).max(1);
        let (block, earlier) = (self.dealt[algo] / length, self.runs[..algo].iter().sum::<u64>());
        // Each round starts at another shard, or one of them could get the same value of some axis every time.
        let first = if block < count { earlier } else { crate::num::random::seeded(block / count)[0].into() };
        (
            (first + block) % count == u64::from(self.shard.index),
            (length - self.dealt[algo] % length).min(self.runs[algo] - self.dealt[algo]),
        )
    }

    pub fn pass(&mut self, algo: usize, runs: u64) {
        self.dealt[algo] += runs;
    }

    /// The number of runs that are this shard's.
    pub fn share(mut self) -> u64 {
        let mut share = 0;
        for algo in 0..self.runs.len() {
            while let (is_own, runs @ 1..) = self.next(algo) {
                share += if is_own { runs } else { 0 };
                self.pass(algo, runs);
            }
        }
        share
    }
}
