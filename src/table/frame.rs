//! Typed columns, read from CSV.

use std::io::{self, Read, Seek};

use csv::StringRecord;
use rustc_hash::FxHashMap;

use super::unguarded;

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

/// A CSV table whose columns' types are settled, to be read whole or in parts.
pub(crate) struct Typed<R> {
    reader: csv::Reader<R>,
    pub columns: Vec<(String, Kind)>,
}

impl<R: Read + Seek> Typed<R> {
    /// Goes through the table once, for the columns whose `kind` depends on what they hold.
    pub fn new(csv: R, kind: impl Fn(&str) -> Kind) -> io::Result<Self> {
        let (mut reader, mut record) = (csv::Reader::from_reader(csv), StringRecord::new());
        let mut columns: Vec<_> = reader.headers()?.iter().map(|name| (name.to_owned(), kind(name))).collect();
        let first = reader.position().clone();
        let is_settled =
            columns.iter().all(|(_, kind)| !matches!(kind, Kind::Integer | Kind::IntegerOrText | Kind::RealOrText));
        while !is_settled && reader.read_record(&mut record)? {
            for ((_, kind), cell) in columns.iter_mut().zip(&record).filter(|(_, cell)| !cell.is_empty()) {
                *kind = match *kind {
                    Kind::Integer if cell.len() > 18 && cell.parse::<i64>().is_err() => Kind::Unsigned,
                    // A code such as `007` would lose its zeros.
                    Kind::IntegerOrText if cell.parse::<i64>().is_err() || cell.starts_with('0') && cell != "0" => {
                        Kind::Text
                    }
                    Kind::RealOrText if cell.parse::<f64>().is_err() => Kind::Text,
                    kind => kind,
                };
            }
        }
        reader.seek(first)?;
        Ok(Self { reader, columns })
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
            for (((name, column), known), cell) in
                frame.columns.iter_mut().zip(&mut known).zip(places.iter().map(|&place| &record[place]))
            {
                match column {
                    Column::Real(cells) => cells.push(parsed(name, cell)?.unwrap_or(f64::NAN)),
                    Column::Integer(cells) => cells.push(parsed(name, cell)?),
                    Column::Unsigned(cells) => cells.push(parsed(name, cell)?),
                    Column::Flag(cells) => cells.push(parsed(name, cell)?),
                    Column::Text(texts, places) => places.push(known.get(cell).copied().unwrap_or_else(|| {
                        texts.push(unguarded(cell).into());
                        *known.entry(cell.into()).or_insert(texts.len() as u32 - 1)
                    })),
                }
            }
            frame.rows += 1;
        }
        Ok(frame)
    }
}

fn parsed<T: std::str::FromStr>(column: &str, cell: &str) -> io::Result<Option<T>> {
    let parse = || cell.parse().map_err(|_| io::Error::other(format!("its column {column} holds '{cell}'")));
    (!cell.is_empty()).then(parse).transpose()
}
