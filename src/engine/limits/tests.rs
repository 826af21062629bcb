//! Against the whole linear program over occupancies.

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::evaluate::Assessment;
use crate::model::{Mdp, Model, Transition};
use crate::testing::{any_states, seeded};
use crate::{Criterion, Sweep};

/// The best mean, if any policy keeps to the `limits`. With a `horizon`, each step has its own variables.
fn occupancy_optimum(mdp: &Mdp, costs: &[Vec<f64>], limits: &[f64], gamma: f64, horizon: Option<usize>) -> Option<f64> {
    let (mut problem, steps) = (Problem::new(OptimizationDirection::Maximize), horizon.unwrap_or(1));
    let (mut flows, mut totals) = (vec![Vec::new(); steps * mdp.states()], vec![Vec::new(); costs.len()]);
    for (step, state) in (0..steps).flat_map(|step| mdp.acting_states().map(move |state| (step, state))) {
        for pair in mdp.pairs(state) {
            let outcomes = || mdp.outcome_indices(pair..pair + 1).zip(mdp.outcomes(pair));
            let taken =
                problem.add_var(outcomes().map(|(_, own)| own.probability * own.reward).sum(), (0.0, f64::INFINITY));
            for (total, amounts) in totals.iter_mut().zip(costs) {
                total.push((taken, outcomes().map(|(index, own)| own.probability * amounts[index]).sum::<f64>()));
            }
            let mut flow = vec![0.0; (steps + 1) * mdp.states()];
            flow[step * mdp.states() + state] = 1.0;
            let later = if horizon.is_some() { (step + 1) * mdp.states() } else { 0 };
            outcomes().for_each(|(_, own)| {
                own.next.iter().for_each(|&next| flow[later + next as usize] -= gamma * own.probability)
            });
            flows.iter_mut().zip(flow).for_each(|(row, amount)| row.push((taken, amount)));
        }
    }
    flows
        .into_iter()
        .enumerate()
        .for_each(|(row, flow)| _ = problem.add_constraint(flow, ComparisonOp::Eq, f64::from(row == 0)));
    totals
        .into_iter()
        .zip(limits)
        .for_each(|(total, &limit)| _ = problem.add_constraint(total, ComparisonOp::Le, limit));
    let mut options = microlp::SolveOptions::default();
    options.tolerances.feasibility = 1e-10;
    Some(problem.solve_with(options).ok()?.into_solution().ok()?.objective())
}

proptest! {
    #![proptest_config(seeded(400))]

    /// Whole rewards and costs make many policies tie.
    #[test]
    fn it_finds_the_optimum_and_draws_in_no_more_states_than_there_are_limits(
        states in any_states(),
        amounts in vec(0.0..3.0_f64, 37),
        limits in vec(0.0..9.0, 1..4),
        is_whole in any::<bool>(),
        (gamma, horizon) in prop::sample::select(vec![(0.5, None), (0.9, None), (0.9, Some(3)), (1.0, Some(4))]),
    ) {
        let rounded = |amount: f64| if is_whole { amount.round() } else { amount };
        let mut transitions = Vec::new();
        for (state, actions) in (0..).zip(&states) {
            for (action, outcomes) in (0..).zip(actions) {
                let total: f64 = outcomes.iter().map(|own| own.1).sum();
                transitions.extend(outcomes.iter().map(|&(next, weight, reward)| Transition { state, action, next, probability: weight / total, reward: rounded(reward) }));
            }
        }
        let (mut model, mut amounts, names) = (Model::from_outcomes(&transitions).unwrap(), amounts.into_iter().cycle(), ["a", "b", "c"]);
        for name in &names[..limits.len()] {
            model = model.with_cost(name, |_| rounded(amounts.next().unwrap())).unwrap();
        }
        let mdp = model.variant(0).0.clone();
        let costs: Vec<Vec<_>> = names[..limits.len()].iter().map(|name| mdp.cost(name).unwrap().into()).collect();
        let charging = mdp.charging(&costs.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let optimum = |limits: &[f64]| occupancy_optimum(&charging, &costs, limits, gamma, horizon);

        let mut sweep = Sweep::on(model).gamma(gamma).criterion(Criterion::Neutral).options(|options| options.threads = Some(1));
        sweep = horizon.into_iter().fold(sweep, |sweep, steps| sweep.horizon(steps as u32));
        let results = names.iter().zip(&limits).fold(sweep, |sweep, (name, &limit)| sweep.limit(name, limit)).run().unwrap();
        let row = results.runs().next().unwrap();
        let Some(best) = optimum(&limits) else {
            prop_assert_eq!(row.solution.status, Status::Infeasible);
            return Ok(());
        };
        prop_assert_eq!(row.solution.status, Status::Ok);
        let (Greedy { v_start, policy, .. }, progress) = (row.solution.greedy.as_ref().unwrap(), Progress::default());
        let earned = Assessment::new(&mdp, policy, gamma, horizon.unwrap_or(0) as u32, &progress).moments().unwrap().0;
        prop_assert!((v_start - best).abs() < 1e-7 && (earned - best).abs() < 1e-7, "{v_start} and {earned}, for {best}: {:?}", row.solution);
        for (index, name) in names.iter().enumerate().take(limits.len()) {
            let total = row.reading(&format!("total_{name}")).unwrap();
            prop_assert!(total <= limits[index] + 1e-9, "{total}");
            // The value is concave in a limit, so its price is between the slopes on both sides.
            let moved = |by: f64| optimum(&limits.iter().enumerate().map(|(other, limit)| limit + by * f64::from(other == index)).collect::<Vec<_>>());
            let price = row.solution.limits[index].price.unwrap();
            prop_assert!([-0.01, 0.01].into_iter().all(|by| moved(by).is_none_or(|value| value <= best + by * price + 1e-7)));
        }
        let choices = policy.reach(&charging, horizon.unwrap_or(0) as u32, false).choices;
        prop_assert!(choices.iter().filter(|own| !policy.rule(own.1).is_empty()).count() <= limits.len());
    }
}

/// Every state of a corridor offers the same trade, so that any mixture of its policies is as good as any other.
#[test]
fn a_model_full_of_ties_still_draws_in_few_states() {
    let step = |state: u32, action: u32| Transition {
        state,
        action,
        next: Some(state + 1),
        probability: 1.0,
        reward: action.min(1).into(),
    };
    let model = Model::from_outcomes(&(0..300).map(|pair| step(pair / 3, pair % 3)).collect::<Vec<_>>()).unwrap();
    let model = model
        .with_cost("a", |own| f64::from(own.action == 1))
        .unwrap()
        .with_cost("b", |own| f64::from(own.action == 2));
    let results = Sweep::on(model.unwrap()).gamma(1.0).limit("a", 20.5).limit("b", 31.25).run().unwrap();
    let Greedy { v_start, policy, .. } = results.runs().next().unwrap().solution.greedy.as_ref().unwrap();
    assert!((v_start - 51.75).abs() < 1e-9, "{v_start}");
    assert!((1..=2).contains(&(0..100).filter(|&state| policy.chances(0, state, 0.0).len() > 1).count()));
}
