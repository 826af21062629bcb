//! The loops that carry out runs, for scalars and for every vector width. They know no algorithm by name.
//!
//! `kernels/engine` holds them for CUDA.

mod algorithm;
mod job;
pub(crate) mod learner;
pub(crate) mod planner;
mod run;
mod solution;
#[cfg(test)]
mod tests;
pub(crate) mod whole_return;

pub(crate) use algorithm::{Algorithm, Column, Hyperparameter, Memory, Method, Number};
pub(crate) use job::{Job, JobInputs, Kind, LARGE_RUN, Outputs, PreparedModel, Queue, Solved, Span, Worker};
pub use run::Targets;
pub(crate) use run::{LearnerSettings, NetworkSettings, PlannerSettings, Run};
pub use solution::{CurvePoint, Greedy, Solution, Status};
pub(crate) use solution::{RunState, Solutions, Verdict, Worth, utility_met};
