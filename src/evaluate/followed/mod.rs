//! Turns a policy of any kind into a plain one on a model of its own, which is all that the evaluation then has to know.
//!
//! A random choice becomes one action that has the outcomes of all those that it draws from. A policy that depends on the
//! return so far gets a state for each such return.

mod unfold;

use super::{Chain, Objective};
use crate::criterion::{Criterion, Traits};
use crate::model::{Mdp, MdpBuilder, Outcome};
use crate::policy::{ActionChange, Policy};
use crate::progress::Progress;

pub(crate) struct Followed {
    /// It has only the states that the policy's value depends on.
    pub mdp: Mdp,
    /// It has no rules, and an action in every state.
    pub policy: Policy,
    /// The steps over which to evaluate it, or 0 for no limit.
    pub horizon: u32,
    /// The state of the original model that each state stands for, and the same for each outcome.
    pub states: Vec<u32>,
    sources: Vec<u32>,
}

/// Collects the actions of a [`Followed`] model.
struct Builder<'a> {
    original: &'a Mdp,
    mdp: MdpBuilder,
    sources: Vec<u32>,
    outcomes: Vec<(Outcome, u32)>,
}

impl<'a> Builder<'a> {
    fn new(original: &'a Mdp) -> Self {
        Self { original, mdp: MdpBuilder::new(0), sources: Vec::new(), outcomes: Vec::new() }
    }

    /// Adds the action that takes each of `chances` in the original `state`. `next` renumbers where an outcome leads.
    fn action(&mut self, state: usize, chances: &[(u32, f64)], next: &mut dyn FnMut(&Outcome) -> Option<u32>) {
        for &(action, chance) in chances {
            let pair = self.original.pairs(state).start + action as usize;
            for (source, own) in self.original.indexed_outcomes(pair) {
                let outcome = Outcome { next: next(own), probability: chance * own.probability, ..*own };
                self.outcomes.extend((outcome.probability > 0.0).then_some((outcome, source as u32)));
            }
        }
        // They are put in the model's order here, so that their sources move with them.
        self.outcomes.sort_by(|a, b| b.0.probability.total_cmp(&a.0.probability));
        self.sources.extend(self.outcomes.iter().map(|own| own.1));
        self.mdp.action(self.outcomes.drain(..).map(|own| own.0));
    }
}

impl Followed {
    /// The model of `policy` over `horizon` steps, as a criterion with these `traits` needs it.
    pub fn new(mdp: &Mdp, policy: &Policy, gamma: f64, horizon: u32, traits: Traits) -> Self {
        if policy.target().is_some() {
            return Self::unfold(mdp, policy, gamma, horizon, traits.weighs_worst_action);
        }
        let choices = policy.reach(mdp, horizon, traits.weighs_worst_action).choices;
        let by_state: Vec<_> = choices.chunk_by(|a, b| a.0 == b.0).collect();
        let mut new_state = vec![None; mdp.states()];
        (0..).zip(&by_state).for_each(|(index, own)| new_state[own[0].0 as usize] = Some(index));
        // A state that is left out can only be reached as the horizon ends.
        let mut renumber = |outcome: &Outcome| new_state[outcome.next? as usize];

        // The position of each choice's action in its state.
        let (mut builder, mut positions) = (Builder::new(mdp), Vec::with_capacity(choices.len()));
        for own in &by_state {
            let (state, first) = (own[0].0 as usize, builder.mdp.draft().pair_count());
            for &(_, choice) in *own {
                let (drawn, sure) = (policy.rule(choice), [(choice, 1.0)]);
                positions.push((builder.mdp.draft().pair_count() - first) as u32);
                builder.action(state, if drawn.is_empty() { &sure } else { drawn }, &mut renumber);
                if traits.is_robust && !drawn.is_empty() {
                    drawn.chunks(1).for_each(|part| builder.action(state, part, &mut renumber));
                    builder.mdp.mark_parts(drawn.len());
                }
            }
            for action in (0..mdp.pairs(state).len() as u32).filter(|_| traits.weighs_worst_action) {
                builder.action(state, &[(action, 1.0)], &mut renumber);
            }
            builder.mdp.end_state();
        }

        let position = |state: u32, choice: u32| choices.binary_search(&(state, choice)).map_or(0, |at| positions[at]);
        let states: Vec<_> = by_state.iter().map(|own| own[0].0).collect();
        let change = |own: &ActionChange| {
            Some(ActionChange {
                state: new_state[own.state as usize]?,
                action: position(own.state, own.action),
                ..*own
            })
        };
        let policy = Policy {
            actions: states.iter().map(|&state| position(state, policy.actions[state as usize])).collect(),
            steps: policy.steps,
            changes: policy.changes.iter().filter_map(change).collect(),
            rules: None,
        };
        let mut followed = builder.mdp.unchanged();
        followed.starts = mdp.starts.iter().map(|start| Outcome { next: renumber(start), ..*start }).collect();
        Self { mdp: followed, policy, horizon, states, sources: builder.sources }
    }

    /// The start value under any `objective` that has backups, or `evar`.
    pub(super) fn value(&self, objective: Objective, progress: &Progress) -> Option<f64> {
        self.value_in(&self.mdp, objective, progress)
    }

    fn value_in(&self, mdp: &Mdp, objective: Objective, progress: &Progress) -> Option<f64> {
        match objective.criterion {
            _ if self.horizon > 0 || !self.policy.changes.is_empty() => {
                objective.over_time(mdp, &self.policy, self.horizon, progress)
            }
            Criterion::Evar => objective.stationary_evar(mdp, &self.policy, progress),
            Criterion::Erm => objective.over_time(mdp, &self.policy, 0, progress),
            _ => {
                let mut chain = Chain::default();
                chain.follow_for(objective, mdp, &self.policy.actions);
                chain.value(objective, progress)
            }
        }
    }

    /// The model in which each outcome is changed by `change(its index in the original model, itself)`.
    pub fn changed(&self, change: &dyn Fn(usize, Outcome) -> Outcome) -> Mdp {
        self.mdp.with_outcomes(&|index, outcome| change(self.sources[index] as usize, outcome))
    }

    /// The expected discounted return of the [`changed`](Self::changed) model.
    pub(super) fn expected(
        &self,
        gamma: f64,
        change: &dyn Fn(usize, Outcome) -> Outcome,
        progress: &Progress,
    ) -> Option<f64> {
        self.value_in(&self.changed(change), Objective::of(Criterion::Neutral, 0.0, gamma), progress)
    }

    /// Whether the policy ends the episode with probability 1, if it repeats the actions of its last step for ever.
    pub(super) fn is_proper(&self) -> bool {
        let (mdp, mut is_proper) = (&self.mdp, true);
        let (mut states, mut seen): (Vec<_>, _) = (mdp.start_states().collect(), vec![u32::MAX; mdp.states()]);
        self.policy.for_each_step(|step, actions| {
            if step + 1 == self.policy.steps.max(1) {
                let mut chain = Chain::default();
                chain.build(mdp, actions, false, states.iter().copied());
                return is_proper = chain.is_proper();
            }
            let pairs = states.iter().map(|&state| mdp.pairs(state).start + actions[state] as usize);
            let next = pairs.flat_map(|pair| mdp.outcomes(pair)).filter_map(|outcome| Some(outcome.next? as usize));
            states = next.filter(|&next| std::mem::replace(&mut seen[next], step) != step).collect();
        });
        is_proper
    }
}
