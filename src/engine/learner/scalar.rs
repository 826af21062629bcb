//! One run at a time, with its counters in registers. A vector's phases pay only when there are runs to fill them.

use std::marker::PhantomData;

use super::act::{UNDECIDED, row_worth};
use super::buffer::Buffer;
use super::model::{END, LearnerModel, Transition};
use super::run::LearnerRun;
use super::trajectory::Trajectory;
use crate::algo::Algo;
use crate::criterion::{Sure, Update, WithUpdate};
use crate::engine::{Job, Kind, Queue, Run, RunState, Solution};
use crate::num::{Float, random};
use crate::progress::Progress;

/// The work between looks at the outside world.
const SLICE: u64 = 1 << 16;

/// Trains runs from `queue` until there are no more.
pub(crate) fn train_scalar<T: Float>(queue: &Queue, progress: &Progress) -> Vec<(usize, Solution)> {
    let model = queue.form(|job| LearnerModel::<T>::new(&job.mdp));
    let train =
        queue.job.kind.criterion.with_update(Compile(PhantomData)).expect("a learner's criterion has an update");
    let (mut solved, mut table) = (Vec::new(), vec![T::default(); model.blank.len()]);
    while let Some(index) = queue.take() {
        let Some(solution) = train(queue.job, &queue.job.runs[index], model, &mut table, progress) else { break };
        solved.push((index, solution));
        queue.job.count_finished(1, progress);
    }
    solved
}

struct Compile<T>(PhantomData<T>);

impl<T: Float> WithUpdate for Compile<T> {
    type Output = fn(&Job, &Run, &LearnerModel<T>, &mut [T], &Progress) -> Option<Solution>;
    fn with<C: Update>(self) -> Self::Output {
        train::<T, C>
    }
}

/// `None` if it was interrupted.
fn train<T: Float, C: Update>(
    job: &Job,
    config: &Run,
    model: &LearnerModel<T>,
    table: &mut [T],
    progress: &Progress,
) -> Option<Solution> {
    let mut run = LearnerRun::new(job, model, config);
    let mut counts = vec![T::default(); if job.kind.decays { table.len() } else { 0 }];
    let (mut buffer, mut trajectory, mut curve) = (Buffer::default(), Trajectory::default(), Vec::new());
    model.fill(job, config, table);
    if job.kind.algo == Algo::Mc {
        trajectory.restart(model, table);
    }
    while run.is_running() {
        // Each has a function of its own, in which the run's fields can stay in registers.
        macro_rules! slice_of {
            (|$learner:ident| $step:expr) => {
                accelerated!(T, (), {
                    let (kind, table, counts) = (job.kind, &mut table[..], &mut counts[..]);
                    let mut $learner = Learner::<T, C> { model, kind, run, table, counts, rule: PhantomData };
                    while $learner.run.steps + $learner.run.updates < run.steps + run.updates + SLICE {
                        $step;
                        if !$learner.run.is_running() || !$learner.goes_on(job.keep.curves) {
                            break;
                        }
                    }
                    $learner.run
                })
            };
        }
        run = match job.kind.algo {
            Algo::QlReplay => slice_of!(|learner| learner.step_and_replay(&mut buffer)),
            Algo::Mc => slice_of!(|learner| learner.play_and_look_back(&mut trajectory)),
            Algo::Sarsa => slice_of!(|learner| learner.step_on_policy()),
            _ => slice_of!(|learner| learner.step_and_update()),
        };
        if run.state == END && run.is_running() {
            curve.push(run.curve_point(job, config, model, table));
            run.next_episode(model);
        }
        if progress.is_stopped() {
            return None;
        }
    }
    Some(run.solution(job, config, model, curve, table))
}

struct Learner<'a, T, C> {
    model: &'a LearnerModel<T>,
    kind: Kind,
    run: LearnerRun<T>,
    table: &'a mut [T],
    /// How often each slot has been updated, if the step decays.
    counts: &'a mut [T],
    rule: PhantomData<C>,
}

impl<T: Float, C: Update> Learner<'_, T, C> {
    /// Passes on to the next episode if this one is over, unless it has to be `recorded` first.
    #[inline(always)]
    fn goes_on(&mut self, recorded: bool) -> bool {
        if self.run.state == END && !recorded {
            self.run.next_episode(self.model);
        }
        self.run.state != END && self.run.is_running()
    }

    /// Moves the entry of `slot` toward `target`, which may stop the run.
    #[inline(always)]
    fn update(&mut self, slot: u32, target: T) {
        let (run, mut watch) = (&mut self.run, self.kind.watch(()));
        if let Some(count) = self.counts.get_mut(slot as usize) {
            *count = *count + T::from_i32(1);
            run.risk.decay_step(*count);
        }
        let q = &mut self.table[slot as usize];
        *q = self.kind.precision.stored(C::update(*q, &Sure(target), &run.risk, &mut watch));
        (run.updates, run.underflows) = (run.updates + 1, run.underflows + u64::from(watch.underflowed()));
        if !(q.finite() && watch.largest.finite()) {
            return run.verdict = RunState::Overflowed as u32;
        }
        if C::TRAITS.computes_utility {
            run.episode_utility = run.episode_utility.at_least(watch.largest);
        }
        if watch.vanished {
            run.verdict = RunState::Vanished as u32;
        }
    }

    #[inline(always)]
    fn learn_from(&mut self, taken: u32) {
        let Transition { reward, next, slot } = self.model.transitions[taken as usize];
        let ahead = row_worth(self.model.row(self.table, next), C::TRAITS.hedges.then_some(self.run.risk.parameter));
        self.update(slot, ahead.fma(self.run.gamma, reward));
    }

    #[inline(always)]
    fn step_and_update(&mut self) {
        let (taken, _) = self.run.act(self.model, self.table);
        self.learn_from(taken);
    }

    /// A new episode chooses its first action only after the update.
    #[inline(always)]
    fn step_on_policy(&mut self) {
        let LearnerRun { planned, state, choice, .. } = self.run;
        let action =
            if planned == UNDECIDED { self.run.choose(self.model, self.table, state, choice) } else { planned };
        self.run.choice = random::next_word(&mut self.run.stream);
        let Transition { reward, next, slot } = self.model.transitions[self.run.step(self.model, action).0 as usize];
        let action = self.run.choose(self.model, self.table, next, self.run.choice);
        self.run.planned = if self.run.state == END { UNDECIDED } else { action };
        self.update(slot, self.table[(next + action) as usize].fma(self.run.gamma, reward));
    }

    #[inline(always)]
    fn step_and_replay(&mut self, buffer: &mut Buffer) {
        let (taken, is_due) = self.run.act(self.model, self.table);
        buffer.push(taken, self.kind.buffer as usize);
        for &taken in if is_due { buffer.draw(self.run.batch, &mut self.run.stream) } else { &[] } {
            self.learn_from(taken);
            if !self.run.is_running() {
                return;
            }
        }
    }

    #[inline(always)]
    fn play_and_look_back(&mut self, trajectory: &mut Trajectory<T>) {
        for &(slot, target) in trajectory.play(&mut self.run, self.model, self.table) {
            self.update(slot, target);
            if !self.run.is_running() {
                return;
            }
        }
    }
}
