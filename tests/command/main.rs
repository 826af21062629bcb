//! The `risksweep` command, tested as a user runs it.

mod answers;
#[cfg(target_os = "linux")]
mod auto;
mod backends;
#[cfg(target_os = "linux")]
mod counts;
mod criteria;
#[cfg(target_os = "linux")]
mod cuda;
mod defaults;
mod dqn;
mod files;
mod folder;
mod input;
mod numbers;
mod policies;
mod reference;
mod reports;
mod scale;
mod support;
mod tables;
mod tutorial;
