//! The tabular learners: `ql`, `ql-replay`, `sarsa`, `td0` and `mc`.
//!
//! A thread holds a few [`Block`]s of runs, and every *tick* gives each run one step or one update. A tick is split
//! into phases, each of which goes through all the blocks. So the loads of one run never wait for its own arithmetic,
//! and only the phase that applies the criterion is compiled for each criterion. With too few runs for that, they
//! train [`alone`].

mod act;
mod block;
mod buffer;
mod long_rows;
mod model;
mod monte_carlo;
mod online;
mod replay;
mod run;
mod sampler;
mod sarsa;
mod scalar;
mod trajectory;
mod update;

pub(crate) use act::{best, exploit, explore, row_worth};
use block::{Block, Worker};
pub(crate) use buffer::Buffer;
pub(crate) use model::{END, LearnerModel, ROW, Transition};
pub(crate) use run::LearnerRun;
pub(crate) use scalar::train_scalar;
#[cfg(test)]
pub(crate) use {
    act::{SPREAD, UNDECIDED},
    buffer::PERIOD,
    trajectory::FIRST_VISIT,
};

use crate::algo::Algo;
use crate::engine::{Queue, Solution};
use crate::num::{Lanes, Real};
use crate::progress::Progress;

/// Ticks between looks at the outside world.
const SLICE: u32 = 128;

/// Trains runs from `queue`, at most `width` at a time, until there are no more. The criterion works on several blocks
/// at once, in vectors `Wide`.
pub(crate) fn train<L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(
    isa: L::Isa,
    queue: &Queue,
    width: usize,
    progress: &Progress,
) -> Vec<(usize, Solution)> {
    let model = queue.form(|job| LearnerModel::<L::Float>::new(&job.mdp));
    let (kind, apply) = (queue.job.kind, update::compiled_for::<L, Wide>(queue.job.kind.criterion));
    let mut worker = Worker { queue, model, progress, apply, tick: 0, solved: Vec::new() };
    let firsts = (0..width).step_by(L::LANES);
    let mut blocks: Vec<_> = firsts.map(|first| Block::new(isa, &worker, L::LANES.min(width - first))).collect();
    let slice = match kind.algo {
        Algo::QlReplay => replay::slice,
        Algo::Mc => monte_carlo::slice,
        Algo::Sarsa => sarsa::slice,
        _ => online::slice,
    };
    loop {
        blocks.retain(|block| block.busy != 0);
        if blocks.is_empty() || progress.is_stopped() {
            return worker.solved;
        }
        let solved_before = worker.solved.len();
        slice(&mut blocks, &mut worker);
        queue.job.count_finished(worker.solved.len() - solved_before, progress);
    }
}
