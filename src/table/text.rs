//! Writing CSV.

/// Appends the shortest text that reads back as `x`, or nothing if it is not finite.
pub(crate) fn push_number(text: &mut String, x: f64) {
    if x == 0.0 {
        // Tables are full of these, and −0 is written so too.
        text.push('0');
    } else if x.is_finite() {
        let mut buffer = zmij::Buffer::new();
        let digits = buffer.format_finite(x);
        text.push_str(digits.strip_suffix(".0").unwrap_or(digits));
    }
}

/// A code such as `007`, which would lose its zeros as a number.
#[inline]
pub(crate) fn is_zero_padded(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// The name in a cell that [`Text::name`] wrote.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').unwrap_or(cell)
}

/// Some spreadsheets split at semicolons and tabs too, which would bare a formula in mid-name.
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

    /// A cell as it was read from another table, or a word of the program's own.
    pub fn cell(&mut self, text: &str) -> &mut Self {
        if needs_quotes(text) {
            self.0.extend(["\"", &text.replace('"', "\"\""), "\""]);
        } else {
            self.0.push_str(text);
        }
        self.empty()
    }

    /// A user's text. A leading `'` keeps a spreadsheet from taking it for a formula.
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

    /// Some `places` of a line that was read from another table.
    pub fn cells(&mut self, record: &csv::StringRecord, places: std::ops::Range<usize>) -> &mut Self {
        let is_plain = !needs_quotes(record.as_slice());
        self.0.reserve(record.as_slice().len() + record.len());
        for cell in places.map(|place| &record[place]) {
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
}
