//! What a model's graph alone says: which states can be reached, and which can end the episode.

use super::Mdp;

impl Mdp {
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
        let mut unseen = self.states() - waiting.len();
        while let Some(state) = waiting.pop() {
            // On a well-connected model all states are soon seen, which spares reading most of its outcomes.
            for pair in self.pairs(state).filter(|&pair| takes(state, pair)) {
                let outcomes = if unseen > 0 { self.outcomes(pair) } else { &[] };
                let (next, before) =
                    (outcomes.iter().filter_map(|outcome| Some(outcome.next? as usize)), waiting.len());
                waiting.extend(next.filter(|&next| !std::mem::replace(&mut is_reached[next], true)));
                unseen -= waiting.len() - before;
            }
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
