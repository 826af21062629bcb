//! Merging the shards of a sweep into one folder.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem::take;
use std::path::Path;

use super::stats::RunColumns;
use super::{Batch, Folder, Manifest, Stored, Summary, Table};
use crate::error::{Error, Result, refuse};
use crate::progress::Progress;
use crate::table::{Part, Text};

/// The most bytes of tables to gather before they are written.
const WINDOW_BYTES: usize = 8 << 20;

/// Opens the shards in order, and refuses them unless they are all the shards of one sweep.
fn open_shards(folders: &[impl AsRef<Path>]) -> Result<Vec<Stored>> {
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
    let shards = open_shards(folders)?;
    let tables: Vec<_> = Table::BY_RUN.into_iter().filter(|&table| shards[0].has(table)).collect();
    let open = |shard: &Stored| tables.iter().map(|&table| shard.records(table)).collect::<Result<Vec<_>>>();
    // Thousands of shards are more files than a process may open by default.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let mut readers = shards.iter().map(open).collect::<Result<Vec<_>>>()?;
    let columns = RunColumns::new(&readers[0][0].header);
    let manifest = Manifest::merged(shards.iter().map(|shard| &shard.manifest));
    let is_evaluated = manifest.spec.get("no-evaluate") != Some(&true.into());
    let mut summary =
        Summary::new(columns.axes.clone(), columns.extras.clone(), is_evaluated, Some(manifest.storage()));

    let schemas = tables.iter().zip(&readers[0]).map(|(&table, records)| (table, table.schema(&records.header)));
    let schemas = schemas.chain([(Table::Summary, summary.schema())]).collect();
    let Some(mut folder) = Folder::claim(out, manifest, schemas)? else { return Ok(None) };
    shards[0].kept_inputs().try_for_each(|(_, hash, bytes)| folder.keep_input(hash, &bytes))?;

    let first_runs = readers.iter().enumerate().filter_map(|(shard, own)| Some(Reverse((own[0].run()?, shard))));
    let mut next: BinaryHeap<_> = first_runs.collect();
    let (mut batch, mut texts, mut bytes) = (Batch::default(), vec![Text::default(); tables.len()], 0);
    for run in 0..folder.manifest.runs {
        let Some(Reverse((_, shard))) = next.pop().filter(|Reverse((own, _))| *own == run) else {
            refuse!("the shards are damaged: run {run} is missing, or an earlier one is there twice");
        };
        let own = &mut readers[shard];
        let stats = columns.stats(&own[0].record).ok_or_else(|| own[0].damaged())?;
        batch.push_run(columns.group_cells(&own[0].record), stats);
        for (text, records) in texts.iter_mut().zip(&mut *own) {
            while records.run() == Some(run) {
                text.cells(&records.record, 0..records.record.len()).end_line();
                bytes += records.record.as_slice().len();
                records.advance()?;
            }
        }
        if let Some(weights) = shards[shard].weights(run)? {
            bytes += weights.len();
            batch.weights.push((run, weights));
        }
        next.extend(own[0].run().map(|run| Reverse((run, shard))));
        if bytes > WINDOW_BYTES || run + 1 == folder.manifest.runs {
            batch.parts.extend(tables.iter().zip(&mut texts).map(|(&table, text)| (table, Part::Csv(take(text)))));
            let mut window = vec![take(&mut batch)];
            window.extend(summary.add(&window)?);
            folder.add(window)?;
            bytes = 0;
        }
        if progress.is_stopped() {
            return Err(Error::Interrupted);
        }
    }
    folder.add(summary.finish()?)?;
    folder.finish().map(|()| Some(summary))
}
