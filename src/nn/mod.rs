//! The two networks of `dqn`, their gradients and Adam, in `f32`. `kernels/nn` holds them for CUDA.
//!
//! A network is a *stem*, which turns a state into the first hidden layer, and then dense layers. Unlike the tabular
//! algorithms, it spreads one run over the lanes of a vector, so its last digits depend on the instruction set.

mod adam;
pub(crate) mod cnn;
mod dense;
mod isa;
mod network;
mod shape;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use adam::{BETA_1, BETA_2};
#[cfg(test)]
pub(crate) use adam::{EPSILON, NEGLIGIBLE};
pub(crate) use isa::{WithVectors, with_vectors};
pub(crate) use network::Network;
pub(crate) use shape::{Dense, Net, Shape};
pub use shape::{Hidden, NetKind, Tensor};

use crate::num::Real;

/// Rows of weights and activations are padded with zeros to a multiple of this, the widest vector.
pub(crate) const LINE: usize = 16;

/// The vectors that the layers work in.
pub(crate) trait Vectors: Copy + 'static {
    /// One register.
    type One: Real<Float = f32>;
    /// As many registers as leave room for twelve such vectors of running sums.
    type Wide: Real<Float = f32, Isa = <Self::One as Real>::Isa>;
}

impl<One: Real<Float = f32>, Wide: Real<Float = f32, Isa = One::Isa>> Vectors for (One, Wide) {
    type One = One;
    type Wide = Wide;
}

pub(crate) type IsaOf<V> = <<V as Vectors>::One as Real>::Isa;
