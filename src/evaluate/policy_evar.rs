//! The `evar` of one policy: the peak over τ = −1/λ of its `erm` less a cost in proportion to τ. That is concave.

use rayon::prelude::*;

use super::over_time::Course;
use super::{Chain, Objective};
use crate::criterion::{Criterion, Entropic};
use crate::engine::whole_return::lambda_at;
use crate::model::{Mdp, Outcome};
use crate::policy::Policy;
use crate::progress::Progress;

/// The error allowed in an `erm`, as a part of the policy's own rewards or of 1, whichever is less.
pub(super) const TOLERANCE: f64 = 1e-6;
/// The states that a thread takes at a time.
const SHARE: usize = 2048;
/// Within ± this many octaves, both τ and λ are normal numbers.
const OCTAVES: f64 = 1021.0;

/// It goes by the *octave*, log₂ τ.
#[derive(Clone, Copy)]
pub(super) struct EvarSearch {
    level: f64,
    /// Of the |rewards| that the policy can get, but for 0. Those of other actions must not set the scale.
    pub smallest: f64,
    pub largest: f64,
}

/// The best octave so far, and the objective a `step` to its left, there, and a `step` to its right.
struct Bracket {
    centre: f64,
    step: f64,
    values: [f64; 3],
}

impl EvarSearch {
    pub fn new<'a>(level: f64, outcomes: impl Iterator<Item = &'a Outcome>) -> Self {
        let sizes = outcomes.map(|outcome| outcome.reward.abs()).filter(|&size| size > 0.0);
        let (smallest, largest) = sizes.fold((f64::MAX, 0.0), |(low, high), size| (size.min(low), size.max(high)));
        Self { level, smallest, largest }
    }

    fn lambda(self, octave: f64) -> f64 {
        -(-octave.clamp(-OCTAVES, OCTAVES)).exp2()
    }

    fn cost(self, octave: f64) -> f64 {
        self.level.ln() / self.lambda(octave)
    }

    /// Whether nothing to the left of `octave` can be noticeably higher than its `value`.
    fn is_worst_case(self, octave: f64, value: f64) -> bool {
        octave <= -OCTAVES || value.is_finite() && self.cost(octave) < 1e-10 * value.abs().max(self.smallest)
    }

    fn is_mean(self) -> bool {
        self.level == 1.0 || self.largest == 0.0
    }

    /// From the policy's `erm` at any λ ≤ 0. Also returns about the λ of the peak.
    pub fn peak(self, mut erm: impl FnMut(f64) -> Option<f64>) -> Option<(f64, f64)> {
        if self.is_mean() {
            return Some((erm(0.0)?, 0.0));
        }
        let (low, high) = ((self.smallest.log2() - 50.0).max(-OCTAVES), (self.largest.log2() + 50.0).min(OCTAVES));
        let centre = low.midpoint(high);
        let values = [f64::NEG_INFINITY, erm(self.lambda(centre))? - self.cost(centre), f64::NEG_INFINITY];
        self.close_in(Bracket { centre, step: high - centre, values }, erm)
    }

    fn close_in(self, bracket: Bracket, mut erm: impl FnMut(f64) -> Option<f64>) -> Option<(f64, f64)> {
        let Bracket { mut centre, mut step, mut values } = bracket;
        loop {
            let (left, right) = (values[1] - values[0], values[1] - values[2]);
            if step < 0.013 && 0.0 < left + right && left + right < 1e-4 * self.cost(centre) {
                // This close, the peak is that of the parabola through the three.
                return Some((
                    values[1] + (left - right) / (8.0 * (left + right)) * (left - right),
                    self.lambda(centre),
                ));
            } else if step < 1e-6 || self.is_worst_case(centre + step, values[1]) {
                return Some((values[1], self.lambda(centre)));
            }
            step /= 2.0;
            let mut at = |octave| Some(erm(self.lambda(octave))? - self.cost(octave));
            let five = [values[0], at(centre - step)?, values[1], at(centre + step)?, values[2]];
            // Of equals it takes the last: where all are −∞, the peak lies toward the neutral end.
            let best = (1..4).max_by(|&a, &b| five[a].total_cmp(&five[b]))?;
            (centre, values) = (centre + step * (best as f64 - 2.0), [five[best - 1], five[best], five[best + 1]]);
        }
    }
}

impl Objective {
    /// The `evar` over all time of a policy that does not depend on the step. `None` if it was interrupted.
    pub fn steady_evar(&self, mdp: &Mdp, policy: &Policy, progress: &Progress) -> Option<f64> {
        let brief = || Course::new(mdp, policy, *self, progress).brief_evar(self.parameter);
        (self.gamma < 1.0).then(brief).flatten().or_else(|| {
            let mut chain = Chain::default();
            chain.follow(mdp, &policy.actions, false);
            chain.evar(self.parameter, self.gamma, progress)
        })
    }
}

impl Chain<'_> {
    /// The same of the policy last followed, however long its episodes are.
    fn evar(&mut self, level: f64, gamma: f64, progress: &Progress) -> Option<f64> {
        let mdp = self.mdp();
        let objective = EvarSearch::new(level, self.steps.iter().flat_map(|&(_, pair)| mdp.outcomes(pair as usize)));
        let mut nested = |lambda| self.value(Objective::of(Criterion::Entropic, lambda, gamma), progress);
        if gamma == 1.0 {
            // The nested criterion is then that of the whole return. Where it does not settle, it is −∞.
            let erm = |lambda| nested(lambda).or((!progress.is_stopped()).then_some(f64::NEG_INFINITY));
            return Some(objective.peak(erm)?.0);
        }
        let mean = nested(0.0)?;
        if objective.is_mean() {
            return Some(mean);
        }
        // All in octaves. The peak's τ is at most `farthest`, so Hoeffding's lemma bounds what it loses to a neutral tail.
        let range = objective.largest.log2() + (2.0 / (1.0 - gamma)).log2();
        let (farthest, allowed) = (range - (-2.0 * level.ln()).log2() / 2.0, objective.smallest.min(1.0).log2());
        let mildest = (range + (farthest - allowed - (8.0 * TOLERANCE).log2()) / 2.0).max(farthest + 10.0).min(OCTAVES);
        let (mdp, means) = self.alone();
        let steps = Steps { mdp: &mdp, means: &means, gamma, mildest, progress };
        if gamma < 0.5 { Some(objective.peak(|lambda| steps.erm(lambda))?.0) } else { steps.climb(objective) }
    }
}

/// Backward induction on a model with one action in each state. Each step turns the `erm` at λγ into that at λ.
struct Steps<'a> {
    mdp: &'a Mdp,
    means: &'a [f64],
    gamma: f64,
    /// Past this octave, the steps are taken as neutral.
    mildest: f64,
    progress: &'a Progress,
}

impl Steps<'_> {
    /// The `erm` at each of `lambdas`, which grow by 1/γ from that of the `mildest`. It ends early if it is interrupted.
    fn through(&self, lambdas: impl Iterator<Item = f64>) -> impl Iterator<Item = f64> {
        let (mut values, mut fresh) = (self.means.to_vec(), self.means.to_vec());
        lambdas.take_while(|_| !self.progress.is_stopped()).map(move |lambda| {
            let objective = Objective::of(Criterion::Entropic, lambda, self.gamma);
            fresh.par_chunks_mut(SHARE).enumerate().for_each(|(share, fresh)| {
                accelerated!(f64, (), {
                    let risk = objective.risk();
                    for (state, value) in (share * SHARE..).zip(fresh) {
                        let taken = self.mdp.outcomes(state);
                        (_, *value) = objective.step::<Entropic>(&risk, &values, taken, std::iter::empty());
                    }
                })
            });
            std::mem::swap(&mut values, &mut fresh);
            objective.at_start(self.mdp, self.mdp.start_states().map(|state| values[state]))
        })
    }

    fn erm(&self, lambda: f64) -> Option<f64> {
        let steps = ((self.mildest + (-lambda).log2()) / -self.gamma.log2()).ceil() as u32;
        let lambdas = (0..=steps).rev().map(|step| lambda_at(lambda, self.gamma, step));
        self.through(lambdas).last().filter(|_| !self.progress.is_stopped())
    }

    /// One induction passes through every λ on the way, so it is followed until the objective has begun to fall.
    fn climb(&self, objective: EvarSearch) -> Option<f64> {
        let step = -self.gamma.log2();
        let octaves = (0u64..).map(|index| self.mildest - step * index as f64);
        // The latest, which has the least τ, comes first.
        let mut latest = [f64::NEG_INFINITY; 7];
        for (octave, erm) in octaves.clone().zip(self.through(octaves.map(|octave| objective.lambda(octave)))) {
            latest.rotate_right(1);
            latest[0] = erm - objective.cost(octave);
            let bracket = Bracket { centre: octave + 3.0 * step, step, values: [latest[2], latest[3], latest[4]] };
            if latest[2] < latest[3] {
                let smooth = peak_through(latest, 1e-6 * objective.cost(bracket.centre));
                return smooth.or_else(|| Some(objective.close_in(bracket, |lambda| self.erm(lambda))?.0));
            } else if objective.is_worst_case(octave, latest[0]) || !erm.is_finite() {
                return Some(latest.into_iter().fold(f64::NEG_INFINITY, f64::max));
            }
        }
        None
    }
}

/// The peak of the polynomial through evenly spaced `values`, of which the middle one is the highest. `None` if that
/// through the inner five is off by more than is `allowed`, as it is at a sharp bend.
fn peak_through(values: [f64; 7], allowed: f64) -> Option<f64> {
    let lagrange = |reach: i32, x: f64| -> f64 {
        let weight = |node: i32| -> f64 {
            let others = (-reach..=reach).filter(|&other| other != node);
            others.map(|other| (x - f64::from(other)) / f64::from(node - other)).product()
        };
        (-reach..=reach).map(|node| weight(node) * (values[(node + 3) as usize] - values[3])).sum()
    };
    let (mut low, mut high) = (-1.0, 1.0);
    while high - low > 1e-6 {
        let (left, right) = (low + (high - low) / 3.0, high - (high - low) / 3.0);
        (low, high) = if lagrange(3, left) < lagrange(3, right) { (left, high) } else { (low, right) };
    }
    let is_smooth = [-0.5, 0.5].into_iter().all(|x| (lagrange(3, x) - lagrange(2, x)).abs() <= allowed);
    is_smooth.then(|| values[3] + lagrange(3, low))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_started_mdp, mdp, seeded};

    fn evar(mdp: &Mdp, level: f64, gamma: f64) -> f64 {
        let mut chain = Chain::default();
        chain.follow(mdp, &vec![0; mdp.states()], false);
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
    fn it_scales_with_the_rewards_that_matter() {
        let with = |scale: f64, jackpot: f64, penalty: f64| {
            let taken = vec![(None, 0.89, scale), (None, 0.1, 0.0), (None, 0.01, jackpot)];
            mdp(&[vec![taken, vec![(None, 1.0, penalty)]]])
        };
        let over_time = |mdp: &Mdp, gamma| {
            let policy = Policy::stationary(vec![0]);
            Objective::of(Criterion::Evar, 0.5, gamma).over_time(mdp, &policy, 3, &Progress::default()).unwrap()
        };
        // At the peak, a jackpot of 1,000 already counts for as much as any other.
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
