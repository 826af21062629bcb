//! The networks against PyTorch, and the training loop against a plain one with none of its shortcuts.

use proptest::prelude::*;

use super::DqnModel;
use crate::algo::Algo;
use crate::criterion::Criterion;
use crate::engine::learner::{Buffer, END, ROW, Row, best};
use crate::engine::{Job, Run, Targets};
use crate::engine::{LearnerSettings, NetworkSettings};
use crate::model::{River, Size};
use crate::nn::tests::{dense_pictures, noise, noisy_weights};
use crate::nn::{Hidden, IsaOf, Net, Network, Shape, Vectors};
use crate::nn::{WithVectors, with_vectors};
use crate::num::Isa;
use crate::num::{Aligned, Precision, random};
use crate::testing::{RUN, any_mdp, job, seeded, solve};

pub fn river_job(side: u32, net: Net, runs: Vec<Run>) -> Job {
    let mdp = River { size: Size { rows: side, columns: side }, cost: 1.0, slip: 0.25 }.describe().finish().into();
    let mut job = job(&mdp, Algo::Dqn, Criterion::Entropic, Precision::F32, runs);
    job.kind.net = Some(net);
    job
}

/// The first outputs and the first gradient of a fit to four targets a state, and the weights after five steps.
pub struct Fit {
    pub outputs: Vec<f32>,
    pub gradient: Vec<f32>,
    pub weights: Vec<f32>,
}

/// Holds `fit(job, model, weights, targets)` to `tests/reference/networks.json`.
pub fn check_against_pytorch(fit: impl Fn(&Job, &DqnModel, &Aligned<f32>, &[f32]) -> Fit) {
    let cases: serde_json::Value =
        serde_json::from_str(include_str!("../../../tests/reference/networks.json")).unwrap();
    for (name, side, net) in
        [("river", 10, Net::Cnn), ("dense", 3, Net::Cnn), ("mlp", 10, Net::Mlp(Hidden::new(&[24, 12])))]
    {
        let job = river_job(side, net, vec![RUN]);
        let mut model = DqnModel::new(&job);
        if name == "dense" {
            model.shape = Shape::cnn(dense_pictures(9), 4);
        }
        let (first, targets) = (noisy_weights(&model.shape), (0..4 * model.states.len()).map(|i| 8.0 * noise(50, i)));
        let fit = fit(&job, &model, &first, &targets.collect::<Vec<_>>());
        let moves: Vec<_> = fit.weights.iter().zip(first.iter()).map(|(after, before)| after - before).collect();
        let by_tensor = |flat: &[f32]| model.shape.tensors(flat).into_iter().map(|tensor| tensor.values).collect();

        // Adam divides by the gradient's size, which magnifies the rounding of the entries that nearly cancel.
        for (what, tensors, tolerance) in [
            ("outputs", vec![fit.outputs], 1e-5),
            ("gradients", by_tensor(&fit.gradient), 1e-4),
            ("moves", by_tensor(&moves), 5e-3),
        ] {
            let expected: Vec<Vec<f64>> = serde_json::from_value(cases[name][what].clone()).unwrap();
            assert_eq!(tensors.len(), expected.len());
            for (index, (tensor, expected)) in tensors.iter().zip(expected).enumerate() {
                let count = tensor.len() as f64;
                let size = (tensor.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / count).sqrt();
                let projection =
                    tensor.iter().enumerate().map(|(i, &x)| f64::from(x * noise(99, i))).sum::<f64>() / count.sqrt();
                let digest =
                    [size, projection].into_iter().chain((0..16).map(|i| tensor[i * tensor.len() / 16].into()));
                for (got, wanted) in digest.zip(&expected) {
                    assert!(
                        (got - wanted).abs() <= tolerance * expected[0],
                        "{name} {what} {index}: {got} for {wanted}"
                    );
                }
            }
        }
    }
}

struct FitOnCpu;

impl WithVectors for FitOnCpu {
    type Output = ();
    fn with<V: Vectors>(self, isa: IsaOf<V>) {
        check_against_pytorch(|_, model, weights, targets| {
            let mut network = Network::<V>::new(isa, &model.shape, weights.clone(), 1e-3);
            let outputs = network.forward(&model.states).flat_map(|row| row[..4].to_vec()).collect();
            let set_errors = |network: &mut Network<V>| {
                for (row, wanted) in network.forward(&model.states).zip(targets.chunks(4)) {
                    row.iter_mut().zip(wanted).for_each(|(q, wanted)| *q = (*q - wanted) * 2.0 / targets.len() as f32);
                }
            };
            set_errors(&mut network);
            let mut gradient = vec![f32::NAN; weights.len()];
            network.gradient(&mut gradient);
            for _ in 0..5 {
                set_errors(&mut network);
                assert!(network.step());
            }
            Fit { outputs, gradient, weights: network.weights.to_vec() }
        });
    }
}

#[test]
fn every_instruction_set_agrees_with_pytorch() {
    Isa::available().into_iter().map(Some).chain([None]).for_each(|isa| with_vectors(isa, FitOnCpu));
}

/// The final Q of a DQN that keeps a real frozen copy, and passes every transition through on its own.
fn plain_dqn(job: &Job, settings: &Run) -> Vec<f64> {
    type Plain<'a> = Network<'a, (f32, f32)>;
    let model = DqnModel::new(job);
    let (learner, (run, weights)) = (&model.learner, model.start(job, settings));
    let copy = |weights: &Aligned<f32>| Plain::new((), &model.shape, weights.clone(), settings.network.learning_rate);
    let (mut run, mut online, mut frozen, mut buffer) =
        (run.learner, copy(&weights), copy(&weights), Buffer::default());
    let state = |slot: u32| model.state_of[slot as usize / ROW];
    let q = |network: &mut Plain, row: u32| match row {
        END => vec![0.0],
        _ => network.forward(&[state(row)]).next().unwrap()[..learner.actions[row as usize / ROW] as usize].to_vec(),
    };
    let rows: Vec<u32> = model.states.iter().map(|&state| model.learner.rows[state as usize]).collect();
    let mut table = learner.blank.clone();
    for &row in &rows {
        q(&mut online, row).into_iter().zip(row as usize..).for_each(|(q, slot)| table[slot] = q);
    }
    let (direct, Run { parameter: lambda, alpha, gamma, .. }) =
        (settings.network.targets == Targets::Direct, *settings);
    let update = |q: f32, y: f64| {
        (((1.0 - alpha) * (lambda * f64::from(q)).exp() + alpha * (lambda * y).exp()).ln() / lambda) as f32
    };

    for _ in 0..settings.learner.episodes {
        while run.state != END {
            let row = if direct { q(&mut online, run.state) } else { learner.row(&table, run.state).to_vec() };
            let word = random::next_word(&mut run.stream);
            let action = row[..].choose(word, run.explore_below).0;
            let taken = learner.sample(run.state + action, random::next_word(&mut run.stream));
            buffer.push(taken, job.kind.buffer as usize);
            if !run.record_step(&learner.transitions[taken as usize]) {
                continue;
            }
            let mut fitted = Vec::new();
            for &taken in buffer.draw(run.batch, &mut run.stream) {
                let drawn = learner.transitions[taken as usize];
                let (slot, row) = (drawn.slot as usize, model.learner.rows[state(drawn.slot) as usize]);
                let y = f64::from(drawn.reward) + gamma * f64::from(best(&q(&mut frozen, drawn.next)).0);
                table[slot] = update(if direct { q(&mut online, row)[slot - row as usize] } else { table[slot] }, y);
                fitted.push((row, slot - row as usize, table[slot]));
            }
            if !direct {
                fitted = rows
                    .iter()
                    .flat_map(|&row| learner.row(&table, row).iter().enumerate().map(move |(a, &q)| (row, a, q)))
                    .collect();
            }
            let states: Vec<_> = fitted.iter().map(|entry| state(entry.0)).collect();
            for (outputs, &(_, action, target)) in online.forward(&states).zip(&fitted) {
                let error = (outputs[action] - target) * 2.0 / fitted.len() as f32;
                outputs.fill(0.0);
                outputs[action] = error;
            }
            online.step();
            run.updates += 1;
            if settings.network.sync > 0 && run.updates % u64::from(settings.network.sync) == 0 {
                frozen = copy(&online.weights);
            }
        }
        run.end_episode(learner, 0);
        if settings.network.sync == 0 {
            frozen = copy(&online.weights);
        }
    }
    rows.iter().flat_map(|&row| q(&mut online, row)).map(f64::from).collect()
}

/// Both kinds of targets, each with both ways of refreshing.
pub fn short_runs(seed: u64) -> Vec<Run> {
    let cases =
        [Targets::Table, Targets::Direct].into_iter().flat_map(|targets| [(targets, 0, -0.7), (targets, 3, 0.4)]);
    cases
        .map(|(targets, sync, lambda)| Run {
            parameter: lambda,
            alpha: 0.5,
            learner: LearnerSettings { seed, episodes: 4, max_steps: 10, warmup: 3, ..RUN.learner },
            network: NetworkSettings { targets, sync, ..RUN.network },
            ..RUN
        })
        .collect()
}

fn matches_the_plain_loop(job: &Job) {
    for (solution, run) in solve(job).iter().zip(&job.runs) {
        let (values, plain) = (&solution.greedy.as_ref().unwrap().values, plain_dqn(job, run));
        assert!(values.iter().zip(&plain).all(|(a, b)| (a - b).abs() < 1e-3), "{run:?}\n{values:?}\n{plain:?}");
    }
}

#[test]
fn the_shortcuts_change_nothing_for_the_cnn() {
    matches_the_plain_loop(&river_job(4, Net::Cnn, short_runs(1)));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_shortcuts_change_nothing_for_the_mlp(mdp in any_mdp(), seed in any::<u64>()) {
        matches_the_plain_loop(&job(&mdp, Algo::Dqn, Criterion::Entropic, Precision::F32, short_runs(seed)));
    }
}
