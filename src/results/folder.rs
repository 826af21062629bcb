//! Writing a results folder. It is never touched unless it is empty or holds this very sweep, unfinished.
//!
//! Each table grows in a `.partial` file. At a checkpoint, the manifest records how many runs, and how many bytes of
//! each file, are safely on the disk, and resuming cuts off whatever a crash left beyond that. A table takes its own
//! name only when it is whole, and the manifest says `complete` only after that.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use strum::VariantArray;

use super::checksum::Checksum;
use super::manifest::MANIFEST;
use super::partial::{PartialTable, partial_name};
use super::stored::{INPUTS, weights_name};
use super::{Batch, Manifest, Summary, Table};
use crate::error::{Error, Result, refuse};
use crate::parallel;
use crate::spec::{Format, Inputs};
use crate::table::{Part, Schema, Text};

const LOCK: &str = ".risksweep.lock";
/// Waiting for the disk more often would slow the shortest runs down.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_millis(200);

fn partial(name: &str) -> String {
    format!("{name}.partial")
}

/// Writes a file so that it has its name only once all of it is on the disk, and returns its length.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> Result<u64> {
    let unfinished = partial(&path.to_string_lossy());
    let steps = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(&unfinished)?;
        let bytes = write(&file).and_then(|()| file.sync_data()).and_then(|()| file.metadata())?.len();
        drop(file);
        fs::rename(&unfinished, path).map(|()| bytes)
    };
    steps().map_err(Error::writing(path))
}

/// A folder that is being written. Its lock lasts as long as this does, and ends with the process.
pub(crate) struct Folder {
    path: PathBuf,
    pub manifest: Manifest,
    tables: Vec<PartialTable>,
    last_checkpoint: Instant,
    _lock: File,
}

impl Folder {
    /// The manifest in `path`, if that holds some or all of the sweep that is `wanted`. A folder that holds anything
    /// else is refused.
    pub fn inspect(path: &Path, wanted: &Manifest) -> Result<Option<Manifest>> {
        let refused = |why: String| Error::Input(format!("--out {}: {why}; choose another folder", path.display()));
        let entries = match fs::read_dir(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            entries => entries.map_err(|cause| refused(cause.to_string()))?,
        };
        let mut names: Vec<_> =
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        if !names.iter().any(|name| name == MANIFEST) {
            return match names.iter().find(|&name| name != LOCK && *name != partial(MANIFEST)) {
                Some(name) => Err(refused(format!("it holds other files, such as {name}"))),
                None => Ok(None),
            };
        }
        let stored = Manifest::read(path).map_err(refused)?;
        if let Some(difference) = wanted.difference(&stored, &[]) {
            let (path, why) = (path.display(), format!("it holds a different sweep: {difference}"));
            refuse!("--out {path}: {why}; delete it, or choose another folder, where --reuse {path} saves work");
        }
        let obstacle = if stored.complete {
            stored.check(path, Table::VARIANTS).err()
        } else {
            wanted.other_numbers(&stored).filter(|_| stored.done > 0)
        };
        obstacle.map_or(Ok(Some(stored)), |obstacle| Err(refused(format!("it holds this sweep, but {obstacle}"))))
    }

    /// Takes the folder for a sweep with these `tables`, and starts them afresh. Returns `None` if it already holds all
    /// of the sweep.
    pub fn claim(path: &Path, manifest: Manifest, tables: Vec<(Table, Schema)>) -> Result<Option<Self>> {
        Self::open(path, manifest, tables, false)
    }

    /// Does the same, but keeps the runs up to the last checkpoint, and passes them to `summary`.
    pub fn resume(
        path: &Path,
        manifest: Manifest,
        tables: Vec<(Table, Schema)>,
        summary: &mut Summary,
    ) -> Result<Option<Self>> {
        let Some(mut folder) = Self::open(path, manifest, tables, true)? else { return Ok(None) };
        if folder.manifest.done > 0 {
            let mut runs = folder.table(Table::Runs).records()?;
            while let Some(batch) = runs.next_batch()? {
                folder.append_batches(summary.add(&[batch])?)?;
            }
        }
        Ok(Some(folder))
    }

    fn open(path: &Path, mut manifest: Manifest, tables: Vec<(Table, Schema)>, resumes: bool) -> Result<Option<Self>> {
        let is_complete = |stored: &Option<Manifest>| stored.as_ref().is_some_and(|stored| stored.complete);
        if is_complete(&Self::inspect(path, &manifest)?) && !path.join(LOCK).exists() {
            return Ok(None);
        }
        let unusable = |cause| Error::Input(format!("--out {}: cannot write there: {cause}", path.display()));
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = File::options().create(true).truncate(false).write(true).open(path.join(LOCK)).map_err(unusable)?;
        // Some cluster file systems have no locks at all, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            refuse!(
                "--out {}: another risksweep is running in it; wait for it, or choose another folder",
                path.display()
            );
        }
        // Another process may have come and gone since the first look.
        let (stored, format) = (Self::inspect(path, &manifest)?, manifest.table_format());
        if is_complete(&stored) {
            return remove_leftovers(path).map(|()| None);
        }
        for &(table, _) in tables.iter().filter(|_| stored.is_some() && format == Format::Csv) {
            let partial = path.join(partial_name(table, format));
            if !partial.exists() {
                // The sweep may have been stopped while the tables were taking their names.
                _ = fs::rename(path.join(table.file_name(format)), partial);
            }
        }
        let is_intact = |stored: &Manifest| {
            let is_as_recorded = |name: String| {
                let recorded = stored.tables.get(&name).zip(stored.checksums.get(&name));
                recorded.is_some_and(|(&bytes, checksum)| {
                    Checksum::of_start(&path.join(&name), bytes).is_ok_and(|(found, _)| found == *checksum)
                })
            };
            tables.iter().all(|&(table, _)| table == Table::Summary || is_as_recorded(partial_name(table, format)))
        };
        if let Some(stored) = stored.filter(|stored| resumes && is_intact(stored)) {
            (manifest.done, manifest.seconds) = (stored.done, stored.seconds);
            if stored.done > 0 {
                manifest.credit(&stored.backend, &stored.device);
            }
            (manifest.tables, manifest.checksums) = (stored.tables, stored.checksums);
        }

        let mut folder =
            Self { path: path.to_owned(), manifest, tables: Vec::new(), last_checkpoint: Instant::now(), _lock: lock };
        folder.write_manifest()?;
        for table in tables {
            let kept = folder.manifest.forget(&partial_name(table.0, format)).unwrap_or_default();
            folder.tables.push(PartialTable::open(path, table, format, kept)?);
        }
        Ok(Some(folder))
    }

    /// Writes a folder whose `tables` are all at hand as CSV with a header, unless it already holds them.
    pub fn write_at_once(path: &Path, manifest: Manifest, provided: &Inputs, tables: &[(Table, Text)]) -> Result<()> {
        let split = tables.iter().map(|(table, text)| (*table, text.0.split_once('\n').unwrap_or_default()));
        let schemas = split.clone().map(|(table, (header, _))| (table, table.schema(header.split(','))));
        let Some(mut folder) = Self::claim(path, manifest, schemas.collect())? else { return Ok(()) };
        for (table, (_, rows)) in split {
            folder.append(table, vec![Part::Csv(Text(rows.into()))])?;
        }
        folder.keep_inputs(provided).and_then(|()| folder.finish())
    }

    /// Keeps a copy of each input that was `provided` in memory.
    pub fn keep_inputs(&self, provided: &Inputs) -> Result<()> {
        let mut kept = self.manifest.inputs.iter().filter_map(|(name, hash)| Some((hash, provided.provided(name)?)));
        kept.try_for_each(|(hash, bytes)| self.keep_input(hash, &bytes))
    }

    /// Keeps a copy of an input that was handed over in memory, since it exists nowhere else.
    pub fn keep_input(&self, sha256: &str, bytes: &[u8]) -> Result<()> {
        write_whole(&self.path.join(INPUTS).join(sha256), |mut file| file.write_all(bytes)).map(drop)
    }

    /// Writes the safetensors file of each of these runs.
    pub(super) fn keep_weights(&self, weights: &[(u64, Vec<u8>)]) -> Result<()> {
        parallel::try_map(weights, |(run, bytes)| {
            write_whole(&self.path.join(weights_name(*run)), |mut file| file.write_all(bytes)).map(drop)
        })
        .map(drop)
    }

    fn table(&mut self, table: Table) -> &mut PartialTable {
        self.tables.iter_mut().find(|own| own.table == table).expect("the folder was opened with this table")
    }

    /// Appends rows to one table, without counting any run as done.
    pub(super) fn append(&mut self, table: Table, parts: Vec<Part>) -> Result<()> {
        self.table(table).append(parts)
    }

    fn append_batches(&mut self, batches: Vec<Batch>) -> Result<()> {
        let (mut by_table, mut weights): (Vec<_>, _) = (self.tables.iter().map(|_| Vec::new()).collect(), Vec::new());
        for batch in batches {
            for (table, part) in batch.parts {
                by_table[self.tables.iter().position(|own| own.table == table).expect("it has this table")].push(part);
            }
            weights.extend(batch.weights);
        }
        parallel::try_map(self.tables.iter_mut().zip(by_table), |(table, parts)| table.append(parts))?;
        self.keep_weights(&weights)
    }

    /// Adds the next runs, and makes a checkpoint if one is due.
    pub fn add(&mut self, batches: Vec<Batch>) -> Result<()> {
        let runs: u64 = batches.iter().map(Batch::runs).sum();
        self.append_batches(batches)?;
        self.manifest.done += runs;
        let is_due = self.last_checkpoint.elapsed() >= BETWEEN_CHECKPOINTS && self.manifest.done < self.manifest.runs;
        if is_due { self.checkpoint() } else { Ok(()) }
    }

    /// Makes the runs so far safe from a crash. The summary is left out, because resuming makes it again from the runs.
    pub fn checkpoint(&mut self) -> Result<()> {
        let format = self.manifest.table_format();
        for partial in self.tables.iter_mut().filter(|own| own.table != Table::Summary) {
            let (bytes, checksum) = partial.sync()?;
            self.manifest.record(partial_name(partial.table, format), bytes, checksum);
        }
        self.count_time();
        self.write_manifest()
    }

    fn count_time(&mut self) {
        self.manifest.seconds += std::mem::replace(&mut self.last_checkpoint, Instant::now()).elapsed().as_secs_f64();
    }

    /// Gives the tables their names, and marks the folder as complete.
    pub fn finish(mut self) -> Result<()> {
        let format = self.manifest.table_format();
        self.manifest.done = self.manifest.runs;
        if format == Format::Parquet {
            // Copying the spools takes time and disk space, and a failure there should lose no run.
            self.checkpoint()?;
        }
        // `runs` comes last, for whoever waits for it to appear.
        for partial in std::mem::take(&mut self.tables).into_iter().rev() {
            let table = partial.table;
            let (bytes, checksum) = partial.finish()?;
            self.manifest.forget(&partial_name(table, format));
            self.manifest.record(table.file_name(format), bytes, checksum);
        }
        self.count_time();
        self.manifest.complete = true;
        self.write_manifest()?;
        remove_leftovers(&self.path)
    }

    fn write_manifest(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.manifest).expect("a manifest is plain data") + "\n";
        write_whole(&self.path.join(MANIFEST), |mut file| file.write_all(text.as_bytes())).map(drop)
    }
}

/// Removes what a complete folder no longer needs.
fn remove_leftovers(folder: &Path) -> Result<()> {
    let partials =
        Table::VARIANTS.iter().flat_map(|&table| [Format::Csv, Format::Parquet].map(|own| partial_name(table, own)));
    let leftovers = partials.chain([LOCK.into()]).map(|name| folder.join(name));
    leftovers.filter(|path| path.exists()).try_for_each(|path| fs::remove_file(&path).map_err(Error::writing(&path)))
}
