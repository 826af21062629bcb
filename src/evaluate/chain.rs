//! The Markov chain that a stationary policy induces on a model, split into strongly connected components.

use super::Objective;
use crate::model::{Mdp, MdpBuilder, Outcome};

const UNVISITED: u32 = 0;
const ASSIGNED: u32 = u32::MAX;

/// The states that a policy reaches, grouped by component.
///
/// Its buffers are reused from one policy to the next, so a policy costs only as much as the states that it reaches.
#[derive(Default)]
pub(crate) struct Chain<'a> {
    /// Each state reached, with the pair that it takes. A component comes after all those that it leads to.
    pub reached: Vec<(u32, u32)>,
    /// Where each component ends in `reached`.
    pub(super) component_ends: Vec<usize>,
    /// By state, once the chain is solved: its value, and its index in `reached`. Other states hold stale entries.
    pub(super) values: Vec<f64>,
    pub(super) index_of: Vec<u32>,
    /// Whether the edges are those of all actions, and not only the policy's.
    pub(super) has_all_actions: bool,
    /// By state: `UNVISITED`, `ASSIGNED` to a component, or the earliest visit that it is known to reach.
    low_link: Vec<u32>,
    /// The stack of the depth-first search, as (state, its visit number, the number of outcomes tried).
    stack: Vec<(u32, u32, usize)>,
    /// The states that the search has left, but has not yet assigned to a component.
    unassigned: Vec<u32>,
    is_proper: bool,
    mdp: Option<&'a Mdp>,
}

/// The outcomes that lead out of `state` in a chain where it takes `pair`.
#[inline(always)]
pub(super) fn edges(mdp: &Mdp, state: u32, pair: u32, all_actions: bool) -> &[Outcome] {
    if all_actions { mdp.all_outcomes(state as usize) } else { mdp.outcomes(pair as usize) }
}

impl<'a> Chain<'a> {
    /// Finds the states that `policy` visits from the start.
    pub fn follow(&mut self, mdp: &'a Mdp, policy: &[u32]) {
        self.rebuild_if_changed(mdp, policy, false);
    }

    /// Finds the states that the value of `policy` under `objective` depends on. They can be more than it visits.
    pub fn follow_for(&mut self, objective: Objective, mdp: &'a Mdp, policy: &[u32]) {
        self.rebuild_if_changed(mdp, policy, objective.reads_all_actions());
    }

    /// Neighbouring runs often take the same actions in all the states that they reach, and then share a chain.
    fn rebuild_if_changed(&mut self, mdp: &'a Mdp, policy: &[u32], all_actions: bool) {
        let is_same_model = self.mdp.is_some_and(|last| std::ptr::eq(last, mdp));
        if !(is_same_model && self.has_all_actions == all_actions && self.agrees_with(policy)) {
            self.build(mdp, policy, all_actions, mdp.start_states());
        }
    }

    /// Finds the components that `starts` lead to, by Pearce's form of Tarjan's algorithm. A component's states are
    /// listed in the order in which the search leaves them, which puts most of them after their successors.
    pub(super) fn build(
        &mut self,
        mdp: &'a Mdp,
        policy: &[u32],
        all_actions: bool,
        mut starts: impl Iterator<Item = usize>,
    ) {
        (self.mdp, self.has_all_actions) = (Some(mdp), all_actions);
        self.reached.drain(..).for_each(|(state, _)| self.low_link[state as usize] = UNVISITED);
        self.component_ends.clear();
        self.is_proper = true;
        self.low_link.resize(mdp.states(), UNVISITED);
        let pair = |state: u32| (mdp.pairs(state as usize).start as u32) + policy[state as usize];
        let edges_of = |state: u32| edges(mdp, state, pair(state), all_actions);

        let mut visits = 0;
        loop {
            let Some((state, visit, tried)) = self.stack.last_mut() else {
                let Some(start) = starts.find(|&start| self.low_link[start] == UNVISITED) else { return };
                visits += 1;
                self.low_link[start] = visits;
                self.stack.push((start as u32, visits, 0));
                continue;
            };
            let (state, visit, outcomes) = (*state, *visit, edges(mdp, *state, pair(*state), all_actions));
            let (mut lowest, mut unvisited) = (self.low_link[state as usize], None);
            for next in outcomes[*tried..].iter().map(|outcome| outcome.next) {
                match next.map_or(ASSIGNED, |next| self.low_link[next as usize]) {
                    UNVISITED => {
                        unvisited = next;
                        break;
                    }
                    link => (lowest, *tried) = (lowest.min(link), *tried + 1),
                }
            }
            self.low_link[state as usize] = lowest;
            if let Some(next) = unvisited {
                visits += 1;
                self.low_link[next as usize] = visits;
                self.stack.push((next, visits, 0));
                continue;
            }
            self.stack.pop();
            self.unassigned.push(state);
            if lowest == visit {
                let outside = self.unassigned.iter().rposition(|&other| self.low_link[other as usize] < visit);
                let members = &self.unassigned[outside.map_or(0, |last| last + 1)..];
                let leaves = |edge: &Outcome| edge.next.is_none_or(|next| self.low_link[next as usize] == ASSIGNED);
                self.is_proper &= members.iter().any(|&member| edges_of(member).iter().any(leaves));
                members.iter().for_each(|&member| self.low_link[member as usize] = ASSIGNED);
                self.reached.extend(members.iter().map(|&member| (member, pair(member))));
                self.component_ends.push(self.reached.len());
                self.unassigned.truncate(self.unassigned.len() - members.len());
            }
        }
    }

    pub(super) fn mdp(&self) -> &'a Mdp {
        self.mdp.expect("a policy has been followed")
    }

    /// The chain as a model of its own, which has only the states reached and one action in each, with their values.
    pub(super) fn to_model(&self) -> (Mdp, Vec<f64>) {
        let (mdp, mut reached) = (self.mdp(), self.reached.clone());
        reached.sort_unstable();
        let (mut builder, mut new_state) = (MdpBuilder::new(0), vec![0; mdp.states()]);
        (0..).zip(&reached).for_each(|(index, &(state, _))| new_state[state as usize] = index);
        let renumber =
            |outcome: &Outcome| Outcome { next: outcome.next.map(|next| new_state[next as usize]), ..*outcome };
        for &(_, pair) in &reached {
            builder.action(mdp.outcomes(pair as usize).iter().map(renumber));
            builder.end_state();
        }
        let mut model = builder.finish();
        model.starts = mdp.starts.iter().map(renumber).collect();
        (model, reached.iter().map(|&(state, _)| self.values[state as usize]).collect())
    }

    /// Whether the episode ends with probability 1. It does unless some component has no way out.
    pub fn is_proper(&self) -> bool {
        self.is_proper
    }

    /// Whether the policy `other` takes the same action in every state reached.
    pub fn agrees_with(&self, other: &[u32]) -> bool {
        let mdp = self.mdp();
        let taken = |state: u32| mdp.pairs(state as usize).start as u32 + other[state as usize];
        self.reached.iter().all(|&(state, pair)| pair == taken(state))
    }
}
