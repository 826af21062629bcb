//! Trains one run at a time, with its counters in registers. This is faster than a vector with few busy lanes.

mod buffer;
mod trajectory;

use std::marker::PhantomData;

pub(crate) use buffer::Buffer;
use trajectory::Trajectory;

use super::model::{END, LearnerModel, Transition};
use super::rule::{Experience, Learner, target};
use super::run::LearnerRun;
use super::update::Updated;
use crate::criterion::{Update, WithUpdate};
use crate::engine::{Job, Kind, Run, Solution, Solved, Worker};
use crate::num::Float;
use crate::progress::Progress;

/// The steps and updates between two checks for an interruption.
const SLICE: u64 = 1 << 16;

/// Trains runs from the worker's queue until there are no more.
pub(super) fn train<A: Learner, T: Float>(&Worker { queue, progress, .. }: &Worker) -> Solved {
    let (job, model) = (queue.job, queue.prepared(|job| LearnerModel::<T>::new(&job.mdp)));
    let advance = job.kind.criterion.with_update(Compile::<A, T>(PhantomData)).expect("a learner needs an update");
    let mut table = vec![T::default(); model.blank.len()];
    let train = |index: usize| {
        let solution = train_run::<A, T>(job, &job.runs[index], model, &mut table, advance, progress)?;
        job.count_finished(1, progress);
        Some((index, solution))
    };
    std::iter::from_fn(|| queue.take()).map_while(train).collect()
}

/// Returns `None` if it was interrupted.
fn train_run<A: Learner, T: Float>(
    job: &Job,
    config: &Run,
    model: &LearnerModel<T>,
    table: &mut [T],
    advance: Advance<T>,
    progress: &Progress,
) -> Option<Solution> {
    let mut counts = vec![T::default(); if job.kind.decays { table.len() } else { 0 }];
    let (mut run, mut history, mut curve) = (LearnerRun::new(job, model, config), History::default(), Vec::new());
    model.fill(job, config, table);
    if A::EXPERIENCE == Experience::Episodes {
        history.trajectory.restart(model, table);
    }
    while run.is_running() {
        run =
            advance(Agent { model, kind: job.kind, run, table, counts: &mut counts }, &mut history, job.outputs.curves);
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

/// What a learner remembers of its steps, unless it is online.
#[derive(Default)]
struct History<T> {
    buffer: Buffer,
    trajectory: Trajectory<T>,
}

/// Takes a run through one slice of work, or only to the end of its episode if that has to be recorded.
type Advance<T> = fn(Agent<T>, &mut History<T>, bool) -> LearnerRun<T>;

struct Compile<A, T>(PhantomData<(A, T)>);

impl<A: Learner, T: Float> WithUpdate for Compile<A, T> {
    type Output = Advance<T>;

    fn with<C: Update>(self) -> Advance<T> {
        |agent, history, records_episodes| {
            accelerated!(T, (), {
                // A local copy lets the compiler keep the run's fields in registers.
                let mut agent = Agent { ..agent };
                let limit = agent.run.steps + agent.run.updates + SLICE;
                while agent.run.steps + agent.run.updates < limit {
                    agent.step::<A, C>(history);
                    if agent.run.state == END && agent.run.is_running() && !records_episodes {
                        agent.run.next_episode(agent.model);
                    }
                    if agent.run.state == END || !agent.run.is_running() {
                        break;
                    }
                }
                agent.run
            })
        }
    }
}

struct Agent<'a, T> {
    model: &'a LearnerModel<T>,
    kind: Kind,
    run: LearnerRun<T>,
    table: &'a mut [T],
    /// How often each slot has been updated, if the step size decays.
    counts: &'a mut [T],
}

impl<T: Float> Agent<'_, T> {
    /// Takes one step, or one whole episode, and makes the updates that this calls for.
    #[inline(always)]
    fn step<A: Learner, C: Update>(&mut self, History { buffer, trajectory }: &mut History<T>) {
        if const { matches!(A::EXPERIENCE, Experience::Online) } {
            let (taken, _) = self.run.act::<A>(self.model, self.table);
            self.learn_from::<A, C>(taken);
        } else if const { matches!(A::EXPERIENCE, Experience::Replay) } {
            let (taken, is_due) = self.run.act::<A>(self.model, self.table);
            buffer.push(taken, self.kind.buffer as usize);
            for &taken in if is_due { buffer.draw(self.run.batch, &mut self.run.stream) } else { &[] } {
                self.learn_from::<A, C>(taken);
                if !self.run.is_running() {
                    return;
                }
            }
        } else {
            for &(slot, target) in trajectory.play::<A>(&mut self.run, self.model, self.table) {
                self.update::<C>(slot, target);
                if !self.run.is_running() {
                    return;
                }
            }
        }
    }

    #[inline(always)]
    fn learn_from<A: Learner, C: Update>(&mut self, taken: u32) {
        let Transition { reward, next, slot } = self.model.transitions[taken as usize];
        let mut next = self.run.next_state(self.model.row(self.table, next), C::TRAITS.weighs_worst_action);
        let value = A::next_value(&mut next);
        if A::PLANS_AHEAD {
            self.run.planned = next.plan_unless(self.run.state == END);
        }
        self.update::<C>(slot, target(reward, self.run.gamma, value));
    }

    /// Moves the entry of `slot` toward `target`, which may stop the run.
    #[inline(always)]
    fn update<C: Update>(&mut self, slot: u32, target: T) {
        self.run.decay_step(self.counts, slot);
        let q = &mut self.table[slot as usize];
        let updated = Updated::by::<C>(*q, target, &self.run.risk, &self.kind);
        (*q, self.run.updates) = (updated.q, self.run.updates + 1);
        self.run.record_update(&updated, C::TRAITS.computes_utility);
    }
}
