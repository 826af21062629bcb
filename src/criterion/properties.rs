//! What every backup has to satisfy, and `entropic` against high precision.

use proptest::collection::vec;
use proptest::prelude::*;

use super::entropic::Entropic;
use super::*;
use crate::num::Float;
use crate::testing::seeded;

type Gamble = Vec<(f64, f64)>;

struct Apply<T>(Vec<(T, T)>, f64);

impl<T: Float> WithBackup for Apply<T> {
    type Output = f64;
    fn with<C: Backup>(self) -> f64 {
        let precision = if size_of::<T>() == 8 { Precision::F64 } else { Precision::F32 };
        C::backup(&self.0, &Risk::new(self.1, 1.0, 0.0), &mut Watch::new((), precision)).to_f64()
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

fn any_gamble() -> impl Strategy<Value = Gamble> {
    vec((0.001..1.0, -20.0..20.0), 1..8).prop_map(|mut gamble: Gamble| {
        gamble.sort_by(|a, b| b.0.total_cmp(&a.0));
        let total: f64 = gamble.iter().map(|outcome| outcome.0).sum();
        gamble.into_iter().map(|(p, x)| (p / total, x)).collect()
    })
}

fn signed_power(exponents: std::ops::Range<f64>) -> impl Strategy<Value = f64> {
    (any::<bool>(), exponents).prop_map(|(averse, exponent)| 10f64.powf(exponent) * if averse { -1.0 } else { 1.0 })
}

/// `eeu` only where its formula has digits and range.
fn any_rule() -> impl Strategy<Value = (Criterion, f64)> {
    prop_oneof![
        Just((Criterion::Neutral, 0.0)),
        signed_power(-300.0..300.0).prop_map(|lambda| (Criterion::Entropic, lambda)),
        signed_power(-3.0..2.0).prop_map(|lambda| (Criterion::Entropic, lambda)),
        signed_power(-2.0..1.0).prop_map(|lambda| (Criterion::Eeu, lambda)),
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
            let step =
                Entropic::update(q, &Sure(y), &Risk::new(lambda, alpha, 0.0), &mut Watch::new((), Precision::F64));
            assert!((step - expected).abs() <= 8.0 * f64::EPSILON * expected.abs(), "{line}: stepped {step:e}");
        }
    }
}

#[test]
fn a_full_entropic_step_lands_on_its_target() {
    for (lambda, y) in [(-1e300, 3.0_f64), (1e300, -3.0), (1.0, -800.0), (1.0, -50.0), (-1.0, -800.0), (1e-300, 7.0)] {
        let q = Entropic::update(1.0, &Sure(y), &Risk::new(lambda, 1.0, 0.0), &mut Watch::new((), Precision::F64));
        assert!((q - y).abs() <= 1e-15 * y.abs(), "λ {lambda}: {q} for {y}");
    }
}

#[test]
fn the_truncated_utility_continues_in_a_rising_line_and_inverts() {
    use super::utility::Utility;
    for lambda in [-0.3, 0.3_f64] {
        let (risk, mut watch) = (Risk::<f64>::new(lambda, 1.0, 5.0), Watch::new((), Precision::F64));
        for x in [-25.0, -10.0, 0.5, 10.0, 14.0_f64] {
            let inside = x.clamp(-10.0, 10.0);
            let expected = lambda.signum() * (lambda * inside).exp() + 0.3 * (-3.0_f64).exp() * (x - inside);
            let utility = Truncated::of(x, &risk, &mut watch);
            assert!((lambda.signum() * utility - expected).abs() < 1e-13);
            assert!((Truncated::inverse(utility, &risk, &mut watch) - x).abs() < 1e-11);
        }
    }
}
