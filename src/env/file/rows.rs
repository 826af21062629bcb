//! From the text of a file, as people save it, to its rows. Errors continue the file's name.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::labels::{Interner, Labels};
use crate::env::{MAX_OUTCOMES, MAX_STATES};

const COLUMNS: [&str; 7] = ["idstatefrom", "idaction", "idstateto", "probability", "reward", "terminal", "idoutcome"];
const REQUIRED: usize = 5;
/// The header may come after this many title rows.
const MOST_TITLES: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub model: u32,
    pub from: u32,
    pub action: u32,
    pub to: u32,
    pub probability: f64,
    pub reward: f64,
    pub ends: bool,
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
}

/// A reader that is just past a row that may be the header.
struct Header<'a> {
    reader: Reader<&'a [u8]>,
    delimiter: u8,
    names: Vec<String>,
}

impl<'a> Header<'a> {
    fn place(&self, column: &str) -> Option<usize> {
        self.names.iter().position(|name| name == column)
    }

    fn missing(&self) -> Vec<&'static str> {
        COLUMNS[..REQUIRED].iter().copied().filter(|column| self.place(column).is_none()).collect()
    }

    /// The first row, under any delimiter, that has the columns.
    fn find(text: &'a str) -> Result<Self, String> {
        let mut fewest_missing = COLUMNS[..REQUIRED].to_vec();
        for delimiter in *b",;\t" {
            let reader = ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let mut header = Self { reader, delimiter, names: Vec::new() };
            for _ in 0..=MOST_TITLES {
                let Some(Ok(record)) = header.reader.records().next() else { break };
                header.names = record
                    .iter()
                    .map(|name| name.replace(|c: char| c.is_whitespace() || c == '_', "").to_lowercase())
                    .collect();
                match header.missing() {
                    missing if missing.is_empty() => return Ok(header),
                    missing if missing.len() < fewest_missing.len() => fewest_missing = missing,
                    _ => {}
                }
            }
        }
        Err(format!(
            " has no column {}; its header needs {}",
            fewest_missing.join(", "),
            COLUMNS[..REQUIRED].join(", ")
        ))
    }
}

/// Reads numbers, and holds a file to one decimal mark: with both, one of them may be grouping thousands.
struct Numbers {
    decimal_comma: bool,
    mark: Option<char>,
}

impl Numbers {
    fn read(&mut self, column: &str, cell: &str) -> Result<f64, String> {
        if let Some(mark) = self.decimal_comma.then(|| cell.chars().find(|&c| c == '.' || c == ',')).flatten()
            && *self.mark.get_or_insert(mark) != mark
        {
            return Err(format!(
                "{column} '{cell}' has another decimal mark than earlier numbers; use one, and no grouping"
            ));
        }
        let plain = || cell.replace('−', "-").replace(',', if self.decimal_comma { "." } else { "," }).parse();
        let number = cell.parse().or_else(|_| plain()).ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| format!("{column} '{cell}' is not a finite number; write it like -1234.5"))
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Table, String> {
    let line_at = |offset: usize| 1 + bytes[..offset].iter().filter(|&&byte| byte == b'\n').count();
    let text = str::from_utf8(bytes)
        .map_err(|error| format!(", line {}: the text is not UTF-8; save it as UTF-8", line_at(error.valid_up_to())))?;
    let mut header = Header::find(text)?;
    if let Some(column) = COLUMNS.iter().find(|&column| header.names.iter().filter(|&name| name == column).count() > 1)
    {
        return Err(format!(" has two columns {column}; keep one"));
    }
    let (places, width, decimal_comma) =
        (COLUMNS.map(|column| header.place(column)), header.names.len(), header.delimiter != b',');
    let (mut states, mut actions, mut models) = (Interner::default(), Interner::default(), Interner::default());
    // Growing by doubling would touch twice the memory. A row takes a line, and at least ten bytes.
    let mut rows = Vec::with_capacity(line_at(bytes.len()).min(bytes.len() / 10).min(MAX_OUTCOMES as usize));
    let (mut record, mut numbers) = (StringRecord::new(), Numbers { decimal_comma, mark: None });

    let mut read_row = |record: &StringRecord| -> Result<Row, String> {
        if record.len() > width && record.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            return Err(format!(
                "there are more cells than the header's {width}; with decimal commas, separate by semicolons"
            ));
        }
        // A column that the file lacks is 0 throughout.
        let mut cells = ["0"; COLUMNS.len()];
        for (column, place) in places.iter().enumerate().filter_map(|(column, place)| Some((column, (*place)?))) {
            cells[column] = record.get(place).unwrap_or("").trim();
            if cells[column].is_empty() {
                return Err(format!("{} is empty; fill it in", COLUMNS[column]));
            }
        }
        let [from, action, to, probability, reward, terminal, model] = cells;
        let row = Row {
            model: if places[6].is_some() || models.len() == 0 { models.index(model, decimal_comma)? } else { 0 },
            from: states.index(from, decimal_comma)?,
            action: actions.index(action, decimal_comma)?,
            to: states.index(to, decimal_comma)?,
            probability: numbers.read("probability", probability)?,
            reward: numbers.read("reward", reward)?,
            ends: read_flag(terminal)
                .ok_or_else(|| format!("terminal '{terminal}' is not valid; use true, false, 1 or 0"))?,
        };
        match () {
            () if row.probability < 0.0 => Err(format!("probability '{probability}' is negative")),
            () if states.len() as u64 > MAX_STATES => Err(format!("the states are past the limit of {MAX_STATES}")),
            () => Ok(row),
        }
    };
    while header.reader.read_record(&mut record).map_err(|error| format!(": {error}"))? {
        if record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        // The reader's own count is off by the blank lines and the halves of CRLF that it passed to get here.
        let line = || {
            let start = record.position().map_or(0, |position| position.byte() as usize);
            line_at(start + bytes[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count())
        };
        rows.push(read_row(&record).map_err(|cause| format!(", line {}: {cause}", line()))?);
        if rows.len() as u64 > MAX_OUTCOMES {
            return Err(format!(" is past the limit of {MAX_OUTCOMES} outcomes"));
        }
    }
    if rows.is_empty() {
        return Err(" has no rows under its header".into());
    }

    let ((states, state), (actions, action), (models, model)) = (states.finish(), actions.finish(), models.finish());
    for row in &mut rows {
        (row.from, row.to) = (state[row.from as usize], state[row.to as usize]);
        (row.action, row.model) = (action[row.action as usize], model[row.model as usize]);
    }
    Ok(Table { rows, states, actions, models: places[6].map(|_| models) })
}

fn read_flag(cell: &str) -> Option<bool> {
    let is = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    if is(["0", "false", "no", "0.0", "0,0"]) {
        Some(false)
    } else {
        is(["1", "true", "yes", "1.0", "1,0"]).then_some(true)
    }
}
