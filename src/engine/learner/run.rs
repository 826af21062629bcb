//! A learner's run: its settings, its counters and its result.

use super::episode::AfterStep;
use super::model::{END, LearnerModel, Transition};
use super::row::{ROW, Row, UNDECIDED};
use super::rule::{Learner, NextState, choosing_word};
use super::update::Updated;
use crate::criterion::Risk;
use crate::engine::solution::utility_met;
use crate::engine::{CurvePoint, Greedy, Job, Method, Run, RunState, Solution};
use crate::num::{Float, device_struct, random};

/// A replay batch is due after every so many steps of an episode.
pub(crate) const PERIOD: u32 = 4;

device_struct! {
    /// A learner's run, without its table and its replay buffer.
    struct LearnerRun<T> {
        risk: Risk<T>,
        gamma: T,
        /// The largest |U| before this episode, and within it.
        max_utility: T,
        episode_utility: T,
        episode_return: T,
        stream: [u32; 4],
        epsilon: f64,
        warmup: u64,
        steps: u64,
        updates: u64,
        /// `updates` when this episode began, and how many since then underflowed.
        earlier_updates: u64,
        underflows: u64,
        /// ε·2³¹.
        explore_below: u32,
        episodes_left: u32,
        max_steps: u32,
        batch: u32,
        /// The row of the current state.
        state: u32,
        episode_steps: u32,
        /// Where the next transition goes in the buffer.
        cursor: u32,
        /// If it plans ahead: the word that chooses the next action, and that action once an update has used it.
        next_word: u32,
        planned: u32,
        /// A [`RunState`].
        run_state: u32,
    }
}

impl<T: Float> LearnerRun<T> {
    pub fn new(job: &Job, model: &LearnerModel<T>, run: &Run) -> Self {
        Self::with_stream(job, model, run, random::seeded(run.learner.seed))
    }

    pub fn with_stream(job: &Job, model: &LearnerModel<T>, run: &Run, mut stream: [u32; 4]) -> Self {
        let plans_ahead = matches!(job.kind.algorithm.method, Method::Tabular { plans_ahead: true, .. });
        Self {
            next_word: if plans_ahead { random::next_word(&mut stream) } else { 0 },
            planned: UNDECIDED,
            state: model.start(|| random::next_word(&mut stream)),
            risk: run.risk(&job.mdp),
            gamma: T::from_f64(run.gamma),
            stream,
            epsilon: run.learner.epsilon,
            warmup: run.learner.warmup,
            explore_below: (run.learner.epsilon * f64::from(1u32 << 31)).round() as u32,
            episodes_left: run.learner.episodes,
            max_steps: run.learner.max_steps,
            batch: run.learner.batch,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(super) fn epsilon(&self) -> T {
        T::from_f64(self.epsilon)
    }

    /// The state whose Q are `row`, as a learner's rule sees it.
    #[inline(always)]
    pub(super) fn next_state<'a>(&self, row: &'a [T], weighs_worst_action: bool) -> NextState<&'a [T]> {
        let Self { explore_below, next_word: word, planned, .. } = *self;
        let weight_of_worst = weighs_worst_action.then_some(self.risk.parameter);
        NextState { row, epsilon: self.epsilon(), weight_of_worst, explore_below, word, planned }
    }

    /// Counts an update of `slot` and sets the step size for it, unless there are no `counts`.
    #[inline(always)]
    pub fn decay_step(&mut self, counts: &mut [T], slot: u32) {
        if let Some(count) = counts.get_mut(slot as usize) {
            *count = *count + T::from_i32(1);
            self.risk.decay_step(*count);
        }
    }

    /// Takes note of what went wrong in an update, which may stop the run.
    #[inline(always)]
    pub fn record_update(&mut self, Updated { is_finite, utilities, .. }: &Updated<T>, has_utilities: bool) {
        self.underflows += u64::from(utilities.underflowed());
        if !is_finite {
            return self.run_state = RunState::Overflowed as u32;
        }
        if has_utilities {
            self.episode_utility = self.episode_utility.at_least(utilities.largest);
        }
        if utilities.vanished {
            self.run_state = RunState::Vanished as u32;
        }
    }

    /// Takes `action`. Returns the index of its transition, and whether a replay batch is due.
    #[inline(always)]
    pub fn step(&mut self, model: &LearnerModel<T>, action: u32) -> (u32, bool) {
        let taken = model.sample(self.state + action, random::next_word(&mut self.stream));
        let transition = &model.transitions[taken as usize];
        model.prefetch(transition.next);
        (taken, self.record_step(transition))
    }

    /// An ε-greedy [`step`](Self::step).
    #[inline(always)]
    pub(super) fn act<A: Learner>(&mut self, model: &LearnerModel<T>, table: &[T]) -> (u32, bool) {
        let word = choosing_word::<A, _>(&mut self.stream, &mut self.next_word);
        let is_planned = A::PLANS_AHEAD && self.planned != UNDECIDED;
        let action =
            if is_planned { self.planned } else { model.row(table, self.state).choose(word, self.explore_below).0 };
        self.step(model, action)
    }

    /// Moves along `transition`, to `END` if the episode is over or cut. Returns whether a replay batch is due.
    #[inline(always)]
    pub fn record_step(&mut self, transition: &Transition<T>) -> bool {
        self.episode_return = self.episode_return + transition.reward;
        let AfterStep { steps, is_over, .. } = AfterStep::new(self.episode_steps, self.max_steps, transition.next);
        (self.steps, self.episode_steps) = (self.steps + 1, steps);
        self.state = if is_over { END } else { transition.next };
        self.steps >= self.warmup && (self.episode_steps.is_multiple_of(PERIOD) || self.state == END)
    }

    /// How a run ends, given that its last episode made so many `updates`.
    fn final_state(&self, updates: u64) -> RunState {
        if self.underflows > 0 && 5 * self.underflows >= updates { RunState::Underflowed } else { RunState::Finished }
    }

    /// Ends an episode that made so many `updates`. Returns the run's final state if that was its last episode.
    #[inline(always)]
    pub fn end_episode(&mut self, model: &LearnerModel<T>, updates: u64) -> Option<RunState> {
        let (run_state, start) = (self.final_state(updates), model.start(|| random::next_word(&mut self.stream)));
        self.max_utility = self.max_utility.at_least(std::mem::take(&mut self.episode_utility));
        (self.state, self.episode_steps, self.episode_return, self.underflows) = (start, 0, T::default(), 0);
        self.episodes_left -= 1;
        (self.episodes_left == 0).then_some(run_state)
    }

    #[inline(always)]
    pub fn is_running(&self) -> bool {
        self.run_state == RunState::Running as u32
    }

    /// [`end_episode`](Self::end_episode), for a run whose `updates` are those of its table.
    #[inline(always)]
    pub(super) fn next_episode(&mut self, model: &LearnerModel<T>) {
        let updates = self.updates - std::mem::replace(&mut self.earlier_updates, self.updates);
        self.run_state = self.end_episode(model, updates).unwrap_or(RunState::Running) as u32;
    }

    /// The curve's point for the episode that has just ended.
    pub(super) fn curve_point(&self, job: &Job, run: &Run, model: &LearnerModel<T>, table: &[T]) -> CurvePoint {
        let episode = Some((self.episode_return.into(), self.episode_steps.into()));
        CurvePoint::new(job, run, model.start_values(&job.mdp, table), self.episode_utility.into(), episode)
    }

    pub fn solution(
        &self,
        job: &Job,
        run: &Run,
        model: &LearnerModel<T>,
        curve: Vec<CurvePoint>,
        table: &[T],
    ) -> Solution {
        let (mdp, mut run_state) = (&*job.mdp, RunState::from_code(self.run_state));
        // An overflow during learning stops the run. So an infinite Q here is an initial value that its type cannot
        // hold.
        if run_state.leaves_values() && (run.learner.q_init != 0.0 || job.inputs.values.is_some()) {
            let open = if run.learner.policy.is_some() { mdp.acting_states().count() } else { mdp.pair_count() };
            let finite = table[ROW..].iter().filter(|q| q.finite()).count();
            run_state = if finite < open { RunState::Overflowed } else { run_state };
        }
        let rows =
            mdp.acting_states().take_while(|_| job.outputs.values).map(|state| model.row(table, model.rows[state]));
        let greedy = || {
            let v_start = job.kind.objective(run).at_start(mdp, model.start_values(mdp, table));
            Greedy::of(mdp, v_start, model.policy(table), rows.flatten().map(|q| q.to_f64()).collect())
        };
        let mut solution = Solution::new(run_state, curve, greedy);
        (solution.steps, solution.updates) = (Some(self.steps), Some(self.updates));
        solution.max_utility = utility_met(job, run, self.max_utility.at_least(self.episode_utility).to_f64());
        solution
    }
}
