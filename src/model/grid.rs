//! What the grid worlds share. States are cells, row by row from the top.

use std::fmt;

use super::Footprint;

/// The rows and columns of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Size {
    /// The height.
    pub rows: u32,
    /// The width.
    pub columns: u32,
}

impl Size {
    /// The bottom left.
    pub(crate) fn start(self) -> u32 {
        (self.rows - 1) * self.columns
    }

    /// The bottom right.
    pub(super) fn goal(self) -> u32 {
        self.rows * self.columns - 1
    }

    /// The cell to the north, south, east or west, or `state` itself at the edge.
    pub(crate) fn moved(self, state: u32, direction: usize) -> u32 {
        let (down, right) = [(-1, 0), (1, 0), (0, 1), (0, -1)][direction];
        let (y, x) = (state / self.columns, state % self.columns);
        y.saturating_add_signed(down).min(self.rows - 1) * self.columns
            + x.saturating_add_signed(right).min(self.columns - 1)
    }

    /// With up to so many `outcomes` for each move.
    pub(super) fn footprint(self, outcomes: u64, smallest_probability: f64) -> Footprint {
        let (states, episode_steps) = (u64::from(self.goal()) + 1, 3.0 * f64::from(self.rows + self.columns));
        let (pairs, outcomes) = (4 * states, 4 * states * outcomes);
        Footprint { states, actions: 4, pairs, outcomes, smallest_probability, grid: Some(self), episode_steps }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)
    }
}

/// What a cell looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Terrain {
    Dry,
    Water,
    Fall,
}

/// The map of a model whose states are cells.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub size: Size,
    pub terrain: Vec<Terrain>,
}
