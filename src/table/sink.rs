//! One interface for writing rows, so that a table is described once for both CSV and typed columns.

use std::io;

use super::read::read_rows;
use super::{Frame, Schema, Text};

/// The form in which new rows are held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Storage {
    #[default]
    Csv,
    Columns,
}

/// Takes the cells of each row from left to right. `None` is an empty cell.
pub(crate) trait Sink: Send + Sized {
    fn new(schema: &Schema) -> Self;
    /// Makes room for so many more `rows`, each of which takes about `csv_bytes` as text.
    fn reserve(&mut self, rows: usize, csv_bytes: usize);
    fn whole(&mut self, n: impl Into<Option<u64>>) -> &mut Self;
    /// A number that is not finite leaves the cell empty.
    fn real(&mut self, x: impl Into<Option<f64>>) -> &mut Self;
    fn flag(&mut self, flag: Option<bool>) -> &mut Self;
    /// Appends a word or a user's name. In a column that allows it, a name such as `7` is stored as a number.
    fn name(&mut self, text: &str) -> &mut Self;
    /// Appends several cells that many rows have in common, and that were therefore formatted once.
    fn shared_cells(&mut self, cells: &Text) -> &mut Self;
    fn end_line(&mut self);
    /// Fails if some cell did not fit the type of its column.
    fn finish(self) -> io::Result<Part>;
}

impl Sink for Text {
    fn new(_: &Schema) -> Self {
        Self::default()
    }

    fn reserve(&mut self, rows: usize, csv_bytes: usize) {
        self.0.reserve(rows * csv_bytes);
    }

    #[inline(always)]
    fn whole(&mut self, n: impl Into<Option<u64>>) -> &mut Self {
        match n.into() {
            Some(n) => Text::whole(self, n),
            None => self.empty(),
        }
    }

    #[inline(always)]
    fn real(&mut self, x: impl Into<Option<f64>>) -> &mut Self {
        Text::real(self, x)
    }

    fn flag(&mut self, flag: Option<bool>) -> &mut Self {
        self.0.push_str(flag.map_or("", |flag| if flag { "true" } else { "false" }));
        self.empty()
    }

    fn name(&mut self, text: &str) -> &mut Self {
        Text::name(self, text)
    }

    fn shared_cells(&mut self, cells: &Text) -> &mut Self {
        self.0.push_str(&cells.0);
        self
    }

    #[inline(always)]
    fn end_line(&mut self) {
        Text::end_line(self);
    }

    fn finish(self) -> io::Result<Part> {
        Ok(Part::Csv(self))
    }
}

/// Consecutive rows of a table. New rows are made in the form that their destination needs. Rows that are copied from
/// elsewhere may have to be converted.
pub(crate) enum Part {
    Csv(Text),
    Columns(Frame),
}

impl Part {
    pub fn into_text(self) -> Text {
        match self {
            Self::Csv(text) => text,
            Self::Columns(frame) => Text::of_frame(&frame),
        }
    }

    pub fn into_frame(self, schema: &Schema) -> io::Result<Frame> {
        match self {
            Self::Csv(text) => read_rows(&mut text.0.as_bytes(), schema, &|_| true),
            Self::Columns(frame) => Ok(frame),
        }
    }
}
