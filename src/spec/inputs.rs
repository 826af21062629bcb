//! Where the files that a sweep names are found.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{self, Error};
use crate::model::Model;
use crate::table::parquet;

/// The files and the models that were handed over in memory, by name. Any other file is read from the disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs(pub BTreeMap<String, Bytes>, pub BTreeMap<String, Arc<Model>>);

impl Inputs {
    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path) || self.1.contains_key(path) || Path::new(path).is_file()
    }

    pub fn model(&self, name: &str) -> Result<Arc<Model>, String> {
        self.1.get(name).cloned().map_or_else(|| Ok(Model::parse(name, &self.csv(name)?)?.into()), Ok)
    }

    /// The bytes of what was handed over under `name`.
    pub fn provided(&self, name: &str) -> Option<Bytes> {
        self.0.get(name).cloned().or_else(|| Some(self.1.get(name)?.to_bytes()))
    }

    /// Its bytes, as they are.
    pub fn raw(&self, path: &str) -> Result<Bytes, String> {
        let read = || std::fs::read(path).map(Bytes::from).map_err(|cause| format!("cannot read {path}: {cause}"));
        self.0.get(path).cloned().map_or_else(read, Ok)
    }

    /// Its table as CSV.
    pub fn csv(&self, path: &str) -> Result<Bytes, String> {
        let bytes = self.raw(path)?;
        if !bytes.starts_with(b"PAR1") {
            return Ok(bytes);
        }
        parquet::to_csv(bytes).map(Bytes::from).map_err(|cause| format!("cannot read {path}: {cause}"))
    }
}

impl Model {
    /// Reads an MDP file, in CSV or Parquet.
    pub fn read(path: impl AsRef<Path>) -> error::Result<Self> {
        Inputs::default().model(&path.as_ref().to_string_lossy()).map(Arc::unwrap_or_clone).map_err(Error::Input)
    }
}
