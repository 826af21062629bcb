//! Every instruction set against `scalar`, on models with shapes that the built-in environments lack.

use proptest::prelude::*;
use strum::VariantArray;

use crate::algo::Algo;
use crate::criterion::Criterion;
use crate::engine::planner::Basis;
use crate::engine::{Job, Run};
use crate::engine::{LearnerSettings, PlannerSettings};
use crate::num::Isa;
use crate::num::Precision;
use crate::spec::Options;
use crate::testing::{RUN, any_started_mdp, job, parameter, seeded, solve, solve_with};

/// Runs that differ in every setting that a lane can have, so that they end at different times.
pub fn any_job() -> impl Strategy<Value = Job> {
    let run = (-1.0..1.0, 0.5..1.0, 0.01..1.0, 0.0..1.0, 1..25u32, any::<u64>()).prop_map(
        |(parameter, gamma, alpha, epsilon, size, seed)| {
            let (warmup, max_iterations, q_init) = (seed % 40, 3 * u64::from(size), (seed % 3) as f64);
            let (episodes, max_steps, batch) = (size, 26 - size, size + 5);
            Run {
                parameter,
                gamma,
                alpha,
                planner: PlannerSettings { max_iterations, ..RUN.planner },
                learner: LearnerSettings { epsilon, seed, warmup, q_init, episodes, max_steps, batch, ..RUN.learner },
                ..RUN
            }
        },
    );
    let kind = (prop::sample::select(Algo::VARIANTS), prop::sample::select(Criterion::VARIANTS)).prop_filter(
        "no such run",
        |&(algo, criterion)| {
            let is_swept =
                !matches!(algo, Algo::Dqn | Algo::Evaluate) && (criterion.has_backup() || criterion.has_update());
            (algo.declared().objection)(criterion).is_none() && is_swept
        },
    );
    let (precision, runs) = (prop::sample::select(Precision::VARIANTS), prop::collection::vec(run, 3..150));
    (any_started_mdp(), kind, precision, runs, any::<[bool; 3]>()).prop_map(
        |(mdp, (algo, criterion), precision, mut runs, [curves, varied, undiscounted])| {
            for run in &mut runs {
                run.parameter = parameter(criterion, run.parameter);
                run.alpha_decay = if varied && !algo.declared().backs_up() { run.learner.epsilon + 0.01 } else { 0.0 };
                run.planner.horizon =
                    if varied && algo == Algo::Vi || criterion == Criterion::Erm { run.learner.episodes } else { 0 };
                run.planner.risky_steps = if criterion == Criterion::Erm { run.learner.max_steps } else { 0 };
                run.gamma =
                    if undiscounted && algo.declared().backs_up() || algo == Algo::Rvi { 1.0 } else { run.gamma };
                // Each iteration of these is many sweeps.
                run.planner.max_iterations = if matches!(algo, Algo::Pi | Algo::Lspi) {
                    1 + run.planner.max_iterations % 4
                } else {
                    run.planner.max_iterations
                };
                if algo.declared().predicts() {
                    (run.learner.policy, run.learner.epsilon) = (Some(run.learner.batch % 2), 0.0);
                }
            }
            let (mut job, states) = (job(&mdp, algo, criterion, precision, runs), 0..mdp.states());
            job.outputs.curves = curves;
            job.inputs.policies =
                vec![vec![0; states.len()], states.clone().map(|state| mdp.pairs(state).len() as u32 - 1).collect()];
            let features = [0, 1].map(|power| states.clone().map(|state| (state as f64).powi(power)).collect());
            job.inputs.basis = (varied && algo == Algo::Lspi && !undiscounted).then(|| Basis::of(features));
            job
        },
    )
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn every_instruction_set_and_thread_count_gives_the_same_bits(job in any_job()) {
        let expected = solve(&job);
        for (isa, threads) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 8)]) {
            prop_assert_eq!(&solve_with(Options { isa: Some(isa), threads: Some(threads), ..Options::default() }, &job), &expected);
        }
    }
}
