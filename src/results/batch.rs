//! The unit in which results are handed to the summary, to a folder or to memory.

use super::Table;
use super::stats::RunStats;
use crate::table::{Part, Text};

/// What some consecutive runs add to the results.
#[derive(Default)]
pub(crate) struct Batch {
    pub first_run: u64,
    /// For each group that it has runs of: the group's cells of the axes, and what the summary needs of each run.
    pub(super) groups: Vec<(Text, Vec<RunStats>)>,
    pub(super) parts: Vec<(Table, Part)>,
    /// Safetensors files, by run.
    pub(super) weights: Vec<(u64, Vec<u8>)>,
}

impl Batch {
    pub(super) fn runs(&self) -> u64 {
        self.groups.iter().map(|(_, runs)| runs.len() as u64).sum()
    }

    /// Counts one more run, of the `group` with these cells.
    pub(super) fn push_run(&mut self, group: Text, run: RunStats) {
        match self.groups.last_mut() {
            Some((last, runs)) if *last == group => runs.push(run),
            _ => self.groups.push((group, vec![run])),
        }
    }
}
