//! When a planner stops, and what it can then promise.

use crate::algo::{Algo, Greedy, Job, Run, Sample, Solution, Verdict};
use crate::criterion::{Backup, Risk, Rounding, WithBackup};
use crate::num::{Float, Precision, device_struct};

device_struct! {
    /// A planner's run, but for its tables.
    struct PlannerRun<T> {
        risk: Risk<T>,
        gamma: f64,
        /// `vi` stops at this error bound. Negative for `vi-damped`.
        tolerance: f64,
        /// `vi-damped` stops below this change. 0 for `vi`.
        threshold: f64,
        /// Rounding moves one backup by at most `per_magnitude`·max |V| + `per_span`·(max V − min V) + `floor`.
        per_magnitude: f64,
        per_span: f64,
        floor: f64,
        error_bound: f64,
        iterations: u64,
        max_iterations: u64,
        /// How many more sweeps to try once the changes are no larger than rounding.
        patience: u32,
        verdict: u32,
    }
}

/// What one sweep did to a run. The extremes of V include the 0 of the episode's end.
pub(super) struct SweepReport {
    pub change: f64,
    pub lowest: f64,
    pub highest: f64,
    pub overflowed: bool,
    pub vanished: bool,
    pub underflowed: bool,
}

/// The arguments of [`Backup::rounding`].
struct RoundingOf(f64, f64, f64, Precision);

impl WithBackup for RoundingOf {
    type Output = Rounding;
    fn with<C: Backup>(self) -> Rounding {
        C::rounding(self.0, self.1, self.2, self.3)
    }
}

impl<T: Float> PlannerRun<T> {
    pub fn new(job: &Job, run: &Run) -> Self {
        let (risk, precision) = (run.risk::<T>(&job.mdp), job.kind.precision);
        let start = Self {
            risk,
            gamma: run.gamma,
            tolerance: run.tolerance,
            max_iterations: run.max_iterations,
            // Values that still creep by an ulp a sweep get close to their limit in this many. Others are cycling.
            patience: (3.0 / (1.0 - run.gamma)).min(1000.0) as u32,
            ..Self::default()
        };
        if job.kind.algo == Algo::ViDamped {
            return Self { tolerance: -1.0, threshold: run.tolerance, ..start };
        }
        if run.gamma == 1.0 {
            // Soon after this many sweeps, a value that runs off at a steady pace would also move by only a few ulps.
            let few_ulps = 8.0 * precision.rounding();
            let max_iterations = run.max_iterations.min((0.5 / few_ulps) as u64);
            return Self { per_magnitude: few_ulps, max_iterations, ..start };
        }
        let of = RoundingOf(job.mdp.most_outcomes as f64, T::ROUNDING, risk.lambda.to_f64(), precision);
        let Rounding { per_span, absolute } = job.kind.criterion.with_backup(of).expect("vi takes only backups");
        // Roundings of γ and r, of r + γV, and of the result as it is computed and stored.
        let per_magnitude = 3.0 * T::ROUNDING + precision.rounding();
        let subnormal = precision.smallest_normal() * precision.rounding() + T::SMALLEST_NORMAL;
        let floor = (per_magnitude + 2.0 * per_span) * job.mdp.reward_bound + absolute + subnormal;
        // Actions within the bound are tied, so with tiny rewards the tolerance as given would tie them all.
        let scale = if job.mdp.reward_bound > 0.0 { job.mdp.reward_bound.min(1.0) } else { 1.0 };
        let tolerance = if run.tolerance > 0.0 { (run.tolerance * scale).max(f64::MIN_POSITIVE) } else { 0.0 };
        Self { tolerance, per_magnitude, per_span, floor, ..start }
    }

    /// Counts a sweep, and decides whether it was the last.
    ///
    /// A sweep in place is a γ-contraction like any other. So if it changed V by Δ, and rounding moved no backup by
    /// more than ε, every V and Q is within (γΔ + ε)/(1 − γ) of the fixed point.
    #[inline]
    pub(super) fn judge(&mut self, sweep: &SweepReport) -> Verdict {
        let (lowest, highest) = (sweep.lowest - sweep.change, sweep.highest + sweep.change);
        let magnitude = if highest > -lowest { highest } else { -lowest };
        let noise = self.per_magnitude * magnitude + (self.per_span * highest - self.per_span * lowest) + self.floor;
        self.error_bound = (self.gamma * sweep.change + noise) / (1.0 - self.gamma);
        self.iterations += 1;
        self.patience -= u32::from(sweep.change <= noise);

        let settled = sweep.change == 0.0
            || sweep.change < self.threshold
            || self.error_bound <= self.tolerance
            || self.patience == 0;
        let verdict = match () {
            () if sweep.overflowed => Verdict::Overflowed,
            () if sweep.vanished => Verdict::Vanished,
            () if settled && sweep.underflowed => Verdict::Underflowed,
            () if settled => Verdict::Finished,
            () if self.iterations < self.max_iterations => Verdict::Running,
            () if self.gamma == 1.0 => Verdict::Diverged,
            () if sweep.underflowed => Verdict::Underflowed,
            () => Verdict::Exhausted,
        };
        self.verdict = verdict as u32;
        verdict
    }

    /// `q` is the run's table, by pair.
    pub fn solution(&self, job: &Job, curve: &[Sample<T>], q: impl Iterator<Item = T>) -> Solution {
        let verdict = Verdict::from_code(self.verdict);
        let bounded = job.kind.algo == Algo::Vi && matches!(verdict, Verdict::Finished | Verdict::Exhausted);
        let error_bound = Some(self.error_bound).filter(|bound| bounded && bound.is_finite());
        // An exact solve serves as a yardstick, and must not give away even its own error bound.
        let tie = error_bound.filter(|_| self.tolerance > 0.0).unwrap_or(0.0);
        let greedy = || Greedy::new(job, tie, q.map(T::to_f64).collect());
        let has_utility = job.kind.criterion.traits().computes_utility && !self.risk.is_neutral();
        let mut solution = Solution::new(job, verdict, has_utility, curve, greedy);
        (solution.iterations, solution.error_bound) = (Some(self.iterations), error_bound);
        solution
    }
}
