//! Goes through the product of the axes like an odometer, skipping the axes that do not apply.

use super::Plan;
use crate::algo::{Algo, Kind, Run};
use crate::env::{Bandit, Cliff, Env, Environment, River};
use crate::nn::{Net, NetKind};
use crate::spec::{Axis, Settings};

impl Settings {
    /// The axes that apply.
    pub(crate) fn axes(&self) -> impl Iterator<Item = Axis> {
        Axis::ALL.iter().copied().filter(|&axis| axis.applies(self))
    }

    /// Why this algorithm and criterion make no run, if they do not.
    pub(super) fn meaningless(&self) -> Option<String> {
        let Settings { algo, criterion, .. } = *self;
        (!algo.takes(criterion)).then(|| {
            let lacks = if criterion.has_update() { "backup" } else { "update" };
            format!("{} cannot run {}, which has no {lacks}", <&str>::from(algo), <&str>::from(criterion))
        })
    }

    pub(crate) fn environment(&self) -> Environment {
        let Settings { size, cost, slip, r0, r1, spread, .. } = *self;
        match &self.env {
            Env::River => Environment::River(River { size, cost, slip }),
            Env::Bandit => Environment::Bandit(Bandit { r0, r1, spread }),
            Env::Cliff => Environment::Cliff(Cliff { size, slip }),
            Env::File(file) => {
                Environment::File { file: file.clone(), model: self.model.index, start: self.start.index }
            }
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        let Settings { algo, criterion, precision, buffer, net, hidden, .. } = *self;
        let buffer = if Axis::Buffer.applies(self) { buffer } else { 0 };
        let net = (algo == Algo::Dqn).then_some(if net == NetKind::Cnn { Net::Cnn } else { Net::Mlp(hidden) });
        Kind { algo, criterion, precision, buffer, net }
    }

    pub(crate) fn run(&self) -> Run {
        Run {
            gamma: self.gamma,
            lambda: if Axis::Lambda.applies(self) { self.lambda } else { 0.0 },
            alpha: self.alpha,
            epsilon: self.epsilon,
            tolerance: if self.algo == Algo::Vi { self.tolerance } else { self.threshold },
            max_iterations: self.max_iterations,
            warmup: self.warmup,
            seed: self.seed,
            episodes: self.episodes,
            max_steps: self.max_steps,
            batch: self.batch,
            sync: self.sync,
            learning_rate: self.learning_rate,
            targets: self.targets,
        }
    }
}

/// Yields every combination of the `rolled` axes, with the other axes at their first value.
pub(super) struct Walk<'a> {
    plan: &'a Plan,
    rolled: fn(Axis) -> bool,
    with_meaningless: bool,
    places: [u64; Axis::COUNT],
    /// `None` once the walk is over.
    current: Option<Settings>,
}

impl<'a> Walk<'a> {
    pub fn new(plan: &'a Plan, rolled: fn(Axis) -> bool) -> Self {
        let settings = Settings::from_fn(|axis| plan.values[axis as usize][0].get(0));
        let current = Some(settings);
        let mut walk = Self { plan, rolled, with_meaningless: false, places: [0; Axis::COUNT], current };
        walk.turn_to(Axis::Env, 0);
        walk
    }

    pub fn with_meaningless(self) -> Self {
        Self { with_meaningless: true, ..self }
    }

    /// Sets `turned` to the value at `place`, and every later axis to its first.
    fn turn_to(&mut self, turned: Axis, place: u64) {
        let Some(group) = &mut self.current else { return };
        for &axis in &Axis::ALL[turned as usize..] {
            self.places[axis as usize] = if axis == turned { place } else { 0 };
            let value = self.plan.values(axis, group).get(self.places[axis as usize]);
            group.set(axis, value);
        }
    }

    /// Turns the last axis that can still turn, among those up to `last`.
    fn advance(&mut self, last: Axis) {
        let Some(group) = &self.current else { return };
        let next = |axis: Axis| self.places[axis as usize] + 1;
        let can_turn = |&axis: &Axis| {
            axis.applies(group) && (self.rolled)(axis) && next(axis) < self.plan.values(axis, group).len()
        };
        match Axis::ALL[..=last as usize].iter().copied().rfind(can_turn) {
            Some(axis) => self.turn_to(axis, next(axis)),
            None => self.current = None,
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Settings;

    fn next(&mut self) -> Option<Settings> {
        while !self.with_meaningless && self.current.as_ref()?.meaningless().is_some() {
            self.advance(Axis::Criterion);
        }
        let group = self.current.clone();
        self.advance(Axis::Seed);
        group
    }
}
