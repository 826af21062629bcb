//! The figures that come from `runs` and `summary`: each measure along an axis or over two, and how the runs ended.

use super::figure::{Figure, Marks, OUTCOMES, Panel, Point, Scale, Series, Spacing, Stroke, thinned};
use super::groups::{Groups, NONE, Titled};

/// These keep a report of any sweep to a few megabytes.
const MOST_PANELS: usize = 16;
const MOST_MAPS: usize = 48;
const MOST_POINTS: usize = 6_000;
const MOST_CELLS: usize = 90_000;
const MOST_BARS: usize = 61;
const MOST_NAMED: usize = 40;
/// An error below this part of the exact value is drawn as this.
const NO_ERROR: f64 = 1e-12;

struct Measure {
    name: &'static str,
    label: &'static str,
    caption: &'static str,
    is_log: bool,
    /// The column of `runs` that has what it should come to, if any does.
    exact: &'static str,
    /// A group's value and its interval.
    of: fn(&Groups, usize) -> [f64; 3],
}

fn summarised(groups: &Groups, group: usize, columns: [&str; 3]) -> [f64; 3] {
    columns.map(|column| groups.summary.number(column, group).unwrap_or(f64::NAN))
}

fn mean(numbers: impl Iterator<Item = f64> + Clone) -> [f64; 3] {
    [numbers.clone().sum::<f64>() / numbers.count() as f64, f64::NAN, f64::NAN]
}

fn exact(groups: &Groups, group: usize, column: &str) -> f64 {
    groups.runs.number(column, groups.rows(group).start).unwrap_or(f64::NAN)
}

const INTERVALS: &str = "The mean over the seeds that are ok, with its 95% interval.";
const VALUE: Measure = Measure {
    name: "value",
    label: "value at the start",
    caption: INTERVALS,
    exact: "v_optimal",
    is_log: false,
    of: |groups, group| summarised(groups, group, ["v_start_mean", "v_start_low", "v_start_high"]),
};
const REGRET: Measure = Measure {
    name: "regret",
    label: "regret",
    exact: "",
    of: |groups, group| summarised(groups, group, ["regret_mean", "regret_low", "regret_high"]),
    ..VALUE
};
const SAFE_STEPS: Measure = Measure {
    name: "safe-steps",
    label: "safe steps",
    exact: "safe_steps_optimal",
    of: |groups, group| summarised(groups, group, ["safe_steps_mean", "safe_steps_low", "safe_steps_high"]),
    ..VALUE
};
const ERROR: Measure = Measure {
    name: "error",
    label: "relative error of the value",
    caption: "How far the runs that are ok lie from the exact optimum, as a part of it, and no less than 1e-12.",
    is_log: true,
    exact: "",
    of: |groups, group| {
        let exact = exact(groups, group, VALUE.exact);
        let errors =
            groups.numbers(group, "v_start").filter(|_| exact.abs() > 0.0).map(|value| ((value - exact) / exact).abs());
        mean(errors.map(|error| error.max(NO_ERROR)))
    },
};
const ITERATIONS: Measure = Measure {
    name: "iterations",
    label: "iterations to converge",
    caption: "For the runs that are ok.",
    is_log: true,
    exact: "",
    of: |groups, group| mean(groups.numbers(group, "iterations")),
};
const UTILITY: Measure = Measure {
    name: "max-utility",
    label: "max |U|",
    caption: "The largest utility that any seed met, before any overflow.",
    is_log: true,
    exact: "",
    of: |groups, group| {
        [
            groups.rows(group).filter_map(|row| groups.runs.number("max_utility", row)).fold(f64::NAN, f64::max),
            f64::NAN,
            f64::NAN,
        ]
    },
};
const ARM: Measure = Measure {
    name: "arm",
    label: "share on the risky arm",
    caption: "Blue is the sure arm, and red the risky one.",
    exact: "",
    is_log: false,
    of: |groups, group| {
        mean(groups.numbers(group, "action_start").filter(|_| groups.summary.number("r0", group).is_some()))
    },
};

impl Measure {
    fn scale(&self) -> Scale {
        Scale::new(self.label, if self.is_log { Spacing::Log } else { Spacing::Linear })
    }

    /// Those of `members` that have it, or would have had it but for failing.
    fn holders(&self, groups: &Groups, members: &[usize]) -> Vec<usize> {
        let (algo, criterion) = (groups.summary.column("algo"), groups.summary.column("criterion"));
        let kind = |group: usize| [algo, criterion].map(|column| column.and_then(|column| column.code(group)));
        let has = |group: &usize| !(self.of)(groups, *group)[0].is_nan();
        let kinds: rustc_hash::FxHashSet<_> = members.iter().copied().filter(has).map(kind).collect();
        let always_had = matches!(self.name, "value" | "regret" | "safe-steps") && !kinds.is_empty();
        members
            .iter()
            .copied()
            .filter(|group| has(group) || has_failed(groups, *group) && (always_had || kinds.contains(&kind(*group))))
            .collect()
    }
}

fn outcomes(groups: &Groups, group: usize) -> [f64; OUTCOMES.len()] {
    let count = |name| groups.summary.number(name, group).unwrap_or(0.0);
    // Where no policy can end the episode, `proper` is empty, and is not held against a run.
    let improper = groups.numbers(group, "proper").filter(|&proper| proper == 0.0).count() as f64;
    [count("ok") - improper, improper, count("underflow"), count("overflow"), count("not_converged")]
}

fn has_failed(groups: &Groups, group: usize) -> bool {
    groups.summary.number("ok", group) != groups.summary.number("runs", group)
}

/// What a caption says if only some panels are shown.
pub(super) fn of_all(shown: usize, all: usize) -> String {
    if shown < all { format!(" These are {shown} of {all} panels, evenly picked.") } else { String::new() }
}

fn capitalised(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}

/// Groups that can be set out along one axis, or else by name.
pub(super) struct Section<'a> {
    pub groups: &'a Groups,
    pub members: Vec<usize>,
    pub x: Option<usize>,
}

impl<'a> Section<'a> {
    /// Each group goes to the first axis that suits it: the criteria's own, and then those with the most values.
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

    pub fn name(&self, what: &str) -> String {
        self.x.map_or(what.into(), |x| format!("{what}-by-{}", self.groups.varying[x].column.replace('_', "-")))
    }

    fn figure(&self, what: &str, title: &str, caption: String, (x, y): (Scale, Scale), panels: Vec<Panel>) -> Figure {
        let title = capitalised(title)
            + &self.x.map_or(String::new(), |x| format!(" against {}", self.groups.varying[x].label()));
        Figure { name: self.name(what), title, caption, x, y, colour: None, panels }
    }

    /// Each of `members` under its own name.
    pub fn named(&self, members: &[usize]) -> Vec<Titled> {
        let axes: Vec<_> = (0..self.groups.varying.len()).collect();
        let name = |group: usize| self.groups.split(&[group], &axes).remove(0);
        thinned(members, MOST_NAMED).into_iter().map(name).collect()
    }

    /// `members` in up to `most` bins along x, and the scale of those.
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

    /// A panel for each combination of the other axes. Past the most that fit, those with most values are pooled.
    fn pooled(&self, members: &[usize]) -> (Vec<Titled>, String) {
        let mut axes = self.x.map_or(Vec::new(), |x| self.groups.free_axes(members, &[x]));
        let mut pooled = Vec::new();
        while self.groups.count(members, &axes) > MOST_MAPS {
            let widest = (0..axes.len())
                .max_by_key(|&place| self.groups.varying[axes[place]].texts.len())
                .expect("there is an axis");
            pooled.push(self.groups.varying[axes.remove(widest)].label());
        }
        let note = if pooled.is_empty() { String::new() } else { format!(" Pooled over {}.", pooled.join(", ")) };
        (self.groups.split(members, &axes), note)
    }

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

    fn spread(&self) -> Option<Figure> {
        let steps = |group: usize| self.groups.numbers(group, "safe_steps");
        let members: Vec<_> = self.members.iter().copied().filter(|&group| self.groups.rows(group).len() > 1).collect();
        let highest = members.iter().flat_map(|&group| steps(group)).reduce(f64::max)? as usize;
        let ((x, bin), (panels, note), stride) = (self.binned(MOST_BARS), self.pooled(&members), highest / 24 + 1);
        let y = Scale::new(
            "safe steps",
            Spacing::Ranks((0..=highest).step_by(stride).map(|steps| steps.to_string()).collect()),
        );
        let panel = |(title, members): Titled| {
            let (columns, mut totals) = (x.ranks().len(), vec![None; x.ranks().len()]);
            let mut counts = vec![0.0; columns * y.ranks().len()];
            for (bin, group) in members.into_iter().filter_map(|group| Some((bin(group)?, group))) {
                *totals[bin].get_or_insert(0.0) += steps(group).count() as f64;
                steps(group).for_each(|steps| counts[steps as usize / stride * columns + bin] += 1.0);
            }
            let share = |(index, count): (usize, f64)| {
                totals[index % columns].map(|total| count / total).filter(|&share| share != 0.0)
            };
            Panel { title, marks: Marks::Cells(counts.into_iter().enumerate().map(share).collect()) }
        };
        let panels = panels.into_iter().map(panel).collect();
        let figure = self.figure(
            "spread",
            "the spread of safe steps",
            format!("Over the seeds that are ok.{note}"),
            (x, y),
            panels,
        );
        Some(Figure { colour: Some((Scale::linear("share of the seeds"), false)), ..figure })
    }

    fn lines(&self, measure: &Measure, most_points: usize) -> Option<Figure> {
        let (groups, members) =
            (self.groups, Some(measure.holders(self.groups, &self.members)).filter(|members| !members.is_empty())?);
        let point = |x: f64, group: usize| {
            let [y, low, high] = (measure.of)(groups, group);
            let is_infinite = measure.name == "regret" && groups.summary.number("regret_infinite", group) > Some(0.0);
            Point { x, y, low, high, failed: has_failed(groups, group) || is_infinite }
        };
        let finish = |mut series: Vec<Series>, mut exact: Vec<Point>| {
            let limit = 3.0 * exact.iter().map(|point| point.y.abs()).fold(0.0, f64::max);
            if exact.iter().all(|point| point.y.is_nan()) {
                exact.clear();
            }
            let limit = if measure.name == VALUE.name && limit > 0.0 { limit } else { 1e300 };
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
            let exact: Vec<_> = along(&|x, group| Point::at(x, exact(groups, group, measure.exact)));
            // Each is a short line of its own.
            let exact = exact.into_iter().flat_map(|own| {
                [(-0.35, own.y), (0.35, own.y), (0.4, f64::NAN)].map(|(side, y)| Point::at(own.x + side, y))
            });
            let (x, panel) = (
                Scale::new("runs", Spacing::Ranks(named.iter().map(|own| own.0.clone()).collect())),
                finish(vec![series], exact.collect()),
            );
            let panels = vec![Panel { title: String::new(), marks: panel }];
            return Some(self.figure(
                measure.name,
                measure.label,
                measure.caption.into(),
                (x, measure.scale()),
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
                let places: Vec<_> = thinned(&(0..own.len()).collect::<Vec<_>>(), most);
                let ends = places.iter().skip(1).copied().chain([own.len()]);
                let shown = places.iter().zip(ends).map(|(&place, end)| {
                    let first = point(position(own[place]), own[place]);
                    Point {
                        failed: first.failed || own[place..end].iter().any(|&group| has_failed(groups, group)),
                        ..first
                    }
                });
                series.push(Series { name, stroke: Stroke::Line, points: shown.collect() });
                exacts.push(
                    places
                        .iter()
                        .map(|&place| Point::at(position(own[place]), exact(groups, own[place], measure.exact)))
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
        let caption = format!("{}{}{thinning}", measure.caption, of_all(panels.len(), all));
        Some(self.figure(
            measure.name,
            measure.label,
            caption,
            (scale, measure.scale()),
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

    fn map(&self, measure: &Measure, axes: [usize; 2], most_cells: usize) -> Option<Figure> {
        let (groups, [x, y]) = (self.groups, axes.map(|axis| &self.groups.varying[axis]));
        let mut members = measure.holders(groups, &self.members);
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
                    cells[row * columns.len() + column] = Some((measure.of)(groups, group)[0]);
                }
            }
            Panel { title, marks: Marks::Cells(cells) }
        };
        Some(Figure {
            name: self.name(&format!("{}-map", measure.name)),
            title: format!("{} over {} and {}", capitalised(measure.label), x.label(), y.label()),
            caption: measure.caption.replace(", with its 95% interval", "") + &of_all(panels.len(), all),
            x: x.ranked(&columns),
            y: y.ranked(&rows),
            colour: Some((measure.scale(), measure.name == ARM.name)),
            panels: panels.into_iter().map(panel).collect(),
        })
    }

    /// Its figures, within its share of a page that has so many `sections`.
    pub fn figures(&self, sections: usize) -> Vec<Figure> {
        let map_axes = self.map_axes().filter(|_| self.x.is_some());
        let lines = |measures: &[Measure]| {
            measures.iter().filter_map(|measure| self.lines(measure, MOST_POINTS / sections)).collect::<Vec<_>>()
        };
        let maps = |axes| {
            let maps = [ARM, SAFE_STEPS, VALUE, ERROR, REGRET]
                .into_iter()
                .filter_map(|measure| self.map(&measure, axes, MOST_CELLS / sections));
            maps.take(3).collect::<Vec<_>>()
        };
        // A few slices would say little of two fine axes, unless one is the criterion's own.
        let is_fine =
            |&axis: &usize| self.groups.varying[axis].texts.len() > 8 && !self.groups.varying[axis].is_parameter();
        if let Some(axes) = map_axes.filter(|axes| axes.iter().all(is_fine)) {
            return maps(axes).into_iter().chain([self.shares()]).collect();
        }
        let (main, rest) = rayon::join(|| lines(&[VALUE, REGRET, SAFE_STEPS]), || lines(&[ERROR, ITERATIONS, UTILITY]));
        main.into_iter()
            .chain(self.spread())
            .chain([self.shares()])
            .chain(rest)
            .chain(map_axes.into_iter().flat_map(maps))
            .collect()
    }
}
