//! The exact worth of a policy, computed over only the states that it reaches from the start.

mod chain;
mod value;

pub(crate) use chain::Chain;
