//! One backward induction over states and remaining targets, on a grid.
//!
//! A reward moves the remaining target by the same amount from every node, mostly to between two nodes. Each side then
//! reads the straight line between those, and allows for the one kink of the later layer that each cell of the grid can
//! hide. So both sides are bounds, and where the loss is smooth they differ only by the square of the spacing.

use super::layers::{Layers, Step, TargetRow, TargetTerm};
use super::neutral::{Neutral, Outlook, outlook_of};
use crate::error::{Error, Result};
use crate::model::{Mdp, Outcome};
use crate::policy::{Policy, PolicyBuilder};
use crate::progress::Progress;

/// The most nodes in a layer, and rows in a pass.
const MOST_NODES: f64 = (1u32 << 24) as f64;
const MOST_ROWS: usize = 1 << 24;
/// Setting up a term takes about as long as adding it to so many nodes.
const TERM_WORK: f64 = 128.0;
/// Stands for an infinite number of nodes, with room to add several.
const FAR: f64 = (1u64 << 60) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grid {
    pub spacing: f64,
    /// Every return is a multiple of the spacing, so the target never leaves the nodes.
    pub is_exact: bool,
    /// The steps after which the policy is neutral.
    pub depth: u32,
}

/// Consecutive nodes of a grid, both ends included.
pub(super) type Nodes = [i64; 2];

impl Grid {
    /// The nodes that enclose these amounts.
    pub fn enclosing(self, low: f64, high: f64) -> Nodes {
        let [low, high] = [low, high].map(|amount| (amount / self.spacing).clamp(-FAR, FAR));
        (if self.is_exact { [low.round(), high.round()] } else { [low.floor(), high.ceil()] }).map(|node| node as i64)
    }

    /// The remaining target falls by `reward`, which is so many whole nodes up and then a part of a cell.
    fn shift(self, reward: f64) -> (i64, f64) {
        let cells = (-reward / self.spacing).clamp(-FAR, FAR);
        if self.is_exact { (cells.round() as i64, 0.0) } else { (cells.floor() as i64, cells - cells.floor()) }
    }
}

/// The nodes that a pass needs. They spread out from the targets at the start, as far as there is anything to plan.
pub(super) struct Cone {
    window: Nodes,
    /// By step: each state with its nodes, in order. The end of the episode counts as one more state.
    layers: Vec<Vec<(u32, Nodes)>>,
    /// The sum over all nodes of their terms.
    pub work: f64,
    pub widest: f64,
    /// Some episodes are still open at the grid's depth, so a greater one could do better.
    pub is_cut: bool,
}

/// The actions of one state and step: each with the last node at which it is taken.
type Runs = Vec<(u32, i64)>;

pub(super) struct Pass {
    pub grid: Grid,
    pub window: Nodes,
    /// The losses at the start, by node of the window: what the policy is sure of, and the least of any policy.
    pub sure: Vec<f64>,
    pub least: Vec<f64>,
    /// By step: each state with its actions, in order.
    actions: Vec<Vec<(u32, Runs)>>,
}

/// A model, and the loss to minimise on it. That is the expected shortfall of the return from the target, or its chance.
pub(super) struct Problem<'a> {
    pub mdp: &'a Mdp,
    pub gamma: f64,
    pub counts_chance: bool,
    pub neutral: Neutral,
    pub progress: &'a Progress,
}

impl Problem<'_> {
    fn end(&self) -> u32 {
        self.mdp.states() as u32
    }

    /// The discount of each step. It is a running product, as in an agent.
    fn discounts(&self, steps: usize) -> Vec<f64> {
        std::iter::successors(Some(1.0), |discount| Some(discount * self.gamma)).take(steps + 1).collect()
    }

    fn outlook(&self, step: u32, state: u32) -> Outlook {
        self.neutral.at(step).get(state as usize).copied().unwrap_or_default()
    }

    /// The actions that are worth a look, in no order. A mean of −∞ makes an infinite shortfall.
    fn actions(&self, step: u32, state: u32) -> impl Iterator<Item = (u32, &[Outcome])> {
        let is_finite =
            move |outcome: &Outcome| outcome.next.is_none_or(|next| self.outlook(step + 1, next).mean.is_finite());
        let all = (0..).zip(self.mdp.pairs(state as usize)).map(|(action, pair)| (action, self.mdp.outcomes(pair)));
        all.filter(move |(_, outcomes)| self.counts_chance || self.gamma < 1.0 || outcomes.iter().all(is_finite))
    }

    /// The nodes of a state within which its loss has to be planned.
    fn live(&self, grid: Grid, step: u32, state: u32, discount: f64) -> Nodes {
        let Outlook { worst, best, .. } = self.outlook(step, state);
        grid.enclosing(discount * worst, discount * best)
    }

    /// The nodes of the later layer that a `reward` leads to from `nodes`, as far as they are near its `live` ones. Also
    /// returns the shift.
    fn landing(&self, grid: Grid, nodes: Nodes, reward: f64, live: Nodes) -> (Nodes, (i64, f64)) {
        // A kink is felt from two nodes below it to one above.
        let [from, to] = if grid.is_exact { live } else { [live[0] - 2, live[1] + 1] };
        let shift = grid.shift(reward);
        ([(nodes[0] + shift.0).max(from), (nodes[1] + shift.0).min(to)], shift)
    }

    /// The cone of the targets in `window`, unless it has more than so much `work` or is too large.
    pub fn cone(&self, grid: Grid, window: Nodes, most_work: f64) -> Option<Cone> {
        let mut cone = Cone { window, layers: Vec::new(), work: 0.0, widest: width(window), is_cut: false };
        // By state: its live nodes at the next step, and those that are read.
        let (mut later, mut touched) = (vec![None::<(Nodes, Nodes)>; self.mdp.states() + 1], Vec::new());
        let (mut rows, mut discounts) = (0, (0.0, 1.0));
        for step in 0..=grid.depth {
            let mut spread = |nodes: Nodes, outcomes: &[Outcome]| {
                for outcome in outcomes {
                    let next = outcome.next.unwrap_or(self.end());
                    let (live, read) = later[next as usize].get_or_insert_with(|| {
                        touched.push(next);
                        (self.live(grid, step, next, discounts.1), [i64::MAX, i64::MIN])
                    });
                    let ([from, to], _) = self.landing(grid, nodes, discounts.0 * outcome.reward, *live);
                    *read = if from <= to { [read[0].min(from), read[1].max(to)] } else { *read };
                }
                cone.work += outcomes.len() as f64 * (width(nodes) + TERM_WORK);
            };
            match cone.layers.last() {
                None => spread(window, &self.mdp.starts),
                Some(layer) => {
                    for &(state, nodes) in layer.iter().filter(|row| row.0 != self.end()) {
                        self.actions(step - 1, state).for_each(|(_, outcomes)| spread(nodes, outcomes));
                    }
                }
            }
            touched.sort_unstable();
            let row = |state: u32| {
                let (_, [from, to]) = later[state as usize].take()?;
                // A node that is read needs its neighbours for its kinks, and the last of those needs the next action.
                (from <= to).then(|| (state, if grid.is_exact { [from, to] } else { [from - 1, to + 3] }))
            };
            let layer: Vec<_> = touched.drain(..).filter_map(row).collect();
            (rows, cone.widest) = (rows + layer.len(), cone.widest.max(layer.iter().map(|row| width(row.1)).sum()));
            if cone.work > most_work || cone.widest > MOST_NODES || rows > MOST_ROWS || self.progress.is_stopped() {
                return None;
            }
            let goes_on = layer.iter().any(|row| row.0 != self.end());
            cone.is_cut = goes_on && (self.neutral.horizon == 0 || step < self.neutral.horizon);
            cone.layers.push(layer);
            discounts = (discounts.1, discounts.1 * self.gamma);
            if !goes_on {
                break;
            }
        }
        Some(cone)
    }

    /// The slope and the base of the loss above the live nodes, where the mean of the rest is `mean`.
    fn line(&self, grid: Grid, mean: f64) -> (f64, f64) {
        if self.counts_chance { (0.0, 1.0) } else { (grid.spacing, -mean) }
    }

    /// A row that has no actions yet.
    fn row(&self, grid: Grid, step: u32, (state, nodes): (u32, Nodes), discount: f64) -> TargetRow {
        let (Outlook { worst, best, mean, deviation, .. }, live) =
            (self.outlook(step, state), self.live(grid, step, state, discount));
        let ((slope, base), is_on_node) =
            (self.line(grid, discount * mean), worst == best && (grid.is_exact || mean == 0.0));
        let (sure_margin, least_margin) = match self.counts_chance {
            true => (if is_on_node && grid.is_exact { -1.0 } else { 0.0 }, -1.0),
            // The shortfall is at least that of the mean, and at most half a standard deviation more (Scarf, 1958).
            false => (discount * deviation / 2.0, if is_on_node || grid.is_exact { 0.0 } else { -grid.spacing / 4.0 }),
        };
        let ([live_from, live_to], count) = (live.map(|node| node as f64), width(nodes) as u32);
        TargetRow {
            count,
            node: nodes[0] as f64,
            live_from,
            live_to,
            slope,
            base,
            sure_margin,
            least_margin,
            ..TargetRow::default()
        }
    }

    /// Adds an action with these `outcomes` to the row of `nodes`. They lead to `step`, whose rows begin at `later`.
    fn add_action(
        &self,
        grid: Grid,
        into: &mut Step,
        (nodes, outcomes): (Nodes, &[Outcome]),
        (step, discounts): (u32, (f64, f64)),
        later: &[i64],
    ) {
        for &Outcome { next, probability, reward } in outcomes {
            let (next, reward) = (next.unwrap_or(self.end()), discounts.0 * reward);
            let live = self.live(grid, step, next, discounts.1);
            let ([from, to], (whole, part)) = self.landing(grid, nodes, reward, live);
            let own = |node: i64| (node - whole - nodes[0]).clamp(0, nodes[1] - nodes[0] + 1) as u32;
            let (slope, base) = self.line(grid, reward + discounts.1 * self.outlook(step, next).mean);
            into.terms.push(TargetTerm {
                from: own(from),
                to: own(to + 1),
                source: if from <= to { (later[next as usize] + from) as u64 } else { 0 },
                below: probability * (1.0 - part),
                above: probability * part,
                kink: probability * part * (1.0 - part),
                slope: probability * slope,
                base: probability * base,
            });
        }
        into.first_term.push(into.terms.len() as u32);
    }

    /// Goes back through the `cone`, from its last step to the start.
    pub fn pass(&self, grid: Grid, cone: &Cone, layers: &mut dyn Layers) -> Result<Pass> {
        let discounts = self.discounts(cone.layers.len());
        let sides = if grid.is_exact && !cone.is_cut { 1 } else { 2 };
        let (mut made, mut actions, mut order) =
            (Step { sides, is_between_nodes: !grid.is_exact, ..Step::default() }, Vec::new(), Vec::new());
        // By state, the index in the later layer that the grid's node 0 would have.
        let mut later = vec![0; self.mdp.states() + 1];
        for (step, layer) in cone.layers.iter().enumerate().rev() {
            let (ahead, mut taken) = ((step as u32 + 1, (discounts[step], discounts[step + 1])), Vec::new());
            (made.rows, made.first_term) = (Vec::with_capacity(layer.len()), vec![0]);
            made.terms.clear();
            for &(state, nodes) in layer {
                order.clear();
                if state != self.end() && step + 1 < cone.layers.len() {
                    let mean = |outcomes| outlook_of(outcomes, self.gamma, self.neutral.at(ahead.0)).mean;
                    let best = self.outlook(step as u32, state).action;
                    let key = |(action, outcomes)| {
                        (if action == best { f64::INFINITY } else { mean(outcomes) }, action, outcomes)
                    };
                    order.extend(self.actions(step as u32, state).map(key));
                    order.sort_by(|a, b| b.0.total_cmp(&a.0));
                }
                let (first, first_action, actions) = (made.nodes() as u32, taken.len() as u32, order.len() as u32);
                made.rows.push(TargetRow {
                    first,
                    first_action,
                    actions,
                    ..self.row(grid, step as u32, (state, nodes), discounts[step])
                });
                for &(_, action, outcomes) in &order {
                    self.add_action(grid, &mut made, (nodes, outcomes), ahead, &later);
                    taken.push(action);
                }
            }
            let chosen = if layer.is_empty() { &[] } else { layers.step_back(&made)? };
            let mut runs = Vec::new();
            for (&(state, nodes), row) in layer.iter().zip(&made.rows) {
                later[state as usize] = i64::from(row.first) - nodes[0];
                let mut last = nodes[0] - 1;
                let run = |alike: &[u32]| {
                    last += alike.len() as i64;
                    (taken[(row.first_action + alike[0]) as usize], last)
                };
                if row.actions > 0 {
                    runs.push((
                        state,
                        chosen[row.first as usize..][..row.count as usize].chunk_by(u32::eq).map(run).collect(),
                    ));
                }
            }
            actions.push(runs);
            if self.progress.is_stopped() {
                return Err(Error::Interrupted);
            }
        }
        actions.reverse();

        let (window, count) = (cone.window, width(cone.window) as u32);
        let start = TargetRow {
            count,
            node: window[0] as f64,
            actions: 1,
            live_from: -FAR,
            live_to: FAR,
            ..TargetRow::default()
        };
        let mut made = Step { rows: vec![start], first_term: vec![0], terms: Vec::new(), ..made };
        self.add_action(grid, &mut made, (window, &self.mdp.starts), (0, (0.0, 1.0)), &later);
        layers.step_back(&made)?;
        Ok(Pass { grid, window, sure: layers.losses(0)?, least: layers.losses(sides - 1)?, actions })
    }

    /// The policy that a `pass` has for the target at `node`, or with `None` the neutral one. It covers so many `steps`, or
    /// with 0 as many as it needs.
    pub fn policy(&self, planned: Option<(&Pass, i64)>, steps: u32) -> Policy {
        // It is cut to its own cone, so that it does not depend on which other targets shared the pass.
        let cone = planned.and_then(|(pass, node)| self.cone(pass.grid, [node, node], f64::INFINITY));
        let layers = cone.map_or(Vec::new(), |cone| cone.layers);
        let target = planned.map(|(pass, node)| node as f64 * pass.grid.spacing);
        let all_steps = if steps > 0 { steps } else { (layers.len() as u32).max(self.neutral.horizon + 1) };
        let (mut builder, discounts, mut last_change) =
            (PolicyBuilder::new(self.mdp.states()), self.discounts(layers.len()), 0);
        for step in 0..all_steps {
            let mut rows = layers.get(step as usize).into_iter().flatten().peekable();
            for state in self.mdp.acting_states() {
                let outlook = self.outlook(step, state as u32);
                let own =
                    planned.zip(rows.next_if(|row| row.0 == state as u32)).and_then(|((pass, _), &(_, nodes))| {
                        let all = &pass.actions[step as usize];
                        let runs = &all[all.binary_search_by_key(&(state as u32), |own| own.0).ok()?].1;
                        Some(ranges(pass.grid, runs, nodes, outlook, discounts[step as usize]))
                    });
                let mut list = own.unwrap_or_else(|| vec![(outlook.action, f64::INFINITY)]);
                if let Some(target) = target.filter(|_| step == 0) {
                    list = vec![list[list.partition_point(|range| range.1 < target)]];
                }
                if list.iter().any(|range| range.0 != outlook.action) {
                    last_change = step + 1;
                }
                builder.set(step, state, &list);
            }
        }
        let needed = last_change.max(self.neutral.horizon) + 1;
        builder.finish(
            if steps > 0 {
                steps
            } else if needed > 1 {
                needed
            } else {
                0
            },
            target,
        )
    }
}

fn width(nodes: Nodes) -> f64 {
    (nodes[1] - nodes[0] + 1) as f64
}

/// Each action with the remaining target up to which it is taken, from the `runs` of these `nodes`.
fn ranges(grid: Grid, runs: &Runs, nodes: Nodes, outlook: Outlook, discount: f64) -> Vec<(u32, f64)> {
    // An action is taken on the way up to its node. The ends keep clear of where rounding could decide.
    let margin = |amount: f64| if grid.is_exact { grid.spacing / 2.0 } else { 1e-12 * amount.abs() };
    let [worst, best] = [outlook.worst, outlook.best]
        .map(|end| discount * end)
        .map(|end| if end.is_finite() { end + margin(end) } else { end });
    let own = &runs[runs.partition_point(|run| run.1 < nodes[0])..=runs.partition_point(|run| run.1 < nodes[1])];
    let end =
        |last: i64| if last >= nodes[1] { best } else { (last as f64 + f64::from(grid.is_exact) / 2.0) * grid.spacing };
    let planned = own.iter().map(|&(action, last)| (action, end(last).min(best)));
    let mut ranges: Vec<(u32, f64)> = Vec::new();
    for (action, up_to) in [(outlook.action, worst)].into_iter().chain(planned).chain([(outlook.action, f64::INFINITY)])
    {
        match ranges.last_mut() {
            last if up_to <= last.as_ref().map_or(f64::NEG_INFINITY, |last| last.1) => {}
            Some(last) if last.0 == action => last.1 = up_to,
            _ => ranges.push((action, up_to)),
        }
    }
    ranges
}
