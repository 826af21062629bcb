//! Builds a policy step by step.

use rustc_hash::FxHashMap;

use super::{ActionChange, Policy, Rules};

pub(crate) struct PolicyBuilder {
    policy: Policy,
    /// By state, the choice that was set last.
    latest: Vec<u32>,
    lists: Vec<Vec<(u32, f64)>>,
    /// The choice that stands for each list, so that equal rules are stored once and make no change.
    known: FxHashMap<Vec<(u32, u64)>, u32>,
}

impl PolicyBuilder {
    /// No state has an action at first.
    pub fn new(states: usize) -> Self {
        let latest = vec![Policy::NO_ACTION; states];
        Self { policy: Policy::stationary(latest.clone()), latest, lists: Vec::new(), known: FxHashMap::default() }
    }

    /// From `step` on, `state` has this `list`, as in [`Rules`]. Steps have to come in order, and a state once in each.
    pub fn set(&mut self, step: u32, state: usize, list: &[(u32, f64)]) {
        let choice = match list {
            [] => Policy::NO_ACTION,
            [(action, _)] => *action,
            _ => *self.known.entry(list.iter().map(|own| (own.0, own.1.to_bits())).collect()).or_insert_with(|| {
                self.lists.push(list.to_vec());
                Policy::FIRST_RULE + self.lists.len() as u32 - 1
            }),
        };
        let has_changed = std::mem::replace(&mut self.latest[state], choice) != choice;
        if step == 0 {
            self.policy.actions[state] = choice;
        } else if has_changed {
            self.policy.changes.push(ActionChange { step, state: state as u32, action: choice });
        }
    }

    /// The policy, which covers so many `steps`. With a `target`, its lists are ranges and not probabilities.
    pub fn finish(self, steps: u32, target: Option<f64>) -> Policy {
        let Self { mut policy, lists, .. } = self;
        policy.changes.sort_unstable_by_key(|change| (change.step, change.state));
        Policy { steps, rules: (!lists.is_empty()).then(|| Rules { lists, target }.into()), ..policy }
    }
}
