//! The model as learners sample it, on the CPU and on the GPU.
//!
//! A run's table is an array of *slots*, and a state is known by the first slot of its row. Row 0 stands for the end
//! of the episode and stays 0, so a transition that ends needs no special case.

use std::hint::{black_box, select_unpredictable};

use super::row::{ROW, best};
use crate::engine::{Job, Run};
use crate::model::{Mdp, Outcome};
use crate::num::{Float, device_struct, random};
use crate::policy::Policy;

/// The row that follows the end of an episode.
pub(crate) const END: u32 = 0;

/// The most buckets of a model that are packed.
const MOST_PACKED: usize = if cfg!(test) { 32 } else { 1 << 20 };

device_struct! {
    /// Taking the action of `slot` paid `reward`, and led to the row `next`.
    struct Transition<T> {
        reward: T,
        next: u32,
        slot: u32,
    }
}

/// Outcomes are drawn in constant time by the alias method: pick one of the slot's *buckets*, then one of its two sides.
pub(crate) struct LearnerModel<T> {
    /// A table of zeros and padding.
    pub blank: Vec<T>,
    /// Each state's row.
    pub rows: Vec<u32>,
    /// The buckets that an episode's first row is drawn from, each as its chance and its two rows.
    pub starts: Vec<[u32; 3]>,
    /// The number of actions of the row that starts at slot `ROW`·i.
    pub actions: Vec<u32>,
    /// That number, if it is the same in all states, else 0.
    pub width: u32,
    pub longest: usize,
    /// Where each slot's buckets start. Empty if each has just one, at its own index.
    pub first_bucket: Vec<u32>,
    /// The chance of each bucket's second side, in units of 2⁻³².
    pub chances: Vec<u32>,
    /// The two sides of each bucket.
    pub transitions: Vec<Transition<T>>,
    /// For a small model, each bucket as a row that vectors can load: the bits of its chance, the
    /// bits of its two next rows (over `ROW`, 16 bits each), and its two rewards. Otherwise empty.
    pub packed: Vec<[T; 4]>,
}

impl<T: Float> LearnerModel<T> {
    pub fn new(mdp: &Mdp) -> Self {
        let (mut blank, mut actions, mut rows) = (vec![T::default(); ROW], vec![1], vec![END; mdp.states()]);
        for state in mdp.acting_states() {
            let count = mdp.pairs(state).len();
            rows[state] = blank.len() as u32;
            blank.resize(blank.len() + count, T::default());
            blank.resize(blank.len().next_multiple_of(ROW), T::from_f64(f64::NEG_INFINITY));
            actions.resize(blank.len() / ROW, count as u32);
        }
        let width = if actions[1..].iter().all(|&count| count == actions[1]) { actions[1] } else { 0 };
        let longest = actions.iter().fold(0, |most, &count| most.max(count as usize));

        // With one bucket for each pair, a slot can be the index of its own, if the padding gets buckets too.
        let (is_direct, spare) = (mdp.extremes.most_outcomes <= 2, [T::from_f64(f64::NEG_INFINITY); ROW]);
        let room = 2 * ROW + if is_direct { blank.len() } else { mdp.outcome_count() };
        let (mut chances, mut transitions) = (Vec::with_capacity(room), Vec::with_capacity(2 * room));
        let mut first_bucket = Vec::with_capacity(if is_direct { 0 } else { blank.len() + ROW });
        let row = |outcome: Outcome| outcome.next.map_or(END, |next| rows[next as usize]);
        let (mut pairs, mut splitter) = (0..mdp.pair_count(), AliasBuilder::default());
        // A spare row at the end lets a vector load four items from any real one on.
        for (slot, q) in blank.iter().chain(&spare).enumerate() {
            let outcomes = match (ROW..blank.len()).contains(&slot) {
                true if q.finite() => mdp.outcomes(pairs.next().expect("each pair has a slot")),
                true if !is_direct => &[],
                _ => &[Outcome { next: None, probability: 1.0, reward: 0.0 }],
            };
            first_bucket.extend((!is_direct).then_some(chances.len() as u32));
            splitter.for_each_bucket(outcomes, |sides, chance| {
                chances.push(chance);
                for outcome in sides {
                    transitions.push(Transition {
                        reward: T::from_f64(outcome.reward),
                        next: row(outcome),
                        slot: slot as u32,
                    });
                }
            });
        }
        let pack = |(&chance, sides): (&u32, &[Transition<T>])| {
            let next = (sides[0].next / ROW as u32) | (sides[1].next / ROW as u32) << 16;
            [T::from_low_bits(chance), T::from_low_bits(next), sides[0].reward, sides[1].reward]
        };
        let packable = actions.len() <= 1 << 16 && chances.len() <= MOST_PACKED;
        let packed = chances.iter().zip(transitions.chunks(2)).take_while(|_| packable).map(pack).collect();

        // An episode that starts at its end teaches nothing, and is not drawn.
        let acting = || mdp.starts.iter().filter(|start| start.next.is_some());
        let (total, mut starts) = (acting().map(|start| start.probability).sum::<f64>(), Vec::new());
        let scaled: Vec<_> =
            acting().map(|start| Outcome { probability: start.probability / total, ..*start }).collect();
        splitter.for_each_bucket(&scaled, |[first, second], chance| starts.push([chance, row(first), row(second)]));
        Self { blank, rows, starts, actions, width, longest, first_bucket, chances, transitions, packed }
    }

    /// The number of actions, if it is the same in all states and they fit in one [`ROW`].
    #[inline(always)]
    pub fn short_width(&self) -> Option<u32> {
        Some(self.width).filter(|width| (1..=ROW as u32).contains(width))
    }

    /// The row in which all episodes begin, if they do.
    pub fn only_start(&self) -> Option<u32> {
        let [[_, first, second]] = self.starts[..] else { return None };
        (first == second).then_some(first)
    }

    /// The row in which an episode begins. It takes a `word` only if there are several.
    #[inline(always)]
    pub fn start(&self, word: impl FnOnce() -> u32) -> u32 {
        self.only_start().unwrap_or_else(|| {
            let (word, buckets) = (word(), self.starts.len() as u32);
            let [chance, first, second] = self.starts[random::below(word, buckets) as usize];
            if word.wrapping_mul(buckets) < chance { second } else { first }
        })
    }

    /// Sets `table` to what `run` starts from. A run that follows a policy has all other actions at −∞, so that
    /// its greedy action is the policy's.
    pub fn fill(&self, job: &Job, run: &Run, table: &mut [T]) {
        table.copy_from_slice(&self.blank);
        let (values, policy) =
            (job.inputs.values.as_ref(), run.learner.policy.map(|index| &job.inputs.policies[index as usize]));
        if run.learner.q_init == 0.0 && values.is_none() && policy.is_none() {
            return;
        }
        for state in job.mdp.acting_states() {
            for (action, pair) in job.mdp.pairs(state).enumerate() {
                let is_open = policy.is_none_or(|policy| policy[state] as usize == action);
                let q =
                    job.kind.precision.stored(T::from_f64(values.map_or(run.learner.q_init, |values| values[pair])));
                // A first value that overflows does so upward, since a row that is all −∞ would tie with its padding.
                let q = if q.finite() { q } else { T::from_f64(f64::INFINITY) };
                table[self.rows[state] as usize + action] = if is_open { q } else { T::from_f64(f64::NEG_INFINITY) };
            }
        }
    }

    /// The best Q of each start state.
    pub fn start_values(&self, mdp: &Mdp, table: &[T]) -> impl Iterator<Item = f64> {
        mdp.start_states().map(|state| best(self.row(table, self.rows[state])).0.to_f64())
    }

    /// The bucket that the random `word` picks for `slot`, and the word that picks its side.
    #[inline(always)]
    fn bucket(&self, slot: u32, word: u32) -> (u32, u32) {
        if self.first_bucket.is_empty() {
            (slot, word)
        } else {
            let first = self.first_bucket[slot as usize];
            let buckets = self.first_bucket[slot as usize + 1] - first;
            // The whole part of word·buckets/2³² picks the bucket, and the fraction is again uniform.
            (first + random::below(word, buckets), word.wrapping_mul(buckets))
        }
    }

    /// The index of the transition that the random `word` picks for `slot`.
    #[inline(always)]
    pub fn sample(&self, slot: u32, word: u32) -> u32 {
        let (bucket, word) = self.bucket(slot, word);
        2 * bucket + u32::from(word < self.chances[bucket as usize])
    }

    /// The reward and the next row of that transition, for a loop that has nothing else to do while it waits. Both sides
    /// of the bucket are loaded before one is picked.
    #[inline(always)]
    pub fn outcome(&self, slot: u32, word: u32) -> (T, u32) {
        let (bucket, word) = self.bucket(slot, word);
        let [first, second] = self.transitions.as_chunks().0[bucket as usize];
        let is_second = word < self.chances[bucket as usize];
        let reward = self.transitions[2 * bucket as usize + usize::from(is_second)].reward;
        (reward, select_unpredictable(is_second, second.next, first.next))
    }

    /// Loads what a step from `row` will read, so that on a large model those cache misses overlap with the table's.
    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        if self.packed.is_empty() {
            let first = self.first_bucket.get(row as usize).map_or(row as usize, |&first| first as usize);
            black_box((self.chances[first], self.transitions[2 * first].next, self.transitions[2 * first + 3].next));
        }
    }

    /// The number of actions in `row`.
    #[inline(always)]
    pub fn count(&self, row: u32) -> u32 {
        if self.width > 0 && row != END { self.width } else { self.actions[row as usize / ROW] }
    }

    /// The greedy action in `row`. It goes by whole [`ROW`]s, since a branch for each action could not be predicted.
    #[inline(always)]
    pub fn greedy(&self, table: &[T], row: u32) -> u32 {
        let of_part = |&[a, b, c, d]: &[T; ROW]| {
            let (front, back) = (a.at_least(b), c.at_least(d));
            (front.at_least(back), select_unpredictable(front < back, 2 + u32::from(c < d), u32::from(a < b)))
        };
        let (parts, _) = table[row as usize..].as_chunks::<ROW>();
        let (mut best, mut greedy) = of_part(&parts[0]);
        for first in (ROW..self.count(row) as usize).step_by(ROW) {
            let (q, action) = of_part(&parts[first / ROW]);
            (best, greedy) = (best.at_least(q), select_unpredictable(best < q, first as u32 + action, greedy));
        }
        greedy
    }

    /// The greedy action in each state.
    pub fn policy(&self, table: &[T]) -> Vec<u32> {
        let action = |&row: &u32| match row {
            END => Policy::NO_ACTION,
            _ if self.width == 1 => 0,
            _ => self.greedy(table, row),
        };
        self.rows.iter().map(action).collect()
    }

    /// The Q of the actions in `row`.
    #[inline(always)]
    pub fn row<'a>(&self, table: &'a [T], row: u32) -> &'a [T] {
        &table[row as usize..][..self.count(row) as usize]
    }
}

/// The outcomes that have less than a bucket's worth of mass left, and the others.
#[derive(Default)]
struct AliasBuilder([Vec<(Outcome, f64)>; 2]);

impl AliasBuilder {
    /// Splits a distribution into equally likely buckets (Vose, 1991), and passes each one's two sides and the chance of
    /// the second, in units of 2⁻³².
    fn for_each_bucket(&mut self, outcomes: &[Outcome], mut take: impl FnMut([Outcome; 2], u32)) {
        let mut bucket = |sides, chance: f64| take(sides, (chance * (1u64 << 32) as f64 + 0.5) as u32);
        match *outcomes {
            [] => return,
            [only] => return bucket([only; 2], 0.0),
            [first, second] => return bucket([first, second], second.probability),
            _ => {}
        }
        let left = &mut self.0;
        for (outcome, mass) in outcomes.iter().map(|&outcome| (outcome, outcome.probability * outcomes.len() as f64)) {
            left[usize::from(mass >= 1.0)].push((outcome, mass));
        }
        while let (Some(&(outcome, mass)), Some(&(donor, donor_mass))) = (left[0].last(), left[1].last()) {
            bucket([donor, outcome], mass);
            left.iter_mut().for_each(|some| _ = some.pop());
            let mass = donor_mass - (1.0 - mass);
            left[usize::from(mass >= 1.0)].push((donor, mass));
        }
        // Each of the rest fills a bucket of its own, up to rounding.
        left.iter_mut().flat_map(|some| some.drain(..)).for_each(|(outcome, _)| bucket([outcome; 2], 0.0));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_mdp, seeded};

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn evenly_spread_words_draw_each_outcome_in_proportion(mdp in any_mdp()) {
            let (model, draws) = (LearnerModel::<f64>::new(&mdp), 1u32 << 14);
            let slots: Vec<u32> = (ROW..model.blank.len()).filter(|&slot| model.blank[slot] == 0.0).map(|slot| slot as u32).collect();
            for (pair, &slot) in slots.iter().enumerate() {
                let drawn: Vec<_> = (0..draws).map(|i| model.transitions[model.sample(slot, i << 18) as usize]).collect();
                for outcome in mdp.outcomes(pair) {
                    let next = outcome.next.map_or(END, |next| slots[mdp.pairs(next as usize).start]);
                    let hits = drawn.iter().filter(|t| (t.slot, t.next, t.reward) == (slot, next, outcome.reward));
                    prop_assert!((hits.count() as f64 / f64::from(draws) - outcome.probability).abs() < 1e-3);
                }
            }
        }
    }
}
