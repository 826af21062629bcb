//! The policies of a model that is not a grid, as a chart of each state's action.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::figure::{Figure, Marks, Panel, Scale, Spacing};
use crate::table::Frame;

const MOST_STATES: usize = 30;

/// A panel's title and its policies. Each policy is a range of rows in the saved table, or `None` if its run was
/// stopped.
pub(super) type Policies = (String, Vec<Option<std::ops::Range<usize>>>);

/// Each panel has a policy for each rank of `x`. If there are too many states, those whose action never changes are the
/// first to be left out.
pub(super) fn figure(name: String, table: &Frame, x: Scale, panels: Vec<Policies>, caption: &str) -> Option<Figure> {
    let (states, actions, steps) = (table.column("state")?, table.column("action")?, table.column("step"));
    let at_first_step = |&row: &usize| steps.and_then(|steps| steps.number(row)).unwrap_or(0.0) == 0.0;
    let rows = |policy: &Option<_>| policy.clone().into_iter().flatten().take_while(at_first_step);

    // Each state in order, with the first action seen there, and whether any other action was seen there too.
    let (mut seen, mut indices) = (Vec::<(String, String, bool)>::new(), FxHashMap::default());
    for row in panels.iter().flat_map(|panel| &panel.1).flat_map(rows) {
        let index = *indices.entry(states.text(row)).or_insert_with(|| {
            seen.push((states.text(row), actions.text(row), false));
            seen.len() - 1
        });
        seen[index].2 |= seen[index].1 != actions.text(row);
    }
    let mut shown: Vec<_> = (0..seen.len()).collect();
    shown.sort_by_key(|&index| !seen[index].2);
    shown.truncate(MOST_STATES);
    shown.sort();

    let panel = |(title, policies): &Policies| {
        let mut cells = vec![BTreeSet::new(); shown.len() * policies.len()];
        for (column, row) in
            policies.iter().enumerate().flat_map(|(column, own)| rows(own).map(move |row| (column, row)))
        {
            if let Ok(line) = shown.binary_search(&indices[&states.text(row)]) {
                // A policy that draws its action has a row for each.
                cells[line * policies.len() + column].insert(actions.text(row));
            }
        }
        let cells = cells.into_iter().map(|own| Vec::from_iter(own).join(" or ")).collect();
        Panel { title: title.clone(), marks: Marks::Choices(cells) }
    };
    let some = format!(" These are {} of {} states, with those whose action changes first.", shown.len(), seen.len());
    (!shown.is_empty()).then(|| Figure {
        name,
        title: "Policies".into(),
        caption: format!("{caption}{}", if shown.len() < seen.len() { &some } else { "" }),
        x,
        y: Scale::new("state", Spacing::Ranks(shown.iter().map(|&index| seen[index].0.clone()).collect())),
        colour: None,
        panels: panels.iter().map(panel).collect(),
    })
}
