//! River Crossing (Freire and Delgado, 2017).

use super::{Footprint, Grid, Mdp, MdpBuilder, Measure, Outcome, Size, Terrain};

const NORTH: u32 = 0;

/// Banks on the left and right, a bridge along the top, a waterfall along the bottom, and river in between.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct River {
    pub size: Size,
    pub cost: f64,
    pub slip: f64,
}

impl River {
    pub fn describe(&self) -> MdpBuilder {
        let (size, goal) = (self.size, self.size.goal());
        let to = |next, probability| Outcome {
            next: Some(next),
            probability,
            reward: if next == goal { 0.0 } else { -self.cost },
        };
        let mut mdp = MdpBuilder::on(Grid { size, terrain: (0..=goal).map(|state| self.terrain(state)).collect() });
        for state in 0..goal {
            for moved in (0..4).map(|direction| size.moved(state, direction)) {
                match self.terrain(state) {
                    Terrain::Dry => mdp.action([to(moved, 1.0)]),
                    Terrain::Fall => mdp.action([to(size.start(), 1.0)]),
                    Terrain::Water => mdp.action([to(moved, 1.0 - self.slip), to(state + size.columns, self.slip)]),
                }
            }
            mdp.end_state();
        }
        // The goal has no actions, so entering it ends the episode.
        mdp.end_state();
        mdp.measured_by(&[SAFE_STEPS])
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
        self.size.footprint(2, if self.slip > 0.0 && self.slip < 1.0 { self.slip.min(1.0 - self.slip) } else { 1.0 })
    }
}

/// How often a policy goes north from the start before it does anything else.
pub(super) const SAFE_STEPS: Measure = Measure { name: "safe_steps", route: up_the_left_bank };

fn up_the_left_bank(river: &Mdp, step: u32) -> Option<(usize, u32)> {
    let size = river.grid.as_ref().expect("a river is a grid").size;
    (step + 1 < size.rows).then(|| (((size.rows - 1 - step) * size.columns) as usize, NORTH))
}
