//! Watching and stopping a sweep from another thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Lets another thread watch a sweep, and stop it.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    pub(crate) stopped: Arc<AtomicBool>,
}

impl Progress {
    /// The number of runs finished so far.
    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    /// Makes the sweep return [`Error::Interrupted`](crate::Error::Interrupted) within moments.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// A count from 0 that stops when this does.
    pub(crate) fn restarted(&self) -> Self {
        Self { done: AtomicU64::new(0), stopped: self.stopped.clone() }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Counts more `runs` as finished.
    pub(crate) fn add(&self, runs: u64) {
        self.done.fetch_add(runs, Relaxed);
    }
}
