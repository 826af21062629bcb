//! Every backend against `scalar`, on models with shapes that the built-in environments lack.

use proptest::prelude::*;
use strum::VariantArray;

use crate::algo::{Algo, Job, Run};
use crate::criterion::Criterion;
use crate::num::Precision;
use crate::spec::{Isa, Options};
use crate::testing::{RUN, any_mdp, job, seeded, solve, solve_with};

/// Runs that differ in every setting that a lane can have, so that they end at different times.
fn any_job() -> impl Strategy<Value = Job> {
    let run = (-3.0..3.0, 0.5..1.0, 0.01..1.0, 0.0..1.0, 1..25u32, any::<u64>()).prop_map(
        |(lambda, gamma, alpha, epsilon, size, seed)| {
            let (warmup, max_iterations) = (seed % 40, 3 * u64::from(size));
            let (episodes, max_steps, batch) = (size, 26 - size, size + 5);
            Run { lambda, gamma, alpha, epsilon, seed, warmup, max_iterations, episodes, max_steps, batch, ..RUN }
        },
    );
    let kind = (prop::sample::select(Algo::VARIANTS), prop::sample::select(Criterion::VARIANTS))
        .prop_filter("no such run", |&(algo, criterion)| algo.takes(criterion));
    (any_mdp(), kind, prop::sample::select(Precision::VARIANTS), prop::collection::vec(run, 3..150), any::<bool>())
        .prop_map(|(mdp, (algo, criterion), precision, runs, curves)| {
            let mut job = job(&mdp, algo, criterion, precision, runs);
            job.keep.curves = curves;
            job
        })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_instruction_set_gives_the_same_bits(job in any_job()) {
        for isa in Isa::available() {
            prop_assert_eq!(solve_with(Options { isa: Some(isa), ..Options::default() }, &job), solve(&job));
        }
    }
}

#[cfg(target_os = "linux")]
#[path = "../../tests/standin/mod.rs"]
mod standin;

/// The driver is loaded once for a process, so this starts the test again in a process that finds the stand-in.
#[cfg(target_os = "linux")]
#[test]
fn the_kernels_give_the_same_bits() {
    use super::Backend;

    if std::env::var_os("STANDIN_REVERSE").is_none() {
        for (reverse, shared) in [("0", "200000"), ("1", "1000")] {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            again.arg("the_kernels_give_the_same_bits").env("STANDIN_REVERSE", reverse).env("STANDIN_SHARED", shared);
            let output = standin::use_in(&mut again).output().unwrap();
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            assert!(output.status.success() && said.contains("1 passed"), "{said}");
        }
        return;
    }
    let cuda = super::cuda::Cuda::open(&Options::default(), 0).unwrap();
    proptest!(seeded(100), |(job in any_job())| {
        prop_assert_eq!(cuda.solve(std::slice::from_ref(&job), &Default::default()).unwrap().remove(0), solve(&job));
    });
}
