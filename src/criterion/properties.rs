//! Tests the properties that every backup must have, and compares `entropic` with high-precision references.

use proptest::collection::vec;
use proptest::prelude::*;

use super::entropic::Entropic;
use super::*;
use crate::num::Float;
use crate::testing::{parameter, seeded};

type Gamble = Vec<(f64, f64)>;

struct Apply<T>(Vec<(T, T)>, f64);

impl<T: Float> WithBackup for Apply<T> {
    type Output = f64;
    fn with<C: Backup>(self) -> f64 {
        let precision = if size_of::<T>() == 8 { Precision::F64 } else { Precision::F32 };
        C::backup(&self.0, &Risk::new(self.1, 1.0, 0.0), &mut UtilityMonitor::new((), precision, Utility::LINEAR))
            .to_f64()
    }
}

fn backup_in<T: Float>(criterion: Criterion, lambda: f64, gamble: &Gamble) -> f64 {
    criterion
        .with_backup(Apply(gamble.iter().map(|&(p, x)| (T::from_f64(p), T::from_f64(x))).collect(), lambda))
        .unwrap()
}

fn backup(criterion: Criterion, lambda: f64, gamble: &Gamble) -> f64 {
    backup_in::<f64>(criterion, lambda, gamble)
}

fn normalised(mut gamble: Gamble) -> Gamble {
    gamble.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total: f64 = gamble.iter().map(|outcome| outcome.0).sum();
    gamble.into_iter().map(|(p, x)| (p / total, x)).collect()
}

fn any_gamble() -> impl Strategy<Value = Gamble> {
    vec((0.001..1.0, -20.0..20.0), 1..8).prop_map(normalised)
}

fn signed_power(exponents: std::ops::Range<f64>) -> impl Strategy<Value = f64> {
    (any::<bool>(), exponents).prop_map(|(averse, exponent)| 10f64.powf(exponent) * if averse { -1.0 } else { 1.0 })
}

const ROBUST: [Criterion; 4] =
    [Criterion::RobustL1, Criterion::RobustL2, Criterion::RobustKl, Criterion::RobustInterval];

fn any_reweighting() -> impl Strategy<Value = (Criterion, f64)> {
    with_parameters([&ROBUST[..], &[Criterion::Cvar, Criterion::Piecewise]].concat())
}

fn with_parameters(criteria: Vec<Criterion>) -> impl Strategy<Value = (Criterion, f64)> {
    (prop::sample::select(criteria), -1.0..1.0).prop_map(|(criterion, unit)| (criterion, parameter(criterion, unit)))
}

/// The point between `low` and `high` at which `rises` becomes true.
fn bisect(mut low: f64, mut high: f64, rises: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..120 {
        let middle = low.midpoint(high);
        (low, high) = if rises(middle) { (low, middle) } else { (middle, high) };
    }
    low
}

/// A reference backup, written from the definition with sorting and bisection.
fn reference_backup(criterion: Criterion, parameter: f64, gamble: &Gamble) -> f64 {
    let mut sorted = gamble.clone();
    sorted.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (p, x): (Vec<f64>, Vec<f64>) = sorted.into_iter().unzip();
    let outcomes = || p.iter().zip(&x);
    // Gives each outcome its least weight, and hands out the mass that is left to the worst outcomes first.
    let fill = |least: &dyn Fn(f64) -> f64, most: &dyn Fn(usize) -> f64, mut left: f64| -> Vec<f64> {
        let share = |(i, &p): (usize, &f64)| {
            let added = left.min(most(i) - least(p));
            left -= added;
            least(p) + added
        };
        p.iter().enumerate().map(share).collect()
    };
    let furthest = |weights: &dyn Fn(f64) -> Vec<f64>, distance: &dyn Fn(f64, f64) -> f64, radius: f64| {
        let is_outside =
            |log: f64| weights(log.exp()).iter().zip(&p).map(|(&w, &p)| distance(w, p)).sum::<f64>() > radius;
        weights(bisect(-60.0, 40.0, is_outside).exp())
    };
    let weights = match criterion {
        Criterion::Piecewise => {
            let surplus = |m: f64| outcomes().map(|(p, x)| p * (x - m + parameter * (x - m).abs())).sum::<f64>();
            return bisect(-100.0, 100.0, |m| surplus(m) < 0.0);
        }
        Criterion::Cvar => fill(&|_| 0.0, &|i| p[i] / parameter, 1.0),
        Criterion::RobustL1 => fill(&|_| 0.0, &|i| p[i] + if i == 0 { parameter / 2.0 } else { 0.0 }, 1.0),
        Criterion::RobustInterval => {
            fill(&|p| (p - parameter).max(0.0), &|i| p[i] + parameter, p.iter().map(|p| p.min(parameter)).sum())
        }
        Criterion::RobustL2 => {
            let projected = |tilt: f64| {
                let lifted = |lift: f64| {
                    outcomes().map(|(p, own)| (p + lift - tilt * (own - x[0])).max(0.0)).collect::<Vec<_>>()
                };
                lifted(bisect(0.0, 1.0, |lift| lifted(lift).iter().sum::<f64>() > 1.0))
            };
            furthest(&projected, &|w, p| (w - p).powi(2), parameter.powi(2))
        }
        Criterion::RobustKl => {
            let tilted = |theta: f64| {
                let weights: Vec<_> = outcomes().map(|(p, own)| p * (theta * (x[0] - own)).exp()).collect();
                weights.iter().map(|w| w / weights.iter().sum::<f64>()).collect()
            };
            furthest(
                &tilted,
                &|w, p| if w > 0.0 { w * ((w - p) / p).ln_1p().max(-700.0) - (w - p) } else { p },
                parameter,
            )
        }
        other => unreachable!("{other} is no reweighting"),
    };
    weights.iter().zip(&x).map(|(w, x)| w * x).sum()
}

/// A gamble with ties, near ties and rare outcomes.
fn any_awkward_gamble() -> impl Strategy<Value = Gamble> {
    let worth =
        prop_oneof![-20.0..20.0, (-3..3).prop_map(f64::from), (-12.0..0.0).prop_map(|power| 10f64.powf(power) - 20.0)];
    let weight = prop_oneof![3 => 0.01..1.0, 1 => (-12.0..0.0).prop_map(|power| 10f64.powf(power))];
    vec((weight, worth), 1..30).prop_map(normalised)
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_reweighting_is_its_definition((criterion, parameter) in any_reweighting(), gamble in any_awkward_gamble()) {
        let (value, expected) = (backup(criterion, parameter, &gamble), reference_backup(criterion, parameter, &gamble));
        prop_assert!((value - expected).abs() < 1e-11, "{value} for {expected}");
    }

    #[test]
    fn f32_keeps_within_its_stated_rounding((criterion, parameter) in any_other(), gamble in any_awkward_gamble(), scale in -25..25) {
        struct Bound(f64, f64);
        impl WithBackup for Bound {
            type Output = f64;
            fn with<C: Backup>(self) -> f64 {
                C::rounding(self.0, f32::ROUNDING, self.1, Precision::F32).per_span
            }
        }
        let gamble: Gamble = gamble.iter().map(|&(p, x)| (p, f64::from((x * 10f64.powi(scale)) as f32))).collect();
        let ((low, high), per_span) = (extremes(&gamble), criterion.with_backup(Bound(gamble.len() as f64, parameter)).unwrap());
        let error = (backup_in::<f32>(criterion, parameter, &gamble) - backup(criterion, parameter, &gamble)).abs();
        prop_assert!(error <= per_span * (high - low) + f32::ROUNDING * high.max(-low) + 1e-37);
    }

    #[test]
    fn the_ends_of_a_parameter_are_neutral_and_the_worst_case(gamble in any_awkward_gamble(), huge in 2.0..300.0) {
        let (mean, worst) = (backup(Criterion::Neutral, 0.0, &gamble), extremes(&gamble).0);
        let ends = ROBUST.map(|criterion| (criterion, 0.0, 10f64.powf(huge)));
        for (criterion, neutral, extreme) in ends.into_iter().chain([(Criterion::Cvar, 1.0, 10f64.powf(-huge - 14.0))]) {
            prop_assert_eq!(backup(criterion, neutral, &gamble), mean);
            prop_assert!((backup(criterion, extreme, &gamble) - worst).abs() < 1e-14, "{criterion:?}");
            prop_assert!((backup(criterion, neutral + 10f64.powf(-huge - 28.0), &gamble) - mean).abs() < SLACK, "{criterion:?}");
        }
        prop_assert_eq!(backup(Criterion::WorstCase, 0.0, &gamble), worst);
    }

    /// If the radius is the relative entropy of the weights tilted by λ, then robust-kl = entropic + radius/λ. No other
    /// λ gives more.
    #[test]
    fn robust_kl_is_dual_to_entropic(gamble in any_gamble(), lambda in -2.0..-0.01_f64, other in -9.0..-0.01_f64) {
        let entropic = backup(Criterion::Entropic, lambda, &gamble);
        let radius: f64 = gamble.iter().map(|(p, x)| p * (lambda * (x - entropic)).exp() * lambda * (x - entropic)).sum();
        let robust = backup(Criterion::RobustKl, radius.max(0.0), &gamble);
        prop_assert!((robust - (entropic + radius / lambda)).abs() < 1e-9);
        prop_assert!(backup(Criterion::Entropic, other, &gamble) + radius / other <= robust + 1e-9);
    }
}

#[test]
fn the_manual_defines_every_criterion() {
    for name in <Criterion as strum::VariantNames>::VARIANTS {
        let is_defined = |line: &str| line.split('|').nth(1).is_some_and(|cell| cell.contains(&format!("`{name}`")));
        assert!(include_str!("../../docs/methods.md").lines().any(is_defined), "docs/methods.md lacks {name}");
    }
}

#[test]
fn robust_kl_finds_the_rarest_disaster() {
    // To weigh an outcome of probability p by w takes a radius of w·log(w/p) + (1 − w)·log(1 − w).
    for (p, w) in [(1e-300, 0.5), (1e-300, 1e-3), (1e-100, 0.999), (1e-20, 1e-9_f64)] {
        let radius = w * (w / p).ln() + (1.0 - w) * (-w).ln_1p();
        assert!((backup(Criterion::RobustKl, radius, &vec![(1.0, 0.0), (p, -1.0)]) + w).abs() < 1e-14, "{p} {w}");
    }
}

/// Every backup but the exponential ones, whose λ needs ranges of its own.
fn any_other() -> impl Strategy<Value = (Criterion, f64)> {
    let is_other = |own: &Criterion| own.has_backup() && ![Criterion::Entropic, Criterion::Eeu].contains(own);
    with_parameters(Criterion::nested().filter(is_other).collect())
}

/// Any backup with a parameter. The λ of `eeu` is kept where its formula neither overflows nor cancels.
fn any_rule() -> impl Strategy<Value = (Criterion, f64)> {
    prop_oneof![
        Just((Criterion::Neutral, 0.0)),
        signed_power(-300.0..300.0).prop_map(|lambda| (Criterion::Entropic, lambda)),
        signed_power(-3.0..2.0).prop_map(|lambda| (Criterion::Entropic, lambda)),
        signed_power(-2.0..1.0).prop_map(|lambda| (Criterion::Eeu, lambda)),
        any_other(),
        any_other(),
    ]
}

fn extremes(gamble: &Gamble) -> (f64, f64) {
    gamble.iter().fold((f64::MAX, f64::MIN), |(low, high), &(_, x)| (low.min(x), high.max(x)))
}

const SLACK: f64 = 1e-12;

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn a_backup_is_monotone((criterion, lambda) in any_rule(), gamble in any_gamble(), which in 0..8usize, rise in 0.0..5.0) {
        let mut better = gamble.clone();
        better[which % gamble.len()].1 += rise;
        prop_assert!(backup(criterion, lambda, &better) >= backup(criterion, lambda, &gamble) - SLACK);
    }

    #[test]
    fn a_backup_shifts_with_its_input((criterion, lambda) in any_rule(), gamble in any_gamble(), shift in -20.0..20.0_f64) {
        let shifted = gamble.iter().map(|&(p, x)| (p, x + shift)).collect();
        prop_assert!((backup(criterion, lambda, &shifted) - backup(criterion, lambda, &gamble) - shift).abs() < SLACK);
    }

    #[test]
    fn a_backup_lies_between_min_and_max((criterion, lambda) in any_rule(), gamble in any_gamble()) {
        let (low, high) = extremes(&gamble);
        prop_assert!((low - SLACK..=high + SLACK).contains(&backup(criterion, lambda, &gamble)));
    }

    #[test]
    fn entropic_rises_with_lambda(a in signed_power(-20.0..5.0), b in signed_power(-20.0..5.0), gamble in any_gamble()) {
        let value = |lambda| backup(Criterion::Entropic, lambda, &gamble);
        prop_assert!(value(a.max(b)) >= value(a.min(b)) - SLACK);
    }

    #[test]
    fn entropic_tends_to_the_mean_the_min_and_the_max(gamble in any_gamble(), exponent in 16.0..300.0) {
        let (mean, (low, high)) = (gamble.iter().map(|(p, x)| p * x).sum(), extremes(&gamble));
        let large = 10f64.powf(exponent);
        for (lambda, limit) in [(1.0 / large, mean), (-1.0 / large, mean), (-large, low), (large, high)] {
            prop_assert!((backup(Criterion::Entropic, lambda, &gamble) - limit).abs() < SLACK);
            prop_assert!((backup_in::<f32>(Criterion::Entropic, lambda, &gamble) - limit).abs() < 2e-5);
        }
    }

    #[test]
    fn entropic_is_eeu_where_eeu_works(lambda in signed_power(-2.0..1.0), gamble in any_gamble()) {
        let textbook = gamble.iter().map(|(p, x)| p * (lambda * x).exp()).sum::<f64>().ln() / lambda;
        prop_assert!((backup(Criterion::Entropic, lambda, &gamble) - textbook).abs() < SLACK);
        prop_assert!((backup(Criterion::Eeu, lambda, &gamble) - textbook).abs() < SLACK);
    }
}

#[test]
fn entropic_matches_mpmath_at_every_scale() {
    for line in include_str!("../../tests/reference/entropic.csv").lines().skip(1) {
        let number = |text: &str| text.parse::<f64>().unwrap();
        let cells: Vec<_> = line.split(',').collect();
        let outcomes = cells[1].split(' ').map(|outcome| outcome.split_once(':').unwrap());
        let gamble: Gamble = outcomes.map(|(p, x)| (number(p), number(x))).collect();
        let (lambda, expected, (low, high)) = (number(cells[0]), number(cells[2]), extremes(&gamble));
        let error = (backup(Criterion::Entropic, lambda, &gamble) - expected).abs();
        assert!(error <= 4.0 * f64::EPSILON * high.max(-low), "{line}: off by {error:e}");

        // From q = 0 the result is the step itself, which has to keep its own digits however small it is.
        if let [(_, q @ 0.0), (alpha @ 1e-6.., y)] = gamble[..] {
            let step = Entropic::update(
                q,
                &Certain(y),
                &Risk::new(lambda, alpha, 0.0),
                &mut UtilityMonitor::new((), Precision::F64, Utility::LINEAR),
            );
            assert!((step - expected).abs() <= 8.0 * f64::EPSILON * expected.abs(), "{line}: stepped {step:e}");
        }
    }
}

#[test]
fn a_full_entropic_step_lands_on_its_target() {
    for (lambda, y) in [(-1e300, 3.0_f64), (1e300, -3.0), (1.0, -800.0), (1.0, -50.0), (-1.0, -800.0), (1e-300, 7.0)] {
        let q = Entropic::update(
            1.0,
            &Certain(y),
            &Risk::new(lambda, 1.0, 0.0),
            &mut UtilityMonitor::new((), Precision::F64, Utility::LINEAR),
        );
        assert!((q - y).abs() <= 1e-15 * y.abs(), "λ {lambda}: {q} for {y}");
    }
}

#[test]
fn the_truncated_utility_continues_in_a_rising_line_and_inverts() {
    use super::utility::ExponentialUtility;
    for lambda in [-0.3, 0.3_f64] {
        let (risk, mut monitor) =
            (Risk::<f64>::new(lambda, 1.0, 5.0), UtilityMonitor::new((), Precision::F64, Utility::LINEAR));
        for x in [-25.0, -10.0, 0.5, 10.0, 14.0_f64] {
            let inside = x.clamp(-10.0, 10.0);
            let expected = lambda.signum() * (lambda * inside).exp() + 0.3 * (-3.0_f64).exp() * (x - inside);
            let utility = Truncated::of(x, &risk, &mut monitor);
            assert!((lambda.signum() * utility - expected).abs() < 1e-13);
            assert!((Truncated::inverse(utility, &risk, &mut monitor) - x).abs() < 1e-11);
        }
    }
}
