//! The windows that are in progress, while the CPU and the streams of GPUs work side by side.
//!
//! Each *hand* takes the next window, in a size that suits it, and they are stored in order. A hand that finds none to
//! take races the other side for the oldest that is unfinished. Both would give the same bytes, so the first to finish
//! wins, and a slow device holds nothing up.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::parallel::locked;
use crate::plan::{Reused, Window};
use crate::progress::Progress;
use crate::threads::GLANCE;

/// Once a GPU's stream is this many times as fast as the CPU, the cores are of more use in preparing and finishing its
/// windows than in solving their own.
const OUTPACED: f64 = 2.0;
/// The CPU then races only for a window that has taken so many times as long as the GPU's pace says, and so many seconds.
const OVERDUE: f64 = 3.0;

/// The most windows in progress with so many `streams`: one for each, one for the CPU, and one that is being stored.
pub(super) fn most_windows(streams: usize) -> usize {
    if streams == 0 { 1 } else { streams + 2 }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Cpu,
    Gpu,
}

/// One hand's go at a window.
pub(super) struct Attempt {
    number: u64,
    side: Side,
    began: Instant,
    pub window: Arc<Window>,
    /// It is stopped once the attempt is of no more use.
    pub progress: Arc<Progress>,
}

/// What is stored of a window, and the runs of it that are to be reused.
type Finished<Made> = Result<(Made, Vec<Reused>)>;

/// Stores those.
pub(super) type Store<'a, Made> = dyn FnMut(Made, &[Reused]) -> Result<()> + 'a;

struct Slot<Made> {
    /// Until a hand has solved it.
    unsolved: Option<Arc<Window>>,
    began: Instant,
    /// By side.
    attempts: [Option<Arc<Progress>>; 2],
    /// The runs of it that the sweep's progress has been told of.
    counted: Arc<AtomicU64>,
    finished: Option<Finished<Made>>,
}

struct State<Made> {
    slots: VecDeque<Slot<Made>>,
    /// The windows before those, which have been stored.
    stored: u64,
    is_planning: bool,
    is_all_planned: bool,
    is_closed: bool,
    streams: usize,
    /// By side: the work done in a second, in its latest window.
    rates: [Option<f64>; 2],
}

pub(super) struct Queue<'a, Made> {
    progress: &'a Progress,
    state: Mutex<State<Made>>,
    changed: Condvar,
}

impl<Made> State<Made> {
    fn slot(&mut self, number: u64) -> Option<&mut Slot<Made>> {
        self.slots.get_mut(number.checked_sub(self.stored)? as usize)
    }

    fn is_outpaced(&self, side: Side) -> bool {
        matches!(self.rates, [Some(cpu), Some(gpu)] if side == Side::Cpu && self.streams > 0 && gpu > OUTPACED * cpu)
    }

    fn begin(&mut self, index: usize, side: Side, whole: &Progress) -> Option<Attempt> {
        let (slot, number) = (&mut self.slots[index], self.stored + index as u64);
        let (window, progress) = (slot.unsolved.clone()?, Arc::new(whole.attempt(slot.counted.clone())));
        slot.attempts[side as usize] = Some(progress.clone());
        Some(Attempt { number, side, began: Instant::now(), window, progress })
    }

    /// The oldest window that `side` may race for.
    fn contested(&self, side: Side) -> Option<usize> {
        let is_open = |slot: &Slot<Made>| {
            let Some(window) = slot.unsolved.as_ref().filter(|_| slot.attempts[side as usize].is_none()) else {
                return false;
            };
            let expected = self.rates[Side::Gpu as usize].map_or(0.0, |rate| window.work / rate).max(1.0);
            !self.is_outpaced(side) || slot.began.elapsed().as_secs_f64() > OVERDUE * expected
        };
        self.slots.iter().position(is_open)
    }
}

impl<'a, Made> Queue<'a, Made> {
    pub fn new(progress: &'a Progress) -> Self {
        let (slots, rates) = Default::default();
        let state =
            State { slots, stored: 0, is_planning: false, is_all_planned: false, is_closed: false, streams: 0, rates };
        Self { progress, state: Mutex::new(state), changed: Condvar::new() }
    }

    fn wait<'s>(&self, state: MutexGuard<'s, State<Made>>) -> MutexGuard<'s, State<Made>> {
        self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State<Made>) -> T) -> T {
        let outcome = change(&mut locked(&self.state));
        self.changed.notify_all();
        outcome
    }

    /// Waits for so much `time`, and returns whether the sweep still goes on.
    pub fn lasts(&self, time: Duration) -> bool {
        let waited = self.changed.wait_timeout_while(locked(&self.state), time, |state| !state.is_closed);
        !waited.unwrap_or_else(PoisonError::into_inner).0.is_closed
    }

    /// Stops all hands.
    pub fn close(&self) {
        self.change(|state| {
            state.is_closed = true;
            state.slots.iter().flat_map(|slot| slot.attempts.iter().flatten()).for_each(|attempt| attempt.stop());
        });
    }

    /// Makes room for the windows of more `streams`.
    pub fn add_streams(&self, streams: usize) {
        self.change(|state| state.streams += streams);
    }

    /// Waits for a window to work on, until the sweep has ended. `plan` makes the next, given how many share the memory.
    pub fn take(&self, side: Side, plan: &dyn Fn(usize) -> Option<Window>) -> Option<Attempt> {
        let mut state = locked(&self.state);
        while !state.is_closed {
            if self.progress.is_stopped() {
                drop(state);
                self.close();
                break;
            }
            let most = most_windows(state.streams);
            if state.is_all_planned || state.slots.len() >= most || state.is_outpaced(side) {
                match state.contested(side) {
                    Some(index) => return state.begin(index, side, self.progress),
                    // Nothing signals that a window has become overdue.
                    None if state.is_outpaced(side) => {
                        state = self.changed.wait_timeout(state, GLANCE).unwrap_or_else(PoisonError::into_inner).0
                    }
                    None => state = self.wait(state),
                }
            } else if std::mem::replace(&mut state.is_planning, true) {
                state = self.wait(state);
            } else {
                drop(state);
                let unsolved = plan(most).map(Arc::new);
                state = locked(&self.state);
                (state.is_planning, state.is_all_planned) = (false, unsolved.is_none());
                self.changed.notify_all();
                if unsolved.is_some() && !state.is_closed {
                    let index = state.slots.len();
                    state.slots.push_back(Slot {
                        unsolved,
                        began: Instant::now(),
                        attempts: [None, None],
                        counted: Arc::default(),
                        finished: None,
                    });
                    return state.begin(index, side, self.progress);
                }
            }
        }
        None
    }

    /// Says that `attempt` has solved its window, and returns whether it was the first to. It then has to deliver it.
    pub fn claim(&self, attempt: &Attempt) -> bool {
        self.change(|state| {
            let Some(slot) = state.slot(attempt.number).filter(|slot| slot.unsolved.is_some()) else { return false };
            slot.unsolved = None;
            let (own, other) = (attempt.side as usize, 1 - attempt.side as usize);
            let has_beaten_a_gpu =
                slot.attempts[other].take().inspect(|rival| rival.stop()).is_some() && attempt.side == Side::Cpu;
            if attempt.window.work > 0.0 {
                state.rates[own] = Some(attempt.window.work / attempt.began.elapsed().as_secs_f64());
            }
            state.rates[other].take_if(|_| has_beaten_a_gpu);
            true
        })
    }

    pub fn deliver(&self, attempt: Attempt, made: Result<Made>) {
        let finished = made.map(|made| (made, attempt.window.reused.clone()));
        self.change(|state| state.slot(attempt.number).map(|slot| slot.finished = Some(finished)));
    }

    /// Says that a stream has failed for good, which leaves its window to the CPU.
    pub fn retire_stream(&self) {
        self.change(|state| state.streams -= 1);
    }

    /// Passes each window to `store` in order.
    pub fn store_all(&self, store: &mut Store<Made>) -> Result<()> {
        let mut state = locked(&self.state);
        while !(state.is_all_planned && state.slots.is_empty()) {
            if self.progress.is_stopped() || state.is_closed {
                return Err(Error::Interrupted);
            }
            let Some(finished) = state.slots.front_mut().and_then(|slot| slot.finished.take()) else {
                state = self.wait(state);
                continue;
            };
            drop(state);
            finished.and_then(|(made, reused)| store(made, &reused))?;
            state = locked(&self.state);
            state.slots.pop_front();
            state.stored += 1;
            self.changed.notify_all();
        }
        Ok(())
    }
}
