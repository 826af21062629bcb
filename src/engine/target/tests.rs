//! Against a recursion over every history, which needs no grid.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::algo::Algo;
use crate::engine::PlannerSettings;
use crate::evaluate::cvar;
use crate::model::{Mdp, Outcome};
use crate::num::Precision;
use crate::testing::{RUN, every_return, job, mdp, seeded, solve_in_rounds};

/// Three states with two actions of two outcomes. With `is_whole`, the rewards are whole numbers.
fn small_mdp(is_whole: bool) -> impl Strategy<Value = Arc<Mdp>> {
    let reward = (-5.0..3.0).prop_map(move |reward: f64| if is_whole { reward.round() } else { reward });
    let outcome = (proptest::option::weighted(0.85, 0..3u32), 0.05..1.0, reward);
    (vec(vec(vec(outcome, 1..=2), 2), 3), any::<bool>()).prop_map(|(states, spreads)| {
        let mut mdp = mdp(&states);
        Arc::get_mut(&mut mdp).filter(|_| spreads).into_iter().for_each(|mdp| mdp.start_in([(0, 0.75), (2, 0.25)]));
        mdp
    })
}

/// The least expected `loss(return)` of any policy, after these `outcomes` and with so many steps `left`.
fn least(
    mdp: &Mdp,
    outcomes: &[Outcome],
    (earned, discount, gamma): (f64, f64, f64),
    left: u32,
    loss: &dyn Fn(f64) -> f64,
) -> f64 {
    let after = |outcome: &Outcome| {
        let (earned, discount) =
            (earned + discount * outcome.reward, if discount == 0.0 { 1.0 } else { discount * gamma });
        let Some(next) = outcome.next.filter(|_| left > 0) else { return loss(earned) };
        let of_pair = |pair| least(mdp, mdp.outcomes(pair), (earned, discount, gamma), left - 1, loss);
        mdp.pairs(next as usize).map(of_pair).fold(f64::INFINITY, f64::min)
    };
    outcomes.iter().map(|outcome| outcome.probability * after(outcome)).sum()
}

/// The best CVaR or VaR. The best target is one of the returns that some policy can have.
fn optimum(mdp: &Mdp, criterion: Criterion, level: f64, gamma: f64, horizon: u32) -> f64 {
    let least = |loss: &dyn Fn(f64) -> f64| least(mdp, &mdp.starts, (0.0, 0.0, gamma), horizon, loss);
    let value = |&(target, _): &(f64, f64)| match criterion {
        Criterion::StaticCvar => target - least(&|earned| (target - earned).max(0.0)) / level,
        _ if least(&|earned| f64::from(earned < target - 1e-12)) <= level => target,
        _ => f64::NEG_INFINITY,
    };
    every_return(mdp, &crate::Policy::uniform(mdp), gamma, horizon).iter().map(value).fold(f64::NEG_INFINITY, f64::max)
}

fn solve_levels(
    mdp: &Arc<Mdp>,
    criterion: Criterion,
    levels: &[f64],
    gamma: f64,
    horizon: u32,
    tolerance: f64,
) -> Vec<Solution> {
    let run = |&parameter: &f64| Run {
        gamma,
        parameter,
        planner: PlannerSettings { horizon, tolerance, ..RUN.planner },
        ..RUN
    };
    solve_in_rounds(&job(mdp, Algo::Vi, criterion, Precision::F64, levels.iter().map(run).collect()))
}

fn either() -> impl Strategy<Value = Criterion> {
    prop::sample::select(vec![Criterion::StaticCvar, Criterion::StaticVar])
}

proptest! {
    #![proptest_config(seeded(150))]

    /// A loose tolerance leaves a gap that a wrong bound would show in.
    #[test]
    fn the_policy_earns_its_value_and_the_optimum_is_within_the_bound(
        (is_whole, mdp) in any::<bool>().prop_flat_map(|is_whole| (Just(is_whole), small_mdp(is_whole))),
        criterion in either(),
        level in 0.02..0.98,
        gamma in prop::sample::select(vec![0.5, 0.8, 1.0]),
        horizon in 1..5u32,
        tolerance in prop::sample::select(vec![0.3, 1e-2, 1e-4]),
    ) {
        let solution = solve_levels(&mdp, criterion, &[level], gamma, horizon, tolerance).remove(0);
        let (Greedy { v_start, policy, .. }, bound) = (solution.greedy.unwrap(), solution.error_bound.unwrap());
        let (paths, best) = (every_return(&mdp, &policy, gamma, horizon), optimum(&mdp, criterion, level, gamma, horizon));
        let earned = if criterion == Criterion::StaticCvar { cvar(&paths, level) } else { crate::evaluate::quantile(&paths, level) };
        prop_assert_eq!(solution.status, Status::Ok);
        prop_assert!((earned - v_start).abs() < 1e-9, "it earns {earned}, and not {v_start}");
        prop_assert!(earned <= best + 1e-9 && best <= earned + bound + 1e-12, "{earned} + {bound}, and {best}");
        prop_assert!(bound <= if is_whole { 1e-11 } else { tolerance * best.abs().max(1.0) }, "{bound}");
    }

    #[test]
    fn with_no_horizon_it_agrees_with_a_long_one_and_no_level_depends_on_another(
        mdp in small_mdp(false),
        criterion in either(),
        levels in vec(0.02..0.98, 3),
        gamma in 0.0..0.6,
    ) {
        let together = solve_levels(&mdp, criterion, &levels, gamma, 0, 0.01);
        for (&level, endless) in levels.iter().zip(together) {
            prop_assert_eq!(&solve_levels(&mdp, criterion, &[level], gamma, 0, 0.01)[0], &endless);
            let long = solve_levels(&mdp, criterion, &[level], gamma, 60, 0.003).remove(0);
            let [(value, bound), (other, other_bound)] = [endless, long].map(|own| (own.greedy.unwrap().v_start, own.error_bound.unwrap() + 1e-9));
            prop_assert!(value <= other + other_bound && other <= value + bound, "{value} + {bound}, and {other} + {other_bound}");
        }
    }
}

#[test]
fn with_no_discount_episodes_of_any_length_count() {
    // Each try costs 1 and succeeds half the time, or one pays 2.5 to be done. The worst quarter of trying averages −4.
    let model = mdp(&[vec![vec![(None, 0.5, -1.0), (Some(0), 0.5, -1.0)], vec![(None, 1.0, -2.5)]]]);
    let value =
        |criterion, level| solve_levels(&model, criterion, &[level], 1.0, 0, 1e-6).remove(0).greedy.unwrap().v_start;
    assert_eq!((value(Criterion::StaticCvar, 0.25), value(Criterion::StaticVar, 0.25)), (-2.5, -2.0));
    // At 0.9 trying is best: 0.4 of the mass is at −1, and the other 0.5 has the mean −3.
    assert!((value(Criterion::StaticCvar, 0.9) + 1.9 / 0.9).abs() < 1e-5);
}

#[test]
fn a_huge_penalty_that_is_avoided_costs_no_accuracy() {
    let with = |penalty| {
        mdp(&[vec![
            vec![(Some(0), 0.3, -1.3), (Some(0), 0.7, 2.1)],
            vec![(Some(0), 1.0, 0.4)],
            vec![(None, 1.0, penalty)],
        ]])
    };
    let value = |penalty| solve_levels(&with(penalty), Criterion::StaticCvar, &[0.3], 0.8, 0, 1e-4).remove(0);
    let (usual, huge) = (value(-50.0), value(-1e15));
    assert!(huge.status == Status::Ok && (usual.greedy.unwrap().v_start - huge.greedy.unwrap().v_start).abs() < 5e-4);
}
