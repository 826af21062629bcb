//! From an instruction set that is chosen at run time to code that was compiled for it.

use fearless_simd::{Level, Simd};

use crate::nn::{IsaOf, Vectors};
use crate::num::Pack;
use crate::spec::Isa;

impl Isa {
    /// The instruction sets that this processor has, the widest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let sets = [Level::new().as_avx512().map(|_| Self::Avx512), Level::new().as_avx2().map(|_| Self::Avx2)];
        #[cfg(target_arch = "aarch64")]
        let sets = [Level::new().as_neon().map(|_| Self::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let sets = [None];
        sets.into_iter().flatten().collect()
    }
}

/// Work that is compiled for each instruction set.
pub(super) trait WithIsa {
    type Output;
    /// A chain of exp and log keeps the processor busy in `CHAINS` registers. `WIDE` is 2 where there are 32 registers.
    fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, simd: S) -> Self::Output;
    fn in_scalars(self) -> Self::Output;
}

pub(super) fn with_isa<W: WithIsa>(isa: Option<Isa>, work: W) -> W::Output {
    const FOUND: &str = "the instruction set was found on this processor";
    match isa {
        #[cfg(target_arch = "x86_64")]
        Some(Isa::Avx512) => work.in_vectors::<_, 4, 2>(Level::new().as_avx512().expect(FOUND)),
        #[cfg(target_arch = "x86_64")]
        Some(Isa::Avx2) => work.in_vectors::<_, 8, 1>(Level::new().as_avx2().expect(FOUND)),
        #[cfg(target_arch = "aarch64")]
        Some(Isa::Neon) => work.in_vectors::<_, 4, 2>(Level::new().as_neon().expect(FOUND)),
        _ => work.in_scalars(),
    }
}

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
