//! Policies: which action to take in each state. That can depend on the step, on chance, or on the return so far.

mod agent;
mod builder;
mod reach;
mod table;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use agent::Agent;
pub(crate) use builder::PolicyBuilder;
use serde::{Deserialize, Serialize};

use crate::model::Mdp;

/// A rule that picks an action. States and actions are numbered by their positions in the model.
///
/// Its fields are private, so that it can gain other kinds of rule without breaking a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    /// The *choice* in each state at the first step: an action, [`Policy::NO_ACTION`], or one of its `rules`.
    pub(crate) actions: Vec<u32>,
    /// The number of steps that it covers, or 0 if it does not depend on the step. With no horizon, the actions of its
    /// last step apply for ever.
    pub(crate) steps: u32,
    /// Its changes of action, in order of step. Each holds until the next change in the same state.
    pub(crate) changes: Vec<ActionChange>,
    pub(crate) rules: Option<Arc<Rules>>,
}

/// The choices of a policy that are more than one action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    /// Each lists actions with their probabilities, the likeliest first. If there is a `target`, each instead lists
    /// actions with the remaining target up to which they are taken, in rising order.
    lists: Vec<Vec<(u32, f64)>>,
    /// The return that the policy aims for. What remains of it is this less the discounted rewards so far.
    target: Option<f64>,
}

// No number of a rule is NaN.
impl Eq for Rules {}

impl Hash for Rules {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.lists.iter().flatten().for_each(|&(action, number)| (action, number.to_bits()).hash(state));
    }
}

/// From `step` on, a policy's choice in `state` is `action`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ActionChange {
    pub step: u32,
    pub state: u32,
    pub action: u32,
}

impl Policy {
    /// Stands for the action of a state that has none.
    pub const NO_ACTION: u32 = u32::MAX;
    /// Choices from this number on are not actions. They stand for rules that draw one, or pick it by the return so far.
    pub const FIRST_RULE: u32 = 1 << 31;

    /// The policy that always takes `actions[state]`.
    pub fn stationary(actions: Vec<u32>) -> Self {
        Self { actions, steps: 0, changes: Vec::new(), rules: None }
    }

    /// The policy that draws each of a state's actions with the same probability.
    pub(crate) fn uniform(mdp: &Mdp) -> Self {
        let mut builder = PolicyBuilder::new(mdp.states());
        for state in mdp.acting_states() {
            let count = mdp.pairs(state).len() as u32;
            builder.set(0, state, &(0..count).map(|action| (action, 1.0 / f64::from(count))).collect::<Vec<_>>());
        }
        builder.finish(0, None)
    }

    /// The policy that backward induction found over so many `steps`. It takes `last` at the last step, and `earlier`
    /// lists each action that differs from that of the following step, latest first.
    pub(crate) fn from_backward_induction(mut last: Vec<u32>, steps: u32, earlier: Vec<ActionChange>) -> Self {
        let mut changes = Vec::new();
        for ActionChange { step, state, action } in earlier {
            let later = std::mem::replace(&mut last[state as usize], action);
            changes.extend((step + 1 < steps).then_some(ActionChange { step: step + 1, state, action: later }));
        }
        changes.sort_unstable_by_key(|change| (change.step, change.state));
        Self { actions: last, steps, changes, rules: None }
    }

    /// The action in each state at the first step, [`Policy::NO_ACTION`], or a [rule](Policy::FIRST_RULE).
    pub fn first_actions(&self) -> &[u32] {
        &self.actions
    }

    /// The number of steps that it covers, if it depends on the step.
    pub fn steps(&self) -> Option<u32> {
        (self.steps > 0).then_some(self.steps)
    }

    /// The return that it aims for, if its actions depend on how much of that remains to be earned.
    pub fn target(&self) -> Option<f64> {
        self.rules.as_ref()?.target
    }

    /// The action in `state` at `step`, unless the state has none or the step is past its [`steps`](Self::steps). It is
    /// also `None` where the action is drawn, or depends on the return so far. See [`chances`](Self::chances).
    pub fn action(&self, step: u32, state: usize) -> Option<u32> {
        let choice = self.choice(step, state)?;
        (choice < Self::FIRST_RULE && (self.steps == 0 || step < self.steps)).then_some(choice)
    }

    /// Each action that it may take in `state` at `step`, with its probability, if the discounted rewards so far sum to
    /// `earned`. Past its last step, it goes on as in that step.
    pub fn chances(&self, step: u32, state: usize, earned: f64) -> Vec<(u32, f64)> {
        self.choice(step, state).map_or(Vec::new(), |choice| self.chances_of(choice, earned).collect())
    }

    /// The action, if it has only one of its [`chances`](Self::chances).
    pub(crate) fn sure_action(&self, step: u32, state: usize, earned: f64) -> Option<u32> {
        let mut chances = self.chances_of(self.choice(step, state)?, earned);
        chances.next().filter(|_| chances.next().is_none()).map(|(action, _)| action)
    }

    fn choice(&self, step: u32, state: usize) -> Option<u32> {
        let so_far = self.changes.iter().take_while(|change| change.step <= step);
        let changed = so_far.filter(|change| change.state as usize == state).last();
        Some(changed.map_or(*self.actions.get(state)?, |change| change.action))
    }

    /// The list of a `choice` that is a rule. That of any other is empty.
    pub(crate) fn rule(&self, choice: u32) -> &[(u32, f64)] {
        let list = || self.rules.as_ref()?.lists.get(choice.checked_sub(Self::FIRST_RULE)? as usize);
        list().map_or(&[], Vec::as_slice)
    }

    /// The actions of a `choice` with their probabilities, once it has `earned` so much.
    pub(crate) fn chances_of(&self, choice: u32, earned: f64) -> impl Iterator<Item = (u32, f64)> {
        let (sure, drawn) = match (self.rule(choice), self.target()) {
            ([], _) => ((choice != Self::NO_ACTION).then_some(choice), &[][..]),
            (ranges, Some(target)) => {
                (Some(ranges[ranges.partition_point(|&(_, up_to)| up_to < target - earned)].0), &[][..])
            }
            (drawn, None) => (None, drawn),
        };
        sure.map(|action| (action, 1.0)).into_iter().chain(drawn.iter().copied())
    }

    /// Passes each step with its choices. A policy that does not depend on the step has only step 0.
    pub(crate) fn for_each_step(&self, mut take: impl FnMut(u32, &[u32])) {
        let mut cursor = Cursor::new(self);
        (0..self.steps.max(1)).for_each(|step| take(step, cursor.at(self, step)));
    }

    /// The step from which it no longer changes.
    pub(crate) fn last_change(&self) -> u32 {
        self.changes.last().map_or(0, |change| change.step)
    }
}

/// Goes forward through the steps of a policy.
#[derive(Clone, Debug)]
pub(crate) struct Cursor {
    choices: Vec<u32>,
    changes_made: usize,
}

impl Cursor {
    pub fn new(policy: &Policy) -> Self {
        Self { choices: policy.actions.clone(), changes_made: 0 }
    }

    /// The choice in each state at `step`, which may not be earlier than the last that was asked for.
    pub fn at(&mut self, policy: &Policy, step: u32) -> &[u32] {
        while let Some(change) = policy.changes.get(self.changes_made).filter(|change| change.step <= step) {
            self.choices[change.state as usize] = change.action;
            self.changes_made += 1;
        }
        &self.choices
    }
}
