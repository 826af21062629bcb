//! The shipped PTX under the real host code, on the stand-in driver.

use std::process::Command;

use proptest::prelude::*;

use super::dqn::Agents;
use super::{Batch, Cuda};
use crate::algo::dqn::tests::{Fit, check_against_pytorch, river_job, short_runs};
use crate::algo::learner::ROW;
use crate::algo::{Algo, Job, Progress, Run};
use crate::backend::tests::any_job;
use crate::backend::{Backend, Cpu};
use crate::criterion::Criterion;
use crate::nn::{Hidden, Net};
use crate::num::Precision;
use crate::spec::Options;
use crate::testing::{RUN, any_started_mdp, job, parameter, seeded, solve};

/// A process loads its driver once, so this starts the calling test again on the stand-in, once for each of the `parts`
/// that it is to play, as `NAME=value` words.
fn on_standin(parts: &[&str], test: impl Fn(&Cuda)) {
    if std::env::var_os("STANDIN_RACES").is_some() {
        return test(&Cuda::open(&Options::default(), Cpu::new(&Options::default()).unwrap(), 0).unwrap());
    }
    for part in parts {
        let settings = part.split_whitespace().chain(["RACES=1"]).filter_map(|word| word.split_once('='));
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/on-ptx"))
            .envs(settings.map(|(name, value)| (format!("STANDIN_{name}"), value)))
            .arg("--")
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && said.contains("1 passed"), "{part}: {said}");
    }
}

/// A GPU that finishes in one launch, and one with little shared memory whose launches are cut short all the time.
const FAST_AND_SLOW: [&str; 2] = ["", "SHARED=1000 MULTIPROCESSORS=1 TICK=20000"];

fn solve_on(cuda: &Cuda, job: &Job) -> Vec<crate::algo::Solution> {
    cuda.solve(&[job], &Progress::default()).unwrap().remove(0)
}

#[test]
fn the_tabular_kernels_give_the_same_bits() {
    on_standin(
        &FAST_AND_SLOW,
        |cuda| proptest!(seeded(150), |(job in any_job().prop_filter("no kernel", |job| job.kind.has_kernel()))| prop_assert_eq!(solve_on(cuda, &job), solve(&job))),
    );
}

#[test]
fn the_networks_agree_with_pytorch() {
    on_standin(&FAST_AND_SLOW, |cuda| {
        check_against_pytorch(|job, model, weights, targets| {
            let (device, batch) = (&cuda.0[0], Batch { job, runs: 0..1, progress: &Progress::default() });
            // With α = 0 the table stays at the targets, and each episode of one step makes one update.
            let train = |steps: u32| {
                let warmup = if steps == 0 { 9 } else { 0 };
                let mut run = model
                    .start(job, &Run { alpha: 0.0, episodes: steps.max(1), max_steps: 1, warmup, sync: 9, ..RUN })
                    .0;
                if steps > 0 {
                    run.frozen_at = 0;
                }
                let mut agents = Agents::new(device, &batch, model, &[run], weights).unwrap();
                device.write(&[&[0.0; ROW], targets].concat(), &mut agents.learners.tables).unwrap();
                agents.train(model).unwrap();
                agents
            };
            Fit {
                outputs: device.download(&train(0).frozen, ROW + targets.len()).unwrap().split_off(ROW),
                gradient: device.download(&train(1).moments, weights.len()).unwrap(),
                weights: device.download(&train(5).weights, weights.len()).unwrap(),
            }
        });
    });
}

fn follows_the_cpu(cuda: &Cuda, job: &Job) {
    for (got, expected) in solve_on(cuda, job).iter().zip(solve(job)) {
        assert!(got.is_close_to(&expected), "{:?}\n{:?}\n{:?}", job.kind, got.curve, expected.curve);
    }
}

#[test]
fn dqn_follows_the_cpu() {
    on_standin(&FAST_AND_SLOW, |cuda| {
        // About one such run in 300 passes within rounding of the kink of a ReLU or a pool, and then parts ways with
        // itself on any other backend or instruction set. These do not.
        for seed in [2, 3] {
            follows_the_cpu(cuda, &river_job(3, Net::Cnn, short_runs(seed)));
        }
        // Too many states to fit them all.
        follows_the_cpu(cuda, &river_job(18, Net::Mlp(Hidden::new(&[5])), short_runs(2)));
        let criteria = prop::sample::select(<Criterion as strum::VariantArray>::VARIANTS)
            .prop_filter("no such run", |&c| Algo::Dqn.objection(c).is_none());
        proptest!(seeded(12), |(mdp in any_started_mdp(), criterion in criteria, seed in any::<u64>())| {
            let mut runs = short_runs(seed);
            runs.iter_mut().for_each(|run| run.parameter = parameter(criterion, run.parameter / 3.0));
            runs.extend(criterion.traits().computes_utility.then_some(Run { parameter: -300.0, ..runs[0] }));
            runs.push(Run { parameter: parameter(criterion, -1.0), alpha_decay: 0.5, ..runs[0] });
            follows_the_cpu(cuda, &job(&mdp, Algo::Dqn, criterion, Precision::F32, runs));
        });
    });
}
