//! The model as planners read it, on the CPU and on the GPU.

use crate::env::Mdp;
use crate::num::{Float, device_struct};

device_struct! {
    /// An outcome. One that ends the episode leads to an extra state, whose value stays 0.
    struct Term<T> {
        probability: T,
        reward: T,
        next: u64,
    }
}

/// The model in the run's number type, with the order in which `vi` sweeps it.
pub(crate) struct PlannerModel<T> {
    /// The states that have actions, nearest to the end of the episode first: each then sees its successors' new
    /// values. On the river that saves a quarter of the sweeps.
    pub order: Vec<u32>,
    pub first_pair: Vec<u32>,
    pub first_term: Vec<u32>,
    pub terms: Vec<Term<T>>,
}

impl<T: Float> PlannerModel<T> {
    pub fn new(mdp: &Mdp) -> Self {
        let mut order = mdp.states_that_can_end(|_| true);
        let mut placed = vec![false; mdp.states()];
        order.iter().for_each(|&state| placed[state as usize] = true);
        order.extend(mdp.acting_states().filter(|&state| !placed[state]).map(|state| state as u32));

        let first_pair = (0..mdp.states()).map(|state| mdp.pairs(state).start).chain([mdp.pair_count()]);
        let (mut first_term, mut terms) = (vec![0], Vec::new());
        for pair in 0..mdp.pair_count() {
            terms.extend(mdp.outcomes(pair).iter().map(|outcome| Term {
                probability: T::from_f64(outcome.probability),
                reward: T::from_f64(outcome.reward),
                next: outcome.next.map_or(mdp.states() as u64, u64::from),
            }));
            first_term.push(terms.len() as u32);
        }
        Self { order, first_pair: first_pair.map(|pair| pair as u32).collect(), first_term, terms }
    }

    /// Regroups `order` into stages whose states do not read each other. Updating a stage all at once gives the same
    /// bits as sweeping `order` one state at a time. Returns the new order, and where each stage starts and the last
    /// one ends.
    pub fn stages(&self, mdp: &Mdp) -> (Vec<u32>, Vec<u32>) {
        // A state comes after those earlier in the order that it reads, and after those that read it.
        let (mut stage, mut placed) = (vec![0u32; mdp.states()], vec![false; mdp.states()]);
        for state in self.order.iter().map(|&state| state as usize) {
            let read = || mdp.successors(state).flatten().filter(|&next| next != state);
            let own = read().filter(|&next| placed[next]).fold(stage[state], |own, next| own.max(stage[next] + 1));
            read().filter(|&next| !placed[next]).for_each(|next| stage[next] = stage[next].max(own + 1));
            (stage[state], placed[state]) = (own, true);
        }
        let mut order = self.order.clone();
        order.sort_by_key(|&state| stage[state as usize]);
        let mut bounds = vec![0];
        for members in order.chunk_by(|&a, &b| stage[a as usize] == stage[b as usize]) {
            bounds.push(bounds[bounds.len() - 1] + members.len() as u32);
        }
        (order, bounds)
    }
}
