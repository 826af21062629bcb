//! Goes through the product of the axes like an odometer, skipping the axes that do not apply.

use super::Plan;
use crate::algo::Algo;
use crate::criterion::{Criterion, Utility};
use crate::engine::learner::Experience;
use crate::engine::{Kind, Method, Run, Span};
use crate::engine::{LearnerSettings, NetworkSettings, PlannerSettings};
use crate::evaluate::MAX_SWEEPS;
use crate::model::{Bandit, Cliff, Env, Environment, River};
use crate::nn::{Net, NetKind};
use crate::spec::{Axis, Options, Settings, Source, Value};

impl Settings {
    /// The axes that apply.
    pub(crate) fn axes(&self) -> impl Iterator<Item = Axis> {
        Axis::ALL.iter().copied().filter(|&axis| axis.applies(self))
    }

    /// Why this algorithm and criterion make no run, if they do not.
    pub(super) fn meaningless(&self) -> Option<String> {
        let Settings { algo, criterion, .. } = *self;
        let objection = (algo.declared().objection)(criterion)?;
        Some(format!("{} cannot run {}, which {objection}", <&str>::from(algo), <&str>::from(criterion)))
    }

    pub(crate) fn environment(&self) -> Environment {
        let Settings { size, cost, slip, r0, r1, spread, .. } = *self;
        match &self.env {
            Env::River => Environment::River(River { size, cost, slip }),
            Env::Bandit => Environment::Bandit(Bandit { r0, r1, spread }),
            Env::Cliff => Environment::Cliff(Cliff { size, slip }),
            Env::Model(model) => Environment::Own { model: model.clone(), variant: self.model.index },
        }
    }

    pub(crate) fn kind(&self, options: &Options) -> Kind {
        let Settings { algo, criterion, precision, buffer, net, hidden, .. } = *self;
        let algorithm = if self.evaluates_optimum() { Algo::EXACT } else { algo }.declared();
        let (horizon, is_limited) = (self.horizon.filter(|_| Axis::Horizon.applies(self)), Axis::Limit.applies(self));
        let is_endless_sum = self.gamma == 1.0 && horizon.is_none();
        let criterion = match criterion {
            _ if is_limited => Criterion::Neutral,
            // With no discount, λ is the same at every step.
            Criterion::Erm if is_endless_sum => Criterion::Entropic,
            other => other,
        };
        let keeps_episodes = algorithm.experience() == Some(Experience::Episodes);
        let buffer = if keeps_episodes { self.max_steps } else { buffer * u32::from(Axis::Buffer.applies(self)) };
        let net = (algorithm.method == Method::Network).then_some(if net == NetKind::Cnn {
            Net::Cnn
        } else {
            Net::Mlp(hidden)
        });
        let span = match () {
            () if algorithm.method == Method::LongRun => Span::LongRun,
            () if criterion.traits().is_whole && !is_endless_sum => Span::Horizon,
            () if algorithm.backs_up() || algorithm.method == Method::Evaluation => {
                Span::of(self.gamma, horizon.unwrap_or(0))
            }
            () => Span::Discounted,
        };
        let decays = criterion.traits().is_whole && span == Span::Horizon
            || Axis::AlphaDecay.applies(self) && self.alpha_decay > 0.0;
        Kind {
            algorithm,
            criterion,
            precision,
            utility: options.utility.unwrap_or(Utility::LINEAR),
            span,
            decays,
            buffer,
            net,
            is_limited,
        }
    }

    /// Whether it is to evaluate the optimal policy. That is the same as finding it.
    fn evaluates_optimum(&self) -> bool {
        self.algo.declared().method == Method::Evaluation && self.policy.is("optimal")
    }

    /// Its default number of episodes, grown in proportion to its model. A default of 3,000 becomes 5 for each
    /// state-action pair, in whole thousands. Taxi needs more than 3 for each.
    fn grown_episodes(&self) -> u32 {
        let thousands = ((self.environment().footprint().pairs - 1) / 200).clamp(3, 100);
        self.episodes / 3 * thousands as u32
    }

    /// The value on the criterion's own axis.
    pub fn parameter(&self) -> Option<f64> {
        if let Value::Real(parameter) = self.cell(Axis::of(self.criterion)?)? { Some(parameter) } else { None }
    }

    /// The settings that the engine reads, on a model whose rewards go up to `best_reward`. The caller sets the policy.
    pub(crate) fn run(&self, best_reward: f64) -> Run {
        let horizon = self.horizon.filter(|_| Axis::Horizon.applies(self));
        let optimistic = if best_reward > 0.0 { best_reward / (1.0 - self.gamma) } else { 0.0 };
        Run {
            gamma: self.gamma,
            parameter: self.parameter().unwrap_or(0.0),
            alpha_decay: if Axis::AlphaDecay.applies(self) { self.alpha_decay } else { 0.0 },
            alpha: self.alpha,
            planner: PlannerSettings {
                horizon: horizon.unwrap_or(0),
                risky_steps: 0,
                tail_parameter: 0.0,
                truncation: 0.0,
                tolerance: match () {
                    () if Axis::Threshold.applies(self) => self.threshold,
                    () if self.evaluates_optimum() && !self.criterion.traits().is_whole => 0.0,
                    () => self.tolerance,
                },
                max_iterations: if Axis::MaxIterations.applies(self) { self.max_iterations } else { MAX_SWEEPS },
            },
            learner: LearnerSettings {
                q_init: match self.q_init {
                    _ if !Axis::QInit.applies(self) => 0.0,
                    Source::Number(q) => q,
                    _ => optimistic,
                },
                policy: None,
                epsilon: if Axis::Epsilon.applies(self) { self.epsilon } else { 0.0 },
                warmup: self.warmup,
                seed: self.seed,
                episodes: self.episodes,
                max_steps: self.max_steps,
                batch: self.batch,
            },
            network: NetworkSettings { sync: self.sync, learning_rate: self.learning_rate, targets: self.targets },
        }
    }
}

/// Yields every combination of the `rolled` axes, with the other axes at their first value.
pub(super) struct Combinations<'a> {
    plan: &'a Plan,
    rolled: fn(Axis) -> bool,
    with_meaningless: bool,
    /// By axis: the place of its value, and how many it has.
    places: [(u64, u64); Axis::COUNT],
    /// `None` once all combinations have been yielded.
    current: Option<Settings>,
}

impl<'a> Combinations<'a> {
    pub fn new(plan: &'a Plan, rolled: fn(Axis) -> bool) -> Self {
        let settings = Settings::from_fn(|axis| plan.values[axis as usize][0].get(0));
        let current = Some(settings);
        let mut combinations = Self { plan, rolled, with_meaningless: false, places: [(0, 0); Axis::COUNT], current };
        combinations.turn_to(Axis::Env, 0);
        combinations
    }

    pub fn with_meaningless(self) -> Self {
        Self { with_meaningless: true, ..self }
    }

    /// Sets `turned` to the value at `place`, and every later axis to its first.
    fn turn_to(&mut self, turned: Axis, place: u64) {
        let Some(group) = &mut self.current else { return };
        // Only an axis that takes names can change the defaults of the later axes.
        let renews = turned.takes_names();
        for &axis in &Axis::ALL[turned as usize..] {
            let (own, place) = (&mut self.places[axis as usize], if axis == turned { place } else { 0 });
            if renews || own.0 != place {
                // The discount comes before the algorithm, so one that fixes it is dealt with when it is yielded.
                let values = if axis == Axis::Gamma {
                    &self.plan.values[axis as usize][0]
                } else {
                    self.plan.values(axis, group)
                };
                *own = (place, values.len());
                group.set(axis, values.get(place));
            }
        }
    }

    /// Turns the last axis that can still turn, among those up to `last`.
    fn advance(&mut self, last: Axis) {
        let Some(group) = &self.current else { return };
        let next = |axis: Axis| self.places[axis as usize].0 + 1;
        let can_turn =
            |&axis: &Axis| next(axis) < self.places[axis as usize].1 && axis.applies(group) && (self.rolled)(axis);
        match Axis::ALL[..=last as usize].iter().copied().rfind(can_turn) {
            Some(axis) => self.turn_to(axis, next(axis)),
            None => self.current = None,
        }
    }
}

impl Iterator for Combinations<'_> {
    type Item = Settings;

    fn next(&mut self) -> Option<Settings> {
        let fixes_gamma = |group: &Settings| Axis::Gamma.case(group) > 0;
        loop {
            match self.current.as_ref()? {
                group if self.places[Axis::Gamma as usize].0 > 0 && fixes_gamma(group) => self.advance(Axis::Algo),
                group if !self.with_meaningless && group.meaningless().is_some() => self.advance(Axis::Criterion),
                _ => break,
            }
        }
        let mut group = self.current.clone();
        if let Some(group) = group.as_mut().filter(|group| fixes_gamma(group)) {
            group.set(Axis::Gamma, self.plan.values(Axis::Gamma, group).get(0));
        }
        if let Some(group) = group.as_mut().filter(|group| self.plan.grows_episodes(group)) {
            group.episodes = group.grown_episodes();
        }
        self.advance(Axis::Seed);
        group
    }
}
