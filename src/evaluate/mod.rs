//! Exact policy evaluation in `f64`: a policy's value under a criterion, and the distribution of its return.
//!
//! Only the states that the policy reaches from the start are evaluated.

mod assessment;
mod bellman;
mod bisection;
mod chain;
mod component;
mod distribution;
mod evar;
mod followed;
mod gauge;
mod induction;
mod infinity;
mod objective;
mod rewards;
mod tail;
mod value;

pub(crate) use assessment::Assessment;
pub(crate) use bellman::StateBackup;
pub(crate) use bisection::bisect_positive;
pub(crate) use chain::Chain;
#[cfg(test)]
pub(crate) use component::{MAX_NEWTON_STEPS, MAX_STALLED_SWEEPS, STEADY_RATIO, SWEEPS_BEFORE_NEWTON};
pub(crate) use distribution::{
    Distribution, Effort, LEVEL_SLACK, Moments, chance_below, cvar, mean_and_variance, quantile,
};
pub(crate) use followed::Followed;
pub(crate) use gauge::{Gauge, Gauges, Readings};
pub(crate) use infinity::{INFINITE_GAIN, INFINITY_THRESHOLD, restore_infinity};
pub(crate) use objective::Objective;
pub(crate) use tail::{Depth, lambda_at};
pub(crate) use value::MAX_SWEEPS;
