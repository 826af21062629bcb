//! Compiles a network's code for each instruction set.

use fearless_simd::Simd;

use super::{IsaOf, Vectors};
use crate::num::{Isa, Pack, WithIsa, with_isa};

/// Work that is compiled for the networks' vectors of each instruction set.
pub(crate) trait WithVectors {
    type Output;
    fn with<V: Vectors>(self, isa: IsaOf<V>) -> Self::Output;
}

pub(crate) fn with_vectors<W: WithVectors>(isa: Option<Isa>, work: W) -> W::Output {
    struct ForNetworks<W>(W);

    impl<W: WithVectors> WithIsa for ForNetworks<W> {
        type Output = W::Output;
        fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, simd: S) -> W::Output {
            self.0.with::<(Pack<S, S::f32s, 1>, Pack<S, S::f32s, WIDE>)>(simd)
        }
        fn in_scalars(self) -> W::Output {
            self.0.with::<(f32, f32)>(())
        }
    }
    with_isa(isa, ForNetworks(work))
}
