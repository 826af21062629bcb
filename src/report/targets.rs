//! A policy that depends on the return so far, as a chart of its action by state and remaining target.

use std::ops::Range;

use super::figure::{Figure, Marks, Panel, Scale, Spacing, thinned};
use super::groups::short;
use super::ruler::round_step;
use crate::table::Frame;

const MOST_STATES: usize = 20;
const MOST_STEPS: usize = 4;
const MOST_COLUMNS: f64 = 60.0;
/// Only so many of the first steps with ranges are shown, since with a discount the later ones matter less and less.
const FIRST_STEPS: usize = 10;

/// The figure of the policy that has these `rows` of the saved `table`, if it has ranges of the remaining target.
pub(super) fn figure(name: String, title: &str, table: &Frame, rows: Range<usize>) -> Option<Figure> {
    let (states, actions) = (table.column("state")?, table.column("action")?);
    let (step, up_to) = (|row: usize| table.number("step", row), |row: usize| table.number("remaining_to", row));
    let ranged: Vec<_> = rows.clone().filter(|&row| up_to(row).is_some_and(f64::is_finite)).collect();
    let steps: Vec<_> = ranged.chunk_by(|&a, &b| step(a) == step(b)).take(FIRST_STEPS).collect();
    let steps = thinned(&steps, MOST_STEPS);

    let ends = || steps.iter().copied().flatten().filter_map(|&row| up_to(row));
    let (low, high) = (ends().reduce(f64::min)?, ends().reduce(f64::max)?);
    let margin = if high > low { 0.1 * (high - low) } else { 0.1 * high.abs().max(1.0) };
    let width = round_step((high - low + 2.0 * margin) / MOST_COLUMNS);
    let (first, last) = (((low - margin) / width).floor(), ((high + margin) / width).ceil());
    let (columns, at) = ((last - first) as usize + 1, |column: usize| (first + column as f64) * width);
    let mut shown = Vec::new();
    for state in steps.iter().copied().flatten().map(|&row| states.text(row)) {
        shown.extend((shown.len() < MOST_STATES && !shown.contains(&state)).then_some(state));
    }
    let first_row = |state: &String| rows.clone().find(|&row| states.text(row) == *state);
    shown.sort_by_cached_key(first_row);

    let panel = |ranged: &&[usize]| {
        let mut cells = vec![String::new(); shown.len() * columns];
        // A state's ranges come in rising order, so each cell takes the first that reaches it.
        for row in rows.clone().filter(|&row| step(row) == step(ranged[0])) {
            let Some(line) = shown.iter().position(|state| *state == states.text(row)) else { continue };
            for (column, cell) in cells[line * columns..][..columns].iter_mut().enumerate() {
                if cell.is_empty() && up_to(row).is_none_or(|end| end.is_nan() || at(column) <= end) {
                    *cell = actions.text(row);
                }
            }
        }
        Panel { title: format!("step {}", step(ranged[0]).unwrap_or(0.0)), marks: Marks::Choices(cells) }
    };
    let target = short(table.number("target", rows.start)?);
    Some(Figure {
        name,
        title: "The policy by remaining target".into(),
        caption: format!(
            "The policy{}{title} aims for a return of {target}. Its action depends on how much of that is still to be earned. \
             States in which it does not are left out.",
            if title.is_empty() { "" } else { " with " }
        ),
        x: Scale::new("remaining target", Spacing::Ranks((0..columns).map(|column| short(at(column))).collect())),
        y: Scale::new("state", Spacing::Ranks(shown.clone())),
        colour: None,
        panels: steps.iter().map(panel).collect(),
    })
}
