//! Draws a figure as a grid of panels with one legend. It is written directly, so that a large heat map takes a few
//! bytes a cell, and so that nothing but escaping ever happens to a user's text.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::figure::{Figure, Marks, OUTCOMES, Panel, Point, Series, Spacing, Stroke};
use super::ruler::Ruler;
use crate::model::{Size, Terrain};

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and dashes for print.
const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#5d3a9b"];
const DASHES: [&str; 8] = ["none", "7 2", "none", "2 2", "9 2 2 2", "4 2", "none", "1 2"];
const OUTCOME_COLOURS: [&str; OUTCOMES.len()] = ["#0072b2", "#a8d4ee", "#f0e442", "#d55e00", "#7f7f7f", "#cc79a7"];
/// Colours that are light enough to write on.
const PALE: [&str; 8] = ["#b3d5e8", "#f2cfb3", "#b3e2d5", "#f0d7e5", "#f8e2b3", "#cec4e1", "#e2e2e2", "#e6f0a8"];
const FAILED: &str = "#b8b8b8";
const SHADES: usize = 24;
/// The rough width of a letter, in pixels.
const LETTER: f64 = 6.4;
/// In a chart of actions: the height of a state's line, and the most letters of its name that are shown.
const LINE: f64 = 18.0;
const LONGEST_STATE: usize = 24;

pub(super) fn escaped(text: &str) -> String {
    // XML has no way to write most control characters.
    let printable: String =
        text.chars().map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c }).collect();
    html_escape::encode_quoted_attribute(&printable).into()
}

pub(super) fn clipped(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Breaks `text` at commas into lines of up to so many `letters`.
fn wrapped(text: &str, letters: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in text.split_inclusive(", ").map(|part| clipped(part, letters)) {
        match lines.last_mut().filter(|line| line.chars().count() + part.chars().count() <= letters) {
            Some(line) => line.push_str(&part),
            None => lines.push(part),
        }
    }
    lines
}

fn shade(part: f64, diverges: bool) -> String {
    let colour = if diverges {
        colorous::RED_BLUE.eval_continuous(0.92 - 0.84 * part)
    } else {
        colorous::VIRIDIS.eval_continuous(part)
    };
    format!("#{colour:x}")
}

macro_rules! draw {
    ($canvas:expr, $($text:tt)*) => { _ = write!($canvas.svg, $($text)*) };
}

/// Coordinates are within the current panel's plot, which is `width` by `height`.
struct Canvas<'a> {
    svg: String,
    figure: &'a Figure,
    width: f64,
    height: f64,
    /// The names of the series that have a colour, in the order of the colours.
    names: Vec<&'a str>,
    shades: Option<Ruler<'a>>,
    /// Whether the labels of x are slanted, because they are too long to stand side by side.
    is_slanted: bool,
    has_failures: bool,
    has_outliers: bool,
}

impl<'a> Canvas<'a> {
    fn text(&mut self, (x, y): (f64, f64), anchor: &str, turn: i32, text: &str) {
        let turned = if turn == 0 { String::new() } else { format!(" rotate({turn})") };
        draw!(
            self,
            r#"<text transform="translate({x:.1} {y:.1}){turned}" text-anchor="{anchor}">{}</text>"#,
            escaped(text)
        );
    }

    fn rect(&mut self, (x, y): (f64, f64), (width, height): (f64, f64), fill: &str) {
        draw!(self, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#);
    }

    /// Draws the frame and the x axis.
    fn base(&mut self, x: &Ruler) {
        let (width, height) = (self.width, self.height);
        for (part, text) in x.ticks(if self.is_slanted { 60 } else { (width / 48.0) as usize }) {
            draw!(self, r##"<path d="M{:.1} {height}v4" stroke="#333"/>"##, part * width);
            let (at, anchor, turn) = if self.is_slanted { (12.0, "end", -40) } else { (16.0, "middle", 0) };
            self.text((part * width, height + at), anchor, turn, &clipped(&text, 44));
        }
        draw!(self, r##"<rect width="{width}" height="{height}" fill="none" stroke="#333"/>"##);
        if !self.is_slanted {
            self.text((width / 2.0, height + 33.0), "middle", 0, &self.figure.x.label);
        }
    }

    fn axes(&mut self, x: &Ruler, y: &Ruler, has_grid: bool) {
        let (width, height) = (self.width, self.height);
        for (part, text) in y.ticks(6) {
            let at = (1.0 - part) * height;
            draw!(self, r##"<path d="M0 {at:.1}h-4" stroke="#333"/>"##);
            if has_grid {
                draw!(self, r##"<path d="M0 {at:.1}h{width}" stroke="#e8e8e8"/>"##);
            }
            self.text((-7.0, at + 4.0), "end", 0, &clipped(&text, 8));
        }
        self.base(x);
        self.text((-56.0, height / 2.0), "middle", -90, &self.figure.y.label);
    }

    /// The colour and the dashes of `series`, and their index.
    fn pen(&self, series: &Series) -> (&'static str, &'static str, usize) {
        let slot = self.names.iter().position(|&name| name == series.name).unwrap_or(0) % COLOURS.len();
        if series.stroke == Stroke::Exact { ("#000", "3 3", 0) } else { (COLOURS[slot], DASHES[slot], slot) }
    }

    fn lines(&mut self, all: &[Series], limit: f64) {
        let points = || all.iter().flat_map(|series| &series.points);
        let x = Ruler::new(&self.figure.x.spacing, points().map(|point| point.x), 0.03);
        let heights = points().flat_map(|point| [point.y, point.low, point.high]).filter(|y| y.abs() <= limit);
        let y =
            Ruler::new(&self.figure.y.spacing, heights, if points().any(|point| point.failed) { 0.14 } else { 0.06 });
        self.axes(&x, &y, true);
        let (width, height) = (self.width, self.height);
        let at = |along: f64, up: f64| {
            format!("{:.1} {:.1}", x.fraction(along) * width, (1.0 - y.fraction(up).clamp(0.0, 1.0)) * height)
        };
        let is_inside = |point: &Point| (0.0..=1.0).contains(&y.fraction(point.y));

        for series in all {
            let (colour, dashes, slot) = self.pen(series);
            let has_dots = matches!(series.stroke, Stroke::Dots | Stroke::Numbered)
                || series.stroke == Stroke::Line && series.points.len() <= 12;
            let (mut line, mut dots, mut band, mut marks) =
                (String::new(), String::new(), String::new(), String::new());
            for segment in series.points.split(|point| !is_inside(point)).filter(|segment| !segment.is_empty()) {
                for (index, point) in segment.iter().enumerate() {
                    match (index, series.stroke) {
                        (_, Stroke::Dots) if point.low.is_finite() => {
                            _ = write!(line, "M{}L{}", at(point.x, point.low), at(point.x, point.high))
                        }
                        (0, _) | (_, Stroke::Dots | Stroke::Numbered) => _ = write!(line, "M{}", at(point.x, point.y)),
                        (_, Stroke::Steps) => {
                            _ = write!(line, "H{:.1}L{}", x.fraction(point.x) * width, at(point.x, point.y))
                        }
                        _ => _ = write!(line, "L{}", at(point.x, point.y)),
                    }
                    if has_dots || segment.len() == 1 {
                        _ = write!(dots, "M{}h0", at(point.x, point.y));
                    }
                }
                for own in segment
                    .split(|point| !point.low.is_finite())
                    .filter(|own| own.len() > 1 && series.stroke == Stroke::Line)
                {
                    let edge = own
                        .iter()
                        .map(|point| at(point.x, point.high))
                        .chain(own.iter().rev().map(|point| at(point.x, point.low)));
                    _ = write!(band, "M{}Z", edge.collect::<Vec<_>>().join("L"));
                }
            }
            for point in &series.points {
                if point.failed {
                    _ = write!(
                        marks,
                        "M{:.1} {:.1}l4 4m0-4l-4 4",
                        x.fraction(point.x) * width - 2.0,
                        height - 7.0 - 2.5 * slot as f64
                    );
                }
                if y.fraction(point.y).is_finite() && !is_inside(point) {
                    _ = write!(
                        marks,
                        "M{}l-3 {rise}h6z",
                        at(point.x, point.y),
                        rise = if y.fraction(point.y) < 0.0 { -5 } else { 5 }
                    );
                    self.has_outliers = true;
                }
                self.has_failures |= point.failed;
            }
            for (number, point) in series.points.iter().enumerate().filter(|_| series.stroke == Stroke::Numbered) {
                let at = (x.fraction(point.x) * width - 5.0, (1.0 - y.fraction(point.y)) * height - 3.0);
                self.text(at, "end", 0, &number.to_string());
            }
            let thickness = if series.stroke == Stroke::Exact { 1.1 } else { 1.8 };
            draw!(
                self,
                r#"<g fill="none" stroke="{colour}"><path d="{band}" fill="{colour}" fill-opacity=".18" stroke="none"/>"#
            );
            draw!(
                self,
                r#"<path d="{line}" stroke-width="{thickness}" stroke-dasharray="{dashes}" stroke-linejoin="round"/>"#
            );
            draw!(self, r#"<path d="{dots}" stroke-width="6" stroke-linecap="round"/><path d="{marks}"/></g>"#);
        }
    }

    fn shares(&mut self, bars: &[[f64; OUTCOMES.len()]]) {
        let (step, mut paths) = (self.width / bars.len() as f64, OUTCOMES.map(|_| String::new()));
        for (rank, counts) in bars.iter().enumerate() {
            let mut bottom = self.height;
            for (path, count) in paths.iter_mut().zip(counts).filter(|(_, count)| **count > 0.0) {
                let tall = self.height * count / counts.iter().sum::<f64>();
                _ = write!(path, "M{:.1} {bottom:.1}v{:.1}", (rank as f64 + 0.5) * step, -tall);
                bottom -= tall;
            }
        }
        for (path, colour) in paths.iter().zip(OUTCOME_COLOURS) {
            draw!(self, r#"<path d="{path}" stroke="{colour}" stroke-width="{:.1}"/>"#, 0.88 * step);
        }
        let figure = self.figure;
        self.axes(
            &Ruler::new(&figure.x.spacing, [].into_iter(), 0.0),
            &Ruler::new(&Spacing::Linear, [0.0, 1.0].into_iter(), 0.0),
            false,
        );
    }

    fn cells(&mut self, cells: &[Option<f64>]) {
        let (figure, shades) = (self.figure, self.shades.as_ref().expect("cells have a scale of colours"));
        let (columns, rows, mut paths) = (figure.x.ranks().len(), figure.y.ranks().len(), BTreeMap::<_, String>::new());
        let level = |value: f64| {
            (!value.is_nan()).then(|| (shades.fraction(value).clamp(0.0, 1.0) * SHADES as f64).round() as usize)
        };
        for (row, cells) in cells.chunks(columns).enumerate() {
            let (levels, mut column): (Vec<_>, _) = (cells.iter().map(|cell| cell.map(level)).collect(), 0);
            for same in levels.chunk_by(|a, b| a == b) {
                same[0].into_iter().for_each(|level| {
                    _ = write!(paths.entry(level).or_default(), "M{column} {}h{}", rows - row, same.len())
                });
                column += same.len();
            }
        }
        let (across, down) = (self.width / columns as f64, self.height / rows as f64);
        draw!(self, r#"<g transform="scale({across:.4} {down:.4}) translate(0 -.5)" shape-rendering="crispEdges">"#);
        for (level, path) in paths {
            let diverges = figure.colour.as_ref().is_some_and(|colour| colour.1);
            self.has_failures |= level.is_none();
            draw!(
                self,
                r#"<path d="{path}" stroke="{}"/>"#,
                level.map_or(FAILED.into(), |level| shade(level as f64 / SHADES as f64, diverges))
            );
        }
        draw!(self, "</g>");
        self.axes(
            &Ruler::new(&figure.x.spacing, [].into_iter(), 0.0),
            &Ruler::new(&figure.y.spacing, [].into_iter(), 0.0),
            false,
        );
    }

    /// Draws a bar wherever a state keeps one action. The action's name is its tooltip, and its label if that fits.
    fn choices(&mut self, cells: &'a [String]) {
        let (figure, step) = (self.figure, self.width / self.figure.x.ranks().len() as f64);
        for (line, (state, actions)) in figure.y.ranks().iter().zip(cells.chunks(figure.x.ranks().len())).enumerate() {
            let (mut left, top) = (0.0, LINE * line as f64);
            self.text((-6.0, top + 13.0), "end", 0, &clipped(state, LONGEST_STATE));
            for same in actions.chunk_by(|a, b| a == b) {
                let (action, wide) = (&*same[0], step * same.len() as f64);
                self.names.extend((!self.names.contains(&action) && !action.is_empty()).then_some(action));
                let slot = self.names.iter().position(|&name| name == action);
                draw!(self, "<g><title>{}</title>", escaped(action));
                self.rect((left, top), (wide - 1.0, LINE - 1.0), slot.map_or("#fff", |slot| PALE[slot % PALE.len()]));
                let letters = (wide / LETTER) as usize;
                if letters >= action.chars().count().min(4) {
                    self.text((left + wide / 2.0, top + 13.0), "middle", 0, &clipped(action, letters.max(2) - 1));
                }
                draw!(self, "</g>");
                left += wide;
            }
        }
        self.base(&Ruler::new(&figure.x.spacing, [].into_iter(), 0.0));
    }

    fn arrows(&mut self, size: Size, terrain: &[Terrain], actions: &[Option<u8>]) {
        let (columns, side) =
            (size.columns as usize, (self.width / f64::from(size.columns)).min(self.height / f64::from(size.rows)));
        let (mut grounds, mut arrows) = ([String::new(), String::new(), String::new()], String::new());
        for (state, (&ground, action)) in terrain.iter().zip(actions).enumerate() {
            let (x, y) = (10 * (state % columns), 10 * (state / columns));
            _ = write!(grounds[ground as usize], "M{x} {}h10", y + 5);
            let shapes =
                ["m0 3v-6l-2 2m2-2l2 2", "m0-3v6l-2-2m2 2l2-2", "m-3 0h6l-2-2m2 2l-2 2", "m3 0h-6l2-2m-2 2l2 2"];
            action.iter().for_each(|&action| _ = write!(arrows, "M{} {}{}", x + 5, y + 5, shapes[usize::from(action)]));
        }
        let next = |&state: &u32| {
            actions[state as usize]
                .filter(|_| terrain[state as usize] != Terrain::Fall)
                .map(|action| size.moved(state, action.into()))
        };
        let mut seen = std::collections::HashSet::new();
        let way = std::iter::successors(Some(size.start()), next).take_while(|&state| seen.insert(state));
        let way: Vec<_> = way
            .map(|state| format!("{} {}", 10 * (state % size.columns) + 5, 10 * (state / size.columns) + 5))
            .collect();

        draw!(
            self,
            r#"<g transform="translate({:.1} 0) scale({:.3})" fill="none">"#,
            (self.width - side * columns as f64) / 2.0,
            side / 10.0
        );
        for (path, colour) in grounds.iter().zip(["#f1ede3", "#d3e8f6", "#6b7b8c"]) {
            draw!(self, r#"<path d="{path}" stroke="{colour}" stroke-width="10" shape-rendering="crispEdges"/>"#);
        }
        draw!(
            self,
            r##"<path d="M{}" stroke="#e69f00" stroke-width="5" stroke-linejoin="round" stroke-linecap="round"/>"##,
            way.join("L")
        );
        draw!(self, r##"<path d="{arrows}" stroke="#222" stroke-width=".7"/></g>"##);
    }

    /// Draws the legend from the top left, no wider than `room`, and returns its height.
    fn legend(&mut self, room: f64) -> f64 {
        let (figure, mut keys) = (self.figure, Vec::new());
        let patch = |colour: &str| format!(r#"<rect y="-9" width="20" height="10" fill="{colour}"/>"#);
        for series in figure.series() {
            let (colour, dashes, _) = self.pen(series);
            let pen = format!(r#"<path d="M0-4h22" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>"#);
            if !series.name.is_empty() && keys.iter().all(|(_, name)| *name != series.name) {
                keys.push((pen, &*series.name));
            }
        }
        match figure.panels[0].marks {
            Marks::Shares(_) => keys.extend(OUTCOME_COLOURS.map(patch).into_iter().zip(OUTCOMES)),
            Marks::Arrows { .. } => keys.extend(
                [("#e69f00", "intended path"), ("#d3e8f6", "river"), ("#6b7b8c", "waterfall or cliff")]
                    .map(|(colour, name)| (patch(colour), name)),
            ),
            Marks::Choices(_) if self.names.len() > PALE.len() => {}
            Marks::Choices(_) => keys.extend(PALE.map(patch).into_iter().zip(self.names.clone())),
            Marks::Cells(_) => keys.extend(self.has_failures.then(|| (patch(FAILED), "no run is ok"))),
            Marks::Lines { .. } => {
                keys.extend(
                    self.has_failures
                        .then(|| (r##"<path d="M9-7l6 6m0-6l-6 6" stroke="#333"/>"##.into(), "failed runs")),
                );
                keys.extend(
                    self.has_outliers
                        .then(|| (r##"<path d="M12 0l-4-7h8z" fill="none" stroke="#333"/>"##.into(), "off the scale")),
                );
            }
        }
        let (mut x, mut y) = (0.0, 12.0);
        if let (Some((scale, diverges)), Some(ticks)) =
            (&figure.colour, self.shades.as_ref().map(|shades| shades.ticks(4)))
        {
            self.text((0.0, y), "start", 0, &scale.label);
            x = LETTER * scale.label.chars().count() as f64 + 16.0;
            (0..=SHADES).for_each(|level| {
                self.rect((x + 8.0 * level as f64, 2.0), (8.4, 11.0), &shade(level as f64 / SHADES as f64, *diverges))
            });
            ticks.iter().for_each(|(part, text)| {
                self.text((x + 4.0 + 8.0 * SHADES as f64 * part, y + 14.0), "middle", 0, text)
            });
            x += 8.0 * SHADES as f64 + 36.0;
        }
        for (key, name) in keys {
            let (name, wide) = (clipped(name, 60), 42.0 + LETTER * name.chars().count().min(61) as f64);
            (x, y) = if x > 0.0 && x + wide > room {
                (0.0, y + if figure.colour.is_some() { 32.0 } else { 17.0 })
            } else {
                (x, y)
            };
            draw!(self, r#"<g transform="translate({x:.0} {y})">{key}</g>"#);
            self.text((x + 27.0, y), "start", 0, &name);
            x += wide;
        }
        y + 20.0
    }
}

impl Figure {
    fn series(&self) -> impl Iterator<Item = &Series> {
        self.panels
            .iter()
            .flat_map(|panel| if let Marks::Lines { series, .. } = &panel.marks { &series[..] } else { &[] })
    }

    /// The scale of the cells' colours. A few extreme values do not stretch it.
    fn shades(&self) -> Option<Ruler<'_>> {
        let (scale, diverges) = self.colour.as_ref()?;
        let cells =
            self.panels.iter().flat_map(|panel| if let Marks::Cells(cells) = &panel.marks { &cells[..] } else { &[] });
        let mut values: Vec<f64> = cells.flatten().copied().filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let inner = values
            .get(values.len() / 50..values.len() - values.len() / 50)
            .filter(|inner| inner.first() != inner.last());
        let values = if *diverges { &[0.0, 1.0] } else { inner.unwrap_or(&values) };
        Some(Ruler::new(&scale.spacing, values.iter().copied(), 0.0))
    }

    pub fn svg(&self) -> String {
        let longest = self.x.ranks().iter().map(|rank| rank.chars().count()).max().unwrap_or(0);
        // An axis can skip some of its labels if they are numbers, but not if they are names.
        let has_words = self.x.ranks().iter().any(|rank| rank.starts_with(char::is_alphabetic));
        let (count, is_slanted, has_axes) =
            (self.panels.len(), longest > 6 && has_words, !matches!(self.panels[0].marks, Marks::Arrows { .. }));
        let (columns, width, height) = match (count, &self.panels[0].marks) {
            (_, Marks::Arrows { size, .. }) => (
                count.min(if size.columns > 12 { 3 } else { 4 }),
                14.0 * f64::from(size.columns).clamp(15.0, 21.0),
                210.0 * (1.4 * f64::from(size.rows) / f64::from(size.columns)).min(1.0),
            ),
            (_, Marks::Choices(_)) => (1, 760.0, LINE * self.y.ranks().len() as f64),
            _ if count == 1 || longest > 15 => (1, 560.0, 280.0),
            (2 | 4, _) => (2, 340.0, 220.0),
            (3 | 5 | 6 | 9, _) => (3, 250.0, 180.0),
            _ => (4, 200.0, 150.0),
        };
        let slant = if is_slanted { 0.7 * LETTER * longest.min(45) as f64 } else { 0.0 };
        let widest = self.y.ranks().iter().map(|rank| rank.chars().count().min(LONGEST_STATE + 1)).max().unwrap_or(0);
        let (left, below) =
            if has_axes { (72f64.max(slant).max(LETTER * widest as f64 + 12.0), 46.0 + slant) } else { (8.0, 10.0) };
        let titles: Vec<_> =
            self.panels.iter().map(|panel| wrapped(&panel.title, ((width + left / 2.0) / LETTER) as usize)).collect();
        let above = 8.0 + 14.0 * titles.iter().map(Vec::len).max().unwrap_or(0).min(4) as f64;

        let mut names: Vec<&str> = Vec::new();
        for series in self.series().filter(|series| series.stroke != Stroke::Exact) {
            names.extend((!names.contains(&&*series.name)).then_some(&*series.name));
        }
        let (svg, shades) = (String::new(), self.shades());
        let mut canvas = Canvas {
            svg,
            figure: self,
            width,
            height,
            names,
            shades,
            is_slanted,
            has_failures: false,
            has_outliers: false,
        };
        let (across, down) = (left + width + 14.0, above + height + below);
        for (index, (Panel { marks, .. }, title)) in self.panels.iter().zip(titles).enumerate() {
            let corner = ((index % columns) as f64 * across + left, (index / columns) as f64 * down + above);
            draw!(canvas, r#"<g transform="translate({:.0} {:.0})">"#, corner.0, corner.1);
            for (line, text) in title.iter().take(4).rev().enumerate() {
                canvas.text((width / 2.0, -7.0 - 14.0 * line as f64), "middle", 0, text);
            }
            match marks {
                Marks::Lines { series, limit } => canvas.lines(series, *limit),
                Marks::Shares(bars) => canvas.shares(bars),
                Marks::Cells(cells) => canvas.cells(cells),
                Marks::Choices(cells) => canvas.choices(cells),
                Marks::Arrows { size, terrain, actions } => canvas.arrows(*size, terrain, actions),
            }
            draw!(canvas, "</g>");
        }
        let (whole, panels) = ((columns as f64 * across).max(460.0), count.div_ceil(columns) as f64 * down);
        draw!(canvas, r#"<g transform="translate(24 {panels:.0})">"#);
        let tall = panels + canvas.legend(whole - 24.0);
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{whole:.0}" height="{tall:.0}" viewBox="0 0 {whole:.0} {tall:.0}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12"><title>{}</title><rect width="100%" height="100%" fill="#fff"/>{}</g></svg>"##,
            escaped(&self.title),
            canvas.svg
        ) + "\n"
    }
}
