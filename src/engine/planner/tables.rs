//! V, Q and the policy of a vector of runs, and the passes over them.

use std::ops::Range;

use super::sweep::{self, Part, Shared, SweepStats, Values, Visit};
use super::{Basis, PlannerModel, PlannerRun, few_ulps, tie};
use crate::criterion::Risk;
use crate::engine::{Job, Span};
use crate::num::{Float, Mask, Real};
use crate::parallel;

/// A thread takes about this many outcomes of a stage at a time, and a stage with fewer than two shares is not shared.
const SHARE: usize = if cfg!(test) { 2 } else { 2048 };

pub(super) struct Tables<'a, R: Real> {
    job: &'a Job,
    pub model: &'a PlannerModel<R::Float>,
    visit: Visit<R>,
    /// The places of a sweep, cut into ranges of whole stages. Each range says whether the threads share it.
    stretches: Vec<(Range<usize>, bool)>,
    pub v: Vec<R>,
    /// New values, until they may replace the old.
    fresh: Vec<R>,
    moves: Vec<R>,
    pub q: Vec<R>,
    /// The action in each place, if the runs need their policy before the last sweep.
    pub policy: Vec<R>,
    /// A single run on a large model evaluates its policy on a copy of that policy's outcomes, which is several times
    /// faster to read than every few actions of the whole model. The flag says whether the copy is up to date.
    of_policy: (Option<PlannerModel<R::Float>>, bool),
    pub risk: Risk<R>,
    gamma: R,
}

impl<'a, R: Real> Tables<'a, R> {
    /// With `in_parallel`, wide stages go to all threads.
    pub fn new(isa: R::Isa, job: &'a Job, model: &'a PlannerModel<R::Float>, in_parallel: bool) -> Self {
        let mut stretches: Vec<(Range<usize>, bool)> = Vec::new();
        for stage in model.order.stages() {
            let is_shared = in_parallel && model.term_count(stage.clone()) >= 2 * SHARE;
            match stretches.last_mut() {
                Some((last, false)) if !is_shared => last.end = stage.end,
                _ => stretches.push((stage, is_shared)),
            }
        }
        let apart =
            stretches.iter().filter(|stretch| stretch.1 || model.order.is_synchronous).map(|stretch| stretch.0.len());
        let (zero, chooses) = (R::splat(isa, Default::default()), job.chooses_as_it_goes());
        Self {
            job,
            model,
            visit: sweep::compiled_for::<R>(job.kind),
            v: vec![zero; model.places() + 1],
            fresh: vec![zero; apart.max().unwrap_or(0)],
            moves: vec![zero; model.places()],
            q: vec![zero; job.mdp.pair_count()],
            policy: vec![zero; if chooses { model.places() } else { 0 }],
            stretches,
            of_policy: (None, false),
            risk: Risk::zeros(isa),
            gamma: zero,
        }
    }

    pub fn restart(&mut self, lane: usize, run: &PlannerRun<R::Float>) {
        // Only a damped planner reads Q before it writes it.
        let read: &mut [R] = if self.job.kind.algorithm.is_damped() { &mut self.q } else { &mut [] };
        self.v.iter_mut().chain(read).for_each(|entry| entry.set_lane(lane, Default::default()));
        self.forget_policy(lane);
        self.risk.set_lane(lane, &run.risk);
        self.gamma.set_lane(lane, R::Float::from_f64(run.gamma));
    }

    /// Makes the next policy of `lane` count as changed in every place.
    pub fn forget_policy(&mut self, lane: usize) {
        self.policy.iter_mut().for_each(|action| action.set_lane(lane, R::Float::from_i32(-1)));
    }

    /// Copies these `lanes` of `other` into its own first lanes, so that their runs can go on here.
    pub fn take_over<Other: Real<Float = R::Float>>(&mut self, other: &Tables<Other>, lanes: &[usize]) {
        for (own, theirs) in [(&mut self.v, &other.v), (&mut self.q, &other.q), (&mut self.policy, &other.policy)] {
            for (own, theirs) in own.iter_mut().zip(theirs) {
                lanes.iter().enumerate().for_each(|(place, &lane)| own.set_lane(place, theirs.lane(lane)));
            }
        }
        for (place, &lane) in lanes.iter().enumerate() {
            self.risk.set_lane(place, &other.risk.lane(lane));
            self.gamma.set_lane(place, other.gamma.lane(lane));
        }
    }

    /// `of(lane)` in each lane.
    pub fn vector(&self, of: impl Fn(usize) -> f64) -> R {
        let mut vector = self.gamma;
        (0..R::LANES).for_each(|lane| vector.set_lane(lane, R::Float::from_f64(of(lane))));
        vector
    }

    /// Takes every lane through a sweep with the best actions, or the lanes in `evaluating` through one with their
    /// policies. Either way, the Q of all lanes are overwritten.
    pub fn sweep(&mut self, evaluating: u64) -> SweepStats<R> {
        let is_alone = R::LANES == 1 && (self.model.order.has_span_bounds || self.job.kind.span == Span::LongRun);
        let uses_copy = evaluating != 0 && is_alone && !self.job.kind.criterion.traits().weighs_worst_action;
        if uses_copy && !self.of_policy.1 {
            let action = |place: usize| self.policy[place].lane(0).to_f64() as usize;
            self.of_policy = (Some(self.model.of_policy(action, self.of_policy.0.take())), true);
        }
        let lanes = (evaluating != 0 && !uses_copy).then(|| self.vector(|lane| (evaluating >> lane & 1) as f64));
        let Self { job, model, visit, ref mut v, ref mut fresh, ref mut q, ref mut moves, risk, gamma, .. } = *self;
        let model = self.of_policy.0.as_ref().filter(|_| uses_copy).unwrap_or(model);
        let lanes = lanes.map(|lanes| gamma.constant(0.0).below(lanes));
        let shared = Shared { model, kind: job.kind, risk, gamma, evaluated: lanes.zip(Some(&self.policy[..])) };
        let sweep = |(places, is_shared): &(Range<usize>, bool)| {
            let (places, q, moves) = (places.clone(), &mut q[model.pairs(places.clone())], &mut moves[places.clone()]);
            if !is_shared && !model.order.is_synchronous {
                return visit(&shared, Part { places, v: Values::InPlace(v), q, moves });
            }
            let new = &mut fresh[..places.len()];
            let mut stats = if *is_shared {
                in_shares(visit, &shared, places.clone(), v, (new, q, moves))
            } else {
                visit(&shared, Part { places: places.clone(), v: Values::Apart { old: v, new }, q, moves })
            };
            if let Some(basis) = &job.inputs.basis {
                stats.change = Basis::project(basis, job.kind.precision, lanes, v, new);
                let rounding = stats.size * gamma.constant(few_ulps(job.kind.precision));
                stats.lowest = gamma.constant(0.0);
                stats.highest = R::select(rounding.below(stats.change), stats.change, stats.lowest);
            }
            if new.len() < 1 << 15 {
                v[places].copy_from_slice(new);
            } else {
                parallel::map(v[places].chunks_mut(1 << 13).zip(new.chunks(1 << 13)), |(v, new)| {
                    v.copy_from_slice(new)
                });
            }
            stats
        };
        self.stretches.iter().map(sweep).reduce(SweepStats::merge).expect("some state has actions")
    }

    /// Moves V on by `factor` times its last move.
    pub fn extrapolate(&mut self, factor: R) {
        accelerated!(R, factor.isa(), {
            for (value, moved) in self.v.iter_mut().zip(&self.moves) {
                *value = moved.fma(factor, *value);
            }
        });
    }

    /// Adds `amount` to every V.
    pub fn shift(&mut self, amount: R) {
        accelerated!(R, amount.isa(), {
            for value in &mut self.v[..self.model.places()] {
                *value = *value + amount;
            }
        });
    }

    /// Sets the policy to the first action that ties with the best, and passes each `(place, lane)` where it changed.
    pub fn choose(&mut self, mut changed: impl FnMut(usize, usize, u32)) {
        let tie = self.gamma.constant(tie::<R::Float>());
        accelerated!(R, tie.isa(), {
            for (place, action) in self.policy.iter_mut().enumerate() {
                let row = &self.q[self.model.pairs(place..place + 1)];
                let mut enough = row[0];
                for &q in row {
                    enough = enough.at_least(q);
                }
                let (enough, mut chosen) = (enough.magnitude().fma(-tie, enough), tie.constant(0.0));
                for (other, q) in row.iter().enumerate().rev() {
                    chosen = R::select(q.below(enough), chosen, tie.constant(other as f64));
                }
                for lane in (!chosen.equals(std::mem::replace(action, chosen))).lanes() {
                    self.of_policy.1 = false;
                    changed(place, lane, chosen.lane(lane).to_f64() as u32);
                }
            }
        });
    }
}

/// Visits a stage on all threads.
fn in_shares<R: Real>(
    visit: Visit<R>,
    shared: &Shared<R>,
    places: Range<usize>,
    old: &[R],
    (new, q, moves): (&mut [R], &mut [R], &mut [R]),
) -> SweepStats<R> {
    // A very wide stage is cut into no more shares than it takes to keep many threads busy.
    let share = SHARE.max(shared.model.term_count(0..shared.model.places()) / 512);
    if places.len() == 1 || shared.model.term_count(places.clone()) < 2 * share {
        return visit(shared, Part { places, v: Values::Apart { old, new }, q, moves });
    }
    let (front, back) = (places.start..places.start + places.len() / 2, places.start + places.len() / 2..places.end);
    let (new, q) = (new.split_at_mut(front.len()), q.split_at_mut(shared.model.pairs(front.clone()).len()));
    let moves = moves.split_at_mut(front.len());
    let halves = parallel::join(
        || in_shares(visit, shared, front, old, (new.0, q.0, moves.0)),
        || in_shares(visit, shared, back, old, (new.1, q.1, moves.1)),
    );
    halves.0.merge(halves.1)
}
