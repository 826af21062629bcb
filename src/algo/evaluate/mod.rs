//! The exact worth of a policy, computed over only the states that it reaches from the start.

mod chain;
mod value;
mod yardstick;

pub(crate) use chain::Chain;
pub(crate) use yardstick::Yardstick;
