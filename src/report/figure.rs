//! What a figure shows, apart from how it is drawn.

use crate::model::{Size, Terrain};
use crate::table::Text;

pub(super) const OUTCOMES: [&str; 6] = ["proper", "not proper", "underflow", "overflow", "not converged", "infeasible"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Spacing {
    Linear,
    /// By the logarithm of the absolute value. The numbers must all have one sign.
    Log,
    /// Evenly spaced labels. A position is an index among them.
    Ranks(Vec<String>),
}

#[derive(Clone, Debug)]
pub(super) struct Scale {
    pub label: String,
    pub spacing: Spacing,
}

impl Scale {
    pub fn new(label: &str, spacing: Spacing) -> Self {
        Self { label: label.into(), spacing }
    }

    pub fn linear(label: &str) -> Self {
        Self::new(label, Spacing::Linear)
    }

    pub fn ranks(&self) -> &[String] {
        if let Spacing::Ranks(ranks) = &self.spacing { ranks } else { &[] }
    }

    fn push_cell<'a>(&self, text: &'a mut Text, position: f64) -> &'a mut Text {
        match self.ranks().get(position as usize) {
            Some(rank) => text.name(rank),
            None => text.real(position),
        }
    }
}

/// A point with the two ends of its interval. NaN stands for a number that is missing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
    pub low: f64,
    pub high: f64,
    /// Some run here is not `ok`, or has an infinite regret.
    pub failed: bool,
}

impl Point {
    pub fn at(x: f64, y: f64) -> Self {
        Self { x, y, low: f64::NAN, high: f64::NAN, failed: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stroke {
    Line,
    /// Each value holds until the next.
    Steps,
    Dots,
    /// Dots, each labelled with its index in the series.
    Numbered,
    /// The exact values, which the other series should reach.
    Exact,
}

#[derive(Clone, Debug)]
pub(super) struct Series {
    pub name: String,
    pub stroke: Stroke,
    pub points: Vec<Point>,
}

pub(super) enum Marks {
    /// Values larger in size than `limit` are marked at the edge, and do not stretch the scale.
    Lines { series: Vec<Series>, limit: f64 },
    /// For each rank of x, the runs with each of [`OUTCOMES`].
    Shares(Vec<[f64; OUTCOMES.len()]>),
    /// By rank of y and then of x: nothing, a value, or NaN where every run failed.
    Cells(Vec<Option<f64>>),
    /// By rank of y and then of x: the name of an action, or an empty one.
    Choices(Vec<String>),
    /// A grid's cells, and the action in each.
    Arrows { size: Size, terrain: Vec<Terrain>, actions: Vec<Option<u8>> },
}

pub(super) struct Panel {
    pub title: String,
    pub marks: Marks,
}

pub(super) struct Figure {
    /// The name of its files, without an extension.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub x: Scale,
    pub y: Scale,
    /// The scale of the cells' colours, and whether it diverges from blue to red. Otherwise it goes from dark to light.
    pub colour: Option<(Scale, bool)>,
    pub panels: Vec<Panel>,
}

impl Figure {
    /// The numbers that it shows, as CSV.
    pub fn csv(&self) -> Text {
        let (mut text, x, y) = (Text::default(), &*self.x.label, &*self.y.label);
        match self.panels[0].marks {
            Marks::Lines { .. } => text.line(["panel", "series", x, y, "low", "high", "failed"]),
            Marks::Shares(_) => text.line(["panel", x].into_iter().chain(OUTCOMES)),
            Marks::Cells(_) => {
                text.line(["panel", x, y, self.colour.as_ref().map_or("value", |colour| &colour.0.label)])
            }
            Marks::Choices(_) => text.line(["panel", x, y, "action"]),
            Marks::Arrows { .. } => text.line(["panel", "row", "column", "action"]),
        }
        for Panel { title, marks } in &self.panels {
            match marks {
                Marks::Lines { series, .. } => {
                    for (name, point) in series.iter().flat_map(|own| own.points.iter().map(|point| (&own.name, point)))
                    {
                        self.x
                            .push_cell(text.name(title).name(name), point.x)
                            .real(point.y)
                            .real(point.low)
                            .real(point.high);
                        text.cell(if point.failed { "true" } else { "false" }).end_line();
                    }
                }
                Marks::Shares(bars) => {
                    for (rank, counts) in self.x.ranks().iter().zip(bars) {
                        counts.iter().fold(text.name(title).name(rank), |text, &count| text.real(count)).end_line();
                    }
                }
                Marks::Cells(cells) => {
                    let (xs, ys) = (self.x.ranks(), self.y.ranks());
                    for (index, &value) in cells.iter().enumerate().filter(|(_, value)| value.is_some()) {
                        text.name(title).name(&xs[index % xs.len()]).name(&ys[index / xs.len()]).real(value).end_line();
                    }
                }
                Marks::Choices(cells) => {
                    let (xs, ys) = (self.x.ranks(), self.y.ranks());
                    for (index, action) in cells.iter().enumerate().filter(|(_, action)| !action.is_empty()) {
                        text.name(title)
                            .name(&xs[index % xs.len()])
                            .name(&ys[index / xs.len()])
                            .name(action)
                            .end_line();
                    }
                }
                Marks::Arrows { size, actions, .. } => {
                    for (state, action) in
                        (0..).zip(actions).filter_map(|(state, action): (u32, _)| Some((state, (*action)?)))
                    {
                        let direction = ["north", "south", "east", "west"][usize::from(action)];
                        text.name(title)
                            .whole(state / size.columns)
                            .whole(state % size.columns)
                            .cell(direction)
                            .end_line();
                    }
                }
            }
        }
        text
    }
}

/// Up to `most` of `items`, evenly spread, the first and the last among them.
pub(super) fn thinned<T: Clone>(items: &[T], most: usize) -> Vec<T> {
    let count = items.len().min(most);
    (0..count).map(|index| items[index * (items.len() - 1) / (count - 1).max(1)].clone()).collect()
}
