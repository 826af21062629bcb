//! One run's network: its weights, its optimiser and its latest pass.

use super::adam::Adam;
use super::cnn::Stem;
use super::dense::{add, sum_rows};
use super::{IsaOf, Shape, Vectors};
use crate::num::Aligned;

/// Takes the weights that start at an index, and their gradient.
type Apply<'a> = dyn FnMut(&mut Adam, usize, &mut [f32], &[f32]) + 'a;

pub(crate) struct Network<'a, V: Vectors> {
    isa: IsaOf<V>,
    shape: &'a Shape,
    pub weights: Aligned<f32>,
    adam: Adam,
    cnn: Option<Stem<'a>>,
    /// The states of the latest pass, if it is still valid. A state's *place* is its index here.
    states: Vec<u32>,
    /// Each layer's row for each place, before its ReLU. Going backward, errors take their place.
    layers: Vec<Aligned<f32>>,
    /// Gradients are applied a part at a time, while that part is in cache.
    part: Aligned<f32>,
}

impl<'a, V: Vectors> Network<'a, V> {
    pub fn new(isa: IsaOf<V>, shape: &'a Shape, weights: Aligned<f32>, rate: f64) -> Self {
        let (adam, cnn) = (Adam::new(weights.len(), rate), shape.pictures.as_ref().map(Stem::new));
        let layers = vec![Aligned::zeros(0); shape.layers.len() + 1];
        Self { isa, shape, weights, adam, cnn, states: Vec::new(), layers, part: Aligned::zeros(0) }
    }

    /// Passes `states` through, and returns a row of outputs for each. To train, replace every output by the
    /// loss's derivative in it, and [`step`](Self::step).
    pub fn forward(&mut self, states: &[u32]) -> std::slice::ChunksExactMut<'_, f32> {
        let (isa, shape) = (self.isa, self.shape);
        if self.states != states {
            states.clone_into(&mut self.states);
            let width = shape.layers[0].inputs;
            self.layers[0].resize(states.len() * width);
            match &mut self.cnn {
                Some(cnn) => cnn.forward::<V>(isa, &self.weights, states, &mut self.layers[0]),
                None => accelerated!(V::One, isa, {
                    for (&state, row) in states.iter().zip(self.layers[0].chunks_exact_mut(width)) {
                        row.copy_from_slice(&self.weights[state as usize * width..][..width]);
                        add::<V::One>(isa, &self.weights[shape.layers[0].first - width..][..width], row);
                    }
                }),
            }
            for (index, layer) in shape.layers.iter().enumerate() {
                let (before, after) = self.layers.split_at_mut(index + 1);
                after[0].resize(states.len() * layer.width());
                layer.forward::<V::One>(isa, &self.weights, &before[index], &mut after[0]);
            }
        }
        self.layers[shape.layers.len()].chunks_exact_mut(shape.last().width())
    }

    /// Takes one Adam step. Returns false if that made a weight or a moment infinite or NaN.
    pub fn step(&mut self) -> bool {
        let isa = self.isa;
        self.adam.begin_step();
        self.backward(&mut |adam, first, weights, gradient| adam.apply::<V::One>(isa, first, weights, gradient));
        !self.adam.overflowed
    }

    /// The first half of [`step`](Self::step), on its own: sets `whole` to the gradient.
    pub fn gradient(&mut self, whole: &mut [f32]) {
        self.backward(&mut |_, first, _, gradient| whole[first..][..gradient.len()].copy_from_slice(gradient));
    }

    /// The second half.
    pub fn descend(&mut self, gradient: &[f32]) {
        self.adam.begin_step();
        self.adam.apply::<V::One>(self.isa, 0, &mut self.weights, gradient);
        self.forget_pass();
    }

    /// Makes the next pass compute its outputs, even for the same states.
    pub fn forget_pass(&mut self) {
        self.states.clear();
    }

    /// Hands each part of the gradient to `apply`, once the backward pass has no more need of those weights.
    fn backward(&mut self, apply: &mut Apply) {
        let Self { isa, shape, weights, adam, layers, part, .. } = self;
        let mut apply = |weights: &mut [f32], first: usize, gradient: &[f32]| {
            apply(adam, first, &mut weights[first..][..gradient.len()], gradient);
        };
        for (index, layer) in shape.layers.iter().enumerate().rev() {
            let (before, after) = layers.split_at_mut(index + 1);
            part.resize(layer.end() - layer.first);
            layer.backward::<V::One>(*isa, weights, &after[0], &mut before[index], part);
            apply(weights, layer.first, part);
        }
        if let Some(cnn) = &mut self.cnn {
            cnn.backward::<V>(*isa, weights, &layers[0], apply);
        } else {
            let (width, end) = (shape.layers[0].inputs, shape.layers[0].first);
            part.resize(end);
            part.fill(0.0);
            for (&state, row) in self.states.iter().zip(layers[0].chunks_exact(width)) {
                add::<f32>((), row, &mut part[state as usize * width..][..width]);
            }
            accelerated!(V::One, *isa, { sum_rows::<V::One>(*isa, &layers[0], &mut part[end - width..]) });
            apply(weights, 0, part);
        }
        self.forget_pass();
    }
}
