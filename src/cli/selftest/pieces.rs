//! The checks of single pieces: the criteria on their own, and the networks' training steps.

use strum::VariantArray;

use crate::backend::probe::{Fit, Gambles, Phase, Platform};
use crate::{NetKind, Precision, Result, Tensor};

/// Enough for Adam's moments to matter.
const STEPS: usize = 3;

/// For each form of the backup and the update, whether `platform` gives the bits of the scalar code.
pub fn criteria(platform: &Platform) -> Result<Vec<bool>> {
    let mut agreed = Vec::new();
    for &precision in Precision::VARIANTS {
        for (outcomes, is_naive) in [Some(2), Some(5), None].into_iter().flat_map(|form| [(form, false), (form, true)])
        {
            let sums = |platform: &Platform| {
                let mut probe = platform.criterion(Gambles { is_naive, precision, outcomes }, 64)?;
                probe.run().and_then(|()| probe.sums())
            };
            agreed.push(sums(platform)? == sums(&Platform::cpu(None))?);
        }
    }
    Ok(agreed)
}

/// For each phase of a few training steps, whether `platform` is within rounding of the scalar code.
///
/// Every phase starts from the scalar code's own weights and gradient. Left to themselves, two runs drift apart by
/// rounding until one crosses the kink of a ReLU or a pool before the other, and from then on they have nothing in common.
pub fn networks(platform: &Platform) -> Result<Vec<bool>> {
    let (scalar, mut agreed) = (Platform::cpu(None), Vec::new());
    for fit in [Fit::new(NetKind::Cnn, 4), Fit::new(NetKind::Mlp, 10)] {
        let (mut own, mut reference) = (platform.network(&fit, 2)?, scalar.network(&fit, 1)?);
        for &phase in (0..STEPS).flat_map(|_| Phase::VARIANTS) {
            own.run(phase)?;
            reference.run(phase)?;
            let (got, expected) = (own.result(phase)?, reference.result(phase)?);
            // Sums have another order on each backend, but Adam works on each weight alone.
            let tolerance = if phase == Phase::Adam { 1e-6 } else { 1e-4 };
            let mut pairs = fit.tensors(phase, &got).into_iter().zip(fit.tensors(phase, &expected));
            agreed.push(pairs.all(|(got, expected)| is_close(&got, &expected, tolerance)));
            own.replace(phase, &expected)?;
        }
    }
    Ok(agreed)
}

/// Whether every entry is within `tolerance` times the largest that is expected. A NaN never is.
fn is_close(got: &Tensor, expected: &Tensor, tolerance: f32) -> bool {
    let largest = expected.values.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    got.values.iter().zip(&expected.values).all(|(got, expected)| (got - expected).abs() <= tolerance * largest)
}
