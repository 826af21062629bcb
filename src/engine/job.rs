//! What an algorithm is given: like runs on one model, and the queue that hands them to threads.

use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::planner::Basis;
use crate::algo::Algo;
use crate::algo::dqn::MOST_FITTED;
use crate::criterion::{Criterion, Risk, Utility, Watch};
use crate::engine::Targets;
use crate::evaluate::{MAX_SWEEPS, Objective};
use crate::model::{Footprint, Mdp};
use crate::nn::Net;
use crate::num::{Float, Precision, Real};
use crate::progress::Progress;

/// The working bytes past which a run no longer fits in a core's cache.
pub(crate) const LARGE_RUN: u64 = 4 << 20;

/// The settings that may differ between the lanes of a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Run {
    pub gamma: f64,
    /// The criterion's own.
    pub parameter: f64,
    pub alpha: f64,
    pub alpha_decay: f64,
    /// Where a learner's table starts, unless its job is given values.
    pub q_init: f64,
    /// Which of its job's policies it follows, if it is not to find its own.
    pub policy: Option<u32>,
    /// The steps of backward induction, or 0.
    pub horizon: u32,
    /// `erm`: the steps that have a λ of their own. If the horizon has one more, that is the first of an endless tail at
    /// `tail_parameter`, which can err by the `truncation`.
    pub risky_steps: u32,
    pub tail_parameter: f64,
    pub truncation: f64,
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
        let risk = Risk::new(self.parameter, self.alpha, mdp.reward_bound / (1.0 - self.gamma));
        Risk { decay: T::from_f64(self.alpha_decay), ..risk }
    }
}

/// How far ahead a planner looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Span {
    Discounted,
    Undiscounted,
    Horizon,
}

impl Span {
    pub fn of(gamma: f64, horizon: u32) -> Self {
        match () {
            () if horizon > 0 => Self::Horizon,
            () if gamma == 1.0 => Self::Undiscounted,
            () => Self::Discounted,
        }
    }
}

/// The settings that pick the code, and so are the same in all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub algo: Algo,
    pub criterion: Criterion,
    pub precision: Precision,
    pub utility: Utility,
    pub span: Span,
    /// Its `Risk` changes as it goes.
    pub decays: bool,
    /// The transitions that it remembers: a replay buffer, an episode of `mc`, or none.
    pub buffer: u32,
    pub net: Option<Net>,
}

impl Kind {
    #[inline(always)]
    pub fn watch<R: Real>(&self, isa: R::Isa) -> Watch<R> {
        Watch::new(isa, self.precision, self.utility)
    }

    /// What `run` is judged by.
    pub fn objective(&self, run: &Run) -> Objective {
        Objective {
            criterion: self.criterion.objective(),
            utility: self.utility,
            parameter: run.parameter,
            gamma: run.gamma,
        }
    }

    /// The solve of the objective of `run`, to rounding.
    pub fn exact(&self, run: &Run) -> (Self, Run) {
        if self.criterion.traits().is_whole {
            return (Self { precision: Precision::F64, ..*self }, *run);
        }
        let Run { gamma, parameter, horizon, .. } = *run;
        let (algo, criterion, span) = (Algo::Vi, self.criterion.objective(), Span::of(gamma, horizon));
        let kind =
            Self { algo, criterion, precision: Precision::F64, span, decays: false, buffer: 0, net: None, ..*self };
        (kind, Run { gamma, parameter, horizon, max_iterations: MAX_SWEEPS, ..Run::default() })
    }

    /// Whether its runs are that solve themselves.
    pub fn is_exact(&self) -> bool {
        (self.span, self.precision, self.criterion) == (Span::Horizon, Precision::F64, self.criterion.objective())
    }

    /// Whether it extrapolates. That could make `eeu` overflow where its formula does not, and 16 bits are too coarse.
    pub fn leaps(&self) -> bool {
        let is_plain = !self.criterion.traits().computes_utility && self.precision == self.precision.arithmetic();
        self.algo == Algo::Vi && (self.span == Span::Discounted || self.criterion.traits().is_whole) && is_plain
    }

    pub fn has_kernel(&self) -> bool {
        self.algo != Algo::Lspi && !self.criterion.traits().is_supplied
    }

    /// The memory that a run takes while it is in progress.
    pub fn working_bytes(&self, model: &Footprint) -> u64 {
        let width = if self.precision == Precision::F64 { 8 } else { 4 };
        let table = (model.pairs + 4 * model.states) * width * if self.decays { 2 } else { 1 };
        let network =
            self.net.map_or(0, |net| net.working_bytes(model, model.states.min(MOST_FITTED as u64)) + 3 * table);
        table + network + 8 * u64::from(self.buffer) + 512
    }

    /// The most that a lane of a learner's vector takes beyond that, even if it is idle.
    pub fn lane_bytes(&self) -> u64 {
        u64::from(self.buffer) * if self.algo == Algo::Mc { 80 } else { 16 }
    }

    /// The memory that all runs share.
    pub fn model_bytes(&self, model: &Footprint) -> u64 {
        model.bytes() + self.net.map_or(0, |net| net.shared_bytes(model))
    }

    /// How many lanes' worth of a processor one run keeps busy.
    pub fn lanes(&self) -> u64 {
        if self.net.is_some() { 64 } else { 1 }
    }

    /// A rough number of sweeps in a planner's run.
    pub fn iterations(&self, run: &Run, model: &Footprint) -> f64 {
        let damping = if self.algo == Algo::ViDamped { run.alpha } else { 1.0 };
        if run.horizon > 0 {
            return run.horizon.into();
        } else if self.criterion.traits().is_whole {
            return 25.0 / (1.0 - run.gamma);
        }
        ((model.episode_steps + 4.0) / damping).min(run.max_iterations as f64)
    }

    /// A rough number of updates or backups in a run. It only steers how work is shared out, never a result.
    pub fn work(&self, run: &Run, model: &Footprint) -> f64 {
        let steps = f64::from(run.episodes) * model.episode_steps.min(run.max_steps.into());
        match self.algo {
            Algo::Vi | Algo::ViDamped | Algo::Pi | Algo::Lspi => {
                self.iterations(run, model) * (model.outcomes as f64 / 4.0 + 8.0)
            }
            Algo::Ql | Algo::Sarsa | Algo::Td0 | Algo::Mc => steps,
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
    /// Not even the policy of each step is wanted.
    pub skips_steps: bool,
    /// Nor is the error bound.
    pub skips_bound: bool,
}

/// Tables that a job's runs are given.
#[derive(Debug, Default)]
pub(crate) struct JobInputs {
    /// The Q that learners start from, by pair.
    pub values: Option<Vec<f64>>,
    /// The action in each state, for each policy that some run follows.
    pub policies: Vec<Vec<u32>>,
    /// The features of `lspi`, unless they are one-hot.
    pub basis: Option<Basis>,
}

/// A model in the form that one kind of job reads.
pub(crate) type Form = Arc<OnceLock<Box<dyn Any + Send + Sync>>>;

/// Runs that can share vectors or a kernel launch.
#[derive(Debug)]
pub(crate) struct Job {
    pub mdp: Arc<Mdp>,
    /// Set if it shares its form with earlier or later jobs. Otherwise that lasts only while it is solved.
    pub form: Option<Form>,
    pub kind: Kind,
    pub keep: Keep,
    pub inputs: JobInputs,
    /// Its runs are exact solves that others are judged by, and no part of the sweep's count.
    pub is_auxiliary: bool,
    pub runs: Vec<Run>,
    /// The sum of [`Kind::work`].
    pub work: f64,
    /// [`Kind::working_bytes`].
    pub run_bytes: u64,
    /// [`Kind::model_bytes`].
    pub model_bytes: u64,
}

impl Job {
    /// Other `runs` on the same model, which serve its own and are no part of the sweep's count.
    pub fn helper(&self, criterion: Criterion, keep: Keep, runs: Vec<Run>) -> Self {
        let (mdp, form, kind) = (self.mdp.clone(), self.form.clone(), Kind { criterion, ..self.kind });
        Self { mdp, form, kind, keep, inputs: JobInputs::default(), is_auxiliary: true, runs, ..*self }
    }

    /// Counts more of its `runs` as finished, unless they only serve other runs.
    pub fn count_finished(&self, runs: usize, progress: &Progress) {
        if runs > 0 && !self.is_auxiliary {
            progress.add(runs as u64);
        }
    }

    /// Whether its policies depend on time, and are wanted.
    pub fn keeps_steps(&self) -> bool {
        self.kind.span == Span::Horizon && !self.keep.skips_steps
    }

    /// Whether a planner needs its policy before its last sweep.
    pub fn chooses_as_it_goes(&self) -> bool {
        self.keeps_steps() || matches!(self.kind.algo, Algo::Pi | Algo::Lspi)
    }
}

/// Hands each run of a job to the first lane, on any thread, that is free.
pub(crate) struct Queue<'a> {
    pub job: &'a Job,
    form: Form,
    next: AtomicUsize,
}

impl<'a> Queue<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, form: job.form.clone().unwrap_or_default(), next: AtomicUsize::new(0) }
    }

    /// The job's [`Form`], which the first thread to need it has to `make`. The others wait, so that must not use rayon.
    pub fn form<Model: Any + Send + Sync>(&self, make: impl FnOnce(&Job) -> Model) -> &Model {
        self.form.get_or_init(|| Box::new(make(self.job))).downcast_ref().expect("one kind of job reads one form")
    }

    pub fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&index| index < self.job.runs.len())
    }
}
