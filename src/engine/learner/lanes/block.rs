//! A register's worth of learners, and what happens to one of them at the end of an episode or of its run.

use super::rows::Tables;
use super::sampler::Sampler;
use crate::criterion::Risk;
use crate::engine::learner::episode::AfterStep;
use crate::engine::learner::model::{END, LearnerModel};
use crate::engine::learner::row::{ROW, Row, UNDECIDED};
use crate::engine::learner::rule::{Experience, NextState, target};
use crate::engine::learner::run::LearnerRun;
use crate::engine::{CurvePoint, Kind, Queue, Solved};
use crate::num::{Flags, Integer, Lanes, Mask, U32Lanes};
use crate::progress::Progress;

/// Replaces the `q` of each block by the criterion's update of it.
pub(super) type Apply<L> = fn(&mut [Block<L>]);

/// What the blocks of one thread share.
pub(super) struct Trainer<'a, L: Lanes> {
    pub queue: &'a Queue<'a>,
    pub model: &'a LearnerModel<L::Float>,
    pub progress: &'a Progress,
    pub apply: Apply<L>,
    /// For online learners: the steps that each lane has taken.
    pub tick: u64,
    pub solved: Solved,
}

/// The part of a lane's run that a tick does not touch.
#[derive(Clone, Default)]
pub(super) struct Lane<T> {
    /// The run's position in the job.
    index: usize,
    /// The fields that the block also holds are brought up to date at the end of an episode.
    pub run: LearnerRun<T>,
    pub first_tick: u64,
    curve: Vec<CurvePoint>,
}

/// The update in progress, in which the entry of `slot` moves from `q` toward `target`.
#[repr(C)]
pub(super) struct Update<L: Lanes> {
    pub slot: U32Lanes<L::Isa>,
    pub q: L,
    pub target: L,
    pub gamma: L,
    pub risk: Risk<L>,
    /// The largest utility of the episode so far.
    pub utility: L,
    /// If the step size decays: how often `slot` has been updated, and how often each slot has.
    pub count: L,
    pub counts: Option<Tables<L>>,
    /// The lanes, as bits, whose run the last update stopped.
    pub stopped: u64,
}

/// The episode in progress.
#[repr(C)]
pub(super) struct Episode<L: Lanes> {
    /// What the last step paid, and where it led.
    pub reward: L,
    pub next: U32Lanes<L::Isa>,
    /// Where the next step begins: at `next`, or at `start` if the episode is over.
    pub state: U32Lanes<L::Isa>,
    start: U32Lanes<L::Isa>,
    pub steps: U32Lanes<L::Isa>,
    max_steps: U32Lanes<L::Isa>,
    /// The episodes until one needs [`Block::end_episode`].
    pub countdown: U32Lanes<L::Isa>,
    pub total_reward: L,
    /// The lanes, as bits, whose episode the last step cut.
    pub cut: u64,
}

/// What chooses the actions. Its fields are explained in [`LearnerRun`].
#[repr(C)]
pub(super) struct Actor<L: Lanes> {
    /// For short rows, the Q of the current state as they were before the last update.
    pub columns: [L; ROW],
    /// The word that chooses the current action.
    pub word: U32Lanes<L::Isa>,
    pub next_word: U32Lanes<L::Isa>,
    pub planned: U32Lanes<L::Isa>,
    pub stream: [U32Lanes<L::Isa>; 4],
    pub explore_below: U32Lanes<L::Isa>,
    epsilon: L,
}

/// A run in each lane. An idle lane stays in the row [`END`], where its steps and updates change nothing.
#[repr(C)]
pub(super) struct Block<'a, L: Lanes> {
    pub episode: Episode<L>,
    pub actor: Actor<L>,
    pub tables: Tables<L>,
    pub sampler: Sampler<'a, L>,
    pub update: Update<L>,
    /// The lanes that have a run, as bits.
    pub busy: u64,
    pub weighs_worst_action: bool,
    pub kind: Kind,
    pub lanes: Vec<Lane<L::Float>>,
}

impl<'a, L: Lanes> Block<'a, L> {
    /// Takes a run for each of the first `width` lanes.
    pub fn new(isa: L::Isa, trainer: &Trainer<'a, L>, width: usize) -> Self {
        let (kind, tables) = (trainer.queue.job.kind, || Tables::new(isa, trainer.model, width));
        let (zero, none) = (L::splat(isa, Default::default()), U32Lanes::splat(isa, 0));
        let ([reward, total_reward], [next, state, start, steps, max_steps, countdown]) = ([zero; 2], [none; 6]);
        let ([q, target, gamma, utility, count, epsilon], [word, next_word, planned]) = ([zero; 6], [none; 3]);
        let (risk, counts) = (Risk::zeros(isa), kind.decays.then(tables));
        let mut block = Self {
            episode: Episode { reward, next, state, start, steps, max_steps, countdown, total_reward, cut: 0 },
            actor: Actor {
                columns: [zero; ROW],
                word,
                next_word,
                planned,
                stream: [none; 4],
                explore_below: none,
                epsilon,
            },
            tables: tables(),
            sampler: Sampler::new(isa, trainer.model),
            update: Update { slot: none, q, target, gamma, risk, utility, count, counts, stopped: 0 },
            busy: 0,
            weighs_worst_action: kind.criterion.traits().weighs_worst_action,
            kind,
            lanes: vec![Lane::default(); L::LANES],
        };
        for lane in 0..L::LANES {
            block.begin_run(lane, trainer, (lane < width).then(|| trainer.queue.take()).flatten());
        }
        block
    }

    #[inline(always)]
    pub fn isa(&self) -> L::Isa {
        self.update.gamma.isa()
    }

    #[inline(always)]
    pub fn stream_of(&self, lane: usize) -> [u32; 4] {
        let [a, b, c, d] = &self.actor.stream;
        [a.lane(lane), b.lane(lane), c.lane(lane), d.lane(lane)]
    }

    #[inline(always)]
    pub fn set_stream(&mut self, lane: usize, stream: [u32; 4]) {
        self.actor.stream.iter_mut().zip(stream).for_each(|(words, word)| words.set_lane(lane, word));
    }

    /// The state whose Q are `row`, as a learner's rule sees it.
    #[inline(always)]
    pub fn next_state<R: Row<Real = L, Integer = U32Lanes<L::Isa>>>(&self, row: R) -> NextState<R> {
        let Actor { epsilon, explore_below, next_word: word, planned, .. } = self.actor;
        let weight_of_worst = self.weighs_worst_action.then_some(self.update.risk.parameter);
        NextState { row, epsilon, weight_of_worst, explore_below, word, planned }
    }

    /// Sets the update's target from what the next state is worth, and points the tables at its slot.
    #[inline(always)]
    pub fn set_target(&mut self, next_value: L) {
        self.update.target = target(self.episode.reward, self.update.gamma, next_value);
        self.tables.point_at(self.update.slot);
    }

    /// Takes each lane to the outcome that was sampled, or back to the start. Returns the lanes whose episode is over.
    #[inline(always)]
    pub fn finish_step(&mut self) -> Flags<L::Isa> {
        let episode = &mut self.episode;
        (episode.reward, episode.next) = self.sampler.outcome();
        let AfterStep { steps, is_cut, is_over } = AfterStep::new(episode.steps, episode.max_steps, episode.next);
        episode.state = U32Lanes::select(is_over, episode.start, episode.next);
        (episode.steps, episode.cut) = (U32Lanes::select(is_over, steps.constant(0), steps), is_cut.bits());
        is_over
    }

    /// Starts the job's run `index` in `lane`, or leaves the lane idle.
    fn begin_run(&mut self, lane: usize, trainer: &Trainer<L>, index: Option<usize>) {
        let (job, model, own) = (trainer.queue.job, trainer.model, self.tables.range(lane));
        let run = index.map_or_else(LearnerRun::default, |index| LearnerRun::new(job, model, &job.runs[index]));
        self.lanes[lane] = Lane { index: index.unwrap_or(0), run, first_tick: trainer.tick, curve: Vec::new() };
        self.busy = self.busy & !(1 << lane) | u64::from(index.is_some()) << lane;
        self.update.risk.set_lane(lane, &run.risk);
        self.update.gamma.set_lane(lane, run.gamma);
        self.actor.explore_below.set_lane(lane, run.explore_below);
        self.actor.epsilon.set_lane(lane, run.epsilon());
        self.actor.next_word.set_lane(lane, run.next_word);
        self.episode.max_steps.set_lane(lane, run.max_steps);
        // With several start states, each episode replaces this by its own draw.
        self.episode.start.set_lane(lane, run.state);
        if let Some(index) = index {
            model.fill(job, &job.runs[index], &mut self.tables.entries[own.clone()]);
            self.update.counts.iter_mut().for_each(|counts| counts.entries[own.clone()].fill(Default::default()));
        }
        self.enter_episode(lane, trainer);
    }

    /// Loads the episode that the run of `lane` is about to begin.
    pub fn enter_episode(&mut self, lane: usize, trainer: &Trainer<L>) {
        let (job, run) = (trainer.queue.job, &mut self.lanes[lane].run);
        // With no curve to record and no start to draw, an online learner's episodes need no attention but the last.
        let is_online = job.kind.algorithm.experience() == Some(Experience::Online);
        let counts_down = is_online && !job.outputs.curves && trainer.model.only_start().is_some();
        let skipped = if counts_down { run.episodes_left.saturating_sub(2) } else { 0 };
        run.episodes_left -= skipped;
        let (state, stream) = (run.state, run.stream);
        self.set_stream(lane, stream);
        self.episode.countdown.set_lane(lane, if state == END { u32::MAX } else { skipped + 1 });
        self.episode.state.set_lane(lane, state);
        self.episode.steps.set_lane(lane, 0);
        self.episode.total_reward.set_lane(lane, Default::default());
        self.update.slot.set_lane(lane, END);
        self.update.q.set_lane(lane, Default::default());
        self.actor.planned.set_lane(lane, UNDECIDED);
        let row = &self.tables.of(lane)[state as usize..][..ROW];
        self.actor.columns.iter_mut().zip(row).for_each(|(column, &q)| column.set_lane(lane, q));
    }

    /// The largest utility that `lane` has met since the last call.
    fn take_utility(&mut self, lane: usize) -> L::Float {
        let utility = self.update.utility.lane(lane);
        self.update.utility.set_lane(lane, Default::default());
        utility
    }

    /// Records the episode that the run of `lane` has finished, and starts its next. Returns false if that was its
    /// last, so that the lane now has another run or none.
    pub fn end_episode(&mut self, lane: usize, trainer: &mut Trainer<L>) -> bool {
        let (job, model) = (trainer.queue.job, trainer.model);
        self.lanes[lane].run.episode_utility = self.take_utility(lane);
        let Lane { index, run, curve, .. } = &mut self.lanes[lane];
        if job.outputs.curves {
            curve.push(run.curve_point(job, &job.runs[*index], model, self.tables.of(lane)));
        }
        run.next_episode(model);
        let goes_on = run.is_running();
        if !goes_on {
            self.end_run(lane, trainer);
        }
        goes_on
    }

    /// Hands over the solution of the run that has ended in `lane`, and starts the next run.
    #[inline(never)]
    pub fn end_run(&mut self, lane: usize, trainer: &mut Trainer<L>) {
        let (job, Lane { index, mut run, curve, .. }) = (trainer.queue.job, std::mem::take(&mut self.lanes[lane]));
        debug_assert!(!run.is_running() && self.episode.start.lane(lane) != END);
        run.episode_utility = self.take_utility(lane);
        let table = &self.tables.entries[self.tables.range(lane)];
        trainer.solved.push((index, run.solution(job, &job.runs[index], trainer.model, curve, table)));
        self.begin_run(lane, trainer, trainer.queue.take());
    }
}

/// The phases of sampling between [`Sampler::begin`] and [`Block::finish_step`].
#[inline(always)]
pub(super) fn sample_outcomes<L: Lanes>(blocks: &mut [Block<L>]) {
    if blocks[0].sampler.has_several_buckets() {
        for block in &mut *blocks {
            block.sampler.pick_bucket();
        }
    }
    if !blocks[0].sampler.is_packed() {
        for block in blocks {
            block.sampler.pick_side();
        }
    }
}
