//! Reading CSV into typed columns, in parts that the threads share out.

use std::io::{self, BufRead, BufReader, Read};

use csv::{ReaderBuilder, StringRecord};

use super::{Frame, FrameBuilder, Kind, Schema, Sink, parts_at_once};
use crate::parallel;

/// A part of this size stays in cache while it is parsed.
const PART_BYTES: u64 = if cfg!(test) { 16 } else { 1 << 18 };

/// Reads the rows that `keep` accepts. `kind` gives the type of a column from its name in the header.
pub(crate) fn read_csv(
    csv: impl Read,
    kind: impl Fn(&str) -> Kind,
    keep: impl Fn(&StringRecord) -> bool + Sync,
) -> io::Result<Frame> {
    let mut csv = BufReader::new(csv);
    let header = next_part(&mut csv, 0)?;
    let mut names = csv::Reader::from_reader(&header[..]);
    let schema = names.headers()?.iter().map(|name| (name.to_owned(), kind(name))).collect();
    read_rows(&mut csv, &schema, &keep)
}

/// Reads CSV that has no header.
pub(super) fn read_rows(
    csv: &mut dyn BufRead,
    schema: &Schema,
    keep: &(dyn Fn(&StringRecord) -> bool + Sync),
) -> io::Result<Frame> {
    let mut table = FrameBuilder::new(schema);
    while !csv.fill_buf()?.is_empty() {
        let mut parts = (0..parts_at_once()).map(|_| next_part(csv, PART_BYTES)).collect::<io::Result<Vec<_>>>()?;
        parts.retain(|part| !part.is_empty());
        for frame in parallel::map(parts, |part| parse(&part, schema, keep)) {
            table.append(frame?);
        }
    }
    table.into_frame()
}

/// Reads so many `bytes`, and then on to the end of a row. A line break between quotes does not end a row.
fn next_part(csv: &mut dyn BufRead, bytes: u64) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    if !csv.fill_buf()?.is_empty() {
        part.reserve(bytes as usize + 1024);
    }
    csv.take(bytes).read_to_end(&mut part)?;
    let (mut quotes, mut counted) = (0, 0);
    while csv.read_until(b'\n', &mut part)? > 0 {
        quotes += memchr::memchr_iter(b'"', &part[std::mem::replace(&mut counted, part.len())..]).count();
        if quotes % 2 == 0 {
            break;
        }
    }
    Ok(part)
}

fn parse(part: &[u8], schema: &Schema, keep: impl Fn(&StringRecord) -> bool) -> io::Result<Frame> {
    let wanted: Vec<_> = (0..schema.len()).filter(|&column| schema[column].1 != Kind::Skipped).collect();
    let mut reader = ReaderBuilder::new().has_headers(false).flexible(true).from_reader(part);
    let (mut frame, mut record) = (FrameBuilder::new(schema), StringRecord::new());
    // The reader's own message would mislead, because it counts lines from the start of the part.
    while reader.read_record(&mut record).map_err(|_| io::Error::other("its text is not UTF-8"))? {
        if record.len() != schema.len() {
            let (first, count) = (&record[0], schema.len());
            return Err(io::Error::other(format!("a row that starts with '{first}' does not have {count} cells")));
        } else if keep(&record) {
            wanted.iter().for_each(|&column| frame.stored_cell(&record[column]));
            frame.end_line();
        }
    }
    frame.into_frame()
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
            let frame = read_csv(text.0.as_bytes(), kind, |_| true).unwrap();
            let cells = |name| (0..frame.rows).map(|row| frame.column(name).unwrap().text(row)).collect::<Vec<_>>();
            prop_assert_eq!(cells("name"), rows.iter().map(|row| row.0.clone()).collect::<Vec<_>>());
            prop_assert_eq!(cells("seed"), rows.iter().map(|row| row.1.to_string()).collect::<Vec<_>>());
        }
    }
}
