//! The features of `lspi`. Its least-squares fit Φω is the projection on their span, so an orthonormal basis of that
//! span is all that it needs: no system is solved, and features that depend on each other do no harm.

use crate::model::Size;
use crate::num::{Float, Precision, Real};

/// A feature is taken to depend on earlier ones if no more than this part of it lies outside their span.
const DEPENDENT: f64 = 1e-10;

/// Orthonormal vectors over the states that have actions.
#[derive(Clone, Debug)]
pub(crate) struct Basis(Vec<Vec<f64>>);

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// A cell's column and row, each scaled to [0, 1].
fn coordinates(size: Size, state: usize) -> (f64, f64) {
    let (y, x) = (state as u32 / size.columns, state as u32 % size.columns);
    (f64::from(x) / f64::from(size.columns - 1), f64::from(y) / f64::from(size.rows - 1))
}

impl Basis {
    /// By Gram–Schmidt, twice over, which makes it orthonormal to rounding.
    pub fn of(features: impl IntoIterator<Item = Vec<f64>>) -> Self {
        let mut basis: Vec<Vec<f64>> = Vec::new();
        for mut feature in features {
            let largest = feature.iter().fold(f64::MIN_POSITIVE, |largest, x| x.abs().max(largest));
            feature.iter_mut().for_each(|x| *x /= largest);
            let whole = dot(&feature, &feature).sqrt();
            for earlier in basis.iter().chain(&basis) {
                let along = dot(earlier, &feature);
                feature.iter_mut().zip(earlier).for_each(|(x, earlier)| *x -= along * earlier);
            }
            let left = dot(&feature, &feature).sqrt();
            if left > DEPENDENT * whole {
                basis.push(feature.into_iter().map(|x| x / left).collect());
            }
        }
        Self(basis)
    }

    /// All monomials up to a total `degree`. Chebyshev's polynomials have the same span, and keep their digits.
    pub fn polynomials(size: Size, states: &[usize], degree: u32) -> Self {
        let chebyshev = |power: u32, x: f64| (f64::from(power) * (2.0 * x - 1.0).acos()).cos();
        let powers = (0..=degree).flat_map(|total| (0..=total).map(move |across| (across, total - across)));
        Self::of(powers.map(|(across, down)| {
            let cells = states.iter().map(|&state| coordinates(size, state));
            // A zero of the polynomial must not leave a feature of rounding errors, so each has the constant added.
            cells.map(|(x, y)| 2.0 + chebyshev(across, x) * chebyshev(down, y)).collect()
        }))
    }

    /// A constant, and `count`×`count` evenly spaced Gaussians whose σ is their spacing.
    pub fn gaussians(size: Size, states: &[usize], count: u32) -> Self {
        let spacing = 1.0 / f64::from(count.max(2) - 1);
        let centre = |index: u32| if count == 1 { 0.5 } else { f64::from(index) * spacing };
        let bump = |index: u32| {
            let offsets = states
                .iter()
                .map(|&state| coordinates(size, state))
                .map(|(x, y)| (x - centre(index % count), y - centre(index / count)));
            offsets.map(|(x, y)| (-(x * x + y * y) / (2.0 * spacing * spacing)).exp()).collect()
        };
        Self::of([vec![1.0; states.len()]].into_iter().chain((0..count * count).map(bump)))
    }

    /// How many roundings of the largest value a projection can come to.
    pub(super) fn roundings(&self) -> f64 {
        self.0.first().map_or(0.0, |vector| 8.0 * (self.0.len() as f64 + (vector.len() as f64).sqrt()))
    }

    /// Replaces `new` by its fit, or by `old` outside `lanes`, and returns the largest change from `old`.
    pub(super) fn project<R: Real>(&self, precision: Precision, lanes: Option<R::Mask>, old: &[R], new: &mut [R]) -> R {
        accelerated!(R, old[0].isa(), {
            let zero = old[0].constant(0.0);
            let mut weights = vec![zero; self.0.len()];
            for (weight, vector) in weights.iter_mut().zip(&self.0) {
                for (value, &entry) in new.iter().zip(vector) {
                    *weight = value.fma(R::splat(zero.isa(), Float::from_f64(entry)), *weight);
                }
            }
            let mut change = zero;
            for (place, (value, &old)) in new.iter_mut().zip(old).enumerate() {
                let mut fit = zero;
                for (weight, vector) in weights.iter().zip(&self.0) {
                    fit = weight.fma(zero.constant(vector[place]), fit);
                }
                fit = precision.stored(fit);
                *value = if let Some(lanes) = lanes { R::select(lanes, fit, old) } else { fit };
                change = change.at_least(R::select(
                    value.finite(),
                    (*value - old).magnitude(),
                    zero.constant(f64::INFINITY),
                ));
            }
            change
        })
    }
}
