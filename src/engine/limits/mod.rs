//! Plans for the best mean among the policies whose expected costs keep to some limits.
//!
//! That is a linear program over how often each action is taken in each state. It is solved by column generation (Dantzig
//! and Wolfe, 1960). A small program finds the best mixture of the policies so far, and the price of each cost. Value
//! iteration then finds the best policy at those prices. Its value bounds the optimum, and it joins the others.

mod mixture;
mod pricing;
mod program;
#[cfg(test)]
mod tests;
mod vertex;

use std::sync::Arc;

use mixture::{Mixture, ROUNDING, obstacle, weighted_excess};
use pricing::{Candidate, Pricing};
use program::largest;

use super::{Greedy, Job, LimitReport, Processor, Run, Solution, Status};
use crate::error::Result;
use crate::parallel;
use crate::progress::Progress;

/// The gap that is aimed for, relative to the value. The prices are only as good as about its square root.
const GAP: f64 = 1e-9;
/// The rounds after which a run gives up, for each limit.
const MOST_ROUNDS: usize = 200;
/// While no mixture keeps to the limits, the reward's weight falls by this factor, so many times, and then to 0.
const FADING: f64 = 1.0 / 16.0;
const FADES: usize = 14;
/// Prices are cut to so many bits, so that runs with other limits arrive at the very same ones and share the solve.
const PRICE_BITS: u32 = 36;

/// How a search ended without a policy.
type Found<T> = Result<std::result::Result<T, Status>>;

struct Search<'a> {
    pricing: &'a Pricing<'a>,
    limits: &'a [f64],
    candidates: Vec<Arc<Candidate>>,
    rounds: u64,
}

impl Search<'_> {
    fn best_at(&mut self, reward: f64, prices: &[f64]) -> Result<pricing::Priced> {
        self.rounds += 1;
        self.pricing.best(&[reward].into_iter().chain(prices.iter().map(|price| -price)).collect::<Vec<_>>())
    }

    /// Adds a candidate whose excess, with these `weights`, is at most half that of the others.
    ///
    /// The policy that ignores the reward would do, but with γ = 1 it can take for ever. So the reward only fades.
    fn lower_excess(&mut self, weights: &[f64]) -> Found<()> {
        let (limits, first) = (self.limits, self.candidates[0].clone());
        let excess = |own: &Candidate| weighted_excess(own, limits, weights);
        let so_far = self.candidates.iter().map(|own| excess(own)).fold(f64::INFINITY, f64::min);
        let weighted =
            |amounts: &[f64]| amounts.iter().zip(weights).map(|(amount, weight)| amount * weight).sum::<f64>();
        let mut reward = largest([weighted(&first.totals[1..])]) / largest([first.totals[0]]);
        for fade in 0..=FADES {
            if fade == 2
                && let Some((value, _)) = self.best_at(0.0, weights)?
                && -value - weighted(limits) > ROUNDING * value.abs()
            {
                return Ok(Err(Status::Infeasible));
            }
            if let Some((_, Some(found))) = self.best_at(if fade < FADES { reward } else { 0.0 }, weights)? {
                let is_enough = excess(&found) <= if limits.len() > 1 { 0.0_f64.max(so_far / 2.0) } else { 0.0 };
                if limits.len() == 1 && self.candidates.len() > 1 {
                    // Only the nearest candidate that is over the limit will be needed.
                    self.candidates.truncate(1);
                }
                self.candidates.push(found);
                if is_enough {
                    return Ok(Ok(()));
                }
            }
            reward *= FADING;
        }
        Ok(Err(Status::Infeasible))
    }

    /// The best mixture, and how much better the optimum can be.
    fn optimise(&mut self, run: &Run) -> Found<(Mixture, f64)> {
        let (limits, mut upper) = (self.limits, f64::INFINITY);
        let Some((_, Some(unlimited))) = self.best_at(1.0, &vec![0.0; limits.len()])? else {
            return Ok(Err(Status::NotConverged));
        };
        self.candidates.push(unlimited);
        for _ in 0..MOST_ROUNDS * limits.len() {
            let Some(mixture) = Mixture::best(&self.candidates, limits) else {
                let Some(weights) = obstacle(&self.candidates, limits) else { break };
                if let Err(status) = self.lower_excess(&weights)? {
                    return Ok(Err(status));
                }
                continue;
            };
            let cut = |price: &f64| f64::from_bits(price.to_bits() & (u64::MAX << (f64::MANTISSA_DIGITS - PRICE_BITS)));
            let prices: Vec<_> = mixture.prices.iter().map(cut).collect();
            let Some((_, Some(found))) = self.best_at(1.0, &prices)? else { break };
            let worth = |own: &Candidate| own.totals[0] - weighted_excess(own, limits, &prices);
            upper = upper.min(worth(&found));
            let size = mixture.value.abs()
                + prices.iter().zip(limits).map(|(price, limit)| (price * limit).abs()).sum::<f64>();
            let allowed = (GAP * mixture.value.abs()).min(run.planner.tolerance).max(ROUNDING * size);
            if worth(&found) - mixture.value <= allowed || self.candidates.iter().any(|own| own.totals == found.totals)
            {
                let gap = (upper - mixture.value).max(0.0);
                return Ok(Ok((mixture, gap)));
            }
            // Candidates that are far from the best would spoil the scale of the program, so only a few of the latest stay.
            let mut age = self.candidates.len();
            let mut weights = mixture.weights.iter();
            self.candidates.retain(|own| {
                age -= 1;
                weights.next() > Some(&0.0) || age < 12 * (limits.len() - 1) || worth(own) >= mixture.value - allowed
            });
            self.candidates.push(found);
        }
        Ok(Err(Status::NotConverged))
    }

    fn solution(mut self, job: &Job, run: &Run) -> Result<Solution> {
        let (pricing, limits) = (self.pricing, self.limits);
        let solution = match self.optimise(run)? {
            Ok((mixture, gap)) => {
                let mut mixed: Vec<_> =
                    mixture.weights.iter().zip(&self.candidates).filter(|own| *own.0 > 0.0).collect();
                mixed.sort_by(|a, b| b.0.total_cmp(a.0));
                let mixed: Vec<_> = mixed.into_iter().map(|own| own.1.clone()).collect();
                let slack = 4.0 * gap + GAP * largest(mixed.iter().map(|own| own.totals[0]));
                match vertex::stationary(pricing, &mixed, limits, mixture.value - slack)? {
                    Some((policy, value)) => Solution {
                        error_bound: Some((mixture.value + gap - value).max(0.0) + ROUNDING * value.abs()),
                        limits: mixture
                            .prices
                            .iter()
                            .map(|&price| LimitReport { price: Some(price), least: None })
                            .collect(),
                        ..Solution::of(Status::Ok, Some(Greedy::following(&job.mdp, value, policy)))
                    },
                    None => Solution::of(Status::NotConverged, None),
                }
            }
            Err(Status::Infeasible) => {
                let least = |cost: usize| {
                    let weights: Vec<_> = (0..limits.len()).map(|other| f64::from(other == cost)).collect();
                    Ok(LimitReport { price: None, least: self.best_at(0.0, &weights)?.map(|(value, _)| 0.0 - value) })
                };
                Solution {
                    limits: (0..limits.len()).map(least).collect::<Result<_>>()?,
                    ..Solution::of(Status::Infeasible, None)
                }
            }
            Err(status) => Solution::of(status, None),
        };
        Ok(Solution { iterations: Some(self.rounds), ..solution })
    }
}

/// Solves a job whose runs have limits.
pub(super) fn solve(job: &Job, processor: &dyn Processor, progress: &Progress) -> Result<Vec<Solution>> {
    job.solve_by_discount_and_horizon(&|runs| {
        let first = &job.runs[runs[0]];
        let pricing = Pricing::new(job, first.gamma, first.planner.horizon, processor, progress);
        let solve = |&run: &usize| {
            let search =
                Search { pricing: &pricing, limits: &job.inputs.limits[run], candidates: Vec::new(), rounds: 0 };
            search.solution(job, &job.runs[run])
        };
        // Each run in progress has its own copies of the model.
        let at_once = processor.memory() / (4 * pricing.mdp.footprint().bytes());
        if processor.is_concurrent() && at_once >= rayon::current_num_threads() as u64 {
            parallel::try_map(runs, solve)
        } else {
            runs.iter().map(solve).collect()
        }
    })
}
