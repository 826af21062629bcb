//! A policy as the rows of a table, and back.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Policy, PolicyBuilder};
use crate::model::{Mdp, PolicyRow, check_total};
use crate::table::Frame;

/// The list that the `rows` of one state and step make. An error follows the policy's name.
fn list_of(rows: &mut [PolicyRow], has_ranges: bool, place: &dyn Fn() -> String) -> Result<Vec<(u32, f64)>, String> {
    if has_ranges {
        rows.sort_by(|a, b| a.remaining[0].total_cmp(&b.remaining[0]));
        let ends = [f64::NEG_INFINITY].into_iter().chain(rows.iter().map(|row| row.remaining[1]));
        let begins = rows.iter().map(|row| row.remaining[0]).chain([f64::INFINITY]);
        if !ends.eq(begins) || rows.iter().any(|row| row.remaining[0] > row.remaining[1]) {
            return Err(format!("has ranges in {} that overlap or leave a gap; leave the outer ends empty", place()));
        } else if rows.iter().any(|row| row.probability != 1.0) {
            return Err("has both ranges of the target and probabilities; it can only have one of the two".into());
        }
        return Ok(rows.iter().map(|row| (row.action, row.remaining[1])).collect());
    }
    rows.sort_by_key(|row| row.action);
    let is_sure = rows.iter().all(|row| row.probability == 1.0);
    if rows.windows(2).any(|rows| is_sure || rows[0].action == rows[1].action) {
        return Err(format!("repeats a row of {}", place()));
    }
    let total: f64 = rows.iter().map(|row| row.probability).sum();
    check_total(total, place).map_err(|cause| format!("is no policy: {cause}"))?;
    rows.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    // A saved policy keeps its last bits.
    let total = if (total - 1.0).abs() < 1e-14 { 1.0 } else { total };
    Ok(rows.iter().map(|row| (row.action, row.probability / total)).collect())
}

impl Policy {
    /// From `rows` in any order. An error follows the policy's name.
    pub(crate) fn from_rows(mdp: &Mdp, mut rows: Vec<PolicyRow>) -> Result<Self, String> {
        let has_ranges = rows.iter().any(|row| row.remaining.iter().any(|end| end.is_finite()));
        let mut targets = rows.iter().filter_map(|row| row.target);
        let target = targets.next().filter(|&first| has_ranges && targets.all(|other| other == first));
        if has_ranges && target.is_none() {
            return Err("has ranges of the remaining target, so its column target needs one value".into());
        }
        rows.sort_by_key(|row| (row.step, row.state));
        let steps = rows.last().and_then(|row| row.step).map_or(0, |last| last + 1);

        // The lists of the rows that have no step, and the states whose latest list is another.
        let (mut usual, mut unusual) = (FxHashMap::<u32, Vec<_>>::default(), BTreeSet::new());
        let (mut builder, mut next_step) = (PolicyBuilder::new(mdp.states()), 0);
        let mut go_back = |builder: &mut PolicyBuilder, usual: &FxHashMap<_, Vec<_>>, step, listed: BTreeSet<u32>| {
            for state in unusual.difference(&listed) {
                builder.set(step, *state as usize, usual.get(state).map_or(&[], Vec::as_slice));
            }
            unusual = listed;
        };
        for of_step in rows.chunk_by_mut(|a, b| a.step == b.step) {
            let step = of_step[0].step;
            if let Some(step) = step {
                if next_step < step {
                    go_back(&mut builder, &usual, next_step, BTreeSet::new());
                }
                go_back(&mut builder, &usual, step, of_step.iter().map(|row| row.state).collect());
                next_step = step + 1;
            }
            for of_state in of_step.chunk_by_mut(|a, b| a.state == b.state) {
                let (state, at) = (of_state[0].state, step.map_or(String::new(), |step| format!(" at step {step}")));
                let list = list_of(of_state, has_ranges, &|| format!("state {}{at}", mdp.state_label(state as usize)))?;
                builder.set(step.unwrap_or(0), state as usize, &list);
                usual.extend((step.is_none() && steps > 0).then_some((state, list)));
            }
        }
        Ok(builder.finish(steps, target))
    }

    /// From some `rows` of a saved table. It is `None` if they are no policy of `mdp`.
    pub(crate) fn from_frame(mdp: &Mdp, table: &Frame, rows: std::ops::Range<usize>) -> Option<Self> {
        let (states, actions) = (table.column("state")?, table.column("action")?);
        let optional = PolicyRow::OPTIONAL.map(|name| table.column(name));
        let read = |row: usize| {
            let state = mdp.state_named(&states.text(row))?;
            let cells = optional.map(|column| column.and_then(|column| column.number(row)).unwrap_or(f64::NAN));
            Some(PolicyRow::new(state, mdp.action_named(state, &actions.text(row))?, cells))
        };
        Self::from_rows(mdp, rows.map(read).collect::<Option<_>>()?).ok()
    }

    /// Passes its rows in order of step and state.
    #[inline(always)]
    pub(crate) fn for_each_row(&self, mut take: impl FnMut(PolicyRow)) {
        let (target, everywhere) = (self.target(), [f64::NEG_INFINITY, f64::INFINITY]);
        self.for_each_step(|step, choices| {
            let step = self.steps().map(|_| step);
            for (state, &action) in (0..).zip(choices) {
                let mut row = PolicyRow { state, action, step, probability: 1.0, remaining: everywhere, target };
                if action < Self::FIRST_RULE {
                    take(row);
                    continue;
                }
                let mut from = f64::NEG_INFINITY;
                for &(action, number) in self.rule(action) {
                    match target {
                        Some(_) => row.remaining = [std::mem::replace(&mut from, number), number],
                        None => row.probability = number,
                    }
                    take(PolicyRow { action, ..row });
                }
            }
        });
    }
}
