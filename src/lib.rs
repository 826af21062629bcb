//! Risk-sensitive reinforcement learning, for thousands of configurations at once.
//!
//! Describe a sweep in a [`Spec`], with the names and the text of the command's flags. Check it into a [`Sweep`], then
//! [`run`](Sweep::run) it into a folder or [`collect`](Sweep::collect) its rows. Rewards are maximised, and λ < 0 is
//! risk-averse.
//!
//! ```
//! use risksweep::{Spec, Sweep};
//!
//! let spec = Spec::parse("env=river algo=vi lambda=-1,1")?;
//! let groups = Sweep::new(spec)?.collect()?;
//!
//! // The averse agent walks up to the bridge. The bold one swims at once.
//! assert_eq!((groups[0].settings.lambda, groups[0].rows[0].measure("safe_steps")), (-1.0, Some(9)));
//! assert_eq!((groups[1].settings.lambda, groups[1].rows[0].measure("safe_steps")), (1.0, Some(1)));
//! # Ok::<(), risksweep::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | give a model of your own | [`Spec::provide`], or a path as `env` |
//! | read a results folder | [`Stored`], [`merge`], [`Report`] |
//! | choose λ | [`Frontier`], [`Returns`], [`calibrate`] |
//! | use a criterion in your own loop | [`backup`], [`update`] |

// Each module imports only from those above it.
mod error;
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

mod analysis;

mod report;

mod study;

pub mod cli;

#[doc(hidden)]
pub mod bench;
#[cfg(test)]
mod testing;

pub use algo::{Algo, Targets};
pub use analysis::{Frontier, FrontierPolicy, Pick, Requirement, Returns, backup, calibrate, update};
pub use backend::Gpu;
pub use criterion::{Criterion, Utility};
pub use engine::{CurvePoint, Greedy, Solution, Status};
pub use error::{Error, Result};
pub use model::{Env, MdpFile, Size, StateFile};
pub use nn::{Hidden, NetKind, Tensor};
pub use num::Precision;
pub use policy::Policy;
pub use progress::Progress;
pub use report::Report;
pub use results::{Row, Rows, Stored, Summary, Table, Tables, merge};
pub use spec::{BackendChoice, Format, Isa, Label, Options, Setting, Settings, Shard, Source, Spec};
pub use study::Study;
pub use sweep::Sweep;
pub use table::{Cells, Column, Frame};
pub use threads::with_threads;
