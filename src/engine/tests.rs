//! The algorithms on random models, against plain textbook versions written here.

use proptest::prelude::*;
use strum::VariantArray;

use super::*;
use crate::algo::Algo;
use crate::criterion::Criterion;
use crate::engine::{LearnerSettings, PlannerSettings};
use crate::evaluate::{Chain, Objective};
use crate::model::Mdp;
use crate::num::Precision;
use crate::progress::Progress;
use crate::testing::{RUN, any_mdp, job, mdp, seeded, solve};

/// Q after `sweeps` Jacobi sweeps with the library's exp and log, under `policy` or the best actions.
fn textbook(mdp: &Mdp, lambda: f64, gamma: f64, policy: Option<&[u32]>, sweeps: usize) -> Vec<f64> {
    let mut q = vec![0.0; mdp.pair_count()];
    for _ in 0..sweeps {
        let v = |state: u32| {
            let row = &q[mdp.pairs(state as usize)];
            policy.map_or(row.iter().copied().fold(f64::MIN, f64::max), |policy| row[policy[state as usize] as usize])
        };
        let backup = |pair| {
            let worths = mdp.outcomes(pair).iter().map(|o| (o.probability, o.reward + gamma * o.next.map_or(0.0, v)));
            if lambda == 0.0 {
                return worths.map(|(p, x)| p * x).sum();
            }
            let top = worths.clone().map(|(_, x)| lambda * x).fold(f64::MIN, f64::max);
            (top + worths.map(|(p, x)| p * (lambda * x - top).exp()).sum::<f64>().ln()) / lambda
        };
        q = (0..mdp.pair_count()).map(backup).collect();
    }
    q
}

fn entropic(parameter: f64, gamma: f64) -> Objective {
    Objective::of(Criterion::Entropic, parameter, gamma)
}

fn distance(solution: &Solution, q: &[f64]) -> f64 {
    solution.greedy.as_ref().unwrap().values.iter().zip(q).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

fn any_lambda() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), -3.0..-0.1, 0.1..3.0]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn error_bound_is_never_below_the_true_error(
        mdp in any_mdp(), lambda in any_lambda(), gamma in prop_oneof![Just(0.0), 0.0..0.97],
    ) {
        let exact = textbook(&mdp, lambda, gamma, None, 1500);
        let limits = [(1e-1, u64::MAX), (1e-6, u64::MAX), (1e-9, u64::MAX), (1e-6, 1), (1e-6, 4)];
        let runs = limits.map(|(tolerance, max_iterations)| Run { parameter: lambda, gamma, planner: PlannerSettings { tolerance, max_iterations, ..RUN.planner }, ..RUN });
        for (&precision, criterion) in Precision::VARIANTS.iter().flat_map(|p| [(p, Criterion::Entropic), (p, Criterion::Eeu)]) {
            for (solution, run) in solve(&job(&mdp, Algo::Vi, criterion, precision, runs.to_vec())).iter().zip(runs) {
                if criterion == Criterion::Entropic && run.planner.max_iterations == u64::MAX {
                    prop_assert_eq!(solution.status, Status::Ok);
                    prop_assert!(precision != Precision::F64 || solution.error_bound.unwrap() <= run.planner.tolerance);
                }
                // The textbook solution has an error of its own, far below what is being bounded.
                let (Some(bound), Some(greedy)) = (solution.error_bound, &solution.greedy) else { continue };
                let taken = greedy.policy.pairs_taken(&mdp);
                // Where the policy does not go, a value may instead be within the rounding of what it is made of.
                let size = exact.iter().fold(mdp.extremes.reward_bound, |size, q| size.max(q.abs()));
                let rounding = 8.0 * precision.rounding() * size / (1.0 - gamma);
                for (pair, (q, exact)) in greedy.values.iter().zip(&exact).enumerate() {
                    let allowed = if taken.contains(&pair) { bound } else { bound.max(rounding) };
                    prop_assert!((q - exact).abs() <= allowed + 1e-12, "{precision:?} {criterion:?} {run:?} {pair}");
                }
            }
        }
    }

    #[test]
    fn eeu_and_etd_reach_the_fixed_point_of_entropic(mdp in any_mdp(), lambda in prop_oneof![-0.3..-0.05, 0.05..0.3]) {
        let exact = textbook(&mdp, lambda, 0.5, None, 100);
        let run = Run { parameter: lambda, gamma: 0.5, alpha: 0.1, planner: PlannerSettings { tolerance: 1e-14, max_iterations: 30_000, ..RUN.planner }, ..RUN };
        for criterion in [Criterion::Entropic, Criterion::Eeu, Criterion::EeuTrunc, Criterion::Etd, Criterion::EtdTrunc] {
            let solution = &solve(&job(&mdp, Algo::ViDamped, criterion, Precision::F64, vec![run]))[0];
            // The stopping rule watches V alone, so an action that is not the best may still be on its way.
            let best = mdp.pairs(0).map(|pair| exact[pair]).fold(f64::MIN, f64::max);
            prop_assert!((solution.greedy.as_ref().unwrap().v_start - best).abs() < 1e-9, "{criterion:?}");
        }
    }

    #[test]
    fn a_policy_is_evaluated_exactly(mdp in any_mdp(), lambda in any_lambda(), gamma in 0.0..0.99, choice in any::<u32>()) {
        let policy: Vec<u32> = (0..mdp.states()).map(|state| (choice >> (3 * state)) % mdp.pairs(state).len() as u32).collect();
        let mut chain = Chain::default();
        chain.follow(&mdp, &policy);
        let value = chain.value(entropic(lambda, gamma), &Progress::default()).unwrap();
        prop_assert!((value - textbook(&mdp, lambda, gamma, Some(&policy), 3500)[policy[0] as usize]).abs() < 1e-9);

        // Proper means that every state reached can itself reach the end.
        let taken = |pair| (0..mdp.states()).any(|state| mdp.pairs(state).start + policy[state] as usize == pair);
        let (can_end, mut reached) = (mdp.states_that_can_end(taken), vec![0]);
        for _ in 0..mdp.states() {
            let outcomes = reached.iter().flat_map(|&s: &u32| mdp.outcomes(mdp.pairs(s as usize).start + policy[s as usize] as usize));
            reached = outcomes.filter_map(|o| o.next).chain([0]).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        }
        prop_assert_eq!(chain.is_proper(), reached.iter().all(|state| can_end.contains(state)));
        prop_assert!(mdp.has_proper_policy() || !chain.is_proper());
        prop_assert!(!mdp.is_always_proper() || chain.is_proper());
    }
}

fn undiscounted(mdp: &Mdp, lambda: f64) -> f64 {
    let mut chain = Chain::default();
    chain.follow(mdp, &vec![0; mdp.states()]);
    chain.value(entropic(lambda, 1.0), &Progress::default()).unwrap()
}

#[test]
fn a_proper_policy_can_be_worth_minus_infinity() {
    // With w = e^(−0.2λ), the utility of retrying is 0.1w/(1 − 0.9w), as long as 0.9w < 1.
    let retry = mdp(&[vec![vec![(Some(0), 0.9, -0.2), (None, 0.1, -0.2)]]]);
    let closed_form = |lambda: f64| (0.1 / ((0.2 * lambda).exp() - 0.9)).ln() / lambda;
    assert!((undiscounted(&retry, -0.5) - closed_form(-0.5)).abs() < 1e-11);
    assert_eq!(undiscounted(&retry, -0.6), f64::NEG_INFINITY);

    for &precision in Precision::VARIANTS {
        let runs = [-0.5, -0.6].map(|lambda| Run {
            parameter: lambda,
            gamma: 1.0,
            planner: PlannerSettings { max_iterations: u64::MAX >> 43, ..RUN.planner },
            ..RUN
        });
        let mut job = job(&retry, Algo::Vi, Criterion::Entropic, precision, runs.to_vec());
        job.outputs.curves = false;
        let solutions = solve(&job);
        assert_eq!((solutions[1].status, &solutions[1].greedy), (Status::NotConverged, &None), "{precision:?}");
        if precision == Precision::F64 {
            let error = distance(&solutions[0], &[closed_form(-0.5)]);
            assert!(error < 1e-11 && (error..1e-8).contains(&solutions[0].error_bound.unwrap()));
        }
    }
}

#[test]
fn a_trap_is_infinitely_bad_unless_the_agent_seeks_risk() {
    let trap = mdp(&[vec![vec![(Some(1), 0.5, 0.0), (None, 0.5, 2.0)]], vec![vec![(Some(1), 1.0, -1.0)]]]);
    assert!(!trap.has_proper_policy());
    assert_eq!((undiscounted(&trap, -1.0), undiscounted(&trap, 0.0)), (f64::NEG_INFINITY, f64::NEG_INFINITY));
    assert!((undiscounted(&trap, 1.0) - (2.0 + 0.5_f64.ln())).abs() < 1e-14);
}

#[test]
fn a_slow_leak_is_evaluated_quickly_and_exactly() {
    let leak = mdp(&[vec![vec![(Some(1), 1.0, -1.0)]], vec![vec![(Some(0), 1.0 - 1e-5, -1.0), (None, 1e-5, -1.0)]]]);
    assert!((undiscounted(&leak, 0.0) / -2e5 - 1.0).abs() < 1e-9);
}

#[test]
fn learners_bootstrap_past_a_cut_but_not_past_an_end() {
    let endless = mdp(&[vec![vec![(Some(0), 1.0, 1.0)]]]);
    let ends_early = mdp(&[vec![vec![(None, 1.0, 1.0)]], vec![vec![(Some(1), 1.0, 5.0)]]]);
    for algo in [Algo::Ql, Algo::QlReplay] {
        for (mdp, value, steps) in [(&endless, 10.0, 5000), (&ends_early, 1.0, 1000)] {
            let run = Run {
                parameter: -1.0,
                learner: LearnerSettings { episodes: 1000, max_steps: 5, ..RUN.learner },
                ..RUN
            };
            let solution = &solve(&job(mdp, algo, Criterion::Entropic, Precision::F64, vec![run]))[0];
            assert!((solution.greedy.as_ref().unwrap().v_start - value).abs() < 1e-9);
            assert_eq!(solution.steps, Some(steps));
        }
    }
}

#[test]
fn replay_is_due_at_every_fourth_step_and_at_the_end_from_the_warmup_on() {
    let endless = mdp(&[vec![vec![(Some(0), 1.0, 1.0)]]]);
    let run =
        Run { learner: LearnerSettings { episodes: 3, max_steps: 10, warmup: 8, batch: 100, ..RUN.learner }, ..RUN };
    let solution = &solve(&job(&endless, Algo::QlReplay, Criterion::Neutral, Precision::F64, vec![run]))[0];
    // Each batch is the whole buffer, which holds at most 25.
    assert_eq!(solution.updates, Some(8 + 10 + 14 + 18 + 20 + 24 + 25 + 25));
}
