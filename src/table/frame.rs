//! A table in memory, as typed columns.

use std::ops::Range;

use super::builder::ColumnBuilder;
use crate::parallel;

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Real,
    /// A column of this type becomes `Unsigned` when it meets a number of 2⁶³ or more.
    Integer,
    Unsigned,
    Flag,
    Text,
    /// `Integer` if all its cells are integers, and otherwise `Text`.
    IntegerOrText,
    /// `Real` if all its cells are numbers, and otherwise `Text`.
    RealOrText,
    /// A reader leaves the column out.
    Skipped,
}

impl Kind {
    /// The type that a column of this type must take to hold cells of the `other` type too.
    pub(super) fn widened_for(self, other: Self) -> Self {
        match (self, other) {
            (Self::Integer, Self::Unsigned) | (Self::Integer | Self::Real, Self::Text) => other,
            _ => self,
        }
    }
}

/// The name and the type of each column of a table.
pub(crate) type Schema = Vec<(String, Kind)>;

/// The cells of a column of integers or flags, any of which can be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cells<T> {
    /// An empty cell holds the default value here.
    pub(super) values: Vec<T>,
    /// Whether each cell is empty. The list stops at the last empty cell, so a full column needs none.
    pub(super) is_empty: Vec<bool>,
}

impl<T: Copy + Default> Cells<T> {
    /// The value in `row`, unless that cell is empty.
    #[inline]
    pub fn get(&self, row: usize) -> Option<T> {
        (self.is_empty.get(row) != Some(&true)).then_some(self.values[row])
    }

    /// Each cell in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<T>> {
        (0..self.values.len()).map(|row| self.get(row))
    }

    /// The values, with zero or `false` in the empty cells, and a mask of those cells if there are any.
    pub fn into_masked(mut self) -> (Vec<T>, Option<Vec<bool>>) {
        let mask = (!self.is_empty.is_empty()).then(|| {
            self.is_empty.resize(self.values.len(), false);
            self.is_empty
        });
        (self.values, mask)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, cell: Option<T>) {
        if cell.is_none() {
            self.is_empty.resize(self.values.len(), false);
            self.is_empty.push(true);
        }
        self.values.push(cell.unwrap_or_default());
    }

    pub(super) fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        if rows.start >= other.is_empty.len() {
            self.values.extend_from_slice(&other.values[rows]);
        } else {
            rows.for_each(|row| self.push(other.get(row)));
        }
    }
}

impl<T> From<Vec<T>> for Cells<T> {
    fn from(values: Vec<T>) -> Self {
        Self { values, is_empty: Vec::new() }
    }
}

impl<T: Copy + Default> FromIterator<Option<T>> for Cells<T> {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(cells: I) -> Self {
        let mut all = Self::default();
        cells.into_iter().for_each(|cell| all.push(cell));
        all
    }
}

/// A column of a [`Frame`].
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// Numbers, with NaN for an empty cell.
    Real(Vec<f64>),
    /// Whole numbers.
    Integer(Cells<i64>),
    /// Whole numbers of which some are 2⁶³ or more.
    Unsigned(Cells<u64>),
    /// `true` or `false`.
    Flag(Cells<bool>),
    /// The distinct texts, and each row's index among them. The first text is the empty one.
    Text(Vec<String>, Vec<u32>),
}

impl Column {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Real(_) => Kind::Real,
            Self::Integer(_) => Kind::Integer,
            Self::Unsigned(_) => Kind::Unsigned,
            Self::Flag(_) => Kind::Flag,
            Self::Text(..) => Kind::Text,
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Real(cells) => cells.len(),
            Self::Integer(cells) => cells.values.len(),
            Self::Unsigned(cells) => cells.values.len(),
            Self::Flag(cells) => cells.values.len(),
            Self::Text(_, codes) => codes.len(),
        }
    }

    /// The number in `row`, with `true` as 1.
    pub fn number(&self, row: usize) -> Option<f64> {
        match self {
            Self::Real(cells) => Some(cells[row]).filter(|x| !x.is_nan()),
            Self::Integer(cells) => cells.get(row).map(|n| n as f64),
            Self::Unsigned(cells) => cells.get(row).map(|n| n as f64),
            Self::Flag(cells) => cells.get(row).map(f64::from),
            Self::Text(..) => None,
        }
    }

    /// In a column of text, the index of the text in `row`.
    pub(crate) fn code(&self, row: usize) -> Option<u32> {
        if let Self::Text(_, codes) = self { Some(codes[row]) } else { None }
    }

    /// The cell in `row` as text.
    pub fn text(&self, row: usize) -> String {
        let mut text = String::new();
        match self {
            Self::Real(cells) => super::push_number(&mut text, cells[row]),
            Self::Integer(cells) => text.extend(cells.get(row).map(|n| n.to_string())),
            Self::Unsigned(cells) => text.extend(cells.get(row).map(|n| n.to_string())),
            Self::Flag(cells) => text.extend(cells.get(row).map(|flag| flag.to_string())),
            Self::Text(texts, codes) => text.push_str(&texts[codes[row] as usize]),
        }
        text
    }

    /// All its cells, so many `times` over.
    pub(crate) fn repeated(self, times: usize) -> Self {
        match self {
            column if times == 1 => column,
            Self::Text(texts, codes) => Self::Text(texts, codes.repeat(times)),
            column => ColumnBuilder::concat(column.kind(), std::iter::repeat_n((&column, 0..column.len()), times)),
        }
    }
}

/// A table of results.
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

    pub(super) fn schema(&self) -> Schema {
        self.columns.iter().map(|(name, column)| (name.clone(), column.kind())).collect()
    }

    /// Keeps only these `rows`, in this order. Texts are numbered again by their first appearance, as a reader would.
    pub(crate) fn select(&mut self, rows: &[usize]) {
        for (_, column) in &mut self.columns {
            *column = match &*column {
                Column::Real(cells) => Column::Real(rows.iter().map(|&row| cells[row]).collect()),
                Column::Integer(cells) => Column::Integer(rows.iter().map(|&row| cells.get(row)).collect()),
                Column::Unsigned(cells) => Column::Unsigned(rows.iter().map(|&row| cells.get(row)).collect()),
                Column::Flag(cells) => Column::Flag(rows.iter().map(|&row| cells.get(row)).collect()),
                Column::Text(texts, codes) => {
                    let mut selected = ColumnBuilder::new(Kind::Text);
                    rows.iter().for_each(|&row| selected.push_text(&texts[codes[row] as usize]));
                    selected.column
                }
            };
        }
        self.rows = rows.len();
    }

    /// The rows of these `parts` of one table, one after the other.
    pub(crate) fn concat(schema: &Schema, parts: &[(&Self, Range<usize>)]) -> Self {
        let column = |(index, (name, kind)): (usize, &(String, Kind))| {
            let slices = parts.iter().map(|(part, rows)| (&part.columns[index].1, rows.clone()));
            (name.clone(), ColumnBuilder::concat(*kind, slices))
        };
        let rows = parts.iter().map(|(_, rows)| rows.len()).sum();
        Self { columns: parallel::map(schema.iter().enumerate(), column), rows }
    }
}
