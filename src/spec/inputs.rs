//! Where the files that a sweep names are found.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;

use crate::table::parquet;

/// Files that were handed over in memory, by name. Any other is read from the disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs(pub BTreeMap<String, Bytes>);

impl Inputs {
    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path) || Path::new(path).is_file()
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
