//! Atoms of a return distribution, and how they are merged to keep their number bounded.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

const MIN_ATOMS: usize = 16;
pub(super) const MAX_ATOMS: usize = 1 << 16;
/// How many levels deep a crowded bin may be split again. Each level deals with the outliers of one more scale.
const MAX_SPLITS: u32 = 4;
const BATCH: usize = 64;
/// Adding this to a small number rounds it, and leaves the whole number in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// An amount, and its probability mass.
pub(super) type Atom = (f64, f64);

/// The mass and the first two moments of some atoms. They are taken about the first atom, to avoid cancellation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    pub mass: f64,
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    pub fn of(atoms: impl Iterator<Item = Atom>) -> Self {
        let mut moments = Self::default();
        atoms.for_each(|atom| moments.add(atom));
        moments
    }

    #[inline]
    fn add(&mut self, (amount, mass): Atom) {
        self.origin = if self.mass == 0.0 { amount } else { self.origin };
        let offset = amount - self.origin;
        (self.mass, self.sum, self.squares) =
            (self.mass + mass, self.sum + mass * offset, self.squares + mass * offset * offset);
    }

    pub fn mean(&self) -> f64 {
        self.origin + self.sum / self.mass
    }

    /// Σ mass·(amount − mean)², which is the variance if the mass is 1.
    pub fn squared_deviation(&self) -> f64 {
        (self.squares - self.sum * (self.sum / self.mass)).max(0.0)
    }

    /// Whether the amounts differ by more than rounding.
    fn has_spread(&self) -> bool {
        self.squared_deviation() > self.mass * (1e-14 * self.origin).powi(2)
    }
}

/// Atoms on their way through one outcome, which adds its discounted `reward` and scales their mass.
#[derive(Clone, Copy)]
pub(super) struct Flow<'a> {
    pub next: Option<u32>,
    pub atoms: &'a [Atom],
    pub moments: &'a Moments,
    pub reward: f64,
    pub probability: f64,
}

impl<'a> Flow<'a> {
    /// A flow that leaves the atoms as they are.
    pub fn identity(atoms: &'a [Atom], moments: &'a Moments) -> Self {
        Self { next: None, atoms, moments, reward: 0.0, probability: 1.0 }
    }

    /// The atoms as they arrive, without those of negligible mass.
    pub fn arrivals(self) -> impl Iterator<Item = Atom> {
        self.atoms.iter().filter_map(move |&atom| self.arrival(atom))
    }

    #[inline(always)]
    fn arrival(&self, (amount, mass): Atom) -> Option<Atom> {
        Some((amount + self.reward, mass * self.probability)).filter(|&(_, mass)| mass > 1e-200)
    }

    fn mass(&self) -> f64 {
        self.moments.mass * self.probability
    }
}

/// The atoms of some states at one step.
#[derive(Default)]
pub(super) struct AtomTable {
    atoms: Vec<Atom>,
    /// Each state, with its range of `atoms` and their moments.
    states: Vec<(usize, Range<usize>, Moments)>,
    /// The variance that merging has removed.
    pub lost_variance: f64,
    /// Scratch space for merging: the bins, and the indices of those that are not empty.
    bins: Vec<Moments>,
    used_bins: Vec<u32>,
}

impl AtomTable {
    /// Each state, with its atoms and their moments.
    pub fn states(&self) -> impl Iterator<Item = (usize, &[Atom], &Moments)> {
        self.states.iter().map(|(state, range, moments)| (*state, &self.atoms[range.clone()], moments))
    }

    /// Merges `flows` into at most `count` atoms of `state`.
    pub fn add(&mut self, state: usize, flows: &[Flow], count: usize) {
        let first = self.atoms.len();
        self.merge(flows, count, MAX_SPLITS);
        self.close(state, first);
    }

    fn clear(&mut self) {
        self.atoms.clear();
        self.states.clear();
    }

    /// Makes the atoms from the `first` on those of `state`.
    fn close(&mut self, state: usize, first: usize) {
        let (range, moments) = (first..self.atoms.len(), Moments::of(self.atoms[first..].iter().copied()));
        self.states.extend((!range.is_empty()).then_some((state, range, moments)));
    }

    /// Sorts the atoms into `count` bins, which are narrowest at the mean, and appends the mean of each bin.
    ///
    /// A rare outlier makes the bins so wide that all the other atoms crowd into a few. Those bins are split again.
    fn merge(&mut self, flows: &[Flow], count: usize, splits: u32) {
        let means = Moments::of(flows.iter().map(|flow| (flow.moments.mean() + flow.reward, flow.mass())));
        let within_flows: f64 = flows.iter().map(|flow| flow.moments.squared_deviation() * flow.probability).sum();
        let deviation = ((means.squared_deviation() + within_flows) / means.mass).sqrt();
        let (mean, width, half) = (means.mean(), 4.0 * deviation + f64::MIN_POSITIVE, count as f64 / 2.0);
        self.bins.resize(self.bins.len().max(count), Moments::default());
        self.used_bins.resize(self.bins.len() + 1, 0);
        let (bins, mut used) = (&mut self.bins[..count], 0);
        let bin_of = |amount: f64| {
            let position = (half - 0.499) + half * (amount - mean) / ((amount - mean).abs() + width);
            ((position + ROUNDER).to_bits() as u32).min(count as u32 - 1)
        };
        accelerated!(f64, (), {
            let mut found = [0; BATCH];
            for (flow, atoms) in flows.iter().flat_map(|flow| flow.atoms.chunks(BATCH).map(move |own| (flow, own))) {
                // The bins of a batch are found first, since that part runs in SIMD.
                found.iter_mut().zip(atoms).for_each(|(bin, atom)| *bin = bin_of(atom.0 + flow.reward));
                for (&bin, &atom) in found.iter().zip(atoms) {
                    if let Some(atom) = flow.arrival(atom) {
                        self.used_bins[used] = bin;
                        used += usize::from(bins[bin as usize].mass == 0.0);
                        bins[bin as usize].add(atom);
                    }
                }
            }
        });
        let spare = if splits > 0 && 4 * used <= count { (count - used) as f64 } else { 0.0 };
        let mut crowded = BTreeMap::new();
        for &bin in &self.used_bins[..used] {
            let moments = std::mem::take(&mut bins[bin as usize]);
            let share = (spare * moments.mass / means.mass) as usize;
            if share >= 4 * MIN_ATOMS && moments.has_spread() {
                crowded.insert(bin, (moments, share, Vec::new()));
            } else {
                self.atoms.push((moments.mean(), moments.mass));
                self.lost_variance += moments.squared_deviation();
            }
        }
        if crowded.is_empty() {
            return;
        }
        for atom in flows.iter().flat_map(|flow| flow.arrivals()) {
            crowded.entry(bin_of(atom.0)).and_modify(|(_, _, atoms)| atoms.push(atom));
        }
        for (moments, share, atoms) in crowded.values() {
            self.merge(&[Flow::identity(atoms, moments)], *share, splits - 1);
        }
    }
}

/// Merges `atoms` down to at most `MAX_ATOMS`, and returns the variance that this removes.
pub(super) fn compress(atoms: &mut Vec<Atom>) -> f64 {
    let (moments, mut table) = (Moments::of(atoms.iter().copied()), AtomTable::default());
    table.add(0, &[Flow::identity(atoms, &moments)], MAX_ATOMS);
    *atoms = table.atoms;
    table.lost_variance
}

fn state_of(flows: &[Flow]) -> usize {
    flows[0].next.expect("these flows do not end the episode") as usize
}

/// Refills the `tables` from `flows`, which are sorted by their next state, on several threads if there are many atoms.
///
/// The variance lost in a state falls with the square of its number of atoms. The loss is therefore least when each
/// state's share of the `budget` is proportional to the cube root of its mass.
pub(super) fn refill(tables: &mut [AtomTable], flows: &[Flow], budget: f64) {
    let by_state: Vec<_> = flows.chunk_by(|a, b| a.next == b.next).collect();
    // Where every step pays the same, all paths to a state have one return, and there is nothing to share out.
    let amount = |flow: &Flow| flow.atoms[0].0 + flow.reward;
    if by_state.iter().all(|flows| flows.iter().all(|flow| flow.atoms.len() == 1 && amount(flow) == amount(&flows[0])))
    {
        tables.iter_mut().for_each(AtomTable::clear);
        for flows in by_state {
            let mass: f64 = flows.iter().flat_map(|flow| flow.arrivals()).map(|atom| atom.1).sum();
            let first = tables[0].atoms.len();
            tables[0].atoms.extend((mass > 0.0).then_some((amount(&flows[0]), mass)));
            tables[0].close(state_of(flows), first);
        }
        return;
    }
    let weights: Vec<f64> = by_state.iter().map(|flows| flows.iter().map(Flow::mass).sum::<f64>().cbrt()).collect();
    let cost: f64 = by_state.iter().zip(&weights).map(|(flows, weight)| flows.len() as f64 * weight).sum();
    let scale = budget * flows.iter().map(Flow::mass).sum::<f64>().cbrt() / cost;
    // A small step uses only the first table, so that the others need not allocate their bins.
    let (is_small, count) = (flows.iter().map(|flow| flow.atoms.len()).sum::<usize>() < 1 << 13, tables.len());
    let length = if is_small { by_state.len() } else { by_state.len().div_ceil(count) };
    tables.par_iter_mut().enumerate().with_min_len(if is_small { count } else { 1 }).for_each(|(index, table)| {
        table.clear();
        for (flows, weight) in by_state.iter().zip(&weights).skip(index * length).take(length) {
            table.add(state_of(flows), flows, ((scale * weight) as usize).clamp(MIN_ATOMS, MAX_ATOMS));
        }
    });
}
