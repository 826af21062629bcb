//! Policies that draw one of some candidates at the start, and then keep to it. Their totals are the weighted means.

use std::sync::Arc;

use super::pricing::Candidate;
use super::program::{Constraint, largest, maximise};

/// A total counts as equal to its limit if they differ by no more than this part, which rounding can account for.
pub(super) const ROUNDING: f64 = 1e-12;

/// How far each of a candidate's costs is above its one of the `limits`.
pub(super) fn excess(candidate: &Candidate, limits: &[f64]) -> impl Iterator<Item = f64> {
    let excess =
        |(total, limit): (&f64, &f64)| if (total - limit).abs() > ROUNDING * limit.abs() { total - limit } else { 0.0 };
    candidate.totals[1..].iter().zip(limits).map(excess)
}

/// Σ weight·excess.
pub(super) fn weighted_excess(candidate: &Candidate, limits: &[f64], weights: &[f64]) -> f64 {
    excess(candidate, limits).zip(weights).map(|(excess, weight)| excess * weight).sum()
}

/// A row for each limit, with the excess of each candidate, and then the row that makes the weights sum to 1.
fn constraints(candidates: &[Arc<Candidate>], limits: &[f64]) -> Vec<Constraint> {
    let excesses: Vec<Vec<_>> = candidates.iter().map(|own| excess(own, limits).collect()).collect();
    let rows = (0..limits.len()).map(|cost| Constraint::at_most(excesses.iter().map(|own| own[cost]), 0.0));
    rows.chain([Constraint { coefficients: vec![1.0; candidates.len()], bound: 1.0, is_exact: true }]).collect()
}

pub(super) struct Mixture {
    /// By candidate.
    pub weights: Vec<f64>,
    pub value: f64,
    /// By limit: what one more unit of it would add to the value.
    pub prices: Vec<f64>,
}

impl Mixture {
    /// The one with the best mean that keeps to the `limits`, if any does.
    pub fn best(candidates: &[Arc<Candidate>], limits: &[f64]) -> Option<Self> {
        // The rewards are taken about the first, since the last candidates differ only in their last digits.
        let gains: Vec<_> = candidates.iter().map(|own| own.totals[0] - candidates[0].totals[0]).collect();
        let optimum = maximise(&gains, &constraints(candidates, limits))?;
        Some(Self {
            value: candidates[0].totals[0]
                + gains.iter().zip(&optimum.variables).map(|(gain, weight)| gain * weight).sum::<f64>(),
            weights: optimum.variables,
            prices: optimum.duals[..limits.len()].iter().map(|price| price.max(0.0)).collect(),
        })
    }
}

/// Where no mixture keeps to the `limits`: weights for the costs, with which every candidate has an excess. The largest is 1.
pub(super) fn obstacle(candidates: &[Arc<Candidate>], limits: &[f64]) -> Option<Vec<f64>> {
    // One more variable is the largest excess that is left, as a part of the largest in its row.
    let mut rows = constraints(candidates, limits);
    for row in &mut rows {
        row.coefficients.push(if row.is_exact { 0.0 } else { -largest(row.coefficients.iter().copied()) });
    }
    let gains: Vec<_> = candidates.iter().map(|_| 0.0).chain([-1.0]).collect();
    let duals = maximise(&gains, &rows)?.duals;
    let scale = largest(duals[..limits.len()].iter().copied());
    Some(duals[..limits.len()].iter().map(|dual| dual.max(0.0) / scale).collect())
}
