//! The host's side of `kernels/engine/findings.cuh` and `kernels/evaluate`: what a job's runs have found, on the device.

use rustc_hash::FxHashMap;

use super::device::{Array, Device, Held, Scattered, thread_for_each};
use super::learner::LearnerLaunch;
use super::planner::{PlannerLaunch, Term};
use super::ptx::Variant;
use super::{Batch, slices};
use crate::engine::{Job, RunState, Solution, Span, Status};
use crate::error::{Error, Result};
use crate::num::{Float, Pointer, Precision, device_struct};
use crate::plan::Piece;
use crate::progress::Progress;

/// The most runs that one launch judges on each multiprocessor, which keeps it short even where `f64` is slow.
const MOST_JUDGED: usize = 256;
/// The tables of words and of numbers that judging a run needs, each with an entry for each state.
const WORDS: usize = 7;
const NUMBERS: usize = 2;
/// The equations of Newton's method share memory of this much for each run, since few runs need any.
const SPARE_NUMBERS: usize = 1 << 10;

device_struct! {
    /// What comes back of a run.
    struct Brief {
        /// A learner's steps, or a planner's iterations.
        steps: u64,
        updates: u64,
        max_utility: f64,
        error_bound: f64,
        start_size: f64,
        /// The largest |Q|. For a learner, it is only that of a greedy action.
        largest_q: f64,
        v_start: f64,
        v_policy: f64,
        run_state: u32,
        action_start: u32,
        /// The model's measure of the policy.
        route_steps: u32,
        /// A [`Worth`](crate::engine::Worth).
        worth: u32,
        is_proper: u64,
    }
}

device_struct! {
    /// What a job's runs have found.
    struct Found {
        briefs: Pointer<Brief>,
        /// By state and then by run.
        policies: Pointer<u32>,
        /// By start state and then by run.
        start_values: Pointer<f64>,
        runs: u32,
        states: u32,
    }
}

device_struct! {
    /// For a batch of so many runs, from the job's `first` on, which are either learners or planners.
    struct FindingsLaunch<T> {
        learner: LearnerLaunch<T>,
        planner: PlannerLaunch<T>,
        found: Found,
        /// What the batch's kernel knows each state as.
        known_as: Pointer<u32>,
        start_states: Pointer<u32>,
        start_count: u64,
        first: u32,
        count: u32,
    }
}

device_struct! {
    /// What a run is judged by: its objective, and the run that solves that exactly.
    struct Case {
        gamma: f64,
        parameter: f64,
        /// It is `u64::MAX` if there is none.
        optimum: u64,
    }
}

device_struct! {
    struct JudgeLaunch {
        found: Found,
        optima: Found,
        cases: Pointer<Case>,
        /// The model, by state and by pair.
        first_pair: Pointer<u32>,
        first_term: Pointer<u32>,
        terms: Pointer<Term<f64>>,
        starts: Pointer<Term<f64>>,
        /// The state and the action at each step of the model's measure.
        route: Pointer<u32>,
        /// Zeros to work in, for so many runs from the `first` on.
        words: Pointer<u32>,
        numbers: Pointer<f64>,
        /// The memory for Newton's equations, and how much of it threads have taken.
        spare: Pointer<f64>,
        spare_taken: Pointer<u64>,
        spare_numbers: u64,
        first: u32,
        count: u32,
        route_length: u32,
        rule: u32,
        has_horizon: u32,
        /// Whether it has to find the states that a policy reaches, and whether also its value.
        follows: u32,
        evaluates: u32,
        most_outcomes: u32,
    }
}

/// The arrays of a [`Found`].
pub(super) struct Findings<'a> {
    device: &'a Device,
    pub job: &'a Job,
    found: Found,
    briefs: Array<Brief>,
    policies: Array<u32>,
    _start_values: Array<f64>,
}

pub(super) fn bytes_per_run(job: &Job) -> usize {
    size_of::<Brief>() + size_of::<Case>() + 4 * job.mdp.states() + 8 * job.mdp.starts.len()
}

/// Whether the policies of a job with these `pieces` have to be evaluated.
pub(super) fn needs_values(job: &Job, pieces: &[&Piece]) -> bool {
    pieces.iter().any(|piece| piece.is_evaluated) && !job.kind.is_exact()
}

/// The memory that judging one run works in.
pub(super) fn working_bytes(job: &Job) -> usize {
    (4 * WORDS + 8 * NUMBERS) * (job.mdp.states() + 1) + 8 * spare_numbers(job)
}

fn spare_numbers(job: &Job) -> usize {
    (job.mdp.states() + 2).pow(2).min(SPARE_NUMBERS)
}

impl<'a> Findings<'a> {
    pub fn new(device: &'a Device, job: &'a Job) -> Result<Self> {
        let (runs, states) = (job.runs.len(), job.mdp.states());
        let (briefs, policies) = (device.zeros(runs)?, device.zeros(states * runs)?);
        let start_values = device.zeros(job.mdp.starts.len() * runs)?;
        let found = Found {
            briefs: briefs.pointer,
            policies: policies.pointer,
            start_values: start_values.pointer,
            runs: runs as u32,
            states: states as u32,
        };
        Ok(Self { device, job, found, briefs, policies, _start_values: start_values })
    }

    /// Those that judging other runs needs of the exact solves that the host has.
    pub fn of_optima(device: &'a Device, job: &'a Job, optima: &[Solution]) -> Result<Self> {
        let policies: Vec<_> =
            optima.iter().map(|own| own.greedy.as_ref().filter(|_| own.status == Status::Ok)).collect();
        let run_state = |policy: &Option<_>| if policy.is_some() { RunState::Finished } else { RunState::Diverged };
        let briefs: Vec<_> =
            policies.iter().map(|own| Brief { run_state: run_state(own) as u32, ..Brief::default() }).collect();
        let in_state = |state| policies.iter().map(move |own| own.map_or(0, |own| own.policy.first_actions()[state]));
        let mut findings = Self::new(device, job)?;
        device.write(&briefs, &mut findings.briefs, 0)?;
        device.write(&(0..job.mdp.states()).flat_map(in_state).collect::<Vec<u32>>(), &mut findings.policies, 0)?;
        Ok(findings)
    }

    /// Takes them from the tables of a `batch` of this `sort`, for which `launch` has the learner or the planner.
    pub fn take<T: Float>(&self, batch: &Batch, sort: &str, known_as: &[u32], launch: FindingsLaunch<T>) -> Result<()> {
        let starts: Vec<_> = self.job.mdp.start_states().map(|state| state as u32).collect();
        let (known_as, start_states) = (self.device.upload(known_as)?, self.device.upload(&starts)?);
        let launch = FindingsLaunch {
            found: self.found,
            known_as: known_as.pointer,
            start_states: start_states.pointer,
            start_count: starts.len() as u64,
            first: batch.runs.start as u32,
            count: batch.runs.len() as u32,
            ..launch
        };
        let kernel = format!("find_in_{sort}_{}", T::NAME);
        // SAFETY: the kernel takes a `FindingsLaunch`. The arrays are freed on the same stream, and so after it.
        unsafe { self.device.launch(&kernel.as_str().into(), thread_for_each(batch.runs.len()), launch) }
    }

    /// Fills in the rest of the briefs. The job's runs are those of the `pieces`, which may have `optima`.
    pub fn judge(&self, pieces: &[&Piece], optima: Option<&Findings>, progress: &Progress) -> Result<()> {
        let (device, job, mdp) = (self.device, self.job, &*self.job.mdp);
        let mut cases: Vec<_> =
            job.runs.iter().map(|run| Case { gamma: run.gamma, parameter: run.parameter, optimum: u64::MAX }).collect();
        for (runs, (_, optimum)) in pieces.iter().filter_map(|piece| Some((piece.runs.clone(), piece.optimum?))) {
            cases[runs].iter_mut().for_each(|case| case.optimum = optimum as u64);
        }
        let (mut first_term, mut terms) = (Vec::new(), Vec::new());
        for pair in 0..mdp.pair_count() {
            first_term.push(terms.len() as u32);
            terms.extend(Term::of(mdp.outcomes(pair), mdp.states()));
        }
        let first_pair: Vec<_> = (0..mdp.states()).map(|state| mdp.pairs(state).start as u32).collect();
        let route: Vec<_> = mdp.routes().flatten().map(|(state, action)| [state as u32, action]).collect();
        let mut held = Held::on(device);
        let evaluates = needs_values(job, pieces);
        let may_be_improper = !job.is_auxiliary && mdp.has_proper_policy() && !mdp.is_always_proper();
        let launch = JudgeLaunch {
            found: self.found,
            optima: optima.map(|optima| optima.found).unwrap_or_default(),
            cases: held.upload(&cases)?,
            first_pair: held.upload(&first_pair)?,
            first_term: held.upload(&first_term)?,
            terms: held.upload(&terms)?,
            starts: held.upload(&Term::of(&mdp.starts, mdp.states()).collect::<Vec<_>>())?,
            route: held.upload(route.as_flattened())?,
            route_length: route.len() as u32,
            rule: slices::rule(job.kind.criterion.objective(), Precision::F64),
            has_horizon: (job.kind.span == Span::Horizon).into(),
            follows: (may_be_improper || evaluates).into(),
            evaluates: evaluates.into(),
            most_outcomes: mdp.extremes.most_outcomes as u32,
            ..JudgeLaunch::default()
        };
        let variant = Variant { kernel: "judge".into(), fixed: vec![("rule", launch.rule)] };
        let at_a_time =
            (device.memory as usize / 2 / working_bytes(job)).clamp(1, MOST_JUDGED * device.multiprocessors);
        for first in (0..job.runs.len()).step_by(at_a_time) {
            if progress.is_stopped() {
                return Err(Error::Interrupted);
            }
            let count = at_a_time.min(job.runs.len() - first);
            let entries = (mdp.states() + 1) * count;
            let (words, numbers) = (device.zeros(WORDS * entries)?, device.zeros(NUMBERS * entries)?);
            let spare_numbers = if evaluates { spare_numbers(job) * count } else { 0 };
            let (spare, spare_taken) = (device.zeros(spare_numbers)?, device.zeros(1)?);
            let launch = JudgeLaunch {
                spare: spare.pointer,
                spare_taken: spare_taken.pointer,
                spare_numbers: spare_numbers as u64,
                words: words.pointer,
                numbers: numbers.pointer,
                first: first as u32,
                count: count as u32,
                ..launch
            };
            // SAFETY: the kernel takes a `JudgeLaunch`. The arrays are freed on the same stream, and so after it.
            unsafe { device.launch(&variant, thread_for_each(count), launch) }?;
            device.sleep_until_done()?;
        }
        Ok(())
    }

    pub fn briefs(&self) -> Result<Vec<Brief>> {
        self.device.download(&self.briefs, 0..self.job.runs.len())
    }

    /// By run: the policy of each that has one, and whose brief says that it `is_needed`.
    pub fn policies(&self, briefs: &[Brief], is_needed: &dyn Fn(&Brief) -> bool) -> Result<FxHashMap<usize, Vec<u32>>> {
        let has_one = |brief: &Brief| RunState::from_code(brief.run_state).leaves_values();
        let runs: Vec<_> = (0..briefs.len()).filter(|&run| has_one(&briefs[run]) && is_needed(&briefs[run])).collect();
        let (array, len, stride) = (&self.policies, self.job.mdp.states(), self.job.runs.len());
        let mut policies = vec![Vec::new(); runs.len()];
        self.device.download_each(
            (&mut policies, len),
            &|part, actions| {
                self.device.read_scattered(&Scattered { array, firsts: runs[part].into(), len, stride }, actions)
            },
            &|_, policy, actions| *policy = actions.into(),
        )?;
        Ok(runs.into_iter().zip(policies).collect())
    }
}
