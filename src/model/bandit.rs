//! The two-armed bandit of Delétang et al. (2021).

use super::{Footprint, MdpBuilder, Outcome};

/// Arm 0 pays `r0`. Arm 1 pays `r1` plus a centred binomial(`spread`, ½).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bandit {
    pub r0: f64,
    pub r1: f64,
    pub spread: u32,
}

impl Bandit {
    /// Past this, the chance of the extreme rewards is too small for an `f64`.
    pub const MAX_SPREAD: u64 = 1000;

    pub fn describe(&self) -> MdpBuilder {
        let pays = |reward, probability| Outcome { next: None, probability, reward };
        let spread = f64::from(self.spread);
        // Pascal's triangle only adds and halves, which keeps the probabilities symmetric and within a few ulps.
        let mut chances = vec![1.0];
        for _ in 0..self.spread {
            chances.push(0.0);
            chances.iter_mut().fold(0.0, |left, chance| std::mem::replace(chance, (left + *chance) / 2.0));
        }
        let mut mdp = MdpBuilder::new(0);
        mdp.action([pays(self.r0, 1.0)]);
        mdp.action((0..).zip(chances).map(|(k, chance)| pays(self.r1 + (f64::from(k) - spread / 2.0), chance)));
        mdp.end_state();
        mdp
    }

    pub fn footprint(&self) -> Footprint {
        let (outcomes, smallest_probability) = (u64::from(self.spread) + 2, 0.5_f64.powi(self.spread as i32));
        Footprint { states: 1, actions: 2, pairs: 2, outcomes, smallest_probability, grid: None, episode_steps: 1.0 }
    }
}
