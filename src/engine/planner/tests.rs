//! The planners where numbers of very different sizes meet, and with no discount, against enumeration of all policies.

use proptest::collection::vec;
use proptest::prelude::*;

use crate::algo::Algo;
use crate::criterion::{Criterion, Parameter};
use crate::engine::PlannerSettings;
use crate::engine::{Greedy, Run, Solution, Status, whole_return};
use crate::evaluate::{Chain, Objective};
use crate::model::Mdp;
use crate::num::Precision;
use crate::progress::Progress;
use crate::testing::{Action, RUN, any_states, endless, job, mdp, parameter, seeded, solve};

type States = Vec<Vec<Action>>;

/// An algorithm, a criterion and a run.
#[derive(Clone, Copy, Debug)]
struct Planner(Algo, Criterion, Run);

impl Planner {
    fn solve(self, states: &States) -> Solution {
        let Self(algo, criterion, run) = self;
        let mut job = job(&mdp(states), algo, criterion, Precision::F64, vec![run]);
        job.outputs.curves = false;
        let solutions = if criterion.traits().is_whole {
            whole_return::solve(&job, &|erm| Ok(solve(erm))).unwrap()
        } else {
            solve(&job)
        };
        solutions.into_iter().next().unwrap()
    }

    /// Its policy, and its error bound, which has to be within its tolerance.
    fn answer(self, states: &States) -> (Greedy, f64) {
        let solution = self.solve(states);
        assert_eq!(solution.status, Status::Ok);
        let (greedy, bound) = (solution.greedy.unwrap(), solution.error_bound.unwrap());
        // What a start is worth under `pessimistic` comes from its worst action too.
        let weighed = if self.1 == Criterion::Pessimistic { &greedy.values[..states[0].len()] } else { &[] };
        let size = weighed.iter().fold(greedy.v_start.abs(), |size, q| size.max(q.abs()));
        let is_relative = self.1 == Criterion::Evar;
        let allowed = self.2.planner.tolerance * if is_relative { size } else { size.min(1.0) };
        assert!(bound <= allowed.max(1e-9 * size), "a bound of {bound:e} on {:e}", greedy.v_start);
        (greedy, bound)
    }
}

/// `eeu` is left out, since it overflows as its formula does.
fn any_planner() -> impl Strategy<Value = Planner> {
    let nested = Criterion::nested().filter(|&own| own.has_backup() && own != Criterion::Eeu);
    let criteria: Vec<_> = nested.chain([Criterion::Erm, Criterion::Evar]).collect();
    let algos = prop::sample::select(&[Algo::Vi, Algo::Vi, Algo::Pi, Algo::Lspi][..]);
    (algos, prop::sample::select(criteria), -1.0..1.0, 0.3..0.97, prop_oneof![3 => Just(0), 1 => 1..20u32]).prop_map(
        |(algo, criterion, unit, gamma, horizon)| {
            let algo = if horizon > 0 || criterion.traits().is_whole { Algo::Vi } else { algo };
            let tolerance = if criterion == Criterion::Evar { 1e-4 } else { 1e-6 };
            Planner(
                algo,
                criterion,
                Run {
                    parameter: parameter(criterion, unit),
                    gamma,
                    planner: PlannerSettings { horizon, tolerance, ..RUN.planner },
                    ..RUN
                },
            )
        },
    )
}

fn scaled(states: &States, factor: f64) -> States {
    let action =
        |action: &Action| action.iter().map(|&(next, weight, reward)| (next, weight, reward * factor)).collect();
    states.iter().map(|actions| actions.iter().map(action).collect()).collect()
}

/// The same states, numbered from `first` on.
fn moved(states: &States, first: u32) -> States {
    let action = |action: &Action| {
        action.iter().map(|&(next, weight, reward)| (next.map(|next| next + first), weight, reward)).collect()
    };
    states.iter().map(|actions| actions.iter().map(action).collect()).collect()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn an_action_that_no_good_policy_takes_changes_nothing(
        planner in any_planner().prop_filter("it minds the worst action", |planner| planner.1 != Criterion::Pessimistic),
        states in any_states(), power in 4..=100, kind in 0..4, place in 0..6usize,
    ) {
        let (mut more, penalty, pit) = (states.clone(), -(10f64.powi(power)), states.len() as u32);
        more.push(vec![vec![(Some(pit), 0.7, penalty), (Some(0), 0.3, penalty / 3.0)]]);
        more[place % states.len()].push(match kind {
            0 => vec![(None, 1.0, penalty)],
            1 => vec![(Some(0), 0.5, penalty), (None, 0.5, penalty / 7.0)],
            // The bait is taken at first, and leaves its huge value everywhere.
            2 if planner.2.planner.horizon == 0 => vec![(Some(pit), 1.0, -penalty / 100.0)],
            _ => vec![(Some(pit), 1.0, -1e3)],
        });
        let ((plain, bound), (banned, other_bound)) = (planner.answer(&states), planner.answer(&more));
        prop_assert!((plain.v_start - banned.v_start).abs() <= bound + other_bound, "{} {}", plain.v_start, banned.v_start);
    }

    #[test]
    fn states_that_the_start_cannot_reach_change_nothing(
        planner in any_planner(), states in any_states(), island in any_states(), power in 4..=100,
    ) {
        let more = [states.clone(), moved(&scaled(&island, 10f64.powi(power)), states.len() as u32)].concat();
        let ((plain, bound), (joined, other_bound)) = (planner.answer(&states), planner.answer(&more));
        prop_assert!((plain.v_start - joined.v_start).abs() <= bound + other_bound, "{} {}", plain.v_start, joined.v_start);
    }

    #[test]
    fn the_values_scale_with_the_rewards(planner in any_planner(), states in any_states(), power in -12.0..12.0) {
        let (factor, mut other) = (10f64.powf(power), planner);
        other.2.parameter /= if planner.1.traits().parameter == Some(Parameter::Lambda) { factor } else { 1.0 };
        let ((plain, bound), (times, other_bound)) = (planner.answer(&states), other.answer(&scaled(&states, factor)));
        prop_assert!((plain.v_start - times.v_start / factor).abs() <= bound + other_bound / factor);
        prop_assert_eq!(plain.action_start, times.action_start);
    }

    #[test]
    fn the_larger_q_wins_however_wide_the_bound(planner in any_planner(), mut states in any_states(), power in -12..-3) {
        // Each action gets a twin that pays a little more.
        let better = |action: &Action| action.iter().map(|&(next, weight, reward)| (next, weight, reward + 10f64.powi(power))).collect();
        states.iter_mut().for_each(|actions| actions.extend(actions.iter().map(better).collect::<Vec<_>>()));
        let greedy = Planner(planner.0, planner.1, Run { planner: PlannerSettings { tolerance: 0.5, ..planner.2.planner }, ..planner.2 }).solve(&states).greedy.unwrap();
        prop_assert!(states.iter().zip(&greedy.policy.actions).all(|(actions, &action)| action as usize >= actions.len() / 2));
    }

    /// An ending that nothing reaches turns span bounds off, and an island of huge values must not spoil them.
    #[test]
    fn span_bounds_change_no_value(planner in any_planner(), states in any_states(), island in any_states(), power in 0..=100) {
        let (states, first) = (endless(states.clone()), states.len() as u32);
        let joined = [states.clone(), moved(&scaled(&endless(island), 10f64.powi(power)), first)].concat();
        let (plain, bound) = planner.answer(&[states.clone(), vec![vec![vec![(None, 1.0, 0.0)]]]].concat());
        for (spanned, other_bound) in [planner.answer(&states), planner.answer(&joined)] {
            prop_assert!((plain.v_start - spanned.v_start).abs() <= bound + other_bound, "{} {}", plain.v_start, spanned.v_start);
        }
    }

    /// Sure steps make cycles, round which a rounding error swings for ever.
    #[test]
    fn an_exact_solve_ends(planner in any_planner(), mut states in any_states(), gamma in 0.98..0.995) {
        prop_assume!(!planner.1.traits().is_whole);
        states.iter_mut().flatten().for_each(|outcomes| outcomes.truncate(1));
        let run = Run { gamma, planner: PlannerSettings { tolerance: 0.0, horizon: 0, max_iterations: 50_000, ..planner.2.planner }, ..planner.2 };
        prop_assert_eq!(Planner(Algo::Vi, planner.1, run).solve(&states).status, Status::Ok);
    }

    /// An agent that is averse to risk rightly minds the disaster, and one that seeks it the prize.
    #[test]
    fn a_rare_outcome_costs_the_other_numbers_no_digits(planner in any_planner(), states in any_states(), is_prize: bool) {
        let Planner(_, criterion, run) = planner;
        let (chance, reward) = if is_prize { (1e-10, 1e10) } else { (1e-6, -1e8) };
        let rare = |action: &Action| [&action[..], &[(None, chance * action.iter().map(|own| own.1).sum::<f64>(), reward)]].concat();
        let more: States = states.iter().map(|actions| actions.iter().map(rare).collect()).collect();
        let (greedy, bound) = planner.answer(&more);
        let mdp = mdp(&more);
        let objective = Objective::of(criterion, run.parameter, run.gamma);
        let exact = if run.planner.horizon > 0 || criterion.traits().is_whole {
            objective.over_time(&mdp, &greedy.policy, run.planner.horizon, &Progress::default())
        } else {
            let mut chain = Chain::default();
            chain.follow_for(objective, &mdp, &greedy.policy.actions);
            chain.value(objective, &Progress::default())
        };
        prop_assert!((greedy.v_start - exact.unwrap()).abs() <= bound + 1e-9 * greedy.v_start.abs(), "{} {exact:?}", greedy.v_start);
    }
}

#[test]
fn span_bounds_need_few_sweeps_where_states_mix_at_once() {
    // Every step leads to any state and pays the number of the one that it leaves, which is 4.5 on average.
    let action = |state: u32| (0..10).map(|next| (Some(next), 1.0, f64::from(state))).collect();
    let states = (0..10).map(|state| vec![action(state)]).collect();
    for algo in [Algo::Vi, Algo::Pi] {
        let solution = Planner(algo, Criterion::Neutral, Run { gamma: 0.999, ..RUN }).solve(&states);
        assert!(
            (solution.greedy.unwrap().v_start - 0.999 * 4.5 / 0.001).abs() < 1e-6 && solution.iterations <= Some(4)
        );
    }
}

#[test]
fn separate_parts_of_a_model_that_never_ends_need_few_sweeps() {
    let action =
        |state: u32| (0..10).map(|next| (Some(next), f64::from(1 + (state * next) % 7), f64::from(state))).collect();
    let island = vec![vec![(Some(10), 1.0, 0.1)]];
    let states = (0..10).map(|state| vec![action(state)]).chain([island]).collect();
    let solution = Planner(Algo::Vi, Criterion::Neutral, Run { gamma: 0.999, ..RUN }).solve(&states);
    assert!(solution.status == Status::Ok && solution.iterations < Some(500), "{:?}", solution.iterations);
}

#[test]
fn a_rare_prize_leaves_each_backup_its_digits() {
    // Each of these gives the prize no weight, so it is worth what the prize at 1,000 is.
    for (criterion, parameter) in [
        (Criterion::Entropic, -0.5),
        (Criterion::Cvar, 0.9),
        (Criterion::RobustL1, 0.1),
        (Criterion::RobustL2, 0.1),
        (Criterion::RobustKl, 0.1),
        (Criterion::RobustInterval, 0.1),
    ] {
        let value = |prize| {
            Objective::of(criterion, parameter, 0.9).backup(&vec![
                (0.5, 1.0),
                (0.3, 0.3),
                (0.2 - 1e-10, 2.0),
                (1e-10, prize),
            ])
        };
        assert!((value(1e12) - value(1e3)).abs() < 1e-14, "{criterion}: {} for {}", value(1e12), value(1e3));
    }
    // Here it adds p·(e^(λx) − 1)/λ to the mean, but for terms of 10⁻¹⁰.
    let mild =
        Objective::of(Criterion::Entropic, 1e-11, 0.9).backup(&vec![(0.5, 0.0), (0.5 - 1e-10, 1.0), (1e-10, 1e11)]);
    assert!((mild - (0.5 + 10.0 * 1f64.exp_m1())).abs() < 1e-8, "{mild}");
}

/// What `policy` is worth at the start with γ = 1, from the 2⁴⁴-th power of its matrix. NaN if that is undefined.
fn undiscounted(mdp: &Mdp, policy: &[usize], lambda: f64) -> f64 {
    // After the states come the end, and at λ = 0 a state that the expected rewards flow into.
    let (end, sum) = (mdp.states(), mdp.states() + 1);
    let mut step = vec![vec![0.0; sum + 1]; sum + 1];
    (step[end][end], step[sum][sum]) = (1.0, 1.0);
    let outcomes = |state: usize| mdp.outcomes(mdp.pairs(state).start + policy[state]);
    let from = |state: usize| {
        let mut leads = vec![state];
        let steps_to = |own: usize, to: usize| {
            own == to || own < end && outcomes(own).iter().any(|own| own.next.map_or(end, |next| next as usize) == to)
        };
        (0..end).for_each(|_| leads = (0..=end).filter(|&to| leads.iter().any(|&own| steps_to(own, to))).collect());
        leads
    };
    let pays = |state: usize| state < end && outcomes(state).iter().any(|own| own.reward != 0.0);
    for (state, own) in (0..end).flat_map(|state| outcomes(state).iter().map(move |own| (state, own))) {
        // A state with no more rewards to come is as good as the end, and the powers would magnify its rounding.
        let next = own.next.map(|next| next as usize).filter(|&next| from(next).into_iter().any(pays));
        step[state][next.unwrap_or(end)] += own.probability * (lambda * own.reward).exp();
        step[state][sum] += if lambda == 0.0 { own.probability * own.reward } else { 0.0 };
    }
    let mut powers = vec![step];
    for _ in 0..44 {
        let last = &powers[powers.len() - 1];
        let entry = |row: &Vec<f64>, to: usize| row.iter().zip(last).map(|(a, b)| a * b[to]).sum::<f64>().min(1e150);
        powers.push(last.iter().map(|row| (0..=sum).map(|to| entry(row, to)).collect()).collect());
    }
    let value = |power: usize, state: usize| match &powers[power][state] {
        row if lambda == 0.0 => row[sum],
        row if row.iter().sum::<f64>() > 1e100 => f64::INFINITY / lambda,
        row => row.iter().sum::<f64>().ln() / lambda,
    };
    // A state of a class that never ends and has rewards, and where its values head.
    let is_endless = |&state: &usize| pays(state) && from(state).iter().all(|&other| from(other).contains(&state));
    let fates: Vec<_> = from(0).into_iter().filter(is_endless).map(|state| value(44, state)).collect();
    let is_mixed = lambda == 0.0 && fates.iter().any(|&fate| fate > 0.0) && fates.iter().any(|&fate| fate < 0.0);
    match value(44, 0) {
        _ if is_mixed || fates.iter().any(|fate| fate.abs() < 1e6) => f64::NAN,
        value if value.abs() > 1e6 => value * f64::INFINITY,
        value => value,
    }
}

/// Small rewards and even chances, which make free loops, ties and pits likely.
fn any_tangle() -> impl Strategy<Value = States> {
    (1..6u32).prop_flat_map(|states| {
        let reward = prop::sample::select(&[-3.0, -1.0, -1.0, -0.25, 0.0, 0.0, 0.0, 0.0, 1.0, 2.0][..]);
        let outcomes = vec((proptest::option::weighted(0.8, 0..states), reward), 1..=2);
        let action = outcomes.prop_map(|own| own.into_iter().map(|(next, reward)| (next, 1.0, reward)).collect());
        vec(vec(action, 1..=3), states as usize)
    })
}

#[test]
fn with_no_discount_the_answer_is_the_best_of_all_policies() {
    let tally = std::cell::Cell::new([0; 3]);
    let lambdas = prop::sample::select(&[0.0, 0.0, -0.3, -1.1, 0.4][..]);
    proptest!(seeded(5000), |(states in any_tangle(), lambda in lambdas, algo in prop::sample::select(&[Algo::Vi, Algo::Pi][..]))| {
        let model = mdp(&states);
        let policies = states.iter().fold(vec![Vec::new()], |so_far: Vec<Vec<usize>>, actions| {
            so_far.iter().flat_map(|policy| (0..actions.len()).map(move |action| [&policy[..], &[action]].concat())).collect()
        });
        let values: Vec<_> = policies.iter().map(|policy| undiscounted(&model, policy, lambda)).collect();
        let best = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let solution = Planner(algo, Criterion::Entropic, Run { parameter: lambda, gamma: 1.0, ..RUN }).solve(&states);
        let mut counts = tally.get();
        if let Some(greedy) = &solution.greedy {
            let own = undiscounted(&model, &greedy.policy.actions.iter().map(|&action| action as usize).collect::<Vec<_>>(), lambda);
            let is_earned = (own - greedy.v_start).abs() < 1e-8 || own.is_nan();
            prop_assert!(is_earned && greedy.v_start > best - 1e-8, "{} earns {own}, and the best {best}", greedy.v_start);
            prop_assert!(solution.error_bound.is_none_or(|bound| bound < 1e-6 && (own.is_nan() || (greedy.v_start - own).abs() <= bound + 1e-13)));
            counts[usize::from(solution.error_bound.is_some())] += 1;
        } else {
            prop_assert!(best.is_infinite() || values.iter().any(|value| value.is_nan()), "it gave up on {best}");
            counts[2] += 1;
        }
        tally.set(counts);
    });
    let [with_no_bound, with_a_bound, given_up] = tally.get();
    assert!(with_a_bound > 10 * with_no_bound && given_up > 500, "{:?}", tally.get());
}
