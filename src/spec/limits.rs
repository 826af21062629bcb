//! `--limit`: the one setting that has an axis of its own for each cost that it names.

use std::sync::Arc;

use super::values::{Domain, Value};
use super::{Inputs, Values};

/// The program that mixes policies stays small only with few limits.
const MOST_COSTS: usize = 16;
/// The column of a cost's limit is called this and then its name.
pub(crate) const LIMIT_PREFIX: &str = "limit_";

/// A run's limit on the expected discounted total of each of some costs.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits(Arc<[(Arc<str>, f64)]>);

impl Limits {
    /// Each cost's name with its limit, in the order in which they were given.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(cost, limit)| (&**cost, *limit))
    }
}

/// The values of each cost's limit. The runs are their product, in which the last changes fastest.
#[derive(Clone, Debug, Default)]
pub(crate) struct LimitAxes(Vec<(Arc<str>, Values)>);

impl LimitAxes {
    /// From items such as `fuel=25,30,wear=1:5:1`. Each item with a `=` begins another cost.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut listed: Vec<(&str, Vec<&str>)> = Vec::new();
        for item in text.split(',') {
            match (item.rsplit_once('='), listed.last_mut()) {
                (Some((cost, first)), _) => listed.push((cost, vec![first])),
                (None, Some((_, values))) => values.push(item),
                (None, None) => return Err(format!("'{text}' is not valid; write COST=VALUES, such as fuel=20,25")),
            }
        }
        listed.into_iter().try_fold(Self::default(), |axes, (cost, values)| {
            axes.with(cost, Values::parse(&values.join(",").replace('−', "-"), Domain::ANY, &Inputs::default())?)
        })
    }

    pub fn with(mut self, cost: &str, values: Values) -> Result<Self, String> {
        let cost = cost.trim();
        if cost.is_empty() {
            return Err("the name of a cost is empty; write COST=VALUES, such as fuel=20,25".into());
        } else if self.costs().any(|other| other.eq_ignore_ascii_case(cost)) {
            return Err(format!("{cost} is there twice; give its values together, as in {cost}=20,25"));
        } else if self.0.len() == MOST_COSTS {
            return Err(format!("the costs are past the limit of {MOST_COSTS}"));
        }
        self.0.push((cost.into(), values));
        Ok(self)
    }

    pub fn costs(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.iter().map(|(cost, _)| cost)
    }

    pub fn len(&self) -> u64 {
        self.0.iter().fold(1, |product, (_, values)| product.saturating_mul(values.len()))
    }

    pub fn get(&self, mut index: u64) -> Limits {
        let mut limits = Vec::new();
        for (cost, values) in self.0.iter().rev() {
            let Value::Real(limit) = values.get(index % values.len()) else { unreachable!("a limit is a number") };
            limits.push((cost.clone(), limit));
            index /= values.len();
        }
        Limits(limits.into_iter().rev().collect())
    }

    /// The text of each cost's flag.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(cost, values)| match values {
            Values::Range(range, _) => format!("{cost}={range}"),
            listed => format!("{cost}={}", listed.iter().map(|limit| limit.to_string()).collect::<Vec<_>>().join(",")),
        })
    }
}
