//! `dqn` (Mnih et al., 2015): a network in place of the table of `ql-replay`. A thread trains one run at a time.

mod agent;
mod model;
#[cfg(test)]
pub(crate) mod tests;

use agent::Agent;
#[cfg(test)]
pub(crate) use model::NEVER_FROZEN;
pub(crate) use model::{DqnModel, DqnRun, MOST_FITTED};

use crate::criterion::Criterion;
use crate::engine::Hyperparameter::*;
use crate::engine::learner::{self, Experience};
use crate::engine::{Algorithm, Kind, Memory, Method, Run, Solved, Worker};
use crate::model::Footprint;
use crate::nn::{IsaOf, Vectors, WithVectors, with_vectors};

pub(super) static ALGORITHM: Algorithm = Algorithm {
    method: Method::Network,
    settings: &[
        Alpha,
        AlphaDecay,
        Epsilon,
        Episodes,
        MaxSteps,
        Buffer,
        Warmup,
        Batch,
        Net,
        Hidden,
        Targets,
        LearningRate,
        Sync,
        Seed,
    ],
    defaults: &[(Episodes, "300"), (Buffer, "50000"), (Precision, "f32")],
    columns: learner::COLUMNS,
    objection: Criterion::objection_to_update_from_below,
    memory,
    work,
    solve: |worker| with_vectors(worker.isa, Training(worker)),
    kernel: Some("dqn"),
};

fn memory(kind: &Kind, model: &Footprint) -> Memory {
    let (net, tabular) = (kind.net.expect("dqn has a network"), learner::memory(Experience::Replay, kind, model));
    let network = net.working_bytes(model, model.states.min(MOST_FITTED as u64)) + 3 * kind.table_bytes(model);
    Memory { run: tabular.run + network, shared: tabular.shared + net.shared_bytes(model), ..tabular }
}

fn work(kind: &Kind, run: &Run, model: &Footprint) -> f64 {
    let (net, states) = (kind.net.expect("dqn has a network"), model.states.min(MOST_FITTED as u64) as f64);
    let products = net.products(model) * states + 30.0 * net.weights(model) as f64;
    learner::steps(run, model) / model.episode_steps.min(4.0) * (products / 100.0 + 10.0 * f64::from(run.learner.batch))
}

struct Training<'a>(&'a Worker<'a>);

impl WithVectors for Training<'_> {
    type Output = Solved;

    fn with<V: Vectors>(self, isa: IsaOf<V>) -> Solved {
        let Worker { queue, progress, .. } = *self.0;
        let train = |index: usize| {
            let agent = Agent::<V>::new(isa, queue.job, queue.prepared(DqnModel::new), &queue.job.runs[index]);
            let solution = agent.train(progress)?;
            queue.job.count_finished(1, progress);
            Some((index, solution))
        };
        std::iter::from_fn(|| queue.take()).map_while(train).collect()
    }
}
