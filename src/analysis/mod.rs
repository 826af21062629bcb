//! Answers that are built on sweeps: what a policy's return looks like, which policies λ leads to, and which λ to take.

mod frontier;
mod gamble;
mod packed;
mod requirement;
mod returns;
mod stored_policy;

pub use frontier::{Frontier, FrontierPolicy};
pub use gamble::{backup, calibrate, update};
pub use requirement::{Pick, Requirement};
pub use returns::Returns;
