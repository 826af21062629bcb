//! A table of a results folder while it is being written.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Table;
use super::checksum::Checksum;
use super::folder::write_whole;
use super::records::Records;
use crate::error::{Error, Result};
use crate::parallel;
use crate::spec::Format;
use crate::table::parquet::Spool;
use crate::table::{Part, Schema, Text};

/// The name of the file in which `table` grows.
pub(super) fn partial_name(table: Table, format: Format) -> String {
    format!("{}.{}.partial", <&str>::from(table), if format == Format::Csv { "csv" } else { "spool" })
}

/// A file that is only appended to, so that a length and a checksum identify a state that it can be cut back to. It
/// holds the CSV table itself, or the [`Spool`] of a Parquet table.
pub(super) struct PartialTable {
    pub table: Table,
    schema: Schema,
    path: PathBuf,
    /// The path that the finished table will have. Errors name this one.
    destination: PathBuf,
    file: BufWriter<File>,
    checksum: Checksum,
    spool: Option<Spool>,
}

impl PartialTable {
    /// Opens or creates the file, and keeps only its first `kept` bytes, which have that `checksum`.
    pub fn open(
        folder: &Path,
        (table, schema): (Table, Schema),
        format: Format,
        (kept, checksum): (u64, Checksum),
    ) -> Result<Self> {
        let (path, destination) = (folder.join(partial_name(table, format)), folder.join(table.file_name(format)));
        let open = || {
            let mut file = File::options().create(true).truncate(false).write(true).open(&path)?;
            file.set_len(kept)?;
            file.seek(SeekFrom::End(0))?;
            let spool = (format == Format::Parquet).then(|| Spool::open(&path, &schema)).transpose()?;
            let file = BufWriter::with_capacity(1 << 18, file);
            let mut own = Self { table, schema, path: path.clone(), destination, file, checksum, spool };
            if kept == 0 && format == Format::Csv {
                own.write(Text::header(&own.schema).0.as_bytes())?;
            }
            own.file.flush().map(|()| own)
        };
        open().map_err(Error::writing(&path))
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        self.checksum.add(lines);
        self.file.write_all(lines)
    }

    pub fn append(&mut self, parts: Vec<Part>) -> Result<()> {
        let written = match &mut self.spool {
            None => {
                let texts: Vec<_> = parallel::map(parts, Part::into_text);
                texts.iter().try_for_each(|text| self.write(text.0.as_bytes()))
            }
            Some(spool) => {
                let frames = parallel::try_map(parts, |part| part.into_frame(&self.schema));
                let records = frames.and_then(|frames| spool.push(frames));
                records.and_then(|records| records.iter().try_for_each(|record| self.write(record)))
            }
        };
        written.map_err(Error::writing(&self.destination))
    }

    /// Waits until all the rows so far are on the disk, and returns the file's length and checksum.
    pub fn sync(&mut self) -> Result<(u64, Checksum)> {
        let mut sync = || {
            if let Some(record) = self.spool.as_mut().map(Spool::save).transpose()?.flatten() {
                self.write(&record)?;
            }
            self.file.flush()?;
            self.file.get_ref().sync_data()?;
            Ok((self.file.get_ref().metadata()?.len(), self.checksum))
        };
        sync().map_err(Error::writing(&self.destination))
    }

    /// The rows that it held when it was opened.
    pub fn records(&self) -> Result<Records> {
        match &self.spool {
            None => Records::open(&self.path),
            Some(spool) => Records::converted(&self.path, |csv| spool.write_csv(&self.path, csv)),
        }
    }

    /// Gives the table its own name, and returns its length and checksum. A spool is left in place, so that the sweep
    /// can still be resumed until the manifest says that it is complete.
    pub fn finish(mut self) -> Result<(u64, Checksum)> {
        if self.spool.is_none() {
            self.sync()?;
        }
        self.file.flush().map_err(Error::writing(&self.destination))?;
        let Self { path, destination, file, checksum, spool, .. } = self;
        drop(file);
        let finished = match spool {
            None => fs::rename(&path, &destination).and_then(|()| Ok((fs::metadata(&destination)?.len(), checksum))),
            Some(spool) => {
                let bytes = write_whole(&destination, |out| spool.write_parquet(&path, out))?;
                Checksum::of(&destination).map(|(checksum, _)| (bytes, checksum))
            }
        };
        finished.map_err(Error::writing(&destination))
    }
}
