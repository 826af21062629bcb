//! Solves one strongly connected component of a chain, given the values of the states that it leads to.

use super::{ENDLESS, GAINS_FOR_EVER, LOSES_FOR_EVER, Objective};
use crate::criterion::{Backup, Risk};
use crate::model::Outcome;
use crate::num::Real;
use crate::progress::Progress;

/// The most backups to spend on a component before its values are given up as not known.
const MOST_BACKUPS: usize = 200_000_000;
/// So many sweeps that get no closer show that only rounding is left.
const PATIENCE: u32 = 32;

/// Newton's method is tried from so many sweeps on, for at most so many states and steps.
const SWEEPS_BEFORE_NEWTON: u64 = 128;
const MOST_NEWTON_STATES: usize = 2000;
const MOST_NEWTON_STEPS: u32 = 40;

/// A component as a model of its own. An outcome that leaves it is an ending, which pays what it is worth in all.
#[derive(Clone, Default)]
pub(super) struct Component {
    pub values: Vec<f64>,
    /// Each state has the policy's action first, and the others only if the criterion hedges.
    outcomes: Vec<Outcome>,
    first_outcome: Vec<usize>,
    first_action: Vec<usize>,
    /// How far the last sweep moved each value.
    moves: Vec<f64>,
}

/// How its values came out.
pub(super) enum Solved {
    Settled,
    /// It never ends, and its rewards cancel on average. Their sum then has no limit.
    Undefined,
    Unknown,
}

/// What a sweep did.
struct Sweep {
    /// The largest move, with its sign, of those that are more than the rounding of their own value.
    change: f64,
    /// The largest |value|.
    size: f64,
}

impl Component {
    /// Takes the outcomes of each action of each state, and sets the values to 0.
    pub fn load<Action: Iterator<Item = Outcome>>(
        &mut self,
        states: impl Iterator<Item = impl Iterator<Item = Action>>,
    ) {
        let Self { values, outcomes, first_outcome, first_action, moves } = self;
        outcomes.clear();
        for firsts in [&mut *first_outcome, &mut *first_action] {
            firsts.clear();
            firsts.push(0);
        }
        for actions in states {
            for action in actions {
                outcomes.extend(action);
                first_outcome.push(outcomes.len());
            }
            first_action.push(first_outcome.len() - 1);
        }
        for numbers in [values, moves] {
            numbers.clear();
            numbers.resize(first_action.len() - 1, 0.0);
        }
    }

    /// Iterates to the fixed point, for at most so many `sweeps`.
    pub fn solve<C: Backup>(&mut self, objective: &Objective, sweeps: u64, progress: &Progress) -> Solved {
        let (risk, is_undiscounted) = (&objective.risk(), objective.gamma == 1.0);
        if is_undiscounted && self.values.len() == 1 {
            self.values[0] = self.root::<C>(objective, risk);
            return Solved::Settled;
        }
        let rewards = self.outcomes.iter().fold(0.0, |largest, outcome| outcome.reward.abs().max(largest));
        let (mut last_change, mut last_ratio, mut change_at_jump) = (f64::NAN, f64::NAN, f64::INFINITY);
        let (mut least_change, mut waited) = (f64::INFINITY, 0);
        for done in 1..=sweeps.min((MOST_BACKUPS / self.values.len() + 1000) as u64) {
            // Rounding can keep the last digits cycling, so the demand eases as sweeps go by.
            let slack = (2 + done / 16).min(1024) as f64 * f64::EPSILON;
            let Sweep { change, size } = self.sweep::<C>(objective, risk, slack);
            if !change.is_finite() || progress.is_stopped() {
                break;
            }
            // A small value that comes from large ones which cancel can never get within its own rounding.
            let is_stuck = least_change <= change.abs() && change.abs() <= slack * size.max(rewards);
            (least_change, waited) = (least_change.min(change.abs()), if is_stuck { waited + 1 } else { 0 });
            let is_due = done >= 16 && done.is_power_of_two() || waited == PATIENCE;
            if is_undiscounted && is_due && self.run_off::<C>(objective, risk, change, done.div_ceil(2)) {
                (last_change, least_change, waited) = (f64::NAN, f64::INFINITY, 0);
                continue;
            }
            if change == 0.0 || waited == PATIENCE {
                let never_ends = is_undiscounted && self.outcomes.iter().all(|outcome| outcome.next.is_some());
                return if never_ends && 0.0 < size && size < ENDLESS { Solved::Undefined } else { Solved::Settled };
            }
            let count = self.values.len();
            // Sweeps have then cost about as much as one of its steps.
            let is_slow = done >= SWEEPS_BEFORE_NEWTON.max((count * count / 2048) as u64) && done.is_power_of_two();
            if is_slow && count <= MOST_NEWTON_STATES && self.newton::<C>(objective, risk, progress) {
                (last_change, least_change) = (f64::NAN, f64::INFINITY);
                continue;
            }

            // Once the error shrinks by a steady ratio, the values jump to where that series ends (Aitken), so a loop that
            // leaks slowly takes tens of sweeps and not millions. Values that run off have a ratio of 1, but for rounding.
            let ratio = change / last_change;
            let is_steady = ratio > 0.0 && (ratio - last_ratio).abs() < 0.01 * (1.0 - ratio);
            let is_clear = !is_undiscounted || (1.0 - ratio) * change.abs() > 64.0 * f64::EPSILON * size;
            (last_change, last_ratio) = (change, ratio);
            // Each jump has to be paid for by real progress, so a bad one cannot recur for ever.
            if is_steady && is_clear && change.abs() < 0.5 * change_at_jump {
                self.values
                    .iter_mut()
                    .zip(&self.moves)
                    .for_each(|(value, moved)| *value += moved * ratio / (1.0 - ratio));
                (last_change, change_at_jump, least_change) = (f64::NAN, change.abs(), f64::INFINITY);
            }
        }
        Solved::Unknown
    }

    /// A move of up to `slack` times its value is rounding.
    fn sweep<C: Backup>(&mut self, objective: &Objective, risk: &Risk<f64>, slack: f64) -> Sweep {
        let Self { values, outcomes, first_outcome, first_action, moves } = self;
        accelerated!(f64, (), {
            let (mut change, mut size) = (0.0_f64, 0.0);
            for (state, actions) in first_action.windows(2).enumerate() {
                let action = |action: usize| &outcomes[first_outcome[action]..first_outcome[action + 1]];
                let others = (actions[0] + 1..actions[1]).map(action);
                let (_, value) = objective.step::<C>(risk, values, action(actions[0]), others);
                let moved = value - std::mem::replace(&mut values[state], value);
                moves[state] = if moved.abs() <= slack * value.abs() { 0.0 } else { moved };
                change = if moves[state].abs() <= change.abs() { change } else { moves[state] };
                size = size.at_least(value.abs());
            }
            Sweep { change, size }
        })
    }

    /// For a component that leaks too slowly, or in too many ways at once, for jumps to help. Returns whether the values
    /// have settled. If not, they are left as they were.
    fn newton<C: Backup>(&mut self, objective: &Objective, risk: &Risk<f64>, progress: &Progress) -> bool {
        let (before, mut last) = (self.values.clone(), f64::INFINITY);
        for _ in (0..MOST_NEWTON_STEPS).take_while(|_| !progress.is_stopped()) {
            let rows = (0..self.values.len()).map(|state| self.linearised::<C>(objective, risk, state));
            let Some(steps) = eliminate(rows.collect()) else { break };
            self.values.iter_mut().zip(&steps).for_each(|(value, step)| *value += step);
            let largest = |numbers: &[f64]| numbers.iter().fold(0.0, |largest, number| number.abs().max(largest));
            let (step, size) = (largest(&steps), largest(&self.values));
            // Small steps that have stopped shrinking are rounding, magnified by how slowly it leaks.
            if step <= 1e-14 * size || step <= 1e-7 * size && step > 0.5 * last {
                return true;
            }
            last = step;
        }
        self.values = before;
        false
    }

    /// The backup of `state` near the present values, with slopes from finite differences.
    fn linearised<C: Backup>(&self, objective: &Objective, risk: &Risk<f64>, state: usize) -> Equation {
        let firsts = &self.first_outcome[self.first_action[state]..=self.first_action[state + 1]];
        let (own, gamma) = (&self.outcomes[firsts[0]..firsts[firsts.len() - 1]], objective.gamma);
        // Worths are measured from the state's own value, so that a rare ending keeps its digits.
        let from_here = |outcome: &Outcome| {
            let ahead = outcome.next.map_or(0.0, |next| self.values[next as usize]).fma(gamma, -self.values[state]);
            Outcome { next: None, reward: outcome.reward + ahead, ..*outcome }
        };
        let mut worths: Vec<_> = own.iter().map(from_here).collect();
        let moved = |worths: &[Outcome]| {
            let mut actions = firsts.windows(2).map(|ends| &worths[ends[0] - firsts[0]..ends[1] - firsts[0]]);
            let taken = actions.next().expect("a state has an action");
            accelerated!(f64, (), { objective.step::<C>(risk, &[], taken, actions).1 })
        };
        let mut equation = Equation { weights: vec![0.0; self.values.len()], leak: 0.0, residual: moved(&worths) };
        let nudge = 1e-6
            * own
                .iter()
                .zip(&worths)
                .map(|(own, worth)| own.probability * (own.reward.abs() + worth.reward.abs()))
                .sum::<f64>();
        for (index, outcome) in own.iter().enumerate() {
            let worth = worths[index].reward;
            let nudge = nudge.max(1e-7 * worth.abs()).max(1e-200);
            worths[index].reward = worth - nudge;
            let weight = ((equation.residual - moved(&worths)) / nudge).max(0.0);
            worths[index].reward = worth;
            equation.leak += if outcome.next.is_some() { (1.0 - gamma) * weight } else { weight };
            outcome.next.iter().for_each(|&next| equation.weights[next as usize] += gamma * weight);
        }
        equation
    }

    /// Whether the states that move with the largest `change` run off for ever, and if so sets them to that infinity.
    ///
    /// They do if they all go on moving that way when everything else is immensely far the other way. A backup is
    /// monotone, so nothing can then stop them.
    fn run_off<C: Backup>(&mut self, objective: &Objective, risk: &Risk<f64>, change: f64, sweeps: u64) -> bool {
        let is_endless = |state: usize| self.values[state].abs() > ENDLESS;
        let is_moving: Vec<_> =
            (0..self.moves.len()).map(|state| self.moves[state] / change > 1e-3 && !is_endless(state)).collect();
        if change == 0.0 || !is_moving.contains(&true) {
            return false;
        }
        let mut cut_off = self.clone();
        for outcome in cut_off
            .outcomes
            .iter_mut()
            .filter(|own| own.next.is_none_or(|next| !is_moving[next as usize] && !is_endless(next as usize)))
        {
            (outcome.next, outcome.reward) = (None, outcome.reward - ENDLESS.copysign(change));
        }
        let [earlier, later] = [(); 2].map(|()| {
            (0..sweeps).for_each(|_| _ = cut_off.sweep::<C>(objective, risk, 0.0));
            cut_off.values.clone()
        });
        let moving = || (0..is_moving.len()).filter(|&state| is_moving[state]);
        let rounding = 16.0 * f64::EPSILON * sweeps as f64;
        let goes_on =
            |state: usize| (later[state] - earlier[state]) * change.signum() > rounding * earlier[state].abs();
        let runs_off = moving().all(goes_on);
        for state in moving().filter(|_| runs_off) {
            self.values[state] = if change > 0.0 { GAINS_FOR_EVER } else { LOSES_FOR_EVER };
        }
        runs_off
    }

    /// With no discount, the value of one state that loops: the nearest to 0 that a sweep no longer moves on. Bisection
    /// finds it to the last digit, however slowly the loop leaks.
    fn root<C: Backup>(&mut self, objective: &Objective, risk: &Risk<f64>) -> f64 {
        let outcomes = self.outcomes.clone();
        // Moving the endings the other way is the same as moving the value, and keeps the digits of the loop's rewards.
        let mut drift = |value: f64| {
            for (moved, outcome) in self.outcomes.iter_mut().zip(&outcomes).filter(|(_, own)| own.next.is_none()) {
                moved.reward = outcome.reward - value;
            }
            self.sweep::<C>(objective, risk, 0.0);
            std::mem::take(&mut self.values[0])
        };
        let first = drift(0.0);
        let limit = if first > 0.0 { GAINS_FOR_EVER } else { LOSES_FOR_EVER };
        if first == 0.0 || drift(limit) * first.signum() > 0.0 {
            return if first == 0.0 { 0.0 } else { limit };
        }
        // Positive numbers are in the order of their bits.
        let (mut short, mut enough) = (0, limit.abs().to_bits());
        while enough - short > 1 {
            let middle = short.midpoint(enough);
            let moves_on = drift(f64::from_bits(middle).copysign(first)) * first.signum() > 0.0;
            (short, enough) = if moves_on { (middle, enough) } else { (short, middle) };
        }
        f64::from_bits(enough).copysign(first)
    }
}

/// step = `residual` + Σ weight·(the step of each state). With the `leak`, the weights sum to 1.
struct Equation {
    weights: Vec<f64>,
    leak: f64,
    residual: f64,
}

/// The steps, unless some states never leak. It takes the states out one by one and never subtracts, so even the slowest
/// leak keeps its digits (Grassmann, Taksar and Heyman, 1985).
fn eliminate(mut equations: Vec<Equation>) -> Option<Vec<f64>> {
    for state in 0..equations.len() {
        let (own, later) = equations[state..].split_first_mut()?;
        let leaving = own.leak + own.weights[state + 1..].iter().sum::<f64>();
        own.weights[state + 1..].iter_mut().chain([&mut own.leak, &mut own.residual]).for_each(|part| *part /= leaving);
        for other in later.iter_mut().filter(|other| other.weights[state] > 0.0) {
            let share = other.weights[state];
            other.weights[state + 1..]
                .iter_mut()
                .zip(&own.weights[state + 1..])
                .for_each(|(weight, own)| *weight += share * own);
            (other.leak, other.residual) = (other.leak + share * own.leak, other.residual + share * own.residual);
        }
    }
    let mut steps = vec![0.0; equations.len()];
    for (state, Equation { weights, residual, .. }) in equations.iter().enumerate().rev() {
        steps[state] = residual
            + weights[state + 1..].iter().zip(&steps[state + 1..]).map(|(weight, step)| weight * step).sum::<f64>();
    }
    steps.iter().all(|step| step.is_finite()).then_some(steps)
}
