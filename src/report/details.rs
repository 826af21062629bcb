//! The figures that come from saved tables: curves, policies, return distributions and frontiers.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::figure::{Figure, Marks, Panel, Point, Scale, Series, Spacing, Stroke, thinned};
use super::groups::{Groups, MOST_SERIES, Titled};
use super::overview::{Section, capitalised, of_all};
use super::quantity::Quantity;
use super::ruler::brief;
use super::{choices, targets};
use crate::error::Result;
use crate::evaluate::Assessment;
use crate::model::{Environment, FALLS, MEASURES, Mdp, Size};
use crate::policy::Policy;
use crate::progress::Progress;
use crate::results::{Stored, Table};
use crate::table::Frame;

const MOST_PANELS: usize = 12;
const MOST_SEEDS: usize = 30;
const CURVE_POINTS: usize = 150;
const MOST_CHOICES: usize = 61;
const MOST_TARGET_CHARTS: usize = 3;
const MOST_NUMBERED: usize = 30;
const MOST_ARROWS: u32 = 2_500;

/// Rows of a saved table, indexed by run.
struct ByRun {
    table: Frame,
    rows: FxHashMap<u64, Range<usize>>,
}

impl ByRun {
    fn new(table: Frame) -> Self {
        let mut rows = FxHashMap::default();
        for row in 0..table.rows {
            rows.entry(table.number("run", row).unwrap_or(-1.0) as u64).or_insert(row..row).end = row + 1;
        }
        Self { table, rows }
    }

    fn read(stored: &Stored, table: Table, runs: impl IntoIterator<Item = u64>) -> Result<Self> {
        let wanted: FxHashSet<_> = runs.into_iter().collect();
        stored.rows_of(table, |run| wanted.contains(&run)).map(Self::new)
    }

    fn numbers(&self, run: u64, name: &str) -> impl Iterator<Item = f64> {
        let column = self.table.column(name);
        self.rows
            .get(&run)
            .cloned()
            .unwrap_or_default()
            .map(move |row| column.and_then(|own| own.number(row)).unwrap_or(f64::NAN))
    }

    /// The action in each cell of a grid, at the first step. Where it is drawn, that is the likeliest, which comes first.
    fn actions(&self, run: u64, cells: usize) -> Option<Vec<Option<u8>>> {
        let mut actions = vec![None; cells];
        let cell = |name: &str, row: usize| self.table.column(name)?.text(row).parse::<usize>().ok();
        for row in self.rows.get(&run)?.clone().take_while(|&row| cell("step", row).unwrap_or(0) == 0) {
            actions
                .get_mut(cell("state", row)?)?
                .get_or_insert(cell("action", row).filter(|&action| action < 4)? as u8);
        }
        Some(actions)
    }
}

/// The run numbers of a group's first `MOST_SEEDS` seeds.
fn runs_of(groups: &Groups, group: usize) -> impl Iterator<Item = u64> {
    groups.rows(group).take(MOST_SEEDS).filter_map(|row| groups.runs.number("run", row)).map(|run| run as u64)
}

fn lines(title: String, series: Vec<Series>) -> Panel {
    Panel { title, marks: Marks::Lines { series, limit: 1e300 } }
}

fn figure(name: String, title: &str, caption: String, (x, y): (Scale, Scale), panels: Vec<Panel>) -> Option<Figure> {
    (!panels.is_empty()).then(|| Figure { name, title: title.into(), caption, x, y, colour: None, panels })
}

/// Averages a `column` of the curves over `runs`, and over enough neighbouring indices to leave `CURVE_POINTS` points.
fn averaged(curves: &ByRun, runs: impl Iterator<Item = u64>, column: &str, is_log: bool) -> Vec<Point> {
    let mut sums: Vec<(f64, f64)> = Vec::new();
    for (index, x) in runs.flat_map(|run| curves.numbers(run, column).enumerate()) {
        sums.resize(sums.len().max(index + 1), (0.0, 0.0));
        if x.is_finite() {
            sums[index] = (sums[index].0 + if is_log { x.ln() } else { x }, sums[index].1 + 1.0);
        }
    }
    let stride = sums.len().div_ceil(CURVE_POINTS).max(1);
    let point = |(bin, own): (usize, &[(f64, f64)])| {
        let mean = own.iter().map(|sum| sum.0).sum::<f64>() / own.iter().map(|sum| sum.1).sum::<f64>();
        Point::at((bin * stride) as f64 + (own.len() - 1) as f64 / 2.0, if is_log { mean.exp() } else { mean })
    };
    sums.chunks(stride).enumerate().map(point).collect()
}

impl Section<'_> {
    /// Picks up to `most` panels, each with a few groups that differ along x. Also returns how many panels there could
    /// be.
    fn samples(&self, members: &[usize], most: usize) -> (Vec<(String, Vec<Titled>)>, usize) {
        let (groups, mut free) = (self.groups, self.groups.free_axes(members, self.x.as_slice()));
        let Some(x) = self.x else {
            let series_axes = groups.series_axes(members, &mut free);
            let (panels, all) = groups.panels(members, &free, most, true);
            return (panels.into_iter().map(|(title, own)| (title, groups.split(&own, &series_axes))).collect(), all);
        };
        let codes = thinned(&groups.varying[x].codes_of(members), MOST_SERIES - 1);
        let members: Vec<_> =
            members.iter().copied().filter(|&group| codes.contains(&groups.varying[x].codes[group])).collect();
        let (panels, all) = groups.panels(&members, &free, most, false);
        (panels.into_iter().map(|(title, own)| (title, groups.split(&own, &[x]))).collect(), all)
    }

    pub fn curves(&self, stored: &Stored, sections: usize) -> Result<Vec<Figure>> {
        let groups = self.groups;
        let (learners, planners): (Vec<_>, Vec<_>) =
            self.members.iter().partition(|&&group| groups.summary.number("episodes", group).is_some());
        let samples = [planners, learners].map(|members| self.samples(&members, (MOST_PANELS / sections).max(2)));
        let sampled = samples.iter().flat_map(|own| &own.0).flat_map(|panel| &panel.1).map(|series| series.1[0]);
        let curves = ByRun::read(stored, Table::Curves, sampled.flat_map(|group| runs_of(groups, group)))?;

        let mut figures = Vec::new();
        for ((panels, all), index) in samples.iter().zip(["iteration", "episode"]) {
            for (column, name, label) in [
                ("v_start", "value", "value at the start"),
                ("return", "return", "return"),
                ("max_utility", "max-utility", "max |U|"),
            ] {
                let is_log = column == "max_utility";
                let series = |(name, own): &Titled| {
                    let mut points = averaged(&curves, runs_of(groups, own[0]), column, is_log);
                    let has_failed = groups.has_failures(own[0]);
                    points.iter_mut().rev().take(1).for_each(|last| last.failed = has_failed);
                    points.iter().any(|point| point.y.is_finite()).then(|| Series {
                        name: name.clone(),
                        stroke: Stroke::Line,
                        points,
                    })
                };
                let panel = |(title, own): &(String, Vec<Titled>)| {
                    let exact =
                        own.iter().filter_map(|own| groups.runs.number("v_optimal", groups.rows(own.1[0]).start));
                    let limit = exact
                        .map(|exact| 5.0 * exact.abs())
                        .reduce(f64::max)
                        .filter(|&limit| column == "v_start" && limit > 0.0);
                    let series =
                        Some(own.iter().filter_map(series).collect::<Vec<_>>()).filter(|series| !series.is_empty())?;
                    Some(Panel { title: title.clone(), marks: Marks::Lines { series, limit: limit.unwrap_or(1e300) } })
                };
                let mean = if is_log { "geometric mean" } else { "mean" };
                let caption = format!(
                    "The {mean} over up to {MOST_SEEDS} seeds, while they last, and over neighbouring {index}s.{}",
                    of_all(panels.len(), *all)
                );
                let scales =
                    (Scale::linear(index), Scale::new(label, if is_log { Spacing::Log } else { Spacing::Linear }));
                let title = format!("Curves: {label} by {index}");
                figures.extend(figure(
                    self.name(&format!("{index}-{name}")),
                    &title,
                    caption,
                    scales,
                    panels.iter().filter_map(panel).collect(),
                ));
            }
        }
        Ok(figures)
    }

    /// A chart of the action in each state, for the models that are not grids.
    pub fn choices(&self, stored: &Stored) -> Result<Option<Figure>> {
        let (groups, mut members) = (self.groups, self.members.clone());
        members.retain(|&group| groups.summary.column("size").is_none_or(|size| size.text(group).is_empty()));
        if members.is_empty() {
            return Ok(None);
        }
        let (x, panels, all): (_, Vec<(String, Vec<_>)>, _) = if let Some(x) = self.x {
            let (axis, free) = (&groups.varying[x], groups.free_axes(&members, &[x]));
            let (codes, (panels, all)) =
                (thinned(&axis.codes_of(&members), MOST_CHOICES), groups.panels(&members, &free, 4, false));
            let along = |(title, own): Titled| {
                (title, codes.iter().map(|&code| own.iter().copied().find(|&own| axis.codes[own] == code)).collect())
            };
            (axis.ranked(&codes), panels.into_iter().map(along).collect(), all)
        } else {
            let (names, own): (_, Vec<_>) = self.named(&members).into_iter().map(|own| (own.0, Some(own.1[0]))).unzip();
            (Scale::new("runs", Spacing::Ranks(names)), vec![(String::new(), own)], 1)
        };
        let shown = panels.iter().flat_map(|panel| panel.1.iter().flatten());
        let policies = ByRun::read(stored, Table::Policy, shown.flat_map(|&group| runs_of(groups, group).take(3)))?;
        let rows = |group: Option<usize>| runs_of(groups, group?).find_map(|run| policies.rows.get(&run).cloned());
        let caption = format!("The greedy action in each state, for one seed.{}", of_all(panels.len(), all));
        let panels = panels.into_iter().map(|(title, own)| (title, own.into_iter().map(rows).collect())).collect();
        Ok(choices::figure(self.name("actions"), &policies.table, x, panels, &caption))
    }

    /// A chart for each of a few policies that depend on the return so far.
    pub fn targets(&self, stored: &Stored) -> Result<Vec<Figure>> {
        let (groups, mut members) = (self.groups, self.members.clone());
        let cell =
            |name: &str, group: usize| groups.summary.column(name).map_or(String::new(), |column| column.text(group));
        members.retain(|&group| cell("criterion", group).starts_with("static-"));
        let named = thinned(&self.named(&members), MOST_TARGET_CHARTS);
        let runs: Vec<_> = named.iter().filter_map(|own| runs_of(groups, own.1[0]).next()).collect();
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let policies = ByRun::read(stored, Table::Policy, runs.iter().copied())?;
        let chart = |((title, _), run): (&Titled, &u64)| {
            targets::figure(format!("targets-{run}"), title, &policies.table, policies.rows.get(run)?.clone())
        };
        Ok(named.iter().zip(&runs).filter_map(chart).collect())
    }

    /// The policies on grids as arrows and, on the cliff, each one's chance of falling.
    pub fn policies(&self, stored: &Stored) -> Result<Vec<Figure>> {
        let groups = self.groups;
        let text =
            |name: &str, group: usize| groups.summary.column(name).map_or(String::new(), |column| column.text(group));
        let on_grids: Vec<_> = self.members.iter().copied().filter(|&group| !text("size", group).is_empty()).collect();
        let named = self.named(&on_grids);
        let policies = ByRun::read(stored, Table::Policy, named.iter().flat_map(|own| runs_of(groups, own.1[0])))?;
        let model =
            |group: usize| grid(&text("env", group), &text("size", group), groups.summary.number("slip", group)?);

        let panel = |(title, own): &Titled| {
            let mdp = model(own[0])?;
            runs_of(groups, own[0]).find_map(|run| arrows(title, &mdp, &policies, run))
        };
        let shown = thinned(&named, if self.x.is_some() { MOST_PANELS } else { 2 * MOST_PANELS });
        let panels: Vec<_> = shown.iter().filter_map(panel).collect();
        let caption = format!(
            "The greedy action in each cell, for the first seed that has a policy.{}",
            of_all(shown.len(), on_grids.len())
        );
        let arrows = figure(self.name("policy"), "Policies", caption, (Scale::linear(""), Scale::linear("")), panels);

        let on_cliffs: Vec<_> = named.iter().filter(|own| text("env", own.1[0]) == "cliff").collect();
        let point = |(rank, (_, own)): (u32, &&Titled)| {
            let chances: Vec<_> = model(own[0])
                .iter()
                .flat_map(|mdp| runs_of(groups, own[0]).filter_map(|run| falls(mdp, (groups, own[0]), &policies, run)))
                .collect();
            Point {
                failed: chances.is_empty(),
                ..Point::at(rank.into(), chances.iter().sum::<f64>() / chances.len() as f64)
            }
        };
        let points: Vec<_> = (0..).zip(&on_cliffs).map(point).collect();
        let x = Scale::new("runs", Spacing::Ranks(on_cliffs.iter().map(|own| own.0.clone()).collect()));
        let panels = points
            .iter()
            .any(|point| !point.failed)
            .then(|| lines(String::new(), vec![Series { name: String::new(), stroke: Stroke::Dots, points }]));
        let caption = format!(
            "The exact chance that the greedy policy ends in the cliff, as a mean over up to {MOST_SEEDS} seeds."
        );
        let falls = figure(
            self.name("falls"),
            "Falls",
            caption,
            (x, Scale::linear("chance of falling")),
            panels.into_iter().collect(),
        );
        Ok(arrows.into_iter().chain(falls).collect())
    }
}

/// Builds the model of a grid, if it is small enough to draw.
fn grid(env: &str, size: &str, slip: f64) -> Option<Mdp> {
    let (rows, columns) = size.split_once('x')?;
    let size = Size { rows: rows.parse().ok()?, columns: columns.parse().ok()? };
    let environment = Environment::grid(env, size, slip)?;
    (size.rows.min(size.columns) >= 2 && size.rows.checked_mul(size.columns)? <= MOST_ARROWS)
        .then(|| environment.describe().finish())
}

fn arrows(title: &str, mdp: &Mdp, policies: &ByRun, run: u64) -> Option<Panel> {
    let (grid, actions) = (mdp.grid.clone()?, policies.actions(run, mdp.states())?);
    Some(Panel { title: title.into(), marks: Marks::Arrows { size: grid.size, terrain: grid.terrain, actions } })
}

/// The chance that the policy of `run`, which is in `group`, ends in the cliff.
fn falls(mdp: &Mdp, (groups, group): (&Groups, usize), policies: &ByRun, run: u64) -> Option<f64> {
    let policy = Policy::from_frame(mdp, &policies.table, policies.rows.get(&run)?.clone())?;
    let (gamma, horizon) = (groups.summary.number("gamma", group)?, groups.summary.number("horizon", group));
    let progress = Progress::default();
    Assessment::new(mdp, &policy, gamma, horizon.map_or(0, |steps| steps as u32), &progress)
        .total(&mdp.cost(FALLS).ok()?, 1.0)
}

/// The cumulative distribution of the return for each `(name, table, run)`.
fn distributions(atoms: &[(String, &ByRun, u64)]) -> Option<Figure> {
    let series = |(name, table, run): &(String, &ByRun, u64)| {
        let (mut points, mut so_far) = (Vec::<Point>::new(), 0.0);
        for (amount, mass) in table.numbers(*run, "return").zip(table.numbers(*run, "probability")) {
            so_far += mass;
            if (1e-3..1.0 - 1e-3 + mass).contains(&so_far) && points.last().is_none_or(|last| so_far - last.y >= 2e-3) {
                points.extend(points.is_empty().then(|| Point::at(amount, 0.0)));
                points.push(Point::at(amount, so_far.min(1.0)));
            }
        }
        Series { name: name.clone(), stroke: Stroke::Steps, points }
    };
    let panels = thinned(atoms, 3 * MOST_SERIES)
        .chunks(MOST_SERIES)
        .map(|own| lines(String::new(), own.iter().map(series).collect()))
        .collect::<Vec<_>>();
    let caption =
        "The chance that the discounted return is at most so much, without the thousandth at each end.".into();
    figure(
        "returns".into(),
        "Return distributions",
        caption,
        (Scale::linear("return"), Scale::linear("cumulative probability")),
        panels,
    )
}

/// The return distributions that the command `returns` has left in the folder.
pub(super) fn saved_returns(stored: &Stored, groups: &Groups) -> Result<Vec<Figure>> {
    let tables: BTreeMap<_, _> =
        stored.saved_returns()?.into_iter().map(|(run, table)| (run, ByRun::new(table))).collect();
    let axes: Vec<_> = (0..groups.varying.len()).collect();
    let name = |run: u64| {
        let group = (0..groups.summary.rows)
            .find(|&group| groups.runs.number("run", groups.rows(group).end - 1) >= Some(run as f64));
        let title = group.map(|group| groups.split(&[group], &axes).remove(0).0).filter(|title| !title.is_empty());
        title.map_or(format!("run {run}"), |title| format!("run {run}: {title}"))
    };
    let atoms: Vec<_> = tables.iter().map(|(&run, table)| (name(run), table, run)).collect();
    // Each figure has as many runs as there are colours.
    let numbered = |(index, own)| {
        distributions(own).map(|figure| Figure {
            name: if index == 0 { figure.name.clone() } else { format!("returns-{}", index + 1) },
            ..figure
        })
    };
    Ok(atoms.chunks(MOST_SERIES).take(4).enumerate().filter_map(numbered).collect())
}

pub(super) fn frontier(stored: &Stored) -> Result<Vec<Figure>> {
    let table = stored.table(Table::Frontier)?;
    let number = |name: &str, row: usize| table.number(name, row).unwrap_or(f64::NAN);
    let rows = thinned(&(0..table.rows).collect::<Vec<_>>(), 2000);
    let by_lambda = |name: &str| {
        let points = rows
            .iter()
            .flat_map(|&row| ["lambda_from", "lambda_to"].map(|end| Point::at(number(end, row), number(name, row))));
        Series { name: name.replace('_', " "), stroke: Stroke::Steps, points: points.collect() }
    };
    let cvar = format!("CVaR at {}", stored.setting("level"));
    let one = |name: &str, title: &str, caption: &str, x: &str, y: &str, series| {
        figure(
            name.into(),
            title,
            caption.into(),
            (Scale::linear(x), Scale::linear(y)),
            vec![lines(String::new(), series)],
        )
    };
    let trade = rows.iter().map(|&row| Point::at(number("cvar", row), number("mean", row)));
    let points: Vec<_> = trade.filter(|point| point.x.is_finite()).collect();
    let stroke =
        if points.len() == table.rows && table.rows <= MOST_NUMBERED { Stroke::Numbered } else { Stroke::Dots };
    let trade = vec![Series { name: String::new(), stroke, points }];
    let returns = vec![by_lambda("mean"), Series { name: cvar.clone(), ..by_lambda("cvar") }];

    let title = |row: usize| {
        let [from, to] = ["lambda_from", "lambda_to"].map(|end| brief((number(end, row) * 1e4).round() / 1e4));
        format!("policy {row}, λ {from} to {to}")
    };
    let atoms = ByRun::new(stored.table(Table::Returns)?);
    let atoms: Vec<_> = thinned(&rows, MOST_SERIES).into_iter().map(|row| (title(row), &atoms, row as u64)).collect();
    let size = stored.setting("size");
    let mdp = grid(&stored.setting("env"), &size, 0.0);
    let shown = thinned(&rows, if size.is_empty() { MOST_CHOICES } else { MOST_PANELS });
    let policies = ByRun::read(stored, Table::Policy, shown.iter().map(|&row| row as u64))?;
    let choices = || {
        let x = Scale::new("policy, in rising λ", Spacing::Ranks(shown.iter().map(usize::to_string).collect()));
        let all = vec![(String::new(), shown.iter().map(|&row| policies.rows.get(&(row as u64)).cloned()).collect())];
        choices::figure("actions".into(), &policies.table, x, all, "The optimal action in each state.")
    };
    let panels = shown.iter().filter_map(|&row| arrows(&title(row), mdp.as_ref()?, &policies, row as u64)).collect();
    let caption = format!("The optimal action in each cell.{}", of_all(shown.len(), table.rows));
    let overall = [
        one(
            "frontier",
            "The frontier",
            "Each dot is a policy that is optimal for some λ.",
            &cvar,
            "mean return",
            trade,
        ),
        one(
            "return-by-lambda",
            "The return against λ",
            "Of the policy that is optimal at each λ.",
            "λ",
            "return",
            returns,
        ),
    ];
    let measures = MEASURES.map(|measure| {
        let Quantity { name, label, .. } = table.column(measure.name).map(|_| Quantity::measure(measure))?;
        let title = format!("{} against λ", capitalised(&label));
        one(&format!("{name}-by-lambda"), &title, "", "λ", &label, vec![by_lambda(measure.name)])
    });
    let by_policy = [
        size.is_empty().then(choices).flatten(),
        distributions(&atoms),
        figure("policy".into(), "Policies", caption, (Scale::linear(""), Scale::linear("")), panels),
    ];
    Ok(overall.into_iter().chain(measures).chain(by_policy).flatten().collect())
}

/// The figure of a study's table of `algo, criterion, precision, backend, nanoseconds`.
pub(super) fn timings(table: &Frame) -> Option<Figure> {
    let text = |name: &str, row: usize| table.column(name).map_or(String::new(), |column| column.text(row));
    let distinct = |of: &dyn Fn(usize) -> String| {
        let mut seen = FxHashSet::default();
        (0..table.rows).map(of).filter(|own| seen.insert(own.clone())).collect::<Vec<_>>()
    };
    let (criteria, platform) =
        (distinct(&|row| text("criterion", row)), |row| format!("{}, {}", text("algo", row), text("backend", row)));
    let panel = |title: String| {
        let series = |name: String| {
            let rows = (0..table.rows).filter(|&row| platform(row) == title && text("precision", row) == name);
            let point = |row| {
                Some(Point::at(
                    criteria.iter().position(|own| *own == text("criterion", row))? as f64,
                    table.number("nanoseconds", row)?,
                ))
            };
            Series { points: rows.filter_map(point).collect(), name, stroke: Stroke::Dots }
        };
        lines(title.clone(), distinct(&|row| text("precision", row)).into_iter().map(series).collect())
    };
    let panels = distinct(&platform).into_iter().map(panel).collect();
    let caption = "Whole runs on one thread or one GPU, divided by their updates, or for vi by their backups.".into();
    let scales = (Scale::new("criterion", Spacing::Ranks(criteria.clone())), Scale::new("nanoseconds", Spacing::Log));
    figure("timings".into(), "The cost of an update and of a backup", caption, scales, panels)
}
