//! A vector's worth of learners, and what happens to one of them at the ends of its episodes and of its run.

use super::act::GREEDY;
use super::model::{LearnerModel, ROW};
use super::replay::Buffer;
use super::run::LearnerRun;
use super::tables::Tables;
use super::trail::Trail;
use crate::algo::{Algo, CurvePoint, Kind, Progress, Queue, Solution, Verdict};
use crate::criterion::Risk;
use crate::num::{Float, Real, random, set_bits};

/// What the blocks of one thread share.
pub(super) struct Worker<'a, T> {
    pub queue: &'a Queue<'a>,
    pub model: &'a LearnerModel<T>,
    pub progress: &'a Progress,
    /// The number of updates that each lane has made.
    pub tick: u64,
    pub solved: Vec<(usize, Solution)>,
}

/// What a tick does not touch.
#[derive(Default)]
pub(super) struct Lane<T> {
    /// The run's place in the job. An idle lane has none, and keeps stepping to no effect.
    pub index: Option<usize>,
    /// Those of its fields that the block also has are out of date.
    pub run: LearnerRun<T>,
    pub buffer: Buffer,
    pub trail: Trail<T>,
    first_tick: u64,
    curve: Vec<CurvePoint>,
}

/// `N` runs, with each field that a tick touches laid out as a vector. The arrays come first, to stay aligned.
#[repr(C, align(64))]
pub(super) struct Block<R: Real, const N: usize> {
    pub risk: Risk<R>,
    pub gamma: R,
    pub episode_utility: R,
    /// `ql` on short rows: the current state's Q by action, as they were before the last update. Where that changed
    /// one of them, `stale` is its action.
    pub columns: [R; ROW],
    pub stale: [R::Float; N],
    /// Carries whole numbers between the loops over lanes and the vector code.
    pub scratch: [R::Float; N],
    /// The update in progress: the entry of `slot` moves from `q` toward `reward` + γ·`best_next`.
    pub q: [R::Float; N],
    pub reward: [R::Float; N],
    pub best_next: [R::Float; N],
    pub episode_return: [R::Float; N],
    /// `sarsa`: as in [`LearnerRun`].
    pub planned: [R::Float; N],
    pub choice: [u32; N],
    /// Those of the long rows that the tables are aimed at.
    pub actions: [u32; N],
    pub slot: [u32; N],
    pub next: [u32; N],
    /// Where the packed fork that `luck` picks for `slot` starts.
    pub fork: [u32; N],
    /// The random word that picks the outcome.
    pub luck: [u32; N],
    pub stream: [[u32; N]; 4],
    pub explore_below: [u32; N],
    pub state: [u32; N],
    pub episode_steps: [u32; N],
    pub max_steps: [u32; N],
    /// Episodes until one needs [`Block::end_episode`]. For `ql-replay` and `mc`, updates left until it acts again.
    pub countdown: [u32; N],
    /// Lanes, as bits, whose last update stopped their run.
    pub overflowed: u64,
    pub vanished: u64,
    /// `ql`: whether this step ran any countdown out, and whether it cut any episode.
    pub any_due: bool,
    pub any_cut: bool,
    pub hedges: bool,
    pub kind: Kind,
    pub tables: Tables<R::Float, N>,
    /// How often each slot has been updated, if the step decays.
    pub counts: Option<Tables<R::Float, N>>,
    pub lanes: [Lane<R::Float>; N],
}

impl<R: Real, const N: usize> Block<R, N> {
    /// Takes a run for each of the first `width` lanes.
    pub fn new(isa: R::Isa, worker: &Worker<R::Float>, width: usize) -> Self {
        let (zero, zeros) = (R::splat(isa, Default::default()), [R::Float::default(); N]);
        let mut block = Self {
            risk: Risk::zeros(isa),
            gamma: zero,
            episode_utility: zero,
            columns: [zero; ROW],
            stale: zeros,
            scratch: zeros,
            q: zeros,
            reward: zeros,
            best_next: zeros,
            episode_return: zeros,
            planned: zeros,
            choice: [0; N],
            actions: [0; N],
            slot: [0; N],
            next: [0; N],
            fork: [0; N],
            luck: [0; N],
            stream: [[0; N]; 4],
            explore_below: [0; N],
            state: [0; N],
            episode_steps: [0; N],
            max_steps: [0; N],
            countdown: [0; N],
            overflowed: 0,
            vanished: 0,
            any_due: false,
            any_cut: false,
            hedges: worker.queue.job.kind.criterion.traits().hedges,
            kind: worker.queue.job.kind,
            counts: worker.queue.job.kind.decays.then(|| Tables::new(worker.model)),
            tables: Tables::new(worker.model),
            lanes: std::array::from_fn(|_| Lane::default()),
        };
        (0..N).for_each(|lane| block.begin(lane, worker, if lane < width { worker.queue.take() } else { None }));
        block
    }

    pub fn is_busy(&self) -> bool {
        self.lanes.iter().any(|lane| lane.index.is_some())
    }

    /// The lanes whose countdown has run out, as bits.
    #[inline(always)]
    pub fn due(&self) -> u64 {
        (0..N).fold(0, |due, lane| due | u64::from(self.countdown[lane] == 0) << lane)
    }

    #[inline(always)]
    pub fn next_word(&mut self, lane: usize) -> u32 {
        let [a, b, c, d] = &mut self.stream;
        let mut state = [a[lane], b[lane], c[lane], d[lane]];
        let word = random::next_word(&mut state);
        [a[lane], b[lane], c[lane], d[lane]] = state;
        word
    }

    /// Starts the job's run `index` in `lane`, or leaves the lane idle.
    fn begin(&mut self, lane: usize, worker: &Worker<R::Float>, index: Option<usize>) {
        let (job, model) = (worker.queue.job, worker.model);
        let idle = || LearnerRun { state: model.start(|| 0), ..LearnerRun::default() };
        let run = index.map_or_else(idle, |index| LearnerRun::new(job, model, &job.runs[index]));
        self.risk.set_lane(lane, &run.risk);
        self.gamma.set_lane(lane, run.gamma);
        (0..4).for_each(|word| self.stream[word][lane] = run.stream[word]);
        (self.explore_below[lane], self.max_steps[lane]) = (run.explore_below, run.max_steps);
        self.choice[lane] = run.choice;
        match index {
            Some(index) => model.fill(job, &job.runs[index], self.tables.of_mut(lane)),
            None => self.tables.of_mut(lane).copy_from_slice(&model.blank),
        }
        self.counts.iter_mut().for_each(|counts| counts.of_mut(lane).fill(Default::default()));
        let own = &mut self.lanes[lane];
        (own.index, own.run, own.first_tick) = (index, run, worker.tick);
        own.curve.clear();
        own.buffer.clear();
        if job.kind.algo == Algo::Mc {
            own.trail.restart(model, self.tables.of(lane), &run);
        }
        self.begin_episode(lane, worker, run.state);
    }

    fn begin_episode(&mut self, lane: usize, worker: &Worker<R::Float>, start: u32) {
        let job = worker.queue.job;
        (self.state[lane], self.episode_steps[lane], self.planned[lane]) = (start, 0, R::Float::from_i32(GREEDY));
        self.episode_return[lane] = Default::default();
        let start = &self.tables.of(lane)[start as usize..][..ROW];
        self.columns.iter_mut().zip(start).for_each(|(column, &q)| column.set_lane(lane, q));
        self.stale[lane] = R::Float::from_i32(-1);
        self.episode_utility.set_lane(lane, Default::default());
        let run = &mut self.lanes[lane].run;
        (run.earlier_updates, run.underflows) = (run.updates, 0);
        // With no curve to record and no start to draw, all episodes but the last can pass as one.
        let one_by_one = job.keep.curves || job.kind.buffer > 0 || worker.model.only_start().is_none();
        let episodes = if one_by_one { 1 } else { run.episodes_left.max(2) - 1 };
        run.episodes_left = run.episodes_left.saturating_sub(episodes);
        self.countdown[lane] = if job.kind.buffer > 0 { 0 } else { episodes };
        if self.lanes[lane].index.is_none() {
            self.countdown[lane] = u32::MAX;
        }
    }

    /// Records the episode that `lane` has finished, and starts its next episode or its next run.
    #[inline(never)]
    pub fn end_episode(&mut self, lane: usize, worker: &mut Worker<R::Float>) {
        let job = worker.queue.job;
        if let Some(index) = self.lanes[lane].index.filter(|_| job.keep.curves) {
            let starts = worker.model.start_values(&job.mdp, self.tables.of(lane));
            let episode = Some((self.episode_return[lane].into(), self.episode_steps[lane].into()));
            let point = CurvePoint::new(job, &job.runs[index], starts, self.episode_utility.lane(lane).into(), episode);
            self.lanes[lane].curve.push(point);
        }
        self.update_counters(lane, worker);
        let run = &self.lanes[lane].run;
        if run.episodes_left == 0 {
            self.end_run(lane, worker, run.final_verdict(run.updates - run.earlier_updates));
        } else {
            let start = worker.model.start(|| self.next_word(lane));
            self.begin_episode(lane, worker, start);
        }
    }

    /// Ends the runs that the last update stopped, and returns their lanes as bits.
    #[inline(always)]
    pub fn end_stopped_runs(&mut self, worker: &mut Worker<R::Float>) -> u64 {
        let stopped = self.overflowed | self.vanished;
        for lane in set_bits(stopped) {
            self.update_counters(lane, worker);
            self.end_run(
                lane,
                worker,
                if self.overflowed >> lane & 1 == 1 { Verdict::Overflowed } else { Verdict::Vanished },
            );
        }
        stopped
    }

    fn update_counters(&mut self, lane: usize, worker: &Worker<R::Float>) {
        let Lane { run, first_tick, .. } = &mut self.lanes[lane];
        run.updates = worker.tick - *first_tick;
        run.max_utility = run.max_utility.at_least(self.episode_utility.lane(lane));
        if worker.queue.job.kind.buffer == 0 {
            run.steps = run.updates;
        }
    }

    #[inline(never)]
    fn end_run(&mut self, lane: usize, worker: &mut Worker<R::Float>, verdict: Verdict) {
        self.lanes[lane].run.verdict = verdict as u32;
        let (job, Lane { index, run, curve, .. }) = (worker.queue.job, &mut self.lanes[lane]);
        let next = index.and_then(|index| {
            let solution =
                run.solution(job, &job.runs[index], worker.model, std::mem::take(curve), self.tables.of(lane));
            worker.solved.push((index, solution));
            worker.queue.take()
        });
        self.begin(lane, worker, next);
    }
}
