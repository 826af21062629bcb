//! Checks a model that the user gave, in whatever form, and builds it on all threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::costs::Ending;
use super::{Extremes, Footprint, MAX_OUTCOMES, MAX_STATES, MdpBuilder, Outcome, fingerprint};
use crate::parallel;

/// The state-action pairs that a thread takes at a time.
const CHUNK: usize = if cfg!(test) { 3 } else { 4096 };
/// Up to so many outcomes are sorted by counting, which has no branch to mispredict.
const SORTED_BY_COUNTING: usize = 32;
/// A model with more states than this was not typed, and is not searched for misspelt states.
const MOST_TYPED: usize = 2_000;

/// Refuses probabilities of `what` whose `total` is too far from 1 to have been rounded.
pub(crate) fn check_total(total: f64, what: impl FnOnce() -> String) -> Result<(), String> {
    if (total - 1.0).abs() <= 1.000001e-3 {
        return Ok(());
    }
    Err(format!("the probabilities of {} sum to {}; make them sum to 1", what(), (total * 1e9).round() / 1e9 + 0.0))
}

/// Where a model comes from, which decides how its probabilities are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A list of outcomes. Each action's probabilities are scaled to sum to exactly 1.
    List,
    /// Matrices. In addition, a state lacks an action whose probabilities are all 0.
    Matrices,
    /// A model that was assembled before, whose probabilities must keep their last bits.
    Stored,
}

/// A model's state-action pairs, in order of state and then of action.
pub(super) struct Pairs<'a, Outcomes> {
    pub origin: Origin,
    pub states: usize,
    pub keys: &'a [(u32, u32)],
    /// Gives the outcomes of a pair from its position in `keys`.
    pub outcomes: Outcomes,
    /// Gives the words for a state, or for one of its actions.
    pub describe: &'a (dyn Fn(u32, Option<u32>) -> String + Sync),
}

pub(super) struct Assembled {
    pub draft: MdpBuilder,
    /// Each pair's action. It is empty if every state's actions are numbered from 0 without gaps.
    pub action_of_pair: Vec<u32>,
    /// The position in `keys` of each pair that the model has.
    kept: Vec<u32>,
    pub footprint: Footprint,
    pub fingerprint: u64,
}

impl<I: Iterator<Item = Outcome>, Outcomes: Fn(usize) -> I + Sync> Pairs<'_, Outcomes> {
    pub fn assemble(&self) -> Result<Assembled, String> {
        if self.states as u64 > MAX_STATES {
            return Err(format!("the states are past the limit of {MAX_STATES}"));
        }
        let lengths: Vec<_> = parallel::map_indices(self.keys.len(), CHUNK, |pair| self.length(pair));
        if lengths.iter().flatten().map(|&length| u64::from(length)).sum::<u64>() > MAX_OUTCOMES {
            return Err(format!("the outcomes are past the limit of {MAX_OUTCOMES}"));
        }

        // The pairs that the model keeps, and where those of each state and the outcomes of each pair begin.
        let (mut kept, mut first_pair, mut first_outcome) = (Vec::new(), vec![0], vec![0]);
        let (mut listed, mut has_gaps) = (self.keys.iter().zip(lengths).enumerate().peekable(), false);
        for state in 0..self.states as u32 {
            let (first, mut forbids) = (kept.len(), false);
            while let Some((pair, (&(_, action), length))) = listed.next_if(|(_, (key, _))| key.0 == state) {
                forbids |= length.is_none();
                if let Some(length) = length.filter(|&length| length > 0 || self.origin != Origin::Matrices) {
                    has_gaps |= action as usize != kept.len() - first;
                    first_outcome.push(first_outcome[kept.len()] + length);
                    kept.push(pair as u32);
                }
            }
            if forbids && kept.len() == first {
                return Err(format!(
                    "every action of {} has the reward -inf; allow one, or remove them all to end the episode there",
                    (self.describe)(state, None)
                ));
            }
            first_pair.push(kept.len() as u32);
        }
        if let Some((_, (&(state, _), _))) = listed.next() {
            return Err(format!("there is no state {state}, since the model has {}", self.states));
        } else if kept.is_empty() {
            return Err("no state has an action, since each is terminal or its probabilities are all zeros".into());
        }

        let (outcomes, extremes, fingerprint) = self.all_outcomes(&kept, &first_outcome)?;
        let action_of_pair = kept.iter().take_while(|_| has_gaps).map(|&pair| self.keys[pair as usize].1).collect();
        let draft = MdpBuilder::of(first_pair, first_outcome, outcomes, extremes);
        let footprint = draft.draft().footprint();
        Ok(Assembled { draft, action_of_pair, kept, footprint, fingerprint })
    }

    /// Passes `(pair, entry, index)` for each outcome of the `wanted` pairs that the model has. That is the `entry`-th
    /// which was listed for the pair, and it has this `index` in the model.
    pub fn trace(&self, model: &Assembled, wanted: &dyn Fn(usize) -> bool, take: &mut dyn FnMut(usize, usize, usize)) {
        let mut entries = Vec::new();
        for (own, pair) in model.kept.iter().map(|&pair| pair as usize).enumerate().filter(|&(_, pair)| wanted(pair)) {
            entries.clear();
            entries.extend((self.outcomes)(pair).map(|own| own.probability).enumerate().filter(|own| own.1 != 0.0));
            // Scaling can make two probabilities equal, so it has to come before the sort here too.
            let total: f64 = entries.iter().map(|entry| entry.1).sum();
            entries.sort_by(|a, b| (b.1 / total).total_cmp(&(a.1 / total)));
            let indices = model.draft.draft().outcome_indices(own..own + 1);
            entries.iter().zip(indices).for_each(|(&(entry, _), index)| take(pair, entry, index));
        }
    }

    /// Tells the `model` where its outcomes that are marked as endings lead: to `state(pair, entry)`, if that is known.
    pub fn note_endings(&self, model: &mut Assembled, state: &dyn Fn(usize, usize) -> Option<u32>) {
        let (mut endings, draft) = (Vec::new(), model.draft.draft());
        let ends = |pair| draft.extremes.ends && (self.outcomes)(pair).any(|outcome| outcome.next.is_none());
        self.trace(model, &ends, &mut |pair, entry, index| {
            let state = state(pair, entry).filter(|_| draft.outcomes[index].next.is_none());
            let state = state.filter(|&state| (state as usize) < self.states);
            endings.extend(state.map(|state| Ending { outcome: index as u32, state, is_absorbed: false }));
        });
        model.draft.0.endings = endings;
    }

    /// The number of outcomes that can happen, or `None` if a reward of −∞ forbids the action.
    fn length(&self, pair: usize) -> Option<u32> {
        let (mut possible, mut forbidding, mut is_marked) = (0, 0, false);
        for Outcome { probability, reward, .. } in (self.outcomes)(pair) {
            let (is_possible, forbids) = (probability != 0.0, reward == f64::NEG_INFINITY);
            (possible, forbidding) = (possible + u32::from(is_possible), forbidding + u32::from(is_possible & forbids));
            is_marked |= forbids;
        }
        let is_forbidden = is_marked && forbidding == possible && (possible > 0 || self.origin != Origin::Matrices);
        (!is_forbidden).then_some(possible)
    }

    /// The outcomes of the `kept` pairs, their extremes and their fingerprint.
    fn all_outcomes(&self, kept: &[u32], first_outcome: &[u32]) -> Result<(Vec<Outcome>, Extremes, u64), String> {
        let span = |pairs: &Range<usize>| (first_outcome[pairs.end] - first_outcome[pairs.start]) as usize;
        let (count, mut outcomes) = (span(&(0..kept.len())), Vec::new());
        outcomes.reserve_exact(count);
        let mut room = &mut outcomes.spare_capacity_mut()[..count];
        let chunks = (0..kept.len()).step_by(CHUNK).map(|first| first..kept.len().min(first + CHUNK));
        let chunks = chunks.map(|pairs| (room.split_off_mut(..span(&pairs)).expect("the spans add up"), &kept[pairs]));
        let filled: Vec<_> = parallel::map(chunks, |(room, pairs)| self.fill(pairs, room));
        let (mut extremes, mut fingerprint) = (Extremes::NONE, self.states as u64);
        for chunk in filled {
            let (own_extremes, own_fingerprint) = chunk?;
            (extremes, fingerprint) = (extremes.merge(own_extremes), fingerprint.wrapping_add(own_fingerprint));
        }
        // SAFETY: the chunks cover all `count` items, and `fill` has written every item of each. Writing defaults first
        // would take a fifth longer on a large model.
        unsafe { outcomes.set_len(count) };
        Ok((outcomes, extremes, fingerprint))
    }

    /// Writes the outcomes of `pairs` into all of `room`.
    fn fill(&self, pairs: &[u32], mut room: &mut [MaybeUninit<Outcome>]) -> Result<(Extremes, u64), String> {
        let (mut extremes, mut sum, mut own, mut bits) = (Extremes::NONE, 0u64, Vec::new(), Vec::new());
        accelerated!(f64, (), {
            for &pair in pairs {
                own.clear();
                own.extend((self.outcomes)(pair as usize));
                self.check_and_scale(pair as usize, &mut own)?;
                extremes.add(&own);
                bits.clear();
                bits.extend(own.iter().map(|own| [own.probability, own.reward, own.next.map_or(-1.0, f64::from)]));
                let (state, action) = self.keys[pair as usize];
                sum = sum
                    .wrapping_add(fingerprint(u64::from(state) << 32 | u64::from(action), bytemuck::cast_slice(&bits)));
                write_likeliest_first(&mut own, room.split_off_mut(..bits.len()).expect("the outcomes were counted"));
            }
            assert!(room.is_empty(), "the outcomes were counted");
            Ok((extremes, sum))
        })
    }

    #[inline(always)]
    fn check_and_scale(&self, pair: usize, outcomes: &mut Vec<Outcome>) -> Result<(), String> {
        let is_usual = |own: &Outcome| {
            (own.probability > 0.0) & own.reward.is_finite() & own.next.is_none_or(|next| (next as usize) < self.states)
        };
        let what = || (self.describe)(self.keys[pair].0, Some(self.keys[pair].1));
        if !outcomes.iter().fold(true, |all, outcome| all & is_usual(outcome)) {
            outcomes.retain(|outcome| outcome.probability != 0.0);
            if let Some(outcome) = outcomes.iter().find(|outcome| !is_usual(outcome)) {
                return Err(format!("{} {}", what(), fault(outcome)));
            }
        }
        let total = outcomes.iter().map(|outcome| outcome.probability).sum();
        check_total(total, what)?;
        if total != 1.0 && self.origin != Origin::Stored {
            outcomes.iter_mut().for_each(|outcome| outcome.probability /= total);
        }
        Ok(())
    }
}

fn fault(outcome: &Outcome) -> &'static str {
    match outcome.reward {
        _ if outcome.probability < 0.0 || outcome.probability.is_nan() => {
            "has a probability that is negative or not finite"
        }
        f64::NEG_INFINITY => {
            "has the reward -inf on only some outcomes; give it to all of them to forbid the action, or use a finite penalty"
        }
        reward if !reward.is_finite() => "has a reward that is not finite, nor -inf to forbid it",
        _ => "leads to a state that the model lacks",
    }
}

/// Fills `room`, which is as long as `outcomes`. Outcomes that are equally likely keep their order.
#[inline(always)]
fn write_likeliest_first(outcomes: &mut [Outcome], room: &mut [MaybeUninit<Outcome>]) {
    if (4..=SORTED_BY_COUNTING).contains(&outcomes.len()) {
        // The leading bits of a positive number sort as it does, and eight of them fit in a register.
        let (mut keys, mut taken) = ([0; SORTED_BY_COUNTING], 0u64);
        keys.iter_mut().zip(&*outcomes).for_each(|(key, own)| *key = (own.probability.to_bits() >> 32) as i32);
        for (outcome, key) in outcomes.iter().zip(keys) {
            let rank = keys.iter().map(|&other| u32::from(other > key)).sum::<u32>();
            room[rank as usize].write(*outcome);
            taken |= 1 << rank;
        }
        if taken.count_ones() as usize == outcomes.len() {
            return;
        }
    }
    outcomes.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    room.iter_mut().zip(outcomes).for_each(|(item, outcome)| _ = item.write(*outcome));
}

impl Assembled {
    /// The states that some outcome leads to, and that have no actions in any of the `variants`.
    pub fn dead_ends(variants: &[Self]) -> Vec<u32> {
        let drafts =
            || variants.iter().map(|variant| variant.draft.draft()).filter(|draft| draft.states() <= MOST_TYPED);
        let mut is_dead_end = vec![false; drafts().next().map_or(0, |draft| draft.states())];
        for draft in drafts() {
            draft
                .acting_states()
                .flat_map(|state| draft.successors(state).flatten())
                .for_each(|next| is_dead_end[next] = true);
        }
        drafts().flat_map(|draft| draft.acting_states()).for_each(|state| is_dead_end[state] = false);
        (0..).zip(is_dead_end).filter_map(|(state, is_dead_end)| is_dead_end.then_some(state)).collect()
    }
}
