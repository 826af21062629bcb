//! The model of a policy that depends on the return so far. Each step has a layer of *nodes*: a state with a return.
//!
//! It is exact while the layers stay small. In a larger one, neighbouring returns that lead to the same action share a
//! node, at their mean.

use super::{Builder, Followed};
use crate::model::{Mdp, Outcome};
use crate::policy::{Cursor, Policy};

/// About the most outcomes of all layers together.
const OUTCOME_BUDGET: f64 = 4e6;
/// The weight of an action that is not taken, where the value depends on it all the same.
const UNTAKEN_WEIGHT: f64 = 1e-6;

#[derive(Clone, Copy)]
struct Node {
    state: u32,
    action: u32,
    earned: f64,
    mass: f64,
}

/// Merges `arrivals` into about `most` nodes, and returns those with the node of each arrival.
fn merge(arrivals: &[Node], most: usize) -> (Vec<Node>, Vec<u32>) {
    let mut order: Vec<_> = arrivals.iter().zip(0..).collect();
    order.sort_by(|(a, _), (b, _)| a.state.cmp(&b.state).then(a.earned.total_cmp(&b.earned)));
    let is_alike = |a: &Node, b: &Node| (a.state, a.action) == (b.state, b.action);
    let is_same = |a: &Node, b: &Node| is_alike(a, b) && b.earned - a.earned <= 1e-13 * a.earned.abs();
    let is_crowded = order.chunk_by(|a, b| is_same(a.0, b.0)).count() > most;
    let share = if is_crowded { arrivals.iter().map(|own| own.mass).sum::<f64>() / most as f64 } else { 0.0 };
    let (mut nodes, mut node_of) = (Vec::<Node>::new(), vec![0; arrivals.len()]);
    for (arrival, index) in order {
        let takes =
            |node: &&mut Node| is_same(node, arrival) || is_alike(node, arrival) && node.mass + arrival.mass < share;
        match nodes.last_mut().filter(takes) {
            Some(node) => {
                node.mass += arrival.mass;
                node.earned += (arrival.earned - node.earned) * (arrival.mass / node.mass);
            }
            None => nodes.push(*arrival),
        }
        node_of[index] = nodes.len() as u32 - 1;
    }
    (nodes, node_of)
}

impl Followed {
    /// With `all_actions`, each node also has the actions that the policy does not take there.
    pub(super) fn unfold(mdp: &Mdp, policy: &Policy, gamma: f64, horizon: u32, all_actions: bool) -> Self {
        let (policy, mut builder, mut states) = (&policy.completed(mdp), Builder::new(mdp), Vec::new());
        let (mut cursor, depth) = (Cursor::new(policy), if horizon > 0 { horizon } else { policy.last_change() });
        let per_node = mdp.outcome_count() as f64 / if all_actions { mdp.states() } else { mdp.pair_count() } as f64;
        let most = (OUTCOME_BUDGET / per_node / f64::from(depth + 1)) as usize + 1;
        let actions = |node: &Node| {
            let others = 0..if all_actions { mdp.pairs(node.state as usize).len() as u32 } else { 0 };
            [(node.action, 1.0)].into_iter().chain(others.map(|action| (action, UNTAKEN_WEIGHT)))
        };
        let arrive = |choices: &[u32], state: u32, earned: f64, mass: f64| {
            let action = policy.chances_of(choices[state as usize], earned).next().map_or(0, |own| own.0);
            Node { state, action, earned, mass: mass.max(f64::MIN_POSITIVE) }
        };

        let (mut nodes, mut discount) = (Vec::new(), 1.0);
        let mut first_nodes = Vec::new();
        for step in 0..=depth {
            let (choices, mut arrivals) = (cursor.at(policy, step), Vec::new());
            if step == 0 {
                let begin = |start: &Outcome| Some(arrive(choices, start.next?, 0.0, start.probability));
                arrivals.extend(mdp.starts.iter().filter_map(begin));
            }
            for (node, (action, weight)) in nodes.iter().flat_map(|node| actions(node).map(move |own| (node, own))) {
                let outcomes = mdp.outcomes(mdp.pairs(node.state as usize).start + action as usize).iter();
                arrivals.extend(outcomes.filter_map(|&Outcome { next, probability, reward }| {
                    Some(arrive(choices, next?, node.earned + discount * reward, node.mass * weight * probability))
                }));
            }
            discount *= if step > 0 { gamma } else { 1.0 };
            let (layer, node_of) = match step < depth {
                true => merge(&arrivals, most),
                false => (Vec::new(), arrivals.iter().map(|arrival| arrival.state).collect()),
            };
            if step == 0 {
                first_nodes.clone_from(&node_of);
            }
            let (first, mut node_of) = ((states.len() + nodes.len()) as u32, node_of.into_iter());
            let mut next = |outcome: &Outcome| {
                outcome.next.and_then(|_| Some(first + node_of.next()?)).filter(|_| step < depth || horizon == 0)
            };
            for node in std::mem::replace(&mut nodes, layer) {
                actions(&node).for_each(|(action, _)| builder.action(node.state as usize, &[(action, 1.0)], &mut next));
                builder.mdp.end_state();
                states.push(node.state);
            }
        }
        // With no horizon, the last layer has each state once, and leads to itself.
        let (first, choices) = (states.len() as u32, cursor.at(policy, depth));
        for state in (0..mdp.states()).filter(|_| horizon == 0) {
            for (action, _) in
                actions(&arrive(choices, state as u32, 0.0, 0.0)).filter(|_| !mdp.pairs(state).is_empty())
            {
                builder.action(state, &[(action, 1.0)], &mut |outcome| Some(first + outcome.next?));
            }
            builder.mdp.end_state();
            states.push(state as u32);
        }

        let (mut unfolded, mut first_nodes) = (builder.mdp.unchanged(), first_nodes.into_iter());
        let start = |start: &Outcome| Outcome { next: start.next.and_then(|_| first_nodes.next()), ..*start };
        unfolded.starts = mdp.starts.iter().map(start).collect();
        let policy = Policy::stationary(vec![0; states.len()]);
        Self { mdp: unfolded, policy, horizon: 0, states, sources: builder.sources }
    }
}
