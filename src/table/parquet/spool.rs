//! A Parquet table that can be written a little at a time, and resumed after a crash.
//!
//! A Parquet file cannot be read until its footer is written, so the rows first go to a *spool*: a file of records that
//! only grows. A record is a line with a length, a small Parquet file of that length with one row group, and a line
//! end.
//!
//! - A *full* record has a fixed number of rows. It is encoded as soon as its rows are there, and is copied into the
//!   finished file as it is. The finished bytes therefore do not depend on how the rows arrived.
//! - A *short* record saves, at a checkpoint, the new rows that do not yet fill a row group. The next full record holds
//!   those rows again, and so supersedes all the short ones before it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::read::{read_group, schema_of};
use super::write::{encode, file_writer};
use crate::parallel;
use crate::table::builder::ColumnBuilder;
use crate::table::{Frame, Kind, Schema, Text};

/// The cells in a row group, which take 4 MiB in memory. Changing this changes the bytes of the tables.
const GROUP_CELLS: usize = if cfg!(test) { 24 } else { 1 << 19 };

/// What the writer of a spool keeps in memory. The caller owns the file, and appends the records that it is given.
pub(crate) struct Spool {
    /// Each column has the widest type of any row so far.
    schema: Schema,
    /// Frames with rows that are in no full record yet. The first `consumed` rows are in one, and the `saved` rows
    /// after those are in short records.
    pending: Vec<Frame>,
    consumed: usize,
    saved: usize,
}

impl Spool {
    /// Carries on from the spool at `path`, which may be empty.
    pub fn open(path: &Path, schema: &Schema) -> io::Result<Self> {
        let narrowest = schema.iter().map(|(name, kind)| (name.clone(), ColumnBuilder::new(*kind).column.kind()));
        let mut spool = Self { schema: narrowest.collect(), pending: Vec::new(), consumed: 0, saved: 0 };
        let mut short = Vec::new();
        for record in records(path)? {
            let record = record?;
            spool.widen_for(schema_of(&record.metadata).into_iter().map(|(_, kind)| kind));
            if record.rows() == spool.group_rows() { short.clear() } else { short.push(record) }
        }
        spool.pending = short.iter().map(Record::decode).collect::<io::Result<_>>()?;
        spool.saved = spool.pending_rows();
        Ok(spool)
    }

    fn group_rows(&self) -> usize {
        GROUP_CELLS / self.schema.len()
    }

    fn pending_rows(&self) -> usize {
        self.pending.iter().map(|frame| frame.rows).sum::<usize>() - self.consumed
    }

    fn widen_for(&mut self, kinds: impl Iterator<Item = Kind>) {
        for ((_, own), kind) in self.schema.iter_mut().zip(kinds) {
            *own = own.widened_for(kind);
        }
    }

    /// Some of the pending `rows`, as one frame.
    fn gather(&self, rows: Range<usize>) -> Frame {
        let (from, to, mut first) = (self.consumed + rows.start, self.consumed + rows.end, 0);
        let mut parts = Vec::new();
        for frame in &self.pending {
            let own = from.saturating_sub(first)..to.saturating_sub(first).min(frame.rows);
            parts.extend((!own.is_empty()).then_some((frame, own)));
            first += frame.rows;
        }
        Frame::concat(&self.schema, &parts)
    }

    /// Takes in more rows, and returns a record for each row group that they fill.
    pub fn push(&mut self, frames: Vec<Frame>) -> io::Result<Vec<Vec<u8>>> {
        for frame in frames.into_iter().filter(|frame| frame.rows > 0) {
            self.widen_for(frame.columns.iter().map(|(_, column)| column.kind()));
            self.pending.push(frame);
        }
        let (size, count) = (self.group_rows(), self.pending_rows() / self.group_rows());
        let records = parallel::try_map(0..count, |group| record_of(&self.gather(group * size..(group + 1) * size)))?;

        (self.consumed, self.saved) = (self.consumed + count * size, self.saved.saturating_sub(count * size));
        let mut finished = 0;
        while let Some(frame) = self.pending.get(finished).filter(|frame| frame.rows <= self.consumed) {
            (self.consumed, finished) = (self.consumed - frame.rows, finished + 1);
        }
        self.pending.drain(..finished);
        Ok(records)
    }

    /// Returns a short record of the rows that are in no record yet, if there are any.
    pub fn save(&mut self) -> io::Result<Option<Vec<u8>>> {
        let rows = self.saved..self.pending_rows();
        self.saved = rows.end;
        (!rows.is_empty()).then(|| record_of(&self.gather(rows))).transpose()
    }

    /// The row groups of the table so far: the full records at `path`, and then the pending rows.
    fn groups(&self, path: &Path) -> io::Result<impl Iterator<Item = io::Result<Record>>> {
        let is_short = |record: &io::Result<Record>| record.as_ref().is_ok_and(|own| own.rows() < self.group_rows());
        let last = (self.pending_rows() > 0).then(|| Record::encode(&self.gather(0..self.pending_rows())));
        Ok(records(path)?.filter(move |record| !is_short(record)).chain(last))
    }

    /// Writes the table so far as CSV. The spool is at `path`.
    pub fn write_csv(&self, path: &Path, mut out: impl Write) -> io::Result<()> {
        out.write_all(Text::header(&self.schema).0.as_bytes())?;
        self.groups(path)?.try_for_each(|group| out.write_all(Text::of_frame(&group?.decode()?).0.as_bytes()))
    }

    /// Writes the finished Parquet file. The spool is at `path`.
    pub fn write_parquet(&self, path: &Path, out: impl Write + Send) -> io::Result<()> {
        let mut file = file_writer(out, &self.schema)?;
        for record in self.groups(path)? {
            let mut record = record?;
            if schema_of(&record.metadata) != self.schema {
                // A column widened after this group was encoded.
                record = Record::encode(&Frame::concat(&self.schema, &[(&record.decode()?, 0..record.rows())]))?;
            }
            let mut group = file.next_row_group()?;
            for metadata in record.metadata.row_group(0).columns() {
                let chunk = ColumnCloseResult {
                    bytes_written: metadata.compressed_size() as u64,
                    rows_written: record.rows() as u64,
                    metadata: metadata.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&record.file, chunk)?;
            }
            group.close()?;
        }
        Ok(file.close().map(drop)?)
    }
}

/// The bytes that `frame` takes in a spool. They end a line, because checksums are taken over whole lines.
fn record_of(frame: &Frame) -> io::Result<Vec<u8>> {
    let file = encode(frame)?;
    Ok([format!("{}\n", file.len()).as_bytes(), &file, b"\n"].concat())
}

/// The Parquet file in a record.
struct Record {
    file: Bytes,
    metadata: ParquetMetaData,
}

impl Record {
    fn new(file: Vec<u8>) -> io::Result<Self> {
        let file = Bytes::from(file);
        Ok(Self { metadata: ParquetMetaDataReader::new().parse_and_finish(&file)?, file })
    }

    fn encode(frame: &Frame) -> io::Result<Self> {
        Self::new(encode(frame)?)
    }

    fn rows(&self) -> usize {
        self.metadata.file_metadata().num_rows() as usize
    }

    fn decode(&self) -> io::Result<Frame> {
        Ok(read_group(self.file.clone(), &self.metadata, 0, &schema_of(&self.metadata), &|_| true)?)
    }
}

fn records(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Record>> + use<>> {
    let mut spool = BufReader::new(File::open(path)?);
    let mut next = move || {
        let mut line = String::new();
        if spool.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        let mut file = vec![0; line.trim_end().parse().map_err(io::Error::other)?];
        spool.read_exact(&mut file).and_then(|()| spool.read_exact(&mut [0]))?;
        Record::new(file).map(Some)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::table::parquet::StoredFile;
    use crate::table::{FrameBuilder, Sink};
    use crate::testing::seeded;

    type Row = (String, Option<u64>, f64);

    /// The Parquet file of these batches of rows. After a batch, 1 asks for a checkpoint and 2 for a restart as well.
    fn written(batches: &[(Vec<Row>, u8)]) -> tempfile::NamedTempFile {
        let kinds = [("state", Kind::IntegerOrText), ("seed", Kind::Integer), ("q", Kind::Real)];
        let schema = kinds.map(|(name, kind)| (name.to_owned(), kind)).to_vec();
        let [mut file, out] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let mut spool = Spool::open(file.path(), &schema).unwrap();
        for (rows, then) in batches {
            let mut frame = FrameBuilder::new(&schema);
            rows.iter().for_each(|(state, seed, q)| frame.name(state).whole(*seed).real(*q).end_line());
            let mut records = spool.push(vec![frame.into_frame().unwrap()]).unwrap();
            records.extend((*then > 0).then(|| spool.save().unwrap()).flatten());
            file.write_all(&records.concat()).unwrap();
            if *then == 2 {
                spool = Spool::open(file.path(), &schema).unwrap();
            }
        }
        spool.write_parquet(file.path(), out.as_file()).unwrap();
        out
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn the_bytes_depend_only_on_the_rows(batches in prop::collection::vec((prop::collection::vec((
            prop_oneof![40 => "[1-9]?", 1 => "[a0=,]{1,2}"],
            prop::option::of(prop_oneof![40 => 0..9u64, 1 => Just(u64::MAX)]),
            any::<f64>(),
        ), 0..20), 0..3u8), 0..8)) {
            let rows: Vec<_> = batches.iter().flat_map(|batch| batch.0.clone()).collect();
            let (in_batches, at_once) = (written(&batches), written(&[(rows.clone(), 0)]));
            prop_assert!(std::fs::read(&in_batches).unwrap() == std::fs::read(at_once).unwrap());

            let (mut expected, mut csv) = (Text("state,seed,q\n".into()), Vec::new());
            rows.iter().for_each(|(state, seed, q)| Sink::whole(expected.name(state), *seed).real(*q).end_line());
            StoredFile::open(in_batches.path(), |_| true).unwrap().to_csv(&mut csv).unwrap();
            prop_assert_eq!(String::from_utf8(csv).unwrap(), expected.0);
        }
    }
}
