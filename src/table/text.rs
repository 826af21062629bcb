//! Writing CSV.

use std::borrow::Cow;

use super::{Column, Frame, Schema};

/// Appends the shortest text that reads back as `x`, or nothing if it is not finite.
pub(crate) fn push_number(text: &mut String, x: f64) {
    if x == 0.0 {
        // Zeros are common enough to deserve a shortcut, which also writes −0 as 0.
        text.push('0');
    } else if x.is_finite() {
        let mut buffer = zmij::Buffer::new();
        let digits = buffer.format_finite(x);
        text.push_str(digits.strip_suffix(".0").unwrap_or(digits));
    }
}

/// Whether `text` is a code such as `007`, which would lose its zeros if it were read as a number.
#[inline]
pub(crate) fn is_zero_padded(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// The name in a cell that [`Text::name`] wrote, without the `'` that may guard it.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').unwrap_or(cell)
}

/// Semicolons and tabs are quoted too. Some spreadsheets split at them, and the rest of a name could then be a formula.
#[inline]
fn needs_quotes(text: &str) -> bool {
    // With no early exit, the compiler looks at many bytes at once.
    text.bytes().fold(false, |needs, byte| needs | matches!(byte, b',' | b';' | b'\t' | b'"' | b'\n' | b'\r'))
}

/// CSV text, in which each cell is followed by a comma until its line ends.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Text(pub String);

impl Text {
    pub fn empty(&mut self) -> &mut Self {
        self.0.push(',');
        self
    }

    /// Appends a cell as it was read from another table, or one of the program's own words.
    pub fn cell(&mut self, text: &str) -> &mut Self {
        if needs_quotes(text) {
            self.0.extend(["\"", &text.replace('"', "\"\""), "\""]);
        } else {
            self.0.push_str(text);
        }
        self.empty()
    }

    /// Appends a user's text. A leading `'` keeps a spreadsheet from taking it for a formula.
    pub fn name(&mut self, text: &str) -> &mut Self {
        let is_guarded = text.starts_with(['=', '+', '-', '@', '\'']) && !text.parse::<f64>().is_ok_and(f64::is_finite);
        if is_guarded { self.cell(&format!("'{text}")) } else { self.cell(text) }
    }

    pub fn whole(&mut self, n: impl itoa::Integer) -> &mut Self {
        self.0.push_str(itoa::Buffer::new().format(n));
        self.empty()
    }

    pub fn real(&mut self, x: impl Into<Option<f64>>) -> &mut Self {
        push_number(&mut self.0, x.into().unwrap_or(f64::NAN));
        self.empty()
    }

    /// Appends some `columns` of a line that was read from another table.
    pub fn cells(&mut self, record: &csv::StringRecord, columns: std::ops::Range<usize>) -> &mut Self {
        let is_plain = !needs_quotes(record.as_slice());
        self.0.reserve(record.as_slice().len() + record.len());
        for cell in columns.map(|column| &record[column]) {
            if is_plain {
                self.0.push_str(cell);
                self.empty()
            } else {
                self.cell(cell)
            };
        }
        self
    }

    pub fn end_line(&mut self) {
        self.0.pop();
        self.0.push('\n');
    }

    pub fn line<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) {
        cells.into_iter().for_each(|cell| _ = self.cell(cell));
        self.end_line();
    }

    /// The cells of a line that has not been ended, without their quotes.
    pub fn split(&self) -> Vec<Cow<'_, str>> {
        // Building a CSV reader takes as long as solving a small model, so it is kept for quoted cells.
        if !self.0.contains('"') {
            return self.0.split_terminator(',').map(Cow::from).collect();
        }
        let line = &self.0.as_bytes()[..self.0.len() - 1];
        let mut reader = csv::ReaderBuilder::new().has_headers(false).buffer_capacity(256).from_reader(line);
        let record = reader.records().flatten().next().unwrap_or_default();
        record.iter().map(|cell| cell.to_owned().into()).collect()
    }

    /// The rows of `frame`, with no header. They are the same bytes that writing its cells as CSV would have given.
    pub fn of_frame(frame: &Frame) -> Self {
        let mut text = Self::default();
        for row in 0..frame.rows {
            for (_, column) in &frame.columns {
                match column {
                    Column::Real(cells) => text.real(cells[row]),
                    Column::Integer(cells) => match cells.get(row) {
                        Some(n) => text.whole(n),
                        None => text.empty(),
                    },
                    Column::Text(texts, codes) => text.name(&texts[codes[row] as usize]),
                    _ => text.cell(&column.text(row)),
                };
            }
            text.end_line();
        }
        text
    }

    /// The first line of a table with this `schema`.
    pub fn header(schema: &Schema) -> Self {
        let mut text = Self::default();
        text.line(schema.iter().map(|(name, _)| name.as_str()));
        text
    }
}
