//! The distribution of a policy's discounted return.
//!
//! It goes forward in time with, for each state, the amounts gathered on the ways there, as *atoms*. Atoms that come too
//! close are replaced by their mean, and so is all that remains once it hardly varies. Each such step keeps the mean and
//! takes away a known variance, whose sum is the mean squared distance between the true return and the computed one.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::over_time::Course;
use super::{Chain, ENDLESS, MOST_SWEEPS, Objective};
use crate::criterion::Criterion;
use crate::error::{Error, Result, refuse};
use crate::model::{Mdp, Outcome};
use crate::policy::Policy;
use crate::progress::Progress;

/// About the most atoms to move, in all. That sets how many a state can hold.
const EFFORT: f64 = 1e8;
const FEWEST_ATOMS: usize = 16;
const MOST_ATOMS: usize = 1 << 16;
/// How often bins may be split again. Each time deals with one more kind of outlier.
const MOST_SPLITS: u32 = 4;
const MOST_STEPS: u32 = 100_000_000;

/// An amount, and its probability.
pub(crate) type Atom = (f64, f64);

pub(crate) struct Distribution {
    /// In rising order.
    pub atoms: Vec<Atom>,
    /// The variance that they lack.
    pub lost: f64,
}

/// The mass of some atoms, and their moments about the first: near it, so that nothing cancels.
#[derive(Clone, Copy, Default)]
pub(crate) struct Heap {
    mass: f64,
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Heap {
    pub fn of(atoms: impl Iterator<Item = Atom>) -> Self {
        let mut heap = Self::default();
        atoms.for_each(|atom| heap.add(atom));
        heap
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

    /// Whether its amounts differ by more than two ways to one amount can round.
    fn is_mixed(&self) -> bool {
        self.scatter() > self.mass * (1e-14 * self.origin).powi(2)
    }

    /// Σ mass·(amount − mean)².
    pub fn scatter(&self) -> f64 {
        (self.squares - self.sum * (self.sum / self.mass)).max(0.0)
    }
}

/// The atoms of one state.
struct Holding {
    state: usize,
    atoms: Range<usize>,
    heap: Heap,
}

/// The atoms that one outcome carries on, with what it adds to their amounts and its probability.
#[derive(Clone, Copy)]
struct Flow<'a> {
    next: Option<u32>,
    atoms: &'a [Atom],
    heap: &'a Heap,
    gain: f64,
    probability: f64,
}

impl Flow<'_> {
    fn atoms(self) -> impl Iterator<Item = Atom> {
        let moved = self.atoms.iter().map(move |&(amount, mass)| (amount + self.gain, mass * self.probability));
        moved.filter(|atom| atom.1 > 1e-200)
    }

    fn mass(&self) -> f64 {
        self.heap.mass * self.probability
    }
}

/// Atoms by state, as they are merged by bins, which are finest at their mean and widen toward the tails.
#[derive(Default)]
struct Merged {
    atoms: Vec<Atom>,
    holdings: Vec<Holding>,
    lost: f64,
    bins: Vec<Heap>,
    used: Vec<usize>,
}

impl Merged {
    /// Merges `flows` into at most `count` atoms of `state`.
    fn add(&mut self, state: usize, flows: &[Flow], count: usize) {
        let first = self.atoms.len();
        self.merge(flows, count, MOST_SPLITS);
        let (atoms, heap) = (first..self.atoms.len(), Heap::of(self.atoms[first..].iter().copied()));
        self.holdings.extend((!atoms.is_empty()).then_some(Holding { state, atoms, heap }));
    }

    /// A rare amount far out makes the bins so wide that all the others crowd into a few. Those are then split again.
    fn merge(&mut self, flows: &[Flow], count: usize, splits: u32) {
        let means = Heap::of(flows.iter().map(|flow| (flow.heap.mean() + flow.gain, flow.mass())));
        let scatter = means.scatter() + flows.iter().map(|flow| flow.heap.scatter() * flow.probability).sum::<f64>();
        let (mean, reach, half) =
            (means.mean(), 4.0 * (scatter / means.mass).sqrt() + f64::MIN_POSITIVE, count as f64 / 2.0);
        self.bins.resize(self.bins.len().max(count), Heap::default());
        self.used.resize(self.bins.len() + 1, 0);
        let (bins, mut used) = (&mut self.bins[..count], 0);
        let bin_of = |amount: f64| {
            ((half + half * (amount - mean) / ((amount - mean).abs() + reach)) as u32 as usize).min(count - 1)
        };
        for flow in flows {
            for (amount, mass) in flow.atoms() {
                let bin = bin_of(amount);
                self.used[used] = bin;
                used += usize::from(bins[bin].mass == 0.0);
                bins[bin].add((amount, mass));
            }
        }
        let spare = if splits > 0 && 4 * used <= count { (count - used) as f64 } else { 0.0 };
        let mut crowded = BTreeMap::new();
        for &bin in &self.used[..used] {
            let heap = std::mem::take(&mut bins[bin]);
            let share = (spare * heap.mass / means.mass) as usize;
            if share >= 4 * FEWEST_ATOMS && heap.is_mixed() {
                crowded.insert(bin, (heap, share, Vec::new()));
            } else {
                self.atoms.push((heap.mean(), heap.mass));
                self.lost += heap.scatter();
            }
        }
        for atom in flows.iter().take_while(|_| !crowded.is_empty()).flat_map(|flow| flow.atoms()).collect::<Vec<_>>() {
            crowded.entry(bin_of(atom.0)).and_modify(|(_, _, atoms)| atoms.push(atom));
        }
        for (heap, share, atoms) in crowded.values() {
            self.merge(&[Flow { next: None, atoms, heap, gain: 0.0, probability: 1.0 }], *share, splits - 1);
        }
    }

    /// Leaves at most `MOST_ATOMS` of `atoms`, and returns the variance that this loses.
    fn thin(atoms: &mut Vec<Atom>) -> f64 {
        let (heap, mut merged) = (&Heap::of(atoms.iter().copied()), Self::default());
        merged.add(0, &[Flow { next: None, atoms, heap, gain: 0.0, probability: 1.0 }], MOST_ATOMS);
        *atoms = merged.atoms;
        merged.lost
    }

    /// Takes in the `flows` to each state, which are in order of that, on all threads if they are many. An atom's
    /// loss falls with the square of their number, so a state's share of the `budget` goes by the cube root of its mass.
    fn take_in(parts: &mut [Self], flows: &[Flow], budget: f64) {
        let arrivals: Vec<_> = flows.chunk_by(|a, b| a.next == b.next).collect();
        let weights: Vec<f64> = arrivals.iter().map(|flows| flows.iter().map(Flow::mass).sum::<f64>().cbrt()).collect();
        let cost: f64 = arrivals.iter().zip(&weights).map(|(flows, weight)| flows.len() as f64 * weight).sum();
        let scale = budget * flows.iter().map(Flow::mass).sum::<f64>().cbrt() / cost;
        // A small step goes to the first part alone, which spares the others their bins.
        let (is_small, count) = (flows.iter().map(|flow| flow.atoms.len()).sum::<usize>() < 1 << 13, parts.len());
        let length = if is_small { arrivals.len() } else { arrivals.len().div_ceil(count) };
        parts.par_iter_mut().enumerate().with_min_len(if is_small { count } else { 1 }).for_each(|(index, part)| {
            part.atoms.clear();
            part.holdings.clear();
            for (flows, weight) in arrivals.iter().zip(&weights).skip(index * length).take(length) {
                let state = flows[0].next.expect("these flows go on") as usize;
                part.add(state, flows, ((scale * weight) as usize).clamp(FEWEST_ATOMS, MOST_ATOMS));
            }
        });
    }
}

/// The mean and the variance of the return from these `states` on, under a `policy` that no longer changes.
fn moments(mdp: &Mdp, policy: &[u32], gamma: f64, states: &[usize], progress: &Progress) -> Option<Vec<(f64, f64)>> {
    let solve = |gamma: f64, reward: &dyn Fn(usize, &Outcome) -> f64| {
        let (followed, mut chain) = (mdp.following(policy, reward), Chain::default());
        chain.follow_from(&followed, &vec![0; mdp.states()], false, states.iter().copied());
        chain.solve(Objective::of(Criterion::Neutral, 0.0, gamma), MOST_SWEEPS, progress)?;
        let limit = if gamma == 1.0 { ENDLESS } else { f64::INFINITY };
        states.iter().all(|&state| chain.values[state].abs() < limit).then_some(chain.values)
    };
    let means = solve(gamma, &|_, outcome| outcome.reward)?;
    let surprise = |state: usize, outcome: &Outcome| {
        outcome.reward + gamma * outcome.next.map_or(0.0, |next| means[next as usize]) - means[state]
    };
    let variances = solve(gamma * gamma, &|state, outcome| surprise(state, outcome).powi(2))?;
    Some(means.into_iter().zip(variances).collect())
}

impl Distribution {
    /// With no `horizon`, the policy of the last step goes on for ever.
    pub fn of(mdp: &Mdp, policy: &Policy, gamma: f64, horizon: Option<u32>, progress: &Progress) -> Result<Self> {
        let (mut actions, mut changes) = (policy.actions.clone(), policy.changes.iter().peekable());
        let course = Course::new(mdp, policy, Objective::of(Criterion::Neutral, 0.0, gamma), progress);
        let (smallest, largest) = course.reward_sizes();
        // The variance that is too small to matter: beside the smallest reward, and beside all that was ever to come.
        let (fine, mut most_to_come) = ((1e-9 * smallest.min(largest)).powi(2), 0.0_f64);
        let budget = EFFORT / (8.0 / (1.0 - gamma)).min(horizon.map_or(1000.0, f64::from));
        // A fixed number of parts, so that the sums do not depend on the threads.
        let [mut now, mut earlier]: [[Merged; 8]; 2] = Default::default();
        let (mut discount, mut tails, mut ended, mut lost) = (1.0, None, Vec::new(), 0.0);
        let (nothing, heap) = (&[(0.0, 1.0)], &Heap::of([(0.0, 1.0)].into_iter()));
        for &Outcome { next, probability, .. } in &mdp.starts {
            match next {
                Some(state) => {
                    now[0].add(state as usize, &[Flow { next, atoms: nothing, heap, gain: 0.0, probability }], 1)
                }
                None => ended.push((0.0, probability)),
            }
        }
        for step in 0.. {
            while let Some(change) = changes.next_if(|change| change.step == step) {
                actions[change.state as usize] = change.action;
            }
            if tails.is_none() && horizon.is_none() && changes.peek().is_none() {
                tails = moments(mdp, &actions, gamma, &course.states, progress);
                if tails.is_none() && !progress.is_stopped() {
                    let cause = if gamma < 1.0 {
                        "its rewards are too large to square"
                    } else {
                        "at γ = 1, it has to end its episodes"
                    };
                    refuse!("this policy's return has no finite mean and variance: {cause}");
                }
            }
            if progress.is_stopped() {
                return Err(Error::Interrupted);
            }
            let unknown = (0.0, if Some(step) == horizon { 0.0 } else { (largest / (1.0 - gamma).max(1e-9)).powi(2) });
            let tail = |state: usize| tails.as_ref().map_or(unknown, |tails: &Vec<(f64, f64)>| tails[state]);
            std::mem::swap(&mut now, &mut earlier);
            let holdings = || {
                earlier.iter().flat_map(|part| part.holdings.iter().map(|own| (own, &part.atoms[own.atoms.clone()])))
            };
            let to_come = |own: &Holding| discount * discount * own.heap.mass * tail(own.state).1;
            let (count, remaining) =
                holdings().fold((0.0, 0.0), |(count, sum), (own, _)| (count + 1.0, sum + to_come(own)));
            most_to_come = most_to_come.max(remaining);
            let is_last = remaining <= fine.min(1e-18 * most_to_come).max(0.01 * lost) || step == MOST_STEPS;
            // States that can add next to nothing to what is lost already are ended early.
            let negligible = if is_last { f64::INFINITY } else { 0.005 * lost / count / f64::from(step + 1) };

            let mut flows = Vec::new();
            for (own, atoms) in holdings() {
                if to_come(own) <= negligible && (is_last || tails.is_some()) {
                    ended.extend(atoms.iter().map(|&(amount, mass)| (amount + discount * tail(own.state).0, mass)));
                    lost += to_come(own);
                    continue;
                }
                for &Outcome { next, probability, reward } in
                    mdp.outcomes(mdp.pairs(own.state).start + actions[own.state] as usize)
                {
                    let flow = Flow { next, atoms, heap: &own.heap, gain: discount * reward, probability };
                    if next.is_some() { flows.push(flow) } else { ended.extend(flow.atoms()) }
                }
            }
            if ended.len() > if flows.is_empty() { MOST_ATOMS } else { 16 * MOST_ATOMS } {
                lost += Merged::thin(&mut ended);
            }
            if flows.is_empty() {
                break;
            }
            flows.par_sort_by_key(|flow| flow.next);
            Merged::take_in(&mut now, &flows, budget);
            lost += now.iter_mut().map(|part| std::mem::take(&mut part.lost)).sum::<f64>();
            discount *= gamma;
        }
        ended.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // Two ways to one amount can round differently.
        let same = |a: &Atom, b: &Atom| b.0 - a.0 <= 1e-14 * a.0.abs();
        let atoms = ended.chunk_by(same).map(|equal| (equal[0].0, equal.iter().map(|atom| atom.1).sum())).collect();
        Ok(Self { atoms, lost })
    }
}
