//! The loops that carry out runs, for scalars and for every vector width. They know no algorithm by name.
//!
//! `kernels/engine` holds them for CUDA.

mod algorithm;
mod job;
pub(crate) mod learner;
mod limits;
mod long_run;
pub(crate) mod planner;
mod processor;
mod run;
mod solution;
pub(crate) mod target;
#[cfg(test)]
mod tests;
pub(crate) mod whole_return;

pub(crate) use algorithm::{Algorithm, Column, Hyperparameter, Memory, Method, Number};
pub(crate) use job::{Job, JobInputs, Kind, LARGE_RUN, Outputs, PreparedModel, Queue, Solved, Span, Worker};
pub(crate) use processor::{Processor, solve_in_rounds};
pub use run::Targets;
pub(crate) use run::{LearnerSettings, NetworkSettings, PlannerSettings, Run};
pub use solution::{CurvePoint, Greedy, LimitReport, Solution, Status};
pub(crate) use solution::{RunState, Solutions, Verdict, Worth, utility_met};
