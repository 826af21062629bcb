//! The slippery cliff walk of Tosatto (2018).

use super::{Footprint, Grid, MdpBuilder, Outcome, Size, Terrain};

/// The bottom cells between the start and the goal are the cliff.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cliff {
    pub size: Size,
    pub slip: f64,
}

impl Cliff {
    pub fn describe(&self) -> MdpBuilder {
        let (start, goal) = (self.size.start(), self.size.goal());
        let is_cliff = |state| start < state && state < goal;
        let terrain = (0..=goal).map(|state| if is_cliff(state) { Terrain::Fall } else { Terrain::Dry });
        let mut mdp = MdpBuilder::on(Grid { size: self.size, terrain: terrain.collect() });
        for state in 0..=goal {
            // The cliff and the goal have no actions, so entering them ends the episode.
            for intended in (0..4).filter(|_| state <= start) {
                mdp.action((0..4).map(|direction| {
                    let next = self.size.moved(state, direction);
                    let probability = self.slip / 4.0 + if direction == intended { 1.0 - self.slip } else { 0.0 };
                    Outcome {
                        next: Some(next),
                        probability,
                        reward: if next == state || is_cliff(next) { -100.0 } else { -1.0 },
                    }
                }));
            }
            mdp.end_state();
        }
        mdp
    }

    pub fn footprint(&self) -> Footprint {
        self.size.footprint(4, if self.slip > 0.0 { self.slip / 4.0 } else { 1.0 })
    }
}
