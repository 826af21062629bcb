//! The model as planners read it, on the CPU and on the GPU: the states that have actions, in the order of a sweep.

use std::ops::Range;
use std::sync::Arc;

use super::order::Order;
use crate::engine::Job;
use crate::model::{Mdp, Outcome};
use crate::num::Float;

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
    /// The outcomes, with places for next states. It is empty if those of `mdp` already are just that.
    terms: Vec<Outcome<T>>,
    mdp: Arc<Mdp>,
    /// The sweeps that a run may spend on evaluating its policies.
    pub evaluations: u64,
}

impl<T: Float> PlannerModel<T> {
    pub fn new(job: &Job) -> Self {
        let (mdp, order) = (&*job.mdp, Order::of(job));
        let mut place_of = vec![order.states.len() as u32; mdp.states()];
        (0..).zip(&order.states).for_each(|(place, &state)| place_of[state as usize] = place);
        let is_in_order = (0..).zip(&order.states).all(|(place, &state)| place == state);
        // A copy is a little faster to sweep if episodes end, but for a large model it takes longer to make than it saves.
        let is_worth_copying = mdp.can_end && mdp.outcome_count() < 1 << 20;
        let copies_terms = !is_in_order || is_worth_copying || mdp.outcomes_in::<T>().is_none();
        let (mut first_pair, mut first_term) = (vec![0], Vec::with_capacity(mdp.pair_count() + 1));
        let (mut terms, mut count) = (Vec::with_capacity(if copies_terms { mdp.outcome_count() } else { 0 }), 0);
        let mut pair_of = vec![0; mdp.pair_count()];
        for &state in &order.states {
            for pair in mdp.pairs(state as usize) {
                pair_of[pair] = first_term.len() as u32;
                first_term.push(count);
                count += mdp.outcomes(pair).len() as u32;
                if copies_terms {
                    terms.extend(mdp.outcomes(pair).iter().map(|outcome| Outcome {
                        probability: T::from_f64(outcome.probability),
                        reward: T::from_f64(outcome.reward),
                        // Never `None`, so that the sweep's test for it is always predicted.
                        next: Some(outcome.next.map_or(order.states.len() as u32, |next| place_of[next as usize])),
                    }));
                }
            }
            first_pair.push(first_term.len() as u32);
        }
        first_term.push(count);
        let start = mdp.start_states().next().map_or(order.states.len(), |state| place_of[state] as usize);
        let evaluations = super::run::evaluations(job, order.bounds.len());
        Self { order, place_of, start, pair_of, first_pair, first_term, terms, mdp: job.mdp.clone(), evaluations }
    }

    /// The model in which each place has only its `action`. It serves for sweeps alone, and reuses the memory of `earlier`.
    pub fn of_policy(&self, action: impl Fn(usize) -> usize, earlier: Option<Self>) -> Self {
        let (mut terms, mut first_term) = (earlier.map_or(Vec::new(), |earlier| earlier.terms), vec![0]);
        terms.clear();
        let all = self.terms();
        for place in 0..self.places() {
            let pair = self.first_pair[place] as usize + action(place);
            terms.extend_from_slice(&all[self.first_term[pair] as usize..self.first_term[pair + 1] as usize]);
            first_term.push(terms.len() as u32);
        }
        let (order, first_pair, mdp) = (self.order.clone(), (0..=self.places() as u32).collect(), self.mdp.clone());
        Self { order, place_of: Vec::new(), pair_of: Vec::new(), first_pair, first_term, terms, mdp, ..*self }
    }

    pub fn terms(&self) -> &[Outcome<T>] {
        self.mdp.outcomes_in().filter(|_| self.terms.is_empty()).unwrap_or(&self.terms)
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
