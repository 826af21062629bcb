//! The sparse model that every algorithm works on.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::costs::{Cost, Ending};
use super::labels::whole;
use super::{Extremes, Footprint, Grid, Labels, Measure};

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
    pub(super) outcomes: Vec<Outcome>,
    /// Where an episode begins, as the outcomes of a step that pays nothing.
    pub starts: Vec<Outcome>,
    pub(super) costs: Arc<Vec<Cost>>,
    /// In order of outcome.
    pub(super) endings: Vec<Ending>,
    /// By pair, how many of the next pairs are its parts. Only the model of a random policy can have any.
    parts: Vec<u32>,
    pub extremes: Extremes,
    /// Whether any outcome ends the episode.
    pub can_end: bool,
    pub grid: Option<Grid>,
    pub(super) measures: &'static [Measure],
    /// It came from [`Mdp::mixed`], so its actions are none of the user's.
    pub is_mixed: bool,
    names: Option<Names>,
    pub(super) has_proper_policy: OnceLock<bool>,
    pub(super) is_always_proper: OnceLock<bool>,
    pub(super) charges_for_going_on: OnceLock<bool>,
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

    pub fn footprint(&self) -> Footprint {
        Footprint {
            states: self.states() as u64,
            actions: (0..self.states()).map(|state| self.pairs(state).len()).max().unwrap_or(0) as u64,
            pairs: self.pair_count() as u64,
            outcomes: self.outcome_count() as u64,
            smallest_probability: self.extremes.smallest_probability,
            grid: None,
            episode_steps: 100.0,
        }
    }

    #[inline(always)]
    pub fn pairs(&self, state: usize) -> Range<usize> {
        self.first_pair[state] as usize..self.first_pair[state + 1] as usize
    }

    #[inline(always)]
    pub fn outcomes(&self, pair: usize) -> &[Outcome] {
        &self.outcomes[self.first_outcome[pair] as usize..self.first_outcome[pair + 1] as usize]
    }

    /// The indices of the outcomes of these `pairs`, among those of the whole model.
    pub fn outcome_indices(&self, pairs: Range<usize>) -> Range<usize> {
        self.first_outcome[pairs.start] as usize..self.first_outcome[pairs.end] as usize
    }

    /// The outcome that has this `index` among those of the whole model.
    pub fn outcome(&self, index: usize) -> &Outcome {
        &self.outcomes[index]
    }

    /// The outcomes of `pair`, each with its index among those of the whole model.
    pub fn indexed_outcomes(&self, pair: usize) -> impl Iterator<Item = (usize, &Outcome)> {
        self.outcome_indices(pair..pair + 1).zip(self.outcomes(pair))
    }

    /// The pairs that hold the outcomes of `pair` again, one for each action that a random policy draws there.
    #[inline(always)]
    pub fn parts(&self, pair: usize) -> Range<usize> {
        pair + 1..pair + 1 + self.parts.get(pair).map_or(0, |&count| count as usize)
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
        self.action_with_id(state, id)
    }

    /// The position in `state` of the action that has this index among all the model's actions.
    pub fn action_with_id(&self, state: usize, id: u32) -> Option<usize> {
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

    /// The model in which each state has one action: to draw one of its own, with the `chances(state)` of each.
    pub fn mixed(&self, chances: &dyn Fn(usize) -> Vec<(u32, f64)>) -> Self {
        let mut mixed = MdpBuilder::new(0).reserving(self.outcome_count());
        for state in 0..self.states() {
            let of_action = |(action, chance): (u32, f64)| {
                let outcomes = self.outcomes(self.pairs(state).start + action as usize).iter();
                outcomes.map(move |outcome| Outcome { probability: chance * outcome.probability, ..*outcome })
            };
            if !self.pairs(state).is_empty() {
                mixed.action(chances(state).into_iter().flat_map(of_action));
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

    /// The model in which each state has only the action of `policy`, and an outcome pays `reward(state, its index)`.
    pub fn following(&self, policy: &[u32], reward: &dyn Fn(usize, usize) -> f64) -> Self {
        let mut followed = MdpBuilder::new(0);
        for state in 0..self.states() {
            if let Some(pair) = self.pairs(state).nth(policy[state] as usize) {
                followed.action(
                    self.indexed_outcomes(pair).map(|(index, own)| Outcome { reward: reward(state, index), ..*own }),
                );
            }
            followed.end_state();
        }
        Self { starts: self.starts.clone(), ..followed.unchanged() }
    }

    /// The model that has the outcome `change(index, outcome)` in place of each. The probabilities have to stay.
    pub fn with_outcomes(&self, change: &dyn Fn(usize, Outcome) -> Outcome) -> Self {
        let outcomes: Vec<_> = self.outcomes.iter().enumerate().map(|(index, &own)| change(index, own)).collect();
        let mut extremes = Extremes::NONE;
        (0..self.pair_count()).for_each(|pair| extremes.add(&outcomes[self.outcome_indices(pair..pair + 1)]));
        let changed = MdpBuilder::of(self.first_pair.clone(), self.first_outcome.clone(), outcomes, extremes);
        Self { starts: self.starts.clone(), ..changed.unchanged() }
    }

    /// The outcomes of all the actions of `state`.
    pub fn all_outcomes(&self, state: usize) -> &[Outcome] {
        &self.outcomes[self.outcome_indices(self.pairs(state))]
    }

    /// The states that have actions.
    pub fn acting_states(&self) -> impl Iterator<Item = usize> {
        (0..self.states()).filter(|&state| !self.pairs(state).is_empty())
    }

    /// Where any action of `state` can lead, with repeats.
    pub fn successors(&self, state: usize) -> impl Iterator<Item = Option<usize>> {
        self.all_outcomes(state).iter().map(|outcome| outcome.next.map(|next| next as usize))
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
            costs: Arc::default(),
            endings: Vec::new(),
            parts: Vec::new(),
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

    /// Makes the last `count` actions the [parts](Mdp::parts) of the one before them.
    pub fn mark_parts(&mut self, count: usize) {
        let mdp = &mut self.0;
        mdp.parts.resize(mdp.pair_count() - count - 1, 0);
        mdp.parts.push(count as u32);
    }

    pub fn end_state(&mut self) {
        self.0.first_pair.push(self.0.pair_count() as u32);
    }

    /// The model with its outcomes exactly as they were added.
    pub fn unchanged(self) -> Mdp {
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
        let Mdp { outcomes, endings, first_pair, can_end, .. } = &mut mdp;
        for (outcome, own) in (0..).zip(outcomes).take(if is_end.contains(&true) { usize::MAX } else { 0 }) {
            if let Some(state) = own.next.take_if(|&mut next| is_end[next as usize]) {
                let is_absorbed = first_pair[state as usize] < first_pair[state as usize + 1];
                endings.push(Ending { outcome, state, is_absorbed });
                *can_end = true;
            }
        }
        endings.sort_by_key(|ending| ending.outcome);
        for start in &mut mdp.starts {
            start.next.take_if(|&mut next| mdp.first_pair[next as usize] == mdp.first_pair[next as usize + 1]);
        }
        mdp
    }
}
