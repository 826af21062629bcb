//! The CPU: a run in each SIMD lane, and rayon across the cores.

use super::memory;
use crate::engine::planner::{FEW_REGISTERS, WIDE_REGISTERS};
use crate::engine::target::{CpuLayers, Layers};
use crate::engine::{Job, LARGE_RUN, Processor, Queue, Solution, Worker};
use crate::error::{Error, Result, refuse};
use crate::num::{Float, Isa};
use crate::parallel;
use crate::progress::Progress;
use crate::spec::{BackendChoice, Options};

/// The runs that a thread trains at once: enough to hide the latency of each phase, and few enough to stay in cache.
const LANES_PER_THREAD: usize = 64;
/// With fewer runs than these for a thread, one at a time is faster than a mostly idle vector.
const FEWEST_LEARNERS_FOR_VECTORS: usize = 4;
const FEWEST_PLANNERS_FOR_VECTORS: usize = 2;
/// With large tables a step waits for memory, and this many runs at a time are enough to keep that busy.
const LARGE_LANES_PER_THREAD: usize = 16;
/// The lanes of a register, over all instruction sets and number types.
const REGISTER_LANES: std::ops::RangeInclusive<usize> = 2..=16;

#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    /// `None` runs one at a time.
    pub(super) isa: Option<Isa>,
    pub threads: usize,
    pub memory: u64,
}

impl Cpu {
    pub fn new(options: &Options) -> Result<Self> {
        let available = Isa::available();
        if let Some(isa) = options.isa.filter(|isa| !available.contains(isa)) {
            refuse!("--isa {}: this processor does not have it; see `risksweep devices`", <&str>::from(isa));
        }
        if options.threads == Some(0) || options.devices.as_ref().is_some_and(Vec::is_empty) {
            refuse!("--threads and --devices need at least one; leave them out to use all");
        }
        let isa = options.isa.or(available.first().copied()).filter(|_| options.backend != BackendChoice::Scalar);
        let threads = options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        Ok(Self { isa, threads, memory: options.memory.unwrap_or_else(|| memory::free() / 4 * 3) })
    }
}

/// The lanes for a thread's `share` of the runs in so many bytes of `room`, and whether vectors are worth it.
fn learner_lanes(job: &Job, share: usize, room: u64) -> (usize, bool) {
    let (idle, lane) = (job.memory.lane * *REGISTER_LANES.end() as u64, job.memory.run + job.memory.lane);
    let most = if job.memory.run > LARGE_RUN { LARGE_LANES_PER_THREAD } else { LANES_PER_THREAD };
    let most = ((room.saturating_sub(idle) / lane) as usize).clamp(1, most);
    // The runs are split into equal waves, so that the last wave is not nearly empty.
    let width = share.div_ceil(share.div_ceil(most));
    (width, width >= FEWEST_LEARNERS_FOR_VECTORS)
}

/// The same for a planner, whose idle lanes take as much memory as the others.
fn planner_lanes(job: &Job, share: usize, room: u64) -> (usize, bool) {
    // Over long lists of outcomes, scalar code loses more to its branches than a vector does to idle lanes.
    // That holds only while the idle lanes' values fit in the cache.
    let has_long_lists = job.mdp.extremes.most_outcomes > 16 && job.memory.run * 16 <= LARGE_RUN;
    let is_worth_it = share >= FEWEST_PLANNERS_FOR_VECTORS || has_long_lists;
    let wide = if share > FEW_REGISTERS * REGISTER_LANES.start() { WIDE_REGISTERS } else { 0 };
    let lanes = (wide + 1) * REGISTER_LANES.end();
    (share.min(LANES_PER_THREAD), is_worth_it && room / job.memory.run >= lanes as u64)
}

impl Cpu {
    /// Gives a job as many workers as its part of all the `work` calls for, each with as many lanes as memory allows.
    fn share<'a>(&self, queue: &'a Queue, work: f64, progress: &'a Progress) -> (usize, Worker<'a>) {
        let job = queue.job;
        let fitting = ((self.memory / 2 / job.memory.run) as usize).max(1);
        // It gets twice its part, because estimates are rough, and a worker that finds the queue empty costs nothing.
        let wanted = (2.0 * self.threads as f64 * job.work / work).ceil() as usize;
        let workers = wanted.clamp(1, self.threads.min(job.runs.len()).min(fitting));
        let (share, room) = (job.runs.len().div_ceil(workers), self.memory / 2 / self.threads as u64);
        let (width, vectors) = if job.kind.algorithm.is_learner() {
            learner_lanes(job, share, room)
        } else {
            planner_lanes(job, share, room)
        };
        // A learner's tables are reached by 32-bit offsets, and an `f32` has to hold the number of any action.
        let uses_vectors = vectors && job.memory.run < 1 << 28 && job.mdp.pair_count() < 1 << f32::FRACTION_BITS;
        let shares_sweeps = self.threads > 1 && job.runs.len() <= workers * width;
        (workers, Worker { queue, progress, isa: self.isa, width, uses_vectors, shares_sweeps })
    }

    pub fn name(&self) -> &'static str {
        if self.isa.is_some() { "cpu" } else { "scalar" }
    }

    pub fn device(&self) -> String {
        let plural = if self.threads == 1 { "" } else { "s" };
        format!("{}, {} thread{plural}", self.isa.map_or("one run at a time", <&str>::from), self.threads)
    }

    /// What the last digits of `dqn` depend on.
    pub fn arithmetic(&self) -> String {
        self.isa.map_or("scalar", <&str>::from).into()
    }

    /// How many runs it can usefully have in progress at once.
    pub fn lanes(&self) -> u64 {
        (self.threads * LANES_PER_THREAD) as u64
    }
}

/// It is called from within a thread pool.
impl Processor for Cpu {
    fn layers(&self) -> Box<dyn Layers + '_> {
        Box::new(CpuLayers::new(self.isa))
    }

    fn memory(&self) -> u64 {
        self.memory
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn solve(&self, jobs: &[&Job], progress: &Progress) -> Result<Vec<Vec<Solution>>> {
        let work = jobs.iter().map(|job| job.work).sum();
        let solve_job = |job: &&Job| {
            let queue = Queue::new(job);
            let (workers, worker) = self.share(&queue, work, progress);
            let solve = |_| (job.kind.algorithm.solve)(&worker);
            let parts: Vec<_> = parallel::map(0..workers, solve);
            let mut solutions = Vec::new();
            solutions.resize_with(job.runs.len(), || None);
            parts.into_iter().flatten().for_each(|(index, solution)| solutions[index] = Some(solution));
            solutions.into_iter().collect::<Option<Vec<_>>>().ok_or(Error::Interrupted)
        };
        parallel::try_map(jobs, solve_job)
    }
}
