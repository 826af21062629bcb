//! Random models and small conveniences for the unit tests.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::algo::{Algo, Job, Keep, Kind, Progress, Run, Solution, Targets};
use crate::backend::{Backend, Cpu};
use crate::criterion::Criterion;
use crate::env::{Mdp, MdpBuilder, Outcome};
use crate::nn::{Hidden, Net};
use crate::num::Precision;
use crate::spec::{BackendChoice, Options};

/// The same `cases` on every run of the tests.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default() }
}

/// Each outcome as (next state or `None`, weight, reward).
type Action = Vec<(Option<u32>, f64, f64)>;

pub fn mdp(states: &[Vec<Action>]) -> Arc<Mdp> {
    let mut mdp = MdpBuilder::new(0);
    for actions in states {
        for outcomes in actions {
            let total: f64 = outcomes.iter().map(|outcome| outcome.1).sum();
            mdp.action(outcomes.iter().map(|&(next, weight, reward)| Outcome {
                next,
                probability: weight / total,
                reward,
            }));
        }
        mdp.end_state();
    }
    Arc::new(mdp.finish())
}

/// Small models with ragged actions, long and short lists of outcomes, loops and ends.
pub fn any_mdp() -> impl Strategy<Value = Arc<Mdp>> {
    (1..7u32, 1..7usize, 1..6usize).prop_flat_map(|(states, actions, outcomes)| {
        let outcome = (proptest::option::weighted(0.85, 0..states), 0.01..1.0, -5.0..3.0);
        vec(vec(vec(outcome, 1..=outcomes), actions.div_ceil(2)..=actions), states as usize)
            .prop_map(|states| mdp(&states))
    })
}

pub const RUN: Run = Run {
    gamma: 0.9,
    lambda: 0.0,
    alpha: 0.1,
    epsilon: 0.3,
    tolerance: 1e-6,
    max_iterations: 1_000_000,
    warmup: 10,
    seed: 0,
    episodes: 20,
    max_steps: 30,
    batch: 8,
    sync: 0,
    learning_rate: 1e-3,
    targets: Targets::Table,
};

pub fn job(mdp: &Arc<Mdp>, algo: Algo, criterion: Criterion, precision: Precision, runs: Vec<Run>) -> Job {
    let net = (algo == Algo::Dqn).then(|| Net::Mlp(Hidden::new(&[20, 7])));
    let kind =
        Kind { algo, criterion, precision, buffer: if algo == Algo::QlReplay || net.is_some() { 25 } else { 0 }, net };
    let keep = Keep { values: true, curves: true, weights: true };
    Job { mdp: mdp.clone(), kind, keep, is_yardstick: false, runs, work: 1.0, run_bytes: 1000, model_bytes: 1000 }
}

pub fn solve_with(options: Options, job: &Job) -> Vec<Solution> {
    let cpu = Cpu::new(&Options { threads: Some(1), memory: Some(1 << 30), ..options }).unwrap();
    cpu.solve(std::slice::from_ref(job), &Progress::default()).unwrap().remove(0)
}

/// One run at a time.
pub fn solve(job: &Job) -> Vec<Solution> {
    solve_with(Options { backend: BackendChoice::Scalar, ..Options::default() }, job)
}
