//! The inner loops of a pass on the CPU, with a node in each SIMD lane. `kernels/engine/target.cuh` has the same.

use std::ops::Range;

use fearless_simd::Simd;

use super::step::{CLEARLY_LESS, Form, Layers, Step, TargetRow, TargetTerm};
use crate::error::Result;
use crate::num::{Isa, Real, WithIsa, with_isa};
use crate::parallel;

/// The nodes whose sums stay in the fastest cache, and the terms of all nodes that make a task for a thread.
const BLOCK: usize = 256;
const TASK_WORK: usize = 1 << 16;

type Block<T = f64> = [T; BLOCK + 1];

pub(crate) struct CpuLayers {
    isa: Option<Isa>,
    latest: [Vec<f64>; 3],
    spare: [Vec<f64>; 3],
    actions: Vec<u32>,
}

impl CpuLayers {
    pub fn new(isa: Option<Isa>) -> Self {
        let (latest, spare, actions) = Default::default();
        Self { isa, latest, spare, actions }
    }
}

/// Those of a row's `nodes` at which `term` reads the later layer, counted from the first of them. Also returns how many
/// nodes of the row have read it before those.
#[inline(always)]
fn reading(term: &TargetTerm, nodes: &Range<usize>) -> (Range<usize>, usize) {
    let [from, to] = [term.from, term.to].map(|bound| (bound as usize).saturating_sub(nodes.start).min(nodes.len()));
    (from..to, nodes.start.saturating_sub(term.from as usize))
}

/// Adds the line of `term` to the `sums` from `first` on. The first of all the sums is that of `node`.
#[inline(always)]
fn add_line(term: &TargetTerm, node: f64, sums: &mut [f64], first: usize) {
    for (offset, sum) in (first as i32..sums.len() as i32).zip(&mut sums[first..]) {
        *sum += term.slope.fma(node + f64::from(offset), term.base);
    }
}

/// Some consecutive nodes of the new layer.
struct Task<'a> {
    step: &'a Step,
    later: &'a [Vec<f64>; 3],
    first: usize,
    arrays: [&'a mut [f64]; 3],
    actions: &'a mut [u32],
}

impl Task<'_> {
    /// Sets `sums` to the rounded loss of an action at these `nodes` of `row`: the sure one, or else the least.
    #[inline(always)]
    fn sum_rounded(&self, (row, action): (&TargetRow, u32), nodes: &Range<usize>, is_sure: bool, sums: &mut [f64]) {
        let (stride, later) = (self.step.stride as usize, &self.later[usize::from(!is_sure)]);
        sums.fill(0.0);
        for term in self.step.terms_of(row, action) {
            let (own, passed) = reading(term, nodes);
            if !own.is_empty() {
                let losses = &later[(term.source + term.is_between * u32::from(is_sure)) as usize + stride * passed..];
                let add = |(sum, loss): (&mut f64, &f64)| *sum = term.probability.fma(*loss, *sum);
                if stride == 1 {
                    sums[own.clone()].iter_mut().zip(losses).for_each(add);
                } else {
                    sums[own.clone()].iter_mut().zip(losses.iter().step_by(2)).for_each(add);
                }
            }
            add_line(term, row.node + nodes.start as f64, sums, own.end);
        }
    }

    #[inline(always)]
    fn rounded(
        &mut self,
        row: &TargetRow,
        nodes: Range<usize>,
        [sums, best, ..]: &mut [Block; 9],
        chosen: &mut Block<u32>,
    ) {
        let (index, length) = (row.first as usize + nodes.start - self.first, nodes.len());
        let (sums, best, chosen) = (&mut sums[..length], &mut best[..length], &mut chosen[..length]);
        for side in 0..self.step.form.arrays() {
            let (less, margin) = if side == 0 { (CLEARLY_LESS, row.sure_margin) } else { (1.0, row.least_margin) };
            best.fill(f64::INFINITY);
            chosen.fill(0);
            for action in 0..row.actions {
                self.sum_rounded((row, action), &nodes, side == 0, sums);
                for at in 0..length {
                    let is_better = sums[at] < best[at] * less;
                    best[at] = if is_better { sums[at] } else { best[at] };
                    chosen[at] = if is_better { action } else { chosen[at] };
                }
            }
            if side == 0 {
                self.actions[index..index + length].copy_from_slice(chosen);
            }
            for ((offset, loss), &best) in
                (nodes.start as i32..nodes.end as i32).zip(&mut self.arrays[side][index..]).zip(&*best)
            {
                let node = row.node + f64::from(offset);
                let line = row.slope.fma(node, row.base);
                let live = if row.actions > 0 { best } else { line.at_least(0.0) + margin };
                let otherwise = if node <= row.live_from { 0.0 } else { line };
                *loss = if row.live_from < node && node <= row.live_to { live } else { otherwise };
            }
        }
    }

    /// Sets the estimate of an action at these `nodes` of `row`, and its errors under and over that.
    #[inline(always)]
    fn sum_interpolated(
        &self,
        (row, action): (&TargetRow, u32),
        nodes: &Range<usize>,
        [q, under, over]: [&mut [f64]; 3],
    ) {
        [&mut *q, under, over].into_iter().for_each(|sums| sums.fill(0.0));
        for term in self.step.terms_of(row, action) {
            let (own, passed) = reading(term, nodes);
            if !own.is_empty() {
                let (source, length, next) = (term.source as usize + passed, own.len(), term.is_between as usize);
                let later = |array: usize, first: usize| &self.later[array][first..first + length];
                let (before, here, after) = (later(0, source - 1), later(0, source), later(0, source + 1));
                let (unders, overs) =
                    ([later(1, source), later(1, source + next)], [later(2, source), later(2, source + next)]);
                let (q, under, over) = (&mut q[own.clone()], &mut under[own.clone()], &mut over[own.clone()]);
                // A cell leads to parts of two later ones, and so across the kink at the node between them.
                for at in 0..length {
                    let kink = (after[at] - here[at]) - (here[at] - before[at]);
                    q[at] = term.below.fma(here[at], term.above.fma(after[at], q[at]));
                    under[at] = term
                        .probability
                        .fma(unders[0][at].at_least(unders[1][at]), term.kink.fma(kink.at_least(0.0), under[at]));
                    over[at] = term
                        .probability
                        .fma(overs[0][at].at_least(overs[1][at]), term.kink.fma((-kink).at_least(0.0), over[at]));
                }
            }
            add_line(term, row.node + nodes.start as f64, q, own.end);
        }
    }

    #[inline(always)]
    fn interpolated(&mut self, row: &TargetRow, nodes: Range<usize>, blocks: &mut [Block; 9], chosen: &mut Block<u32>) {
        // The cell of a node begins at the node before it, so that one is backed up too. A row's first cell is never read.
        let (index, count) = (row.first as usize + nodes.start - self.first, nodes.len());
        let (nodes, skipped) = (nodes.start.saturating_sub(1)..nodes.end, usize::from(nodes.start == 0));
        let [q, under, over, best, least_here, least_before, sure_here, sure_before, values] = blocks;
        [&mut *best, least_here, least_before].into_iter().for_each(|block| block[..=count].fill(f64::INFINITY));
        chosen[..=count].fill(0);
        for action in 0..row.actions {
            self.sum_interpolated((row, action), &nodes, [&mut *q, under, over].map(|sums| &mut sums[skipped..=count]));
            best[0] = if q[0] < best[0] * CLEARLY_LESS { q[0] } else { best[0] };
            for at in 1..count + 1 {
                let is_better = q[at] < best[at] * CLEARLY_LESS;
                least_here[at] = least_here[at].at_most(q[at] - under[at]);
                least_before[at] = least_before[at].at_most(q[at - 1] - under[at]);
                sure_here[at] = if is_better { q[at] + over[at] } else { sure_here[at] };
                sure_before[at] = if is_better { q[at - 1] + over[at] } else { sure_before[at] };
                best[at] = if is_better { q[at] } else { best[at] };
                chosen[at] = if is_better { action } else { chosen[at] };
            }
        }
        let first_node = row.node + nodes.start as f64 - skipped as f64;
        for ((offset, value), &best) in (0..=count as i32).zip(&mut *values).zip(&*best) {
            let node = first_node + f64::from(offset);
            let line = row.slope.fma(node, row.base);
            let live = if row.actions > 0 { best } else { line.at_least(0.0) };
            *value = if node < row.live_from {
                0.0
            } else if node > row.live_to {
                line
            } else {
                live
            };
        }
        self.actions[index..index + count].copy_from_slice(&chosen[1..=count]);
        let [estimates, unders, overs] = self.arrays.each_mut().map(|array| &mut array[index..index + count]);
        estimates.copy_from_slice(&values[1..=count]);
        for at in 0..count.min(BLOCK) {
            let (node, before, here) = (first_node + f64::from(at as i32 + 1), values[at], values[at + 1]);
            let lines = [node - 1.0, node].map(|node| row.slope.fma(node, row.base));
            // No loss is under the line or under 0, which bounds the error however it has added up.
            let at_kink =
                if lines[0] < 0.0 && 0.0 < lines[1] { (before - here).fma(lines[0] / row.slope, before) } else { 0.0 };
            let most = (before - lines[0].at_least(0.0)).at_least(here - lines[1].at_least(0.0)).at_least(at_kink);
            let is_live = row.live_from < node && node <= row.live_to;
            let under = (here - least_here[at + 1]).at_least(before - least_before[at + 1]);
            let over = (sure_here[at + 1] - here).at_least(sure_before[at + 1] - before);
            unders[at] = if is_live && row.actions > 0 { under.at_most(most) } else { most };
            overs[at] = if !is_live {
                0.0
            } else if row.actions > 0 {
                over
            } else {
                row.sure_margin
            };
        }
    }

    #[inline(always)]
    fn back_up(mut self) {
        let (mut blocks, mut chosen) = ([[0.0; BLOCK + 1]; 9], [0; BLOCK + 1]);
        for (row, nodes) in self.step.rows_of(self.first..self.first + self.actions.len()) {
            for block in nodes.clone().step_by(BLOCK).map(|start| start..nodes.end.min(start + BLOCK)) {
                match self.step.form {
                    Form::Interpolated => self.interpolated(row, block, &mut blocks, &mut chosen),
                    _ => self.rounded(row, block, &mut blocks, &mut chosen),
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

impl Layers for CpuLayers {
    fn step_back(&mut self, step: &Step) -> Result<&[u32]> {
        let (Self { isa, latest, spare, actions }, nodes) = (self, step.nodes());
        spare.iter_mut().take(step.form.arrays()).for_each(|array| array.resize(nodes, 0.0));
        actions.resize(nodes, 0);
        let terms_per_node = 4 + step.terms.len() / step.rows.len();
        let size = TASK_WORK.max(nodes * terms_per_node / 256).div_ceil(terms_per_node).next_multiple_of(BLOCK);
        let mut parts = spare.each_mut().map(|array| array.chunks_mut(size));
        let task = |(first, actions)| Task {
            step,
            later: latest,
            first,
            arrays: parts.each_mut().map(|own| own.next().unwrap_or_default()),
            actions,
        };
        let tasks = (0..).step_by(size).zip(actions.chunks_mut(size)).map(task);
        if nodes <= size {
            tasks.for_each(|task| with_isa(*isa, task));
        } else {
            parallel::map(tasks, |task| with_isa(*isa, task));
        }
        std::mem::swap(latest, spare);
        Ok(actions)
    }

    fn array(&self, index: usize) -> Result<Vec<f64>> {
        Ok(self.latest[index].clone())
    }
}
