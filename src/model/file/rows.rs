//! The rows of an MDP file. Errors continue the file's name.

use super::costs::CostColumns;
use super::ending::{Ending, read_flag};
use super::sheet::Sheet;
use crate::model::labels::{Interner, Labels};
use crate::model::{MAX_OUTCOMES, MAX_STATES};
use crate::parallel;

const REQUIRED: [&str; 5] = ["idstatefrom", "idaction", "idstateto", "probability", "reward"];
/// The same columns, as people call them who have not met that layout.
const PLAIN: [&str; 5] = ["state", "action", "nextstate", "probability", "reward"];
/// Small enough that a part stays in cache.
const PART_BYTES: usize = if cfg!(test) { 16 } else { 1 << 18 };

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub model: u32,
    pub from: u32,
    pub action: u32,
    pub to: u32,
    pub probability: f64,
    pub reward: f64,
    pub ends: bool,
    /// Its position in the file, by which its costs are found.
    pub index: u32,
}

impl Row {
    pub fn key(&self) -> (u32, u32, u32) {
        (self.model, self.from, self.action)
    }
}

pub(super) struct Table {
    pub rows: Vec<Row>,
    pub states: Labels,
    pub actions: Labels,
    pub models: Option<Labels>,
    pub costs: CostColumns,
    /// As in [`Ending`].
    pub lookalikes: Vec<String>,
}

/// Rows whose states, actions and models are numbered as they first appear, or in a part of the file only noted.
#[derive(Default)]
struct Draft {
    rows: Vec<Row>,
    states: Interner,
    actions: Interner,
    models: Interner,
    costs: CostColumns,
    has_models: bool,
    /// In a part: the highest note of a state that has rows, and how often that has risen, each time to a new state.
    highest: u32,
    rises: usize,
}

impl Draft {
    /// Growing by doubling would touch twice the memory.
    fn expecting(rows: usize) -> Self {
        let (states, actions) = (Interner::expecting(rows.min(MAX_STATES as usize) + 1), Interner::expecting(64));
        Self { rows: Vec::with_capacity(rows), states, actions, ..Self::default() }
    }

    fn read(sheet: &Sheet, required: [&str; 5], terminal: Option<usize>) -> Result<Self, String> {
        let mut places = [0; REQUIRED.len()];
        for (place, column) in places.iter_mut().zip(required) {
            *place = sheet.place(column)?.expect("the header has the required columns");
        }
        let (ends, model) = (terminal.map_or("", |place| &sheet.titles[place]), sheet.place("idoutcome")?);
        let (rows, mut numbers) = (Vec::with_capacity(sheet.lines().min(MAX_OUTCOMES as usize / 10)), sheet.numbers());
        let is_taken = |place: usize| places.contains(&place) || [terminal, model].contains(&Some(place));
        let costs = CostColumns::new(sheet, is_taken);
        let mut draft = Self { rows, costs, has_models: model.is_some(), ..Self::default() };
        sheet.for_each(|cells| {
            let cell = |column: usize| cells.filled(required[column], places[column]);
            let (from, action, to, probability, reward) = (cell(0)?, cell(1)?, cell(2)?, cell(3)?, cell(4)?);
            let terminal = terminal.map(|place| cells.filled(ends, place)).transpose()?;
            let flag =
                |cell| read_flag(cell).ok_or_else(|| format!("{ends} '{cell}' is not valid; use true, false, 1 or 0"));
            let model = model.map(|place| numbers.label(cells.filled("idoutcome", place)?)).transpose()?;
            let row = Row {
                model: model.map_or(0, |model| draft.models.note(&model)),
                from: draft.states.note(&numbers.label(from)?),
                action: draft.actions.note(&numbers.label(action)?),
                to: draft.states.note(&numbers.label(to)?),
                probability: numbers.read("probability", probability)?,
                reward: numbers.reward(reward)?,
                ends: terminal.map_or(Ok(false), flag)?,
                index: draft.rows.len() as u32,
            };
            draft.costs.read(sheet, cells);
            (draft.highest, draft.rises) =
                (draft.highest.max(row.from), draft.rises + usize::from(row.from > draft.highest));
            draft.rows.push(row);
            if row.probability < 0.0 {
                Err(format!("probability '{probability}' is negative"))
            } else {
                draft.check_limits()
            }
        })?;
        draft.costs.check_marks(sheet, &numbers);
        sheet.check_marks(&numbers).map(|()| draft)
    }

    fn check_limits(&self) -> Result<(), String> {
        match () {
            () if self.states.len().max(self.rises) as u64 > MAX_STATES => {
                Err(format!("the states are past the limit of {MAX_STATES}"))
            }
            () if self.rows.len() as u64 > MAX_OUTCOMES => {
                Err(format!("the outcomes are past the limit of {MAX_OUTCOMES}"))
            }
            () => Ok(()),
        }
    }

    fn append(&mut self, later: Self) {
        let (mut state, mut action) = (self.states.take_in(later.states), self.actions.take_in(later.actions));
        let (mut model, first) = (self.models.take_in(later.models), self.rows.len() as u32);
        self.costs.append(later.costs);
        self.rows.extend(later.rows.iter().map(|row| Row {
            model: if later.has_models { model(row.model) } else { 0 },
            from: state(row.from),
            action: action(row.action),
            to: state(row.to),
            index: first + row.index,
            ..*row
        }));
    }

    fn finish(mut self, lookalikes: Vec<String>) -> Result<Table, String> {
        let ((states, state), (actions, action)) = (self.states.finish("state")?, self.actions.finish("action")?);
        let (models, model) = self.models.finish("model")?;
        let places = [state, action, model];
        parallel::map(self.rows.chunks_mut(1 << 14), |rows| {
            rows.iter_mut().for_each(|row| *row = renumbered(*row, &places))
        });
        let models = (models.len() > 0).then_some(models);
        Ok(Table { rows: self.rows, states, actions, models, costs: self.costs, lookalikes })
    }
}

fn renumbered(row: Row, [states, actions, models]: &[Vec<u32>; 3]) -> Row {
    let (from, to, action) = (states[row.from as usize], states[row.to as usize], actions[row.action as usize]);
    Row { from, to, action, model: models.get(row.model as usize).copied().unwrap_or(0), ..row }
}

pub(super) fn read(bytes: &[u8]) -> Result<Table, String> {
    let (sheet, layout) = Sheet::with_columns(Sheet::decode(bytes)?, &[&REQUIRED, &PLAIN])?;
    let required = [REQUIRED, PLAIN][layout];
    let Ending { place, lookalikes } = Ending::find(&sheet, &[&required[..], &["idoutcome"]].concat())?;
    // A row takes a line, and at least ten bytes.
    let mut all = Draft::expecting(sheet.lines().min(bytes.len() / 10).min(MAX_OUTCOMES as usize));
    // Each round reads some parts while it takes in those of the round before.
    let mut pending: Vec<Result<Draft, String>> = Vec::new();
    for parts in sheet.parts(PART_BYTES).chunks(16 * rayon::current_num_threads()).chain([&[][..]]) {
        let take_in = || {
            pending.drain(..).try_for_each(|part| {
                all.append(part?);
                all.check_limits().map_err(|cause| format!(": {cause}"))
            })
        };
        let (taken, read) = parallel::join(take_in, || parallel::map(parts, |part| Draft::read(part, required, place)));
        taken?;
        pending = read;
    }
    if all.rows.is_empty() {
        return Err(" has no rows under its header".into());
    }
    all.costs.locate_faults(&sheet);
    all.finish(lookalikes)
}
