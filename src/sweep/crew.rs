//! Sets the CPU and the GPUs to work on a sweep's windows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::thread::Scope;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::Sweep;
use super::queue::{Attempt, Queue, Side, Store};
use crate::backend::{Backend, Cuda, Gpu, START_UP_SECONDS, WORK_PER_SECOND};
use crate::engine::Solutions;
use crate::error::{Error, Result};
use crate::parallel::locked;
use crate::plan::{Appetite, Piece, Reused, Window, Windows};
use crate::progress::Progress;
use crate::results::{self, Rows};
use crate::spec::Settings;
use crate::threads::{no_threads, unless_needless, with_threads};

/// An interruption loses the windows in progress, so each is sized to take this long, or a fiftieth of the time so far up
/// to `LONGEST_WINDOW`. It takes longer if it would otherwise not fill each lane twice.
const WINDOW_SECONDS: f64 = 0.75;
const LONGEST_WINDOW: f64 = 30.0;
/// A window is at most so many times as large as the last.
const MOST_GROWTH: u64 = 8;
/// The work for each thread in the first window, before any speed has been measured.
const FIRST_WINDOW_WORK: f64 = 1e8;
/// Each thread evaluates and finishes about so many rows at a time, which is more than a piece has and fits in its cache.
const CACHED_ROWS: usize = 1024;
/// The CPU works alone for at least this long, and then looks as often at whether GPUs are worth starting.
const HEAD_START: Duration = Duration::from_millis(200);

/// Makes what is stored of a window from some of its rows, and all its reused runs. Several threads may call it at once.
type Finish<'a, Made> = dyn Fn(Vec<Rows>, &[Reused]) -> Result<Vec<Made>> + Sync + 'a;

/// What to do with the runs of a sweep.
pub(super) struct Task<'a, Made> {
    /// The runs to pass over.
    pub done: u64,
    /// Whether each row needs its policy, even if policies are not saved.
    pub shows_policies: bool,
    /// The seeds of a group that need not be computed.
    pub reusable: &'a (dyn Fn(&Settings) -> Vec<RangeInclusive<u64>> + Sync),
    pub finish: &'a Finish<'a, Made>,
}

impl<Made> Task<'_, Made> {
    fn make(&self, window: &Window, mut solutions: Vec<Solutions>, progress: &Progress) -> Result<Vec<Made>> {
        let (mut made, mut pieces) = (Vec::new(), &window.pieces[..]);
        while !pieces.is_empty() {
            let mut rows = 0;
            let is_full = |piece: &Piece| {
                rows += piece.runs.len();
                rows > CACHED_ROWS * rayon::current_num_threads()
            };
            let (now, later) = pieces.split_at(pieces.iter().position(is_full).unwrap_or(pieces.len()));
            let rows = results::evaluate(&window.jobs, now, &mut solutions, progress);
            if progress.is_stopped() {
                return Err(Error::Interrupted);
            }
            made.append(&mut (self.finish)(rows, &window.reused)?);
            pieces = later;
        }
        Ok(made)
    }
}

/// What came of the GPUs that were to join the CPU.
#[derive(Default)]
pub(super) struct Helpers {
    /// By number: those that solved a window.
    pub gpus: BTreeMap<usize, Gpu>,
    pub failures: BTreeSet<String>,
}

/// The work for the next window, after one with so much `work` that was `opened` then.
fn next_work(work: f64, opened: Instant, sweep_began: Instant) -> f64 {
    let seconds = (sweep_began.elapsed().as_secs_f64() / 50.0).clamp(WINDOW_SECONDS, LONGEST_WINDOW);
    work * (seconds / opened.elapsed().as_secs_f64()).min(MOST_GROWTH as f64)
}

impl Sweep {
    /// That of the CPU.
    fn first_appetite(&self) -> Appetite {
        let (work, lanes) = (FIRST_WINDOW_WORK * self.cpu.threads as f64, self.cpu.lanes());
        Appetite { work, lanes, memory: self.cpu.memory, runs: u64::MAX, short_runs: u64::MAX }
    }

    fn solve_on_cpu(&self, window: &Window, progress: &Progress) -> Result<Vec<Solutions>> {
        window.solve(&self.cpu, progress)
    }

    /// Solves, evaluates and finishes each window, and passes them to `store` in order.
    pub(super) fn carry_out<Made: Send>(
        &self,
        task: &Task<Made>,
        progress: &Progress,
        store: &mut Store<Vec<Made>>,
    ) -> Result<()> {
        let (mut windows, began) = (self.plan.windows(task.done, task.shows_policies), Instant::now());
        if let Backend::Cpu = self.backend {
            let mut appetite = self.first_appetite();
            while let Some(window) = windows.next(appetite, task.reusable) {
                if progress.is_stopped() {
                    return Err(Error::Interrupted);
                }
                let opened = Instant::now();
                store(task.make(&window, self.solve_on_cpu(&window, progress)?, progress)?, &window.reused)?;
                appetite.work = next_work(window.work, opened, began);
            }
            return Ok(());
        }
        let crew = &Crew {
            sweep: self,
            task,
            windows: Mutex::new(windows),
            queue: Queue::new(progress),
            began,
            failure: Mutex::default(),
        };
        let stored = std::thread::scope(|scope| {
            let _at_the_end = Closing(&crew.queue);
            if let Backend::Gpus(streams) = &self.backend {
                crew.queue.add_streams(streams.len());
                streams.iter().for_each(|cuda| crew.spawn(scope, move || crew.work_on_gpu(cuda, streams)));
            } else {
                crew.spawn(scope, || crew.work_on_cpu());
                crew.spawn(scope, || crew.bring_in_gpus(scope, progress));
            }
            crew.queue.store_all(store)
        });
        locked(&crew.failure).take().map_or(stored, Err)
    }
}

/// Stops all hands when it is dropped, as it also is by a panic.
struct Closing<'a, Made>(&'a Queue<'a, Made>);

impl<Made> Drop for Closing<'_, Made> {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Crew<'a, Made> {
    sweep: &'a Sweep,
    task: &'a Task<'a, Made>,
    windows: Mutex<Windows<'a>>,
    queue: Queue<'a, Vec<Made>>,
    began: Instant,
    /// Why a hand could not start.
    failure: Mutex<Option<Error>>,
}

impl<Made: Send> Crew<'_, Made> {
    /// Starts a thread whose failure or panic ends the sweep.
    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, work: impl FnOnce() -> Result<()> + Send + 's) {
        let fail = |error| {
            *locked(&self.failure) = Some(error);
            self.queue.close();
        };
        let thread = std::thread::Builder::new().spawn_scoped(scope, move || {
            let on_a_panic = Closing(&self.queue);
            work().unwrap_or_else(fail);
            std::mem::forget(on_a_panic);
        });
        thread.map_or_else(|cause| fail(no_threads(cause)), drop);
    }

    fn take(&self, side: Side, appetite: Appetite) -> Option<Attempt> {
        let share = |windows: usize| Appetite { memory: appetite.memory / windows as u64, ..appetite };
        self.queue.take(side, &|windows| locked(&self.windows).next(share(windows), self.task.reusable))
    }

    /// Finishes the window of `attempt`, unless the other side has solved it first. Returns whether it did.
    fn conclude(&self, attempt: Attempt, solved: Result<Vec<Solutions>>, on_winning: &(dyn Fn() + Sync)) -> bool {
        let has_won = !attempt.progress.is_stopped() && self.queue.claim(&attempt);
        if has_won {
            if !attempt.window.pieces.is_empty() {
                on_winning();
            }
            let made = solved.and_then(|solutions| self.task.make(&attempt.window, solutions, &attempt.progress));
            self.queue.deliver(attempt, made);
        }
        has_won
    }

    fn work_on_cpu(&self) -> Result<()> {
        let mut appetite = self.sweep.first_appetite();
        with_threads(self.sweep.cpu.threads, || {
            while let Some(attempt) = self.take(Side::Cpu, appetite) {
                let (opened, work) = (Instant::now(), attempt.window.work);
                let solved = self.sweep.solve_on_cpu(&attempt.window, &attempt.progress);
                if self.conclude(attempt, solved, &|| ()) {
                    appetite.work = next_work(work, opened, self.began);
                }
            }
            Ok(())
        })
    }

    /// The first appetite of one of the `streams`, and the threads that prepare and finish its windows.
    fn share_of(&self, streams: &[Cuda]) -> (Appetite, usize) {
        let (Self { sweep, task, .. }, gpus) = (self, Cuda::gpus(streams).count());
        let runs = (sweep.runs() - task.done).div_ceil(gpus as u64).max(1);
        (
            Appetite { lanes: Cuda::LANES, runs, short_runs: Cuda::LANES / 4, ..sweep.first_appetite() },
            sweep.cpu.threads.div_ceil(gpus),
        )
    }

    /// Works on one of the `streams` that the sweep cannot do without.
    fn work_on_gpu(&self, cuda: &Cuda, streams: &[Cuda]) -> Result<()> {
        let (mut appetite, threads) = self.share_of(streams);
        let Some(first) = self.take(Side::Gpu, appetite) else { return Ok(()) };
        with_threads(threads, || {
            let mut next = Some(first);
            while let Some(attempt) = next {
                let (opened, work, solved) =
                    (Instant::now(), attempt.window.work, cuda.solve_window(&attempt.window, &attempt.progress));
                self.conclude(attempt, solved, &|| ());
                appetite.work = next_work(work, opened, self.began);
                next = self.take(Side::Gpu, appetite);
            }
            Ok(())
        })
    }

    /// Roughly how long the CPU still needs, by its pace so far. Until a run has ended, only the plan can tell.
    fn seconds_left(&self, progress: &Progress) -> f64 {
        let (Sweep { demand, cpu, .. }, seconds) = (self.sweep, self.began.elapsed().as_secs_f64());
        let (done, runs) = (progress.done().saturating_sub(self.task.done) as f64, self.sweep.runs() as f64);
        let to_do = runs - self.task.done as f64;
        let planned = demand.work * to_do / runs / (WORK_PER_SECOND * cpu.threads as f64);
        if done > 0.0 { seconds * (to_do - done) / done } else { (planned - seconds).max(seconds) }
    }

    /// Waits until GPUs are worth starting, and then sets them to work beside the CPU.
    fn bring_in_gpus<'s>(&'s self, scope: &'s Scope<'s, '_>, progress: &Progress) -> Result<()> {
        loop {
            if !self.queue.lasts(HEAD_START) {
                return Ok(());
            } else if self.seconds_left(progress) > START_UP_SECONDS {
                break;
            }
        }
        let (plan, cpu, largest_run) = (self.sweep.plan.clone(), self.sweep.cpu, self.sweep.demand.largest_run);
        // A machine that has no GPU needs no remark.
        let open = move || match Gpu::all() {
            Ok(_) => Cuda::open(&plan.options, cpu, largest_run).map_err(Error::Backend),
            Err(_) => Ok(Vec::new()),
        };
        match unless_needless(open, &|| !self.queue.lasts(Duration::ZERO)) {
            Ok(streams) if !streams.is_empty() => {
                let share = self.share_of(&streams);
                self.queue.add_streams(streams.len());
                streams.into_iter().for_each(|cuda| self.spawn(scope, move || self.help_on_gpu(cuda, share)));
            }
            Err(Error::Backend(cause)) => _ = locked(&self.sweep.helpers).failures.insert(cause),
            _ => {}
        }
        Ok(())
    }

    /// Works on a stream that the sweep can do without, and so never waits for.
    fn help_on_gpu(&self, cuda: Cuda, (full, threads): (Appetite, usize)) -> Result<()> {
        // The CPU solves in one piece any window that it takes over, and stores nothing meanwhile. So a GPU's windows start
        // at the CPU's size, and grow as long as it finishes them.
        let on_trial = Appetite { lanes: self.sweep.cpu.lanes().min(full.lanes), ..full };
        let mut appetite = on_trial;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(no_threads)?;
        let (gpu, mut losses) = (cuda.gpu().clone(), 0);
        let stream: Arc<(Cuda, ThreadPool)> = Arc::new((cuda, pool));
        let credit = || _ = locked(&self.sweep.helpers).gpus.insert(gpu.number, gpu.clone());
        while let Some(attempt) = self.take(Side::Gpu, appetite) {
            let (opened, work) = (Instant::now(), attempt.window.work);
            let (own, window, progress) = (stream.clone(), attempt.window.clone(), attempt.progress.clone());
            let solve = move || own.1.install(|| own.0.solve_window(&window, &progress));
            let solved = unless_needless(solve, &|| !self.queue.lasts(Duration::ZERO));
            if let Err(Error::Backend(cause)) = solved {
                locked(&self.sweep.helpers).failures.insert(cause);
                self.queue.retire_stream();
                break;
            } else if !attempt.progress.is_stopped() && stream.1.install(|| self.conclude(attempt, solved, &credit)) {
                (appetite.work, losses) = (next_work(work, opened, self.began), 0);
                appetite.lanes = (MOST_GROWTH * appetite.lanes).min(full.lanes);
            } else {
                // Preparing its windows takes time from the CPU, so a GPU that keeps losing rests for longer and longer.
                (appetite, losses) = (on_trial, losses + 1);
                self.queue.lasts(opened.elapsed() * (losses - 1));
            }
        }
        // Closing a stream waits for the device too.
        _ = unless_needless(
            move || {
                drop(stream);
                Ok(())
            },
            &|| true,
        );
        Ok(())
    }
}
