//! The policy with the best mean, and the range of its return from each state.
//!
//! Outside that range there is nothing to plan. A target below it is sure to be met. Above it, the expected shortfall is
//! the target less the mean, which no policy can make smaller.

use crate::engine::planner::tie;
use crate::engine::{Job, Outputs, Processor, Solution, Status};
use crate::error::Result;
use crate::evaluate::mean_and_variance;
use crate::model::{Mdp, Outcome};
use crate::progress::Progress;

/// With no horizon, the ranges are narrowed by at most so many sweeps, and outcomes in all. They hold after any number.
const MOST_SWEEPS: usize = 10_000;
const MOST_OUTCOMES: usize = 1 << 26;

/// The rest of the return from a state, discounted to that state's own step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Outlook {
    pub worst: f64,
    /// For the value at risk, it is the best return of any policy, since any chance to meet the target counts.
    pub best: f64,
    pub mean: f64,
    /// No less than the standard deviation.
    pub deviation: f64,
    pub action: u32,
}

pub(super) struct Neutral {
    /// By step and then by state. With no horizon there is only one step.
    outlooks: Vec<Vec<Outlook>>,
    pub horizon: u32,
}

/// The outlook of a gamble that has these `outcomes`.
pub(super) fn outlook_of(outcomes: &[Outcome], gamma: f64, later: &[Outlook]) -> Outlook {
    let mut outlook = Outlook { worst: f64::INFINITY, best: f64::NEG_INFINITY, ..Outlook::default() };
    for &Outcome { next, probability, reward } in outcomes {
        let next = next.map_or(Outlook::default(), |next| later[next as usize]);
        outlook.worst = outlook.worst.min(reward + gamma * next.worst);
        outlook.best = outlook.best.max(reward + gamma * next.best);
        outlook.mean += probability * (reward + gamma * next.mean);
    }
    Outlook { deviation: (outlook.best - outlook.worst) / 2.0, ..outlook }
}

impl Neutral {
    /// By backward induction. With `any_best`, the best returns are those of any policy.
    pub fn over(horizon: u32, mdp: &Mdp, gamma: f64, any_best: bool) -> Self {
        let mut outlooks = vec![vec![Outlook::default(); mdp.states()]];
        for _ in 0..horizon {
            let later = &outlooks[outlooks.len() - 1];
            let of_state = |state: usize| {
                let (mut chosen, mut best) = (None::<Outlook>, f64::NEG_INFINITY);
                for (action, pair) in (0..).zip(mdp.pairs(state)) {
                    let own = Outlook { action, ..outlook_of(mdp.outcomes(pair), gamma, later) };
                    let is_better = chosen.is_none_or(|other| own.mean - other.mean > tie::<f64>() * own.mean.abs());
                    (chosen, best) = (if is_better { Some(own) } else { chosen }, best.max(own.best));
                }
                chosen.map_or(Outlook::default(), |own| Outlook { best: if any_best { best } else { own.best }, ..own })
            };
            outlooks.push((0..mdp.states()).map(of_state).collect());
        }
        outlooks.reverse();
        Self { outlooks, horizon }
    }

    /// With no horizon. It is `None` if the start's best mean is not finite.
    pub fn for_ever(
        job: &Job,
        gamma: f64,
        any_best: bool,
        processor: &dyn Processor,
        progress: &Progress,
    ) -> Result<Option<Self>> {
        let (mdp, outputs) = (&*job.mdp, Outputs { values: true, ..Outputs::default() });
        let solution = processor.solve(&[&job.neutral(job.mdp.clone(), gamma, outputs)], progress)?.remove(0).remove(0);
        let Solution { status: Status::Ok, greedy: Some(greedy), .. } = solution else { return Ok(None) };
        let pair = |state: usize| mdp.pairs(state).start + greedy.policy.actions[state] as usize;

        let rewards = || mdp.acting_states().flat_map(|state| mdp.outcomes(pair(state))).map(|outcome| outcome.reward);
        let for_ever = |reward: f64| if reward == 0.0 { 0.0 } else { reward / (1.0 - gamma) };
        let worst = for_ever(rewards().fold(0.0, f64::min));
        let best = for_ever(if any_best { mdp.extremes.best_reward } else { rewards().fold(0.0, f64::max) });
        let mut outlooks = vec![Outlook::default(); mdp.states()];
        for state in mdp.acting_states() {
            let (mean, action) = (greedy.values[pair(state)], greedy.policy.actions[state]);
            outlooks[state] = Outlook { worst, best, mean, deviation: f64::INFINITY, action };
        }
        for _ in 0..(MOST_OUTCOMES / mdp.outcome_count()).clamp(1, MOST_SWEEPS) {
            let mut has_narrowed = false;
            for state in mdp.acting_states() {
                let Outlook { worst, best, .. } = outlook_of(mdp.outcomes(pair(state)), gamma, &outlooks);
                let best = if any_best { outlook_of(mdp.all_outcomes(state), gamma, &outlooks).best } else { best };
                let own = &mut outlooks[state];
                has_narrowed |=
                    best - worst < (own.best - own.worst) * (1.0 - 1e-9) || own.worst < worst && best.is_infinite();
                has_narrowed |= best < own.best && worst.is_infinite();
                (own.worst, own.best, own.deviation) = (worst, best, (best - worst) / 2.0);
            }
            if !has_narrowed {
                break;
            }
        }
        // With γ = 1 a range can be infinite, and only the variance limits the return.
        let is_open = |&state: &usize| outlooks[state].deviation.is_infinite() && outlooks[state].mean.is_finite();
        let open: Vec<_> = mdp.acting_states().filter(is_open).collect();
        if !open.is_empty() {
            let Some(moments) = mean_and_variance(mdp, &greedy.policy.actions, gamma, &open, progress) else {
                return Ok(None);
            };
            open.iter().for_each(|&state| outlooks[state].deviation = moments[state].1.sqrt());
        }
        Ok(Some(Self { outlooks: vec![outlooks], horizon: 0 }))
    }

    /// The outlook of each state at `step`.
    pub fn at(&self, step: u32) -> &[Outlook] {
        &self.outlooks[step.min(self.horizon) as usize]
    }

    /// That of a whole episode.
    pub fn at_start(&self, mdp: &Mdp) -> Outlook {
        let (first, start) = (self.at(0), outlook_of(&mdp.starts, 1.0, self.at(0)));
        let variance = |own: &Outcome| {
            let Outlook { mean, deviation, .. } = own.next.map_or(Outlook::default(), |state| first[state as usize]);
            own.probability * (deviation.powi(2) + (mean - start.mean).powi(2))
        };
        Outlook { deviation: start.deviation.min(mdp.starts.iter().map(variance).sum::<f64>().sqrt()), ..start }
    }
}
