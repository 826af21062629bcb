//! The loops that train tabular learners. An algorithm gives them a [`Learner`], and they do the rest.
//!
//! With many runs for each thread, the runs train in the [`lanes`] of vectors. With few, they train one at a time in
//! [`scalar`] code. Both use the files here for the model, the choice of an action, the end of an episode and the update.

// Each file imports only from those above it.
mod row;

mod rule;

mod model;

mod update;

mod episode;

mod run;

mod scalar;

mod lanes;

use std::marker::PhantomData;

use fearless_simd::Simd;
pub(crate) use model::{END, LearnerModel, Transition};
pub(crate) use row::{ROW, Row, UNDECIDED, best};
pub(crate) use rule::{Experience, Learner, NextState};
pub(crate) use run::LearnerRun;
pub(crate) use scalar::Buffer;
pub(crate) use update::Updated;
#[cfg(test)]
pub(crate) use {episode::FIRST_VISIT, row::SPREAD, run::PERIOD};

use super::{Algorithm, Column, Kind, Memory, Method, Number, Run, Solved, Worker};
use crate::criterion::Criterion;
use crate::model::Footprint;
use crate::num::{Doubles, Pack, Precision, Singles, WithIsa, with_isa};

pub(crate) const COLUMNS: &[Column] = &[
    Column { name: "steps", cell: Number::Whole(|run| run.steps) },
    Column { name: "updates", cell: Number::Whole(|run| run.updates) },
    Column { name: "max_utility", cell: Number::Real(|run| run.max_utility) },
];

/// What the declarations of all tabular learners share. The kernels' names begin with `kernel`.
pub(crate) const fn algorithm<A: Learner>(kernel: &'static str) -> Algorithm {
    assert!(!A::PLANS_AHEAD || matches!(A::EXPERIENCE, Experience::Online), "only an online learner can plan ahead");
    Algorithm {
        method: Method::Tabular { experience: A::EXPERIENCE, plans_ahead: A::PLANS_AHEAD },
        settings: &[],
        defaults: &[],
        columns: COLUMNS,
        objection: Criterion::objection_to_update,
        memory: |kind, model| memory(A::EXPERIENCE, kind, model),
        work: |kind, run, model| work(A::EXPERIENCE, kind, run, model),
        solve: |worker| with_isa(worker.isa.filter(|_| worker.uses_vectors), Training::<A>(worker, PhantomData)),
        kernel: Some(kernel),
    }
}

/// The objection of a learner whose targets follow its own policy, and so cannot also weigh the worst action.
pub(crate) fn on_policy_objection(criterion: Criterion) -> Option<&'static str> {
    criterion.objection_to_update().or(criterion.traits().weighs_worst_action.then_some("does not follow a policy"))
}

pub(crate) fn memory(experience: Experience, kind: &Kind, model: &Footprint) -> Memory {
    let (buffer, per_entry) = (u64::from(kind.buffer), if experience == Experience::Episodes { 80 } else { 16 });
    Memory { run: kind.table_bytes(model) + 8 * buffer + 512, lane: per_entry * buffer, shared: model.bytes() }
}

/// A rough number of steps in a run.
pub(crate) fn steps(run: &Run, model: &Footprint) -> f64 {
    f64::from(run.learner.episodes) * model.episode_steps.min(run.learner.max_steps.into())
}

fn work(experience: Experience, kind: &Kind, run: &Run, model: &Footprint) -> f64 {
    let batch = if experience == Experience::Replay { run.learner.batch.min(kind.buffer) } else { 0 };
    steps(run, model) * (1.0 + f64::from(batch) / model.episode_steps.min(4.0))
}

struct Training<'a, A>(&'a Worker<'a>, PhantomData<A>);

impl<A: Learner> WithIsa for Training<'_, A> {
    type Output = Solved;

    fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, isa: S) -> Solved {
        match self.0.queue.job.kind.precision {
            Precision::F64 => lanes::train::<A, Doubles<S>, Pack<S, S::f64s, CHAINS>>(isa, self.0),
            _ => lanes::train::<A, Singles<S>, Pack<S, S::f32s, CHAINS>>(isa, self.0),
        }
    }

    fn in_scalars(self) -> Solved {
        match self.0.queue.job.kind.precision {
            Precision::F64 => scalar::train::<A, f64>(self.0),
            _ => scalar::train::<A, f32>(self.0),
        }
    }
}
