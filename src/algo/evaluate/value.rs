//! A chain's value in `f64`, to rounding: one component at a time, each after those that it leads to.

use std::collections::HashMap;

use super::chain::outcomes_read;
use super::yardstick::Worths;
use super::{Chain, Yardstick};
use crate::algo::Progress;
use crate::criterion::{Backup, Risk, WithBackup};
use crate::env::{Mdp, Outcome};
use crate::num::Real;

/// Stands in for ∞ while solving at γ = 1, where a risk-seeking backup can still make a finite value of it.
const ENDLESS: f64 = 1e290;
/// The most backups to spend on a component before its value is given up as not known.
const MOST_BACKUPS: usize = 200_000_000;

impl Chain<'_> {
    /// The value at the start of the policy last followed. It can be infinite at γ = 1.
    pub fn value(&mut self, yardstick: Yardstick, progress: &Progress) -> Option<f64> {
        let mdp = self.mdp();
        self.values.resize(mdp.states(), 0.0);
        let (Yardstick { criterion, gamma, .. }, values) = (yardstick, &mut self.values[..]);
        let (risk, (moves, outcomes, ends)) = (yardstick.risk(), Default::default());
        let mut solver = Solver { mdp, values, yardstick, risk, gamma, progress, steps: &[], moves, outcomes, ends };
        let mut start = 0;
        for &end in &self.ends {
            solver.steps = &self.steps[std::mem::replace(&mut start, end)..end];
            criterion.with_backup(&mut solver).expect("a yardstick has a backup")?;
        }
        let mut starts: Vec<_> = mdp.start_states().map(|state| self.values[state]).collect();
        if criterion.traits().hedges {
            // The first action is the policy's own, so it is worth its Q and not the hedged value.
            let pairs: HashMap<_, _> = self.steps.iter().copied().collect();
            for (start, state) in starts.iter_mut().zip(mdp.start_states()) {
                let outcomes = mdp.outcomes(pairs[&(state as u32)] as usize);
                *start = yardstick.backup(&Worths { outcomes, values: &self.values, gamma });
            }
        }
        let value = yardstick.at_start(mdp, starts.into_iter());
        let endless = gamma == 1.0 && value.abs() > ENDLESS.sqrt() * (1.0 + mdp.reward_bound);
        Some(if endless { value * f64::INFINITY } else { value })
    }
}

/// Solves one component.
struct Solver<'a> {
    mdp: &'a Mdp,
    values: &'a mut [f64],
    yardstick: Yardstick,
    risk: Risk<f64>,
    gamma: f64,
    progress: &'a Progress,
    steps: &'a [(u32, u32)],
    /// How far the last sweep moved each of `steps`.
    moves: Vec<f64>,
    /// The outcomes of `steps` in their order, since in the model they lie scattered, and where each one's end.
    outcomes: Vec<Outcome>,
    ends: Vec<usize>,
}

impl WithBackup for &mut Solver<'_> {
    type Output = Option<()>;
    fn with<C: Backup>(self) -> Option<()> {
        self.solve::<C>()
    }
}

impl Solver<'_> {
    /// Iterates to the fixed point. Once the error shrinks by a steady ratio, it jumps to where that series ends
    /// (Aitken), so a loop that leaks slowly takes tens of sweeps and not thousands.
    fn solve<C: Backup>(&mut self) -> Option<()> {
        self.steps.iter().for_each(|&(state, _)| self.values[state as usize] = 0.0);
        self.moves.resize(self.steps.len(), 0.0);
        self.outcomes.clear();
        self.ends.clear();
        for &(_, pair) in self.steps {
            self.outcomes.extend_from_slice(self.mdp.outcomes(pair as usize));
            self.ends.push(self.outcomes.len());
        }
        if let [(state, pair)] = *self.steps
            && outcomes_read(self.mdp, state, pair, C::TRAITS.hedges).iter().all(|outcome| outcome.next != Some(state))
        {
            self.sweep::<C>();
            return Some(());
        }
        let (mut last_change, mut last_ratio, mut change_at_jump) = (f64::NAN, f64::NAN, f64::INFINITY);
        for sweeps in 1..MOST_BACKUPS / self.steps.len() + 1000 {
            let (change, magnitude) = self.sweep::<C>();
            if !change.is_finite() || self.progress.is_stopped() {
                return None;
            }
            // Rounding can keep the last digits cycling, so the demand eases as sweeps go by.
            if change.abs() <= (2 + sweeps / 16).min(1024) as f64 * f64::EPSILON * magnitude {
                return Some(());
            }
            if self.gamma == 1.0
                && sweeps >= 16
                && sweeps.is_power_of_two()
                && self.runs_off::<C>(change.signum(), sweeps)
            {
                return Some(());
            }
            let ratio = change / last_change;
            let steady = ratio > 0.0 && (ratio - last_ratio).abs() < 0.01 * (1.0 - ratio);
            (last_change, last_ratio) = (change, ratio);
            // Each jump has to be paid for by real progress, so a bad one cannot recur for ever.
            if steady && change.abs() < 0.5 * change_at_jump && (self.gamma < 1.0 || ratio < 1.0 - 1e-7) {
                for (&(state, _), moved) in self.steps.iter().zip(&self.moves) {
                    self.values[state as usize] += moved * ratio / (1.0 - ratio);
                }
                (last_change, change_at_jump) = (f64::NAN, change.abs());
            }
        }
        None
    }

    /// Returns the largest move, with its sign, and the largest magnitude that took part.
    fn sweep<C: Backup>(&mut self) -> (f64, f64) {
        accelerated!(f64, (), {
            let (mut change, mut magnitude) = (0.0_f64, self.mdp.reward_bound);
            let mut start = 0;
            for ((&(state, _), &end), moved) in self.steps.iter().zip(&self.ends).zip(&mut self.moves) {
                let taken = &self.outcomes[std::mem::replace(&mut start, end)..end];
                let (_, value) = self.yardstick.step::<C>(self.mdp, &self.risk, self.values, state, taken);
                *moved = value - std::mem::replace(&mut self.values[state as usize], value);
                change = if moved.abs() <= change.abs() { change } else { *moved };
                magnitude = magnitude.at_least(value.abs());
            }
            (change, magnitude)
        })
    }

    /// Whether the values, put immensely far out in `direction`, all move further still. A backup is monotone, so the
    /// fixed point then lies beyond, and they are set to ±`ENDLESS`. Otherwise they are left as they were.
    fn runs_off<C: Backup>(&mut self, direction: f64, sweeps: usize) -> bool {
        let states = || self.steps.iter().map(|&(state, _)| state as usize);
        let before: Vec<f64> = states().map(|state| self.values[state]).collect();
        let far =
            direction * before.iter().fold(self.mdp.reward_bound, |far, v| far.max(v.abs())) * (1u64 << 32) as f64;
        states().for_each(|state| self.values[state] += far);
        let steps = self.steps;
        (0..sweeps).for_each(|_| _ = self.sweep::<C>());
        let pairs = || steps.iter().map(|&(state, _)| state as usize).zip(&before);
        let runs_off = pairs().all(|(state, before)| (self.values[state] - (before + far)) * direction > 0.0);
        pairs().for_each(|(state, &before)| self.values[state] = if runs_off { direction * ENDLESS } else { before });
        runs_off
    }
}
