//! `dqn`: a network in place of the table of `ql-replay`. A thread trains one run at a time.

mod agent;
mod model;
#[cfg(test)]
pub(crate) mod tests;

use agent::Agent;
#[cfg(test)]
pub(crate) use model::NEVER_FROZEN;
pub(crate) use model::{DqnModel, DqnRun, MOST_FITTED};

use crate::engine::{Queue, Solution};
use crate::nn::{IsaOf, Vectors};
use crate::progress::Progress;

/// What `dqn` fits its network to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Targets {
    /// A table that takes the criterion's update for each replayed transition, and chooses the actions.
    #[default]
    Table,
    /// The criterion's update of the network's own output, for each replayed transition.
    Direct,
}

/// Trains runs from `queue` until there are no more.
pub(crate) fn train<V: Vectors>(
    isa: IsaOf<V>,
    queue: &Queue,
    model: &DqnModel,
    progress: &Progress,
) -> Vec<(usize, Solution)> {
    let train = |index: usize| {
        let solution = Agent::<V>::new(isa, queue.job, model, &queue.job.runs[index]).train(progress)?;
        queue.job.count_finished(1, progress);
        Some((index, solution))
    };
    std::iter::from_fn(|| queue.take()).map_while(train).collect()
}
