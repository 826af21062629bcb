//! Puts the shards of a sweep together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;

use super::stored::{damaged, weights_name};
use super::tally::RunColumns;
use super::{Folder, Lines, Manifest, Stored, Summary, Table};
use crate::error::{Error, Result, refuse};
use crate::progress::Progress;
use crate::table::Text;

/// The most bytes of tables to gather before they are written.
const WINDOW_BYTES: usize = 8 << 20;

/// The shards in order, once they are known to be all those of one sweep.
fn check(folders: &[impl AsRef<Path>]) -> Result<Vec<Stored>> {
    let (mut shards, mut count) = (BTreeMap::<u32, Stored>::new(), None);
    for folder in folders {
        let (stored, shown) = (Stored::open(folder)?, folder.as_ref().display());
        let Some(shard) = stored.manifest.shard() else { refuse!("{shown} is no shard: it was run without --shard") };
        stored.check_order()?;
        if let Some(first) = shards.values().next() {
            let same_count = count == Some(shard.count);
            let difference = first.manifest.difference(&stored.manifest, if same_count { &["shard"] } else { &[] });
            if let Some(difference) = difference {
                refuse!("{shown} is of another sweep than {}: {difference}", first.path.display());
            } else if first.manifest.numbers != stored.manifest.numbers {
                refuse!("{shown} is from a risksweep that gives other numbers than that of {}", first.path.display());
            }
        }
        count = Some(shard.count);
        if let Some(other) = shards.insert(shard.index, stored) {
            refuse!("shard {shard} is there twice, as {} and {shown}; leave one out", other.path.display());
        }
    }
    let count = count.ok_or(Error::Input("name the folders of the shards".into()))?;
    let missing: Vec<_> =
        (0..count).filter(|index| !shards.contains_key(index)).map(|index| format!("{index}/{count}")).collect();
    if !missing.is_empty() {
        let more = if missing.len() > 20 { format!(" and {} more", missing.len() - 20) } else { String::new() };
        refuse!(
            "missing: shard {}{more}; merge takes all the shards of a sweep",
            missing[..missing.len().min(20)].join(", ")
        );
    }
    Ok(shards.into_values().collect())
}

/// Writes to `out` what the sweep of these shards would have written unsharded. Returns `None`, having done nothing, if
/// it already holds that.
///
/// ```
/// use risksweep::{Progress, Spec, Status, Sweep, merge};
///
/// let (folder, progress) = (tempfile::tempdir()?, Progress::default());
/// let shards = ["0", "1"].map(|shard| folder.path().join(shard));
/// for (shard, out) in shards.iter().enumerate() {
///     let mut spec = Spec::parse(&format!("lambda=0:9:1 shard={shard}/2"))?;
///     spec.options.out = Some(out.clone());
///     Sweep::new(spec)?.run(&progress)?;
/// }
/// assert_eq!(merge(&shards, &folder.path().join("all"), &progress)?.unwrap().count(Status::Ok), 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn merge(folders: &[impl AsRef<Path>], out: &Path, progress: &Progress) -> Result<Option<Summary>> {
    let shards = check(folders)?;
    let tables: Vec<_> = Table::BY_RUN.into_iter().filter(|&table| shards[0].has(table)).collect();
    let open = |shard: &Stored| tables.iter().map(|&table| shard.records(table)).collect::<Result<Vec<_>>>();
    // Thousands of shards are more files than a process may open by default.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let mut readers = shards.iter().map(open).collect::<Result<Vec<_>>>()?;
    let columns = RunColumns::new(&readers[0][0].header);
    let mut summary =
        Summary::new(columns.axes.clone(), shards[0].manifest.spec.get("no-evaluate") != Some(&true.into()));

    let mut headers = vec![(Table::Summary, summary.header())];
    for (place, (&table, records)) in tables.iter().zip(&readers[0]).enumerate() {
        headers.insert(place, (table, Text::default()));
        headers[place].1.line(&records.header);
    }
    let manifest = Manifest::merged(shards.iter().map(|shard| &shard.manifest));
    let Some(mut folder) = Folder::claim(out, manifest, headers, None)? else { return Ok(None) };
    shards[0].kept_inputs().try_for_each(|(_, hash, bytes)| folder.keep_input(hash, &bytes))?;

    let first_runs = readers.iter().enumerate().filter_map(|(shard, own)| Some(Reverse((own[0].run()?, shard))));
    let (mut next, mut window, mut bytes): (BinaryHeap<_>, Vec<Lines>, _) = (first_runs.collect(), Vec::new(), 0);
    for run in 0..folder.manifest.runs {
        let Some(Reverse((_, shard))) = next.pop().filter(|Reverse((own, _))| *own == run) else {
            refuse!("the shards are damaged: run {run} is missing, or an earlier one is there twice");
        };
        let own = &mut readers[shard];
        let lines = Lines::of_group(&mut window, columns.group_text(&own[0].record));
        lines.tallies.push(columns.tally(&own[0].record).ok_or_else(|| own[0].damaged())?);
        for (&table, records) in tables.iter().zip(&mut *own) {
            while records.run() == Some(run) {
                lines.text[table as usize].cells(&records.record, 0..records.record.len()).end_line();
                bytes += records.record.as_slice().len();
                records.advance()?;
            }
        }
        if let Some(weights) = shards[shard].weights(run)? {
            bytes += weights.len();
            lines.weights.push((run, weights));
        }
        next.extend(own[0].run().map(|run| Reverse((run, shard))));
        if bytes > WINDOW_BYTES || run + 1 == folder.manifest.runs {
            folder.add_summary(&summary.add(&window))?;
            folder.add(&window)?;
            (window, bytes) = Default::default();
        }
        if progress.is_stopped() {
            return Err(Error::Interrupted);
        }
    }
    folder.add_summary(&summary.finish())?;
    folder.finish().map(|()| Some(summary))
}

impl Stored {
    /// The network of `run`, if it has one that was saved.
    pub(super) fn weights(&self, run: u64) -> Result<Option<Vec<u8>>> {
        let path = self
            .manifest
            .saved()
            .any(|extra| extra == "weights")
            .then(|| self.path.join(weights_name(run)))
            .filter(|path| path.exists());
        path.map(|path| std::fs::read(&path).map_err(|cause| damaged(&path, cause))).transpose()
    }
}
