//! Typed columns.

use super::growing::Known;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Real,
    Integer,
    /// Whole numbers, some too large for `Integer`.
    Unsigned,
    Flag,
    Text,
    /// `Integer` if all its cells are, and otherwise `Text`.
    IntegerOrText,
    RealOrText,
    /// It is left out.
    Unwanted,
}

/// A column of a [`Frame`]. `None` is an empty cell.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// Numbers, with NaN for an empty cell.
    Real(Vec<f64>),
    /// Whole numbers.
    Integer(Vec<Option<i64>>),
    /// Whole numbers of which some are 2⁶³ or more.
    Unsigned(Vec<Option<u64>>),
    /// `true` or `false`.
    Flag(Vec<Option<bool>>),
    /// The distinct texts, and each row's place among them. The first is the empty one.
    Text(Vec<String>, Vec<u32>),
}

/// A stored table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    /// Its columns in order, each with its name.
    pub columns: Vec<(String, Column)>,
    /// The number of its rows.
    pub rows: usize,
}

impl Frame {
    /// The column called `name`.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, column)| column)
    }

    /// The number in that column's `row`.
    pub fn number(&self, name: &str, row: usize) -> Option<f64> {
        self.column(name)?.number(row)
    }

    /// Puts all its `rows` in that order, as if it had been read so.
    pub(crate) fn reorder(&mut self, rows: &[usize]) {
        fn take<T: Copy>(cells: &mut Vec<T>, rows: &[usize]) {
            *cells = rows.iter().map(|&row| cells[row]).collect();
        }
        for (_, column) in &mut self.columns {
            match column {
                Column::Real(cells) => take(cells, rows),
                Column::Integer(cells) => take(cells, rows),
                Column::Unsigned(cells) => take(cells, rows),
                Column::Flag(cells) => take(cells, rows),
                Column::Text(texts, places) => {
                    let (mut known, mut met) = (Known::new(), vec![String::new()]);
                    *places = rows.iter().map(|&row| known.place_of(&texts[places[row] as usize], &mut met)).collect();
                    *texts = met;
                }
            }
        }
    }
}

impl Column {
    /// The number in `row`, with `true` as 1.
    pub fn number(&self, row: usize) -> Option<f64> {
        match self {
            Self::Real(cells) => Some(cells[row]).filter(|x| !x.is_nan()),
            Self::Integer(cells) => cells[row].map(|n| n as f64),
            Self::Unsigned(cells) => cells[row].map(|n| n as f64),
            Self::Flag(cells) => cells[row].map(f64::from),
            Self::Text(..) => None,
        }
    }

    /// Which of a text column's texts is in `row`.
    pub(crate) fn code(&self, row: usize) -> Option<u32> {
        if let Self::Text(_, places) = self { Some(places[row]) } else { None }
    }

    /// The cell in `row` as text.
    pub fn text(&self, row: usize) -> String {
        let mut text = String::new();
        match self {
            Self::Real(cells) => super::push_number(&mut text, cells[row]),
            Self::Integer(cells) => text.extend(cells[row].map(|n| n.to_string())),
            Self::Unsigned(cells) => text.extend(cells[row].map(|n| n.to_string())),
            Self::Flag(cells) => text.extend(cells[row].map(|flag| flag.to_string())),
            Self::Text(texts, places) => text.push_str(&texts[places[row] as usize]),
        }
        text
    }
}
