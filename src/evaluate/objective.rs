//! The criterion that a run is judged by, in `f64`, on the model as the user gave it.

use crate::criterion::{Backup, Criterion, Outcomes, Risk, Utility, Watch, WithBackup, hedged};
use crate::model::{Mdp, Outcome};
use crate::num::{Precision, Real};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Objective {
    pub criterion: Criterion,
    pub utility: Utility,
    pub parameter: f64,
    pub gamma: f64,
}

/// Outcomes that are each worth r + γ·V(next).
pub(crate) struct Worths<'a> {
    pub outcomes: &'a [Outcome],
    pub values: &'a [f64],
    pub gamma: f64,
}

impl Outcomes<f64> for Worths<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.outcomes.len()
    }
    #[inline(always)]
    fn probability(&self, index: usize) -> f64 {
        self.outcomes[index].probability
    }
    #[inline(always)]
    fn worth(&self, index: usize) -> f64 {
        let Outcome { next, reward, .. } = self.outcomes[index];
        next.map_or(0.0, |next| self.values[next as usize]).fma(self.gamma, reward)
    }
}

impl Objective {
    pub fn of(criterion: Criterion, parameter: f64, gamma: f64) -> Self {
        Self { criterion, utility: Utility::LINEAR, parameter, gamma }
    }

    pub(super) fn risk(&self) -> Risk<f64> {
        Risk::default().with_parameter(self.parameter)
    }

    #[inline(always)]
    fn watch(&self) -> Watch<f64> {
        Watch::new((), Precision::F64, self.utility)
    }

    /// What one gamble is worth.
    pub fn backup(&self, outcomes: &impl Outcomes<f64>) -> f64 {
        struct Once<'a, O>(&'a Objective, &'a O);
        impl<O: Outcomes<f64>> WithBackup for Once<'_, O> {
            type Output = f64;
            fn with<C: Backup>(self) -> f64 {
                accelerated!(f64, (), { C::backup(self.1, &self.0.risk(), &mut self.0.watch()) })
            }
        }
        self.criterion.with_backup(Once(self, outcomes)).expect("an objective has a backup")
    }

    /// What the start is worth, from the `values` of [`Mdp::start_states`].
    pub fn at_start(&self, mdp: &Mdp, mut values: impl Iterator<Item = f64>) -> f64 {
        let mut worth = |start: &Outcome| start.next.and_then(|_| values.next()).unwrap_or(0.0);
        match &mdp.starts[..] {
            [only] => worth(only),
            starts => self.backup(&starts.iter().map(|start| (start.probability, worth(start))).collect::<Vec<_>>()),
        }
    }

    /// Whether a state's value depends on its worst action too.
    pub fn minds_every_action(&self) -> bool {
        self.criterion.traits().hedges && self.parameter > 0.0
    }

    /// What a state is worth, from the Q of the action that is `meant` there and of the `worst`.
    pub fn state_value(&self, meant: f64, worst: f64) -> f64 {
        if self.minds_every_action() { hedged(meant, worst, self.parameter) } else { meant }
    }

    /// The Q of the action with the outcomes `taken`, and the value of a state that takes it and has the `others`.
    #[inline(always)]
    pub(super) fn step<'a, C: Backup>(
        &self,
        risk: &Risk<f64>,
        values: &[f64],
        taken: &'a [Outcome],
        others: impl Iterator<Item = &'a [Outcome]>,
    ) -> (f64, f64) {
        let worths = |outcomes| Worths { outcomes, values, gamma: self.gamma };
        let q = C::backup(&worths(taken), risk, &mut self.watch());
        if !C::TRAITS.hedges {
            return (q, q);
        }
        let mut worst = q;
        for other in others {
            worst = worst.at_most(C::backup(&worths(other), risk, &mut self.watch()));
        }
        (q, hedged(q, worst, self.parameter))
    }
}
