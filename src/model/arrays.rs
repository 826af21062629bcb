//! Models from slices in memory, with states and actions numbered from 0.

use super::assemble::{Origin, Pairs};
use super::labels::Labels;
use super::{Model, Outcome};
use crate::error::{Error, Result, refuse};

/// One thing that can follow an action in a state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    /// The state in which the action is taken.
    pub state: u32,
    /// The action.
    pub action: u32,
    /// The state that follows, or `None` if the episode ends.
    pub next: Option<u32>,
    /// Those of one action in one state have to sum to 1.
    pub probability: f64,
    /// If it is −∞ for all the outcomes of an action, the state lacks that action.
    pub reward: f64,
}

/// A matrix of probabilities in compressed sparse row form. It has a row for each of some state-action pairs, and a
/// column for each next state. A state lacks an action whose row is all zeros.
#[derive(Clone, Copy, Debug)]
pub struct SparseRows<'a> {
    /// The state of each row.
    pub states: &'a [u32],
    /// The action of each row.
    pub actions: &'a [u32],
    /// Where the entries of each row begin, and where those of the last row end.
    pub offsets: &'a [u32],
    /// The column of each entry.
    pub next: &'a [u32],
    /// The value of each entry.
    pub probabilities: &'a [f64],
    /// What the rows or the entries pay.
    pub rewards: Rewards<'a>,
    /// Whether each entry ends the episode. It can be empty if none does.
    pub ends: &'a [bool],
}

/// The rewards of [`SparseRows`].
#[derive(Clone, Copy, Debug)]
pub enum Rewards<'a> {
    /// One for each row, which is paid whatever follows.
    ByRow(&'a [f64]),
    /// One for each entry. Only such a reward can be a risk in itself.
    ByEntry(&'a [f64]),
}

impl SparseRows<'_> {
    fn is_consistent(&self) -> bool {
        let (rows, entries) = (self.states.len(), self.next.len());
        let has_rewards = match self.rewards {
            Rewards::ByRow(rewards) => rewards.len() == rows,
            Rewards::ByEntry(rewards) => rewards.len() == entries,
        };
        (self.actions.len(), self.offsets.len(), self.probabilities.len()) == (rows, rows + 1, entries)
            && (has_rewards && [0, entries].contains(&self.ends.len()))
            && (self.offsets.is_sorted() && self.offsets[rows] as usize <= entries)
    }

    #[inline(always)]
    fn outcomes(&self, row: usize) -> impl Iterator<Item = Outcome> {
        let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        let (of_row, by_entry) = match self.rewards {
            Rewards::ByRow(rewards) => (rewards[row], &[][..]),
            Rewards::ByEntry(rewards) => (0.0, &rewards[entries.clone()]),
        };
        let ends = self.ends.get(entries.clone()).unwrap_or_default();
        let moves = self.next[entries.clone()].iter().zip(&self.probabilities[entries]);
        moves.enumerate().map(move |(entry, (&next, &probability))| Outcome {
            next: (ends.get(entry) != Some(&true)).then_some(next),
            probability,
            reward: by_entry.get(entry).copied().unwrap_or(of_row),
        })
    }
}

impl Model {
    /// From a list of all outcomes, in any order. A state that has none ends the episode.
    pub fn from_outcomes(outcomes: &[Transition]) -> Result<Self> {
        let (mut sorted, key) = (outcomes.to_vec(), |own: &Transition| (own.state, own.action));
        sorted.sort_by_key(key);
        let pairs: Vec<_> = sorted.chunk_by(|a, b| key(a) == key(b)).collect();
        let Some(last) = outcomes.iter().flat_map(|own| own.next.into_iter().chain([own.state])).max() else {
            refuse!("a model needs at least one outcome");
        };
        let keys: Vec<_> = pairs.iter().map(|pair| key(&pair[0])).collect();
        let outcome =
            |&Transition { next, probability, reward, .. }: &Transition| Outcome { next, probability, reward };
        Self::numbered(Origin::List, last as usize + 1, &keys, |pair| pairs[pair].iter().map(outcome), &|_, _| None)
    }

    /// From sparse `matrices`, such as one for each action, or a single one for all state-action pairs.
    ///
    /// `is_terminal` has an item for each state. Entering a terminal state ends the episode, and its rows are ignored.
    pub fn from_sparse(matrices: &[SparseRows], is_terminal: &[bool]) -> Result<Self> {
        if !matrices.iter().all(SparseRows::is_consistent) {
            refuse!("the arrays of a sparse matrix do not agree in their lengths");
        }
        let mut rows = Vec::with_capacity(matrices.iter().map(|matrix| matrix.states.len()).sum());
        for (index, matrix) in (0u32..).zip(matrices) {
            let keys = (0u32..).zip(matrix.states.iter().copied().zip(matrix.actions.iter().copied()));
            let acting = keys.filter(|(_, (state, _))| is_terminal.get(*state as usize) != Some(&true));
            rows.extend(acting.map(|(row, key)| (key, index, row)));
        }
        rows.sort_by_key(|&((state, action), ..)| u64::from(state) << 32 | u64::from(action));
        let keys: Vec<_> = rows.iter().map(|row| row.0).collect();
        if let Some(&[(state, action), _]) = keys.windows(2).find(|keys| keys[0] == keys[1]) {
            refuse!("state {state}, action {action} has two rows; give it one");
        }
        let outcomes = |pair: usize| matrices[rows[pair].1 as usize].outcomes(rows[pair].2 as usize);
        let destination = |pair: usize, entry: usize| {
            let matrix = &matrices[rows[pair].1 as usize];
            Some(matrix.next[matrix.offsets[rows[pair].2 as usize] as usize + entry])
        };
        Self::numbered(Origin::Matrices, is_terminal.len(), &keys, outcomes, &destination)
    }

    pub(super) fn numbered<I: Iterator<Item = Outcome>>(
        origin: Origin,
        states: usize,
        keys: &[(u32, u32)],
        outcomes: impl Fn(usize) -> I + Sync,
        destination: &dyn Fn(usize, usize) -> Option<u32>,
    ) -> Result<Self> {
        let describe = &|state, action: Option<u32>| {
            action.map_or(format!("state {state}"), |action| format!("state {state}, action {action}"))
        };
        let pairs = Pairs { origin, states, keys, outcomes, describe };
        let mut assembled = pairs.assemble().map_err(Error::Input)?;
        pairs.note_endings(&mut assembled, destination);
        let (actions, fingerprint) = (keys.iter().map(|key| key.1 as usize + 1).max(), assembled.fingerprint);
        let model = Self::new("", Labels::Counting(states), Labels::Counting(actions.unwrap_or(0)), vec![assembled]);
        model.renamed("model", fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::model::Mdp;
    use crate::testing::seeded;

    fn outcomes(model: &Model) -> Vec<Vec<Outcome>> {
        let mdp: &Mdp = &model.variant(0).0;
        (0..mdp.pair_count()).map(|pair| mdp.outcomes(pair).to_vec()).collect()
    }

    proptest! {
        #![proptest_config(seeded(300))]

        /// Whole weights make ties, and rows of zeros.
        #[test]
        fn matrices_lists_files_and_stored_bytes_give_one_model(
            rows in vec(vec((0..5u32, prop_oneof![(0..4).prop_map(f64::from), 0.0..9.0], -2.0..2.0), 0..40), 10),
        ) {
            let (mut listed, mut offsets, mut text) = (Vec::new(), vec![0], "state,action,next_state,probability,reward\n".to_owned());
            for (pair, row) in (0..).zip(&rows) {
                let total = row.iter().map(|entry| entry.1).sum::<f64>().max(1e-9);
                let (state, action) = (pair / 2, pair % 2);
                listed.extend(row.iter().map(|&(next, weight, reward)| Transition { state, action, next: Some(next), probability: weight / total, reward }));
                offsets.push(listed.len() as u32);
            }
            let (states, actions): (Vec<_>, Vec<_>) = (0..10).map(|pair| (pair / 2, pair % 2)).unzip();
            let next: Vec<_> = listed.iter().flat_map(|own| own.next).collect();
            let (probabilities, rewards): (Vec<_>, Vec<_>) = listed.iter().map(|own| (own.probability, own.reward)).unzip();
            let rewards = Rewards::ByEntry(&rewards);
            let matrix = SparseRows { states: &states, actions: &actions, offsets: &offsets, next: &next, probabilities: &probabilities, rewards, ends: &[] };
            let sparse = Model::from_sparse(&[matrix], &[false; 5]).unwrap();

            listed.retain(|own| own.probability > 0.0);
            text.extend(listed.iter().map(|own| format!("{},{},{},{:?},{:?}\n", own.state, own.action, own.next.unwrap(), own.probability, own.reward)));
            let named = sparse.clone().with_state_names(&["e", "d", "3", "b", "a"]).unwrap().with_start(&[0.2; 5]).unwrap();
            let stored = Model::from_bytes(named.name(), named.to_bytes()).unwrap();
            for other in [&Model::from_outcomes(&listed).unwrap(), &Model::from_bytes("file", text.into()).unwrap(), &stored] {
                prop_assert_eq!(outcomes(other), outcomes(&sparse));
            }
            prop_assert!(outcomes(&sparse).iter().all(|own| own.is_sorted_by(|a, b| a.probability >= b.probability)));
            prop_assert_eq!((stored.states.texts(), &stored.variant(0).0.starts), (named.states.texts(), &named.variant(0).0.starts));
            prop_assert_ne!(named.name(), sparse.name());
        }
    }
}
