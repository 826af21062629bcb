//! Choosing a policy of a frontier under constraints.

use std::fmt;
use std::str::FromStr;

use super::{Frontier, FrontierPolicy};
use crate::error::{Error, Result, refuse};
use crate::model::MEASURES;

/// The names of the figures of a policy that can be bounded.
fn figure_names() -> impl Iterator<Item = &'static str> {
    ["mean", "sd", "cvar"].into_iter().chain(MEASURES.map(|measure| measure.name))
}

fn figure(policy: &FrontierPolicy, name: &str) -> Option<f64> {
    match name {
        "mean" => policy.mean,
        "sd" => policy.sd,
        "cvar" => policy.cvar,
        _ => policy.measure(name).map(f64::from),
    }
}

/// Bounds on a policy's `mean`, `sd`, `cvar` or an environment's own measure, such as `cvar>=-25,sd<=3`.
#[derive(Clone, Debug)]
pub struct Requirement {
    text: String,
    /// The name of each figure, 1 for a lower bound or −1 for an upper one, and the bound.
    bounds: Vec<(&'static str, f64, f64)>,
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bound = |part: &str| {
            let (name, sign, bound) = [(">=", 1.0), ("<=", -1.0)].into_iter().find_map(|(mark, sign)| {
                part.split_once(mark).map(|(name, bound)| (name.trim().to_lowercase(), sign, bound.trim()))
            })?;
            Some((figure_names().find(|&own| own == name)?, sign, bound.parse().ok().filter(|x: &f64| x.is_finite())?))
        };
        let Some(bounds) = text.split(',').map(bound).collect() else {
            let mut names: Vec<_> = figure_names().collect();
            let (last, others) = (names.pop().unwrap_or_default(), names.join(", "));
            refuse!(
                "--require: '{text}' is not valid; bound {others} or {last} with >= or <=, in quotes: \"cvar>=-25\""
            );
        };
        Ok(Self { text: text.into(), bounds })
    }
}

impl Requirement {
    /// The sum of the amounts by which `policy` misses the bounds.
    fn shortfall(&self, policy: &FrontierPolicy) -> f64 {
        let missed = |&(name, sign, bound): &(&str, f64, f64)| {
            figure(policy, name).map_or(f64::INFINITY, |x| (sign * (bound - x)).max(0.0))
        };
        self.bounds.iter().map(missed).sum()
    }
}

/// The policy of a frontier that has the best mean among those that meet a requirement, or else comes nearest to it.
#[derive(Clone, Debug)]
pub struct Pick {
    /// Its index among the frontier's policies.
    pub index: usize,
    /// Whether it meets the requirement.
    pub is_met: bool,
    message: String,
}

impl fmt::Display for Pick {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Frontier {
    /// Picks the best policy on this frontier, which need not be the best among all policies.
    pub fn pick(&self, requirement: &Requirement) -> Pick {
        let rank = |policy: &FrontierPolicy| (requirement.shortfall(policy), -policy.mean.unwrap_or(f64::NEG_INFINITY));
        let best = self
            .policies
            .iter()
            .enumerate()
            .reduce(|best, other| if rank(other.1) < rank(best.1) { other } else { best });
        let (index, policy) = best.expect("a frontier has a policy");
        let (is_met, text) = (requirement.shortfall(policy) == 0.0, &requirement.text);
        let lead = if is_met {
            format!("The best mean with {text} is that of")
        } else {
            format!("No policy on the frontier meets {text}. The nearest is")
        };
        let figures =
            figure_names().filter_map(|name| Some(format!("{name} {}", (figure(policy, name)? * 1e4).round() / 1e4)));
        let (from, to, figures) = (policy.lambda_from, policy.lambda_to, figures.collect::<Vec<_>>().join(", "));
        Pick { index, is_met, message: format!("{lead} policy {index}, for lambda from {from} to {to}: {figures}.") }
    }
}
