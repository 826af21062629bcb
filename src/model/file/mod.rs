//! MDP files: CSV with a row for each outcome, in the layout of craam2 and MDPs.jl.

mod by_state;
mod dead_ends;
mod ending;
mod labels;
mod numbers;
mod rows;
mod sheet;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use by_state::Content;
pub use by_state::StateFile;
pub(crate) use labels::{Labels, whole};
use rayon::prelude::*;
use rows::Row;
pub(crate) use sheet::sha256;

use super::{Footprint, MdpBuilder, Names, Outcome};

/// Refuses probabilities of `what` whose `total` is too far from 1 to have been rounded.
pub(crate) fn check_total(total: f64, what: impl FnOnce() -> String) -> Result<(), String> {
    if (total - 1.0).abs() <= 1.000001e-3 {
        return Ok(());
    }
    Err(format!("the probabilities of {} sum to {}; make them sum to 1", what(), (total * 1e9).round() / 1e9 + 0.0))
}

/// A file of one or more models that has been read and checked.
pub struct MdpFile {
    pub(crate) path: String,
    pub(crate) sha256: String,
    pub(crate) states: Arc<Labels>,
    actions: Arc<Labels>,
    /// `None` if the file has no column for them.
    pub(crate) models: Option<Labels>,
    /// In order of model, state and action.
    rows: Vec<Row>,
    /// Each model's rows.
    parts: Vec<(Range<usize>, Footprint)>,
    /// The titles of ignored columns that look as if they marked where episodes end.
    lookalikes: Vec<String>,
}

impl fmt::Debug for MdpFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.path)
    }
}

impl PartialEq for MdpFile {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, &self.sha256) == (&other.path, &other.sha256)
    }
}

fn by_pair(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|a, b| (a.from, a.action) == (b.from, b.action))
}

fn total(pair: &[Row]) -> f64 {
    pair.iter().map(|row| row.probability).sum()
}

impl MdpFile {
    pub(crate) fn read(path: &str, bytes: &[u8]) -> Result<Self, String> {
        Self::parse(path, bytes).map_err(|cause| format!("{path}{cause}"))
    }

    /// An error continues the file's name.
    fn parse(path: &str, bytes: &[u8]) -> Result<Self, String> {
        let (table, sha256) = rayon::join(|| rows::read(bytes), || sha256(bytes));
        let rows::Table { mut rows, states, actions, models, lookalikes } = table?;
        if !rows.is_sorted_by_key(Row::key) {
            rows.par_sort_by_key(Row::key);
        }
        let (states, actions) = (Arc::new(states), Arc::new(actions));
        let mut file = Self { path: path.into(), sha256, states, actions, models, rows, parts: Vec::new(), lookalikes };
        file.drop_forbidden()?;
        for model in file.rows.chunk_by(|a, b| a.model == b.model) {
            let first = file.parts.last().map_or(0, |(rows, _)| rows.end);
            file.parts.push((first..first + model.len(), file.measure(model)?));
        }
        file.check_dead_ends().map(|()| file)
    }

    /// The words for the state that `row` is from.
    fn state_of(&self, row: &Row) -> String {
        let model = self.models.as_ref().map_or(String::new(), |models| format!("model {}, ", models.text(row.model)));
        format!("{model}state {}", self.states.text(row.from))
    }

    fn pair_of(&self, row: &Row) -> String {
        format!("{}, action {}", self.state_of(row), self.actions.text(row.action))
    }

    /// Leaves out the actions that pay −∞ whatever follows.
    fn drop_forbidden(&mut self) -> Result<(), String> {
        let forbids = |row: &Row| row.reward == f64::NEG_INFINITY;
        if !self.rows.iter().any(forbids) {
            return Ok(());
        }
        let is_forbidden =
            |pair: &[Row]| pair.iter().any(forbids) && pair.iter().all(|row| forbids(row) || row.probability == 0.0);
        let mut allowed = Vec::with_capacity(self.rows.len());
        for state in self.rows.chunk_by(|a, b| (a.model, a.from) == (b.model, b.from)) {
            if by_pair(state).all(is_forbidden) {
                return Err(format!(
                    ": every action of {} has the reward -inf; allow one, or remove them all to end the episode there",
                    self.state_of(&state[0])
                ));
            }
            allowed.extend(by_pair(state).filter(|pair| !is_forbidden(pair)).flatten());
        }
        if let Some(row) = allowed.iter().find(|row| forbids(row) && row.probability > 0.0) {
            return Err(format!(
                ": {} has the reward -inf on only some outcomes; give it to all of them to forbid the action, or use a \
                 finite penalty",
                self.pair_of(row)
            ));
        }
        self.rows = allowed;
        Ok(())
    }

    /// What may be a mistake, though the file can be read.
    pub(crate) fn doubts(&self) -> impl Iterator<Item = String> {
        let ignored = |title| {
            format!("in {}, column '{title}' is ignored; if it marks where episodes end, call it terminal", self.path)
        };
        self.lookalikes.iter().map(ignored).chain(self.misspelling())
    }

    /// Checks the sums of one model's probabilities.
    fn measure(&self, rows: &[Row]) -> Result<Footprint, String> {
        let (mut pairs, mut actions, mut smallest_probability, mut latest) = (0, 0, 1.0, (u32::MAX, 0));
        for pair in by_pair(rows) {
            let from = pair[0].from;
            check_total(total(pair), || self.pair_of(&pair[0])).map_err(|cause| format!(": {cause}"))?;
            // The state, and its actions so far.
            latest = (from, if from == latest.0 { latest.1 + 1 } else { 1 });
            (pairs, actions) = (pairs + 1, actions.max(latest.1));
            let chances = pair.iter().map(|row| row.probability).filter(|&p| p > 0.0);
            smallest_probability = chances.fold(smallest_probability, f64::min);
        }
        let (states, outcomes) = (self.states.len() as u64, rows.len() as u64);
        Ok(Footprint { states, actions, pairs, outcomes, smallest_probability, grid: None, episode_steps: 100.0 })
    }

    fn rows_of(&self, model: u32) -> &[Row] {
        &self.rows[self.parts[model as usize].0.clone()]
    }

    pub(crate) fn footprint(&self, model: u32) -> Footprint {
        self.parts[model as usize].1
    }

    pub(crate) fn has_actions(&self, model: u32, state: u32) -> bool {
        self.rows_of(model).binary_search_by_key(&state, |row| row.from).is_ok()
    }

    pub(crate) fn describe(&self, model: u32) -> MdpBuilder {
        let (mut mdp, mut of_pair) = (MdpBuilder::new(0).reserving(self.rows_of(model).len()), Vec::new());
        let mut pairs = by_pair(self.rows_of(model)).peekable();
        for state in 0..self.states.len() as u32 {
            while let Some(pair) = pairs.next_if(|pair| pair[0].from == state) {
                let total = total(pair);
                let outcome = |row: &Row| Outcome {
                    next: (!row.ends).then_some(row.to),
                    probability: row.probability / total,
                    reward: row.reward,
                };
                mdp.action(pair.iter().map(outcome));
                of_pair.push(pair[0].action);
            }
            mdp.end_state();
        }
        mdp.named(Names { states: self.states.clone(), actions: self.actions.clone(), of_pair })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const SAMPLE: &str = "idstatefrom,idaction,idstateto,probability,reward,terminal,idoutcome\n\
                          a,1,b,0.25,-1.5,false,0\na,1,a,0.75,2,0,0\n\"b\",go,c,1,1e3,TRUE,0\na,1,c,1,0,0,1\n";

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn a_damaged_file_is_refused_or_gives_sound_models(
            edits in prop::collection::vec((0..SAMPLE.len(), 0..4usize, "[\",;\t\r\n.e0-9-]{0,3}|nan|-?inf|\u{feff}"), 1..4),
        ) {
            let mut bytes = SAMPLE.as_bytes().to_vec();
            for (at, removed, added) in edits {
                bytes.splice(at.min(bytes.len())..(at + removed).min(bytes.len()), added.bytes());
            }
            let Ok(file) = MdpFile::parse("sample", &bytes) else { return Ok(()) };
            for model in 0..file.parts.len() as u32 {
                let mdp = file.describe(model).finish();
                for outcomes in (0..mdp.pair_count()).map(|pair| mdp.outcomes(pair)) {
                    prop_assert!((outcomes.iter().map(|outcome| outcome.probability).sum::<f64>() - 1.0).abs() < 1e-15);
                    prop_assert!(outcomes.iter().all(|outcome| outcome.probability > 0.0 && outcome.reward.is_finite()));
                }
            }
        }
    }
}
