//! The shipped PTX under the real host code, on the stand-in driver.

use std::process::Command;

use proptest::prelude::*;

use super::dqn::Agents;
use super::{Batch, Cuda};
use crate::algo::Algo;
use crate::algo::dqn::tests::{Fit, check_against_pytorch, river_job, short_runs};
use crate::backend::Cpu;
use crate::backend::tests::any_job;
use crate::criterion::Criterion;
use crate::engine::learner::ROW;
use crate::engine::{Job, Run};
use crate::engine::{LearnerSettings, NetworkSettings};
use crate::nn::{BETA_1, Hidden, Net};
use crate::num::Precision;
use crate::progress::Progress;
use crate::results::Table;
use crate::spec::{Options, Spec};
use crate::sweep::Sweep;
use crate::testing::{RUN, any_started_mdp, job, parameter, seeded, solve};

/// A process loads its driver once, so this starts the calling test again on the stand-in, once for each of the `parts`
/// that it is to play, as `NAME=value` words.
fn on_standin(parts: &[&str], test: impl Fn(&[Cuda])) {
    if std::env::var_os("STANDIN_RACES").is_some() {
        return test(&Cuda::open(&Options::default(), Cpu::new(&Options::default()).unwrap(), 0).unwrap());
    }
    for part in parts {
        let settings = ["RACES=1"].into_iter().chain(part.split_whitespace()).filter_map(|word| word.split_once('='));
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

fn solve_on(streams: &[Cuda], job: &Job) -> Vec<crate::engine::Solution> {
    streams[0].solve_job(job, &Progress::default()).unwrap()
}

#[test]
fn the_tabular_kernels_give_the_same_bits() {
    on_standin(
        &FAST_AND_SLOW,
        |cuda| proptest!(seeded(150), |(job in any_job().prop_filter("no kernel", |job| job.kind.has_kernel()))| prop_assert_eq!(solve_on(cuda, &job), solve(&job))),
    );
}

#[test]
fn a_device_judges_policies_as_the_host_does() {
    on_standin(&["", "RACES=0 MEMORY=150000"], |_| {
        let criteria = prop::sample::select(vec![
            "criterion=entropic lambda=-2:2:0.5",
            "criterion=eeu lambda=-40,-1,0,1",
            "criterion=neutral",
            "criterion=piecewise kappa=-0.9,0.3",
        ]);
        let algorithms = prop::sample::select(vec![
            "algo=ql,sarsa seeds=5 episodes=6 max-steps=9 q-init=0,1e39 precision=f64,f32",
            "algo=vi,pi max-iterations=2,100 tolerance=1e-6,1e-15 precision=f64,f32",
            "algo=vi-damped max-iterations=3,40",
            "algo=vi horizon=1,7",
            "algo=mc,td0 policy=optimal,uniform seeds=2 episodes=6 max-steps=9",
            "algo=ql,td0 seeds=20 episodes=6 max-steps=9",
        ]);
        proptest!(seeded(50), |(mdp in any_started_mdp(), criterion in criteria, algorithm in algorithms, spreads in any::<bool>(), last_gamma in prop::sample::select(vec![0.995, 0.995, 0.995, 1.0]))| {
            let (file, start) = (tempfile::Builder::new().suffix(".csv").tempfile().unwrap(), if spreads { "uniform" } else { "0" });
            crate::results::export(&mdp, &file).unwrap();
            let rows = |backend| {
                let words = format!("env={} start={start} gamma=0.5,{last_gamma} {criterion} {algorithm} backend={backend}", file.path().display());
                let sweep = Sweep::new(Spec::parse(&words).unwrap()).unwrap();
                // Only `collect` fetches every policy.
                let runs = sweep.tables(&Progress::default()).unwrap().table(Table::Runs).map(|runs| format!("{runs:?}")).unwrap();
                (runs, sweep.collect().unwrap().into_iter().flat_map(|group| group.rows).collect::<Vec<_>>())
            };
            prop_assert_eq!(rows("cuda"), rows("scalar"));
        });
    });
}

#[test]
fn the_networks_agree_with_pytorch() {
    on_standin(&FAST_AND_SLOW, |cuda| {
        check_against_pytorch(|job, model, weights, targets| {
            let (device, batch) =
                (&cuda[0].device, Batch { job, runs: 0..1, keeps_steps: false, progress: &Progress::default() });
            // With α = 0 the table stays at the targets, and each episode of one step makes one update.
            let train = |steps: u32| {
                let warmup = if steps == 0 { 9 } else { 0 };
                let mut run = model
                    .start(
                        job,
                        &Run {
                            alpha: 0.0,
                            learner: LearnerSettings { episodes: steps.max(1), max_steps: 1, warmup, ..RUN.learner },
                            network: NetworkSettings { sync: 9, ..RUN.network },
                            ..RUN
                        },
                    )
                    .0;
                if steps > 0 {
                    run.frozen_at = 0;
                }
                let mut agents = Agents::new(device, &batch, model, &[run], device.upload(weights).unwrap()).unwrap();
                device.write(&[&[0.0; ROW], targets].concat(), &mut agents.learners.tables, 0).unwrap();
                agents.train(model).unwrap();
                agents
            };
            // After one step, Adam's first moment is a fixed share of the gradient.
            let means = device.download(&train(1).moments, 0..weights.len()).unwrap();
            Fit {
                outputs: device.download(&train(0).frozen, 0..ROW + targets.len()).unwrap().split_off(ROW),
                gradient: means.iter().map(|mean| mean / (1.0 - BETA_1) as f32).collect(),
                weights: device.download(&train(5).weights, 0..weights.len()).unwrap(),
            }
        });
    });
}

fn follows_the_cpu(cuda: &[Cuda], job: &Job) {
    let solutions = solve_on(cuda, job);
    assert_eq!(solutions.len(), job.runs.len());
    for (got, expected) in solutions.iter().zip(solve(job)) {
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
        let mut runs = short_runs(2);
        runs.iter_mut().for_each(|run| run.learner.episodes = 1);
        follows_the_cpu(cuda, &river_job(17, Net::Cnn, runs));
        // A batch that is drawn and replayed in several parts.
        let mut runs = short_runs(2);
        for run in &mut runs {
            run.learner = LearnerSettings { batch: 300, warmup: 310, episodes: 1, max_steps: 324, ..run.learner };
        }
        follows_the_cpu(cuda, &river_job(18, Net::Mlp(Hidden::new(&[5])), runs));
        let criteria = prop::sample::select(<Criterion as strum::VariantArray>::VARIANTS)
            .prop_filter("no such run", |&c| (Algo::Dqn.declared().objection)(c).is_none());
        proptest!(seeded(12), |(mdp in any_started_mdp(), criterion in criteria, seed in any::<u64>())| {
            let mut runs = short_runs(seed);
            runs.iter_mut().for_each(|run| run.parameter = parameter(criterion, run.parameter / 3.0));
            runs.extend(criterion.traits().computes_utility.then_some(Run { parameter: -300.0, ..runs[0] }));
            runs.push(Run { parameter: parameter(criterion, -1.0), alpha_decay: 0.5, ..runs[0] });
            follows_the_cpu(cuda, &job(&mdp, Algo::Dqn, criterion, Precision::F32, runs));
        });
    });
}

#[test]
fn memory_is_freed_on_its_own_gpu_whichever_the_thread_used_last() {
    on_standin(&["DEVICES=2 MEMORY=1000", "DEVICES=2 MEMORY=1000 POOLS=0"], |cuda| {
        for _ in 0..2 {
            let arrays: Vec<_> =
                [0, cuda.len() - 1].map(|own| cuda[own].device.zeros::<u8>(700).unwrap()).into_iter().collect();
            assert!(cuda[cuda.len() - 1].device.zeros::<u8>(700).is_err());
            drop(arrays);
        }
    });
}

/// The stand-in has an allocator of its own, so this sees only the host's memory.
#[global_allocator]
static ALLOCATOR: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

#[test]
fn the_host_keeps_to_its_estimate_and_to_the_budget() {
    on_standin(&["RACES=0"], |_| {
        // On the device, each of these takes several times what the host is allowed.
        for words in [
            "algo=ql size=30 seeds=4000 episodes=1 max-steps=1",
            "algo=ql size=30 seeds=4000 episodes=1 max-steps=1 memory=24MiB",
            "algo=vi size=30 lambda=-2:2:0.001 max-iterations=1 criterion=sitd,entropic",
            "algo=dqn size=3 seeds=200 episodes=1 max-steps=1",
            "algo=mc size=12 seeds=9000 episodes=1 max-steps=1 start=uniform save=curves",
        ] {
            let sweep =
                Sweep::new(Spec::parse(&format!("{words} backend=cuda no-evaluate=true threads=2")).unwrap()).unwrap();
            let before = ALLOCATOR.current_usage();
            ALLOCATOR.reset_peak_usage();
            sweep.for_each(&Progress::default(), |_| Ok(())).unwrap();
            let (peak, estimate) = ((ALLOCATOR.peak_usage() - before) as u64, sweep.memory());
            assert!(peak <= estimate && estimate < 8 * peak, "{words}: {peak} bytes, for an estimate of {estimate}");
        }
    });
}
