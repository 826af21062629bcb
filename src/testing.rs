//! Random models and small conveniences for the unit tests.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::algo::Algo;
use crate::backend::Cpu;
use crate::criterion::{Criterion, Parameter, Utility};
use crate::engine::{Job, JobInputs, Kind, Memory, Outputs, Run, Solution, Span, Targets};
use crate::engine::{LearnerSettings, NetworkSettings, PlannerSettings, Processor};
use crate::model::{Mdp, MdpBuilder, Outcome};
use crate::nn::{Hidden, Net};
use crate::num::Precision;
use crate::policy::Policy;
use crate::progress::Progress;
use crate::spec::{BackendChoice, Options};

/// The same `cases` on every run of the tests.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default() }
}

/// Each outcome as (next state or `None`, weight, reward).
pub type Action = Vec<(Option<u32>, f64, f64)>;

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
pub fn any_states() -> impl Strategy<Value = Vec<Vec<Action>>> {
    (1..7u32, 1..7usize, 1..6usize).prop_flat_map(|(states, actions, outcomes)| {
        let outcome = (proptest::option::weighted(0.85, 0..states), 0.01..1.0, -5.0..3.0);
        vec(vec(vec(outcome, 1..=outcomes), actions.div_ceil(2)..=actions), states as usize)
    })
}

pub fn any_mdp() -> impl Strategy<Value = Arc<Mdp>> {
    any_states().prop_map(|states| mdp(&states))
}

/// The same `states`, but each outcome that ended the episode leads to the first state.
pub fn endless(mut states: Vec<Vec<Action>>) -> Vec<Vec<Action>> {
    states.iter_mut().flatten().flatten().for_each(|outcome| _ = outcome.0.get_or_insert(0));
    states
}

/// Such models, of which half start in several states, and a quarter never end.
pub fn any_started_mdp() -> impl Strategy<Value = Arc<Mdp>> {
    (any_states(), any::<bool>(), 0..4).prop_map(|(states, spreads, quarter)| {
        let mut mdp = mdp(&if quarter == 0 { endless(states) } else { states });
        let states = mdp.states();
        let chances = (0..states).map(|state| (state, (state + 1) as f64 / (states * (states + 1) / 2) as f64));
        if spreads {
            Arc::get_mut(&mut mdp).unwrap().start_in(chances);
        }
        mdp
    })
}

/// Maps `unit`, from −1 to 1, to a parameter that `criterion` takes.
pub fn parameter(criterion: Criterion, unit: f64) -> f64 {
    match criterion.traits().parameter {
        Some(Parameter::Lambda) => 3.0 * unit,
        Some(Parameter::Kappa) => 0.99 * unit,
        Some(Parameter::Radius) => 2.0 * unit.powi(4),
        Some(Parameter::Beta | Parameter::Level) => unit.abs().max(1e-3),
        None => 0.0,
    }
}

pub const RUN: Run = Run {
    gamma: 0.9,
    parameter: 0.0,
    alpha_decay: 0.0,
    alpha: 0.1,
    planner: PlannerSettings {
        horizon: 0,
        risky_steps: 0,
        tail_parameter: 0.0,
        truncation: 0.0,
        tolerance: 1e-6,
        max_iterations: 1_000_000,
    },
    learner: LearnerSettings {
        q_init: 0.0,
        policy: None,
        epsilon: 0.3,
        warmup: 10,
        seed: 0,
        episodes: 20,
        max_steps: 30,
        batch: 8,
    },
    network: NetworkSettings { sync: 0, learning_rate: 1e-3, targets: Targets::Table },
};

/// Its span is that of the first run.
pub fn job(mdp: &Arc<Mdp>, algo: Algo, criterion: Criterion, precision: Precision, runs: Vec<Run>) -> Job {
    let net = (algo == Algo::Dqn).then(|| Net::Mlp(Hidden::new(&[20, 7])));
    let longest = runs.iter().map(|run| run.learner.max_steps).max().unwrap_or(0);
    let buffer = if algo == Algo::Mc { longest } else { 25 * u32::from(algo == Algo::QlReplay || net.is_some()) };
    let span = if criterion.traits().is_whole {
        Span::Horizon
    } else if algo == Algo::Rvi {
        Span::LongRun
    } else if algo.declared().backs_up() {
        Span::of(runs[0].gamma, runs[0].planner.horizon)
    } else {
        Span::Discounted
    };
    let decays = criterion.traits().is_whole || runs.iter().any(|run| run.alpha_decay > 0.0);
    let kind = Kind {
        algorithm: algo.declared(),
        criterion,
        precision,
        utility: Utility::LINEAR,
        span,
        decays,
        buffer,
        net,
        is_limited: false,
    };
    let (outputs, inputs) =
        (Outputs { values: true, curves: true, weights: true, ..Outputs::default() }, JobInputs::default());
    Job {
        mdp: mdp.clone(),
        prepared: None,
        kind,
        outputs,
        inputs,
        is_auxiliary: false,
        runs,
        work: 1.0,
        memory: Memory { run: 1000, lane: 80 * u64::from(buffer), shared: 1000 },
    }
}

pub fn solve_with(options: Options, job: &Job) -> Vec<Solution> {
    let cpu = Cpu::new(&Options { threads: options.threads.or(Some(1)), memory: Some(1 << 30), ..options }).unwrap();
    cpu.solve(&[job], &Progress::default()).unwrap().remove(0)
}

/// The solutions of a job that works in rounds.
pub fn solve_in_rounds(job: &Job) -> Vec<Solution> {
    let cpu = Cpu::new(&Options { threads: Some(1), memory: Some(1 << 30), ..Options::default() }).unwrap();
    crate::engine::solve_in_rounds(job, &cpu, &Progress::default()).unwrap()
}

/// Each return that `policy` can have within `steps`, with its probability, by going down every path.
pub fn every_return(mdp: &Mdp, policy: &Policy, gamma: f64, steps: u32) -> Vec<(f64, f64)> {
    let (mut paths, mut ended): (Vec<_>, _) =
        (mdp.starts.iter().map(|own| (own.next, 0.0, own.probability)).collect(), Vec::new());
    for step in 0..steps {
        for (state, earned, mass) in std::mem::take(&mut paths) {
            let Some(state) = state.map(|state| state as usize) else {
                ended.push((earned, mass));
                continue;
            };
            for (action, chance) in policy.chances(step, state, earned) {
                let outcomes = mdp.outcomes(mdp.pairs(state).start + action as usize).iter();
                paths.extend(outcomes.map(|own| {
                    (own.next, earned + gamma.powi(step as i32) * own.reward, mass * chance * own.probability)
                }));
            }
        }
    }
    ended.extend(paths.into_iter().map(|(_, earned, mass)| (earned, mass)));
    ended.sort_by(|a, b| a.0.total_cmp(&b.0));
    ended
}

/// One run at a time.
pub fn solve(job: &Job) -> Vec<Solution> {
    solve_with(Options { backend: BackendChoice::Scalar, ..Options::default() }, job)
}

/// Checks that a generated file, at a path from the project's root, holds `text`. `scripts/renew-kernels` rewrites it.
pub fn assert_generated(path: &str, text: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    let is_current = || std::fs::read_to_string(&file).is_ok_and(|stored| stored.replace("\r\n", "\n") == text);
    if std::env::var_os("RISKSWEEP_RENEWING").is_some() && !is_current() {
        std::fs::write(&file, text).unwrap();
    }
    assert!(is_current(), "{path} is out of date; run scripts/renew-kernels");
}
