//! Probes run one piece of an algorithm on its own, on any backend: a criterion, or a phase of a network's training
//! step. `risksweep selftest` compares their results, and `cargo bench` times them.

mod cpu;

use super::cuda::Cuda;
use super::{Cpu, Gpu};
use crate::criterion::{Criterion, Risk};
use crate::error::{Error, Result};
use crate::model::{River, Size};
use crate::nn::cnn::Pictures;
use crate::nn::with_vectors;
use crate::nn::{Hidden, NetKind, Shape, Tensor};
use crate::num::Isa;
use crate::num::with_isa;
use crate::num::{Aligned, Float, Precision, random};
use crate::spec::Spec;

/// Numbers from −1 to 1, the same each time.
fn noise() -> impl FnMut() -> f64 {
    let mut stream = random::seeded(0);
    move || f64::from(random::next_word(&mut stream).cast_signed()) / f64::from(1u32 << 31)
}

/// The gambles that a criterion is applied to, for each of many values of λ.
#[derive(Clone, Copy, Debug)]
pub struct Gambles {
    /// Whether the criterion is `eeu`, and not `entropic`.
    pub is_naive: bool,
    /// How the values are stored.
    pub precision: Precision,
    /// The backup of so many outcomes, or with `None` the update of one number toward another.
    pub outcomes: Option<usize>,
}

impl Gambles {
    /// How many there are.
    pub const COUNT: usize = 512;

    pub(super) fn criterion(self) -> Criterion {
        if self.is_naive { Criterion::Eeu } else { Criterion::Entropic }
    }

    pub(super) fn length(self) -> usize {
        self.outcomes.unwrap_or(2)
    }

    /// The probability and the worth of each outcome, one gamble after the other. No precision overflows on them.
    pub(super) fn numbers<T: Float>(self) -> Vec<[T; 2]> {
        let (mut noise, length) = (noise(), self.length());
        let probability = |place: usize| (2 * (length - place)) as f64 / (length * (length + 1)) as f64;
        (0..Self::COUNT * length).map(|at| [probability(at % length), 4.0 * noise()].map(T::from_f64)).collect()
    }

    /// The parameters of so many `lanes`. Their λ go from −1.5 to 1.5, and then start again.
    pub(super) fn risks<T: Float>(lanes: usize) -> Vec<Risk<T>> {
        (0..lanes).map(|lane| Risk::new((lane % 64) as f64 / 21.0 - 1.5, 0.1, 4.0)).collect()
    }
}

/// A criterion and its gambles, ready to run.
pub trait CriterionProbe {
    /// Applies the criterion to every gamble, for each λ.
    fn run(&mut self) -> Result<()>;
    /// For each λ, the sum of the results. It is infinite if a utility left the range of the precision.
    fn sums(&self) -> Result<Vec<f64>>;
}

/// A part of a network's training step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Phase {
    /// From the weights to the outputs of every state.
    Forward,
    /// From a fresh forward pass to the gradient of its mean squared error.
    Backward,
    /// From the gradient to new weights.
    Adam,
}

/// A network on the river, and the values that it is fitted to.
pub struct Fit {
    pub(super) shape: Shape,
    pub(super) weights: Aligned<f32>,
    pub(super) states: usize,
    /// By state, and then by action.
    pub(super) targets: Vec<f32>,
}

impl Fit {
    const ACTIONS: usize = 4;
    pub(super) const LEARNING_RATE: f64 = 1e-3;

    /// On a river with so many cells a `side`.
    pub fn new(net: NetKind, side: u32) -> Self {
        let mdp = River { size: Size { rows: side, columns: side }, cost: 1.0, slip: 0.25 }.describe().finish();
        let shape = match net {
            NetKind::Cnn => {
                Shape::cnn(Pictures::of_grid(mdp.grid.as_ref().expect("the river is a grid")), Self::ACTIONS)
            }
            NetKind::Mlp => Shape::mlp(mdp.states(), Hidden::new(&[40, 24]), Self::ACTIONS),
        };
        let (mut noise, weights) = (noise(), shape.initial_weights(&mut random::seeded(1)));
        let targets = (0..mdp.states() * Self::ACTIONS).map(|_| 8.0 * noise() as f32).collect();
        Self { shape, weights, states: mdp.states(), targets }
    }

    /// The `result` of `phase`, as the tensors that it is made of.
    pub fn tensors(&self, phase: Phase, result: &[f32]) -> Vec<Tensor> {
        let outputs =
            || Tensor { name: "outputs".into(), shape: vec![self.states, Self::ACTIONS], values: result.into() };
        if phase == Phase::Forward { vec![outputs()] } else { self.shape.tensors(result) }
    }
}

/// Copies of a [`Fit`], which all do the same.
pub trait NetworkProbe {
    /// Does `phase`, and waits for it.
    fn run(&mut self, phase: Phase) -> Result<()>;
    /// The first copy's outputs, gradient or weights.
    fn result(&self, phase: Phase) -> Result<Vec<f32>>;
    /// Overwrites those, so that its next phase starts from another backend's numbers.
    fn replace(&mut self, phase: Phase, result: &[f32]) -> Result<()>;
}

/// One thread on one instruction set, or one GPU.
pub struct Platform {
    /// Such as `avx2`, `scalar` or `cuda0`.
    pub name: String,
    /// The settings that put a sweep on it, as `name=value` words.
    pub settings: String,
    /// The GPU, if it is one.
    pub gpu: Option<Gpu>,
    backend: Probed,
}

enum Probed {
    Cpu(Option<Isa>),
    Cuda(Cuda),
}

impl Platform {
    /// With `None`, the plain code that the others are checked against.
    pub fn cpu(isa: Option<Isa>) -> Self {
        let name = isa.map_or("scalar", <&str>::from);
        let settings = if isa.is_some() { format!("backend=cpu isa={name}") } else { "backend=scalar".into() };
        Self { name: name.into(), settings, gpu: None, backend: Probed::Cpu(isa) }
    }

    /// Opens `gpu`.
    pub fn gpu(gpu: Gpu) -> Result<Self> {
        let settings = format!("backend=cuda devices={}", gpu.number);
        let options = Spec::parse(&settings)?.options;
        let cuda = Cuda::open(&options, Cpu::new(&options)?, 0).map_err(Error::Backend)?.remove(0);
        Ok(Self { name: format!("cuda{}", gpu.number), settings, gpu: Some(gpu), backend: Probed::Cuda(cuda) })
    }

    /// How many of a GPU's multiprocessors there are to fill.
    pub fn multiprocessors(&self) -> Option<usize> {
        if let Probed::Cuda(cuda) = &self.backend { Some(cuda.multiprocessors()) } else { None }
    }

    /// For so many values of λ, which have to be a multiple of 64.
    pub fn criterion(&self, gambles: Gambles, lanes: usize) -> Result<Box<dyn CriterionProbe + '_>> {
        match &self.backend {
            &Probed::Cpu(isa) => Ok(with_isa(isa, (gambles, lanes))),
            Probed::Cuda(cuda) => cuda.probe_criterion(gambles, lanes),
        }
    }

    /// A GPU takes so many `copies`, and a thread one.
    pub fn network<'a>(&'a self, fit: &'a Fit, copies: usize) -> Result<Box<dyn NetworkProbe + 'a>> {
        match &self.backend {
            &Probed::Cpu(isa) => Ok(with_vectors(isa, fit)),
            Probed::Cuda(cuda) => cuda.probe_network(fit, copies),
        }
    }
}
