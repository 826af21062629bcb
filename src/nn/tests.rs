//! The networks' gradients against finite differences, and the shared background against whole pictures.

use super::cnn::{Picture, Pictures, SIDE, background, disc};
use super::{Hidden, Network, Shape};
use crate::model::{River, Size};
use crate::num::Aligned;

/// As in `tests/reference/make_networks.py`.
pub fn noise(stream: usize, index: usize) -> f32 {
    let word = (index as u32).wrapping_mul(2654435761).wrapping_add(stream as u32 * 40503 + 12345);
    ((word ^ word >> 15).wrapping_mul(506952113) >> 8) as f32 / (1 << 23) as f32 - 1.0
}

pub fn noisy_weights(shape: &Shape) -> Aligned<f32> {
    let mut counts = [0; 20];
    shape.weights_from(|tensor, dimensions| {
        let inputs = dimensions[1..].iter().product::<usize>() as f64;
        counts[tensor] += 1;
        (f64::from(noise(tensor, counts[tensor] - 1)) * if dimensions.len() > 1 { 2.0 / inputs.sqrt() } else { 0.1 })
            as f32
    })
}

pub fn dense_pictures(states: usize) -> Pictures {
    Pictures::new(&[[0.0; SIDE]; SIDE], states, |state, picture| {
        picture
            .as_flattened_mut()
            .iter_mut()
            .zip(state * SIDE * SIDE..)
            .for_each(|(pixel, index)| *pixel = noise(60, index));
    })
}

/// The outputs for `states`, and the gradient of Σ noise·output.
fn pass(shape: &Shape, weights: Aligned<f32>, states: &[u32]) -> (f64, Vec<f32>) {
    let (mut network, mut sum) = (Network::<(f32, f32)>::new((), shape, weights, 0.0), 0.0);
    for (place, outputs) in network.forward(states).enumerate() {
        for (action, output) in outputs[..shape.last().outputs].iter_mut().enumerate() {
            sum += f64::from(noise(place, action) * std::mem::replace(output, noise(place, action)));
        }
    }
    let mut gradient = vec![f32::NAN; shape.weights()];
    network.gradient(&mut gradient);
    (sum, gradient)
}

fn river_grid(rows: u32, columns: u32) -> crate::model::Grid {
    River { size: Size { rows, columns }, cost: 1.0, slip: 0.25 }.describe().finish().grid.unwrap()
}

#[test]
fn gradients_match_finite_differences() {
    let mlp = Shape::mlp(9, Hidden::new(&[33, 5, 18]), 7);
    for shape in [Shape::cnn(Pictures::of_grid(&river_grid(7, 12)), 4), Shape::cnn(dense_pictures(9), 3), mlp] {
        let (weights, states) = (noisy_weights(&shape), [8, 2, 5, 2]);
        let gradient = pass(&shape, weights.clone(), &states).1;
        for (tensor, part) in shape.tensors(&gradient).iter().enumerate() {
            // Along the gradient of one tensor, the slope is that gradient's length.
            let length = part.values.iter().map(|g| g * g).sum::<f32>().sqrt();
            let moved = |by: f32| {
                let mut along = part.values.iter();
                let mut moved = shape
                    .weights_from(|other, _| if other == tensor { by * along.next().unwrap() / length } else { 0.0 });
                moved.iter_mut().zip(weights.iter()).for_each(|(moved, weight)| *moved += weight);
                pass(&shape, moved, &states).0
            };
            let slope = (moved(1e-3) - moved(-1e-3)) / 2e-3;
            assert!((slope / f64::from(length) - 1.0).abs() < 0.01, "{}: {slope} against {length}", part.name);
        }
    }
}

#[test]
fn sharing_the_background_changes_nothing_but_rounding() {
    for grid in [river_grid(10, 10), river_grid(3, 20), river_grid(2, 2)] {
        // No cell of any picture is that of this background, so nothing is shared.
        let whole = Pictures::new(&[[-0.125; SIDE]; SIDE], grid.terrain.len(), |state, picture: &mut Picture| {
            *picture = background(&grid);
            disc(grid.size, state).for_each(|(row, column)| picture[row][column] = 1.0);
        });
        assert_eq!(whole.windows.len(), 36 * (grid.terrain.len() + 1));
        assert!(
            !whole.differ_in_few_cells() && (grid.size.rows == 2 || Pictures::of_grid(&grid).differ_in_few_cells())
        );
        let states: Vec<u32> = (0..grid.terrain.len() as u32).rev().step_by(3).collect();
        let [shared, plain] = [Pictures::of_grid(&grid), whole].map(|pictures| {
            let shape = Shape::cnn(pictures, 4);
            pass(&shape, noisy_weights(&shape), &states)
        });
        let largest = plain.1.iter().fold(0.0, |largest, g| g.abs().max(largest));
        assert!((shared.0 - plain.0).abs() < 1e-4);
        assert!(shared.1.iter().zip(&plain.1).all(|(a, b)| (a - b).abs() < 1e-5 * largest));
    }
}

#[test]
fn a_grid_is_too_fine_exactly_when_two_states_look_the_same() {
    for (rows, columns) in [(10, 10), (47, 47), (60, 60), (94, 94), (93, 3), (2, 94), (2, 95), (2, 47)] {
        let size = Size { rows, columns };
        let discs: std::collections::HashSet<Vec<_>> =
            (0..rows * columns).map(|state| disc(size, state as usize).collect()).collect();
        assert_eq!(Pictures::can_tell_apart(size), discs.len() as u32 == rows * columns, "{size}");
    }
}

#[test]
fn initial_weights_are_glorot_uniform_and_biases_zero() {
    let shape = Shape::cnn(dense_pictures(1), 4);
    let tensors = shape.tensors(&shape.initial_weights(&mut crate::num::random::seeded(0)));
    for (pair, fans) in tensors.chunks(2).zip([49 + 294, 96 + 192, 432 + 216, 216 + 4]) {
        let (limit, weights) = ((6.0 / fans as f32).sqrt(), &pair[0].values);
        let variance = weights.iter().map(|w| w * w).sum::<f32>() / weights.len() as f32;
        assert!(weights.iter().all(|w| w.abs() <= limit) && (3.0 * variance / (limit * limit) - 1.0).abs() < 0.2);
        assert!(pair[1].values.iter().all(|&bias| bias == 0.0));
    }
}
