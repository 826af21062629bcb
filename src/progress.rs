//! Watching and stopping a sweep from another thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Lets another thread watch a sweep, and stop it.
#[derive(Debug, Default)]
pub struct Progress {
    done: Arc<AtomicU64>,
    pub(crate) stopped: Arc<AtomicBool>,
    /// For an attempt at some runs: the whole sweep's progress, and how many of those runs that has counted.
    whole: Option<(Box<Progress>, Arc<AtomicU64>)>,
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
        Self { stopped: self.stopped.clone(), ..Self::default() }
    }

    /// That of one attempt at some of its runs, which can also be stopped alone. Attempts at the same runs share what has
    /// been `counted`, so that only the furthest counts.
    pub(crate) fn attempt(&self, counted: Arc<AtomicU64>) -> Self {
        let whole = Self { done: self.done.clone(), ..self.restarted() };
        Self { whole: Some((whole.into(), counted)), ..Self::default() }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed) || self.whole.as_ref().is_some_and(|(whole, _)| whole.stopped.load(Relaxed))
    }

    /// Counts more `runs` as finished.
    pub(crate) fn add(&self, runs: u64) {
        let done = self.done.fetch_add(runs, Relaxed) + runs;
        if let Some((whole, counted)) = &self.whole {
            whole.add(done.saturating_sub(counted.fetch_max(done, Relaxed)));
        }
    }
}
