//! Finds a unit of which every return is a whole multiple. A grid with that spacing is exact.

use crate::model::Mdp;

/// A reward counts as a multiple if it is one to this part of itself.
const ROUNDING: f64 = 1e-13;
/// A unit that is more than so many times smaller than the first reward is of no use.
const MOST_PARTS: f64 = 1e9;
/// With a discount and no horizon, there can only be a unit if all episodes end. It is looked for over so many steps.
const MOST_STEPS: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lattice {
    pub unit: f64,
    /// The steps after which no reward counts, or 0 if that is not known.
    pub horizon: u32,
}

/// The greatest common divisor of the amounts so far: the `first` of them, in so many `parts`.
struct Divisor {
    first: f64,
    parts: f64,
}

impl Divisor {
    /// Returns `None` once the divisor is too small.
    fn add(&mut self, amount: f64) -> Option<()> {
        self.first = if self.first == 0.0 { amount.abs() } else { self.first };
        let ratio = if amount == 0.0 { 0.0 } else { amount.abs() / self.first * self.parts };
        // The denominators of its continued fraction, until one makes it whole.
        let (mut denominators, mut rest) = ((0.0, 1.0), ratio.fract());
        loop {
            let multiple = ratio * denominators.1;
            if (multiple - multiple.round()).abs() <= ROUNDING * multiple {
                self.parts *= denominators.1;
                return Some(());
            }
            denominators = (denominators.1, rest.recip().floor() * denominators.1 + denominators.0);
            rest = rest.recip().fract();
            (self.parts * denominators.1 <= MOST_PARTS).then_some(())?;
        }
    }

    fn lattice(&self, horizon: u32) -> Option<Lattice> {
        Some(Lattice { unit: if self.first == 0.0 { 1.0 } else { self.first / self.parts }, horizon })
    }
}

impl Lattice {
    /// A `horizon` of 0 means none.
    pub fn of(mdp: &Mdp, gamma: f64, horizon: u32) -> Option<Self> {
        let mut divisor = Divisor { first: 0.0, parts: 1.0 };
        let (mut states, mut seen): (Vec<_>, _) = (mdp.start_states().collect(), vec![u32::MAX; mdp.states()]);
        let mut discount = 1.0;
        for step in 0..if horizon > 0 || gamma == 1.0 { horizon.wrapping_sub(1) } else { MOST_STEPS }.saturating_add(1)
        {
            if states.is_empty() || discount == 0.0 {
                return divisor.lattice(if gamma < 1.0 && horizon == 0 { step } else { horizon });
            }
            // With no discount, a state pays the same at every step, and has to be seen only once.
            let stamp = if gamma == 1.0 { 0 } else { step };
            let mut following = Vec::new();
            for outcome in states.iter().flat_map(|&state| mdp.all_outcomes(state)) {
                divisor.add(discount * outcome.reward)?;
                let next = outcome.next.map(|next| next as usize);
                following.extend(next.filter(|&next| std::mem::replace(&mut seen[next], stamp) != stamp));
            }
            (states, discount) = (following, discount * gamma);
        }
        divisor.lattice(horizon).filter(|_| horizon > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mdp;

    #[test]
    fn the_unit_follows_the_rewards_the_discount_and_the_length_of_episodes() {
        let coin = |next, low, high| vec![vec![(next, 0.5, low), (next, 0.5, high)]];
        let unit = |mdp: &Mdp, gamma, horizon| Lattice::of(mdp, gamma, horizon).map(|own| (own.unit, own.horizon));
        let (endless, two_steps) =
            (mdp(&[coin(Some(0), -1.5, 6.0)]), mdp(&[coin(Some(1), 4.0, 6.0), coin(None, 0.0, 2.0)]));
        assert_eq!(unit(&endless, 1.0, 0), Some((1.5, 0)));
        assert_eq!(unit(&endless, 0.5, 3), Some((0.375, 3)));
        assert_eq!(unit(&endless, 0.5, 0), None);
        assert_eq!(unit(&two_steps, 0.75, 0), Some((0.5, 2)));
        assert_eq!(
            unit(&mdp(&[coin(None, 0.1 + 0.2, 4.509999999999997)]), 1.0, 0).map(|own| (own.0 * 1e6).round()),
            Some(1e4)
        );
    }
}
