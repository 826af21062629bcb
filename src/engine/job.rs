//! What an algorithm is given: like runs on one model, and the queue that hands them to threads.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::planner::Basis;
use super::{Algorithm, Memory, Method, PlannerSettings, Run, Solution};
use crate::criterion::{Criterion, Utility, UtilityMonitor};
use crate::error::Result;
use crate::evaluate::{MAX_SWEEPS, Objective};
use crate::model::{Footprint, Mdp};
use crate::nn::Net;
use crate::num::{Isa, Precision, Real};
use crate::policy::Policy;
use crate::progress::Progress;

/// The working bytes past which a run no longer fits in a core's cache.
pub(crate) const LARGE_RUN: u64 = 4 << 20;

/// How far ahead a planner looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Span {
    Discounted,
    Undiscounted,
    Horizon,
    /// For ever, with the value counted for each step.
    LongRun,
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

/// The settings that decide which code runs, and that so have to be the same in all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub algorithm: &'static Algorithm,
    pub criterion: Criterion,
    pub precision: Precision,
    pub utility: Utility,
    pub span: Span,
    /// Whether its step size or its λ changes during the run.
    pub decays: bool,
    /// The number of transitions that it remembers, for a replay buffer or for a whole episode.
    pub buffer: u32,
    pub net: Option<Net>,
    /// Whether its runs have limits on some costs.
    pub is_limited: bool,
}

impl Kind {
    #[inline(always)]
    pub fn monitor<R: Real>(&self, isa: R::Isa) -> UtilityMonitor<R> {
        UtilityMonitor::new(isa, self.precision, self.utility)
    }

    /// The objective by which `run` is evaluated.
    pub fn objective(&self, run: &Run) -> Objective {
        Objective {
            criterion: self.criterion.objective(),
            utility: self.utility,
            parameter: run.parameter,
            gamma: run.gamma,
        }
    }

    /// Whether its runs find their objective's optimum as well as any can, and so need no other solve to be compared with.
    pub fn is_exact(&self) -> bool {
        let is_induction =
            (self.span, self.precision, self.criterion) == (Span::Horizon, Precision::F64, self.criterion.objective());
        let is_searched = self.criterion.traits().is_whole && self.precision == Precision::F64;
        self.algorithm.backs_up() && (is_induction || is_searched || self.is_limited || self.span == Span::LongRun)
    }

    /// Whether the `v_start` of its runs is what their policies really earn.
    pub fn finds_own_value(&self) -> bool {
        self.algorithm.method == Method::Evaluation || self.criterion.traits().tracks_target || self.is_limited
    }

    /// Whether its runs are made of many solves, as [`solve_in_rounds`](super::solve_in_rounds) does them.
    pub fn works_in_rounds(&self) -> bool {
        self.algorithm.backs_up() && (self.criterion.traits().is_whole || self.is_limited || self.span == Span::LongRun)
    }

    /// Whether its values may jump ahead of its sweeps. That could make `eeu` overflow where its formula does not, and
    /// 16 bits are too coarse for it.
    pub fn can_extrapolate(&self) -> bool {
        let is_plain = !self.criterion.traits().computes_utility && self.precision == self.precision.arithmetic();
        self.algorithm.backs_up() && (self.span == Span::Discounted || self.criterion.traits().is_whole) && is_plain
    }

    /// Whether they jump by Aitken's method, which needs every sweep to be of the same kind.
    pub fn uses_aitken(&self) -> bool {
        self.can_extrapolate() && !self.algorithm.evaluates_policies()
    }

    pub fn has_kernel(&self) -> bool {
        self.algorithm.kernel.is_some() && !self.criterion.traits().is_supplied
    }

    /// The memory of one run's values.
    pub fn table_bytes(&self, model: &Footprint) -> u64 {
        let width = if self.precision == Precision::F64 { 8 } else { 4 };
        (model.pairs + 4 * model.states) * width * if self.decays { 2 } else { 1 }
    }

    pub fn memory(&self, model: &Footprint) -> Memory {
        (self.algorithm.memory)(self, model)
    }

    pub fn work(&self, run: &Run, model: &Footprint) -> f64 {
        (self.algorithm.work)(self, run, model)
    }

    /// How many lanes' worth of a processor one run keeps busy.
    pub fn lanes(&self) -> u64 {
        if self.algorithm.method == Method::Network { 64 } else { 1 }
    }
}

/// What each run has to produce, beyond its row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outputs {
    /// The policy itself is needed. Otherwise a backend may give a [`Verdict`](super::Verdict) on it instead.
    pub policy: bool,
    pub values: bool,
    pub curves: bool,
    pub weights: bool,
    /// The policy of each step of a horizon is not needed.
    pub skips_steps: bool,
    /// The error bound is not needed.
    pub skips_bound: bool,
}

/// Tables that a job's runs are given.
#[derive(Clone, Debug, Default)]
pub(crate) struct JobInputs {
    /// The Q that learners start from, by pair.
    pub values: Option<Vec<f64>>,
    /// The action in each state, for each policy that some run follows.
    pub policies: Vec<Vec<u32>>,
    /// The features of `lspi`, unless they are one-hot.
    pub basis: Option<Basis>,
    /// The policy of `--policy`, unless that is the optimal one.
    pub given: Option<Policy>,
    /// The costs that have limits, and for each run those limits.
    pub costs: Vec<Arc<str>>,
    pub limits: Vec<Vec<f64>>,
}

/// A model in the layout that one kind of job reads. It is made when it is first needed.
pub(crate) type PreparedModel = Arc<OnceLock<Box<dyn Any + Send + Sync>>>;

/// Runs that can share vectors or a kernel launch.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub mdp: Arc<Mdp>,
    /// Set if it shares its prepared model with earlier or later jobs. Otherwise that lasts only while the job is
    /// solved.
    pub prepared: Option<PreparedModel>,
    pub kind: Kind,
    pub outputs: Outputs,
    pub inputs: JobInputs,
    /// Its runs only serve other runs, such as by finding their optimum, and do not count toward the sweep's progress.
    pub is_auxiliary: bool,
    pub runs: Vec<Run>,
    /// The sum of [`Kind::work`].
    pub work: f64,
    pub memory: Memory,
}

impl Job {
    /// A job of other `runs` on the same model, which serve this job's own.
    pub fn helper(&self, criterion: Criterion, outputs: Outputs, runs: Vec<Run>) -> Self {
        let (mdp, prepared, kind) = (self.mdp.clone(), self.prepared.clone(), Kind { criterion, ..self.kind });
        Self { mdp, prepared, kind, outputs, inputs: JobInputs::default(), is_auxiliary: true, runs, ..*self }
    }

    /// A job of one run, which finds the best mean on `mdp` to rounding and serves this job's own.
    pub fn neutral(&self, mdp: Arc<Mdp>, gamma: f64, outputs: Outputs) -> Self {
        let span = Span::of(gamma, 0);
        let kind = Kind { criterion: Criterion::Neutral, span, decays: false, is_limited: false, ..self.kind };
        let run = Run {
            gamma,
            planner: PlannerSettings { max_iterations: MAX_SWEEPS, ..Default::default() },
            ..Run::default()
        };
        let (memory, inputs) = (kind.memory(&mdp.footprint()), JobInputs::default());
        Self { mdp, prepared: None, kind, outputs, inputs, is_auxiliary: true, runs: vec![run], work: 1.0, memory }
    }

    /// The solutions of its runs. `solve` is given the indices of those that share a discount and a horizon.
    pub fn solve_by_discount_and_horizon(
        &self,
        solve: &dyn Fn(&[usize]) -> Result<Vec<Solution>>,
    ) -> Result<Vec<Solution>> {
        let (mut alike, mut solved) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (index, run) in self.runs.iter().enumerate() {
            alike.entry((run.gamma.to_bits(), run.planner.horizon)).or_default().push(index);
        }
        for runs in alike.into_values() {
            solved.extend(solve(&runs)?.into_iter().zip(runs));
        }
        solved.sort_by_key(|&(_, index)| index);
        Ok(solved.into_iter().map(|(solution, _)| solution).collect())
    }

    /// Counts more of its `runs` as finished, unless they only serve other runs.
    pub fn count_finished(&self, runs: usize, progress: &Progress) {
        if runs > 0 && !self.is_auxiliary {
            progress.add(runs as u64);
        }
    }

    /// Whether its policies depend on time, and are wanted.
    pub fn keeps_steps(&self) -> bool {
        self.kind.span == Span::Horizon && !self.outputs.skips_steps
    }

    /// Whether a planner needs its policy before its last sweep.
    pub fn chooses_as_it_goes(&self) -> bool {
        self.keeps_steps() || self.kind.algorithm.evaluates_policies()
    }
}

/// Hands each run of a job to the first lane, on any thread, that is free.
pub(crate) struct Queue<'a> {
    pub job: &'a Job,
    prepared: PreparedModel,
    next: AtomicUsize,
}

impl<'a> Queue<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, prepared: job.prepared.clone().unwrap_or_default(), next: AtomicUsize::new(0) }
    }

    /// The job's [`PreparedModel`]. The first thread that needs it calls `make` while the others wait, so `make` must
    /// not use rayon.
    pub fn prepared<Model: Any + Send + Sync>(&self, make: impl FnOnce(&Job) -> Model) -> &Model {
        self.prepared.get_or_init(|| Box::new(make(self.job))).downcast_ref().expect("one kind of job reads one form")
    }

    pub fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&index| index < self.job.runs.len())
    }
}

/// Each run's position in its job, and its solution.
pub(crate) type Solved = Vec<(usize, Solution)>;

/// What one thread of the CPU is to do for a job.
pub(crate) struct Worker<'a> {
    pub queue: &'a Queue<'a>,
    pub progress: &'a Progress,
    /// `None` for scalar code.
    pub isa: Option<Isa>,
    /// The most runs that it takes at once, and whether they are worth putting in the lanes of vectors.
    pub width: usize,
    pub uses_vectors: bool,
    /// There are too few runs to keep all threads busy, so the threads should share each sweep.
    pub shares_sweeps: bool,
}
