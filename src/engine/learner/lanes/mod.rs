//! Trains a run in each lane of a vector.
//!
//! A thread holds a few [`Block`]s of runs, and every *tick* gives each run one step or one update. A tick is split into
//! phases, and each phase goes through all the blocks. So the loads of one run never wait for its own arithmetic, and
//! only the phase that applies the criterion has to be compiled for each criterion.

// Each file imports only from those above it.
mod sampler;

mod rows;

mod block;

mod apply;

mod episodes;
mod online;
mod replay;

use block::{Block, Trainer};

use super::model::LearnerModel;
use super::rule::{Experience, Learner};
use crate::engine::{Solved, Worker};
use crate::num::{Lanes, Real};

/// The ticks between two checks for an interruption.
const SLICE: u32 = 128;

/// Trains runs from the worker's queue until there are no more. The criterion takes several blocks at once, as `Wide`.
pub(super) fn train<A: Learner, L: Lanes, Wide: Real<Float = L::Float, Isa = L::Isa>>(
    isa: L::Isa,
    &Worker { queue, progress, width, .. }: &Worker,
) -> Solved {
    let model = queue.prepared(|job| LearnerModel::<L::Float>::new(&job.mdp));
    let apply = apply::compiled_for::<L, Wide>(queue.job.kind.criterion);
    let mut trainer = Trainer { queue, model, progress, apply, tick: 0, solved: Vec::new() };
    let widths = (0..width).step_by(L::LANES).map(|first| L::LANES.min(width - first));
    let blocks: Vec<_> = widths.map(|width| Block::new(isa, &trainer, width)).collect();
    // Unlike a `match`, an `if const` keeps the compiler from instantiating the other loops.
    if const { matches!(A::EXPERIENCE, Experience::Online) } {
        in_slices(blocks, &mut trainer, |_| (), online::slice::<A, L>);
    } else if const { matches!(A::EXPERIENCE, Experience::Replay) } {
        in_slices(blocks, &mut trainer, |_| replay::Buffers::new(isa, model), replay::slice::<A, L>);
    } else {
        in_slices(blocks, &mut trainer, |block| episodes::Trajectories::new(block, model), episodes::slice::<A, L>);
    }
    trainer.solved
}

/// Calls `slice` until all runs are done. Each block has a history of its steps beside it.
fn in_slices<'a, L: Lanes, History>(
    mut blocks: Vec<Block<'a, L>>,
    trainer: &mut Trainer<L>,
    new_history: impl Fn(&Block<L>) -> History,
    slice: fn(&mut [Block<'a, L>], &mut [History], &mut Trainer<L>),
) {
    let mut histories: Vec<_> = blocks.iter().map(new_history).collect();
    loop {
        let mut is_busy = blocks.iter().map(|block| block.busy != 0);
        histories.retain(|_| is_busy.next() == Some(true));
        blocks.retain(|block| block.busy != 0);
        if blocks.is_empty() || trainer.progress.is_stopped() {
            return;
        }
        let solved_before = trainer.solved.len();
        slice(&mut blocks, &mut histories, trainer);
        trainer.queue.job.count_finished(trainer.solved.len() - solved_before, trainer.progress);
    }
}
