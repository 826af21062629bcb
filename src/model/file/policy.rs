//! The rows of a policy file, and the columns that it may have beside the state and the action.

use super::StateFile;
use super::numbers::Numbers;
use super::sheet::{Cells, Sheet};
use crate::model::Mdp;
use crate::model::costs::plain;
use crate::model::labels::whole;

/// A row of a policy table, with its state and its action as positions in the model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PolicyRow {
    pub state: u32,
    pub action: u32,
    /// `None` if it holds at every step that has no rows of its own for this state.
    pub step: Option<u32>,
    pub probability: f64,
    /// It holds where the remaining target is above the first of these, and at most the second.
    pub remaining: [f64; 2],
    /// The target before the first step.
    pub target: Option<f64>,
}

impl PolicyRow {
    /// The columns that a table may have, in the order in which it is written.
    pub const OPTIONAL: [&str; 5] = ["step", "probability", "target", "remaining_from", "remaining_to"];

    /// From its cells of the [`OPTIONAL`](Self::OPTIONAL) columns, which are NaN where they are empty.
    pub fn new(state: usize, action: usize, cells: [f64; 5]) -> Self {
        let [step, probability, target, from, to] = cells.map(|cell| Some(cell).filter(|cell| !cell.is_nan()));
        Self {
            state: state as u32,
            action: action as u32,
            step: step.map(|step| step as u32),
            probability: probability.unwrap_or(1.0),
            remaining: [from.unwrap_or(f64::NEG_INFINITY), to.unwrap_or(f64::INFINITY)],
            target,
        }
    }
}

/// The places of the optional columns in a file.
pub(super) struct PolicyColumns([Option<usize>; Self::COUNT]);

impl PolicyColumns {
    pub const COUNT: usize = PolicyRow::OPTIONAL.len();
    /// As for `--horizon`.
    const MOST_STEPS: f64 = 1e6;

    pub fn find(sheet: &Sheet) -> Result<Self, String> {
        let [step, probability, target, from, to] = PolicyRow::OPTIONAL.map(|name| sheet.place(&plain(name)));
        let (from, to) = (from?, to?);
        // With no ranges, a column called target is the user's own.
        Ok(Self([step?, probability?, if from.or(to).is_some() { target? } else { None }, from, to]))
    }

    pub fn read(&self, cells: Cells, numbers: &mut Numbers) -> Result<[f64; Self::COUNT], String> {
        let mut row = [f64::NAN; Self::COUNT];
        for ((number, place), name) in row.iter_mut().zip(self.0).zip(PolicyRow::OPTIONAL) {
            let Some(cell) = place.map(|place| cells.get(place)).filter(|cell| !cell.is_empty()) else { continue };
            *number = numbers.read(name, cell)?;
            match name {
                "step" if number.fract() != 0.0 || !(0.0..Self::MOST_STEPS).contains(number) => {
                    return Err(format!("step '{cell}' is not valid; use a whole number from 0 to 999999"));
                }
                "probability" if *number < 0.0 => return Err(format!("probability '{cell}' is negative")),
                _ => {}
            }
        }
        Ok(row)
    }
}

impl StateFile {
    fn optional_cells(&self) -> &[[f64; PolicyColumns::COUNT]] {
        self.numbers.as_chunks().0
    }

    /// Whether the policy that it holds depends on the step, draws actions at random, and depends on a target.
    pub(crate) fn policy_needs(&self) -> [bool; 3] {
        let any = |column: usize, has: fn(f64) -> bool| self.optional_cells().iter().any(|cells| has(cells[column]));
        [any(0, f64::is_finite), any(1, |chance| 0.0 < chance && chance != 1.0), any(2, f64::is_finite)]
    }

    /// Its rows, less those that can have no effect: with no probability, or in a state that has no actions.
    pub(crate) fn policy_rows(&self, mdp: &Mdp) -> Result<Vec<PolicyRow>, String> {
        let (name, mut rows) = (&self.name, Vec::with_capacity(self.states.len()));
        let position = |text: &str| whole(text).and_then(|position| u32::try_from(position).ok());
        for ((state_text, action_text), &cells) in self.states.iter().zip(&self.actions).zip(self.optional_cells()) {
            let state = match self.by_position[0] {
                true => position(state_text).map(|state| state as usize).filter(|&state| state < mdp.states()),
                false => mdp.state_named(state_text),
            };
            let state = state.ok_or_else(|| format!("{name} has state '{state_text}', which the model lacks"))?;
            if cells[1] == 0.0 || mdp.pairs(state).is_empty() {
                continue;
            }
            // An array of numbers can only mean positions if the model's actions have names.
            let has_names = || mdp.action_name(state, 0).is_some_and(|name| whole(&name).is_none());
            let action = match position(action_text) {
                Some(id) if self.by_position[1] || self.by_position[0] && has_names() => mdp.action_with_id(state, id),
                _ => mdp.action_named(state, action_text),
            };
            let label = || mdp.state_label(state);
            let unknown = || format!("{name} has action '{action_text}' in state {}, which the model lacks", label());
            rows.push(PolicyRow::new(state, action.ok_or_else(unknown)?, cells));
        }
        Ok(rows)
    }
}
