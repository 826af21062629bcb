//! What a model knows of an outcome besides its reward: its costs, and the state in which it ends the episode.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Mdp, Terrain};

/// The cost of a grid that is 1 on entering the waterfall or the cliff.
pub(crate) const FALLS: &str = "falls";

/// An amount for each outcome of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cost {
    pub name: String,
    /// Any further column of a file may be a cost. One that holds other things is an error only once it is named.
    pub amounts: Result<Vec<f64>, String>,
}

/// The state that an outcome leads to, where that ends the episode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ending {
    pub outcome: u32,
    pub state: u32,
    /// The episode counts as ended only because the state keeps it for ever with no reward. It may still have costs.
    pub is_absorbed: bool,
}

/// A column's name without case, spaces and underscores.
pub(super) fn plain(name: &str) -> String {
    name.replace(|c: char| c.is_whitespace() || c == '_', "").to_lowercase()
}

impl Mdp {
    /// The state that the outcome with this index leads to, even if the episode ends there.
    pub fn destination(&self, outcome: usize) -> Option<u32> {
        let ending = || self.endings.binary_search_by_key(&outcome, |ending| ending.outcome as usize).ok();
        self.outcomes[outcome].next.or_else(|| Some(self.endings[ending()?].state))
    }

    /// The amount of the cost `name` for each outcome.
    pub fn cost(&self, name: &str) -> Result<Cow<'_, [f64]>, String> {
        if let Some(grid) = self.grid.as_ref().filter(|_| plain(name) == FALLS) {
            let falls =
                |outcome| self.destination(outcome).is_some_and(|to| grid.terrain[to as usize] == Terrain::Fall);
            return Ok((0..self.outcome_count()).map(|outcome| f64::from(falls(outcome))).collect());
        }
        let mut named = self.costs.iter().filter(|cost| plain(&cost.name) == plain(name));
        match (named.next(), named.next()) {
            (Some(cost), None) => cost.amounts.as_deref().map(Cow::from).map_err(String::clone),
            (Some(_), Some(_)) => Err(format!("there are two columns {name}; keep one")),
            (None, _) => {
                let listed = self.costs.iter().filter(|cost| cost.amounts.is_ok()).map(|cost| &*cost.name);
                let known: Vec<_> = listed.chain(self.grid.as_ref().map(|_| FALLS)).collect();
                Err(match known[..] {
                    [] => format!("there is no cost '{name}'; a cost is a further column of numbers in an MDP file"),
                    _ => format!("there is no cost '{name}'; use one of {}", known.join(", ")),
                })
            }
        }
    }

    /// The model in which an absorbing state does not end the episode if staying there has any of these `costs`.
    pub fn charging(&self, costs: &[&[f64]]) -> Cow<'_, Self> {
        let charges = |state: u32| {
            let outcomes = self.outcome_indices(self.pairs(state as usize));
            costs.iter().any(|amounts| amounts[outcomes.clone()].iter().any(|&amount| amount != 0.0))
        };
        let mut mdp = Cow::Borrowed(self);
        for ending in self.endings.iter().filter(|ending| ending.is_absorbed && charges(ending.state)) {
            mdp.to_mut().outcomes[ending.outcome as usize].next = Some(ending.state);
        }
        match mdp {
            Cow::Owned(reopened) => Cow::Owned(reopened.with_outcomes(&|_, outcome| outcome)),
            same => same,
        }
    }
}
