//! The pictures of a model's states, cut into the cells and windows that differ from the background's.

use std::ops::Range;

use super::{CELLS, LINE, Line, PATCH, POSITIONS, SIDE, WINDOWS};
use crate::model::{Grid, Size, Terrain};
use crate::num::Aligned;

/// Grey levels by row and column.
pub(crate) type Picture = [[f32; SIDE]; SIDE];

/// What one pooled output of the second convolution sees.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Window {
    pub cells: [u32; 25],
    pub position: u32,
}

/// Picture 0 is the background, and picture s + 1 is state s.
pub(crate) struct Pictures {
    /// The cells' pixels, in blocks that have a cell in each lane.
    pub patches: Aligned<[Line; PATCH * PATCH]>,
    /// Where in its picture each cell is, which is also the background's cell there.
    pub places: Vec<u8>,
    pub windows: Vec<Window>,
    /// Where each picture's own cells and windows start, and the last one's end.
    pub first_cell: Vec<u32>,
    pub first_window: Vec<u32>,
}

impl Pictures {
    /// `draw(state, picture)` paints a state over the `background`.
    pub fn new(background: &Picture, states: usize, mut draw: impl FnMut(usize, &mut Picture)) -> Self {
        let (places, windows) = Default::default();
        let mut pictures =
            Self { patches: Aligned::zeros(0), places, windows, first_cell: vec![0], first_window: vec![0] };
        pictures.add(background, None);
        for state in 0..states {
            let mut picture = *background;
            draw(state, &mut picture);
            pictures.add(&picture, Some(background));
        }
        pictures
    }

    fn add(&mut self, picture: &Picture, background: Option<&Picture>) {
        let first = self.first_cell[self.first_cell.len() - 1];
        let (mut next, mut cells) = (first, [0; CELLS * CELLS]);
        for (at, cell) in cells.iter_mut().enumerate() {
            let (top, left) = (at / CELLS * 6, at % CELLS * 6);
            let same =
                |other: &Picture| (top..top + PATCH).all(|y| picture[y][left..][..PATCH] == other[y][left..][..PATCH]);
            if background.is_some_and(same) {
                *cell = at as u32;
                continue;
            }
            let (block, lane) = (next as usize / LINE, next as usize % LINE);
            self.patches.resize(block + 1);
            for (pixel, line) in self.patches[block].iter_mut().enumerate() {
                line[lane] = picture[top + pixel / PATCH][left + pixel % PATCH];
            }
            self.places.push(at as u8);
            (*cell, next) = (next, next + 1);
        }
        for position in 0..POSITIONS {
            let corner = position / WINDOWS * 2 * CELLS + position % WINDOWS * 2;
            let cells = std::array::from_fn(|at| cells[corner + at / 5 * CELLS + at % 5]);
            if cells.iter().any(|&cell| cell >= first) {
                self.windows.push(Window { cells, position: position as u32 });
            }
        }
        self.first_cell.push(next);
        self.first_window.push(self.windows.len() as u32);
    }

    /// Whether the second convolution is faster by cell than by window. A cell costs about two thirds of a window.
    pub fn differ_in_few_cells(&self) -> bool {
        2 * (self.places.len() - CELLS * CELLS) < 3 * (self.windows.len() - POSITIONS)
    }

    #[inline(always)]
    pub(super) fn cells_of(&self, picture: usize) -> Range<usize> {
        self.first_cell[picture] as usize..self.first_cell[picture + 1] as usize
    }

    #[inline(always)]
    pub(super) fn windows_of(&self, picture: usize) -> &[Window] {
        &self.windows[self.first_window[picture] as usize..self.first_window[picture + 1] as usize]
    }

    /// The blocks that hold a picture's own cells.
    pub(super) fn blocks(&self, picture: usize) -> Range<usize> {
        self.cells_of(picture).start / LINE..self.cells_of(picture).end.div_ceil(LINE)
    }

    /// Grid lines, hatched water and cross-hatched falls in grey, and the agent as a white disc.
    pub fn of_grid(grid: &Grid) -> Self {
        Self::new(&background(grid), grid.terrain.len(), |state, picture| {
            disc(grid.size, state).for_each(|(row, column)| picture[row][column] = 1.0);
        })
    }

    /// Whether every state of a grid of this size looks different.
    pub fn can_tell_apart(size: Size) -> bool {
        // Discs never overlap, so two pictures are the same only if neither has a pixel of its own.
        let states = size.rows as usize * size.columns as usize;
        size.rows.max(size.columns) as usize <= SIDE
            && (0..states).filter(|&state| disc(size, state).next().is_none()).count() < 2
    }
}

pub(crate) fn background(grid: &Grid) -> Picture {
    let (rows, columns) = (grid.size.rows as usize, grid.size.columns as usize);
    let starts_cell = |pixel: usize, cells: usize| pixel == 0 || pixel * cells / SIDE > (pixel - 1) * cells / SIDE;
    let is_grey = |row: usize, column: usize| {
        let (rising, falling) = ((row + column).is_multiple_of(4), row % 4 == column % 4);
        let hatched = match grid.terrain[row * rows / SIDE * columns + column * columns / SIDE] {
            Terrain::Dry => false,
            Terrain::Water => rising,
            Terrain::Fall => rising || falling,
        };
        hatched || starts_cell(row, rows) || starts_cell(column, columns)
    };
    std::array::from_fn(|row| std::array::from_fn(|column| if is_grey(row, column) { 0.5 } else { 0.0 }))
}

/// The pixels of the agent in `state`.
pub(crate) fn disc(size: Size, state: usize) -> impl Iterator<Item = (usize, usize)> {
    let (height, width) = (SIDE as f64 / f64::from(size.rows), SIDE as f64 / f64::from(size.columns));
    let (y, x) = ((state / size.columns as usize) as f64 + 0.5, (state % size.columns as usize) as f64 + 0.5);
    let (y, x, radius) = (y * height, x * width, 0.4 * height.min(width));
    let near = move |centre: f64| (centre - radius) as usize..SIDE.min((centre + radius) as usize + 1);
    let pixels = near(y).flat_map(move |row| near(x).map(move |column| (row, column)));
    pixels.filter(move |&(row, column)| (row as f64 + 0.5 - y).hypot(column as f64 + 0.5 - x) < radius)
}
