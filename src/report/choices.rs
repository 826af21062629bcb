//! The policies of a model that is no grid, as a chart of each state's action.

use rustc_hash::FxHashMap;

use super::figure::{Figure, Marks, Panel, Scale, Spacing};
use crate::table::Frame;

const MOST_STATES: usize = 30;

/// Some policies side by side, each as its rows of the saved table, or `None` if it was stopped.
pub(super) type Policies = (String, Vec<Option<std::ops::Range<usize>>>);

/// Of `panels` whose policies follow the ranks of `x`. Where states have to be left out, those whose action never
/// changes go first.
pub(super) fn figure(name: String, table: &Frame, x: Scale, panels: Vec<Policies>, caption: &str) -> Option<Figure> {
    let (states, actions, steps) = (table.column("state")?, table.column("action")?, table.column("step"));
    let at_first_step = |&row: &usize| steps.and_then(|steps| steps.number(row)).unwrap_or(0.0) == 0.0;
    let rows = |policy: &Option<_>| policy.clone().into_iter().flatten().take_while(at_first_step);

    // Each state in order, with the first action seen there, and whether another was.
    let (mut seen, mut places) = (Vec::<(String, String, bool)>::new(), FxHashMap::default());
    for row in panels.iter().flat_map(|panel| &panel.1).flat_map(rows) {
        let place = *places.entry(states.text(row)).or_insert_with(|| {
            seen.push((states.text(row), actions.text(row), false));
            seen.len() - 1
        });
        seen[place].2 |= seen[place].1 != actions.text(row);
    }
    let mut shown: Vec<_> = (0..seen.len()).collect();
    shown.sort_by_key(|&place| !seen[place].2);
    shown.truncate(MOST_STATES);
    shown.sort();

    let panel = |(title, policies): &Policies| {
        let mut cells = vec![String::new(); shown.len() * policies.len()];
        for (column, row) in
            policies.iter().enumerate().flat_map(|(column, own)| rows(own).map(move |row| (column, row)))
        {
            if let Ok(line) = shown.binary_search(&places[&states.text(row)]) {
                cells[line * policies.len() + column] = actions.text(row);
            }
        }
        Panel { title: title.clone(), marks: Marks::Choices(cells) }
    };
    let some = format!(" These are {} of {} states, with those whose action changes first.", shown.len(), seen.len());
    (!shown.is_empty()).then(|| Figure {
        name,
        title: "Policies".into(),
        caption: format!("{caption}{}", if shown.len() < seen.len() { &some } else { "" }),
        x,
        y: Scale::new("state", Spacing::Ranks(shown.iter().map(|&place| seen[place].0.clone()).collect())),
        colour: None,
        panels: panels.iter().map(panel).collect(),
    })
}
