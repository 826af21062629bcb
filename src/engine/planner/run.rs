//! When a planner stops. `kernels/engine/planner.cuh` has the same rule.
//!
//! Nothing here takes its scale from the model's largest reward, which may belong to an action that is forbidden by it.

use super::PlannerModel;
use crate::criterion::{Backup, Criterion, Risk, Rounding, WithBackup};
use crate::engine::long_run::LEAST_GAIN;
use crate::engine::{Job, Run, RunState, Span};
use crate::evaluate::lambda_at;
use crate::model::Mdp;
use crate::num::{Float, Precision, Real, device_struct};

/// The most sweeps that evaluate policies, where nothing else bounds them.
const MOST_EVALUATIONS: u64 = 1_000_000;
/// The same for a run of `rvi`.
const LONG_RUN_EVALUATIONS: u64 = 4096;

/// The ratio ρ of one change to the previous one counts as steady if it has moved by less than this fraction of 1 − ρ.
pub(crate) const STEADY: f64 = 0.05;
/// That ratio means something only if a change is this many times the rounding error of the start's value.
pub(crate) const CLEAR: f64 = 16.0;
/// An extrapolation may go as far as this many sweeps would, or `FARTHEST_EXTRAPOLATION` times the largest value.
pub(crate) const PLAIN_EXTRAPOLATION: f64 = 128.0;
pub(crate) const FARTHEST_EXTRAPOLATION: f64 = 4.0;
/// The fraction of the tolerance that the sweeps have to reach. The rest is left for the rounding of the rewards.
pub(crate) const AIM: f64 = 0.9;
/// `rvi` takes back this part of a sweep's move, unless the moves have drawn together to `STALLED` times their last span.
/// That lets a periodic model converge (Schweitzer, 1971), and costs nothing on one that converges quickly.
pub(crate) const DAMPING: f64 = 0.25;
pub(crate) const STALLED: f64 = 0.8;

device_struct! {
    /// A planner's run, without its tables. An *iteration* is a sweep with the best actions. Policy iteration follows
    /// each with sweeps that evaluate the policy that it chose.
    struct PlannerRun<T> {
        risk: Risk<T>,
        gamma: f64,
        /// The λ of `erm`, which is discounted for each step. It is 0 for other criteria.
        lambda: f64,
        /// It stops at this error bound, times `start_size` if that is below 1. It is negative for a damped planner.
        tolerance: f64,
        /// A damped planner stops once its change is below this, scaled in the same way. It is 0 for the others.
        threshold: f64,
        /// Rounding moves one backup by at most `per_size`·(|V| + |r|) + `floor`.
        per_size: f64,
        floor: f64,
        /// The term `per_size`·|r| for the model's largest |r|.
        reward_noise: f64,
        /// How far any V or Q can be from the fixed point, leaving out `reward_noise`.
        error_bound: f64,
        /// How much of that comes from stopping the tail of `erm`, and not from rounding.
        truncation: f64,
        /// V at the likeliest start, and the size to which a relative tolerance applies. If that value is fading to 0,
        /// the size stops at `least_size`, since otherwise the run would never end.
        start: f64,
        start_size: f64,
        least_size: f64,
        /// The smallest [`excess`] so far, and the smallest move of the start's value. A new minimum counts as
        /// progress.
        least_excess: f64,
        least_start_move: f64,
        /// The evaluation in progress ends at an excess this small.
        enough: f64,
        /// Once the changes shrink by a steady ratio, V jumps to where that geometric series ends (Aitken's method).
        /// The jump is `extrapolation` times the last move. The next jump waits until the excess is below
        /// `extrapolates_below`, so that a bad jump cannot repeat for ever.
        extrapolation: f64,
        extrapolates_below: f64,
        /// The last jump has done harm if the excess is above this once it shrinks slowly again.
        harmful_above: f64,
        /// A cycle that the policy is about to leave also has a steady ratio, but its series ends much too far away. So
        /// a long jump is capped, and it is taken only while the values are growing and have passed this size.
        capped_above: f64,
        last_size: f64,
        last_excess: f64,
        last_ratio: f64,
        /// What span bounds add to every V after this sweep, and to every Q if it was the last. The factor is γ/(1 − γ),
        /// or 0 without span bounds.
        shift: f64,
        shift_factor: f64,
        iterations: u64,
        max_iterations: u64,
        /// The number of evaluation sweeps that are left for the whole run, and for the current policy.
        evaluations: u64,
        evaluating: u32,
        /// The steps of backward induction that are left, and those of them that have a λ of their own.
        steps_left: u32,
        risky_steps: u32,
        /// Whether it is sweeping toward a fixed point. An endless `erm` finds one for its tail before it steps back.
        is_settling: u32,
        /// The number of iterations without progress whose change could be rounding alone. The run ends after
        /// `patience` of them if the excess is within the rounding of the start's value, and otherwise after
        /// `long_patience`.
        waited: u32,
        patience: u32,
        long_patience: u32,
        /// The number of states, which bounds the iterations that any reward needs to affect the start.
        places: u32,
        /// Whether the last iteration gave a policy. Only those that solve the tail of `erm` do not.
        has_policy: u32,
        /// Whether it is a run of `rvi`, and whether the model's episodes can end.
        is_long_run: u32,
        can_end: u32,
        run_state: u32,
    }
}

/// What one sweep did to a run.
pub(super) struct SweepReport {
    /// The largest |move| of any V.
    pub change: f64,
    /// The lowest and the highest move, with their signs. A move within [`few_ulps`] of its own value counts as 0.
    pub lowest: f64,
    pub highest: f64,
    /// The largest |V|, and V at the likeliest start.
    pub size: f64,
    pub start: f64,
    pub overflowed: bool,
    pub vanished: bool,
    pub underflowed: bool,
}

/// The largest |move| that is more than rounding.
fn excess(lowest: f64, highest: f64) -> f64 {
    0.0.at_least(highest).at_least(-lowest)
}

/// The move that span bounds carry on to its limit (MacQueen, 1966).
///
/// After a synchronous sweep, each value has from `lowest` to `highest` times γ/(1 − γ) still to move. If those are of
/// like size, their middle is the best guess. Otherwise it takes the move that is nearest to 0. That never overshoots, so
/// a huge value in one state cannot spoil the others.
fn shared_move(lowest: f64, highest: f64) -> f64 {
    let nearest = 0.0.at_least(lowest) + 0.0.at_most(highest);
    if highest - lowest <= 2.0 * nearest.abs() { 0.5 * (lowest + highest) } else { nearest }
}

/// A value that moves by no more than this part of itself has settled, as far as its precision goes.
pub(crate) fn few_ulps(precision: Precision) -> f64 {
    8.0 * precision.rounding()
}

/// `(per_size, floor)`: rounding moves a backup by at most `floor`, and `per_size` times the size of what goes into it.
pub(super) fn rounding_of(criterion: Criterion, parameter: f64, mdp: &Mdp, precision: Precision) -> (f64, f64) {
    struct Arguments(f64, f64, f64, Precision);
    impl WithBackup for Arguments {
        type Output = Rounding;
        fn with<C: Backup>(self) -> Rounding {
            C::rounding(self.0, self.1, self.2, self.3)
        }
    }
    let (unit, smallest) = (precision.arithmetic().rounding(), precision.arithmetic().smallest_normal());
    let arguments = Arguments(mdp.extremes.most_outcomes as f64, unit, parameter, precision);
    let Rounding { per_span, absolute } = criterion.with_backup(arguments).expect("vi takes only backups");
    // Roundings of γ and r, of r + γV, and of the result as it is computed and stored. Hedging rounds it again.
    let passes = if criterion.traits().weighs_worst_action { 3.0 } else { 1.0 };
    let subnormal = precision.smallest_normal() * precision.rounding() + 2.0 * smallest;
    (passes * (3.0 * unit + precision.rounding()) + 2.0 * per_span, absolute + subnormal)
}

/// With γ = 1, values may never settle, so after this many sweeps the host finishes the run by exact policy iteration.
/// It is ample for values that have to cross so many `stages`.
pub(super) fn undiscounted_sweeps(precision: Precision, stages: usize) -> u64 {
    // Beyond the second limit, a value that diverges at a steady pace would move by only a few ulps, and look settled.
    (64 + 4 * stages as u64).min((0.5 / few_ulps(precision)) as u64)
}

/// The sweeps that a run of `job` may spend on evaluating its policies, if a sweep has so many `stages`.
pub(super) fn evaluations(job: &Job, stages: usize) -> u64 {
    match job.kind.span {
        _ if !job.kind.algorithm.evaluates_policies() => 0,
        _ if job.inputs.basis.is_some() => MOST_EVALUATIONS,
        Span::Discounted => u64::MAX,
        // A policy that is periodic or has several gains never settles. Once these are spent, damped sweeps take over.
        Span::LongRun => LONG_RUN_EVALUATIONS * u64::from(!job.mdp.can_end),
        // With a zero-reward cycle, a poor policy's values can be a fixed point too, and the run would never leave
        // them.
        _ if !job.mdp.charges_for_going_on() => 0,
        _ => undiscounted_sweeps(job.kind.precision, stages) / 2,
    }
}

impl<T: Float> PlannerRun<T> {
    /// The part of a new run that says how it rounds and when it is close enough.
    pub(super) fn with_tolerances(job: &Job, run: &Run) -> Self {
        let (mdp, kind, risk) = (&*job.mdp, job.kind, run.risk::<T>(&job.mdp));
        let (tolerance, threshold, (per_size, floor)) = match kind.algorithm.is_damped() {
            true => (-1.0, run.planner.tolerance, (0.0, 0.0)),
            false => {
                (run.planner.tolerance, 0.0, rounding_of(kind.criterion, risk.parameter.to_f64(), mdp, kind.precision))
            }
        };
        let per_size = per_size + job.inputs.basis.as_ref().map_or(0.0, |basis| basis.roundings() * T::ROUNDING);
        let reward_noise = per_size * mdp.extremes.reward_bound;
        Self { risk, gamma: run.gamma, tolerance, threshold, per_size, floor, reward_noise, ..Self::default() }
    }

    pub fn new(job: &Job, model: &PlannerModel<T>, run: &Run) -> Self {
        let (mdp, kind) = (&*job.mdp, job.kind);
        // Values that still move by an ulp in each sweep get close to their limit in this many sweeps, unless they are
        // cycling.
        let creeping = (3.0 / (1.0 - run.gamma)).min(10_000.0) as u32;
        let mut own = Self {
            least_size: f64::ROUNDING * mdp.extremes.smallest_reward,
            harmful_above: f64::INFINITY,
            least_excess: f64::INFINITY,
            least_start_move: f64::INFINITY,
            extrapolates_below: if kind.uses_aitken() { f64::INFINITY } else { 0.0 },
            shift_factor: if model.order.has_span_bounds && run.gamma < 1.0 {
                run.gamma / (1.0 - run.gamma)
            } else {
                0.0
            },
            max_iterations: run.planner.max_iterations,
            evaluations: model.evaluations,
            steps_left: run.planner.horizon,
            is_settling: (run.planner.horizon == 0).into(),
            // An `f64` has digits to spare, and does not wait for the last of them.
            patience: creeping.min(if kind.precision == Precision::F64 || run.gamma == 1.0 { 30 } else { 1000 }),
            // With γ = 1, values that move without getting closer may be running off.
            long_patience: if run.gamma < 1.0 { creeping } else { u32::MAX },
            places: model.places() as u32,
            ..Self::with_tolerances(job, run)
        };
        if kind.algorithm.is_damped() {
            return own;
        } else if kind.span == Span::LongRun {
            (own.is_long_run, own.can_end) = (1, mdp.can_end.into());
            (own.least_size, own.last_excess) = (LEAST_GAIN * mdp.extremes.smallest_reward, f64::INFINITY);
        } else if kind.span == Span::Undiscounted {
            let stages = if job.inputs.basis.is_some() { usize::MAX >> 4 } else { model.order.bounds.len() };
            own.max_iterations = run.planner.max_iterations.min(undiscounted_sweeps(kind.precision, stages));
        } else if kind.criterion.traits().is_whole {
            (own.lambda, own.risky_steps) = (run.parameter, run.planner.risky_steps);
            own.is_settling = (run.planner.risky_steps < run.planner.horizon).into();
            own.risk = own.risk.with_parameter(run.planner.tail_parameter);
            own.step_back();
        }
        own
    }

    /// For `erm`, sets the λ of the step that the next iteration solves. Later steps keep that of the tail.
    #[inline]
    fn step_back(&mut self) {
        if self.is_settling == 0 && (1..=self.risky_steps).contains(&self.steps_left) {
            self.risk = self.risk.with_parameter(lambda_at(self.lambda, self.gamma, self.steps_left - 1));
        }
    }

    /// The error that it aims for.
    pub(super) fn allowed(&self) -> f64 {
        self.tolerance * self.start_size.at_most(1.0)
    }

    /// Whether span bounds already enclose every value closely enough. If so, it takes the middle of each interval.
    #[inline]
    fn settles_by_span(&mut self, sweep: &SweepReport, noise: f64) -> bool {
        let shift = self.shift_factor * 0.5 * (sweep.lowest + sweep.highest);
        let bound = self.shift_factor * 0.5 * (sweep.highest - sweep.lowest) + noise / (1.0 - self.gamma);
        let (bound, size) = (bound + self.per_size * shift.abs(), (sweep.start + shift).abs());
        let settles = self.shift_factor > 0.0 && bound <= AIM * self.tolerance * size.at_most(1.0);
        if settles {
            (self.shift, self.error_bound, self.start_size) = (shift, bound, size);
        }
        settles
    }

    /// Counts an iteration toward a fixed point, and returns whether it is there. `slack` is [`few_ulps`].
    ///
    /// A sweep in place is a γ-contraction like any other. So if it changed V by Δ, and rounding moved no backup by
    /// more than `noise`, every V and Q is within (γΔ + noise)/(1 − γ) of the fixed point, however V got there. Where a
    /// large value elsewhere keeps that above the tolerance, it goes on until each value has settled to its own rounding.
    #[inline]
    fn settles(&mut self, sweep: &SweepReport, noise: f64, slack: f64) -> bool {
        self.error_bound = (self.gamma * sweep.change + noise) / (1.0 - self.gamma);
        if self.settles_by_span(sweep, noise + slack * sweep.size) {
            return true;
        }
        let excess = excess(sweep.lowest, sweep.highest);
        let (size, start_move) = (sweep.start.abs(), (sweep.start - self.start).abs());
        let is_fading = size <= self.start.abs() && (size > 0.0 || self.iterations > u64::from(self.places));
        (self.start, self.start_size) = (sweep.start, if is_fading { size.at_least(self.least_size) } else { size });
        let rounding = slack * self.start_size;
        let is_negligible = excess <= f64::ROUNDING * (1.0 - self.gamma) * self.start_size;

        // The start's own moves show progress where a large value that never settles hides that of the others.
        let start_move = if rounding < start_move { start_move } else { f64::INFINITY };
        let has_progress = !is_negligible && (excess < self.least_excess || start_move < self.least_start_move);
        self.least_excess = if is_negligible { self.least_excess } else { self.least_excess.at_most(excess) };
        self.least_start_move = self.least_start_move.at_most(start_move);
        // Rounding errors add up, so values that swing to and fro can keep doing so by far more than one of them.
        let built_up = if self.gamma < 1.0 { 2.0 / (1.0 - self.gamma) } else { 1.0 };
        let is_noise = is_negligible || sweep.change <= built_up * (noise + self.reward_noise);
        self.waited = if has_progress { 0 } else { self.waited + u32::from(is_noise) };
        let is_close = is_negligible || self.gamma < 1.0 && excess <= CLEAR * rounding;

        let ratio = excess / self.last_excess;
        let is_steady = ratio < 1.0 && (ratio - self.last_ratio).abs() < STEADY * (1.0 - ratio);
        (self.last_excess, self.last_ratio) = (excess, ratio);
        let settles = sweep.change == 0.0
            || sweep.change < self.threshold * self.start_size.at_most(1.0)
            || self.error_bound <= AIM * self.allowed()
            || self.waited >= if is_close { self.patience } else { self.long_patience };
        let is_growing = std::mem::replace(&mut self.last_size, sweep.size).at_least(self.capped_above) < sweep.size;
        let whole = ratio.at_most(self.gamma) / (1.0 - ratio.at_most(self.gamma));
        let most = PLAIN_EXTRAPOLATION.at_least(FARTHEST_EXTRAPOLATION * sweep.size / excess);
        let shifts = self.shift_factor > 0.0 && !settles;
        self.shift = if shifts { self.shift_factor * shared_move(sweep.lowest, sweep.highest) } else { 0.0 };
        // Where values drift slowly along a chain, as in a queue, a jump does lasting harm. The next then waits longer.
        let is_slow = is_steady && 1.0 - ratio < 4.0 * (1.0 - self.gamma);
        if self.shift_factor > 0.0 && is_slow && excess > self.harmful_above {
            (self.extrapolates_below, self.harmful_above) = (self.extrapolates_below / 64.0, f64::INFINITY);
        }
        let needs_jump = !is_close && !settles && self.shift.abs() <= 0.01 * self.shift_factor * excess;
        if is_steady && excess < self.extrapolates_below && needs_jump && (whole <= most || is_growing) {
            self.extrapolates_below = if whole <= most { 0.5 * excess } else { 2.0 * excess };
            self.harmful_above = 2.0 * self.extrapolates_below;
            self.capped_above = if whole <= most { self.capped_above } else { 2.0 * sweep.size };
            (self.extrapolation, self.last_excess) = (whole.at_most(most), 0.0);
            (self.least_excess, self.least_start_move) = (f64::INFINITY, f64::INFINITY);
        }
        settles
    }

    /// Counts an iteration of `rvi`, and returns whether all values now move alike.
    #[inline]
    fn moves_alike(&mut self, sweep: &SweepReport, noise: f64) -> bool {
        // The end of an episode stays at 0. Without one, only the differences between values matter.
        let (lowest, highest) = match self.can_end {
            0 => (sweep.lowest, sweep.highest),
            _ => (sweep.lowest.at_most(0.0), sweep.highest.at_least(0.0)),
        };
        let (span, gain) = (highest - lowest, 0.0.at_least(lowest).at_least(-highest));
        self.start_size = gain.at_least(self.least_size);
        if span <= 0.5 * self.allowed() + noise {
            return true;
        }
        self.extrapolation = if span < STALLED * self.last_excess { 0.0 } else { -DAMPING };
        (self.shift, self.last_excess) = (if self.can_end == 0 { -sweep.start } else { 0.0 }, span);
        false
    }

    /// Counts an iteration, and decides whether it was the last.
    #[inline]
    pub(super) fn count_iteration(&mut self, sweep: &SweepReport, slack: f64) -> RunState {
        let noise = self.per_size * (sweep.size + sweep.change) + self.floor;
        (self.iterations, self.extrapolation, self.shift) = (self.iterations + 1, 0.0, 0.0);
        self.has_policy = (self.is_settling == 0 || self.steps_left == 0).into();
        if self.is_settling == 0 {
            (self.error_bound, self.truncation) = (self.gamma * self.error_bound + noise, self.gamma * self.truncation);
            (self.steps_left, self.start_size) = (self.steps_left - 1, sweep.start.abs());
        } else if self.is_long_run == 1 {
            self.is_settling = (!self.moves_alike(sweep, noise)).into();
        } else if self.settles(sweep, noise, slack) {
            (self.is_settling, self.truncation) = (0, self.error_bound.at_most(self.allowed()));
        }
        // The first policies are poor, and not worth many sweeps.
        self.evaluating = self.evaluations.min(2 << self.iterations.min(9)) as u32;
        self.enough = (slack * self.start_size).at_least(self.unsettled(sweep.lowest, sweep.highest) / 1024.0);
        if self.shift_factor > 0.0 {
            // Sweeps of a large model are dear, so it evaluates no further than its tolerance needs or rounding allows.
            self.enough = self.enough.at_least(0.5 * self.allowed() / self.shift_factor).at_least(2.0 * noise);
        } else if self.is_long_run == 1 {
            self.enough = self.enough.at_least(0.5 * self.allowed());
        }
        self.step_back();
        if self.risk.decay > T::default() {
            self.risk.decay_step(T::from_f64((self.iterations + 1) as f64));
        }

        let is_done = self.is_settling == 0 && self.steps_left == 0;
        let run_state = match () {
            () if sweep.overflowed => RunState::Overflowed,
            () if sweep.vanished => RunState::Vanished,
            () if is_done && sweep.underflowed => RunState::Underflowed,
            () if is_done => RunState::Finished,
            () if self.is_settling == 0 || self.iterations < self.max_iterations => RunState::Running,
            () if self.gamma == 1.0 && self.is_long_run == 0 => RunState::Diverged,
            () if sweep.underflowed => RunState::Underflowed,
            () => RunState::Exhausted,
        };
        self.run_state = run_state as u32;
        run_state
    }

    /// How far a sweep with these moves is from having settled. With span bounds or in the long run, a move that all
    /// values share is free.
    fn unsettled(&self, lowest: f64, highest: f64) -> f64 {
        if self.shift_factor > 0.0 || self.is_long_run == 1 { highest - lowest } else { excess(lowest, highest) }
    }

    /// Counts a sweep that evaluated the policy, and had these [moves](SweepReport::lowest).
    pub(super) fn count_evaluation(&mut self, lowest: f64, highest: f64) {
        let excess = self.unsettled(lowest, highest);
        self.evaluations -= 1;
        self.evaluating = if self.enough < excess && excess < f64::INFINITY { self.evaluating - 1 } else { 0 };
    }

    /// Amends [`count_iteration`](Self::count_iteration) for values that are fitted to features. A fit is no
    /// contraction, so it can diverge, or lead through a cycle of policies. Each policy is evaluated until its fit has
    /// settled.
    pub(super) fn check_fit(&mut self, sweep: &SweepReport, is_circling: bool) -> RunState {
        let noise = self.per_size * sweep.size + self.floor;
        (self.evaluating, self.enough) =
            (self.evaluations as u32, noise.max(0.5 * self.allowed() * (1.0 - self.gamma)));
        let run_state = match RunState::from_code(self.run_state) {
            RunState::Overflowed => RunState::Diverged,
            _ if !sweep.change.is_finite() => RunState::Diverged,
            RunState::Running if self.evaluations == 0 => RunState::Diverged,
            RunState::Running if is_circling => RunState::Exhausted,
            run_state => run_state,
        };
        self.run_state = run_state as u32;
        run_state
    }
}
