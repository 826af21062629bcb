//! Reading a CSV table into typed columns, in parts that all threads share.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use csv::{ReaderBuilder, StringRecord};
use rayon::prelude::*;

use super::growing::{Growing, Known, parts_at_once};
use super::{Column, Frame, Kind, is_zero_padded, unguarded};

/// The parts that a whole frame is put together from stay in cache.
const PART_BYTES: u64 = if cfg!(test) { 16 } else { 1 << 18 };

/// A CSV table with a type for each column.
pub(crate) struct Typed<R> {
    csv: BufReader<R>,
    pub columns: Vec<(String, Kind)>,
}

/// Why a part could not be read, and the column and the type that would mend that.
struct Misfit(io::Error, Option<(usize, Kind)>);

impl From<io::Error> for Misfit {
    fn from(cause: io::Error) -> Self {
        Self(cause, None)
    }
}

impl<R: Read + Seek> Typed<R> {
    /// Has `work` read the table. A column starts as the narrowest type of its `kind`, and if a cell does not fit
    /// that, it widens and `work` starts again. That nearly always happens in the first rows, or never.
    pub fn reading<T>(
        csv: R,
        kind: impl Fn(&str) -> Kind,
        mut work: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut table = Self { csv: BufReader::new(csv), columns: Vec::new() };
        let header = table.lines(0)?;
        let mut names = csv::Reader::from_reader(&header[..]);
        table.columns = names.headers()?.iter().map(|name| (name.to_owned(), kind(name))).collect();
        loop {
            let before = table.columns.clone();
            match work(&mut table) {
                Err(_) if table.columns != before => table.csv.seek(SeekFrom::Start(header.len() as u64))?,
                done => return done,
            };
        }
    }

    /// The whole table, but for the rows that `keep` does not take.
    pub fn frame(
        csv: R,
        kind: impl Fn(&str) -> Kind,
        keep: impl Fn(&StringRecord) -> bool + Sync,
    ) -> io::Result<Frame> {
        Self::reading(csv, kind, |table| {
            let mut whole = Growing::new(&table.columns);
            table.in_parts(PART_BYTES, &keep, Ok, |part| {
                whole.append(part);
                Ok(())
            })?;
            Ok(whole.frame)
        })
    }

    /// Reads the rows that `keep` takes, about so many `bytes` at a time, has any thread `prepare` each part, and
    /// passes the results in order. The parts do not depend on the threads.
    pub fn in_parts<T: Send>(
        &mut self,
        bytes: u64,
        keep: impl Fn(&StringRecord) -> bool + Sync,
        prepare: impl Fn(Frame) -> io::Result<T> + Sync,
        mut take: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            let mut parts = (0..parts_at_once()).map(|_| self.lines(bytes)).collect::<io::Result<Vec<_>>>()?;
            parts.retain(|part| !part.is_empty());
            if parts.is_empty() {
                return Ok(());
            }
            let columns = &self.columns;
            let read = |part: Vec<u8>| Ok(prepare(parse(&part, columns, &keep)?)?);
            for part in parts.into_par_iter().map(read).collect::<Vec<_>>() {
                take(part.map_err(|Misfit(cause, wider)| {
                    wider.into_iter().for_each(|(place, kind)| self.columns[place].1 = kind);
                    cause
                })?)?;
            }
        }
    }

    /// So many `bytes`, and on to the end of a row. A line break between quotes is none.
    fn lines(&mut self, bytes: u64) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        if !self.csv.fill_buf()?.is_empty() {
            lines.reserve(bytes as usize + 1024);
        }
        self.csv.by_ref().take(bytes).read_to_end(&mut lines)?;
        let (mut quotes, mut counted) = (0, 0);
        while self.csv.read_until(b'\n', &mut lines)? > 0 {
            quotes += memchr::memchr_iter(b'"', &lines[std::mem::replace(&mut counted, lines.len())..]).count();
            if quotes % 2 == 0 {
                break;
            }
        }
        Ok(lines)
    }
}

fn parse(part: &[u8], columns: &[(String, Kind)], keep: impl Fn(&StringRecord) -> bool) -> Result<Frame, Misfit> {
    let places: Vec<_> = (0..columns.len()).filter(|&place| columns[place].1 != Kind::Unwanted).collect();
    let (mut reader, mut record) =
        (ReaderBuilder::new().has_headers(false).flexible(true).from_reader(part), StringRecord::new());
    let Growing { mut frame, mut known } = Growing::new(columns);
    // The reader's own messages count lines from the start of the part.
    while reader.read_record(&mut record).map_err(|_| io::Error::other("its text is not UTF-8"))? {
        if record.len() != columns.len() {
            let (first, count) = (&record[0], columns.len());
            return Err(
                io::Error::other(format!("a row that starts with '{first}' does not have {count} cells")).into()
            );
        } else if !keep(&record) {
            continue;
        }
        for (((name, column), known), &place) in frame.columns.iter_mut().zip(&mut known).zip(&places) {
            let (cell, kind) = (&record[place], columns[place].1);
            let is_code = kind == Kind::IntegerOrText && is_zero_padded(cell);
            if is_code || column.push(cell, known).is_none() {
                let wider = match kind {
                    Kind::Integer if cell.parse::<u64>().is_ok() => Kind::Unsigned,
                    Kind::IntegerOrText | Kind::RealOrText => Kind::Text,
                    kind => kind,
                };
                return Err(Misfit(
                    io::Error::other(format!("its column {name} holds '{cell}'")),
                    Some((place, wider)),
                ));
            }
        }
        frame.rows += 1;
    }
    Ok(frame)
}

impl Column {
    /// `None` if the cell is not of its type.
    #[inline(always)]
    fn push(&mut self, cell: &str, known: &mut Known) -> Option<()> {
        #[inline(always)]
        fn parsed<T: std::str::FromStr>(cell: &str) -> Option<Option<T>> {
            if cell.is_empty() { Some(None) } else { cell.parse().ok().map(Some) }
        }
        match self {
            Self::Real(cells) => cells.push(parsed(cell)?.unwrap_or(f64::NAN)),
            Self::Integer(cells) => cells.push(parsed(cell)?),
            Self::Unsigned(cells) => cells.push(parsed(cell)?),
            Self::Flag(cells) => cells.push(parsed(cell)?),
            Self::Text(texts, places) => places.push(known.place_of(unguarded(cell), texts)),
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::table::Text;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn what_was_written_comes_back_however_it_is_cut(rows in prop::collection::vec(("[a0-2\",\n='é]{0,6}", any::<u64>()), 0..60)) {
            let mut text = Text("run,name,seed\n".into());
            (0..).zip(&rows).for_each(|(run, (name, seed))| text.whole(run).name(name).whole(*seed).end_line());
            let kind = |name: &str| if name == "name" { Kind::IntegerOrText } else { Kind::Integer };
            let frame = Typed::frame(io::Cursor::new(text.0), kind, |_| true).unwrap();
            let cells = |name| (0..frame.rows).map(|row| frame.column(name).unwrap().text(row)).collect::<Vec<_>>();
            prop_assert_eq!(cells("name"), rows.iter().map(|row| row.0.clone()).collect::<Vec<_>>());
            prop_assert_eq!(cells("seed"), rows.iter().map(|row| row.1.to_string()).collect::<Vec<_>>());
        }
    }
}
