//! The quantities that a report draws for each group of runs.

use super::figure::{Scale, Spacing};
use super::groups::Groups;
use crate::model::Measure;

/// A relative error below this is drawn as this, since the scale is logarithmic.
const SMALLEST_ERROR: f64 = 1e-12;

enum Source {
    /// These columns of the summary hold the mean and the two ends of its interval.
    Summary([String; 3]),
    /// It is computed from the runs of a group, and has no interval.
    Runs(fn(&Groups, usize) -> f64),
}

pub(super) struct Quantity {
    /// The stem of the file names of its figures.
    pub name: String,
    pub label: String,
    pub caption: &'static str,
    is_log: bool,
    /// The column of `runs` that holds its exact value, if there is one.
    exact: Option<String>,
    source: Source,
}

fn mean(numbers: impl Iterator<Item = f64> + Clone) -> f64 {
    numbers.clone().sum::<f64>() / numbers.count() as f64
}

/// The number that the first run of `group` has in a `column`, or NaN.
fn of_first_run(groups: &Groups, group: usize, column: &str) -> f64 {
    groups.runs.number(column, groups.rows(group).start).unwrap_or(f64::NAN)
}

impl Quantity {
    /// The mean of a `column` of `runs`, which the summary has.
    fn summarised(column: &str, exact: Option<String>) -> Self {
        Self {
            name: column.replace('_', "-"),
            label: column.replace('_', " "),
            caption: "The mean over the seeds that are ok, with its 95% interval.",
            is_log: false,
            exact,
            source: Source::Summary(["mean", "low", "high"].map(|part| format!("{column}_{part}"))),
        }
    }

    fn computed(name: &str, label: &str, caption: &'static str, of: fn(&Groups, usize) -> f64) -> Self {
        Self { name: name.into(), label: label.into(), caption, is_log: true, exact: None, source: Source::Runs(of) }
    }

    pub fn value() -> Self {
        let value = Self::summarised("v_start", Some("v_optimal".into()));
        Self { name: "value".into(), label: "value at the start".into(), ..value }
    }

    pub fn regret() -> Self {
        Self::summarised("regret", None)
    }

    pub fn measure(measure: Measure) -> Self {
        Self::summarised(measure.name, Some(measure.optimal_column()))
    }

    /// The `index`-th of the columns that `--limit` and `--measure` added.
    pub fn extra(index: usize, column: &str) -> Self {
        let extra = Self::summarised(column, None);
        // The name of a state or a cost can be anything, so it goes into that of a file only if it is plain.
        let is_plain = column.len() <= 60
            && column.bytes().all(|byte| byte.is_ascii_lowercase() || b"0123456789._-".contains(&byte));
        let name = format!("measure-{}", if is_plain { column.into() } else { (index + 1).to_string() });
        Self { name, ..extra }
    }

    pub fn error() -> Self {
        let caption =
            "How far the runs that are ok lie from the exact optimum, as a part of it, and no less than 1e-12.";
        Self::computed("error", "relative error of the value", caption, |groups, group| {
            let exact = of_first_run(groups, group, "v_optimal");
            let values = groups.numbers(group, "v_start").filter(|_| exact.abs() > 0.0);
            mean(values.map(|value| ((value - exact) / exact).abs().max(SMALLEST_ERROR)))
        })
    }

    pub fn iterations() -> Self {
        Self::computed("iterations", "iterations to converge", "For the runs that are ok.", |groups, group| {
            mean(groups.numbers(group, "iterations"))
        })
    }

    pub fn utility() -> Self {
        let caption = "The largest utility that any seed met, before any overflow.";
        Self::computed("max-utility", "max |U|", caption, |groups, group| {
            groups.rows(group).filter_map(|row| groups.runs.number("max_utility", row)).fold(f64::NAN, f64::max)
        })
    }

    /// The share of a bandit's runs that choose the risky arm.
    pub fn arm() -> Self {
        let caption = "Blue is the sure arm, and red the risky one.";
        let share = Self::computed("arm", "share on the risky arm", caption, |groups, group| {
            mean(groups.numbers(group, "action_start").filter(|_| groups.summary.number("r0", group).is_some()))
        });
        Self { is_log: false, ..share }
    }

    /// Its value for `group`, and the low and high ends of its interval. NaN stands for any that is missing.
    pub fn of(&self, groups: &Groups, group: usize) -> [f64; 3] {
        match &self.source {
            Source::Summary(columns) => {
                columns.each_ref().map(|name| groups.summary.number(name, group).unwrap_or(f64::NAN))
            }
            Source::Runs(of) => [of(groups, group), f64::NAN, f64::NAN],
        }
    }

    /// The exact value that `group` should reach, or NaN.
    pub fn exact(&self, groups: &Groups, group: usize) -> f64 {
        self.exact.as_ref().map_or(f64::NAN, |column| of_first_run(groups, group, column))
    }

    pub fn scale(&self) -> Scale {
        Scale::new(&self.label, if self.is_log { Spacing::Log } else { Spacing::Linear })
    }

    /// Those of `members` that have this quantity, or that would have had it if their runs had not failed.
    pub fn applies_to(&self, groups: &Groups, members: &[usize]) -> Vec<usize> {
        let (algo, criterion) = (groups.summary.column("algo"), groups.summary.column("criterion"));
        let method = |group: usize| [algo, criterion].map(|column| column.and_then(|column| column.code(group)));
        let has = |group: &usize| !self.of(groups, *group)[0].is_nan();
        let methods: rustc_hash::FxHashSet<_> = members.iter().copied().filter(has).map(method).collect();
        // Every algorithm and criterion has the summary's quantities. For the rest, go by the groups that did not fail.
        let is_universal = matches!(self.source, Source::Summary(_)) && !methods.is_empty();
        let would_have =
            |group: usize| groups.has_failures(group) && (is_universal || methods.contains(&method(group)));
        members.iter().copied().filter(|group| has(group) || would_have(*group)).collect()
    }
}
