//! What the benchmarks need of the crate's insides. No part of the public interface.

use std::hint::black_box;
use std::time::Instant;

pub use crate::backend::probe::{Fit, Gambles, Phase, Platform};
use crate::nn::cnn::{Pictures, SIDE};
use crate::nn::{IsaOf, Network, Shape, Vectors};
use crate::nn::{WithVectors, with_vectors};
use crate::num::Isa;
use crate::num::{Real, random};

/// Twice the multiplications that 100 pictures need: 524,664 each going forward, and 336,438 going backward, where
/// max-pooling leaves a quarter of the convolutions' gradients.
pub const FLOPS_PER_STEP: f64 = 2.0 * 100.0 * (524_664.0 + 336_438.0);

/// One thread's rates, a second.
pub struct Rates {
    /// Training steps.
    pub steps: f64,
    /// Operations in a loop of nothing but fused multiply-adds.
    pub peak_flops: f64,
}

/// Times both on this thread.
pub fn plain_step(isa: Isa) -> Rates {
    with_vectors(Some(isa), PlainStep)
}

struct PlainStep;

impl WithVectors for PlainStep {
    type Output = Rates;

    fn with<V: Vectors>(self, isa: IsaOf<V>) -> Rates {
        let mut stream = random::seeded(0);
        let mut uniform = || (random::next_word(&mut stream) >> 8) as f32 / (1 << 24) as f32;
        let pictures =
            Pictures::new(&[[0.0; SIDE]; SIDE], 100, |_, picture| picture.as_flattened_mut().fill_with(&mut uniform));
        let (shape, targets) = (Shape::cnn(pictures, 4), [(); 400].map(|()| uniform() - 0.5));
        let (weights, states): (_, Vec<u32>) = (shape.initial_weights(&mut stream), (0..100).collect());

        let (began, steps) = (Instant::now(), 1000);
        // Short fits from fresh weights, so that no filter has had the time to die and save its work.
        for _ in 0..steps / 20 {
            let mut network = Network::<V>::new(isa, &shape, weights.clone(), 1e-4);
            for _ in 0..20 {
                for (outputs, targets) in network.forward(&states).zip(targets.chunks(4)) {
                    outputs.iter_mut().zip(targets).for_each(|(q, target)| *q = (*q - target) / 200.0);
                }
                assert!(network.step());
            }
        }
        Rates { steps: f64::from(steps) / began.elapsed().as_secs_f64(), peak_flops: peak_flops::<V::One>(isa) }
    }
}

fn peak_flops<R: Real<Float = f32>>(isa: R::Isa) -> f64 {
    let (began, rounds) = (Instant::now(), 50_000_000);
    R::accelerated(
        isa,
        #[inline(always)]
        || {
            let (mut sums, half) = (black_box([R::splat(isa, 1.0); 12]), black_box(R::splat(isa, 0.5)));
            for _ in 0..rounds {
                for chain in 0..12 {
                    sums[chain] = sums[chain].fma(half, half);
                }
            }
            black_box(sums);
        },
    );
    (2 * 12 * R::LANES * rounds) as f64 / began.elapsed().as_secs_f64()
}
