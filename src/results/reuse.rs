//! `--reuse`: the rows of another sweep's folder, found by their settings and written again under new numbers.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use super::stored::Records;
use super::tally::RunColumns;
use super::{Layout, Lines, Manifest, Stored, Table};
use crate::error::{Result, refuse};
use crate::plan::Reused;
use crate::spec::Settings;
use crate::table::Text;

/// Finding a run means reading past up to this many others.
const STRETCH: u64 = 128;

/// Consecutive runs with consecutive seeds, and where they begin in each table.
struct Stretch {
    seeds: RangeInclusive<u64>,
    first_run: u64,
    positions: Vec<csv::Position>,
}

pub(crate) struct Reuse {
    stored: Stored,
    tables: Vec<(Table, Records)>,
}

/// The runs of the other folder, by the axes that a group uses and its cells, in order of seed.
pub(crate) struct Holdings(HashMap<String, Vec<Stretch>>);

impl Holdings {
    fn of(&self, layout: &Layout, group: &Settings) -> &[Stretch] {
        let cells = super::summary::cells(&layout.group(group));
        let key = key(layout.axes.iter().map(|axis| axis.column()).zip(cells.iter().map(String::as_str)));
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The seeds that it holds for `group`, in order. A planner's run has the seed 0.
    pub fn seeds(&self, layout: &Layout, group: &Settings) -> Vec<RangeInclusive<u64>> {
        self.of(layout, group).iter().map(|stretch| stretch.seeds.clone()).collect()
    }
}

fn key<'a>(cells: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    cells.filter(|(_, cell)| !cell.is_empty()).flat_map(|(axis, cell)| [axis, "\0", cell, "\0"]).collect()
}

impl Reuse {
    /// Refuses a folder whose rows would not be those of the sweep that is `wanted`.
    pub fn check(path: &Path, wanted: &Manifest) -> Result<Stored> {
        let (stored, shown) = (Stored::open(path)?, path.display());
        let own = &stored.manifest;
        let lacks = wanted.saved().find(|&extra| own.saved().all(|saved| saved != extra));
        let differs = |name: &str| wanted.spec.get(name) != own.spec.get(name);
        let obstacle = (wanted.changed_input(own).or_else(|| wanted.other_numbers(own)))
            .or(lacks.map(|extra| format!("it was run without --save {extra}")))
            .or(differs("no-evaluate").then(|| "only one of the two sweeps has --no-evaluate".into()))
            .or(differs("utility").then(|| "it has another utility".into()));
        if let Some(obstacle) = obstacle {
            refuse!("--reuse {shown}: {obstacle}");
        }
        stored.check_order().map(|()| stored)
    }

    pub fn open(stored: Stored, layout: &Layout) -> Result<(Holdings, Self)> {
        let open = |table: Table| Ok((table, stored.records(table)?));
        let mut tables = layout
            .tables
            .iter()
            .copied()
            .filter(|table| Table::BY_RUN.contains(table))
            .map(open)
            .collect::<Result<Vec<_>>>()?;
        let (columns, mut groups) = (RunColumns::new(&tables[0].1.header), HashMap::<_, Vec<Stretch>>::new());
        while let (runs @ Records { record, .. }, Some(run)) = (&tables[0].1, tables[0].1.run()) {
            let seed = columns.seed.map(|place| &record[place]).filter(|seed| !seed.is_empty());
            let seed: u64 = seed.map_or(Ok(0), str::parse).map_err(|_| runs.damaged())?;
            let stretches =
                groups.entry(key(columns.axes.iter().map(String::as_str).zip(columns.group(record)))).or_default();
            let goes_on = |last: &&mut Stretch| {
                let offset = run.wrapping_sub(last.first_run);
                offset < STRETCH && last.seeds.end().checked_add(1) == Some(seed) && seed - last.seeds.start() == offset
            };
            match stretches.last_mut().filter(goes_on) {
                Some(last) => last.seeds = *last.seeds.start()..=seed,
                None => {
                    let positions = tables.iter().map(|(_, records)| records.position.clone()).collect();
                    stretches.push(Stretch { seeds: seed..=seed, first_run: run, positions });
                }
            }
            for (_, records) in &mut tables {
                while records.run() == Some(run) {
                    records.advance()?;
                }
            }
        }
        groups.values_mut().for_each(|stretches| stretches.sort_by_key(|stretch| *stretch.seeds.start()));
        Ok((Holdings(groups), Self { stored, tables }))
    }

    pub fn lines(
        &mut self,
        held: &Holdings,
        layout: &Layout,
        Reused { group, first_run, seeds }: &Reused,
    ) -> Result<Lines> {
        let (stretches, columns) = (held.of(layout, group), RunColumns::new(&self.tables[0].1.header));
        let mut lines = Lines { first_run: *first_run, group: layout.group(group), ..Lines::default() };
        for (index, (table, records)) in self.tables.iter_mut().enumerate() {
            let header = layout.columns(*table);
            let places: Vec<_> =
                header[1..].iter().map(|name| records.header.iter().position(|own| own == *name)).collect();
            let mut last = None;
            for (run, &seed) in (*first_run..).zip(seeds) {
                let stretch = &stretches[stretches.partition_point(|stretch| *stretch.seeds.end() < seed)];
                let old = stretch.first_run + (seed - stretch.seeds.start());
                if last.replace(old) != old.checked_sub(1) || old == 0 {
                    records.seek(&stretch.positions[index])?;
                }
                while records.run().is_some_and(|own| own <= old) {
                    if records.run() == Some(old) {
                        let text: &mut Text = lines.text[*table as usize].whole(run);
                        text.line(places.iter().map(|place| place.map_or("", |place| &records.record[place])));
                        if *table == Table::Runs {
                            lines.tallies.push(columns.tally(&records.record).ok_or_else(|| records.damaged())?);
                            lines.weights.extend(
                                self.stored.weights(old)?.filter(|_| layout.has_weights).map(|bytes| (run, bytes)),
                            );
                        }
                    }
                    records.advance()?;
                }
            }
        }
        Ok(lines)
    }
}
