//! One backward induction over states and remaining targets, and the policy that it gives for a target.

use super::grid::{FAR, Grid, Nodes, Stage, width};
use super::neutral::{Outlook, outlook_of};
use super::problem::{Cone, Landing, Problem};
use super::step::{Form, Layers, Step, TargetRow, TargetTerm};
use crate::error::{Error, Result};
use crate::model::Outcome;
use crate::policy::{Policy, PolicyBuilder};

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

impl Problem<'_> {
    /// The slope and the base of the loss above the live nodes, at nodes with this `spacing` and with this `mean` to come.
    fn line(&self, spacing: f64, mean: f64) -> (f64, f64) {
        if self.counts_chance { (0.0, 1.0) } else { (spacing, -mean) }
    }

    /// A row that has no actions yet.
    fn row(&self, stage: &Stage, state: u32, nodes: Nodes) -> TargetRow {
        let Outlook { mean, deviation, .. } = self.outlook(stage.step, state);
        let ((slope, base), [live_from, live_to]) =
            (self.line(stage.spacing, stage.discount * mean), self.live(stage, state).map(|node| node as f64));
        // A chance is between 0 and 1. A shortfall is at least that of the mean, and at most half a standard deviation more.
        let (sure_margin, least_margin) =
            if self.counts_chance { (0.0, -1.0) } else { (stage.discount * deviation / 2.0, 0.0) };
        let (count, node) = (width(nodes) as u32, nodes[0] as f64);
        TargetRow { count, node, live_from, live_to, slope, base, sure_margin, least_margin, ..TargetRow::default() }
    }

    /// Adds an action with these `outcomes` to the row of `nodes`. They lead to the `stage` whose rows have these `offsets`.
    fn add_action(&self, into: &mut Step, nodes: Nodes, outcomes: &[Outcome], stage: &Stage, offsets: &[i64]) {
        accelerated!(f64, (), {
            for &Outcome { next, probability, reward } in outcomes {
                let next = next.unwrap_or(self.end());
                let Landing { reading: [from, to], whole, part } =
                    self.landing(stage, nodes, reward, self.live(stage, next));
                let own = |node: i64| (node - nodes[0]).clamp(0, nodes[1] - nodes[0] + 1) as u32;
                let to_come = stage.last_discount * reward + stage.discount * self.outlook(stage.step, next).mean;
                let (slope, base) = self.line(stage.spacing * stage.stride as f64, to_come);
                into.terms.push(TargetTerm {
                    from: own(from).min(own(to + 1)),
                    to: own(to + 1),
                    source: if from <= to { (offsets[next as usize] + stage.stride * from + whole) as u32 } else { 0 },
                    is_between: (part > 0.0).into(),
                    probability,
                    below: probability * (1.0 - part),
                    above: probability * part,
                    kink: probability * part * (1.0 - part),
                    slope: probability * slope,
                    base: probability * base,
                });
            }
        });
        into.first_term.push(into.terms.len() as u32);
    }

    /// The actions of a state in falling order of their mean, with the neutral policy's first.
    fn ranked_actions(&self, step: u32, state: u32) -> Vec<(f64, u32, &[Outcome])> {
        let (best, later) = (self.outlook(step, state).action, self.neutral.at(step + 1));
        let mean = |action, outcomes| {
            if action == best { f64::INFINITY } else { outlook_of(outcomes, self.gamma, later).mean }
        };
        let mut ranked: Vec<_> =
            self.actions(step, state).map(|(action, own)| (mean(action, own), action, own)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked
    }

    /// Goes back through the `cone`, from its last step to the start.
    pub fn pass(&self, grid: Grid, cone: &Cone, layers: &mut dyn Layers) -> Result<Pass> {
        let form = match () {
            () if self.interpolates(grid) => Form::Interpolated,
            () if grid.is_exact && !cone.is_cut => Form::Exact,
            () => Form::Rounded,
        };
        let (mut made, mut actions, mut later) = (Step { form, ..Step::default() }, Vec::new(), None::<&Stage>);
        // By state, the index in the later layer that the grid's node 0 would have.
        let mut offsets = vec![0; self.mdp.states() + 1];
        for (stage, layer) in cone.layers.iter().rev() {
            (made.rows, made.first_term, made.stride) = (Vec::new(), vec![0], later.map_or(1, |own| own.stride as u32));
            made.terms.clear();
            let mut taken = Vec::new();
            for &(state, nodes) in layer {
                let (first, first_action) = (made.nodes() as u32, taken.len() as u32);
                if let Some(later) = later {
                    for (_, action, outcomes) in self.ranked_actions(stage.step, state) {
                        self.add_action(&mut made, nodes, outcomes, later, &offsets);
                        taken.push(action);
                    }
                }
                let actions = taken.len() as u32 - first_action;
                made.rows.push(TargetRow { first, first_action, actions, ..self.row(stage, state, nodes) });
            }
            let (chosen, mut runs) = (if layer.is_empty() { &[] } else { layers.step_back(&made)? }, Vec::new());
            for (&(state, nodes), row) in layer.iter().zip(&made.rows) {
                offsets[state as usize] = i64::from(row.first) - nodes[0];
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
            later = Some(stage);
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
        let mut made = Step { form, stride: 1, rows: vec![start], first_term: vec![0], terms: Vec::new() };
        self.add_action(&mut made, window, &self.mdp.starts, &cone.layers[0].0, &offsets);
        layers.step_back(&made)?;
        let (mut sure, mut least) = (layers.array(0)?, layers.array(usize::from(form == Form::Rounded))?);
        if form == Form::Interpolated {
            sure.iter_mut().zip(layers.array(2)?).for_each(|(loss, over)| *loss += over);
            // The lines between these nodes are under the least loss in the cells on both sides.
            least.iter_mut().zip(layers.array(1)?.array_windows()).for_each(|(loss, [a, b])| *loss -= a.max(*b));
        }
        Ok(Pass { grid, window, sure, least, actions })
    }

    /// The policy that a pass has for the target at a node, or with `None` the neutral one. It covers so many `steps`, or
    /// with 0 as many as it needs.
    pub fn policy(&self, planned: Option<(&Pass, i64)>, steps: u32) -> Policy {
        // It is cut to its own cone, so that it does not depend on which other targets shared the pass.
        let cone = planned.and_then(|(pass, node)| self.cone(pass.grid, [node, node], f64::INFINITY));
        let (layers, target) =
            (cone.map_or(Vec::new(), |cone| cone.layers), planned.map(|(pass, node)| node as f64 * pass.grid.spacing));
        let (mut builder, mut last_change) = (PolicyBuilder::new(self.mdp.states()), 0);
        for step in 0..if steps > 0 { steps } else { (layers.len() as u32).max(self.neutral.horizon + 1) } {
            let layer = planned.zip(layers.get(step as usize));
            for state in self.mdp.acting_states() {
                let outlook = self.outlook(step, state as u32);
                let planned = layer.and_then(|((pass, _), (stage, rows))| {
                    let (nodes, runs) = (of_state(rows, state)?, of_state(&pass.actions[step as usize], state)?);
                    Some(ranges(stage, runs, *nodes, outlook))
                });
                let Some(mut list) = planned else {
                    builder.set(step, state, &[(outlook.action, f64::INFINITY)]);
                    continue;
                };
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

fn of_state<T>(rows: &[(u32, T)], state: usize) -> Option<&T> {
    Some(&rows[rows.binary_search_by_key(&(state as u32), |row| row.0).ok()?].1)
}

/// Each action with the remaining target up to which it is taken, from the `runs` of these `nodes`.
fn ranges(stage: &Stage, runs: &Runs, nodes: Nodes, outlook: Outlook) -> Vec<(u32, f64)> {
    // An action is taken on the way up to its node. The ends keep clear of where rounding could decide.
    let half_cell = if stage.grid.is_exact { stage.spacing / 2.0 } else { 0.0 };
    let cleared = |end: f64| if end.is_finite() { end + half_cell.max(1e-12 * end.abs()) } else { end };
    let [worst, best] = [outlook.worst, outlook.best].map(|end| cleared(stage.discount * end));
    let own = &runs[runs.partition_point(|run| run.1 < nodes[0])..=runs.partition_point(|run| run.1 < nodes[1])];
    let end = |last: i64| if last >= nodes[1] { best } else { best.min(last as f64 * stage.spacing + half_cell) };
    let planned = own.iter().map(|&(action, last)| (action, end(last)));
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
