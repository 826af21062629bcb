//! Risk-sensitive reinforcement learning, for thousands of configurations at once.
//!
//! Describe a sweep with [`Sweep::on`], and [`run`](SweepBuilder::run) it for its rows. Rewards are maximised, and λ < 0 is
//! risk-averse.
//!
//! ```
//! use risksweep::{Algo, Criterion, Model, Sweep, Transition, steps};
//!
//! // Action 0 pays 1 for sure. Action 1 pays 3 or nothing.
//! let ends = |action, probability, reward| Transition { state: 0, action, next: None, probability, reward };
//! let model = Model::from_outcomes(&[ends(0, 1.0, 1.0), ends(1, 0.5, 3.0), ends(1, 0.5, 0.0)])?;
//! let results = Sweep::on(model)
//!     .algo([Algo::Vi, Algo::Ql])
//!     .criterion(Criterion::Entropic)
//!     .lambda(steps(-1.0..=1.0, 2.0))
//!     .alpha([0.01, 0.02])
//!     .seeds(10)
//!     .run()?;
//!
//! // The averse planner keeps the 1, and the bold one bets.
//! let action = |run: &risksweep::Row| run.solution.greedy.as_ref()?.policy.action(0, 0);
//! assert_eq!(results.runs().take(2).map(action).collect::<Vec<_>>(), [Some(0), Some(1)]);
//! assert_eq!(results.runs().count(), 2 + 2 * 2 * 10);
//! assert_eq!(results.runs().filter_map(|run| run.regret()).reduce(f64::max), Some(0.0));
//! # Ok::<(), risksweep::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | give a model of your own | [`Model`], from slices or from a file |
//! | write a results folder, which can be resumed | [`SweepBuilder::build`] and [`Sweep::run`] |
//! | describe a sweep as text, or in a file | [`Spec`] |
//! | read a results folder | [`Stored`], [`merge`], [`Report`] |
//! | choose λ | [`Frontier`], [`Returns`], [`calibrate`] |
//! | use a criterion in your own loop | [`backup`], [`update`] |

// Each module imports only from those above it.
mod error;
mod parallel;
mod progress;

#[macro_use]
mod num;

mod table;

mod criterion;
mod model;

mod policy;

mod nn;

mod evaluate;

mod engine;

mod algo;

mod spec;

mod threads;

mod plan;

mod backend;

mod results;

mod sweep;

mod builder;

mod analysis;

mod report;

mod study;

pub mod cli;

#[doc(hidden)]
pub mod bench;
#[cfg(test)]
mod testing;

pub use algo::Algo;
pub use analysis::{Frontier, FrontierPolicy, Pick, Requirement, Returns, backup, calibrate, update};
pub use backend::Gpu;
pub use builder::{Grid, Results, SweepBuilder, steps};
pub use criterion::{Criterion, Utility};
pub use engine::{CurvePoint, Greedy, LimitReport, Solution, Status, Targets};
pub use error::{Error, Result};
pub use model::{Env, Model, Rewards, Size, SparseRows, StateFile, Transition};
pub use nn::{Hidden, NetKind, Tensor};
pub use num::{Isa, Precision};
pub use policy::{Agent, Policy};
pub use progress::Progress;
pub use report::Report;
pub use results::{Row, Rows, Stored, Summary, Table, Tables, merge};
pub use spec::{BackendChoice, Format, Label, Limits, Options, Setting, Settings, Shard, Source, Spec};
pub use study::Study;
pub use sweep::Sweep;
pub use table::{Cells, Column, Frame};
pub use threads::{wait_for_gpus, with_threads};
