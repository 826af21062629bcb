//! A policy at work in a user's own loop.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Cursor, Policy};
use crate::error::{Error, Result, refuse};
use crate::model::Mdp;

/// Follows a policy of any kind through episodes. It counts the steps, and keeps the return so far.
///
/// ```
/// use risksweep::{Criterion, Env, Sweep};
///
/// let results = Sweep::on(Env::Bandit).r1(0.5).criterion(Criterion::StaticCvar).level([0.1, 1.0]).run()?;
/// let arms = results.groups().iter().map(|group| {
///     let mut agent = group.agent(&group.rows[0]).unwrap();
///     agent.reset();
///     let arm = agent.act("0")?;
///     agent.observe(0.0)?;
///     Ok(arm)
/// });
/// assert_eq!(arms.collect::<risksweep::Result<Vec<_>>>()?, ["0", "1"]);
/// # Ok::<(), risksweep::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Agent {
    mdp: Arc<Mdp>,
    policy: Arc<Policy>,
    gamma: f64,
    cursor: Cursor,
    step: u32,
    /// The discount of the next reward, and the sum of the discounted rewards so far.
    discount: f64,
    earned: f64,
    random: Xoshiro256PlusPlus,
}

impl Agent {
    pub(crate) fn new(mdp: Arc<Mdp>, policy: Policy, gamma: f64) -> Self {
        let (cursor, random) = (Cursor::new(&policy), Xoshiro256PlusPlus::seed_from_u64(0));
        Self { mdp, policy: policy.into(), gamma, cursor, step: 0, discount: 1.0, earned: 0.0, random }
    }

    /// Sets the seed of its draws, which is otherwise 0. Only a random policy makes any.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { random: Xoshiro256PlusPlus::seed_from_u64(seed), ..self }
    }

    /// Begins a new episode. Its draws go on from where they were.
    pub fn reset(&mut self) {
        if self.step > 0 && !self.policy.changes.is_empty() {
            self.cursor = Cursor::new(&self.policy);
        }
        (self.step, self.discount, self.earned) = (0, 1.0, 0.0);
    }

    /// The action to take in `state`. Both go by the model's own names or numbers.
    pub fn act(&mut self, state: &str) -> Result<String> {
        let index = self.mdp.state_named(state).ok_or_else(|| Error::Input(format!("there is no state '{state}'")))?;
        let (choice, mut left) = (self.cursor.at(&self.policy, self.step)[index], self.random.random::<f64>());
        let mut drawn = None;
        for (action, chance) in self.policy.chances_of(choice, self.earned) {
            (drawn, left) = (Some(action), left - chance);
            if left < 0.0 {
                break;
            }
        }
        match drawn {
            Some(action) => Ok(self.mdp.action_name(index, action).map_or_else(|| action.to_string(), String::from)),
            None if self.mdp.pairs(index).is_empty() => refuse!("state {state} has no actions, so the episode is over"),
            None => refuse!("the policy has no action in state {state}, which it does not reach from its start"),
        }
    }

    /// Takes in the `reward` of the last action, and moves on to the next step.
    pub fn observe(&mut self, reward: f64) -> Result<()> {
        if !reward.is_finite() {
            refuse!("the reward {reward} is not a finite number");
        }
        self.earned += self.discount * reward;
        (self.step, self.discount) = (self.step.saturating_add(1), self.discount * self.gamma);
        Ok(())
    }
}
