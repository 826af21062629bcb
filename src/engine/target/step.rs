//! One step back of the induction, as a backend is given it.
//!
//! A *layer* has the loss of each node at one step. It is in one of two forms.
//!
//! - **Rounded.** A node has the loss that the policy is sure not to exceed, from a target that is always rounded up. It
//!   may also have the least loss of any policy, from a target that is always rounded down. On a lattice, neither rounds.
//! - **Interpolated.** A node has an estimate of the loss, and between two nodes that is a straight line. The node also
//!   has two errors for the *cell* just below it: how far the least loss can be under that line, and how far the policy's
//!   can be over it. Where the loss is smooth, they fall with the square of the spacing.

use std::ops::Range;

use crate::error::Result;
use crate::num::device_struct;

/// A later action is taken only if its loss is less than this part of the best so far. Ties then go to the best mean.
pub(crate) const CLEARLY_LESS: f64 = 1.0 - 1e-13;

device_struct! {
    /// The consecutive nodes of one state in a layer.
    struct TargetRow {
        /// Its first node's index in the layer, and how many it has.
        first: u32,
        count: u32,
        /// The number of its first node on the grid.
        node: f64,
        /// Its actions in [`Step::first_term`]. It has none where the policy has become neutral.
        first_action: u32,
        actions: u32,
        /// Below these nodes the loss is 0, and above them it is the line `slope`·node + `base`.
        live_from: f64,
        live_to: f64,
        slope: f64,
        base: f64,
        /// With no actions, the loss between them is that line or 0, whichever is more, plus at most or at least this.
        sure_margin: f64,
        least_margin: f64,
    }
}

device_struct! {
    /// What one outcome adds to the nodes of a row. Before `from` it adds nothing, and from `to` on a line.
    struct TargetTerm {
        from: u32,
        to: u32,
        /// The index in the later layer of the node at or just below where `from` leads.
        source: u32,
        /// 1 if it leads to between that node and the next, and otherwise 0.
        is_between: u32,
        probability: f64,
        /// For interpolation: the weights of the node below, of the one above, and of the kink at the one below.
        below: f64,
        above: f64,
        kink: f64,
        slope: f64,
        base: f64,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::VariantArray)]
pub(crate) enum Form {
    /// Rounded, with only the loss that the policy is sure of.
    #[default]
    Exact,
    Rounded,
    Interpolated,
}

impl Form {
    /// The numbers that each node has.
    pub fn arrays(self) -> usize {
        self as usize + 1
    }
}

/// How to make a layer from the next later one.
#[derive(Default)]
pub(crate) struct Step {
    pub form: Form,
    /// The nodes of the later layer for each of this one's, which is 2 where the later grid is finer.
    pub stride: u32,
    pub rows: Vec<TargetRow>,
    /// Where the terms of each action begin, and where those of the last end.
    pub first_term: Vec<u32>,
    pub terms: Vec<TargetTerm>,
}

impl Step {
    pub fn nodes(&self) -> usize {
        self.rows.last().map_or(0, |row| (row.first + row.count) as usize)
    }

    #[inline(always)]
    pub(super) fn terms_of(&self, row: &TargetRow, action: u32) -> &[TargetTerm] {
        let action = (row.first_action + action) as usize;
        &self.terms[self.first_term[action] as usize..self.first_term[action + 1] as usize]
    }

    /// Each row that has some of these `nodes` of the layer, with those as a range of its own.
    #[inline(always)]
    pub(super) fn rows_of(&self, nodes: Range<usize>) -> impl Iterator<Item = (&TargetRow, Range<usize>)> {
        let rows = &self.rows[self.rows.partition_point(|row| (row.first + row.count) as usize <= nodes.start)..];
        rows.iter().take_while(move |row| (row.first as usize) < nodes.end).map(move |row| {
            let first = row.first as usize;
            (row, nodes.start.saturating_sub(first)..(nodes.end - first).min(row.count as usize))
        })
    }
}

/// The latest layer of a pass, on some backend.
pub(crate) trait Layers {
    /// Makes the layer before it, and returns the action of each node, as a position among those of its row.
    fn step_back(&mut self, step: &Step) -> Result<&[u32]>;
    /// One of its arrays: the sure loss and the least, or the estimate and its errors under and over.
    fn array(&self, index: usize) -> Result<Vec<f64>>;
}
