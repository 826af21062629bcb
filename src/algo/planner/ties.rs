//! Ties without a discount. An action that loops for nothing is then worth what its state is, and so ties with the best
//! though it earns nothing.

use std::collections::VecDeque;

use crate::algo::Greedy;
use crate::env::Mdp;

/// Changes `greedy` among the actions within `tie` of the best, where it would otherwise never get to an end or to a
/// state worth 0. Returns whether every state then does. If not, some values only hold each other up.
pub(super) fn lead_somewhere(mdp: &Mdp, q: &[f64], tie: f64, greedy: &mut Greedy) -> bool {
    let value = |state: usize| q[mdp.pairs(state).start + greedy.policy[state] as usize];
    let (end, mut ways) = (mdp.states() as u32, Vec::new());
    for state in mdp.acting_states() {
        for (action, pair) in (0..).zip(mdp.pairs(state)).filter(|&(_, pair)| q[pair] >= value(state) - tie) {
            ways.extend(mdp.outcomes(pair).iter().map(|outcome| (outcome.next.unwrap_or(end), state as u32, action)));
        }
    }
    ways.sort_unstable();
    // A way that needs another action waits behind all that need none.
    let settled = mdp
        .acting_states()
        .filter(|&state| value(state).abs() <= tie)
        .map(|state| (state as u32, greedy.policy[state]));
    let (mut queue, mut leads): (VecDeque<_>, _) = (settled.chain([(end, 0)]).collect(), vec![false; mdp.states() + 1]);
    while let Some((state, action)) = queue.pop_front() {
        if std::mem::replace(&mut leads[state as usize], true) {
            continue;
        } else if state != end {
            greedy.policy[state as usize] = action;
        }
        for &(_, from, action) in
            ways[ways.partition_point(|way| way.0 < state)..].iter().take_while(|way| way.0 == state)
        {
            if action == greedy.policy[from as usize] {
                queue.push_front((from, action))
            } else {
                queue.push_back((from, action))
            }
        }
    }
    greedy.action_start = mdp.start().map(|state| greedy.policy[state]);
    mdp.acting_states().all(|state| leads[state])
}
