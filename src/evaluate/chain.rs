//! The Markov chain that a policy makes of a model, split into strongly connected components.

use crate::model::{Mdp, MdpBuilder, Outcome};

const UNSEEN: u32 = 0;
const PLACED: u32 = u32::MAX;

/// Reusable from one policy to the next, so that a policy costs only as much as the states that it reaches.
#[derive(Default)]
pub(crate) struct Chain<'a> {
    /// The states reached with the pair that each takes. A component comes after all those that it leads to.
    pub steps: Vec<(u32, u32)>,
    /// Where each component ends in `steps`.
    pub(super) ends: Vec<usize>,
    /// By state, once it is solved: its value, and its place in `steps`. Only those reached are meaningful.
    pub values: Vec<f64>,
    pub(super) places: Vec<u32>,
    /// By state: `UNSEEN`, `PLACED`, or the earliest visit that it is known to reach.
    rank: Vec<u32>,
    /// The search's path, as (state, its visit number, outcomes tried), and the states that it has left unplaced.
    path: Vec<(u32, u32, usize)>,
    waiting: Vec<u32>,
    proper: bool,
    /// Whether it went wherever any action leads, as a criterion that hedges has to.
    is_wide: bool,
    /// The model last followed.
    model: Option<&'a Mdp>,
}

/// The outcomes that the value of `state` depends on if it takes `pair`: with `is_wide`, those of all its actions.
#[inline(always)]
pub(super) fn outcomes_read(mdp: &Mdp, state: u32, pair: u32, is_wide: bool) -> &[Outcome] {
    if is_wide { mdp.all_outcomes(state as usize) } else { mdp.outcomes(pair as usize) }
}

impl<'a> Chain<'a> {
    /// Follows `policy` from the start.
    pub fn follow(&mut self, mdp: &'a Mdp, policy: &[u32], is_wide: bool) {
        // Neighbouring runs often act alike wherever they go.
        let is_same_model = self.model.is_some_and(|last| std::ptr::eq(last, mdp));
        if !(is_same_model && self.is_wide == is_wide && self.agrees_with(policy)) {
            self.follow_from(mdp, policy, is_wide, mdp.start_states());
        }
    }

    /// The same from any `starts`, by Pearce's form of Tarjan's algorithm. A component's states are listed as the search
    /// leaves them, which puts most of them after their successors.
    pub fn follow_from(
        &mut self,
        mdp: &'a Mdp,
        policy: &[u32],
        is_wide: bool,
        mut starts: impl Iterator<Item = usize>,
    ) {
        (self.model, self.is_wide) = (Some(mdp), is_wide);
        self.steps.drain(..).for_each(|(state, _)| self.rank[state as usize] = UNSEEN);
        self.ends.clear();
        self.proper = true;
        self.rank.resize(mdp.states(), UNSEEN);
        let pair = |state: u32| (mdp.pairs(state as usize).start as u32) + policy[state as usize];
        let outcomes = |state: u32| outcomes_read(mdp, state, pair(state), is_wide);

        let mut visits = 0;
        loop {
            let Some((state, visit, tried)) = self.path.last_mut() else {
                let Some(start) = starts.find(|&start| self.rank[start] == UNSEEN) else { return };
                visits += 1;
                self.rank[start] = visits;
                self.path.push((start as u32, visits, 0));
                continue;
            };
            let (state, visit, own) = (*state, *visit, outcomes_read(mdp, *state, pair(*state), is_wide));
            let (mut lowest, mut unseen) = (self.rank[state as usize], None);
            for next in own[*tried..].iter().map(|outcome| outcome.next) {
                match next.map_or(PLACED, |next| self.rank[next as usize]) {
                    UNSEEN => {
                        unseen = next;
                        break;
                    }
                    reached => (lowest, *tried) = (lowest.min(reached), *tried + 1),
                }
            }
            self.rank[state as usize] = lowest;
            if let Some(next) = unseen {
                visits += 1;
                self.rank[next as usize] = visits;
                self.path.push((next, visits, 0));
                continue;
            }
            self.path.pop();
            self.waiting.push(state);
            if lowest == visit {
                let outside = self.waiting.iter().rposition(|&other| self.rank[other as usize] < visit);
                let members = &self.waiting[outside.map_or(0, |last| last + 1)..];
                let leaves = |o: &Outcome| o.next.is_none_or(|next| self.rank[next as usize] == PLACED);
                self.proper &= members.iter().any(|&member| outcomes(member).iter().any(leaves));
                members.iter().for_each(|&member| self.rank[member as usize] = PLACED);
                self.steps.extend(members.iter().map(|&member| (member, pair(member))));
                self.ends.push(self.steps.len());
                self.waiting.truncate(self.waiting.len() - members.len());
            }
        }
    }

    pub(super) fn mdp(&self) -> &'a Mdp {
        self.model.expect("a policy has been followed")
    }

    /// The model of only the states reached, each with the policy's action alone, and their latest values.
    pub(super) fn alone(&self) -> (Mdp, Vec<f64>) {
        let (mdp, mut steps) = (self.mdp(), self.steps.clone());
        steps.sort_unstable();
        let (mut alone, mut places) = (MdpBuilder::new(0), vec![0; mdp.states()]);
        (0..).zip(&steps).for_each(|(place, &(state, _))| places[state as usize] = place);
        let moved = |outcome: &Outcome| Outcome { next: outcome.next.map(|next| places[next as usize]), ..*outcome };
        for &(_, pair) in &steps {
            alone.action(mdp.outcomes(pair as usize).iter().map(moved));
            alone.end_state();
        }
        let mut alone = alone.finish();
        alone.starts = mdp.starts.iter().map(moved).collect();
        (alone, steps.iter().map(|&(state, _)| self.values[state as usize]).collect())
    }

    /// Whether the episode ends with probability 1: it does unless some component has no way out.
    pub fn is_proper(&self) -> bool {
        self.proper
    }

    /// Whether `other` takes the same action in every state reached.
    pub fn agrees_with(&self, other: &[u32]) -> bool {
        let mdp = self.mdp();
        let taken = |state: u32| mdp.pairs(state as usize).start as u32 + other[state as usize];
        self.steps.iter().all(|&(state, pair)| pair == taken(state))
    }
}
