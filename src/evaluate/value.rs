//! The value of a stationary policy, exact up to rounding. Each component of its chain is solved after those that it
//! leads to.

use super::bellman::Bellman;
use super::chain::edges;
use super::component::{Component, Convergence};
use super::infinity::{INFINITE_LOSS, restore_infinity};
use super::{Chain, Objective};
use crate::criterion::{Backup, WithBackup};
use crate::model::{Mdp, Outcome};
use crate::progress::Progress;

/// The limit on the sweeps of one component, where the user sets none.
pub(crate) const MAX_SWEEPS: u64 = 1_000_000;

impl Objective {
    /// The value of each state under `policy`, or `None` if a component does not converge in `max_sweeps`.
    ///
    /// Only `states` and the states that they depend on are solved. With γ = 1, infinite values are left as their
    /// finite stand-ins, and undefined ones count as −∞.
    pub fn state_values(
        self,
        mdp: &Mdp,
        policy: &[u32],
        states: impl Iterator<Item = usize>,
        max_sweeps: u64,
        progress: &Progress,
    ) -> Option<Vec<f64>> {
        let mut chain = Chain::default();
        chain.build(mdp, policy, self.reads_all_actions(), states);
        (chain.solve(self, max_sweeps, progress) != Convergence::Failed).then_some(chain.values)
    }
}

impl Chain<'_> {
    /// The start value of the policy last followed, or `None` if it is undefined or was not found. With γ = 1 it can
    /// be infinite.
    pub fn value(&mut self, objective: Objective, progress: &Progress) -> Option<f64> {
        let (mdp, convergence) = (self.mdp(), self.solve(objective, MAX_SWEEPS, progress));
        if convergence == Convergence::Failed {
            return None;
        }
        // The first action is certain to be the policy's, so a start counts with its Q where that is not its value.
        let start_q = |state: usize| {
            let (_, pair) = self.reached[self.index_of[state] as usize];
            if self.has_all_actions {
                objective.q(&self.values, mdp.outcomes(pair as usize))
            } else {
                self.values[state]
            }
        };
        let value = objective.at_start(mdp, mdp.start_states().map(start_q));
        let value = if objective.gamma == 1.0 { restore_infinity(value) } else { value };
        (convergence == Convergence::Converged || value.is_finite()).then_some(value)
    }

    /// Sets the `values` of the states reached. Undefined ones are set to [`INFINITE_LOSS`].
    fn solve(&mut self, objective: Objective, max_sweeps: u64, progress: &Progress) -> Convergence {
        debug_assert_eq!(self.has_all_actions, objective.reads_all_actions(), "use `follow_for` with this objective");
        self.values.resize(self.mdp().states(), 0.0);
        self.index_of.resize(self.mdp().states(), 0);
        (0..).zip(&self.reached).for_each(|(index, &(state, _))| self.index_of[state as usize] = index);
        objective.dispatch(Solver { chain: self, objective, max_sweeps, progress })
    }
}

struct Solver<'a, 'b> {
    chain: &'a mut Chain<'b>,
    objective: Objective,
    max_sweeps: u64,
    progress: &'a Progress,
}

impl WithBackup for Solver<'_, '_> {
    type Output = Convergence;

    fn with<C: Backup>(self) -> Convergence {
        let Self { chain, objective, max_sweeps, progress } = self;
        let (mdp, bellman) = (chain.mdp(), Bellman::<C>::new(&objective));
        let Chain { reached, component_ends, values, index_of, has_all_actions, .. } = chain;
        let (mut component, mut convergence) = (Component::default(), Convergence::Converged);
        for (start, &end) in [0].into_iter().chain(component_ends.iter().copied()).zip(&*component_ends) {
            let members = &reached[start..end];
            // A single state with no loop needs only one backup.
            if let &[(state, pair)] = members
                && edges(mdp, state, pair, *has_all_actions).iter().all(|outcome| outcome.next != Some(state))
            {
                let (state, pair) = (state as usize, pair as usize);
                values[state] = accelerated!(f64, (), { bellman.state(mdp, values, state, pair).value });
                continue;
            }
            let to_local = |outcome: &Outcome| match outcome.next.map(|next| index_of[next as usize]) {
                Some(index) if index as usize >= start => Outcome { next: Some(index - start as u32), ..*outcome },
                Some(_) => Outcome { next: None, reward: outcome.target(values, objective.gamma), ..*outcome },
                None => *outcome,
            };
            component.load(members.iter().map(|&(state, pair)| {
                let pairs = [pair as usize].into_iter().chain(bellman.other_pairs(mdp, state as usize, pair as usize));
                pairs.map(|pair| mdp.outcomes(pair).iter().map(to_local))
            }));
            match component.solve(&bellman, max_sweeps, progress) {
                Convergence::Converged => {}
                Convergence::Undefined => {
                    component.values.fill(INFINITE_LOSS);
                    convergence = Convergence::Undefined;
                }
                Convergence::Failed => return Convergence::Failed,
            }
            members.iter().zip(&component.values).for_each(|(&(state, _), &value)| values[state as usize] = value);
        }
        convergence
    }
}
