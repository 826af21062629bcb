//! Typed columns, read from CSV.

use std::io::{self, Read, Seek};

use csv::StringRecord;
use rustc_hash::FxHashMap;

use super::{is_zero_padded, unguarded};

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

/// A CSV table with a type for each column, to be read whole or in parts.
pub(crate) struct Typed<R> {
    reader: csv::Reader<R>,
    pub columns: Vec<(String, Kind)>,
}

impl<R: Read + Seek> Typed<R> {
    /// Has `work` read the table. A column starts as the narrowest type of its `kind`, and if a cell does not fit
    /// that, it widens and `work` starts again. That nearly always happens in the first rows, or never.
    pub fn reading<T>(
        csv: R,
        kind: impl Fn(&str) -> Kind,
        mut work: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut reader = csv::Reader::from_reader(csv);
        let columns: Vec<_> = reader.headers()?.iter().map(|name| (name.to_owned(), kind(name))).collect();
        let (first, mut table) = (reader.position().clone(), Self { reader, columns });
        loop {
            let before = table.columns.clone();
            match work(&mut table) {
                Err(_) if table.columns != before => table.reader.seek(first.clone())?,
                done => return done,
            }
        }
    }

    /// The whole table, but for the rows that `keep` does not take.
    pub fn frame(
        csv: R,
        kind: impl Fn(&str) -> Kind,
        mut keep: impl FnMut(&StringRecord) -> bool,
    ) -> io::Result<Frame> {
        Self::reading(csv, kind, |table| table.read(usize::MAX, &mut keep))
    }

    /// Up to `most` more rows, of those that `keep` takes.
    pub fn read(&mut self, most: usize, mut keep: impl FnMut(&StringRecord) -> bool) -> io::Result<Frame> {
        let empty = |kind| match kind {
            Kind::Real | Kind::RealOrText => Column::Real(Vec::new()),
            Kind::Integer | Kind::IntegerOrText => Column::Integer(Vec::new()),
            Kind::Unsigned => Column::Unsigned(Vec::new()),
            Kind::Flag => Column::Flag(Vec::new()),
            Kind::Text | Kind::Unwanted => Column::Text(vec![String::new()], Vec::new()),
        };
        let places: Vec<_> = (0..self.columns.len()).filter(|&place| self.columns[place].1 != Kind::Unwanted).collect();
        let columns =
            places.iter().map(|&place| (self.columns[place].0.clone(), empty(self.columns[place].1))).collect();
        let (mut frame, mut record) = (Frame { columns, rows: 0 }, StringRecord::new());
        let mut known = vec![FxHashMap::from_iter([(String::new(), 0)]); self.columns.len()];
        while frame.rows < most && self.reader.read_record(&mut record)? {
            if !keep(&record) {
                continue;
            }
            for (((name, column), known), &place) in frame.columns.iter_mut().zip(&mut known).zip(&places) {
                let (cell, kind) = (&record[place], &mut self.columns[place].1);
                let is_code = *kind == Kind::IntegerOrText && is_zero_padded(cell);
                if is_code || column.push(cell, known).is_none() {
                    *kind = match *kind {
                        Kind::Integer if cell.parse::<u64>().is_ok() => Kind::Unsigned,
                        Kind::IntegerOrText | Kind::RealOrText => Kind::Text,
                        kind => kind,
                    };
                    return Err(io::Error::other(format!("its column {name} holds '{cell}'")));
                }
            }
            frame.rows += 1;
        }
        Ok(frame)
    }
}

impl Column {
    /// `None` if the cell is not of its type. `known` has the place of each text so far.
    #[inline(always)]
    fn push(&mut self, cell: &str, known: &mut FxHashMap<String, u32>) -> Option<()> {
        #[inline(always)]
        fn parsed<T: std::str::FromStr>(cell: &str) -> Option<Option<T>> {
            if cell.is_empty() { Some(None) } else { cell.parse().ok().map(Some) }
        }
        match self {
            Self::Real(cells) => cells.push(parsed(cell)?.unwrap_or(f64::NAN)),
            Self::Integer(cells) => cells.push(parsed(cell)?),
            Self::Unsigned(cells) => cells.push(parsed(cell)?),
            Self::Flag(cells) => cells.push(parsed(cell)?),
            Self::Text(texts, places) => places.push(known.get(cell).copied().unwrap_or_else(|| {
                texts.push(unguarded(cell).into());
                *known.entry(cell.into()).or_insert(texts.len() as u32 - 1)
            })),
        }
        Some(())
    }
}
