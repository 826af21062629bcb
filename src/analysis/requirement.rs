//! Choosing a policy of a frontier under constraints.

use std::fmt;
use std::str::FromStr;

use super::{Frontier, FrontierPolicy};
use crate::error::{Error, Result, refuse};

type Measure = (&'static str, fn(&FrontierPolicy) -> Option<f64>);

const MEASURES: [Measure; 4] = [
    ("mean", |own| own.mean),
    ("sd", |own| own.sd),
    ("cvar", |own| own.cvar),
    ("safe_steps", |own| own.safe_steps.map(f64::from)),
];

/// Bounds on a policy's `mean`, `sd`, `cvar` or `safe_steps`, such as `cvar>=-25,sd<=3`.
#[derive(Clone, Debug)]
pub struct Requirement {
    text: String,
    /// Each measure, 1 for a lower bound or −1 for an upper one, and the bound.
    bounds: Vec<(Measure, f64, f64)>,
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bound = |part: &str| {
            let (name, sign, bound) = [(">=", 1.0), ("<=", -1.0)].into_iter().find_map(|(mark, sign)| {
                part.split_once(mark).map(|(name, bound)| (name.trim().to_lowercase(), sign, bound.trim()))
            })?;
            Some((
                MEASURES.into_iter().find(|measure| measure.0 == name)?,
                sign,
                bound.parse().ok().filter(|x: &f64| x.is_finite())?,
            ))
        };
        let Some(bounds) = text.split(',').map(bound).collect() else {
            refuse!(
                "--require: '{text}' is not valid; bound mean, sd, cvar or safe_steps with >= or <=, in quotes: \"cvar>=-25\""
            );
        };
        Ok(Self { text: text.into(), bounds })
    }
}

impl Requirement {
    /// By how much `policy` misses its bounds, in all.
    fn shortfall(&self, policy: &FrontierPolicy) -> f64 {
        let missed = |&((_, measure), sign, bound): &(Measure, f64, f64)| {
            measure(policy).map_or(f64::INFINITY, |x| (sign * (bound - x)).max(0.0))
        };
        self.bounds.iter().map(missed).sum()
    }
}

/// The policy of a frontier that has the best mean among those that meet a requirement, or else comes nearest to it.
#[derive(Clone, Debug)]
pub struct Pick {
    /// Its place on the frontier.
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
    /// The best on this frontier, which need not be the best among all policies.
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
        let figures = MEASURES
            .iter()
            .filter_map(|(name, measure)| Some(format!("{name} {}", (measure(policy)? * 1e4).round() / 1e4)));
        let (from, to, figures) = (policy.lambda_from, policy.lambda_to, figures.collect::<Vec<_>>().join(", "));
        Pick { index, is_met, message: format!("{lead} policy {index}, for lambda from {from} to {to}: {figures}.") }
    }
}
