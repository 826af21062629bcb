//! The entropic value at risk (EVaR) of a policy: the largest erm(λ) − log(level)/λ over λ < 0.
//!
//! This file gives the search the cheapest source of `erm` that suits the policy and the discount.

mod search;

pub(super) use search::EvarSearch;
use search::{MAX_OCTAVE, lambda_of};

use super::bellman::Bellman;
use super::induction::{Induction, TOLERANCE};
use super::rewards::RewardScale;
use super::{Chain, Depth, Objective, lambda_at};
use crate::criterion::{Criterion, Entropic};
use crate::model::Mdp;
use crate::parallel;
use crate::policy::Policy;
use crate::progress::Progress;

/// The number of states that a thread takes at a time.
const CHUNK: usize = 2048;
/// About the number of backward passes that one search takes.
const PASSES_PER_SEARCH: u32 = 40;

impl Objective {
    /// The `evar` of a stationary policy with no horizon, or `None` if it was interrupted.
    pub fn stationary_evar(&self, mdp: &Mdp, policy: &Policy, progress: &Progress) -> Option<f64> {
        // Where episodes are short, a whole search at a small depth is cheaper than one scan of the full depth.
        let by_shallow_search = || {
            let induction = Induction::new(mdp, policy, *self, progress);
            let search = EvarSearch { level: self.parameter, rewards: induction.rewards };
            let limit = Depth(induction.full_depth(f64::MIN).0 / PASSES_PER_SEARCH);
            induction.at_trial_depths(limit, |erm| search.maximise(erm))
        };
        (self.gamma < 1.0).then(by_shallow_search).flatten().or_else(|| {
            let mut chain = Chain::default();
            chain.follow(mdp, &policy.actions);
            chain.evar(self.parameter, self.gamma, progress)
        })
    }
}

impl Chain<'_> {
    /// The `evar` of the policy last followed, however long its episodes are.
    fn evar(&mut self, level: f64, gamma: f64, progress: &Progress) -> Option<f64> {
        let rewards = RewardScale::of(self.mdp(), self.reached.iter().map(|&(_, pair)| pair as usize));
        let search = EvarSearch { level, rewards };
        let mut entropic = |lambda| self.value(Objective::of(Criterion::Entropic, lambda, gamma), progress);
        if gamma == 1.0 {
            // With no discount, `erm` equals the nested `entropic`. Where that does not converge, it is −∞.
            let erm = |lambda| entropic(lambda).or((!progress.is_stopped()).then_some(f64::NEG_INFINITY));
            return Some(search.maximise(erm)?.0);
        }
        let mean = entropic(0.0)?;
        if search.is_mean() {
            return Some(mean);
        }
        // These are all base-2 logarithms. The peak's τ is at most `highest_peak`, so Hoeffding's lemma bounds what the
        // peak loses to a neutral tail.
        let range = rewards.largest.log2() + (2.0 / (1.0 - gamma)).log2();
        let (highest_peak, scale) = (range - (-2.0 * level.ln()).log2() / 2.0, rewards.smallest.min(1.0).log2());
        let by_hoeffding = range + (highest_peak - scale - (8.0 * TOLERANCE).log2()) / 2.0;
        let tail_octave = by_hoeffding.max(highest_peak + 10.0).min(MAX_OCTAVE);
        let (mdp, means) = self.to_model();
        let induction = StationaryInduction { mdp, means, gamma, tail_octave, progress };
        if gamma < 0.5 {
            return Some(search.maximise(|lambda| induction.erm(lambda))?.0);
        }
        // A single backward pass goes through every λ on its way, in steps that are fine enough to interpolate.
        let step = -gamma.log2();
        let octaves = (0u64..).map(|index| tail_octave - step * index as f64);
        let scan = octaves.clone().zip(induction.scan(octaves.map(lambda_of)));
        search.maximise_along(scan, step, |lambda| induction.erm(lambda))
    }
}

/// Backward induction on a model with one action in each state. Each step turns the `erm` at λγ into the `erm` at λ.
struct StationaryInduction<'a> {
    mdp: Mdp,
    /// The mean return from each state, which is the value of the neutral tail.
    means: Vec<f64>,
    gamma: f64,
    /// The octave of τ above which steps count as neutral.
    tail_octave: f64,
    progress: &'a Progress,
}

impl StationaryInduction<'_> {
    /// The `erm` at each of `lambdas`, which begin at the tail and grow by 1/γ. It ends early if it is interrupted.
    fn scan(&self, lambdas: impl Iterator<Item = f64>) -> impl Iterator<Item = f64> {
        let (mdp, mut values, mut earlier) = (&self.mdp, self.means.clone(), self.means.clone());
        lambdas.take_while(|_| !self.progress.is_stopped()).map(move |lambda| {
            let objective = Objective::of(Criterion::Entropic, lambda, self.gamma);
            parallel::map(earlier.chunks_mut(CHUNK).enumerate(), |(chunk, earlier)| {
                accelerated!(f64, (), {
                    let bellman = Bellman::<Entropic>::new(&objective);
                    for (state, value) in (chunk * CHUNK..).zip(earlier) {
                        *value = bellman.state(mdp, &values, state, state).value;
                    }
                })
            });
            std::mem::swap(&mut values, &mut earlier);
            objective.at_start(mdp, mdp.start_states().map(|state| values[state]))
        })
    }

    fn erm(&self, lambda: f64) -> Option<f64> {
        let steps = ((self.tail_octave + (-lambda).log2()) / -self.gamma.log2()).ceil() as u32;
        let lambdas = (0..=steps).rev().map(|step| lambda_at(lambda, self.gamma, step));
        self.scan(lambdas).last().filter(|_| !self.progress.is_stopped())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_started_mdp, mdp, seeded};

    fn evar(mdp: &Mdp, level: f64, gamma: f64) -> f64 {
        let mut chain = Chain::default();
        chain.follow(mdp, &vec![0; mdp.states()]);
        chain.evar(level, gamma, &Progress::default()).unwrap()
    }

    #[test]
    fn a_sharp_bend_and_a_smooth_peak_match_a_scan_of_the_closed_form() {
        for (rare, level, gamma) in [(1e-100, 1e-20, 0.6), (1e-100, 0.5, 0.9), (0.1, 0.3, 0.9), (0.1, 0.05, 0.99)] {
            let gamble = mdp(&[vec![vec![(None, 1.0 - rare, 0.0), (None, rare, -1.0)]]]);
            let objective =
                |beta: f64| -((1.0 - rare) * (-beta).exp() + rare).ln() / beta - 1.0 + f64::ln(level) / beta;
            let scanned = (0..400_000).map(|i| objective((f64::from(i) / 20_000.0 - 5.0).exp())).fold(-1.0, f64::max);
            assert!((evar(&gamble, level, gamma) - scanned).abs() < 1e-7, "{rare} {level} {gamma}: {scanned}");
        }
    }

    #[test]
    fn evar_scales_with_the_rewards_that_the_policy_collects() {
        let with = |scale: f64, jackpot: f64, penalty: f64| {
            let taken = vec![(None, 0.89, scale), (None, 0.1, 0.0), (None, 0.01, jackpot)];
            mdp(&[vec![taken, vec![(None, 1.0, penalty)]]])
        };
        let over_time = |mdp: &Mdp, gamma| {
            let policy = Policy::stationary(vec![0]);
            Objective::of(Criterion::Evar, 0.5, gamma).over_time(mdp, &policy, 3, &Progress::default()).unwrap()
        };
        // At the peak, a jackpot of 1,000 already counts for as much as any larger one.
        let expected = evar(&with(1.0, 1e3, 0.0), 0.5, 0.9);
        for (scale, jackpot, penalty) in
            [(1.0, 1e3, -1e12), (1.0, 1e12, 0.0), (1e-300, 1e-297, 0.0), (1e100, 1e103, 1.0)]
        {
            let mdp = with(scale, jackpot, penalty);
            for found in
                [0.0, 0.3, 0.9, 1.0].into_iter().flat_map(|gamma| [evar(&mdp, 0.5, gamma), over_time(&mdp, gamma)])
            {
                assert!(
                    (found / scale - expected).abs() < 1e-6,
                    "{scale:e} {jackpot:e} {penalty:e}: {found:e} for {expected}"
                );
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn one_induction_finds_what_a_search_over_many_does(
            mdp in any_started_mdp(),
            level in 0.001..1.0,
            gamma in 0.0..0.97,
        ) {
            let policy = Policy::stationary(vec![0; mdp.states()]);
            let searched = Objective::of(Criterion::Evar, level, gamma).over_time(&mdp, &policy, 0, &Progress::default());
            prop_assert!((evar(&mdp, level, gamma) - searched.unwrap()).abs() < 4.0 * TOLERANCE);
        }
    }
}
