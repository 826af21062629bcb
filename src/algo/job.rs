//! What an algorithm is given: like runs on one model, and the queue that hands them to threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::dqn::MOST_FITTED;
use super::{Algo, Targets};
use crate::criterion::{Criterion, Risk};
use crate::env::{Footprint, Mdp};
use crate::nn::Net;
use crate::num::{Float, Precision};

/// The settings that may differ between the lanes of a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Run {
    pub gamma: f64,
    pub lambda: f64,
    pub alpha: f64,
    pub epsilon: f64,
    /// `vi`: the error to reach, or 0 for an exact solve. `vi-damped`: the change to fall below.
    pub tolerance: f64,
    pub max_iterations: u64,
    pub warmup: u64,
    pub seed: u64,
    pub episodes: u32,
    pub max_steps: u32,
    pub batch: u32,
    pub sync: u32,
    pub learning_rate: f64,
    pub targets: Targets,
}

impl Run {
    pub fn risk<T: Float>(&self, mdp: &Mdp) -> Risk<T> {
        Risk::new(self.lambda, self.alpha, mdp.reward_bound / (1.0 - self.gamma))
    }
}

/// The settings that pick the code, and so are the same in all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub algo: Algo,
    pub criterion: Criterion,
    pub precision: Precision,
    /// The replay buffer's length, or 0.
    pub buffer: u32,
    pub net: Option<Net>,
}

impl Kind {
    /// The memory that a run takes while it is in progress.
    pub fn working_bytes(&self, model: &Footprint) -> u64 {
        let width = if self.precision == Precision::F64 { 8 } else { 4 };
        let table = (model.pairs + 4 * model.states) * width;
        let network =
            self.net.map_or(0, |net| net.working_bytes(model, model.states.min(MOST_FITTED as u64)) + 3 * table);
        table + network + 8 * u64::from(self.buffer) + 512
    }

    /// The memory that all runs share.
    pub fn model_bytes(&self, model: &Footprint) -> u64 {
        model.bytes() + self.net.map_or(0, |net| net.shared_bytes(model))
    }

    /// How many lanes' worth of a processor one run keeps busy.
    pub fn lanes(&self) -> u64 {
        if self.net.is_some() { 32 } else { 1 }
    }

    /// A rough number of sweeps in a planner's run.
    pub fn iterations(&self, run: &Run, model: &Footprint) -> f64 {
        let damping = if self.algo == Algo::ViDamped { run.alpha } else { 1.0 };
        ((model.episode_steps + 4.0) / damping).min(run.max_iterations as f64)
    }

    /// A rough number of updates or backups in a run. It only steers how work is shared out, never a result.
    pub fn work(&self, run: &Run, model: &Footprint) -> f64 {
        let steps = f64::from(run.episodes) * model.episode_steps.min(run.max_steps.into());
        match self.algo {
            Algo::Vi | Algo::ViDamped => self.iterations(run, model) * (model.outcomes as f64 / 4.0 + 8.0),
            Algo::Ql => steps,
            Algo::Dqn => {
                let states = model.states.min(MOST_FITTED as u64) as f64;
                let products =
                    self.net.map_or(0.0, |net| net.products(model) * states + 30.0 * net.weights(model) as f64);
                steps / model.episode_steps.min(4.0) * (products / 100.0 + 10.0 * f64::from(run.batch))
            }
            Algo::QlReplay => steps * (1.0 + f64::from(run.batch.min(self.buffer)) / model.episode_steps.min(4.0)),
        }
    }
}

/// What to keep of each run, beyond its row and its policy.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Keep {
    pub values: bool,
    pub curves: bool,
    pub weights: bool,
}

/// Runs that can share vectors or a kernel launch.
#[derive(Debug)]
pub(crate) struct Job {
    pub mdp: Arc<Mdp>,
    pub kind: Kind,
    pub keep: Keep,
    /// Its runs are exact solves that others are judged by, and no part of the sweep's count.
    pub is_yardstick: bool,
    pub runs: Vec<Run>,
    /// The sum of [`Kind::work`].
    pub work: f64,
    /// [`Kind::working_bytes`].
    pub run_bytes: u64,
    /// [`Kind::model_bytes`].
    pub model_bytes: u64,
}

/// Lets another thread watch a sweep, and stop it.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    stopped: AtomicBool,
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

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub(crate) fn add(&self, job: &Job, runs: usize) {
        if runs > 0 && !job.is_yardstick {
            self.done.fetch_add(runs as u64, Relaxed);
        }
    }
}

/// Hands each run of a job to the first lane, on any thread, that is free.
pub(crate) struct Queue<'a> {
    pub job: &'a Job,
    next: AtomicUsize,
}

impl<'a> Queue<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, next: AtomicUsize::new(0) }
    }

    pub fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&index| index < self.job.runs.len())
    }
}
