//! The exact worth of a policy, computed over only the states that it reaches from the start.

mod chain;
mod component;
mod distribution;
mod objective;
mod over_time;
mod policy_evar;
mod value;

pub(crate) use chain::Chain;
pub(crate) use distribution::{Distribution, Heap};
pub(crate) use objective::{Objective, Worths};
pub(crate) use value::{ENDLESS, GAINS_FOR_EVER, LOSES_FOR_EVER, MOST_SWEEPS, unless_endless};
