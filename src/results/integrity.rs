//! Checking that a stored table still holds what was written, and restoring its order if a user has sorted it.

use std::path::Path;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::checksum::Checksum;
use super::records::Records;
use super::stats::RunColumns;
use super::{Manifest, Table};
use crate::parallel;
use crate::spec::Format;
use crate::table::{Column, Frame};

/// What is known of the order of a table's lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Kept,
    Changed,
    /// The folder has no checksums.
    Unknown,
}

impl Manifest {
    pub(super) fn has(&self, table: Table) -> bool {
        self.tables.contains_key(&table.file_name(self.table_format()))
    }

    /// Checks those tables of a complete `folder` that are `wanted`. An error says what is wrong.
    pub(super) fn check(&self, folder: &Path, wanted: &[Table]) -> Result<Vec<(Table, Order)>, String> {
        let check = |&table: &Table| {
            let name = table.file_name(self.table_format());
            let order = self.order(&folder.join(&name), &name, table);
            order.map(|order| (table, order)).ok_or_else(|| format!("{name} has since been changed or removed"))
        };
        let checked: Vec<_> = parallel::map(wanted.iter().filter(|&&table| self.has(table)), check);
        checked.into_iter().collect()
    }

    /// Returns `None` if the table is not what was written.
    fn order(&self, path: &Path, name: &str, table: Table) -> Option<Order> {
        let is_as_long = std::fs::metadata(path).ok()?.len() == self.tables[name];
        match (self.checksums.get(name), self.table_format()) {
            (None, Format::Parquet) => is_as_long.then_some(Order::Kept),
            (None, Format::Csv) => {
                let is_as_long = is_as_long || Checksum::of(path).ok()?.1 == self.tables[name];
                (is_as_long && (table != Table::Runs || self.has_each_run_once(path)?)).then_some(Order::Unknown)
            }
            (Some(&written), format) => match Checksum::of(path).ok()?.0 {
                found if found == written => Some(Order::Kept),
                found => (format == Format::Csv && found.has_lines_of(written)).then_some(Order::Changed),
            },
        }
    }

    /// Returns `None` if a row cannot be read.
    fn has_each_run_once(&self, path: &Path) -> Option<bool> {
        let (mut records, mut runs) = (Records::open(path).ok()?, Vec::new());
        let columns = RunColumns::new(&records.header);
        while let Some(run) = records.run() {
            columns.stats(&records.record)?;
            runs.push(run);
            records.advance().ok()?;
        }
        runs.sort_unstable();
        let is_in_range = self.shard().is_some() || runs.last() < Some(&self.runs);
        Some(runs.len() as u64 == self.runs && runs.is_sorted_by(|a, b| a < b) && is_in_range)
    }
}

/// Sorts a table by run. Named states keep the order that they are in, since only the model knows their order.
pub(super) fn sort_by_run(frame: &mut Frame, table: Table, order: Order) {
    let within = if table == Table::Returns { "return" } else { "index" };
    let keys = |names: &[&str]| names.iter().filter_map(|name| frame.column(name)).collect::<Vec<_>>();
    let compare = |keys: &[&Column], a: usize, b: usize| {
        let by = |key: &&Column| key.number(a).partial_cmp(&key.number(b)).filter(|order| order.is_ne());
        keys.iter().find_map(by).unwrap_or(a.cmp(&b))
    };
    let (coarse, fine) = (keys(&["run", "step", within]), keys(&["run", "step", within, "state", "action"]));
    if order == Order::Changed || (1..frame.rows).any(|row| compare(&coarse, row - 1, row).is_gt()) {
        let mut rows: Vec<_> = (0..frame.rows).collect();
        rows.par_sort_by(|&a, &b| compare(&fine, a, b));
        frame.select(&rows);
    }
}

/// Puts the groups of `summary` in the order that they have in `runs`. That frame must have only `run` and the axes.
pub(super) fn sort_by_group(summary: &mut Frame, runs: &Frame) {
    let key = |frame: &Frame, row: usize| -> Vec<String> {
        runs.columns[1..].iter().filter_map(|(axis, _)| Some(frame.column(axis)?.text(row))).collect()
    };
    let (mut rows, mut first) = (Vec::with_capacity(summary.rows), 0);
    let mut left: FxHashMap<_, _> = (0..summary.rows).map(|row| (key(summary, row), row)).collect();
    while let Some(row) = (first < runs.rows).then(|| left.remove(&key(runs, first))).flatten() {
        first += summary.number("runs", row).unwrap_or(0.0) as usize;
        rows.push(row);
    }
    if rows.len() == summary.rows {
        summary.select(&rows);
    }
}
