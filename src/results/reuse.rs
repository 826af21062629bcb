//! `--reuse`: the rows of another sweep's folder, found by their settings and written again under new numbers.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use super::records::Records;
use super::stats::RunColumns;
use super::{Batch, Layout, Manifest, Stored, Table};
use crate::error::{Result, refuse};
use crate::plan::Reused;
use crate::spec::Settings;
use crate::table::{Part, Text};

/// The most runs in a [`SeedRange`]. Finding a run means reading past the earlier ones of its range.
const RANGE_RUNS: u64 = 128;

/// Consecutive stored runs with consecutive seeds, and where their rows begin in each table.
struct SeedRange {
    seeds: RangeInclusive<u64>,
    first_run: u64,
    positions: Vec<csv::Position>,
}

/// Copies rows from a stored sweep.
pub(crate) struct Reuse {
    stored: Stored,
    /// A cursor in each table that the new sweep has rows of by run, in the order of [`Layout::by_run`].
    tables: Vec<Records>,
}

/// Where the runs of the stored sweep are: for the [`key`] of each group, its ranges in order of seed.
pub(crate) struct RunIndex(HashMap<String, Vec<SeedRange>>);

impl RunIndex {
    fn ranges(&self, layout: &Layout, group: &Text) -> &[SeedRange] {
        let cells = group.split();
        let key = key(layout.axis_columns.iter().map(String::as_str).zip(cells.iter().map(|cell| &**cell)));
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The seeds that are stored for `group`, in order. A planner's run has the seed 0.
    pub fn seeds(&self, layout: &Layout, group: &Settings) -> Vec<RangeInclusive<u64>> {
        self.ranges(layout, &layout.group_cells(group)).iter().map(|range| range.seeds.clone()).collect()
    }
}

/// Identifies a group by the axes that apply to it, so that two sweeps need not have the same columns.
fn key<'a>(cells: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    cells.filter(|(_, cell)| !cell.is_empty()).flat_map(|(axis, cell)| [axis, "\0", cell, "\0"]).collect()
}

impl Reuse {
    /// Refuses a folder whose rows would not be those of the sweep that is `wanted`.
    pub fn check(path: &Path, wanted: &Manifest) -> Result<Stored> {
        let (stored, shown) = (Stored::open(path)?, path.display());
        let own = &stored.manifest;
        let lacks = wanted.saved().find(|&extra| own.saved().all(|saved| saved != extra));
        let unmeasured = wanted.listed("measure").find(|&item| own.listed("measure").all(|other| other != item));
        let differs = |name: &str| wanted.spec.get(name) != own.spec.get(name);
        let obstacle = (wanted.changed_input(own).or_else(|| wanted.other_numbers(own)))
            .or(lacks.map(|extra| format!("it was run without --save {extra}")))
            .or(unmeasured.map(|item| format!("it was run without --measure {item}")))
            .or(differs("no-evaluate").then(|| "only one of the two sweeps has --no-evaluate".into()))
            .or(differs("utility").then(|| "it has another utility".into()));
        if let Some(obstacle) = obstacle {
            refuse!("--reuse {shown}: {obstacle}");
        }
        stored.check_order().map(|()| stored)
    }

    /// Reads through the stored tables once, to index their runs.
    pub fn open(stored: Stored, layout: &Layout) -> Result<(RunIndex, Self)> {
        let mut tables = layout.by_run.iter().map(|&(table, _)| stored.records(table)).collect::<Result<Vec<_>>>()?;
        let (columns, mut groups) = (RunColumns::new(&tables[0].header), HashMap::<_, Vec<SeedRange>>::new());
        while let Some(run) = tables[0].run() {
            let record = &tables[0].record;
            let seed = columns.seed.map(|column| &record[column]).filter(|seed| !seed.is_empty());
            let seed: u64 = seed.map_or(Ok(0), str::parse).map_err(|_| tables[0].damaged())?;
            let ranges =
                groups.entry(key(columns.axes.iter().map(String::as_str).zip(record.iter().skip(1)))).or_default();
            let continues = |last: &&mut SeedRange| {
                let offset = run.wrapping_sub(last.first_run);
                offset < RANGE_RUNS
                    && last.seeds.end().checked_add(1) == Some(seed)
                    && seed - last.seeds.start() == offset
            };
            match ranges.last_mut().filter(continues) {
                Some(last) => last.seeds = *last.seeds.start()..=seed,
                None => {
                    let positions = tables.iter().map(|records| records.position.clone()).collect();
                    ranges.push(SeedRange { seeds: seed..=seed, first_run: run, positions });
                }
            }
            for records in &mut tables {
                while records.run() == Some(run) {
                    records.advance()?;
                }
            }
        }
        groups.values_mut().for_each(|ranges| ranges.sort_by_key(|range| *range.seeds.start()));
        Ok((RunIndex(groups), Self { stored, tables }))
    }

    /// The stored rows of the `reused` runs, with their new numbers and the columns of `layout`.
    pub fn batch(&mut self, index: &RunIndex, layout: &Layout, reused: &Reused) -> Result<Batch> {
        let group = layout.group_cells(&reused.group);
        let columns = RunColumns::new(&self.tables[0].header).with_extras(&self.tables[0].header, &layout.extras);
        let (ranges, mut stats) = (index.ranges(layout, &group), Vec::new());
        let mut batch = Batch { first_run: reused.first_run, ..Batch::default() };
        for (position, ((table, schema), records)) in layout.by_run.iter().zip(&mut self.tables).enumerate() {
            let sources: Vec<_> =
                schema[1..].iter().map(|(name, _)| records.header.iter().position(|own| own == name)).collect();
            let (mut text, mut previous) = (Text::default(), None);
            for (run, &seed) in (reused.first_run..).zip(&reused.seeds) {
                let range = &ranges[ranges.partition_point(|range| *range.seeds.end() < seed)];
                let old = range.first_run + (seed - range.seeds.start());
                if previous.replace(old) != old.checked_sub(1) || old == 0 {
                    records.seek(&range.positions[position])?;
                }
                while records.run().is_some_and(|own| own <= old) {
                    if records.run() == Some(old) {
                        let cells = sources.iter().map(|source| source.map_or("", |column| &records.record[column]));
                        text.whole(run).line(cells);
                        if *table == Table::Runs {
                            stats.push(columns.stats(&records.record).ok_or_else(|| records.damaged())?);
                            let weights = self.stored.weights(old)?.filter(|_| layout.has_weights);
                            batch.weights.extend(weights.map(|bytes| (run, bytes)));
                        }
                    }
                    records.advance()?;
                }
            }
            batch.parts.extend(layout.storage.map(|_| (*table, Part::Csv(text))));
        }
        batch.groups.push((group, stats));
        Ok(batch)
    }
}
