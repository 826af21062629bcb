//! Building a [`Frame`] from cells or from other frames.
//!
//! A column starts with the narrowest type that its [`Kind`] allows, and widens when a cell does not fit. Its final
//! type therefore depends only on its cells, and not on how they arrived.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Cells, Column, Frame, Kind, Part, Schema, Sink, Text, is_zero_padded, unguarded};

pub(super) struct ColumnBuilder {
    kind: Kind,
    pub column: Column,
    /// In a column of text, the index of each text but the empty one.
    codes: FxHashMap<String, u32>,
}

impl ColumnBuilder {
    pub fn new(kind: Kind) -> Self {
        let column = match kind {
            Kind::Real | Kind::RealOrText => Column::Real(Vec::new()),
            Kind::Integer | Kind::IntegerOrText => Column::Integer(Cells::default()),
            Kind::Unsigned => Column::Unsigned(Cells::default()),
            Kind::Flag => Column::Flag(Cells::default()),
            Kind::Text | Kind::Skipped => Column::Text(vec![String::new()], Vec::new()),
        };
        Self { kind, column, codes: FxHashMap::default() }
    }

    /// One column of at least this `kind`, from some rows of each of these `slices`.
    pub fn concat<'a>(kind: Kind, slices: impl Iterator<Item = (&'a Column, Range<usize>)> + Clone) -> Column {
        let mut all = Self::new(kind);
        slices.clone().for_each(|(column, _)| all.widen_for(column.kind()));
        all.reserve(slices.clone().map(|(_, rows)| rows.len()).sum());
        slices.for_each(|(column, rows)| all.extend_from(column, rows));
        all.column
    }

    fn reserve(&mut self, rows: usize) {
        match &mut self.column {
            Column::Real(cells) => cells.reserve(rows),
            Column::Integer(cells) => cells.values.reserve(rows),
            Column::Unsigned(cells) => cells.values.reserve(rows),
            Column::Flag(cells) => cells.values.reserve(rows),
            Column::Text(_, codes) => codes.reserve(rows),
        }
    }

    /// Converts the cells so far, if the column cannot hold cells of type `kind`.
    fn widen_for(&mut self, kind: Kind) {
        if self.column.kind().widened_for(kind) != self.column.kind() {
            let narrow = std::mem::replace(self, Self::new(kind)).column;
            self.extend_from(&narrow, 0..narrow.len());
        }
    }

    fn extend_from(&mut self, other: &Column, rows: Range<usize>) {
        self.widen_for(other.kind());
        match (&mut self.column, other) {
            (Column::Real(cells), Column::Real(other)) => cells.extend_from_slice(&other[rows]),
            (Column::Integer(cells), Column::Integer(other)) => cells.extend_from(other, rows),
            (Column::Unsigned(cells), Column::Unsigned(other)) => cells.extend_from(other, rows),
            (Column::Flag(cells), Column::Flag(other)) => cells.extend_from(other, rows),
            (Column::Unsigned(cells), Column::Integer(other)) => {
                rows.for_each(|row| cells.push(other.get(row).map(i64::cast_unsigned)));
            }
            (Column::Text(texts, codes), Column::Text(other_texts, other_codes)) => {
                // Each of the other column's texts is looked up once, when it is first met.
                let mut renumbered = vec![None; other_texts.len()];
                codes.extend(other_codes[rows].iter().map(|&code| {
                    let look_up = || code_of(&other_texts[code as usize], texts, &mut self.codes);
                    *renumbered[code as usize].get_or_insert_with(look_up)
                }));
            }
            _ => rows.for_each(|row| self.push_text(&other.text(row))),
        }
    }

    /// Appends `text` as it is, and makes this a column of text.
    #[inline]
    pub fn push_text(&mut self, text: &str) {
        if self.column.kind() != Kind::Text {
            self.widen_for(Kind::Text);
        }
        let Column::Text(texts, codes) = &mut self.column else { unreachable!("only integers and reals become text") };
        codes.push(code_of(text, texts, &mut self.codes));
    }

    /// Appends the value that `text` spells. Returns `None`, having appended nothing, if it is of another type.
    #[inline(always)]
    fn push_parsed(&mut self, text: &str) -> Option<()> {
        #[inline(always)]
        fn parsed<T: std::str::FromStr>(text: &str) -> Option<Option<T>> {
            if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) }
        }
        let push = |column: &mut Column, kind| match column {
            Column::Integer(_) if kind == Kind::IntegerOrText && is_zero_padded(text) => None,
            Column::Integer(cells) => parsed(text).map(|cell| cells.push(cell)),
            Column::Real(cells) => parsed(text).map(|cell| cells.push(cell.unwrap_or(f64::NAN))),
            Column::Unsigned(cells) => parsed(text).map(|cell| cells.push(cell)),
            Column::Flag(cells) => parsed(text).map(|cell| cells.push(cell)),
            Column::Text(..) => None,
        };
        push(&mut self.column, self.kind).or_else(|| match self.kind {
            Kind::Integer => text.parse().ok().map(|n| self.push_whole(Some(n))),
            Kind::Real | Kind::Unsigned | Kind::Flag => None,
            Kind::Text | Kind::IntegerOrText | Kind::RealOrText | Kind::Skipped => {
                self.push_text(text);
                Some(())
            }
        })
    }

    #[inline(always)]
    fn push_whole(&mut self, n: Option<u64>) {
        match &mut self.column {
            Column::Integer(cells) if n.unwrap_or(0) <= i64::MAX as u64 => cells.push(n.map(u64::cast_signed)),
            _ => self.push_wide_whole(n),
        }
    }

    fn push_wide_whole(&mut self, n: Option<u64>) {
        self.widen_for(Kind::Unsigned);
        match &mut self.column {
            Column::Unsigned(cells) => cells.push(n),
            _ => self.push_text(&n.map_or(String::new(), |n| n.to_string())),
        }
    }

    /// Appends a copy of the last cell.
    fn repeat_last(&mut self) {
        let last = self.column.len() - 1;
        match &mut self.column {
            Column::Real(cells) => cells.push(cells[last]),
            Column::Integer(cells) => cells.push(cells.get(last)),
            Column::Unsigned(cells) => cells.push(cells.get(last)),
            Column::Flag(cells) => cells.push(cells.get(last)),
            Column::Text(_, codes) => codes.push(codes[last]),
        }
    }
}

/// The index of `text` among `texts`, to which it is added if it is new.
#[inline(always)]
fn code_of(text: &str, texts: &mut Vec<String>, codes: &mut FxHashMap<String, u32>) -> u32 {
    if text.is_empty() {
        return 0;
    }
    codes.get(text).copied().unwrap_or_else(|| {
        texts.push(text.into());
        *codes.entry(text.into()).or_insert(texts.len() as u32 - 1)
    })
}

/// A frame that grows by rows, which it takes as a [`Sink`], or by whole frames.
pub(crate) struct FrameBuilder {
    names: Vec<String>,
    columns: Vec<ColumnBuilder>,
    rows: usize,
    /// The column that takes the next cell.
    next: usize,
    /// The latest text given to [`Sink::shared_cells`], and the number of its cells.
    shared: (Text, usize),
    /// About the first cell that did not fit its column. Such a cell is left empty.
    error: Option<String>,
}

impl FrameBuilder {
    /// Appends the rows of a frame with the same columns.
    pub fn append(&mut self, later: Frame) {
        for (builder, (_, column)) in self.columns.iter_mut().zip(later.columns) {
            let is_movable = self.rows == 0 && column.kind() == builder.column.kind() && column.kind() != Kind::Text;
            if is_movable { builder.column = column } else { builder.extend_from(&column, 0..later.rows) }
        }
        self.rows += later.rows;
    }

    /// Fails if some cell did not fit the type of its column.
    pub fn into_frame(self) -> io::Result<Frame> {
        let columns = self.names.into_iter().zip(self.columns).map(|(name, builder)| (name, builder.column)).collect();
        self.error.map_or(Ok(Frame { columns, rows: self.rows }), |error| Err(io::Error::other(error)))
    }

    #[inline(always)]
    fn next_column(&mut self) -> &mut ColumnBuilder {
        self.next += 1;
        &mut self.columns[self.next - 1]
    }

    #[cold]
    fn reject(&mut self, text: &str) {
        self.error.get_or_insert(format!("its column {} holds '{text}'", self.names[self.next - 1]));
        self.columns[self.next - 1].push_parsed("");
    }

    /// Appends a cell as it stands in a CSV file.
    #[inline(always)]
    pub(super) fn stored_cell(&mut self, cell: &str) {
        self.name(unguarded(cell));
    }
}

impl Sink for FrameBuilder {
    fn new(schema: &Schema) -> Self {
        let kept = schema.iter().filter(|(_, kind)| *kind != Kind::Skipped);
        let (names, columns) = kept.map(|(name, kind)| (name.clone(), ColumnBuilder::new(*kind))).unzip();
        Self { names, columns, rows: 0, next: 0, shared: Default::default(), error: None }
    }

    fn reserve(&mut self, rows: usize, _: usize) {
        self.columns.iter_mut().for_each(|column| column.reserve(rows));
    }

    #[inline(always)]
    fn whole(&mut self, n: impl Into<Option<u64>>) -> &mut Self {
        self.next_column().push_whole(n.into());
        self
    }

    #[inline(always)]
    fn real(&mut self, x: impl Into<Option<f64>>) -> &mut Self {
        let Column::Real(cells) = &mut self.next_column().column else { unreachable!("the schema says it is real") };
        // As in CSV, −0 becomes 0 and a number that is not finite leaves the cell empty.
        cells.push(x.into().filter(|x| x.is_finite()).map_or(f64::NAN, |x| x + 0.0));
        self
    }

    fn flag(&mut self, flag: Option<bool>) -> &mut Self {
        let Column::Flag(cells) = &mut self.next_column().column else { unreachable!("the schema says it is a flag") };
        cells.push(flag);
        self
    }

    #[inline(always)]
    fn name(&mut self, text: &str) -> &mut Self {
        if self.next_column().push_parsed(text).is_none() {
            self.reject(text);
        }
        self
    }

    fn shared_cells(&mut self, cells: &Text) -> &mut Self {
        if *cells == self.shared.0 {
            (0..self.shared.1).for_each(|_| self.next_column().repeat_last());
        } else {
            let first = self.next;
            cells.split().iter().for_each(|cell| self.stored_cell(cell));
            self.shared = (cells.clone(), self.next - first);
        }
        self
    }

    #[inline(always)]
    fn end_line(&mut self) {
        debug_assert_eq!(self.next, self.columns.len());
        (self.rows, self.next) = (self.rows + 1, 0);
    }

    fn finish(self) -> io::Result<Part> {
        self.into_frame().map(Part::Columns)
    }
}
