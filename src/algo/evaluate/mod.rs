//! The exact worth of a policy, computed over only the states that it reaches from the start.

mod chain;
mod distribution;
mod policy_evar;
mod value;
mod yardstick;

pub(crate) use chain::Chain;
pub(crate) use distribution::{Distribution, Heap};
pub(crate) use yardstick::Yardstick;
