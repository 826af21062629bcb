//! A model with the loss to minimise on it, and the nodes that a pass over it needs.

use super::grid::{Grid, Nodes, Stage, width};
use super::neutral::{Neutral, Outlook};
use crate::model::{Mdp, Outcome};
use crate::progress::Progress;

/// The most nodes in a layer, and rows in a pass.
const MOST_NODES: f64 = (1u32 << 25) as f64;
const MOST_ROWS: usize = 1 << 24;
/// Setting up a term takes about as long as adding it to so many nodes.
const TERM_WORK: f64 = 128.0;

pub(super) struct Problem<'a> {
    pub mdp: &'a Mdp,
    pub gamma: f64,
    /// Whether the loss is the chance that the return falls short of the target. Otherwise it is the expected shortfall.
    pub counts_chance: bool,
    pub neutral: Neutral,
    pub progress: &'a Progress,
}

/// The nodes that a pass needs. They spread out from the targets at the start, as far as there is anything to plan.
pub(super) struct Cone {
    pub window: Nodes,
    /// By step: each state with its nodes, in order. The end of the episode counts as one more state.
    pub layers: Vec<(Stage, Vec<(u32, Nodes)>)>,
    pub widest: f64,
    /// There is still something to plan at the grid's depth, so a greater one could do better.
    pub is_cut: bool,
}

/// Where an outcome leads from the nodes of a row.
pub(super) struct Landing {
    /// The nodes of the row from which the later layer has to be read. Below them the loss is 0, and above them a line.
    pub reading: Nodes,
    /// A node n leads to `stride`·n + `whole`, and then a `part` of a cell further.
    pub whole: i64,
    pub part: f64,
}

impl Problem<'_> {
    pub fn end(&self) -> u32 {
        self.mdp.states() as u32
    }

    /// A chance jumps at each possible return, so a straight line would say little about it.
    pub fn interpolates(&self, grid: Grid) -> bool {
        !grid.is_exact && !self.counts_chance
    }

    #[inline(always)]
    pub fn outlook(&self, step: u32, state: u32) -> Outlook {
        self.neutral.at(step).get(state as usize).copied().unwrap_or_default()
    }

    /// The actions that are worth a look. There are none where the neutral policy's return is certain, and a mean of −∞
    /// makes an infinite shortfall.
    pub fn actions(&self, step: u32, state: u32) -> impl Iterator<Item = (u32, &[Outcome])> {
        let Outlook { worst, best, .. } = self.outlook(step, state);
        let is_finite =
            move |outcome: &Outcome| outcome.next.is_none_or(|next| self.outlook(step + 1, next).mean.is_finite());
        let pairs = if worst < best { self.mdp.pairs(state as usize) } else { 0..0 };
        let all = (0..).zip(pairs).map(|(action, pair)| (action, self.mdp.outcomes(pair)));
        all.filter(move |(_, outcomes)| self.counts_chance || self.gamma < 1.0 || outcomes.iter().all(is_finite))
    }

    /// The nodes of a state within which its loss has to be planned.
    pub fn live(&self, stage: &Stage, state: u32) -> Nodes {
        let Outlook { worst, best, .. } = self.outlook(stage.step, state);
        stage.grid.enclosing([stage.discount * worst, stage.discount * best], stage.spacing)
    }

    /// Where a `reward` leads from `nodes`, in a state at `stage` that has these `live` nodes.
    #[inline(always)]
    pub fn landing(&self, stage: &Stage, nodes: Nodes, reward: f64, live: Nodes) -> Landing {
        // A line between two nodes feels the kink at either.
        let (margin, (whole, part)) = (i64::from(self.interpolates(stage.grid)), stage.shift(reward));
        let halvings = stage.stride - 1;
        let (from, to) = ((live[0] - margin - whole + halvings) >> halvings, (live[1] + margin - whole) >> halvings);
        Landing { reading: [from.max(nodes[0]), to.min(nodes[1])], whole, part }
    }

    /// The cone of the targets in `window`, unless it is too large or has more than so much work, in terms to add up.
    pub fn cone(&self, grid: Grid, window: Nodes, most_work: f64) -> Option<Cone> {
        // With interpolation, a node needs its neighbours on both sides. A rounded one may need the next.
        let (below, above) = (i64::from(self.interpolates(grid)), i64::from(!grid.is_exact));
        let window = [window[0] - below, window[1] + below];
        let mut cone = Cone { window, layers: Vec::new(), widest: width(window), is_cut: false };
        // By state: its live nodes at the next step, and those that are read.
        let (mut later, mut touched) = (vec![None::<(Nodes, Nodes)>; self.mdp.states() + 1], Vec::new());
        let (mut rows, mut work) = (0, 0.0);
        for stage in grid.stages(self.gamma) {
            let mut spread = |nodes: Nodes, outcomes: &[Outcome]| {
                for outcome in outcomes {
                    let next = outcome.next.unwrap_or(self.end());
                    let (live, read) = later[next as usize].get_or_insert_with(|| {
                        touched.push(next);
                        (self.live(&stage, next), [i64::MAX, i64::MIN])
                    });
                    let Landing { reading: [from, to], whole, .. } = self.landing(&stage, nodes, outcome.reward, *live);
                    if from <= to {
                        *read = [read[0].min(stage.stride * from + whole), read[1].max(stage.stride * to + whole)];
                    }
                }
                work += outcomes.len() as f64 * (width(nodes) + TERM_WORK);
            };
            match cone.layers.last() {
                None => spread(window, &self.mdp.starts),
                Some((last, layer)) => {
                    for &(state, nodes) in layer {
                        accelerated!(f64, (), { self.actions(last.step, state).for_each(|own| spread(nodes, own.1)) });
                    }
                }
            }
            touched.sort_unstable();
            let row = |state: u32| {
                let (_, [from, to]) = later[state as usize].take()?;
                (from <= to).then(|| (state, [from - below, to + above]))
            };
            let layer: Vec<_> = touched.drain(..).filter_map(row).collect();
            (rows, cone.widest) = (rows + layer.len(), cone.widest.max(layer.iter().map(|row| width(row.1)).sum()));
            if work > most_work || cone.widest > MOST_NODES || rows > MOST_ROWS || self.progress.is_stopped() {
                return None;
            }
            cone.is_cut = layer.iter().any(|row| self.actions(stage.step, row.0).next().is_some());
            cone.layers.push((stage, layer));
            if !cone.is_cut || stage.step == grid.depth {
                break;
            }
        }
        Some(cone)
    }
}
