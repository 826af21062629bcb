//! The results folder. It is never written unless it is empty or holds this very sweep, unfinished.
//!
//! Tables grow under a `.partial` name. They take their own only when they are whole and on the disk, and the manifest
//! says `complete` only after that.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use safetensors::tensor::{Dtype, TensorView};

use super::manifest::FORMAT;
use super::summary::GroupSummary;
use super::{Manifest, Row, Rows, Table};
use crate::error::{Error, Result, refuse};
use crate::nn::Tensor;
use crate::plan::Plan;

const MANIFEST: &str = "manifest.json";
const WEIGHTS: &str = "weights";
const LOCK: &str = ".risksweep.lock";

fn partial(name: &str) -> String {
    format!("{name}.partial")
}

/// A folder that is being written. Its lock lasts as long as this does, and ends with the process.
pub(crate) struct Folder {
    path: PathBuf,
    manifest: Manifest,
    tables: Vec<(Table, File)>,
    _lock: File,
}

impl Folder {
    /// Whether `path` already holds all of `wanted`. It is refused if it holds anything else.
    pub fn is_complete(path: &Path, wanted: &Manifest) -> Result<bool> {
        let refused = |why: String| Error::Input(format!("--out {}: {why}; choose another folder", path.display()));
        let entries = match fs::read_dir(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
            entries => entries.map_err(|cause| refused(cause.to_string()))?,
        };
        let mut names: Vec<_> =
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        if !names.iter().any(|name| name == MANIFEST) {
            return match names.iter().find(|&name| name != LOCK && *name != partial(MANIFEST)) {
                Some(name) => Err(refused(format!("it holds other files, such as {name}"))),
                None => Ok(false),
            };
        }

        let foreign =
            |cause: &dyn std::fmt::Display| refused(format!("its {MANIFEST} is not a risksweep manifest ({cause})"));
        let text = fs::read(path.join(MANIFEST)).map_err(|cause| foreign(&cause))?;
        let json: serde_json::Value = serde_json::from_slice(&text).map_err(|cause| foreign(&cause))?;
        if let Some(format) = json["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(refused(format!("it has format {format}, from a newer risksweep")));
        }
        let stored: Manifest = serde_json::from_value(json).map_err(|cause| foreign(&cause))?;
        if let Some(difference) = wanted.difference(&stored) {
            return Err(refused(format!("it holds a different sweep: {difference}")));
        }
        let changed = |&(name, &bytes): &(&String, &u64)| {
            fs::metadata(path.join(name)).ok().map(|file| file.len()) != Some(bytes)
        };
        if let Some((name, _)) = stored.tables.iter().find(changed) {
            return Err(refused(format!("it holds this sweep, but {name} has since been changed or removed")));
        }
        Ok(stored.complete)
    }

    /// Takes the folder for this sweep, or returns `None` if it already holds all of it.
    pub fn claim(path: &Path, manifest: Manifest, plan: &Plan) -> Result<Option<Self>> {
        if Self::is_complete(path, &manifest)? {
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
        if Self::is_complete(path, &manifest)? {
            return Ok(None);
        }

        let mut folder = Self { path: path.to_owned(), manifest, tables: Vec::new(), _lock: lock };
        folder.write_manifest()?;
        for table in Table::of(plan) {
            let path = path.join(partial(&table.file_name()));
            let start = |mut file: File| file.write_all(table.header(plan).as_bytes()).map(|()| file);
            folder.tables.push((table, File::create(&path).and_then(start).map_err(Error::writing(&path))?));
        }
        Ok(Some(folder))
    }

    pub fn append(&mut self, plan: &Plan, window: &[Rows], summaries: &[GroupSummary]) -> Result<()> {
        self.tables.par_iter_mut().try_for_each(|(table, file)| {
            let written =
                table.lines(plan, window, summaries).iter().try_for_each(|part| file.write_all(part.as_bytes()));
            written.map_err(Error::writing(&self.path.join(table.file_name())))
        })?;
        let rows = window.par_iter().flat_map(|rows| &rows.rows);
        rows.filter(|row| !row.solution.weights.is_empty()).try_for_each(|row| self.write_weights(row))
    }

    fn write_weights(&self, row: &Row) -> Result<()> {
        let view = |tensor: &'_ Tensor| {
            (tensor.name.clone(), tensor.shape.clone(), tensor.values.iter().flat_map(|x| x.to_le_bytes()).collect())
        };
        let tensors: Vec<(_, _, Vec<u8>)> = row.solution.weights.iter().map(view).collect();
        let views = tensors.iter().map(|(name, shape, bytes)| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytes).expect("a tensor has as many values as its shape"))
        });
        let bytes = safetensors::serialize(views, None).expect("the tensors are valid");
        let folder = self.path.join(WEIGHTS);
        fs::create_dir_all(&folder).map_err(Error::writing(&folder))?;
        self.write_whole(&format!("{WEIGHTS}/{}.safetensors", row.run), &bytes)
    }

    pub fn finish(mut self, seconds: f64) -> Result<()> {
        for (table, file) in std::mem::take(&mut self.tables) {
            let bytes = self.publish(file, &table.file_name())?;
            self.manifest.tables.insert(table.file_name(), bytes);
        }
        (self.manifest.seconds, self.manifest.complete) = (seconds, true);
        self.write_manifest()?;
        let lock = self.path.join(LOCK);
        fs::remove_file(&lock).map_err(Error::writing(&lock))
    }

    fn write_manifest(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.manifest).expect("a manifest is plain data") + "\n";
        self.write_whole(MANIFEST, text.as_bytes())
    }

    fn write_whole(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.path.join(partial(name));
        let write = |mut file: File| file.write_all(bytes).map(|()| file);
        self.publish(File::create(&path).and_then(write).map_err(Error::writing(&path))?, name).map(drop)
    }

    /// Gives the partial `file` its own `name` once it is on the disk, and returns its length.
    fn publish(&self, file: File, name: &str) -> Result<u64> {
        let path = self.path.join(name);
        let bytes = file.sync_data().and_then(|()| file.metadata()).map_err(Error::writing(&path))?.len();
        drop(file);
        fs::rename(self.path.join(partial(name)), &path).map_err(Error::writing(&path))?;
        Ok(bytes)
    }
}
