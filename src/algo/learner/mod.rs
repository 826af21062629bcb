//! The tabular learners: `ql`, `ql-replay`, `sarsa`, `td0` and `mc`.
//!
//! A thread holds a few [`Block`]s of runs, and every *tick* gives each run one update. A tick is split into phases,
//! each of which goes through all the blocks. So the loads of one run never wait for its own arithmetic, and only the
//! phase that applies the criterion is compiled for each criterion. With too few runs for that, they train [`alone`].

mod act;
mod alone;
mod block;
mod long_rows;
mod model;
mod monte_carlo;
mod online;
mod replay;
mod run;
mod sarsa;
mod tables;
mod trail;
mod update;

pub(crate) use act::{GREEDY, best, explore, row_worth};
pub(crate) use alone::train_alone;
use block::{Block, Worker};
pub(crate) use model::{END, LearnerModel, ROW, Transition};
pub(crate) use replay::Buffer;
pub(crate) use run::LearnerRun;
#[cfg(test)]
pub(crate) use {act::SPREAD, replay::PERIOD, trail::FIRST_VISIT};

use super::{Algo, Progress, Queue, Solution};
use crate::num::Real;

/// Ticks between looks at the outside world.
const SLICE: u32 = 256;

/// Trains runs from `queue`, at most `width` at a time, until there are no more. `N` is `R::LANES`.
pub(crate) fn train<R: Real, const N: usize>(
    isa: R::Isa,
    queue: &Queue,
    model: &LearnerModel<R::Float>,
    width: usize,
    progress: &Progress,
) -> Vec<(usize, Solution)> {
    const { assert!(N == R::LANES) };
    let kind = queue.job.kind;
    let mut worker = Worker { queue, model, progress, tick: 0, solved: Vec::new() };
    let firsts = (0..width).step_by(N);
    let mut blocks: Vec<_> = firsts.map(|first| Block::<R, N>::new(isa, &worker, width - first)).collect();
    let update = update::compiled_for::<R, N>(kind.criterion);

    while blocks.iter().any(Block::is_busy) && !progress.is_stopped() {
        blocks.retain(Block::is_busy);
        let solved_before = worker.solved.len();
        // Each has a function of its own, or the compiler stops vectorising their loops over lanes.
        macro_rules! slice_of {
            ($tick:expr) => {
                accelerated!(R, isa, {
                    for _ in 0..SLICE {
                        $tick(&mut blocks, &mut worker, update);
                    }
                })
            };
        }
        match kind.algo {
            Algo::QlReplay => slice_of!(replay::tick),
            Algo::Mc => slice_of!(monte_carlo::tick),
            Algo::Sarsa => slice_of!(sarsa::tick),
            _ => slice_of!(online::tick),
        }
        progress.add(queue.job, worker.solved.len() - solved_before);
    }
    worker.solved
}
