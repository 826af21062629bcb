//! Every instruction set against `scalar`, on models with shapes that the built-in environments lack.

use proptest::prelude::*;
use strum::VariantArray;

use crate::algo::{Algo, Job, Run};
use crate::criterion::Criterion;
use crate::num::Precision;
use crate::spec::{Isa, Options};
use crate::testing::{RUN, any_mdp, job, seeded, solve, solve_with};

/// Runs that differ in every setting that a lane can have, so that they end at different times.
pub fn any_job() -> impl Strategy<Value = Job> {
    let run = (-3.0..3.0, 0.5..1.0, 0.01..1.0, 0.0..1.0, 1..25u32, any::<u64>()).prop_map(
        |(lambda, gamma, alpha, epsilon, size, seed)| {
            let (warmup, max_iterations) = (seed % 40, 3 * u64::from(size));
            let (episodes, max_steps, batch) = (size, 26 - size, size + 5);
            Run { lambda, gamma, alpha, epsilon, seed, warmup, max_iterations, episodes, max_steps, batch, ..RUN }
        },
    );
    let kind = (prop::sample::select(Algo::VARIANTS), prop::sample::select(Criterion::VARIANTS))
        .prop_filter("no such run", |&(algo, criterion)| algo.takes(criterion) && algo != Algo::Dqn);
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
