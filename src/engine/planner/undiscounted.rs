//! Finishes a run with γ = 1, by policy iteration with exact evaluation.
//!
//! Without a discount, sweeps fail in three ways. They never converge if any state has an infinite value, even a state
//! that can be avoided. They are slow in a loop that is rarely left. And a zero-reward cycle can keep V above what any
//! policy achieves. Exact evaluation gives only values that a real policy earns, and confines an infinite value to the
//! states that have it.

use crate::engine::Greedy;
use crate::evaluate::{INFINITE_GAIN, INFINITY_THRESHOLD, Objective, StateBackup, restore_infinity};
use crate::model::{Mdp, MdpBuilder, Outcome};
use crate::progress::Progress;

/// The relative gain that a change of action has to bring. A smaller one could be the error of the evaluation.
const MIN_GAIN: f64 = 256.0 * f64::EPSILON;
/// This is far more than policy iteration is known to need on any model that was not built to slow it down.
const MAX_POLICIES: u32 = 1000;
/// The limit on the sweeps of [`PolicyIteration::start_surely_diverges`].
const MAX_PROOF_SWEEPS: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct PolicyIteration<'a> {
    pub mdp: &'a Mdp,
    pub objective: Objective,
    /// The states to solve, in the order of a sweep. They must lead to no other states.
    pub states: &'a [u32],
    /// The limit on the sweeps that evaluate one component of one policy.
    pub max_sweeps: u64,
    pub progress: &'a Progress,
}

/// A policy and its values, both by state.
struct Evaluated {
    policy: Vec<u32>,
    values: Vec<f64>,
}

impl PolicyIteration<'_> {
    /// Improves a first `guess` to the best policy, and returns that with its Q by pair. It returns `None` if the
    /// start's value is infinite or was not found.
    pub fn solve(self, guess: Vec<u32>) -> Option<(Greedy, Vec<f64>)> {
        let mdp = self.mdp;
        let (solved, Evaluated { policy, values }) = match self.optimise(guess.clone()) {
            Some(best) => (self.states.to_vec(), best),
            // The failure may lie in states that the start cannot reach, so it tries again and leaves those unsolved.
            None => {
                let is_reached = mdp.reached(|_, _| true);
                let states: Vec<_> = self.states.iter().copied().filter(|&state| is_reached[state as usize]).collect();
                if states.len() == self.states.len() {
                    return None;
                }
                let best = PolicyIteration { states: &states, ..self }.optimise(guess)?;
                (states, best)
            }
        };
        let mut q = vec![f64::NEG_INFINITY; mdp.pair_count()];
        solved.iter().flat_map(|&state| mdp.pairs(state as usize)).for_each(|pair| q[pair] = self.q(&values, pair));
        let starts = mdp.start_states().map(|state| q[mdp.pairs(state).start + policy[state] as usize]);
        let v_start = restore_infinity(self.objective.at_start(mdp, starts));
        v_start
            .is_finite()
            .then(|| (Greedy::of(mdp, v_start, policy, Vec::new()), q.into_iter().map(restore_infinity).collect()))
    }

    /// Tries a quick proof that the start's value is −∞ under every policy, from the `q` that the sweeps have reached.
    ///
    /// If a set of states all keep falling when every other state and the episode's end are given +∞, then nothing can
    /// stop them. The proof succeeds if the start states are in such a set.
    pub fn start_surely_diverges(self, q: &[f64]) -> bool {
        let Self { mdp, objective, .. } = self;
        let value = |state| objective.greedy(q[mdp.pairs(state)].iter().copied()).1.value;
        // One extra state stands for the end of the episode.
        let mut values: Vec<_> = (0..mdp.states()).map(value).chain([INFINITE_GAIN]).collect();
        let redirect = |outcome: &Outcome| Outcome { next: outcome.next.or(Some(mdp.states() as u32)), ..*outcome };
        let mut outcomes = Vec::new();
        for _ in 0..MAX_PROOF_SWEEPS {
            let (mut swept, mut all_fall) = (values.clone(), true);
            for state in self.states().filter(|&state| swept[state] < INFINITY_THRESHOLD).collect::<Vec<_>>() {
                let (_, backup) = objective.greedy(mdp.pairs(state).map(|pair| {
                    outcomes.clear();
                    outcomes.extend(mdp.outcomes(pair).iter().map(redirect));
                    objective.q(&swept, &outcomes)
                }));
                swept[state] = backup.value;
                if swept[state] >= values[state] - 1e-9 * values[state].abs() {
                    (values[state], swept[state], all_fall) = (INFINITE_GAIN, INFINITE_GAIN, false);
                }
            }
            if all_fall || mdp.start_states().any(|state| values[state] > INFINITY_THRESHOLD) {
                return all_fall;
            }
        }
        false
    }

    fn states(self) -> impl Iterator<Item = usize> {
        self.states.iter().map(|&state| state as usize)
    }

    fn q(self, values: &[f64], pair: usize) -> f64 {
        self.objective.q(values, self.mdp.outcomes(pair))
    }

    fn greedy(self, values: &[f64], state: usize) -> (u32, StateBackup) {
        self.objective.greedy(self.mdp.pairs(state).map(|pair| self.q(values, pair)))
    }

    fn evaluate(self, policy: Vec<u32>) -> Option<Evaluated> {
        let values = self.objective.state_values(self.mdp, &policy, self.states(), self.max_sweeps, self.progress)?;
        Some(Evaluated { policy, values })
    }

    /// The states whose value is −∞.
    fn losing_states(self, values: &[f64]) -> Vec<u32> {
        self.states.iter().copied().filter(|&state| values[state as usize] < -INFINITY_THRESHOLD).collect()
    }

    fn optimise(self, guess: Vec<u32>) -> Option<Evaluated> {
        let mut best = self.iterate(self.evaluate(guess)?)?;
        while let Some(better) = self.rescue_losing_states(&best)? {
            best = self.iterate(better)?;
        }
        Some(best)
    }

    /// Improves a policy until it gains neither from a greedy step nor from entering a zero-reward cycle.
    fn iterate(self, mut current: Evaluated) -> Option<Evaluated> {
        let mut min_gain = MIN_GAIN;
        for _ in 0..MAX_POLICIES {
            let improved = self.improve(&current, min_gain).or_else(|| self.enter_zero_cycles(&current));
            let Some(policy) = improved else { return Some(current) };
            let next = self.evaluate(policy)?;
            // A true improvement lowers no value. A false one, due to rounding, can close a loop that the next round
            // opens again. Raising the threshold ends that alternation.
            let has_fallen = next.values.iter().zip(&current.values).any(|(new, old)| old - new > 1e-6 * old.abs());
            (current, min_gain) = (next, if has_fallen { (16.0 * min_gain).min(1e-7) } else { min_gain });
        }
        None
    }

    /// The greedy policy, if it differs from the `current` one. A state's gain counts at once for the states after it.
    fn improve(self, current: &Evaluated, min_gain: f64) -> Option<Vec<u32>> {
        let (mut policy, mut values) = (current.policy.clone(), current.values.clone());
        for state in self.states().filter(|&state| current.values[state] < INFINITY_THRESHOLD) {
            let pair = self.mdp.pairs(state).start + policy[state] as usize;
            let (current_q, (action, best)) = (self.q(&values, pair).max(values[state]), self.greedy(&values, state));
            if best.q - current_q > min_gain * (current_q.abs() + self.mdp.outcomes(pair)[0].reward.abs()) {
                (policy[state], values[state]) = (action, best.value.max(values[state]));
            }
        }
        (policy != current.policy).then_some(policy)
    }

    /// A policy that raises negative values to 0 by staying in zero-reward cycles, if there is one.
    ///
    /// A greedy step misses these, because by the current values staying only ties with leaving. This finds the largest
    /// set of states with negative values that can each keep a value of 0 if the others do. It includes the end
    /// components with no rewards and, under a criterion that ignores some outcomes, the cycles that only those leave.
    fn enter_zero_cycles(self, current: &Evaluated) -> Option<Vec<u32>> {
        let mut staying: Vec<_> = self.states().filter(|&state| current.values[state] < 0.0).collect();
        let (mut policy, mut values) = (current.policy.clone(), current.values.clone());
        staying.iter().for_each(|&state| values[state] = 0.0);
        loop {
            let count = staying.len();
            staying.retain(|&state| {
                let (action, StateBackup { value, .. }) = self.greedy(&values, state);
                (policy[state], values[state]) =
                    if value < 0.0 { (current.policy[state], current.values[state]) } else { (action, 0.0) };
                value >= 0.0
            });
            if staying.len() == count {
                return (policy != current.policy).then_some(policy);
            }
            staying.reverse();
        }
    }

    /// A policy with fewer states of value −∞, if there is one. The outer `None` means that an evaluation failed.
    ///
    /// Next to −∞ every gain is lost in rounding, so [`improve`](Self::improve) can miss a way out that passes through
    /// a loop. This solves the losing states as a separate model. When leaving them pays +∞, a state gets +∞ if it has
    /// a way out. When leaving pays 0, it gets +∞ only from a loop that gains for ever.
    fn rescue_losing_states(self, current: &Evaluated) -> Option<Option<Evaluated>> {
        let losing = self.losing_states(&current.values);
        for exit_reward in [INFINITE_GAIN, 0.0].into_iter().filter(|_| !losing.is_empty()) {
            let model = self.losing_model(&current.values, losing[0], exit_reward);
            let restricted = PolicyIteration { mdp: &model, states: &losing, ..self };
            let found = restricted.iterate(restricted.evaluate(vec![0; model.states()])?)?;
            let mut policy = current.policy.clone();
            for state in restricted.states().filter(|&state| found.values[state] > INFINITY_THRESHOLD) {
                policy[state] = found.policy[state] - 1;
            }
            if policy != current.policy {
                let candidate = self.evaluate(policy)?;
                if self.losing_states(&candidate.values).len() < losing.len() {
                    return Some(Some(candidate));
                }
            }
        }
        Some(None)
    }

    /// The model in which only the losing states have actions, and any outcome that leaves them pays `exit_reward`.
    /// Each has an extra first action, which ends the episode with no reward.
    fn losing_model(self, values: &[f64], start: u32, exit_reward: f64) -> Mdp {
        let is_losing = |state: usize| values[state] < -INFINITY_THRESHOLD;
        let restrict = |&outcome: &Outcome| match outcome.next {
            Some(next) if is_losing(next as usize) => outcome,
            _ => Outcome { next: None, reward: exit_reward, ..outcome },
        };
        let (mdp, mut builder) = (self.mdp, MdpBuilder::new(start as usize));
        for state in 0..mdp.states() {
            if is_losing(state) {
                builder.action([Outcome { next: None, probability: 1.0, reward: 0.0 }]);
                mdp.pairs(state).for_each(|pair| builder.action(mdp.outcomes(pair).iter().map(restrict)));
            }
            builder.end_state();
        }
        builder.finish()
    }
}
