//! River Crossing (Freire and Delgado, 2017).

use super::{Footprint, Grid, Mdp, MdpBuilder, Outcome, Size, Terrain};

const NORTH: u32 = 0;
/// Row and column steps of north, south, east and west.
const MOVES: [(i32, i32); 4] = [(-1, 0), (1, 0), (0, 1), (0, -1)];

/// Banks on the left and right, a bridge along the top, a waterfall along the bottom, and river in between.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct River {
    pub size: Size,
    pub cost: f64,
    pub slip: f64,
}

impl River {
    pub fn build(&self) -> Mdp {
        let Size { rows, columns } = self.size;
        let (start, goal) = ((rows - 1) * columns, rows * columns - 1);
        let to = |next, probability| Outcome {
            next: Some(next),
            probability,
            reward: if next == goal { 0.0 } else { -self.cost },
        };
        let mut mdp = MdpBuilder::new(start as usize);
        for state in 0..goal {
            let (y, x) = (state / columns, state % columns);
            for (down, right) in MOVES {
                let moved = y.saturating_add_signed(down).min(rows - 1) * columns
                    + x.saturating_add_signed(right).min(columns - 1);
                match self.terrain(state) {
                    Terrain::Dry => mdp.action([to(moved, 1.0)]),
                    Terrain::Fall => mdp.action([to(start, 1.0)]),
                    Terrain::Water => mdp.action([to(moved, 1.0 - self.slip), to(state + columns, self.slip)]),
                }
            }
            mdp.end_state();
        }
        // The goal has no actions, so entering it ends the episode.
        mdp.end_state();
        let mut mdp = mdp.finish();
        mdp.grid = Some(Grid { size: self.size, terrain: (0..=goal).map(|state| self.terrain(state)).collect() });
        mdp
    }

    fn terrain(&self, state: u32) -> Terrain {
        let Size { rows, columns } = self.size;
        match (state / columns, state % columns) {
            (y, x) if y == 0 || x == 0 || x == columns - 1 => Terrain::Dry,
            (y, _) if y == rows - 1 => Terrain::Fall,
            _ => Terrain::Water,
        }
    }

    pub fn footprint(&self) -> Footprint {
        let states = u64::from(self.size.rows) * u64::from(self.size.columns);
        let smallest_probability =
            if self.slip > 0.0 && self.slip < 1.0 { self.slip.min(1.0 - self.slip) } else { 1.0 };
        let episode_steps = 3.0 * f64::from(self.size.rows + self.size.columns);
        Footprint {
            states,
            pairs: 4 * states,
            outcomes: 8 * states,
            smallest_probability,
            grid: Some(self.size),
            episode_steps,
        }
    }

    /// How often `policy` goes north from the start before it does anything else.
    pub fn safe_steps(&self, policy: &[u32]) -> u32 {
        let left_bank = (1..self.size.rows).rev().map(|y| policy[(y * self.size.columns) as usize]);
        left_bank.take_while(|&action| action == NORTH).count() as u32
    }
}
