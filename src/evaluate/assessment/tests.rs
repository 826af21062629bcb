//! Against sums over every path, and against backups that are written out here.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::policy::PolicyBuilder;
use crate::testing::{any_started_mdp, every_return, mdp, parameter, seeded};

/// A policy over so many `steps`, made from these `numbers`. With a `target` it has ranges, and otherwise probabilities.
fn any_policy(mdp: &Mdp, numbers: &[f64], steps: u32, target: Option<f64>) -> Policy {
    let (mut builder, mut numbers) = (PolicyBuilder::new(mdp.states()), numbers.iter().copied().cycle());
    for (step, state) in (0..steps.max(1)).flat_map(|step| mdp.acting_states().map(move |state| (step, state))) {
        let mut list: Vec<_> = (0..mdp.pairs(state).len() as u32).zip(&mut numbers).collect();
        list.sort_by(|a, b| b.1.total_cmp(&a.1));
        list.truncate(2);
        let total: f64 = list.iter().map(|own| own.1).sum();
        list.iter_mut().for_each(|own| own.1 = if target.is_some() { 3.0 - 6.0 * own.1 } else { own.1 / total });
        list.last_mut().into_iter().filter(|_| target.is_some()).for_each(|last| last.1 = f64::INFINITY);
        builder.set(step, state, &list);
    }
    builder.finish(steps, target)
}

/// The value of a state under a nested criterion, with so many steps `left`.
fn nested(
    mdp: &Mdp,
    policy: &Policy,
    objective: Objective,
    (step, left): (u32, u32),
    state: usize,
    earned: f64,
) -> f64 {
    let discount = objective.gamma.powi(step as i32);
    let worth = |own: &Outcome| {
        let later = own.next.filter(|_| left > 1);
        let later = later.map(|next| {
            nested(mdp, policy, objective, (step + 1, left - 1), next as usize, earned + discount * own.reward)
        });
        own.reward + objective.gamma * later.unwrap_or(0.0)
    };
    let gamble = |action: u32, chance: f64| {
        mdp.outcomes(mdp.pairs(state).start + action as usize)
            .iter()
            .map(|own| (chance * own.probability, worth(own)))
            .collect::<Vec<_>>()
    };
    let chances = policy.chances(step, state, earned).into_iter();
    if objective.criterion.traits().is_robust {
        return chances.map(|(action, chance)| chance * objective.backup(&gamble(action, 1.0))).sum();
    }
    objective.backup(&chances.flat_map(|(action, chance)| gamble(action, chance)).collect::<Vec<_>>())
}

fn is_near(found: Option<f64>, expected: f64) -> bool {
    found.is_some_and(|found| (found - expected).abs() <= 1e-9 * expected.abs().max(1.0))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_kind_of_policy_has_the_return_of_all_its_paths(
        mdp in any_started_mdp(),
        numbers in vec(0.05..1.0, 23),
        steps in 0..4u32,
        target in prop::option::of(-3.0..3.0),
        gamma in 0.3..=1.0,
        level in 0.01..0.99,
    ) {
        let (policy, progress) = (any_policy(&mdp, &numbers, steps, target), Progress::default());
        let (own, paths) = (Assessment::new(&mdp, &policy, gamma, 3, &progress), every_return(&mdp, &policy, gamma, 3));
        let expected = |of: &dyn Fn(f64) -> f64| paths.iter().map(|&(amount, mass)| mass * of(amount)).sum::<f64>();
        let mean = expected(&|amount| amount);
        prop_assert!(is_near(own.moments().map(|own| own.0), mean));
        prop_assert!(is_near(own.moments().map(|own| own.1 * own.1), expected(&|amount| (amount - mean).powi(2))));
        let rewards: Vec<_> = (0..mdp.states()).flat_map(|state| mdp.all_outcomes(state)).map(|own| own.reward).collect();
        prop_assert!(is_near(own.total(&rewards, gamma), mean));

        let at = |criterion, parameter| own.value(Objective::of(criterion, parameter, gamma)).unwrap();
        let cvar = paths.iter().map(|&(z, _)| z - expected(&|amount| (z - amount).max(0.0)) / level).fold(f64::MIN, f64::max);
        prop_assert!((at(Criterion::StaticCvar, level) - cvar).abs() <= VALUE_AGREEMENT * cvar.abs().max(1.0));
        let erm = -2.0 * expected(&|amount| (-0.5 * amount).exp()).ln();
        prop_assert!((at(Criterion::Erm, -0.5) - erm).abs() <= VALUE_AGREEMENT * erm.abs().max(1.0));
    }

    #[test]
    fn nested_criteria_back_up_the_draw_too_unless_they_are_robust(
        mdp in any_started_mdp(),
        numbers in vec(0.05..1.0, 23),
        steps in 0..4u32,
        target in prop::option::of(-3.0..3.0),
        criterion in prop::sample::select(vec![Criterion::Entropic, Criterion::Cvar, Criterion::RobustL1, Criterion::RobustKl, Criterion::RobustL2, Criterion::RobustInterval]),
        unit in -1.0..1.0,
    ) {
        let (policy, progress) = (any_policy(&mdp, &numbers, steps, target), Progress::default());
        let objective = Objective::of(criterion, parameter(criterion, unit), 0.9);
        let expected = objective.at_start(&mdp, mdp.start_states().map(|state| nested(&mdp, &policy, objective, (0, 3), state, 0.0)));
        prop_assert!(is_near(Assessment::new(&mdp, &policy, 0.9, 3, &progress).value(objective), expected));
        // With no horizon it is the limit of long ones.
        let value = |horizon| Assessment::new(&mdp, &policy, 0.9, horizon, &progress).value(objective);
        prop_assert!(target.is_some() || is_near(value(0), value(300).unwrap()));
    }
}

#[test]
fn a_state_is_reached_by_a_step_even_if_that_ends_the_episode() {
    // The start leads back to itself, to a state that has no actions, or to one that keeps the episode for nothing.
    let start = vec![vec![(Some(0), 0.5, -1.0), (Some(1), 0.125, 0.0), (Some(2), 0.375, 0.0)]];
    let (mdp, progress) = (mdp(&[start, Vec::new(), vec![vec![(Some(2), 1.0, 0.0)]]]), Progress::default());
    let policy = Policy::uniform(&mdp);
    let reach =
        |horizon| [0, 1, 2].map(|state| Assessment::new(&mdp, &policy, 0.5, horizon, &progress).reach(state).unwrap());
    assert_eq!((reach(0), reach(1)), ([0.5, 0.25, 0.75], [0.5, 0.125, 0.375]));
    // Only the last outcome, which stays in the absorbing state, has a cost. It is worth 2 from there.
    let total = Assessment::new(&mdp, &policy, 0.5, 0, &progress).total(&[0.0, 0.0, 0.0, 1.0], 0.5);
    assert!(is_near(total, 0.5), "{total:?}");
}
