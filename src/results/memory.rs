//! A sweep's tables in memory.

use std::path::Path;
use std::sync::Arc;

use super::layout::wrong_type;
use super::{Batch, Folder, Layout, Manifest, Summary, Table};
use crate::error::{Result, refuse};
use crate::plan::Plan;
use crate::table::{Frame, Part, Schema, parts_at_once};

/// The tables of a finished sweep, as typed columns in memory. [`Sweep::tables`](crate::Sweep::tables) makes them.
pub struct Tables {
    /// Each table in the parts in which it was made.
    tables: Vec<(Table, Schema, Vec<Frame>)>,
    weights: Vec<(u64, Vec<u8>)>,
    pub(crate) summary: Summary,
    /// It lacks the hashes of the inputs, which can take long to compute and which only a folder needs.
    pub(crate) manifest: Manifest,
    plan: Arc<Plan>,
}

impl Tables {
    /// Empty tables with this `layout`.
    pub(crate) fn new(layout: &Layout, plan: Arc<Plan>, manifest: Manifest) -> Self {
        let tables = layout.tables().into_iter().map(|(table, schema)| (table, schema, Vec::new())).collect();
        Self { tables, weights: Vec::new(), summary: Summary::default(), manifest, plan }
    }

    pub(crate) fn add(&mut self, batches: Vec<Batch>) -> Result<()> {
        for Batch { parts, weights, .. } in batches {
            for (table, part) in parts {
                let (_, schema, frames) =
                    self.tables.iter_mut().find(|own| own.0 == table).expect("it is in the layout");
                frames.push(part.into_frame(schema).map_err(wrong_type)?);
            }
            self.weights.extend(weights);
        }
        Ok(())
    }

    /// The sweep at a glance.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Whether the sweep saved `table`.
    pub fn has(&self, table: Table) -> bool {
        self.tables.iter().any(|own| own.0 == table)
    }

    /// A copy of `table`. It is the same as [`Stored::table`](crate::Stored::table) reads from a folder of this sweep.
    pub fn table(&self, table: Table) -> Result<Frame> {
        let Some((_, schema, frames)) = self.tables.iter().find(|own| own.0 == table) else {
            refuse!("the results have no {0}; run the sweep with --save {0}", <&str>::from(table));
        };
        Ok(Frame::concat(schema, &frames.iter().map(|frame| (frame, 0..frame.rows)).collect::<Vec<_>>()))
    }

    /// Writes the folder that the sweep would have written with `out`. It does nothing if `out` already holds all of
    /// the sweep, and refuses a folder that holds anything else.
    pub fn write(&self, out: impl AsRef<Path>) -> Result<()> {
        let schemas = self.tables.iter().map(|(table, schema, _)| (*table, schema.clone())).collect();
        let manifest = self.manifest.with_inputs(&self.plan);
        let Some(mut folder) = Folder::claim(out.as_ref(), manifest, schemas)? else { return Ok(()) };
        folder.keep_inputs(&self.plan.provided)?;
        for (table, _, frames) in &self.tables {
            for frames in frames.chunks(parts_at_once()) {
                folder.append(*table, frames.iter().cloned().map(Part::Columns).collect())?;
            }
        }
        folder.keep_weights(&self.weights).and_then(|()| folder.finish())
    }
}
