//! CSV as people save it, for every file that a user gives. Errors continue the file's name.

use csv::{ReaderBuilder, StringRecord};
use sha2::{Digest, Sha256};

use super::numbers::Numbers;
use crate::model::costs::plain;

/// The header may come after this many title rows.
const MOST_TITLES: usize = 100;

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &bytes[..offset]).count()
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|cell| !cell.as_bytes().first().is_some_and(u8::is_ascii_graphic) && cell.trim().is_empty())
}

/// The rows under a header, or some of them.
#[derive(Clone)]
pub(super) struct Sheet<'a> {
    text: &'a str,
    rows: std::ops::Range<usize>,
    delimiter: u8,
    /// The header's, without case, spaces and underscores. A sheet with no header has empty ones.
    pub names: Vec<String>,
    /// The same as they were written.
    pub titles: Vec<String>,
}

impl<'a> Sheet<'a> {
    pub fn decode(bytes: &[u8]) -> Result<&str, String> {
        let line = |error: std::str::Utf8Error| line_at(bytes, error.valid_up_to());
        str::from_utf8(bytes)
            .map_err(|error| format!(", line {}: the text is not UTF-8; save it as UTF-8", line(error)))
    }

    /// Each way to take one of the first rows for the header.
    fn candidates(text: &'a str) -> impl Iterator<Item = Self> {
        b",;\t".iter().flat_map(move |&delimiter| {
            let mut reader = reader(text, delimiter);
            let next = move || {
                let record = reader.records().find(|record| !record.as_ref().is_ok_and(is_blank))?.ok()?;
                let rows = reader.position().byte() as usize..text.len();
                let titles: Vec<String> = record.iter().map(|title| title.trim().into()).collect();
                Some(Self { text, rows, delimiter, names: titles.iter().map(|title| plain(title)).collect(), titles })
            };
            std::iter::from_fn(next).take(MOST_TITLES + 1)
        })
    }

    /// Under the first row, with any delimiter, that has the columns of one of the `layouts`, and which that is.
    pub fn with_columns(text: &'a str, layouts: &[&[&str]]) -> Result<(Self, usize), String> {
        let mut nearest = (layouts[0].to_vec(), layouts[0]);
        for (index, &layout) in layouts.iter().enumerate() {
            for sheet in Self::candidates(text) {
                let missing: Vec<_> =
                    layout.iter().copied().filter(|&name| !sheet.names.iter().any(|n| n == name)).collect();
                if missing.is_empty() {
                    return Ok((sheet, index));
                } else if missing.len() < nearest.0.len() {
                    nearest = (missing, layout);
                }
            }
        }
        Err(format!(" has no column {}; its header needs {}", nearest.0.join(", "), nearest.1.join(", ")))
    }

    /// A sheet whose columns have no fixed names. The row above the first numbers is its header, unless it is all numbers.
    pub fn of_numbers(text: &'a str) -> Result<Self, String> {
        let last_line = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        let delimiter = b"\t;".iter().copied().find(|&mark| last_line.contains(char::from(mark))).unwrap_or(b',');
        let rows: Vec<_> = Self::candidates(text).filter(|sheet| sheet.delimiter == delimiter).collect();
        let is_number = |name: &String| Numbers::new(delimiter).read("", name).is_ok();
        let above_numbers = rows.iter().position(|row| row.names.iter().any(is_number)).map_or(0, |row| row.max(1) - 1);
        let mut sheet = rows.into_iter().nth(above_numbers).ok_or(" is empty")?;
        if sheet.names[..sheet.titled()].iter().all(is_number) {
            sheet.names.truncate(sheet.titled());
            sheet.rows.start = 0;
            sheet.names.fill(String::new());
            sheet.titles.fill(String::new());
        }
        Ok(sheet)
    }

    pub fn place(&self, column: &str) -> Result<Option<usize>, String> {
        let mut places = (0..self.names.len()).filter(|&place| self.names[place] == column);
        let first = places.next();
        places.next().map_or(Ok(first), |_| Err(format!(" has two columns {column}; keep one")))
    }

    pub fn numbers(&self) -> Numbers {
        Numbers::new(self.delimiter)
    }

    /// Refuses the sheet if its `numbers`, all read, leave open whether their mark is a decimal one.
    pub fn check_marks(&self, numbers: &Numbers) -> Result<(), String> {
        let Some((cell, cause)) = numbers.ambiguity() else { return Ok(()) };
        self.for_each(|cells| if cells.0.iter().any(|own| own.trim() == cell) { Err(cause.clone()) } else { Ok(()) })
    }

    /// Its columns, less the nameless ones with which a spreadsheet pads the header.
    pub fn titled(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(self.names.len(), |last| last + 1)
    }

    pub fn has_header(&self) -> bool {
        self.rows.start > 0
    }

    /// Whether the column is one that pandas, R or a database adds to tell the rows apart.
    pub fn is_index(&self, place: usize) -> bool {
        match &*self.names[place] {
            "" => place == 0 && self.has_header(),
            name => ["unnamed:0", "unnamed:0.1", "index", "id", "indexlevel0", "level0"].contains(&name),
        }
    }

    /// No fewer than its rows.
    pub fn lines(&self) -> usize {
        line_at(self.text[self.rows.clone()].as_bytes(), self.rows.len())
    }

    /// Where in the text the row that has these `cells` begins.
    pub fn offset_of(&self, cells: Cells) -> usize {
        // The reader's own count is off by the blank lines and the halves of CRLF that it passed to get here.
        let start = self.rows.start + cells.0.position().map_or(0, |position| position.byte() as usize);
        start + self.text.as_bytes()[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count()
    }

    /// The line that has this `offset`. It is counted from the start of the file, so it is dear.
    pub fn line_of(&self, offset: usize) -> usize {
        line_at(self.text.as_bytes(), offset)
    }

    /// Cuts the rows into parts of about `bytes` that can be read apart. A quoted cell can hold a line break, and
    /// decimal marks are compared from row to row, so sheets with either stay whole.
    pub fn parts(&self, bytes: usize) -> Vec<Self> {
        let (text, end) = (self.text.as_bytes(), self.rows.end);
        if self.delimiter != b',' || text[self.rows.clone()].contains(&b'"') {
            return vec![self.clone()];
        }
        let mut start = self.rows.start;
        let next = || {
            let length = text.get(start + bytes..).and_then(|rest| rest.iter().position(|&byte| byte == b'\n'));
            let cut = length.map_or(end, |length| start + bytes + length + 1);
            (start < end).then(|| Self { rows: std::mem::replace(&mut start, cut)..cut, ..self.clone() })
        };
        std::iter::from_fn(next).collect()
    }

    /// Passes each row that is not blank, and adds its line to an error.
    pub fn for_each(&self, mut take: impl FnMut(Cells) -> Result<(), String>) -> Result<(), String> {
        let (mut reader, mut record) = (reader(&self.text[self.rows.clone()], self.delimiter), StringRecord::new());
        let width = self.names.len();
        while reader.read_record(&mut record).map_err(|error| format!(": {error}"))? {
            let taken = if is_blank(&record) {
                Ok(())
            } else if record.len() > width && record.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
                Err(format!(
                    "there are more cells than the header's {width}; put a name that has a comma in quotes, and with \
                     decimal commas, separate by semicolons"
                ))
            } else {
                take(Cells(&record))
            };
            taken.map_err(|cause| format!(", line {}: {cause}", self.line_of(self.offset_of(Cells(&record)))))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cells<'a>(&'a StringRecord);

impl<'a> Cells<'a> {
    #[inline]
    pub fn get(self, place: usize) -> &'a str {
        let cell = self.0.get(place).unwrap_or("");
        let is_bare = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
        if is_bare(cell.as_bytes().first()) && is_bare(cell.as_bytes().last()) { cell } else { cell.trim() }
    }

    #[inline]
    pub fn filled(self, column: &str, place: usize) -> Result<&'a str, String> {
        Some(self.get(place)).filter(|cell| !cell.is_empty()).ok_or_else(|| format!("{column} is empty; fill it in"))
    }
}
