//! The distribution of a policy's discounted return.
//!
//! It goes forward in time with, for each state, the amounts gathered on the ways there, as *atoms*. Atoms that come too
//! close are replaced by their mean, and so is all that remains once it hardly varies. Each such step keeps the mean and
//! takes away a known variance, whose sum is the mean squared distance between the true return and the computed one.

use std::ops::Range;

use super::{Chain, Yardstick};
use crate::algo::{Greedy, Progress};
use crate::criterion::Criterion;
use crate::env::{Mdp, Outcome};
use crate::error::{Error, Result, refuse};

/// About the most atoms to move, in all. That sets how many a state can hold.
const EFFORT: f64 = 1e8;
const MOST_ATOMS: usize = 1 << 16;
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

    /// Σ mass·(amount − mean)².
    pub fn scatter(&self) -> f64 {
        (self.squares - self.sum * (self.sum / self.mass)).max(0.0)
    }
}

/// Merges atoms by bins, which are finest at their mean and widen toward the tails.
struct Bins {
    heaps: Vec<Heap>,
    used: Vec<usize>,
    lost: f64,
}

impl Bins {
    fn new(count: usize) -> Self {
        Self { heaps: vec![Heap::default(); count], used: Vec::new(), lost: 0.0 }
    }

    fn merge(&mut self, atoms: &[Atom], into: &mut Vec<Atom>) {
        let (all, half) = (Heap::of(atoms.iter().copied()), self.heaps.len() as f64 / 2.0);
        let (mean, reach) = (all.mean(), 4.0 * (all.scatter() / all.mass).sqrt() + f64::MIN_POSITIVE);
        for &(amount, mass) in atoms {
            let bin =
                ((half + half * (amount - mean) / ((amount - mean).abs() + reach)) as usize).min(self.heaps.len() - 1);
            if self.heaps[bin].mass == 0.0 {
                self.used.push(bin);
            }
            self.heaps[bin].add((amount, mass));
        }
        for heap in self.used.drain(..).map(|bin| std::mem::take(&mut self.heaps[bin])) {
            into.push((heap.mean(), heap.mass));
            self.lost += heap.scatter();
        }
    }
}

/// By state, the mean and the variance of the return under a `policy` that no longer changes.
fn moments(mdp: &Mdp, policy: &[u32], gamma: f64, everywhere: bool, progress: &Progress) -> Option<Vec<(f64, f64)>> {
    let solve = |gamma: f64, reward: &dyn Fn(usize, &Outcome) -> f64| {
        let (followed, mut chain) = (mdp.following(policy, everywhere, reward), Chain::default());
        chain.follow(&followed, &vec![0; mdp.states()], false);
        chain.value(Yardstick::of(Criterion::Neutral, 0.0, gamma), progress).filter(|value| value.is_finite())?;
        Some(chain.values)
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
    pub fn of(mdp: &Mdp, greedy: &Greedy, gamma: f64, horizon: Option<u32>, progress: &Progress) -> Result<Self> {
        let (mut policy, mut changes) = (greedy.policy.clone(), greedy.changes.iter().peekable());
        let mut chain = Chain::default();
        chain.follow(mdp, &policy, greedy.steps > 0);
        let outcomes: usize = chain.steps.iter().map(|&(_, pair)| mdp.outcomes(pair as usize).len()).sum();
        let steps = (8.0 / (1.0 - gamma)).min(horizon.map_or(1000.0, f64::from));
        let mut bins = Bins::new(((EFFORT / steps / outcomes as f64) as usize).clamp(16, MOST_ATOMS));
        let mut last_bins = Bins::new(MOST_ATOMS);

        let (mut atoms, mut states, mut ended) = (Vec::new(), Vec::<(usize, Range<usize>)>::new(), Vec::new());
        for start in &mdp.starts {
            states.extend(start.next.map(|state| (state as usize, atoms.len()..atoms.len() + 1)));
            if start.next.is_some() { &mut atoms } else { &mut ended }.push((0.0, start.probability));
        }
        let (mut discount, mut tails, mut arrived) = (1.0, None, Vec::new());
        for step in 0.. {
            while let Some(change) = changes.next_if(|change| change.step == step) {
                policy[change.state as usize] = change.action;
            }
            if tails.is_none() && horizon.is_none() && changes.peek().is_none() {
                tails = moments(mdp, &policy, gamma, greedy.steps > 0, progress);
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
            let unknown =
                (0.0, if Some(step) == horizon { 0.0 } else { (mdp.reward_bound / (1.0 - gamma).max(1e-9)).powi(2) });
            let tail = |state: usize| tails.as_ref().map_or(unknown, |tails: &Vec<(f64, f64)>| tails[state]);
            let mass = |own: &Range<usize>| atoms[own.clone()].iter().map(|atom| atom.1).sum::<f64>();
            let remaining =
                discount * discount * states.iter().map(|(state, own)| mass(own) * tail(*state).1).sum::<f64>();
            if remaining <= (1e-9 * mdp.reward_bound).powi(2).max(0.01 * bins.lost) || step == MOST_STEPS {
                for (state, own) in states {
                    ended.extend(atoms[own].iter().map(|&(amount, mass)| (amount + discount * tail(state).0, mass)));
                }
                bins.lost += remaining;
                break;
            }

            let taken = |(state, own): (usize, Range<usize>)| {
                mdp.outcomes(mdp.pairs(state).start + policy[state] as usize)
                    .iter()
                    .map(move |outcome| (outcome, own.clone()))
            };
            let (mut moves, earlier): (Vec<_>, _) =
                (states.drain(..).flat_map(taken).collect(), std::mem::take(&mut atoms));
            moves.sort_by_key(|(outcome, _)| outcome.next);
            for moves in moves.chunk_by(|a, b| a.0.next == b.0.next) {
                let into = if moves[0].0.next.is_some() { &mut arrived } else { &mut ended };
                for (outcome, own) in moves {
                    let moved = earlier[own.clone()]
                        .iter()
                        .map(|&(amount, mass)| (amount + discount * outcome.reward, mass * outcome.probability));
                    into.extend(moved.filter(|atom| atom.1 > 1e-200));
                }
                if let Some(next) = moves[0].0.next.filter(|_| !arrived.is_empty()) {
                    let first = atoms.len();
                    bins.merge(&arrived, &mut atoms);
                    states.push((next as usize, first..atoms.len()));
                    arrived.clear();
                }
            }
            if ended.len() > 16 * MOST_ATOMS {
                last_bins.merge(&std::mem::take(&mut ended), &mut ended);
            }
            discount *= gamma;
        }
        if ended.len() > MOST_ATOMS {
            last_bins.merge(&std::mem::take(&mut ended), &mut ended);
        }
        ended.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // Two ways to one amount can round differently.
        let same = |a: &Atom, b: &Atom| b.0 - a.0 <= 1e-14 * a.0.abs();
        let atoms = ended.chunk_by(same).map(|equal| (equal[0].0, equal.iter().map(|atom| atom.1).sum())).collect();
        Ok(Self { atoms, lost: bins.lost + last_bins.lost })
    }
}
