//! A register's worth of learners, and what happens to one of them at the ends of its episodes and of its run.

use super::act::UNDECIDED;
use super::model::{END, LearnerModel, ROW};
use super::monte_carlo::Trajectories;
use super::replay::Rings;
use super::run::LearnerRun;
use super::sampler::Sampler;
use super::update::Apply;
use crate::algo::Algo;
use crate::criterion::Risk;
use crate::engine::{CurvePoint, Kind, Queue, RunState, Solution};
use crate::num::{Aligned, Integer, LaneAddresses, Lanes, U32Lanes};
use crate::progress::Progress;

/// What the blocks of one thread share.
pub(super) struct Worker<'a, L: Lanes> {
    pub queue: &'a Queue<'a>,
    pub model: &'a LearnerModel<L::Float>,
    pub progress: &'a Progress,
    pub apply: Apply<L>,
    /// `ql`, `sarsa` and `td0`: the steps that each lane has taken.
    pub tick: u64,
    pub solved: Vec<(usize, Solution)>,
}

/// What a tick does not touch.
#[derive(Clone, Default)]
pub(super) struct Lane<T> {
    /// The run's place in the job.
    index: usize,
    /// Those of its fields that the block also has are brought up to date at the end of an episode.
    pub run: LearnerRun<T>,
    pub first_tick: u64,
    curve: Vec<CurvePoint>,
}

/// A run in each lane. An idle lane stays in the row [`END`], where its steps and updates change nothing.
#[repr(C)]
pub(super) struct Block<'a, L: Lanes> {
    /// The update in progress: the entry of `slot` moves from `q` toward `target`.
    pub slot: U32Lanes<L::Isa>,
    pub q: L,
    pub target: L,
    /// The step in progress, and the `state` after it: `next`, or `start` if that ended the episode or it was cut.
    pub reward: L,
    pub next: U32Lanes<L::Isa>,
    pub state: U32Lanes<L::Isa>,
    pub start: U32Lanes<L::Isa>,
    /// With short rows, the Q of `state` by action, as they were before the last update.
    pub columns: [L; ROW],
    /// The action to take, unless that is left to the greedy one, and the word that chose so.
    pub explored: U32Lanes<L::Isa>,
    pub word: U32Lanes<L::Isa>,
    /// With long rows, the number of actions in the row aimed at.
    pub actions: U32Lanes<L::Isa>,
    /// `sarsa`: the word that chooses the next action, and the action if the last update has already used it.
    pub choice: U32Lanes<L::Isa>,
    pub planned: U32Lanes<L::Isa>,
    pub stream: [U32Lanes<L::Isa>; 4],
    pub explore_below: U32Lanes<L::Isa>,
    pub episode_steps: U32Lanes<L::Isa>,
    pub max_steps: U32Lanes<L::Isa>,
    /// Episodes until one needs [`Block::end_episode`].
    pub countdown: U32Lanes<L::Isa>,
    pub episode_return: L,
    pub episode_utility: L,
    pub gamma: L,
    pub risk: Risk<L>,
    /// The lanes' tables, one after the other from their `firsts` on.
    pub firsts: U32Lanes<L::Isa>,
    pub tables: LaneAddresses<L::Isa, Aligned<L::Float>>,
    /// Lanes, as bits: those that have a run, whose episode the last step cut, and whose last update stopped the run.
    pub busy: u64,
    pub cut: u64,
    pub stopped: u64,
    pub hedges: bool,
    pub kind: Kind,
    pub sampler: Sampler<'a, L>,
    /// If the step decays: how often `slot` has been updated, and how often each one.
    pub count: L,
    pub counts: Option<LaneAddresses<L::Isa, Aligned<L::Float>>>,
    pub rings: Box<Rings<'a, L::Isa>>,
    pub trajectories: Box<Trajectories<L>>,
    pub lanes: Vec<Lane<L::Float>>,
    slots: usize,
}

impl<'a, L: Lanes> Block<'a, L> {
    /// Takes a run for each of the first `width` lanes.
    pub fn new(isa: L::Isa, worker: &Worker<'a, L>, width: usize) -> Self {
        let (kind, model, slots) = (worker.queue.job.kind, worker.model, worker.model.blank.len());
        let (zero, none) = (L::splat(isa, Default::default()), U32Lanes::splat(isa, 0));
        // The lanes past `width` share one more row.
        let tables = || LaneAddresses::at_zeros(isa, width * slots + ROW, model.longest);
        let mut block = Self {
            slot: none,
            q: zero,
            target: zero,
            reward: zero,
            next: none,
            state: none,
            start: none,
            columns: [zero; ROW],
            explored: none,
            word: none,
            actions: none,
            choice: none,
            planned: none,
            stream: [none; 4],
            explore_below: none,
            episode_steps: none,
            max_steps: none,
            countdown: none,
            episode_return: zero,
            episode_utility: zero,
            gamma: zero,
            risk: Risk::zeros(isa),
            firsts: U32Lanes::counting(isa).at_most(width as u32).times(none.constant(slots as u32)),
            tables: tables(),
            busy: 0,
            cut: 0,
            stopped: 0,
            hedges: kind.criterion.traits().hedges,
            kind,
            sampler: Sampler::new(isa, model),
            count: zero,
            counts: kind.decays.then(tables),
            rings: Rings::new(isa, model).into(),
            trajectories: Trajectories::new(isa, width, if kind.algo == Algo::Mc { slots / ROW } else { 0 }).into(),
            lanes: vec![Lane::default(); L::LANES],
            slots,
        };
        (0..L::LANES).for_each(|lane| block.begin(lane, worker, (lane < width).then(|| worker.queue.take()).flatten()));
        block
    }

    #[inline(always)]
    pub fn table(&self, lane: usize) -> &[L::Float] {
        &self.tables[lane * self.slots..][..self.slots]
    }

    /// Points the tables at these of each lane's own slots.
    #[inline(always)]
    pub fn point_at(&mut self, slots: U32Lanes<L::Isa>) {
        self.tables.point_at(self.firsts.plus(slots));
    }

    #[inline(always)]
    pub fn stream_of(&self, lane: usize) -> [u32; 4] {
        let [a, b, c, d] = &self.stream;
        [a.lane(lane), b.lane(lane), c.lane(lane), d.lane(lane)]
    }

    #[inline(always)]
    pub fn set_stream(&mut self, lane: usize, stream: [u32; 4]) {
        self.stream.iter_mut().zip(stream).for_each(|(words, word)| words.set_lane(lane, word));
    }

    /// Starts the job's run `index` in `lane`, or leaves the lane idle.
    fn begin(&mut self, lane: usize, worker: &Worker<L>, index: Option<usize>) {
        let (job, model, own) = (worker.queue.job, worker.model, lane * self.slots..(lane + 1) * self.slots);
        let run = index.map_or_else(LearnerRun::default, |index| LearnerRun::new(job, model, &job.runs[index]));
        self.lanes[lane] = Lane { index: index.unwrap_or(0), run, first_tick: worker.tick, curve: Vec::new() };
        self.busy = self.busy & !(1 << lane) | u64::from(index.is_some()) << lane;
        self.risk.set_lane(lane, &run.risk);
        self.gamma.set_lane(lane, run.gamma);
        self.explore_below.set_lane(lane, run.explore_below);
        self.max_steps.set_lane(lane, run.max_steps);
        self.choice.set_lane(lane, run.choice);
        // With several starts, each episode draws the real one.
        self.start.set_lane(lane, run.state);
        if let Some(index) = index {
            model.fill(job, &job.runs[index], &mut self.tables[own.clone()]);
            self.counts.iter_mut().for_each(|counts| counts[own.clone()].fill(Default::default()));
        }
        self.enter_episode(lane, worker);
        match job.kind.algo {
            Algo::QlReplay => self.rings.clear(lane),
            Algo::Mc => self.trajectories.restart(lane, model, index.map(|_| &self.tables[own])),
            _ => {}
        }
    }

    /// Takes over the episode that the run of `lane` is about to begin.
    pub fn enter_episode(&mut self, lane: usize, worker: &Worker<L>) {
        let (job, run) = (worker.queue.job, &mut self.lanes[lane].run);
        // With no curve to record and no start to draw, all episodes but the last can pass as one.
        let pass_as_one = !job.keep.curves && worker.model.only_start().is_some();
        let counts_down = matches!(job.kind.algo, Algo::Ql | Algo::Sarsa | Algo::Td0);
        let skipped = if pass_as_one && counts_down { run.episodes_left.saturating_sub(2) } else { 0 };
        run.episodes_left -= skipped;
        let (state, stream) = (run.state, run.stream);
        self.countdown.set_lane(lane, if state == END { u32::MAX } else { skipped + 1 });
        self.set_stream(lane, stream);
        self.state.set_lane(lane, state);
        self.slot.set_lane(lane, END);
        self.planned.set_lane(lane, UNDECIDED);
        self.episode_steps.set_lane(lane, 0);
        self.episode_return.set_lane(lane, Default::default());
        self.q.set_lane(lane, Default::default());
        let row = &self.tables[(self.firsts.lane(lane) + state) as usize..][..ROW];
        self.columns.iter_mut().zip(row).for_each(|(column, &q)| column.set_lane(lane, q));
    }

    /// The largest utility that `lane` has met since this was last asked.
    fn take_utility(&mut self, lane: usize) -> L::Float {
        let utility = self.episode_utility.lane(lane);
        self.episode_utility.set_lane(lane, Default::default());
        utility
    }

    /// Records the episode that the run of `lane` has finished, and starts its next. Returns false if the lane has
    /// gone on to another run instead.
    pub fn end_episode(&mut self, lane: usize, worker: &mut Worker<L>) -> bool {
        let (job, model) = (worker.queue.job, worker.model);
        self.lanes[lane].run.episode_utility = self.take_utility(lane);
        if job.keep.curves {
            let Lane { index, run, .. } = &self.lanes[lane];
            let point = run.curve_point(job, &job.runs[*index], model, self.table(lane));
            self.lanes[lane].curve.push(point);
        }
        self.lanes[lane].run.next_episode(model);
        let goes_on = self.lanes[lane].run.is_running();
        if !goes_on {
            self.end_run(lane, worker);
        }
        goes_on
    }

    /// Passes on the solution of the run in `lane`, whose verdict is in, and starts the next.
    #[inline(never)]
    pub fn end_run(&mut self, lane: usize, worker: &mut Worker<L>) {
        let (job, Lane { index, mut run, curve, .. }) = (worker.queue.job, std::mem::take(&mut self.lanes[lane]));
        debug_assert!(run.verdict != RunState::Running as u32 && self.start.lane(lane) != END);
        run.episode_utility = self.take_utility(lane);
        worker.solved.push((index, run.solution(job, &job.runs[index], worker.model, curve, self.table(lane))));
        self.begin(lane, worker, worker.queue.take());
    }
}
