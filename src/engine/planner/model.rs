//! The model as planners read it, on the CPU and on the GPU: the states that have actions, in the order of a sweep.

use std::ops::Range;

use super::order::Order;
use crate::engine::Job;
use crate::num::{Float, device_struct};

device_struct! {
    /// An outcome. One that ends the episode leads to an extra place, whose value stays 0.
    struct Term<T> {
        probability: T,
        reward: T,
        next: u64,
    }
}

/// A state is known here by its *place* in the sweep, so that a sweep reads the model from front to back.
pub(crate) struct PlannerModel<T> {
    pub order: Order,
    pub place_of: Vec<u32>,
    /// The place of the likeliest start.
    pub start: usize,
    /// Where each pair of the MDP is.
    pair_of: Vec<u32>,
    /// By place, and by pair in the order of the places.
    pub first_pair: Vec<u32>,
    pub first_term: Vec<u32>,
    pub terms: Vec<Term<T>>,
    /// The sweeps that a run may spend on evaluating its policies.
    pub evaluations: u64,
}

impl<T: Float> PlannerModel<T> {
    pub fn new(job: &Job) -> Self {
        let (mdp, order) = (&*job.mdp, Order::of(job));
        let mut place_of = vec![order.states.len() as u32; mdp.states()];
        (0..).zip(&order.states).for_each(|(place, &state)| place_of[state as usize] = place);
        let (mut first_pair, mut first_term) = (vec![0], Vec::with_capacity(mdp.pair_count() + 1));
        let mut terms = Vec::with_capacity(mdp.outcome_count());
        let mut pair_of = vec![0; mdp.pair_count()];
        for &state in &order.states {
            for pair in mdp.pairs(state as usize) {
                pair_of[pair] = first_term.len() as u32;
                first_term.push(terms.len() as u32);
                terms.extend(mdp.outcomes(pair).iter().map(|outcome| Term {
                    probability: T::from_f64(outcome.probability),
                    reward: T::from_f64(outcome.reward),
                    next: outcome.next.map_or(order.states.len() as u64, |next| place_of[next as usize].into()),
                }));
            }
            first_pair.push(first_term.len() as u32);
        }
        first_term.push(terms.len() as u32);
        let start = mdp.start_states().next().map_or(order.states.len(), |state| place_of[state] as usize);
        let evaluations = super::run::evaluations(job, order.bounds.len());
        Self { order, place_of, start, pair_of, first_pair, first_term, terms, evaluations }
    }

    pub fn places(&self) -> usize {
        self.order.states.len()
    }

    /// The pairs of these places.
    #[inline(always)]
    pub fn pairs(&self, places: Range<usize>) -> Range<usize> {
        self.first_pair[places.start] as usize..self.first_pair[places.end] as usize
    }

    pub fn term_count(&self, places: Range<usize>) -> usize {
        let pairs = self.pairs(places);
        (self.first_term[pairs.end] - self.first_term[pairs.start]) as usize
    }

    /// Where the pairs of a state that has actions are.
    pub fn pairs_of_state(&self, state: usize) -> Range<usize> {
        let place = self.place_of[state] as usize;
        self.pairs(place..place + 1)
    }

    /// `q(pair)` for the pairs of the MDP, in its own order.
    pub fn by_pair(&self, q: impl Fn(usize) -> T) -> Vec<f64> {
        self.pair_of.iter().map(|&pair| q(pair as usize).to_f64()).collect()
    }
}
