//! The grid of remaining targets. They are in the units of the whole return, so a step's rewards count with its discount.

/// Stands for an infinite number of nodes, with room to add and to double it.
pub(super) const FAR: f64 = (1u64 << 58) as f64;

/// Consecutive nodes of a grid, both ends included.
pub(super) type Nodes = [i64; 2];

pub(super) fn width(nodes: Nodes) -> f64 {
    (nodes[1] - nodes[0] + 1) as f64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grid {
    /// That of the first step. It halves after each `period` of steps.
    pub spacing: f64,
    pub period: u32,
    /// Every return is a multiple of the spacing, so the target never leaves the nodes.
    pub is_exact: bool,
    /// The steps after which the policy is neutral.
    pub depth: u32,
}

/// The grid at one step.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub grid: Grid,
    pub step: u32,
    /// The discount of this step's reward, and of the reward that led here.
    pub discount: f64,
    pub last_discount: f64,
    pub spacing: f64,
    /// Its nodes for each one of the last step's.
    pub stride: i64,
}

impl Grid {
    /// Each of its steps, from the first, which the start leads to for nothing.
    pub fn stages(self, gamma: f64) -> impl Iterator<Item = Stage> {
        let first = Stage { grid: self, step: 0, discount: 1.0, last_discount: 0.0, spacing: self.spacing, stride: 1 };
        std::iter::successors(Some(first), move |last| {
            let (step, last_discount) = (last.step + 1, last.discount);
            let stride = if step % self.period == 0 { 2 } else { 1 };
            // The discount is a running product, as in an agent.
            Some(Stage {
                grid: self,
                step,
                discount: last_discount * gamma,
                last_discount,
                spacing: last.spacing / stride as f64,
                stride,
            })
        })
    }

    /// The nodes of a step with this `spacing` that enclose these amounts.
    pub fn enclosing(self, [low, high]: [f64; 2], spacing: f64) -> Nodes {
        let [low, high] = [low, high].map(|amount| (amount / spacing).clamp(-FAR, FAR));
        (if self.is_exact { [low.round(), high.round()] } else { [low.floor(), high.ceil()] }).map(|node| node as i64)
    }
}

impl Stage {
    /// A `reward` on the way here lowers the remaining target. That is so many whole nodes up, and then a part of a cell.
    #[inline(always)]
    pub fn shift(&self, reward: f64) -> (i64, f64) {
        let cells = (-(self.last_discount * reward) / self.spacing).clamp(-FAR, FAR);
        if self.grid.is_exact {
            ((cells + 0.5).floor() as i64, 0.0)
        } else {
            (cells.floor() as i64, cells - cells.floor())
        }
    }
}
