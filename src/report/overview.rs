//! The figures that come from `runs` and `summary`: each quantity along one axis or over two, and how the runs ended.

use super::figure::{Figure, Marks, OUTCOMES, Panel, Point, Scale, Series, Spacing, Stroke, thinned};
use super::groups::{Groups, NONE, Titled};
use super::quantity::Quantity;
use crate::model::{MEASURES, Measure};
use crate::parallel;

/// These limits keep a report of any sweep to a few megabytes.
const MOST_PANELS: usize = 16;
const MOST_MAPS: usize = 48;
const MOST_POINTS: usize = 6_000;
const MOST_CELLS: usize = 90_000;
const MOST_BARS: usize = 61;
const MOST_NAMED: usize = 40;
const MOST_EXTRAS: usize = 12;

/// How many runs of `group` had each of [`OUTCOMES`].
fn outcomes(groups: &Groups, group: usize) -> [f64; OUTCOMES.len()] {
    let count = |name| groups.summary.number(name, group).unwrap_or(0.0);
    // Where no policy can end the episode, `proper` is empty, and is not held against a run.
    let improper = groups.numbers(group, "proper").filter(|&proper| proper == 0.0).count() as f64;
    [
        count("ok") - improper,
        improper,
        count("underflow"),
        count("overflow"),
        count("not_converged"),
        count("infeasible"),
    ]
}

/// The sentence that a caption gets if only some of the panels are shown.
pub(super) fn of_all(shown: usize, all: usize) -> String {
    if shown < all { format!(" These are {shown} of {all} panels, evenly picked.") } else { String::new() }
}

pub(super) fn capitalised(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}

/// Groups that are drawn together: along the axis `x`, or by name if there is none.
pub(super) struct Section<'a> {
    pub groups: &'a Groups,
    pub members: Vec<usize>,
    pub x: Option<usize>,
}

impl<'a> Section<'a> {
    /// Puts each group in the section of the first axis that suits it. A criterion's parameter is tried first, and then
    /// the axes with the most values.
    pub fn all(groups: &'a Groups) -> Vec<Self> {
        let (mut left, mut sections): (Vec<_>, _) = ((0..groups.summary.rows).collect(), Vec::new());
        let mut axes: Vec<_> = (0..groups.varying.len()).filter(|&axis| groups.varying[axis].is_ordered()).collect();
        axes.sort_by_key(|&axis| {
            (
                groups.varying[axis].texts.len() < 5,
                !groups.varying[axis].is_parameter(),
                usize::MAX - groups.varying[axis].texts.len(),
            )
        });
        for axis in axes {
            let (members, rest): (Vec<_>, Vec<_>) =
                left.iter().partition(|&&group| groups.varying[axis].codes[group] != NONE);
            if sections.len() < 5
                && groups.varying[axis].codes_of(&members).len() >= if left.len() > MOST_NAMED { 2 } else { 3 }
            {
                sections.push(Self { groups, members, x: Some(axis) });
                left = rest;
            }
        }
        sections.extend((!left.is_empty()).then_some(Self { groups, members: left, x: None }));
        sections
    }

    /// The file name of its figure of `what`.
    pub fn name(&self, what: &str) -> String {
        self.x.map_or(what.into(), |x| format!("{what}-by-{}", self.groups.varying[x].column.replace('_', "-")))
    }

    fn figure(&self, what: &str, title: &str, caption: String, (x, y): (Scale, Scale), panels: Vec<Panel>) -> Figure {
        let title = capitalised(title)
            + &self.x.map_or(String::new(), |x| format!(" against {}", self.groups.varying[x].label()));
        Figure { name: self.name(what), title, caption, x, y, colour: None, panels }
    }

    /// Titles each of `members` with its settings. If they are many, it takes an even sample.
    pub fn named(&self, members: &[usize]) -> Vec<Titled> {
        let axes: Vec<_> = (0..self.groups.varying.len()).collect();
        let name = |group: usize| self.groups.split(&[group], &axes).remove(0);
        thinned(members, MOST_NAMED).into_iter().map(name).collect()
    }

    /// Cuts x into up to `most` bins. Returns their scale, and a function from a group to its bin.
    fn binned(&self, most: usize) -> (Scale, impl Fn(usize) -> Option<usize>) {
        let named = if self.x.is_none() { self.named(&self.members) } else { Vec::new() };
        let axis = self.x.map(|x| &self.groups.varying[x]);
        let codes = axis.map_or(Vec::new(), |axis| thinned(&axis.codes_of(&self.members), most));
        let names = || Scale::new("runs", Spacing::Ranks(named.iter().map(|own| own.0.clone()).collect()));
        (axis.map_or_else(names, |axis| axis.ranked(&codes)), move |group| match axis {
            Some(axis) => codes.partition_point(|&code| code <= axis.codes[group]).checked_sub(1),
            None => named.partition_point(|own| own.1[0] <= group).checked_sub(1),
        })
    }

    /// A panel for each combination of the other axes, and a note for the caption. While the panels are too many, the
    /// axis with the most values is pooled.
    fn pooled(&self, members: &[usize]) -> (Vec<Titled>, String) {
        let mut axes = self.x.map_or(Vec::new(), |x| self.groups.free_axes(members, &[x]));
        let mut pooled = Vec::new();
        while self.groups.count(members, &axes) > MOST_MAPS {
            let widest = (0..axes.len())
                .max_by_key(|&index| self.groups.varying[axes[index]].texts.len())
                .expect("there is an axis");
            pooled.push(self.groups.varying[axes.remove(widest)].label());
        }
        let note = if pooled.is_empty() { String::new() } else { format!(" Pooled over {}.", pooled.join(", ")) };
        (self.groups.split(members, &axes), note)
    }

    /// Stacked bars of how the runs ended.
    fn shares(&self) -> Figure {
        let ((x, bin), (panels, note)) = (self.binned(MOST_BARS), self.pooled(&self.members));
        let panel = |(title, members): Titled| {
            let mut bars = vec![[0.0; OUTCOMES.len()]; x.ranks().len()];
            for (bin, group) in members.into_iter().filter_map(|group| Some((bin(group)?, group))) {
                bars[bin].iter_mut().zip(outcomes(self.groups, group)).for_each(|(bar, count)| *bar += count);
            }
            Panel { title, marks: Marks::Shares(bars) }
        };
        let panels = panels.into_iter().map(panel).collect();
        let caption = format!(
            "Every run is counted. A policy is proper if it is sure to end the episode, which with γ < 1 the best need \
             not be. Where none can, a run that is ok is drawn as proper.{note}"
        );
        self.figure("outcomes", "how the runs ended", caption, (x, Scale::linear("share of the runs")), panels)
    }

    /// A heat map of how an environment's `measure` is distributed over the seeds.
    fn spread(&self, measure: Measure) -> Option<Figure> {
        let (label, values) = (Quantity::measure(measure).label, |group| self.groups.numbers(group, measure.name));
        let members: Vec<_> = self.members.iter().copied().filter(|&group| self.groups.rows(group).len() > 1).collect();
        let highest = members.iter().flat_map(|&group| values(group)).reduce(f64::max)? as usize;
        let ((x, bin), (panels, note), stride) = (self.binned(MOST_BARS), self.pooled(&members), highest / 24 + 1);
        let y =
            Scale::new(&label, Spacing::Ranks((0..=highest).step_by(stride).map(|value| value.to_string()).collect()));
        let panel = |(title, members): Titled| {
            let (columns, mut totals) = (x.ranks().len(), vec![None; x.ranks().len()]);
            let mut counts = vec![0.0; columns * y.ranks().len()];
            for (bin, group) in members.into_iter().filter_map(|group| Some((bin(group)?, group))) {
                *totals[bin].get_or_insert(0.0) += values(group).count() as f64;
                values(group).for_each(|value| counts[value as usize / stride * columns + bin] += 1.0);
            }
            let share = |(index, count): (usize, f64)| {
                totals[index % columns].map(|total| count / total).filter(|&share| share != 0.0)
            };
            Panel { title, marks: Marks::Cells(counts.into_iter().enumerate().map(share).collect()) }
        };
        let panels = panels.into_iter().map(panel).collect();
        // The name of the measure is needed only to tell a later one from the first.
        let name = if measure.name == MEASURES[0].name {
            "spread".into()
        } else {
            format!("spread-{}", Quantity::measure(measure).name)
        };
        let figure = self.figure(
            &name,
            &format!("the spread of {label}"),
            format!("Over the seeds that are ok.{note}"),
            (x, y),
            panels,
        );
        Some(Figure { colour: Some((Scale::linear("share of the seeds"), false)), ..figure })
    }

    /// A line of `quantity` along x for each series, or a dot for each group if the section has no axis.
    fn lines(&self, quantity: &Quantity, most_points: usize) -> Option<Figure> {
        let (groups, members) =
            (self.groups, Some(quantity.applies_to(self.groups, &self.members)).filter(|members| !members.is_empty())?);
        let point = |x: f64, group: usize| {
            let [y, low, high] = quantity.of(groups, group);
            let is_infinite = quantity.name == "regret" && groups.summary.number("regret_infinite", group) > Some(0.0);
            Point { x, y, low, high, failed: groups.has_failures(group) || is_infinite }
        };
        let finish = |mut series: Vec<Series>, mut exact: Vec<Point>| {
            let limit = 3.0 * exact.iter().map(|point| point.y.abs()).fold(0.0, f64::max);
            if exact.iter().all(|point| point.y.is_nan()) {
                exact.clear();
            }
            let limit = if quantity.name == "value" && limit > 0.0 { limit } else { 1e300 };
            series.extend((!exact.is_empty()).then_some(Series {
                name: "exact".into(),
                stroke: Stroke::Exact,
                points: exact,
            }));
            Marks::Lines { series, limit }
        };
        let Some(x) = self.x else {
            let named = self.named(&members);
            let along = |of: &dyn Fn(f64, usize) -> Point| {
                (0..).zip(&named).map(|(rank, own)| of(f64::from(rank), own.1[0])).collect()
            };
            let series = Series { name: String::new(), stroke: Stroke::Dots, points: along(&point) };
            let exact: Vec<_> = along(&|x, group| Point::at(x, quantity.exact(groups, group)));
            // Each exact value is a short line of its own. The NaN breaks the line between two of them.
            let exact = exact.into_iter().flat_map(|own| {
                [(-0.35, own.y), (0.35, own.y), (0.4, f64::NAN)].map(|(side, y)| Point::at(own.x + side, y))
            });
            let (x, panel) = (
                Scale::new("runs", Spacing::Ranks(named.iter().map(|own| own.0.clone()).collect())),
                finish(vec![series], exact.collect()),
            );
            let panels = vec![Panel { title: String::new(), marks: panel }];
            return Some(self.figure(
                &quantity.name,
                &quantity.label,
                quantity.caption.into(),
                (x, quantity.scale()),
                panels,
            ));
        };

        let (axis, mut free) = (&groups.varying[x], groups.free_axes(&members, &[x]));
        let (codes, series_axes) = (axis.codes_of(&members), groups.series_axes(&members, &mut free));
        let ((scale, positions), (panels, all)) =
            (axis.scale(&codes), groups.panels(&members, &free, MOST_PANELS, true));
        let most = (most_points / panels.len() / groups.count(&members, &series_axes)).clamp(31, 500);
        let position = |group: usize| positions[codes.partition_point(|&code| code < axis.codes[group])];
        let panel = |(title, members): Titled| {
            let (mut series, mut exacts) = (Vec::new(), Vec::<Vec<Point>>::new());
            for (name, mut own) in groups.split(&members, &series_axes) {
                own.sort_by_key(|&group| axis.codes[group]);
                let indices: Vec<_> = thinned(&(0..own.len()).collect::<Vec<_>>(), most);
                let ends = indices.iter().skip(1).copied().chain([own.len()]);
                let shown = indices.iter().zip(ends).map(|(&index, end)| {
                    let first = point(position(own[index]), own[index]);
                    Point {
                        failed: first.failed || own[index..end].iter().any(|&group| groups.has_failures(group)),
                        ..first
                    }
                });
                series.push(Series { name, stroke: Stroke::Line, points: shown.collect() });
                exacts.push(
                    indices
                        .iter()
                        .map(|&index| Point::at(position(own[index]), quantity.exact(groups, own[index])))
                        .collect(),
                );
            }
            // Series with different objectives have no one exact line.
            exacts.retain(|own| own.iter().any(|point| !point.y.is_nan()));
            let agrees =
                |own: &Vec<Point>| own.iter().zip(&exacts[0]).all(|(a, b)| a.x != b.x || a.y.total_cmp(&b.y).is_eq());
            Panel {
                title,
                marks: finish(
                    series,
                    exacts.first().filter(|_| exacts.iter().all(agrees)).cloned().unwrap_or_default(),
                ),
            }
        };
        let thinning =
            if codes.len() > most { format!(" A line shows up to {most} of its points.") } else { String::new() };
        let caption = format!("{}{}{thinning}", quantity.caption, of_all(panels.len(), all));
        Some(self.figure(
            &quantity.name,
            &quantity.label,
            caption,
            (scale, quantity.scale()),
            panels.into_iter().map(panel).collect(),
        ))
    }

    /// The two ordered axes with the most values.
    fn map_axes(&self) -> Option<[usize; 2]> {
        let mut axes = self.groups.free_axes(&self.members, &[]);
        axes.retain(|&axis| self.groups.varying[axis].is_ordered());
        axes.sort_by_cached_key(|&axis| usize::MAX - self.groups.varying[axis].codes_of(&self.members).len());
        let [x, y] = *axes.first_chunk()?;
        Some(if Some(y) == self.x { [y, x] } else { [x, y] })
    }

    /// A heat map of `quantity` over two axes.
    fn map(&self, quantity: &Quantity, axes: [usize; 2], most_cells: usize) -> Option<Figure> {
        let (groups, [x, y]) = (self.groups, axes.map(|axis| &self.groups.varying[axis]));
        let mut members = quantity.applies_to(groups, &self.members);
        members.retain(|&group| x.codes[group] != NONE && y.codes[group] != NONE);
        let (panels, all) = groups.panels(&members, &groups.free_axes(&members, &axes), MOST_MAPS, false);
        let side = ((most_cells / Some(panels.len()).filter(|&count| count > 0)?).isqrt()).min(121);
        let [columns, rows] = [x, y].map(|axis| thinned(&axis.codes_of(&members), side));
        let panel = |(title, members): Titled| {
            let mut cells = vec![None; columns.len() * rows.len()];
            for group in members {
                if let (Ok(column), Ok(row)) =
                    (columns.binary_search(&x.codes[group]), rows.binary_search(&y.codes[group]))
                {
                    cells[row * columns.len() + column] = Some(quantity.of(groups, group)[0]);
                }
            }
            Panel { title, marks: Marks::Cells(cells) }
        };
        Some(Figure {
            name: self.name(&format!("{}-map", quantity.name)),
            title: format!("{} over {} and {}", capitalised(&quantity.label), x.label(), y.label()),
            caption: quantity.caption.replace(", with its 95% interval", "") + &of_all(panels.len(), all),
            x: x.ranked(&columns),
            y: y.ranked(&rows),
            colour: Some((quantity.scale(), quantity.name == "arm")),
            panels: panels.into_iter().map(panel).collect(),
        })
    }

    /// Its figures. The page has so many `sections`, which share its budget of points and cells.
    pub fn figures(&self, sections: usize) -> Vec<Figure> {
        let map_axes = self.map_axes().filter(|_| self.x.is_some());
        let lines = |quantities: Vec<Quantity>| {
            quantities.iter().filter_map(|quantity| self.lines(quantity, MOST_POINTS / sections)).collect::<Vec<_>>()
        };
        let measures = || MEASURES.map(Quantity::measure);
        let extras =
            || self.groups.extras().take(MOST_EXTRAS).enumerate().map(|(index, column)| Quantity::extra(index, column));
        let maps = |axes| {
            let quantities = [Quantity::arm()].into_iter().chain(measures());
            let quantities = quantities.chain([Quantity::value(), Quantity::error(), Quantity::regret()]);
            let map = |quantity: Quantity| self.map(&quantity, axes, MOST_CELLS / sections);
            quantities.filter_map(map).take(3).chain(extras().filter_map(map).take(4)).collect::<Vec<_>>()
        };
        // Over two axes with many values, a few lines would say little, so only maps are drawn. A criterion's
        // parameter always gets its lines.
        let is_fine =
            |&axis: &usize| self.groups.varying[axis].texts.len() > 8 && !self.groups.varying[axis].is_parameter();
        if let Some(axes) = map_axes.filter(|axes| axes.iter().all(is_fine)) {
            return maps(axes).into_iter().chain([self.shares()]).collect();
        }
        let (main, rest) = parallel::join(
            || lines([Quantity::value(), Quantity::regret()].into_iter().chain(measures()).chain(extras()).collect()),
            || lines(vec![Quantity::error(), Quantity::iterations(), Quantity::utility()]),
        );
        main.into_iter()
            .chain(MEASURES.into_iter().filter_map(|measure| self.spread(measure)))
            .chain([self.shares()])
            .chain(rest)
            .chain(map_axes.into_iter().flat_map(maps))
            .collect()
    }
}
