//! When a planner stops, and what it can then promise.

use super::ties::lead_somewhere;
use super::{PlannerModel, Sweeps};
use crate::algo::whole_return::lambda_at;
use crate::algo::{Algo, Greedy, Job, Run, Solution, Span, Status, Verdict};
use crate::criterion::{Backup, Risk, Rounding, WithBackup};
use crate::num::{Float, Precision, Real, device_struct};

/// The most sweeps that evaluate policies, where nothing else bounds them.
const MOST_EVALUATIONS: u64 = 1_000_000;

/// The ratio ρ of one change to the last is steady if it has moved by less than this part of 1 − ρ.
pub(crate) const STEADY: f64 = 0.05;
/// A change has to be this many times the bound on its rounding for that ratio to mean anything.
pub(crate) const CLEAR: f64 = 16.0;

device_struct! {
    /// A planner's run, but for its tables. An *iteration* is a sweep with the best actions. `pi` follows each with
    /// sweeps that evaluate the policy that it chose.
    struct PlannerRun<T> {
        risk: Risk<T>,
        gamma: f64,
        /// That of `erm`, which each step scales. 0 for other criteria.
        lambda: f64,
        /// It stops at this error bound. Negative for `vi-damped`.
        tolerance: f64,
        /// `vi-damped` stops below this change. 0 for the others.
        threshold: f64,
        /// Rounding moves one backup by at most `per_magnitude`·max |V| + `per_span`·(max V − min V) + `floor`.
        per_magnitude: f64,
        per_span: f64,
        floor: f64,
        error_bound: f64,
        /// The evaluation in progress ends at a change this small.
        enough: f64,
        /// Once the changes shrink by a steady ratio, V *leaps* to where that series ends (Aitken): by `leap` times its
        /// last move. Each leap has to be paid for by progress, so that a bad one cannot recur for ever.
        leap: f64,
        leaps_below: f64,
        last_change: f64,
        last_ratio: f64,
        iterations: u64,
        max_iterations: u64,
        risky_steps: u64,
        /// The sweeps that evaluations may still take: in all, and the one in progress.
        evaluations: u64,
        evaluating: u32,
        /// The iterations of backward induction, or 0.
        horizon: u32,
        /// How many more iterations to try once the changes are no larger than rounding.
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

/// At γ = 1, values are settled once they move by no more than this part of themselves.
fn few_ulps(precision: Precision) -> f64 {
    8.0 * precision.rounding()
}

/// The sweeps that a run of `job` may spend on evaluating its policies.
pub(super) fn evaluations(job: &Job) -> u64 {
    match (job.kind.algo, job.kind.span) {
        (Algo::Vi | Algo::ViDamped, _) => 0,
        _ if job.given.basis.is_some() => MOST_EVALUATIONS,
        (_, Span::Discounted) => u64::MAX,
        // With a loop that is free, a poor policy's values can be a fixed point too, and nothing would leave them.
        _ if !job.mdp.has_one_sided_rewards() => 0,
        _ => MOST_EVALUATIONS.min((0.25 / few_ulps(job.kind.precision)) as u64),
    }
}

impl<T: Float> PlannerRun<T> {
    pub fn new(job: &Job, model: &PlannerModel<T>, run: &Run) -> Self {
        let (risk, precision) = (run.risk::<T>(&job.mdp), job.kind.precision);
        let has_spare_digits = precision == Precision::F64 && run.gamma < 1.0;
        let start = Self {
            risk,
            gamma: run.gamma,
            tolerance: run.tolerance,
            max_iterations: if run.horizon > 0 { u64::MAX } else { run.max_iterations },
            evaluations: model.evaluations,
            horizon: run.horizon,
            leaps_below: if job.kind.leaps() { f64::INFINITY } else { 0.0 },
            // Values that still creep by an ulp a sweep get close to their limit in this many. Others are cycling.
            // A discounted `f64` has digits to spare, and does not wait for the last of them.
            patience: (3.0 / (1.0 - run.gamma)).min(if has_spare_digits { 30.0 } else { 1000.0 }) as u32,
            ..Self::default()
        };
        if job.kind.algo == Algo::ViDamped {
            return Self { tolerance: -1.0, threshold: run.tolerance, ..start };
        }
        let fitting = job.given.basis.as_ref().map_or(0.0, |basis| basis.roundings() * T::ROUNDING);
        if job.kind.span == Span::Undiscounted {
            // Soon after this many sweeps, a value that runs off at a steady pace would also move by only a few ulps.
            let max_iterations = run.max_iterations.min((0.5 / few_ulps(precision)) as u64);
            return Self { per_magnitude: few_ulps(precision) + fitting, max_iterations, ..start };
        }
        let of = RoundingOf(job.mdp.most_outcomes as f64, T::ROUNDING, risk.parameter.to_f64(), precision);
        let Rounding { per_span, absolute } = job.kind.criterion.with_backup(of).expect("vi takes only backups");
        // Roundings of γ and r, of r + γV, and of the result as it is computed and stored. Hedging rounds it again.
        let passes = if job.kind.criterion.traits().hedges { 3.0 } else { 1.0 };
        let per_magnitude = passes * (3.0 * T::ROUNDING + precision.rounding()) + fitting;
        let subnormal = precision.smallest_normal() * precision.rounding() + 2.0 * T::SMALLEST_NORMAL;
        let floor = (per_magnitude + 2.0 * per_span) * job.mdp.reward_bound + absolute + subnormal;
        // Actions within the bound are tied, so with tiny rewards the tolerance as given would tie them all.
        let scale = if job.mdp.reward_bound > 0.0 { job.mdp.reward_bound.min(1.0) } else { 1.0 };
        let tolerance = if run.tolerance > 0.0 { (run.tolerance * scale).max(f64::MIN_POSITIVE) } else { 0.0 };
        let lambda = if job.kind.criterion.traits().is_whole { run.parameter } else { 0.0 };
        let mut run =
            Self { tolerance, per_magnitude, per_span, floor, lambda, risky_steps: run.risky_steps.into(), ..start };
        run.step_back();
        run
    }

    /// For `erm`, sets the λ of the step that the next iteration solves.
    #[inline]
    fn step_back(&mut self) {
        if self.lambda != 0.0 && self.iterations < u64::from(self.horizon) {
            let step = u64::from(self.horizon) - 1 - self.iterations;
            self.risk = self.risk.with_parameter(if step < self.risky_steps {
                lambda_at(self.lambda, self.gamma, step as u32)
            } else {
                0.0
            });
        }
    }

    /// Counts an iteration, and decides whether it was the last.
    ///
    /// A sweep in place is a γ-contraction like any other. So if it changed V by Δ, and rounding moved no backup by
    /// more than ε, every V and Q is within (γΔ + ε)/(1 − γ) of the fixed point, however V got there.
    #[inline]
    pub(super) fn judge(&mut self, sweep: &SweepReport) -> Verdict {
        let (lowest, highest) = (sweep.lowest - sweep.change, sweep.highest + sweep.change);
        let magnitude = if highest > -lowest { highest } else { -lowest };
        let noise = self.per_magnitude * magnitude + (self.per_span * highest - self.per_span * lowest) + self.floor;
        self.iterations += 1;
        let settled = if self.horizon > 0 {
            self.error_bound = self.gamma * self.error_bound + noise;
            self.iterations == u64::from(self.horizon)
        } else {
            self.error_bound = (self.gamma * sweep.change + noise) / (1.0 - self.gamma);
            self.patience -= u32::from(sweep.change <= noise);
            sweep.change == 0.0
                || sweep.change < self.threshold
                || self.error_bound <= self.tolerance
                || self.patience == 0
        };
        // The first policies are poor, and not worth many sweeps.
        self.evaluating = self.evaluations.min(2 << self.iterations.min(9)) as u32;
        self.enough = noise.at_least(sweep.change / 1024.0);
        let ratio = sweep.change / self.last_change;
        let is_steady = ratio < 1.0 && (ratio - self.last_ratio).abs() < STEADY * (1.0 - ratio);
        (self.leap, self.last_change, self.last_ratio) = (0.0, sweep.change, ratio);
        if is_steady
            && sweep.change < self.leaps_below
            && self.tolerance < self.error_bound
            && CLEAR * noise < sweep.change
        {
            let ratio = ratio.at_most(self.gamma);
            (self.leap, self.leaps_below, self.last_change) = (ratio / (1.0 - ratio), 0.5 * sweep.change, 0.0);
        }
        self.step_back();
        if self.risk.decay > T::default() {
            self.risk.slow_down(T::from_f64((self.iterations + 1) as f64));
        }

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

    /// Counts a sweep that evaluated the policy, and changed V by so much.
    pub(super) fn count_evaluation(&mut self, change: f64) {
        self.evaluations -= 1;
        self.evaluating = if self.enough < change && change < f64::INFINITY { self.evaluating - 1 } else { 0 };
    }

    /// What `lspi` on features does otherwise, after [`judge`](Self::judge). Its fit is no contraction, so it can blow
    /// up, or lead from policy to policy in a circle. It evaluates each policy until the fit has settled.
    pub(super) fn judge_fit(&mut self, sweep: &SweepReport, is_circling: bool) -> Verdict {
        let noise = self.per_magnitude * sweep.highest.max(-sweep.lowest) + self.floor;
        (self.evaluating, self.enough) =
            (self.evaluations as u32, noise.max(0.5 * self.tolerance * (1.0 - self.gamma)));
        let verdict = match Verdict::from_code(self.verdict) {
            Verdict::Overflowed => Verdict::Diverged,
            _ if !sweep.change.is_finite() => Verdict::Diverged,
            Verdict::Running if self.evaluations == 0 => Verdict::Diverged,
            Verdict::Running if is_circling => Verdict::Exhausted,
            verdict => verdict,
        };
        self.verdict = verdict as u32;
        verdict
    }

    /// Actions this close to the best are tied. An exact solve is a yardstick, and gives nothing away.
    pub fn tie(&self) -> f64 {
        if self.tolerance > 0.0 && self.error_bound.is_finite() { self.error_bound } else { 0.0 }
    }

    /// `q` is the run's table, by pair of the model.
    pub fn solution(&self, job: &Job, run: &Run, sweeps: Sweeps, q: impl FnOnce() -> Vec<f64>) -> Solution {
        let verdict = Verdict::from_code(self.verdict);
        let has_bound = job.kind.algo != Algo::ViDamped && job.given.basis.is_none();
        let bounded = has_bound && matches!(verdict, Verdict::Finished | Verdict::Exhausted);
        let error_bound = Some(self.error_bound + run.truncation).filter(|bound| bounded && bound.is_finite());
        let Sweeps { curve, choices } = sweeps;
        let is_tangled = job.kind.span == Span::Undiscounted && has_bound;
        let mut is_earned = true;
        let mut solution = Solution::new(verdict, curve, || {
            let q = q();
            let kept = is_tangled.then(|| q.clone());
            let mut greedy =
                Greedy::new(job, run, error_bound.map_or(0.0, |_| self.tie()), q).over_time(run, &job.mdp, choices);
            if let Some(q) = kept {
                // Rounding adds up over an episode, so about half the digits are trusted.
                let tie = job.kind.precision.rounding().sqrt() / 32.0
                    * q.iter().fold(job.mdp.reward_bound, |most, q| most.max(q.abs()));
                // Hedging can draw a state's value from an action that is never taken.
                is_earned = lead_somewhere(&job.mdp, &q, tie, &mut greedy) || job.kind.criterion.traits().hedges;
            }
            greedy
        });
        if !is_earned {
            (solution.status, solution.greedy) = (Status::NotConverged, None);
        }
        (solution.iterations, solution.error_bound) = (Some(self.iterations), error_bound);
        solution
    }
}
