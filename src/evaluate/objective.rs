//! The objective of a run: the criterion that its policy is evaluated by, with its parameter and the discount.

use super::bellman::Bellman;
use crate::criterion::{Backup, Criterion, Outcomes, Utility, WithBackup};
use crate::model::{Mdp, Outcome};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Objective {
    pub criterion: Criterion,
    pub utility: Utility,
    pub parameter: f64,
    pub gamma: f64,
}

impl Objective {
    pub fn of(criterion: Criterion, parameter: f64, gamma: f64) -> Self {
        Self { criterion, utility: Utility::LINEAR, parameter, gamma }
    }

    /// Calls `visitor` with the type of the criterion, so that its loops are compiled for that criterion.
    pub(super) fn dispatch<V: WithBackup>(&self, visitor: V) -> V::Output {
        self.criterion.with_backup(visitor).expect("an objective has a backup")
    }

    /// The certainty equivalent of one gamble.
    pub fn backup(&self, gamble: &impl Outcomes<f64>) -> f64 {
        struct OneBackup<'a, O>(&'a Objective, &'a O);
        impl<O: Outcomes<f64>> WithBackup for OneBackup<'_, O> {
            type Output = f64;
            fn with<C: Backup>(self) -> f64 {
                accelerated!(f64, (), { Bellman::<C>::new(self.0).gamble(self.1) })
            }
        }
        self.dispatch(OneBackup(self, gamble))
    }

    /// The value of the start distribution, from the `values` of [`Mdp::start_states`] in their order.
    pub fn at_start(&self, mdp: &Mdp, mut values: impl Iterator<Item = f64>) -> f64 {
        let mut value = |start: &Outcome| start.next.and_then(|_| values.next()).unwrap_or(0.0);
        match &mdp.starts[..] {
            [only] => value(only),
            starts => self.backup(&starts.iter().map(|start| (start.probability, value(start))).collect::<Vec<_>>()),
        }
    }
}
