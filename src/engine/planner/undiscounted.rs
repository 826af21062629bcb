//! Finishes a run with γ = 1, by policy iteration with exact evaluations.
//!
//! Sweeps alone are not enough without a discount. They never settle beside a state whose value is infinite, even one
//! that can be avoided. They crawl through a loop that leaks slowly. And a loop with no rewards keeps whatever value once
//! passed through it, which no policy may earn. Here each policy is split into its strongly connected components and
//! solved one at a time, so every value is that of a real policy, and an infinite one stays where it belongs.

use crate::engine::Greedy;
use crate::evaluate::{Chain, ENDLESS, GAINS_FOR_EVER, Objective, Worths, unless_endless};
use crate::model::{Mdp, MdpBuilder, Outcome};
use crate::progress::Progress;

/// An action has to gain this part of the values involved. Less could be the error of the evaluation.
const LEAST_GAIN: f64 = 256.0 * f64::EPSILON;
/// Far more than policy iteration is known to take on any model that was not built to slow it down.
const MOST_POLICIES: u32 = 1000;

/// The most passes to spend on a quick proof.
const PASSES: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub mdp: &'a Mdp,
    pub objective: Objective,
    /// The states to solve, which lead to no others. It takes them in this order.
    pub states: &'a [u32],
    /// The most that one component of one policy may take.
    pub sweeps: u64,
    pub progress: &'a Progress,
}

/// A policy and its values, both by state.
struct Evaluated {
    policy: Vec<u32>,
    values: Vec<f64>,
}

impl Search<'_> {
    /// The best policy from a first `guess`, with its Q by pair, or `None` if the start's value is not finite or not known.
    pub fn solve(self, guess: Vec<u32>) -> Option<(Greedy, Vec<f64>)> {
        let mdp = self.mdp;
        let (solved, Evaluated { policy, values }) = match self.best(guess.clone()) {
            Some(best) => (self.states.to_vec(), best),
            // What failed may be a state that the start cannot reach. Those are then left with no value.
            None => {
                let is_reached = mdp.reached(|_, _| true);
                let states: Vec<_> = self.states.iter().copied().filter(|&state| is_reached[state as usize]).collect();
                let best =
                    (states.len() < self.states.len()).then(|| Search { states: &states, ..self }.best(guess))??;
                (states, best)
            }
        };
        let mut q = vec![f64::NEG_INFINITY; mdp.pair_count()];
        solved.iter().flat_map(|&state| mdp.pairs(state as usize)).for_each(|pair| q[pair] = self.q(&values, pair));
        let starts = mdp.start_states().map(|state| q[mdp.pairs(state).start + policy[state] as usize]);
        let v_start = unless_endless(self.objective.at_start(mdp, starts));
        v_start
            .is_finite()
            .then(|| (Greedy::of(mdp, v_start, policy, Vec::new()), q.into_iter().map(unless_endless).collect()))
    }

    /// A quick proof that no policy saves the start, from the `q` that sweeps have reached. If some states all still fall
    /// when every other state and every ending is worth +∞, then nothing stops them.
    pub fn is_hopeless(self, q: &[f64]) -> bool {
        let (mdp, states) = (self.mdp, || self.states.iter().map(|&state| state as usize));
        let row = |state: usize| q[mdp.pairs(state)].iter().copied();
        let value = |state| {
            self.objective.state_value(row(state).fold(f64::MIN, f64::max), row(state).fold(f64::MAX, f64::min))
        };
        // After the states comes one for the endings.
        let mut values: Vec<_> = (0..mdp.states()).map(value).chain([GAINS_FOR_EVER]).collect();
        let (end, mut outcomes) = (Some(mdp.states() as u32), Vec::new());
        for _ in 0..PASSES {
            let (mut later, mut all_fall) = (values.clone(), true);
            for state in states().filter(|&state| later[state] < ENDLESS).collect::<Vec<_>>() {
                let (mut best, mut worst) = (f64::MIN, f64::MAX);
                for pair in mdp.pairs(state) {
                    outcomes.clear();
                    outcomes.extend(mdp.outcomes(pair).iter().map(|own| Outcome { next: own.next.or(end), ..*own }));
                    let q = self.objective.backup(&Worths { outcomes: &outcomes, values: &later, gamma: 1.0 });
                    (best, worst) = (best.max(q), worst.min(q));
                }
                later[state] = self.objective.state_value(best, worst);
                if later[state] >= values[state] - 1e-9 * values[state].abs() {
                    (values[state], later[state], all_fall) = (GAINS_FOR_EVER, GAINS_FOR_EVER, false);
                }
            }
            if all_fall || mdp.start_states().any(|state| values[state] > ENDLESS) {
                return all_fall;
            }
        }
        false
    }

    fn q(self, values: &[f64], pair: usize) -> f64 {
        self.objective.backup(&Worths { outcomes: self.mdp.outcomes(pair), values, gamma: 1.0 })
    }

    /// The best action of `state`, its Q, and what the state is worth if it takes that.
    fn best_action(self, values: &[f64], state: usize) -> (u32, f64, f64) {
        let (mut best, mut worst) = ((0, f64::NEG_INFINITY), f64::INFINITY);
        for (action, q) in (0..).zip(self.mdp.pairs(state).map(|pair| self.q(values, pair))) {
            (best, worst) = (if q > best.1 { (action, q) } else { best }, worst.min(q));
        }
        (best.0, best.1, self.objective.state_value(best.1, worst))
    }

    fn evaluate(self, policy: Vec<u32>) -> Option<Evaluated> {
        let (mut chain, states) = (Chain::default(), self.states.iter().map(|&state| state as usize));
        chain.follow_from(self.mdp, &policy, self.objective.criterion.traits().hedges, states);
        chain.solve(self.objective, self.sweeps, self.progress)?;
        Some(Evaluated { policy, values: chain.values })
    }

    fn losing(self, values: &[f64]) -> Vec<u32> {
        self.states.iter().copied().filter(|&state| values[state as usize] < -ENDLESS).collect()
    }

    fn best(self, guess: Vec<u32>) -> Option<Evaluated> {
        let mut best = self.climb(self.evaluate(guess)?)?;
        while let Some(better) = self.escape(&best)? {
            best = self.climb(better)?;
        }
        Some(best)
    }

    /// Policy iteration, until neither one step nor staying for ever gains anything.
    fn climb(self, mut now: Evaluated) -> Option<Evaluated> {
        let mut least_gain = LEAST_GAIN;
        for _ in 0..MOST_POLICIES {
            let Some(policy) = self.step_up(&now, least_gain).or_else(|| self.stay(&now)) else { return Some(now) };
            let next = self.evaluate(policy)?;
            // A true gain lowers no value. One that was only an error can close a loop, which the next round opens again.
            let has_fallen = next.values.iter().zip(&now.values).any(|(next, now)| now - next > 1e-6 * now.abs());
            (now, least_gain) = (next, if has_fallen { (16.0 * least_gain).min(1e-7) } else { least_gain });
        }
        None
    }

    /// The policy with each action that is better by its values, if any is. A gain counts at once for the later states.
    fn step_up(self, now: &Evaluated, least_gain: f64) -> Option<Vec<u32>> {
        let (mut policy, mut values) = (now.policy.clone(), now.values.clone());
        for state in self.states.iter().map(|&state| state as usize).filter(|&state| now.values[state] < ENDLESS) {
            let pair = self.mdp.pairs(state).start + policy[state] as usize;
            let (own, (action, q, value)) =
                (self.q(&values, pair).max(values[state]), self.best_action(&values, state));
            if q - own > least_gain * (own.abs() + self.mdp.outcomes(pair)[0].reward.abs()) {
                (policy[state], values[state]) = (action, value.max(values[state]));
            }
        }
        (policy != now.policy).then_some(policy)
    }

    /// Staying in a loop with no rewards is worth 0, but by a policy's values it only ties with leaving. This finds the
    /// most states of negative value that can all keep a value of 0 if the others do. They include the end components
    /// with no rewards, and under a criterion that ignores some outcomes, the loops that those would leave.
    fn stay(self, now: &Evaluated) -> Option<Vec<u32>> {
        let mut staying: Vec<_> =
            self.states.iter().map(|&state| state as usize).filter(|&state| now.values[state] < 0.0).collect();
        let (mut policy, mut values) = (now.policy.clone(), now.values.clone());
        staying.iter().for_each(|&state| values[state] = 0.0);
        loop {
            let count = staying.len();
            staying.retain(|&state| {
                let (action, _, value) = self.best_action(&values, state);
                (policy[state], values[state]) =
                    if value < 0.0 { (now.policy[state], now.values[state]) } else { (action, 0.0) };
                value >= 0.0
            });
            if staying.len() == count {
                return (policy != now.policy).then_some(policy);
            }
            staying.reverse();
        }
    }

    /// A policy that loses for ever in fewer states, if there is one. The outer `None` means that it is not known.
    ///
    /// Beside −∞ every gain is lost in rounding, so [`step_up`](Self::step_up) can miss a way out that goes round a loop.
    /// This solves the losing states on their own, each with a further action that ends the episode for 0. With the other
    /// states worth +∞, a way out is worth that too. With them worth 0, only a loop that gains for ever is.
    fn escape(self, now: &Evaluated) -> Option<Option<Evaluated>> {
        let (mdp, losing) = (self.mdp, self.losing(&now.values));
        for outside in [GAINS_FOR_EVER, 0.0].into_iter().filter(|_| !losing.is_empty()) {
            let is_losing = |state: u32| now.values[state as usize] < -ENDLESS;
            let seen_from_inside = |&outcome: &Outcome| match outcome.next {
                Some(next) if is_losing(next) => outcome,
                _ => Outcome { next: None, reward: outside, ..outcome },
            };
            let mut alone = MdpBuilder::new(losing[0] as usize);
            for state in 0..mdp.states() {
                if is_losing(state as u32) {
                    alone.action([Outcome { next: None, probability: 1.0, reward: 0.0 }]);
                    mdp.pairs(state).for_each(|pair| alone.action(mdp.outcomes(pair).iter().map(seen_from_inside)));
                }
                alone.end_state();
            }
            let search = Search { mdp: &alone.finish(), states: &losing, ..self };
            let (found, mut policy) = (search.climb(search.evaluate(vec![0; mdp.states()])?)?, now.policy.clone());
            for state in losing.iter().map(|&state| state as usize).filter(|&state| found.values[state] > ENDLESS) {
                policy[state] = found.policy[state] - 1;
            }
            if policy != now.policy {
                let tried = self.evaluate(policy)?;
                if self.losing(&tried.values).len() < losing.len() {
                    return Some(Some(tried));
                }
            }
        }
        Some(None)
    }
}
