//! Where each weight of a network lies in its one flat array, and what PyTorch calls it.

use std::fmt;

use super::LINE;
use super::cnn::{self, Pictures};
use crate::model::Footprint;
use crate::num::{Aligned, random};

/// The two networks of `dqn`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum NetKind {
    /// Two convolutions and a dense layer, over a picture of the state.
    Cnn,
    /// Dense layers, over the one-hot state.
    Mlp,
}

/// The widths of an `mlp`'s hidden layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hidden([u16; Self::MOST_LAYERS]);

impl Hidden {
    pub(crate) const MOST_LAYERS: usize = 8;
    pub(crate) const WIDEST: u64 = 4096;

    /// At most `MOST_LAYERS` widths, from 1 to `WIDEST`.
    pub(crate) fn new(widths: &[u64]) -> Self {
        Self(std::array::from_fn(|layer| widths.get(layer).map_or(0, |&width| width as u16)))
    }

    /// From the input's side.
    pub fn widths(&self) -> impl Iterator<Item = usize> + use<> {
        self.0.into_iter().take_while(|&width| width > 0).map(usize::from)
    }
}

impl fmt::Display for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.widths().map(|width| width.to_string()).collect::<Vec<_>>().join("x"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Net {
    Cnn,
    Mlp(Hidden),
}

/// Sizes that are known before the model is built.
impl Net {
    /// The padded width of each layer, the outputs' included.
    fn widths(self, model: &Footprint) -> Vec<u64> {
        let hidden = match self {
            Self::Cnn => vec![cnn::UNITS],
            Self::Mlp(hidden) => hidden.widths().collect(),
        };
        let widths = hidden.into_iter().map(|width| width as u64).chain([model.actions]);
        widths.map(|width| width.next_multiple_of(LINE as u64)).collect()
    }

    fn dense_weights(self, model: &Footprint) -> u64 {
        self.widths(model).windows(2).map(|pair| (pair[0] + 1) * pair[1]).sum()
    }

    pub fn weights(self, model: &Footprint) -> u64 {
        let stem =
            if self == Self::Cnn { cnn::STEM_WEIGHTS as u64 } else { (model.states + 1) * self.widths(model)[0] };
        stem + self.dense_weights(model)
    }

    /// Roughly the multiplications that training on one state takes.
    pub fn products(self, model: &Footprint) -> f64 {
        3.0 * self.dense_weights(model) as f64 + if self == Self::Cnn { 1e5 } else { 0.0 }
    }

    /// At least what a run takes to pass so many `states` through at once.
    pub fn working_bytes(self, model: &Footprint, states: u64) -> u64 {
        let stem = if self == Self::Cnn { 100_000 + 4000 * model.states } else { 0 };
        16 * self.weights(model) + 4 * states * self.widths(model).iter().sum::<u64>() + stem
    }

    /// Roughly what all runs share.
    pub fn shared_bytes(self, model: &Footprint) -> u64 {
        if self == Self::Cnn { 500_000 + 6000 * model.states } else { 0 }
    }
}

/// A weight or a bias as PyTorch holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its key in a `state_dict`.
    pub name: String,
    /// Outputs first.
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f32>,
}

/// Where a [`Tensor`] lies among the weights.
struct Placement {
    name: String,
    first: usize,
    /// Each dimension's length and stride. A dimension that PyTorch flattens takes several.
    axes: Vec<(usize, usize)>,
    shape: Vec<usize>,
}

impl Placement {
    /// In the tensor's row-major order.
    fn places(&self) -> Vec<usize> {
        let spread = |places: Vec<usize>, &(length, stride): &(usize, usize)| {
            places.into_iter().flat_map(|place| (0..length).map(move |index| place + index * stride)).collect()
        };
        self.axes.iter().fold(vec![self.first], spread)
    }
}

/// A layer after the stem: a row of `inputs` weights for each output, and then the biases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dense {
    pub first: usize,
    /// Padded to whole lines.
    pub inputs: usize,
    pub outputs: usize,
}

impl Dense {
    pub fn width(&self) -> usize {
        self.outputs.next_multiple_of(LINE)
    }

    /// Rows are worked on four at a time.
    pub fn rows(&self) -> usize {
        self.outputs.next_multiple_of(4)
    }

    pub fn biases(&self) -> usize {
        self.first + self.rows() * self.inputs
    }

    pub fn end(&self) -> usize {
        self.biases() + self.width()
    }
}

/// What all the runs of one network on one model share.
pub(crate) struct Shape {
    /// What a `cnn` sees. The stem of an `mlp` is instead a row of weights for each state, and then the biases.
    pub pictures: Option<Pictures>,
    /// The stem's outputs.
    pub units: usize,
    pub layers: Vec<Dense>,
    placements: Vec<Placement>,
}

impl Shape {
    pub fn cnn(pictures: Pictures, actions: usize) -> Self {
        let mut shape =
            Self { pictures: Some(pictures), units: cnn::UNITS, layers: Vec::new(), placements: Vec::new() };
        for (name, first, axes, biases) in cnn::stem_layout() {
            let dimensions = axes.iter().map(|axis| axis.0);
            let flattened = vec![axes[0].0, dimensions.clone().skip(1).product()];
            shape.place(
                name,
                first,
                axes.clone(),
                if name == "fc1" { flattened } else { dimensions.collect() },
                biases,
            );
        }
        shape.with_layers(cnn::STEM_WEIGHTS, &[cnn::UNITS, actions])
    }

    pub fn mlp(states: usize, hidden: Hidden, actions: usize) -> Self {
        let widths: Vec<_> = hidden.widths().chain([actions]).collect();
        let mut shape = Self { pictures: None, units: widths[0], layers: Vec::new(), placements: Vec::new() };
        let row = widths[0].next_multiple_of(LINE);
        shape.place("fc1", 0, vec![(widths[0], 1), (states, row)], vec![widths[0], states], states * row);
        shape.with_layers((states + 1) * row, &widths)
    }

    fn with_layers(mut self, mut first: usize, widths: &[usize]) -> Self {
        for (index, pair) in widths.windows(2).enumerate() {
            let layer = Dense { first, inputs: pair[0].next_multiple_of(LINE), outputs: pair[1] };
            let axes = vec![(pair[1], layer.inputs), (pair[0], 1)];
            self.place(&format!("fc{}", index + 2), first, axes, vec![pair[1], pair[0]], layer.biases());
            self.layers.push(layer);
            first = layer.end();
        }
        self
    }

    fn place(&mut self, layer: &str, first: usize, axes: Vec<(usize, usize)>, shape: Vec<usize>, biases: usize) {
        let bias = Placement {
            name: format!("{layer}.bias"),
            first: biases,
            axes: vec![(shape[0], 1)],
            shape: vec![shape[0]],
        };
        self.placements.extend([Placement { name: format!("{layer}.weight"), first, axes, shape }, bias]);
    }

    pub fn last(&self) -> &Dense {
        &self.layers[self.layers.len() - 1]
    }

    /// The length of the flat array, padding included. The padding has no gradient, and so stays 0.
    pub fn weights(&self) -> usize {
        self.last().end()
    }

    /// The flat array whose tensor `t` has `value(t, its shape)` next, in row-major order.
    pub fn weights_from(&self, mut value: impl FnMut(usize, &[usize]) -> f32) -> Aligned<f32> {
        let mut weights = Aligned::zeros(self.weights());
        for (tensor, placement) in self.placements.iter().enumerate() {
            placement.places().into_iter().for_each(|place| weights[place] = value(tensor, &placement.shape));
        }
        weights
    }

    /// Glorot-uniform weights and zero biases.
    pub fn initial_weights(&self, stream: &mut [u32; 4]) -> Aligned<f32> {
        self.weights_from(|_, shape| {
            let [outputs, inputs, taps @ ..] = shape else { return 0.0 };
            let limit = (6.0 / ((inputs + outputs) * taps.iter().product::<usize>()) as f32).sqrt();
            random::next_word(stream) as i32 as f32 / (1u32 << 31) as f32 * limit
        })
    }

    pub fn tensors(&self, weights: &[f32]) -> Vec<Tensor> {
        let tensor = |placement: &Placement| Tensor {
            name: placement.name.clone(),
            shape: placement.shape.clone(),
            values: placement.places().into_iter().map(|place| weights[place]).collect(),
        };
        self.placements.iter().map(tensor).collect()
    }
}
