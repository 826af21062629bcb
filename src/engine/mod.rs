//! The loops that carry out runs, for scalars and for every vector width. `kernels/engine` holds them for CUDA.

mod job;
pub(crate) mod learner;
pub(crate) mod planner;
mod solution;
#[cfg(test)]
mod tests;
pub(crate) mod whole_return;

pub use crate::algo::Targets;
pub(crate) use job::{Form, Job, JobInputs, Keep, Kind, LARGE_RUN, Queue, Run, Span};
pub(crate) use solution::RunState;
pub use solution::{CurvePoint, Greedy, Solution, Status};
