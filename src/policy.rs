//! Policies: which action to take in each state, and at each step.

use crate::model::Mdp;

/// A rule that picks an action. States and actions are numbered by their positions in the model.
///
/// Its fields are private, so that it can gain other kinds of rule without breaking a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    /// The action in each state at the first step, or [`Policy::NO_ACTION`].
    pub(crate) actions: Vec<u32>,
    /// The number of steps that it covers, or 0 if it does not depend on the step. With no horizon, the actions of its
    /// last step apply for ever.
    pub(crate) steps: u32,
    /// Its changes of action, in order of step. Each holds until the next change in the same state.
    pub(crate) changes: Vec<ActionChange>,
}

/// From `step` on, a policy takes `action` in `state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ActionChange {
    pub step: u32,
    pub state: u32,
    pub action: u32,
}

impl Policy {
    /// Stands for the action of a state that has none.
    pub const NO_ACTION: u32 = u32::MAX;

    /// The policy that always takes `actions[state]`.
    pub fn stationary(actions: Vec<u32>) -> Self {
        Self { actions, steps: 0, changes: Vec::new() }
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
        Self { actions: last, steps, changes }
    }

    /// The action in each state at the first step, or [`Policy::NO_ACTION`].
    pub fn first_actions(&self) -> &[u32] {
        &self.actions
    }

    /// The number of steps that it covers, if it depends on the step.
    pub fn steps(&self) -> Option<u32> {
        (self.steps > 0).then_some(self.steps)
    }

    /// The action in `state` at `step`, unless the state has none or the step is past its [`steps`](Self::steps).
    pub fn action(&self, step: u32, state: usize) -> Option<u32> {
        let so_far = self.changes.iter().take_while(|change| change.step <= step);
        let changed = so_far.filter(|change| change.state as usize == state).last();
        let action = changed.map_or(*self.actions.get(state)?, |change| change.action);
        (action != Self::NO_ACTION && (self.steps == 0 || step < self.steps)).then_some(action)
    }

    /// The state-action pairs that it can take from the start, in order. After its last change it goes on for ever.
    pub(crate) fn pairs_taken(&self, mdp: &Mdp) -> Vec<usize> {
        let (mut actions, mut changes) = (self.actions.clone(), self.changes.iter().peekable());
        let (mut states, mut is_taken): (Vec<_>, _) = (mdp.start_states().collect(), vec![false; mdp.pair_count()]);
        // The last step at which each state was reached. All steps after the last change count as one.
        let mut seen = vec![u32::MAX; mdp.states()];
        let last_change = self.changes.last().map_or(0, |change| change.step);
        for step in (0..).map(|step| last_change.min(step)) {
            while let Some(change) = changes.next_if(|change| change.step == step) {
                actions[change.state as usize] = change.action;
            }
            states.retain(|&state| std::mem::replace(&mut seen[state], step) != step);
            if states.is_empty() {
                break;
            }
            let pairs = states.iter().map(|&state| mdp.pairs(state).start + actions[state] as usize);
            let outcomes = pairs.inspect(|&pair| is_taken[pair] = true).flat_map(|pair| mdp.outcomes(pair));
            states = outcomes.filter_map(|outcome| Some(outcome.next? as usize)).collect();
        }
        (0..mdp.pair_count()).filter(|&pair| is_taken[pair]).collect()
    }

    /// Passes each step with its actions. A policy that does not depend on the step has only step 0.
    pub(crate) fn for_each_step(&self, mut take: impl FnMut(u32, &[u32])) {
        let (mut actions, mut changes) = (self.actions.clone(), self.changes.iter().peekable());
        for step in 0..self.steps.max(1) {
            while let Some(change) = changes.next_if(|change| change.step == step) {
                actions[change.state as usize] = change.action;
            }
            take(step, &actions);
        }
    }
}
