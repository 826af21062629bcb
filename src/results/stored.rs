//! Reading a results folder.

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};

use csv::StringRecord;
use strum::VariantArray;

use super::integrity::{Order, sort_by_group, sort_by_run};
use super::records::Records;
use super::{Manifest, Table};
use crate::error::{Error, Result, refuse};
use crate::model::sha256;
use crate::spec::{Axis, Format, LIMIT_PREFIX, Spec};
use crate::table::parquet::StoredFile;
use crate::table::{Frame, Kind, read_csv, unguarded};

/// The subfolder that holds a copy of each input that was handed over in memory, named by its hash.
pub(super) const INPUTS: &str = "inputs";

/// The file that marks the folder of a study. Each sweep of a study has a subfolder.
pub(crate) const STUDY: &str = "study.toml";
const RETURNS: &str = "returns";

pub(super) fn weights_name(run: u64) -> String {
    format!("weights/{run}.safetensors")
}

pub(super) fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::Input(format!("{} is damaged: {cause}", path.display()))
}

/// A folder that holds a complete sweep.
#[derive(Clone, Debug)]
pub struct Stored {
    pub(crate) path: PathBuf,
    pub(crate) manifest: Manifest,
    orders: Vec<(Table, Order)>,
}

impl Stored {
    /// Refuses a folder that is unfinished, damaged, or from a newer risksweep. Reordering the lines of a table, or
    /// changing their line ends, does not count as damage.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::checking(path.as_ref(), Table::VARIANTS)
    }

    /// Reads one `table` of a folder, without the time that it takes to check the others.
    pub fn open_table(path: impl AsRef<Path>, table: Table) -> Result<Frame> {
        Self::checking(path.as_ref(), &[table])?.table(table)
    }

    fn checking(path: &Path, tables: &[Table]) -> Result<Self> {
        let shown = path.display();
        if path.join(STUDY).exists() {
            refuse!("{shown} holds a study; name the folder of one of its sweeps, which are inside it");
        }
        let manifest = Manifest::read(path).map_err(|why| Error::Input(format!("{shown}: {why}")))?;
        if !manifest.complete {
            refuse!(
                "{shown} is unfinished, with {} of {} runs; run its command again to finish it",
                manifest.done,
                manifest.runs
            );
        }
        let orders = manifest.check(path, tables).map_err(|cause| damaged(path, cause))?;
        Ok(Self { path: path.to_owned(), manifest, orders })
    }

    fn order(&self, table: Table) -> Order {
        self.orders.iter().find(|own| own.0 == table).map_or(Order::Unknown, |own| own.1)
    }

    /// Refuses a folder whose rows are no longer in order of run, since merging and reusing copy them as they come.
    pub(super) fn check_order(&self) -> Result<()> {
        let is_by_run = |table| {
            let mut records = self.records(table)?;
            while let Some(run) = records.run() {
                records.advance()?;
                if records.run().is_some_and(|next| next < run) {
                    return Ok(false);
                }
            }
            Ok::<_, Error>(true)
        };
        for &(table, order) in self.orders.iter().filter(|own| Table::BY_RUN.contains(&own.0)) {
            if order == Order::Changed || order == Order::Unknown && !is_by_run(table)? {
                let file = self.file(table)?;
                refuse!("the lines of {} have been reordered; put them back as they were, by run", file.display());
            }
        }
        Ok(())
    }

    /// Whether the sweep saved `table`.
    pub fn has(&self, table: Table) -> bool {
        self.manifest.has(table)
    }

    fn file(&self, table: Table) -> Result<PathBuf> {
        if !self.has(table) {
            refuse!("{} has no {}; run the sweep with --save {1}", self.path.display(), <&str>::from(table));
        }
        Ok(self.path.join(table.file_name(self.manifest.table_format())))
    }

    /// The table's rows as text, whatever its format.
    pub(super) fn records(&self, table: Table) -> Result<Records> {
        let path = self.file(table)?;
        if self.manifest.table_format() == Format::Csv {
            return Records::open(&path);
        }
        Records::converted(&path, |csv| StoredFile::open(&path, |_| true)?.to_csv(csv))
    }

    /// Reads `table`, with users' names as they gave them. Rows that were reordered are sorted by run again.
    pub fn table(&self, table: Table) -> Result<Frame> {
        self.rows_of(table, |_| true)
    }

    /// The rows of `table` whose run is `wanted`.
    pub(crate) fn rows_of(&self, table: Table, wanted: impl Fn(u64) -> bool + Sync) -> Result<Frame> {
        self.read(table, |name| table.kind(name), wanted)
    }

    /// Reads the rows whose run is `wanted`. `kind` gives the type of each CSV column. Parquet has its own types, so
    /// there it only says which columns to skip.
    pub(crate) fn read(
        &self,
        table: Table,
        kind: impl Fn(&str) -> Kind,
        wanted: impl Fn(u64) -> bool + Sync,
    ) -> Result<Frame> {
        let (mut frame, order) = (self.read_in_file_order(table, kind, wanted)?, self.order(table));
        if order != Order::Kept && table == Table::Summary {
            let is_axis = |name: &str| {
                name.starts_with(LIMIT_PREFIX)
                    || Axis::ALL.iter().any(|&axis| axis != Axis::Seed && axis.column() == name)
            };
            let kind = |name: &str| if name == "run" || is_axis(name) { Table::Runs.kind(name) } else { Kind::Skipped };
            let mut runs = self.read_in_file_order(Table::Runs, kind, |_| true)?;
            sort_by_run(&mut runs, Table::Runs, Order::Unknown);
            sort_by_group(&mut frame, &runs);
        } else if order != Order::Kept {
            sort_by_run(&mut frame, table, order);
        }
        Ok(frame)
    }

    fn read_in_file_order(
        &self,
        table: Table,
        kind: impl Fn(&str) -> Kind,
        wanted: impl Fn(u64) -> bool + Sync,
    ) -> Result<Frame> {
        let (path, keep) = (self.file(table)?, |record: &StringRecord| record[0].parse().ok().is_none_or(&wanted));
        let frame = match self.manifest.table_format() {
            Format::Csv => File::open(&path).and_then(|csv| read_csv(csv, kind, keep)),
            Format::Parquet => {
                StoredFile::open(&path, |name| kind(name) != Kind::Skipped).and_then(|file| file.frame(wanted))
            }
        };
        frame.map_err(|cause| damaged(&path, cause))
    }

    pub(crate) fn damaged(&self, cause: &str) -> Error {
        damaged(&self.path, cause)
    }

    /// The values of a setting of its sweep, as text.
    pub(crate) fn setting(&self, name: &str) -> String {
        fn text(value: &serde_json::Value) -> String {
            match value {
                serde_json::Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join(", "),
                other => other.as_str().map_or_else(|| other.to_string(), String::from),
            }
        }
        self.manifest.spec.get(name).map_or(String::new(), text)
    }

    /// Where the return distribution of `run` is kept, once it has been asked for.
    pub(crate) fn returns_path(&self, run: u64) -> PathBuf {
        self.path.join(RETURNS).join(format!("{run}.csv"))
    }

    /// The return distributions that the folder holds, by run.
    pub(crate) fn saved_returns(&self) -> Result<Vec<(u64, Frame)>> {
        let files = std::fs::read_dir(self.path.join(RETURNS)).into_iter().flatten().flatten();
        let mut runs: Vec<u64> =
            files.filter_map(|file| file.file_name().to_str()?.strip_suffix(".csv")?.parse().ok()).collect();
        runs.sort_unstable();
        let read = |run| {
            let table = File::open(self.returns_path(run))
                .and_then(|csv| read_csv(csv, |name| Table::Returns.kind(name), |_| true));
            Ok((run, table.map_err(|cause| damaged(&self.returns_path(run), cause))?))
        };
        runs.into_iter().map(read).collect()
    }

    /// The network of `run`, if it has one that was saved.
    pub(super) fn weights(&self, run: u64) -> Result<Option<Vec<u8>>> {
        let has_weights = self.manifest.saved().any(|extra| extra == "weights");
        let path = has_weights.then(|| self.path.join(weights_name(run))).filter(|path| path.exists());
        path.map(|path| std::fs::read(&path).map_err(|cause| damaged(&path, cause))).transpose()
    }

    /// The inputs that the folder has copies of: their names, their hashes and their bytes.
    pub(super) fn kept_inputs(&self) -> impl Iterator<Item = (&String, &String, Vec<u8>)> {
        let is_hash = |hash: &&String| hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        let read = move |(name, hash)| {
            Some((name, Some(hash).filter(is_hash)?, std::fs::read(self.path.join(INPUTS).join(hash)).ok()?))
        };
        self.manifest.inputs.iter().filter_map(read)
    }

    /// The settings of run number `run`, as `(column, text)`. A frontier's policies all have the same.
    fn settings_of(&self, run: u64) -> Result<Vec<(String, String)>> {
        let mut runs = self.records(if self.has(Table::Frontier) { Table::Frontier } else { Table::Runs })?;
        while runs.run().is_some_and(|own| own != run) {
            runs.advance()?;
        }
        if runs.run() != Some(run) {
            refuse!("--run: {} has no run {run}; use a number from its column run", self.path.display());
        }
        let shared = self.manifest.spec.keys().filter(|_| self.has(Table::Frontier));
        let shared = shared.map(|flag| (flag.replace('-', "_"), self.setting(flag)));
        Ok(shared
            .chain(runs.header.iter().zip(&runs.record).map(|(name, cell)| (name.into(), unguarded(cell).into())))
            .collect())
    }

    /// The settings that tell `run` from the others, and its algorithm and criterion.
    pub(crate) fn describe(&self, run: u64) -> Result<String> {
        let varies = |name: &str| self.setting(&name.replace('_', "-")).contains([',', ':']);
        let tells = |name: &str| {
            varies(name)
                || name.starts_with(LIMIT_PREFIX)
                || ["algo", "criterion", "lambda_from", "lambda_to"].contains(&name)
        };
        let settings = self.settings_of(run)?.into_iter().filter(|(name, text)| !text.is_empty() && tells(name));
        let told = settings.filter(|(_, text)| !text.contains(", ")).map(|(name, text)| format!("{name} {text}"));
        Ok(told.collect::<Vec<_>>().join(", "))
    }

    /// A sweep of only run number `run`, with those of its axes that are `wanted`.
    pub(crate) fn spec_of(&self, run: u64, wanted: impl Fn(Axis) -> bool) -> Result<Spec> {
        let mut spec = Spec::default();
        self.kept_inputs().for_each(|(name, _, bytes)| spec.provide(name, bytes));
        // A path is relative to where the sweep was run, which is most often a folder above its results.
        let folder = std::path::absolute(&self.path).unwrap_or_default();
        for (name, hash) in self.manifest.inputs.iter().filter(|(name, _)| !Path::new(name).exists()) {
            let paths = folder.ancestors().map(|above| above.join(name));
            let is_same = |bytes: &bytes::Bytes| sha256(bytes) == *hash;
            let found = paths.filter_map(|path| spec.inputs.csv(path.to_str()?).ok()).find(is_same);
            spec.inputs.0.extend(found.map(|bytes| (name.clone(), bytes)));
        }
        let mut limits = Vec::new();
        for (name, text) in self.settings_of(run)?.into_iter().filter(|(_, text)| !text.is_empty()) {
            limits.extend(name.strip_prefix(LIMIT_PREFIX).map(|cost| format!("{cost}={text}")));
            let axis = Axis::ALL.iter().find(|&&axis| axis.column() == name && wanted(axis));
            axis.map(|&axis| spec.set_one(axis, &text)).transpose()?;
        }
        if !limits.is_empty() && wanted(Axis::Limit) {
            spec.set("limit", &limits.join(","))?;
        }
        Ok(spec)
    }
}
