//! The sparse model that every algorithm works on.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::labels::whole;
use super::{Grid, Labels, Measure};
use crate::num::Real;

/// One thing that can follow an action.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Outcome<T = f64> {
    /// `None` where the episode ends.
    pub next: Option<u32>,
    pub probability: T,
    pub reward: T,
}

/// What the user calls the states and the actions.
#[derive(Clone, Debug)]
pub(crate) struct Names {
    pub states: Arc<Labels>,
    pub actions: Arc<Labels>,
    /// Each pair's index in `actions`. It is empty if that is the pair's position among those of its state.
    pub action_of_pair: Vec<u32>,
}

/// A finite MDP. States own consecutive (state, action) *pairs*, and pairs own consecutive outcomes.
///
/// Every outcome has a positive probability and leads to a state that has actions, or ends the episode. A pair's
/// likeliest outcome comes first, so that sums anchored on it lose no digits.
#[derive(Clone, Debug)]
pub(crate) struct Mdp {
    first_pair: Vec<u32>,
    first_outcome: Vec<u32>,
    outcomes: Vec<Outcome>,
    /// Where an episode begins, as the outcomes of a step that pays nothing.
    pub starts: Vec<Outcome>,
    pub extremes: Extremes,
    /// Whether any outcome ends the episode.
    pub can_end: bool,
    pub grid: Option<Grid>,
    pub(super) measures: &'static [Measure],
    /// It came from [`Mdp::mixed`], so its actions are none of the user's.
    pub is_mixed: bool,
    names: Option<Names>,
    has_proper_policy: OnceLock<bool>,
    is_always_proper: OnceLock<bool>,
    charges_for_going_on: OnceLock<bool>,
}

/// The extreme numbers of a model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extremes {
    /// The largest |reward|. It may be a penalty that no good policy pays, so it must set the scale of no result.
    pub reward_bound: f64,
    /// The smallest |reward| that is not 0, or 1 if all are 0.
    pub smallest_reward: f64,
    /// The largest reward, or 0 if that is more.
    pub best_reward: f64,
    pub smallest_probability: f64,
    /// The longest list of outcomes.
    pub most_outcomes: usize,
    /// Whether some outcome is marked as ending the episode.
    ends: bool,
}

impl Extremes {
    pub(super) const NONE: Self = Self {
        reward_bound: 0.0,
        smallest_reward: f64::INFINITY,
        best_reward: 0.0,
        smallest_probability: 1.0,
        most_outcomes: 0,
        ends: false,
    };

    /// Takes in the outcomes of one action.
    #[inline(always)]
    pub(super) fn add(&mut self, outcomes: &[Outcome]) {
        let of_outcome = |&Outcome { next, probability, reward }: &Outcome| Self {
            reward_bound: reward.abs(),
            smallest_reward: if reward == 0.0 { f64::INFINITY } else { reward.abs() },
            best_reward: reward,
            smallest_probability: probability,
            most_outcomes: outcomes.len(),
            ends: next.is_none(),
        };
        *self = outcomes.iter().map(of_outcome).fold(*self, Self::merge);
    }

    #[inline(always)]
    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            reward_bound: self.reward_bound.at_least(other.reward_bound),
            smallest_reward: self.smallest_reward.at_most(other.smallest_reward),
            best_reward: self.best_reward.at_least(other.best_reward),
            smallest_probability: self.smallest_probability.at_most(other.smallest_probability),
            most_outcomes: self.most_outcomes.max(other.most_outcomes),
            ends: self.ends | other.ends,
        }
    }
}

impl Mdp {
    pub fn states(&self) -> usize {
        self.first_pair.len() - 1
    }

    pub fn pair_count(&self) -> usize {
        self.first_outcome.len() - 1
    }

    pub fn outcome_count(&self) -> usize {
        self.outcomes.len()
    }

    #[inline(always)]
    pub fn pairs(&self, state: usize) -> Range<usize> {
        self.first_pair[state] as usize..self.first_pair[state + 1] as usize
    }

    #[inline(always)]
    pub fn outcomes(&self, pair: usize) -> &[Outcome] {
        &self.outcomes[self.first_outcome[pair] as usize..self.first_outcome[pair + 1] as usize]
    }

    /// The outcomes of all pairs, in order, if they have the number type `T`.
    pub fn outcomes_in<T: 'static>(&self) -> Option<&[Outcome<T>]> {
        (&self.outcomes as &dyn Any).downcast_ref::<Vec<Outcome<T>>>().map(Vec::as_slice)
    }

    /// `None` if the user knows the state by its number here.
    pub fn state_name(&self, state: usize) -> Option<Cow<'_, str>> {
        self.names.as_ref()?.states.name(state as u32)
    }

    /// The index among all the model's actions of the one that has the position `action` in `state`.
    pub fn action_id(&self, state: usize, action: u32) -> u32 {
        let listed =
            self.names.as_ref().and_then(|names| names.action_of_pair.get(self.pairs(state).start + action as usize));
        listed.copied().unwrap_or(action)
    }

    /// `None` if the user knows the action by its position in `state`.
    pub fn action_name(&self, state: usize, action: u32) -> Option<Cow<'_, str>> {
        let (actions, id) = (&self.names.as_ref()?.actions, self.action_id(state, action));
        if id == action { actions.name(id) } else { Some(actions.text(id)) }
    }

    pub(super) fn relabel(&mut self, states: Arc<Labels>, actions: Arc<Labels>) {
        self.names = self.names.take().map(|names| Names { states, actions, ..names });
    }

    /// Its name, or else its number.
    pub fn state_label(&self, state: usize) -> Cow<'_, str> {
        self.state_name(state).unwrap_or_else(|| state.to_string().into())
    }

    pub fn state_named(&self, text: &str) -> Option<usize> {
        match &self.names {
            Some(names) => names.states.find(text).map(|state| state as usize),
            None => whole(text)?.try_into().ok().filter(|&state| state < self.states()),
        }
    }

    pub fn action_named(&self, state: usize, text: &str) -> Option<usize> {
        let id = match &self.names {
            Some(names) => names.actions.find(text)?,
            None => whole(text)?.try_into().ok()?,
        };
        match self.names.as_ref().and_then(|names| names.action_of_pair.get(self.pairs(state))) {
            Some(ids) => ids.binary_search(&id).ok(),
            None => Some(id as usize).filter(|&action| action < self.pairs(state).len()),
        }
    }

    /// The start state, unless there are several.
    pub fn start(&self) -> Option<usize> {
        self.start_states().next().filter(|_| self.starts.len() == 1)
    }

    /// The states that have actions and in which an episode can begin.
    pub fn start_states(&self) -> impl Iterator<Item = usize> {
        self.starts.iter().filter_map(|start| Some(start.next? as usize))
    }

    /// Sets each start state's probability. They must sum to 1.
    pub fn start_in(&mut self, chances: impl IntoIterator<Item = (usize, f64)>) {
        (self.starts, self.has_proper_policy) = (self.starts_of(chances), OnceLock::new());
    }

    /// What [`start_in`](Self::start_in) would make its `starts`.
    pub fn starts_of(&self, chances: impl IntoIterator<Item = (usize, f64)>) -> Vec<Outcome> {
        let start = |(state, probability): (usize, f64)| Outcome {
            next: (!self.pairs(state).is_empty()).then_some(state as u32),
            probability,
            reward: 0.0,
        };
        let mut starts: Vec<_> = chances.into_iter().map(start).filter(|start| start.probability > 0.0).collect();
        starts.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        starts
    }

    /// The model in which each state has one action: to pick one of its own, evenly at random.
    pub fn mixed(&self) -> Self {
        let mut mixed = MdpBuilder::new(0).reserving(self.outcome_count());
        for state in 0..self.states() {
            let share = |outcome: &Outcome| Outcome {
                probability: outcome.probability / self.pairs(state).len() as f64,
                ..*outcome
            };
            if !self.pairs(state).is_empty() {
                mixed.action(self.all_outcomes(state).iter().map(share));
            }
            mixed.end_state();
        }
        let names = |names: &Names| Names {
            states: names.states.clone(),
            actions: names.actions.clone(),
            action_of_pair: Vec::new(),
        };
        Self {
            starts: self.starts.clone(),
            names: self.names.as_ref().map(names),
            is_mixed: true,
            has_proper_policy: self.has_proper_policy().into(),
            ..mixed.unchanged()
        }
    }

    /// The model in which each state has only the action of `policy`, and an outcome pays `reward(state, outcome)`.
    pub fn following(&self, policy: &[u32], reward: &dyn Fn(usize, &Outcome) -> f64) -> Self {
        let mut followed = MdpBuilder::new(0);
        for state in 0..self.states() {
            if let Some(pair) = self.pairs(state).nth(policy[state] as usize) {
                followed.action(
                    self.outcomes(pair).iter().map(|outcome| Outcome { reward: reward(state, outcome), ..*outcome }),
                );
            }
            followed.end_state();
        }
        Self { starts: self.starts.clone(), ..followed.unchanged() }
    }

    /// The outcomes of all the actions of `state`.
    pub fn all_outcomes(&self, state: usize) -> &[Outcome] {
        let pairs = self.pairs(state);
        &self.outcomes[self.first_outcome[pairs.start] as usize..self.first_outcome[pairs.end] as usize]
    }

    /// The states that have actions.
    pub fn acting_states(&self) -> impl Iterator<Item = usize> {
        (0..self.states()).filter(|&state| !self.pairs(state).is_empty())
    }

    /// Where any action of `state` can lead, with repeats.
    pub fn successors(&self, state: usize) -> impl Iterator<Item = Option<usize>> {
        self.all_outcomes(state).iter().map(|outcome| outcome.next.map(|next| next as usize))
    }

    /// Whether every step that does not end the episode costs something, so that no loop is free.
    pub fn charges_for_going_on(&self) -> bool {
        let charges = || self.outcomes.iter().all(|outcome| outcome.reward < 0.0 || outcome.next.is_none());
        *self.charges_for_going_on.get_or_init(charges)
    }

    /// By state, whether the start leads there through pairs that `takes(state, pair)`. It asks about each pair of those
    /// states once, in order within a state.
    pub fn reached(&self, mut takes: impl FnMut(usize, usize) -> bool) -> Vec<bool> {
        let (mut is_reached, mut waiting) = (vec![false; self.states()], self.start_states().collect::<Vec<_>>());
        waiting.retain(|&state| !std::mem::replace(&mut is_reached[state], true));
        while let Some(state) = waiting.pop() {
            let outcomes = self.pairs(state).filter(|&pair| takes(state, pair)).flat_map(|pair| self.outcomes(pair));
            let next = outcomes.filter_map(|outcome| Some(outcome.next? as usize));
            waiting.extend(next.filter(|&next| !std::mem::replace(&mut is_reached[next], true)));
        }
        is_reached
    }

    /// The states from which the `allowed` pairs can end the episode, nearest to the end first.
    pub fn states_that_can_end(&self, allowed: impl Fn(usize) -> bool) -> Vec<u32> {
        let end = self.states();
        if !self.can_end {
            return Vec::new();
        }
        let edges = || {
            let pairs = (0..end).flat_map(|state| self.pairs(state).map(move |pair| (state, pair)));
            pairs.filter(|&(_, pair)| allowed(pair)).flat_map(|(state, pair)| {
                self.outcomes(pair).iter().map(move |outcome| (state, outcome.next.map_or(end, |next| next as usize)))
            })
        };
        // A counting sort of the edges by where they lead.
        let mut bounds = vec![0u32; end + 3];
        edges().for_each(|(_, to)| bounds[to + 2] += 1);
        (1..bounds.len()).for_each(|i| bounds[i] += bounds[i - 1]);
        let mut sources = vec![0u32; bounds[end + 2] as usize];
        for (from, to) in edges() {
            sources[bounds[to + 1] as usize] = from as u32;
            bounds[to + 1] += 1;
        }

        let (mut order, mut seen) = (vec![end as u32], vec![false; end]);
        let mut visited = 0;
        while let Some(&to) = order.get(visited) {
            let arrivals = &sources[bounds[to as usize] as usize..bounds[to as usize + 1] as usize];
            order.extend(arrivals.iter().filter(|&&from| !std::mem::replace(&mut seen[from as usize], true)));
            visited += 1;
        }
        order.split_off(1)
    }

    /// Whether some policy ends the episode from the start with probability 1.
    pub fn has_proper_policy(&self) -> bool {
        *self.has_proper_policy.get_or_init(|| self.can_surely_end())
    }

    /// Whether it is plain that every policy ends the episode with probability 1, as where any move can slip anywhere.
    pub fn is_always_proper(&self) -> bool {
        *self.is_always_proper.get_or_init(|| {
            // A state can end whatever it does if each of its actions can end, or can reach such a state.
            let (mut ends, mut left) = (vec![false; self.states()], self.states_that_can_end(|_| true));
            let has_all = left.len() == self.acting_states().count();
            left.retain(|&state| {
                let can_end = |pair| self.outcomes(pair).iter().any(|o| o.next.is_none_or(|next| ends[next as usize]));
                ends[state as usize] = self.pairs(state as usize).all(can_end);
                !ends[state as usize]
            });
            has_all && left.is_empty()
        })
    }

    fn can_surely_end(&self) -> bool {
        // Drop the states that cannot end, then the actions that risk reaching them, until nothing changes.
        let mut hopeful = vec![true; self.states()];
        let mut count = usize::MAX;
        loop {
            let safe = |pair| self.outcomes(pair).iter().all(|o| o.next.is_none_or(|next| hopeful[next as usize]));
            let remaining = self.states_that_can_end(safe);
            hopeful.fill(false);
            remaining.iter().for_each(|&state| hopeful[state as usize] = true);
            let from_every_start = self.start_states().all(|state| hopeful[state]);
            if !from_every_start || std::mem::replace(&mut count, remaining.len()) == remaining.len() {
                return from_every_start;
            }
        }
    }
}

/// Builds an [`Mdp`] state by state, in order.
pub(crate) struct MdpBuilder(pub(super) Mdp);

impl MdpBuilder {
    pub fn new(start: usize) -> Self {
        let Self(mdp) = Self::of(vec![0], vec![0], Vec::new(), Extremes::NONE);
        Self(Mdp { starts: vec![Outcome { next: Some(start as u32), probability: 1.0, reward: 0.0 }], ..mdp })
    }

    /// With all its states already there, and starting in the first.
    pub(super) fn of(
        first_pair: Vec<u32>,
        first_outcome: Vec<u32>,
        outcomes: Vec<Outcome>,
        extremes: Extremes,
    ) -> Self {
        Self(Mdp {
            first_pair,
            first_outcome,
            outcomes,
            starts: vec![Outcome { next: Some(0), probability: 1.0, reward: 0.0 }],
            extremes,
            can_end: true,
            is_mixed: false,
            has_proper_policy: OnceLock::new(),
            is_always_proper: OnceLock::new(),
            charges_for_going_on: OnceLock::new(),
            grid: None,
            measures: &[],
            names: None,
        })
    }

    /// A model whose states are the cells of `grid`.
    pub fn on(grid: Grid) -> Self {
        let Self(mdp) = Self::new(grid.size.start() as usize);
        Self(Mdp { grid: Some(grid), ..mdp })
    }

    /// With room for so many outcomes, since growing by doubling would touch twice the memory.
    pub fn reserving(mut self, outcomes: usize) -> Self {
        self.0.outcomes.reserve(outcomes);
        self
    }

    pub fn measured_by(self, measures: &'static [Measure]) -> Self {
        Self(Mdp { measures, ..self.0 })
    }

    pub fn named(self, names: Names) -> Self {
        Self(Mdp { names: Some(names), ..self.0 })
    }

    /// The model so far, in which outcomes still lead to the states that have no actions.
    pub fn draft(&self) -> &Mdp {
        &self.0
    }

    /// Adds an action to the current state. Its probabilities must sum to 1.
    pub fn action(&mut self, outcomes: impl IntoIterator<Item = Outcome>) {
        let mdp = &mut self.0;
        let first = mdp.outcomes.len();
        mdp.outcomes.extend(outcomes.into_iter().filter(|outcome| outcome.probability > 0.0));
        let added = &mut mdp.outcomes[first..];
        added.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        mdp.extremes.add(added);
        mdp.first_outcome.push(mdp.outcomes.len() as u32);
    }

    pub fn end_state(&mut self) {
        self.0.first_pair.push(self.0.pair_count() as u32);
    }

    /// The model with its outcomes exactly as they were added.
    fn unchanged(self) -> Mdp {
        let mut mdp = self.0;
        mdp.extremes.smallest_reward = if mdp.extremes.reward_bound > 0.0 { mdp.extremes.smallest_reward } else { 1.0 };
        Mdp { can_end: mdp.extremes.ends, ..mdp }
    }

    /// An outcome ends the episode if it leads to a state that has no actions, or that only stays where it is for nothing.
    pub fn finish(self) -> Mdp {
        let mut mdp = self.unchanged();
        let stays = |state: usize, own: &Outcome| own.next == Some(state as u32) && own.reward == 0.0;
        let is_end = |state: usize| mdp.all_outcomes(state).iter().all(|outcome| stays(state, outcome));
        let is_end: Vec<bool> = (0..mdp.states()).map(is_end).collect();
        for outcome in mdp.outcomes.iter_mut().take(if is_end.contains(&true) { usize::MAX } else { 0 }) {
            mdp.can_end |= outcome.next.take_if(|&mut next| is_end[next as usize]).is_some();
        }
        for start in &mut mdp.starts {
            start.next.take_if(|&mut next| mdp.first_pair[next as usize] == mdp.first_pair[next as usize + 1]);
        }
        mdp
    }
}
