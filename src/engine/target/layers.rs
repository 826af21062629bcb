//! The inner loop of a pass: one step back, for every node of the grid. `kernels/engine/target.cuh` has the same.
//!
//! A *layer* holds the loss of each node at one step, on one or two *sides*. The first side is what the policy is sure not
//! to exceed, and the second is what no policy can get below. Between nodes, both are straight lines.

use std::ops::Range;

use fearless_simd::Simd;

use crate::error::Result;
use crate::num::{Isa, WithIsa, device_struct, with_isa};
use crate::parallel;

/// A later action is taken only if its loss is less than this part of the best so far. Ties then go to the best mean.
pub(crate) const CLEARLY_LESS: f64 = 1.0 - 1e-13;
/// The nodes whose sums stay in the fastest cache, and the terms of all nodes that make a task for a thread.
const BLOCK: usize = 512;
const TASK_WORK: usize = 1 << 17;

device_struct! {
    /// The consecutive nodes of one state in a layer.
    struct TargetRow {
        /// Its first node's index in the layer, and its number on the grid.
        first: u32,
        count: u32,
        node: f64,
        /// Its actions in [`Step::first_term`]. It has none where the induction begins.
        first_action: u32,
        actions: u32,
        /// Below these nodes the loss is 0, and above them it is the line `slope`·node + `base`.
        live_from: f64,
        live_to: f64,
        slope: f64,
        base: f64,
        /// With no actions, the loss between them is that line or 0, whichever is more, plus this for each side.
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
        source: u64,
        /// The weights of that node, of the one above it, and of the kinks beside them.
        below: f64,
        above: f64,
        kink: f64,
        slope: f64,
        base: f64,
    }
}

/// How to make a layer from the next later one.
#[derive(Default)]
pub(crate) struct Step {
    pub rows: Vec<TargetRow>,
    /// Where the terms of each action begin, and where those of the last end.
    pub first_term: Vec<u32>,
    pub terms: Vec<TargetTerm>,
    pub sides: usize,
    /// Whether the target can come to lie between nodes. Only then do the kinks and the changes of action matter.
    pub is_between_nodes: bool,
}

impl Step {
    pub fn nodes(&self) -> usize {
        self.rows.last().map_or(0, |row| (row.first + row.count) as usize)
    }

    #[inline(always)]
    fn terms_of(&self, row: &TargetRow, action: u32) -> &[TargetTerm] {
        let action = (row.first_action + action) as usize;
        &self.terms[self.first_term[action] as usize..self.first_term[action + 1] as usize]
    }

    /// Each row that has some of these `nodes` of the layer, with those as a range of its own.
    #[inline(always)]
    fn rows_of(&self, nodes: Range<usize>) -> impl Iterator<Item = (&TargetRow, Range<usize>)> {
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
    /// Its losses on one side.
    fn losses(&self, side: usize) -> Result<Vec<f64>>;
}

/// One side of a layer. Each array has a spare item at its end.
#[derive(Clone, Default)]
struct Side {
    losses: Vec<f64>,
    /// How far a line between two points can miss the kinks at this node and at the next, with its sign.
    kinks: Vec<f64>,
}

pub(crate) struct CpuLayers {
    isa: Option<Isa>,
    latest: [Side; 2],
    spare: [Side; 2],
    actions: [Vec<u32>; 2],
}

impl CpuLayers {
    pub fn new(isa: Option<Isa>) -> Self {
        let (latest, spare, actions) = Default::default();
        Self { isa, latest, spare, actions }
    }
}

/// Sets `sums` to the loss of an action that has these `terms`, at the nodes of `row` from `first` on.
#[inline(always)]
fn sum_terms(terms: &[TargetTerm], later: &Side, row: &TargetRow, first: usize, sums: &mut [f64]) {
    sums.fill(0.0);
    let (length, node) = (sums.len(), row.node + first as f64);
    for term in terms {
        let [from, to] = [term.from, term.to].map(|bound| (bound as usize).saturating_sub(first).min(length));
        if from < to {
            let source = term.source as usize + first + from - term.from as usize;
            let (losses, kinks) =
                (&later.losses[source..=source + to - from], &later.kinks[source..source + to - from]);
            for (((sum, below), above), kink) in sums[from..to].iter_mut().zip(losses).zip(&losses[1..]).zip(kinks) {
                *sum = term.below.mul_add(*below, term.above.mul_add(*above, term.kink.mul_add(*kink, *sum)));
            }
        }
        for (offset, sum) in (to as i32..length as i32).zip(&mut sums[to..]) {
            *sum += term.slope.mul_add(node + f64::from(offset), term.base);
        }
    }
}

/// Some consecutive nodes of one side of the new layer.
struct Task<'a> {
    step: &'a Step,
    later: &'a Side,
    is_sure: bool,
    first: usize,
    losses: &'a mut [f64],
    actions: &'a mut [u32],
}

impl Task<'_> {
    #[inline(always)]
    fn back_up(self) {
        let Self { step, later, is_sure, first, losses, actions } = self;
        let less = if is_sure { CLEARLY_LESS } else { 1.0 };
        let (mut sums, mut best, mut chosen) = ([0.0; BLOCK + 1], [0.0; BLOCK + 1], [0; BLOCK + 1]);
        for (row, nodes) in step.rows_of(first..first + losses.len()) {
            for start in nodes.clone().step_by(BLOCK) {
                // One more node is backed up, since the action there is also taken on the way to it.
                let (length, ahead) = ((nodes.end - start).min(BLOCK), (row.count as usize - start).min(BLOCK + 1));
                let ahead = ahead.min(length + 1);
                chosen[..ahead].fill(0);
                for action in 0..row.actions {
                    let into = if action == 0 { &mut best[..ahead] } else { &mut sums[..ahead] };
                    sum_terms(step.terms_of(row, action), later, row, start, into);
                    let rivals = if action == 0 { &[] } else { &sums[..ahead] };
                    for ((best, chosen), &sum) in best.iter_mut().zip(&mut chosen).zip(rivals) {
                        (*best, *chosen) = if sum < *best * less { (sum, action) } else { (*best, *chosen) };
                    }
                }
                for at in (0..ahead - 1).filter(|&at| is_sure && step.is_between_nodes && chosen[at] != chosen[at + 1])
                {
                    sum_terms(step.terms_of(row, chosen[at + 1]), later, row, start + at, &mut sums[..1]);
                    best[at] = if sums[0] > best[at] { sums[0] } else { best[at] };
                }

                let (index, margin) =
                    (row.first as usize + start - first, if is_sure { row.sure_margin } else { row.least_margin });
                actions[index..index + length].copy_from_slice(&chosen[..length]);
                for ((offset, loss), &best) in (start as i32..).zip(&mut losses[index..index + length]).zip(&best) {
                    let node = row.node + f64::from(offset);
                    let line = row.slope.mul_add(node, row.base);
                    let live = if row.actions > 0 { best } else { margin + if line > 0.0 { line } else { 0.0 } };
                    *loss = if node < row.live_from {
                        0.0
                    } else if node > row.live_to {
                        line
                    } else {
                        live
                    };
                }
            }
        }
    }
}

impl WithIsa for Task<'_> {
    type Output = ();

    fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            || self.back_up(),
        );
    }

    fn in_scalars(self) {
        accelerated!(f64, (), { self.back_up() });
    }
}

/// Sets the `kinks` of the nodes from the second of `losses` on. The sure side has to allow for those that point up, and the
/// other for those that point down.
fn find_kinks(losses: &[f64], is_sure: bool, kinks: &mut [f64]) {
    let sign = if is_sure { 1.0 } else { -1.0 };
    accelerated!(f64, (), {
        for (kink, &[a, b, c, d]) in kinks.iter_mut().zip(losses.array_windows()) {
            let (here, next) = (sign * ((b - a) - (c - b)), sign * ((c - b) - (d - c)));
            let larger = if here > next { here } else { next };
            *kink = sign * if larger > 0.0 { larger } else { 0.0 };
        }
    });
}

impl Layers for CpuLayers {
    fn step_back(&mut self, step: &Step) -> Result<&[u32]> {
        let Self { isa, latest, spare, actions } = self;
        let nodes = step.nodes();
        let size =
            (TASK_WORK * step.rows.len() / (step.terms.len() + 8 * step.rows.len())).next_multiple_of(BLOCK).max(BLOCK);
        let mut tasks = Vec::new();
        for (side, ((new, later), actions)) in
            spare.iter_mut().zip(&*latest).zip(&mut *actions).enumerate().take(step.sides)
        {
            new.losses.resize(nodes + 1, 0.0);
            new.kinks.resize(nodes + 1, 0.0);
            actions.resize(nodes, 0);
            let parts = (0..).step_by(size).zip(new.losses[..nodes].chunks_mut(size).zip(actions.chunks_mut(size)));
            tasks.extend(parts.map(|(first, (losses, actions))| Task {
                step,
                later,
                is_sure: side == 0,
                first,
                losses,
                actions,
            }));
        }
        if nodes * step.terms.len() < TASK_WORK / 4 * step.rows.len() {
            tasks.into_iter().for_each(|task| with_isa(*isa, task));
        } else {
            parallel::map(tasks, |task| with_isa(*isa, task));
        }
        let with_kinks = if step.is_between_nodes { step.sides } else { 0 };
        let sides = spare.iter_mut().enumerate().take(with_kinks).flat_map(|(side, Side { losses, kinks })| {
            let parts = (0..).step_by(TASK_WORK).zip(kinks[1..].chunks_mut(TASK_WORK));
            let losses = &*losses;
            parts.map(move |(first, kinks)| (&losses[first..], side == 0, kinks))
        });
        if nodes < TASK_WORK / 4 {
            sides.for_each(|(losses, is_sure, kinks)| find_kinks(losses, is_sure, kinks));
        } else {
            parallel::map(sides, |(losses, is_sure, kinks)| find_kinks(losses, is_sure, kinks));
        }
        std::mem::swap(latest, spare);
        Ok(&actions[0])
    }

    fn losses(&self, side: usize) -> Result<Vec<f64>> {
        Ok(self.latest[side].losses[..self.actions[0].len()].to_vec())
    }
}
