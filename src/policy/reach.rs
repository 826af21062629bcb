//! Where a policy can go from the start.

use super::{Cursor, Policy};
use crate::model::Mdp;

/// The choices that a policy can come to make.
pub(crate) struct Reach {
    /// Each as `(state, choice)`, in order. Where the policy lacks one, the state's first action stands in.
    pub choices: Vec<(u32, u32)>,
    /// The first state, and its step, in which it lacks one.
    missing: Option<(usize, u32)>,
}

impl Policy {
    /// Each action that `choice` can turn out to be.
    fn actions_of(&self, choice: u32) -> impl Iterator<Item = u32> {
        (choice < Self::FIRST_RULE).then_some(choice).into_iter().chain(self.rule(choice).iter().map(|own| own.0))
    }

    /// Follows it for `horizon` steps, or with 0 for ever. With `all_actions`, it also follows those that it does not take.
    pub(crate) fn reach(&self, mdp: &Mdp, horizon: u32, all_actions: bool) -> Reach {
        let (mut cursor, mut states): (_, Vec<_>) = (Cursor::new(self), mdp.start_states().collect());
        // By state: the last step at which it was reached, and its choice then. Steps after the last change count as one.
        let mut seen = vec![(u32::MAX, Self::NO_ACTION); mdp.states()];
        let (mut reach, mut following) = (Reach { choices: Vec::new(), missing: None }, Vec::new());
        for step in 0..if horizon > 0 { horizon } else { u32::MAX } {
            let (choices, stamp) = (cursor.at(self, step), step.min(self.last_change()));
            for state in states.drain(..) {
                let choice = if choices[state] == Self::NO_ACTION { 0 } else { choices[state] };
                let earlier = std::mem::replace(&mut seen[state], (stamp, choice));
                if earlier.0 == stamp {
                    continue;
                }
                reach.missing = reach.missing.or((choice != choices[state]).then_some((state, step)));
                reach.choices.extend((earlier.1 != choice).then_some((state as u32, choice)));
                if all_actions {
                    following.extend(mdp.successors(state).flatten());
                }
                for action in self.actions_of(choice) {
                    let outcomes = mdp.outcomes(mdp.pairs(state).start + action as usize);
                    following.extend(outcomes.iter().filter_map(|outcome| Some(outcome.next? as usize)));
                }
            }
            if following.is_empty() {
                break;
            }
            std::mem::swap(&mut states, &mut following);
        }
        reach.choices.sort_unstable();
        reach.choices.dedup();
        reach
    }

    /// The state-action pairs that it can take from the start, in order. After its last change it goes on for ever.
    pub(crate) fn pairs_taken(&self, mdp: &Mdp) -> Vec<usize> {
        let pairs = |(state, choice): (u32, u32)| {
            self.actions_of(choice).map(move |action| mdp.pairs(state as usize).start + action as usize)
        };
        let mut pairs: Vec<_> = self.reach(mdp, 0, false).choices.into_iter().flat_map(pairs).collect();
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }

    /// Refuses it unless it says what to do wherever it can [`reach`](Self::reach). The error follows its name.
    pub(crate) fn check_reach(&self, mdp: &Mdp, horizon: u32, all_actions: bool) -> Result<(), String> {
        if let Some((state, step)) = self.reach(mdp, horizon, all_actions).missing {
            let step = if self.steps > 0 { format!(" at step {}", step.min(self.steps - 1)) } else { String::new() };
            let reason = if all_actions { "on which its value depends" } else { "which it can reach" };
            return Err(format!("lacks a row of state {}{step}, {reason}", mdp.state_label(state)));
        }
        let mut cursor = Cursor::new(self);
        let ends_with_ranges = cursor.at(self, u32::MAX).iter().any(|&choice| !self.rule(choice).is_empty());
        if horizon == 0 && self.target().is_some() && ends_with_ranges {
            return Err("depends on the remaining target up to its last step; give it a --horizon".into());
        }
        Ok(())
    }

    /// The same policy, with the first action in each state for which it has none.
    pub(crate) fn completed(&self, mdp: &Mdp) -> Self {
        let mut policy = self.clone();
        let first = policy.actions.iter_mut().enumerate().filter(|(state, _)| !mdp.pairs(*state).is_empty());
        let choices = first.map(|own| own.1).chain(policy.changes.iter_mut().map(|change| &mut change.action));
        choices.filter(|choice| **choice == Self::NO_ACTION).for_each(|choice| *choice = 0);
        policy
    }
}
