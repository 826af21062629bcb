//! From an instruction set that is chosen at run time to code that was compiled for it.

use fearless_simd::{Level, Simd};

/// A SIMD instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Isa {
    /// AVX-512, as on Ice Lake, Zen 4 and later.
    Avx512,
    /// AVX2 with FMA.
    Avx2,
    /// NEON on 64-bit Arm.
    Neon,
}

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
pub(crate) trait WithIsa {
    type Output;
    /// A chain of exp and log keeps the processor busy in `CHAINS` registers. `WIDE` is 2 where there are 32 registers.
    fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, simd: S) -> Self::Output;
    fn in_scalars(self) -> Self::Output;
}

pub(crate) fn with_isa<W: WithIsa>(isa: Option<Isa>, work: W) -> W::Output {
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
