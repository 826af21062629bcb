//! The order in which a sweep takes the states. It depends on the model and the kind of run, and on nothing else.

use std::ops::Range;

use crate::engine::{Job, Span};
use crate::model::Mdp;

/// From this many states on, a single run should be able to keep a whole machine busy.
const LARGE: usize = if cfg!(test) { 5 } else { 50_000 };
/// For that, its stages need this many states on average.
const WIDE: usize = 4096;

/// From this many states on, a model may be swept synchronously even where it could be swept in place.
const SYNCHRONOUS: usize = if cfg!(test) { 4 } else { 4096 };
/// With so many outcomes for each action, values spread so fast that the order of a sweep gains little.
const DENSE: usize = if cfg!(test) { 4 } else { 8 };

#[derive(Clone)]
pub(crate) struct Order {
    /// The states that have actions.
    pub states: Vec<u32>,
    /// Where each stage starts in `states`, and the last one ends. The states of a stage do not read each other's new
    /// values, so updating them all at once gives the same bits as one after the other.
    pub bounds: Vec<u32>,
    /// No state reads a value of the same sweep (Jacobi). Otherwise values are updated in place (Gauss–Seidel).
    pub is_synchronous: bool,
    /// The sweeps are synchronous and no episode ends, so span bounds can move all values at once.
    pub has_span_bounds: bool,
}

impl Order {
    pub fn of(job: &Job) -> Self {
        let mdp = &*job.mdp;
        let must_be_synchronous =
            job.kind.algorithm.is_damped() || job.inputs.basis.is_some() || job.kind.span == Span::LongRun;
        let is_large = mdp.states() >= SYNCHRONOUS && job.kind.span != Span::Undiscounted;
        let gains_nothing_in_place = !mdp.can_end || mdp.outcome_count() >= DENSE * mdp.pair_count();
        if must_be_synchronous || job.kind.span == Span::Horizon || is_large && gains_nothing_in_place {
            let states: Vec<_> = mdp.acting_states().map(|state| state as u32).collect();
            let has_span_bounds = is_large && !mdp.can_end && !must_be_synchronous && job.kind.can_extrapolate();
            return Self { bounds: vec![0, states.len() as u32], states, is_synchronous: true, has_span_bounds };
        }
        // Nearest to the end of the episode first, so that each state sees its successors' new values. On the river
        // that saves a quarter of the sweeps.
        let mut states = mdp.states_that_can_end(|_| true);
        let mut placed = vec![false; mdp.states()];
        states.iter().for_each(|&state| placed[state as usize] = true);
        states.extend(mdp.acting_states().filter(|&state| !placed[state]).map(|state| state as u32));
        let (order, reads_ahead) = Self::staged(mdp, states);

        // A shuffled order has few stages, whatever the model's shape. But a value may then take a sweep for each
        // step that it travels, which only a discount keeps few, and a model with no cycle is solved by one sweep.
        let is_narrow = order.states.len() >= LARGE && order.states.len() < WIDE * order.stages().count();
        if !(is_narrow && reads_ahead && job.kind.span == Span::Discounted) {
            return order;
        }
        let mut states = order.states;
        states.sort_by_cached_key(|&state| crate::num::random::seeded(state.into())[0]);
        Self::staged(mdp, states).0
    }

    /// Regroups `states` into stages that give what sweeping them in order gives. Also returns whether any state reads
    /// a later one.
    fn staged(mdp: &Mdp, mut states: Vec<u32>) -> (Self, bool) {
        // A state comes after those earlier in the order that it reads, and after those that read it.
        let (mut stage, mut placed, mut reads_ahead) = (vec![0u32; mdp.states()], vec![false; mdp.states()], false);
        for state in states.iter().map(|&state| state as usize) {
            let read = || mdp.successors(state).flatten().filter(|&next| next != state);
            let own = read().filter(|&next| placed[next]).fold(stage[state], |own, next| own.max(stage[next] + 1));
            for next in read().filter(|&next| !placed[next]) {
                (stage[next], reads_ahead) = (stage[next].max(own + 1), true);
            }
            (stage[state], placed[state]) = (own, true);
        }
        states.sort_unstable_by_key(|&state| (stage[state as usize], state));
        let mut bounds = vec![0];
        for members in states.chunk_by(|&a, &b| stage[a as usize] == stage[b as usize]) {
            bounds.push(bounds[bounds.len() - 1] + members.len() as u32);
        }
        (Self { states, bounds, is_synchronous: false, has_span_bounds: false }, reads_ahead)
    }

    pub fn stages(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize)
    }
}
