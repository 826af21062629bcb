//! Reading a stored table one row at a time, as merging, reusing and resuming do.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use csv::StringRecord;

use super::Batch;
use super::stats::RunColumns;
use super::stored::damaged;
use crate::error::{Error, Result};

/// The most runs that [`Records::next_batch`] gathers.
const BATCH_RUNS: u64 = 1 << 14;

/// A cursor in a table whose first column is `run`.
pub(super) struct Records {
    reader: csv::Reader<File>,
    path: PathBuf,
    pub header: StringRecord,
    /// The current row, which is empty at the end of the table, and where it starts in the file.
    pub record: StringRecord,
    pub position: csv::Position,
    run: Option<u64>,
}

impl Records {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path).map_err(|cause| damaged(path, cause))?, path.to_owned())
    }

    /// For a table at `path` that is not CSV. `convert` writes it as CSV to a temporary file.
    pub fn converted(path: &Path, convert: impl FnOnce(&File) -> io::Result<()>) -> Result<Self> {
        let mut csv = tempfile::tempfile().map_err(Error::writing(&std::env::temp_dir()))?;
        convert(&csv).and_then(|()| csv.rewind()).map_err(|cause| damaged(path, cause))?;
        Self::new(csv, path.to_owned())
    }

    fn new(file: File, path: PathBuf) -> Result<Self> {
        let mut reader = csv::Reader::from_reader(file);
        let header = reader.headers().map_err(|cause| damaged(&path, cause))?.clone();
        let mut records =
            Self { reader, path, header, record: StringRecord::new(), position: csv::Position::new(), run: None };
        records.advance().map(|()| records)
    }

    /// The run of the current row, or `None` at the end.
    pub fn run(&self) -> Option<u64> {
        self.run
    }

    pub fn damaged(&self) -> Error {
        damaged(&self.path, format_args!("line {} cannot be read", self.position.line()))
    }

    pub fn advance(&mut self) -> Result<()> {
        self.position = self.reader.position().clone();
        let has_more = self.reader.read_record(&mut self.record).map_err(|cause| damaged(&self.path, cause))?;
        self.run = has_more.then(|| self.record[0].parse().map_err(|_| self.damaged())).transpose()?;
        Ok(())
    }

    pub fn seek(&mut self, position: &csv::Position) -> Result<()> {
        if *position == self.position {
            return Ok(());
        }
        self.reader.seek(position.clone()).map_err(|cause| damaged(&self.path, io::Error::from(cause)))?;
        self.advance()
    }

    /// Reads what the summary needs of the next rows of a `runs` table. Returns `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let (columns, mut batch) = (RunColumns::new(&self.header), Batch::default());
        for _ in 0..BATCH_RUNS {
            if self.run.is_none() {
                break;
            }
            let stats = columns.stats(&self.record).ok_or_else(|| self.damaged())?;
            batch.push_run(columns.group_cells(&self.record), stats);
            self.advance()?;
        }
        Ok((batch.runs() > 0).then_some(batch))
    }
}
