//! Files that say something of each state: a start distribution, saved values, a saved policy, or features.

use std::collections::BTreeMap;
use std::fmt;

use super::policy::PolicyColumns;
use super::sheet::{Sheet, sha256};
use crate::model::Mdp;
use crate::model::check_total;
use crate::model::labels::whole;
use crate::table::unguarded;

/// What such a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Start,
    Values,
    Policy,
    Features,
}

/// A file that has been read, but not yet held against a model.
pub struct StateFile {
    /// As it was given: `FILE`, or `FILE#RUN`.
    pub(crate) name: String,
    pub(crate) sha256: String,
    /// By row. Features may go without states, and only values and policies have actions.
    pub(super) states: Vec<Box<str>>,
    pub(super) actions: Vec<Box<str>>,
    /// `width` for each row.
    pub(super) numbers: Vec<f64>,
    pub(crate) width: usize,
    /// The first row is 0, 1, 2 and so on, which is also what pandas calls columns that have no names.
    may_start_with_header: bool,
    /// Whether the states, and the actions, go by their positions in the model, as in an array.
    pub(super) by_position: [bool; 2],
}

impl fmt::Debug for StateFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for StateFile {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.sha256) == (&other.name, &other.sha256)
    }
}

/// What the columns of states and of actions may be called. The second are the names of craam2.
const SPELLINGS: [[&str; 2]; 5] =
    [["state", "action"], ["idstate", "idaction"], ["stateid", "actionid"], [POSITIONS[0], "action"], POSITIONS];
/// The columns of a policy that was an array.
const POSITIONS: [&str; 2] = ["stateposition", "actionposition"];
/// Follows the name of a file to take each of its runs.
const ALL_RUNS: &str = "#all";

/// Under a header that has the columns of `content`, in any of those spellings.
fn sheet(text: &str, content: Content) -> Result<Sheet<'_>, String> {
    let layouts = SPELLINGS.map(|[state, action]| match content {
        Content::Start => vec![state, "probability"],
        Content::Values => vec![state, action, "q"],
        Content::Policy => vec![state, action],
        Content::Features => vec![state],
    });
    match Sheet::with_columns(text, &layouts.each_ref().map(Vec::as_slice)) {
        Err(_) if content == Content::Features => Sheet::of_numbers(text),
        found => found.map(|(sheet, _)| sheet),
    }
}

/// `FILE#RUN` as its two parts.
fn split_run(name: &str) -> (&str, Option<i64>) {
    let numbered = name.rsplit_once('#').and_then(|(path, run)| Some((path, Some(run.parse().ok()?))));
    numbered.unwrap_or((name.strip_suffix(ALL_RUNS).unwrap_or(name), None))
}

impl StateFile {
    /// The path in `name`.
    pub(crate) fn path(name: &str) -> &str {
        split_run(name).0
    }

    fn empty(name: String, sha256: String) -> Self {
        let (states, actions, numbers, by_position) = Default::default();
        Self { name, sha256, states, actions, numbers, width: 0, may_start_with_header: false, by_position }
    }

    /// Reads one file, or for `FILE#all` one for each of its runs, in order.
    pub(crate) fn read(name: &str, bytes: &[u8], content: Content) -> Result<Vec<Self>, String> {
        let (path, mut file) = (Self::path(name), Self::empty(name.into(), sha256(bytes)));
        let runs = file.read_rows(bytes, content).map_err(|cause| format!("{path}{cause}"))?;
        if runs.is_empty() {
            return Ok(vec![file]);
        }
        let (mut files, Self { sha256, states, actions, numbers, width, by_position, .. }) = (BTreeMap::new(), file);
        for (((run, state), action), numbers) in runs.into_iter().zip(states).zip(actions).zip(numbers.chunks(width)) {
            let empty = || Self { width, by_position, ..Self::empty(format!("{path}#{run}"), sha256.clone()) };
            let own = files.entry(run).or_insert_with(empty);
            own.states.push(state);
            own.actions.push(action);
            own.numbers.extend(numbers);
        }
        Ok(files.into_values().collect())
    }

    /// Returns the run of each row, if all runs are wanted.
    fn read_rows(&mut self, bytes: &[u8], content: Content) -> Result<Vec<i64>, String> {
        let (sheet, wanted) = (sheet(Sheet::decode(bytes)?, content)?, split_run(&self.name).1);
        let (wants_all, mut runs) = (content == Content::Policy && self.name.ends_with(ALL_RUNS), Vec::new());
        let is_saved = matches!(content, Content::Values | Content::Policy);
        let spelt = |which: usize| SPELLINGS.iter().find_map(|own| sheet.place(own[which]).transpose()).transpose();
        let saved = |place: Option<usize>| place.filter(|_| is_saved);
        let (action, run) = (saved(spelt(1)?), saved(sheet.place("run")?));
        let policy = (content == Content::Policy).then(|| PolicyColumns::find(&sheet)).transpose()?;
        let (state, places) = (spelt(0)?, 0..sheet.titled());
        let index = places.clone().rfind(|&place| state.is_none() && sheet.is_index(place));
        let state = state.or(index);
        let is_label = |place| sheet.is_index(place) || SPELLINGS.iter().any(|own| own[0] == sheet.names[place]);
        let columns: Vec<usize> = match content {
            Content::Start => sheet.place("probability")?.into_iter().collect(),
            Content::Values => sheet.place("q")?.into_iter().collect(),
            Content::Policy => Vec::new(),
            Content::Features => places.filter(|&place| !is_label(place)).collect(),
        };
        self.width = if policy.is_some() { PolicyColumns::COUNT } else { columns.len() };
        self.by_position = [(state, POSITIONS[0]), (action, POSITIONS[1])]
            .map(|(place, name)| policy.is_some() && place.is_some_and(|place| sheet.names[place] == name));

        let (mut numbers, mut only_run) = (sheet.numbers(), wanted);
        sheet.for_each(|cells| {
            if let Some(run) = run.map(|place| cells.filled("run", place)).transpose()? {
                let run = whole(&numbers.label(run)?).ok_or_else(|| format!("run '{run}' is not a whole number"))?;
                match *only_run.get_or_insert(run) {
                    _ if wants_all => runs.push(run),
                    only if only == run => {}
                    _ if wanted.is_some() => return Ok(()),
                    only => return Err(format!("there are several runs; name one, as in {}#{only}", self.name)),
                }
            }
            if let Some(policy) = &policy {
                self.numbers.extend(policy.read(cells, &mut numbers)?);
            }
            let label =
                |cell: &str| Ok::<_, String>(numbers.label(if is_saved { unguarded(cell) } else { cell })?.into());
            self.states.extend(state.map(|place| label(cells.filled("state", place)?)).transpose()?);
            self.actions.extend(action.map(|place| label(cells.get(place))).transpose()?);
            for &place in &columns {
                let column = Some(&*sheet.names[place]).filter(|name| !name.is_empty()).unwrap_or("a feature");
                self.numbers.push(numbers.read(column, cells.filled(column, place)?)?);
            }
            Ok(())
        })?;
        sheet.check_marks(&numbers)?;
        // An index that only counts the rows, from 0 as in pandas or from 1 as in R, names no states.
        let counts_from =
            |first: i64| self.states.iter().zip(first..).all(|(state, count)| whole(state) == Some(count));
        if index.is_some() && (counts_from(0) || counts_from(1)) {
            self.states.clear();
        }
        self.may_start_with_header = !sheet.has_header()
            && self.numbers.iter().take(self.width).zip(0..).all(|(&x, count)| x == f64::from(count));
        match wanted {
            Some(wanted) if run.is_none() || self.states.is_empty() => Err(format!(" has no rows of run {wanted}")),
            _ if self.width == 0 && content == Content::Features => Err(" has no column beside state".into()),
            _ if self.states.is_empty() && self.numbers.is_empty() => Err(" has no rows under its header".into()),
            _ => Ok(runs),
        }
    }

    fn state(&self, row: usize, mdp: &Mdp) -> Result<usize, String> {
        let state = &self.states[row];
        mdp.state_named(state).ok_or_else(|| format!("{} has state '{state}', which the model lacks", self.name))
    }

    fn action(&self, row: usize, state: usize, mdp: &Mdp) -> Result<usize, String> {
        let (name, action) = (&self.name, &self.actions[row]);
        let unknown = || format!("{name} has action '{action}' in state {}, which the model lacks", self.states[row]);
        mdp.action_named(state, action).ok_or_else(unknown)
    }

    /// Fills an entry that belongs to the state of `row`, unless an earlier row has.
    fn fill<T>(&self, row: usize, entry: &mut Option<T>, value: T) -> Result<(), String> {
        entry
            .replace(value)
            .map_or(Ok(()), |_| Err(format!("{} repeats a row of state {}", self.name, self.states[row])))
    }

    fn lacks(&self, state: usize, mdp: &Mdp) -> String {
        format!("{} lacks a row of state {}; it needs all that have actions", self.name, mdp.state_label(state))
    }

    /// Each state's probability.
    pub(crate) fn start(&self, mdp: &Mdp) -> Result<Vec<(usize, f64)>, String> {
        let (name, total) = (&self.name, self.numbers.iter().sum::<f64>());
        let mut chances = vec![None; mdp.states()];
        for (row, &chance) in self.numbers.iter().enumerate() {
            if chance < 0.0 {
                return Err(format!("{name} has a negative probability for state {}", self.states[row]));
            }
            self.fill(row, &mut chances[self.state(row, mdp)?], chance / total)?;
        }
        check_total(total, || name.clone())?;
        Ok(chances.into_iter().enumerate().filter_map(|(state, chance)| Some((state, chance?))).collect())
    }

    /// Q by pair. A row with no action holds V, which stands for all the state's actions.
    pub(crate) fn values(&self, mdp: &Mdp) -> Result<Vec<f64>, String> {
        let mut q = vec![None; mdp.pair_count()];
        for (row, &value) in self.numbers.iter().enumerate() {
            let state = self.state(row, mdp)?;
            let own = &mut q[mdp.pairs(state)];
            if self.actions[row].is_empty() {
                own.iter_mut().try_for_each(|entry| self.fill(row, entry, value))?;
            } else {
                self.fill(row, &mut own[self.action(row, state, mdp)?], value)?;
            }
        }
        match mdp.acting_states().find(|&state| q[mdp.pairs(state)].contains(&None)) {
            Some(state) => Err(self.lacks(state, mdp)),
            None => Ok(q.into_iter().flatten().collect()),
        }
    }

    /// The row of each state that has actions, where the rows name their states.
    fn rows_by_name(&self, mdp: &Mdp) -> Result<Vec<usize>, String> {
        let mut rows = vec![None; mdp.states()];
        for row in 0..self.states.len() {
            self.fill(row, &mut rows[self.state(row, mdp)?], row)?;
        }
        mdp.acting_states().map(|state| rows[state].ok_or_else(|| self.lacks(state, mdp))).collect()
    }

    /// The row of each state that has actions, where the rows go by the order of all states or of just those.
    fn rows_in_order(&self, mdp: &Mdp) -> Result<Vec<usize>, String> {
        let (name, count, states) = (&self.name, self.numbers.len() / self.width, mdp.states());
        let after = |first: usize| match count - first {
            rows if rows == states => Some(mdp.acting_states().map(|state| first + state).collect()),
            rows => (rows == mdp.acting_states().count()).then(|| (first..count).collect()),
        };
        match (after(0), after(1).filter(|_| self.may_start_with_header)) {
            // With fewer columns, such a row is too usual a first state to doubt.
            (Some(_), Some(_)) if self.width > 2 => {
                Err(format!("the first row of {name} may be a header or a state; add a column state"))
            }
            (Some(rows), _) | (_, Some(rows)) => Ok(rows),
            _ => Err(format!("{name} has {count} rows for {states} states; give one for each, or add a column state")),
        }
    }

    /// Each feature, over the states that have actions.
    pub(crate) fn features(&self, mdp: &Mdp) -> Result<Vec<Vec<f64>>, String> {
        let rows = if self.states.is_empty() { self.rows_in_order(mdp)? } else { self.rows_by_name(mdp)? };
        Ok((0..self.width)
            .map(|column| rows.iter().map(|row| self.numbers[row * self.width + column]).collect())
            .collect())
    }
}
