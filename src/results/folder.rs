//! Writing a results folder. It is never touched unless it is empty or holds this very sweep, unfinished.
//!
//! Tables grow as CSV under a `.partial` name. The manifest says how many runs, and how many bytes of each table, are
//! safely on the disk, so whatever a crash leaves beyond that is cut off. A table takes its own name only when it is
//! whole, and the manifest says `complete` only after that.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use strum::VariantArray;

use super::checksum::Checksum;
use super::manifest::MANIFEST;
use super::stored::{INPUTS, Records, weights_name};
use super::{Lines, Manifest, Summary, Table};
use crate::error::{Error, Result, refuse};
use crate::spec::{Format, Inputs};
use crate::table::{Text, Typed, parquet};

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

/// A table that is being written.
struct Appender {
    file: BufWriter<File>,
    checksum: Checksum,
}

impl Appender {
    fn append(&mut self, lines: &Text) -> io::Result<()> {
        self.checksum.add(lines.0.as_bytes());
        self.file.write_all(lines.0.as_bytes())
    }
}

/// A folder that is being written. Its lock lasts as long as this does, and ends with the process.
pub(crate) struct Folder {
    path: PathBuf,
    pub manifest: Manifest,
    tables: Vec<(Table, Appender)>,
    /// When the manifest last caught up with the tables.
    checked: Instant,
    _lock: File,
}

impl Folder {
    /// The manifest of as much of `wanted` as `path` holds. It is refused if it holds anything else.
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

    /// Takes the folder for a sweep with these tables and their headers, or returns `None` if it already holds all of
    /// it. With a `summary` to take them in, the runs that it holds are kept.
    pub fn claim(
        path: &Path,
        mut manifest: Manifest,
        headers: Vec<(Table, Text)>,
        summary: Option<&mut Summary>,
    ) -> Result<Option<Self>> {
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
        let stored = Self::inspect(path, &manifest)?;
        let growing = |table: Table| path.join(partial(&table.file_name(Format::Csv)));
        if is_complete(&stored) {
            return tidy(path, headers.iter().map(|&(table, _)| table)).map(|()| None);
        }
        for &(table, _) in headers.iter().filter(|(table, _)| stored.is_some() && !growing(*table).exists()) {
            // It was stopped while the tables were taking their names.
            _ = fs::rename(path.join(table.file_name(Format::Csv)), growing(table));
        }
        let is_intact = |stored: &Manifest| {
            stored.tables.iter().all(|(name, &bytes)| {
                Checksum::of_start(&path.join(name), bytes)
                    .is_ok_and(|(found, _)| stored.checksums.get(name) == Some(&found))
            })
        };
        if let Some(stored) = stored.filter(|stored| summary.is_some() && is_intact(stored)) {
            (manifest.done, manifest.seconds, manifest.tables) = (stored.done, stored.seconds, stored.tables);
            manifest.checksums = stored.checksums;
        }

        let mut folder =
            Self { path: path.to_owned(), manifest, tables: Vec::new(), checked: Instant::now(), _lock: lock };
        folder.write_manifest()?;
        for (table, header) in headers {
            let name = partial(&table.file_name(Format::Csv));
            let (kept, checksum) = folder.manifest.forget(&name).unwrap_or_default();
            let open = || {
                let mut file = File::options().create(true).truncate(false).write(true).open(growing(table))?;
                file.set_len(kept)?;
                file.seek(SeekFrom::End(0))?;
                let mut table = Appender { file: BufWriter::with_capacity(1 << 18, file), checksum };
                if kept == 0 {
                    table.append(&header)?;
                }
                table.file.flush().map(|()| table)
            };
            folder.tables.push((table, open().map_err(Error::writing(&growing(table)))?));
        }
        if let Some(summary) = summary {
            let mut runs = Records::open(&growing(Table::Runs))?;
            while let Some(lines) = runs.tallies()? {
                folder.add_summary(&summary.add(&lines))?;
            }
        }
        Ok(Some(folder))
    }

    /// Writes a folder whose `tables` are all at hand, unless it already holds them.
    pub fn write_at_once(path: &Path, manifest: Manifest, provided: &Inputs, tables: &[(Table, Text)]) -> Result<()> {
        let Some(folder) = Self::claim(path, manifest, tables.to_vec(), None)? else { return Ok(()) };
        folder.keep_inputs(provided).and_then(|()| folder.finish())
    }

    /// Keeps a copy of each input that was `provided` in memory.
    pub fn keep_inputs(&self, provided: &Inputs) -> Result<()> {
        let mut kept = self.manifest.inputs.iter().filter_map(|(name, hash)| Some((hash, provided.provided(name)?)));
        kept.try_for_each(|(hash, bytes)| self.keep_input(hash, &bytes))
    }

    /// Keeps a copy of an input that was handed over in memory, since it is nowhere else.
    pub fn keep_input(&self, sha256: &str, bytes: &[u8]) -> Result<()> {
        write_whole(&self.path.join(INPUTS).join(sha256), |mut file| file.write_all(bytes)).map(drop)
    }

    pub fn add_summary(&mut self, lines: &[Text]) -> Result<()> {
        let (_, file) =
            self.tables.iter_mut().find(|(table, _)| *table == Table::Summary).expect("every sweep has a summary");
        lines.iter().try_for_each(|text| file.append(text)).map_err(Error::writing(&self.path))
    }

    pub fn add(&mut self, window: &[Lines]) -> Result<()> {
        self.tables.par_iter_mut().try_for_each(|(table, file)| {
            let written = window.iter().try_for_each(|lines| file.append(&lines.text[*table as usize]));
            written.map_err(Error::writing(&self.path.join(table.file_name(Format::Csv))))
        })?;
        window.par_iter().flat_map(|lines| &lines.weights).try_for_each(|(run, bytes)| {
            write_whole(&self.path.join(weights_name(*run)), |mut file| file.write_all(bytes)).map(drop)
        })?;
        self.manifest.done += window.iter().map(|lines| lines.tallies.len() as u64).sum::<u64>();
        if self.checked.elapsed() >= BETWEEN_CHECKPOINTS && self.manifest.done < self.manifest.runs {
            self.checkpoint()
        } else {
            Ok(())
        }
    }

    /// Makes sure of the runs so far. The summary is made again from them, and so needs no part in this.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.sync()?;
        self.manifest.forget(&partial(&Table::Summary.file_name(Format::Csv)));
        self.write_manifest()
    }

    fn sync(&mut self) -> Result<()> {
        for (table, Appender { file, checksum }) in &mut self.tables {
            let name = table.file_name(Format::Csv);
            let synced =
                file.flush().and_then(|()| file.get_ref().sync_data()).and_then(|()| file.get_ref().metadata());
            let bytes = synced.map_err(Error::writing(&self.path.join(&name)))?.len();
            self.manifest.record(partial(&name), bytes, *checksum);
        }
        self.manifest.seconds += std::mem::replace(&mut self.checked, Instant::now()).elapsed().as_secs_f64();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let format = self.manifest.table_format();
        if format == Format::Csv { self.sync() } else { self.checkpoint() }?;
        let tables: Vec<_> = self.tables.drain(..).map(|(table, _)| table).collect();
        // `runs` comes last, for whoever waits for it to appear.
        for table in tables.iter().rev() {
            let (growing, name) = (partial(&table.file_name(Format::Csv)), table.file_name(format));
            let (from, to) = (self.path.join(&growing), self.path.join(&name));
            let as_csv = self.manifest.forget(&growing);
            let (bytes, checksum) = match format {
                Format::Csv => fs::rename(from, &to).map(|()| as_csv.expect("it was synced")),
                Format::Parquet => {
                    let bytes = write_whole(&to, |out| {
                        Typed::reading(File::open(from)?, |name| table.kind(name), |table| parquet::write(table, out))
                    })?;
                    Checksum::of(&to).map(|(checksum, _)| (bytes, checksum))
                }
            }
            .map_err(Error::writing(&to))?;
            self.manifest.record(name, bytes, checksum);
        }
        self.manifest.complete = true;
        self.write_manifest()?;
        tidy(&self.path, tables.into_iter())
    }

    fn write_manifest(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.manifest).expect("a manifest is plain data") + "\n";
        write_whole(&self.path.join(MANIFEST), |mut file| file.write_all(text.as_bytes())).map(drop)
    }
}

/// Removes what a complete folder no longer needs.
fn tidy(path: &Path, tables: impl Iterator<Item = Table>) -> Result<()> {
    let leftovers =
        tables.map(|table| partial(&table.file_name(Format::Csv))).chain([LOCK.into()]).map(|name| path.join(name));
    leftovers.filter(|path| path.exists()).try_for_each(|path| fs::remove_file(&path).map_err(Error::writing(&path)))
}
