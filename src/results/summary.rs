//! Statistics over the seeds of each group, and the summary that is printed.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use statrs::distribution::{ContinuousCDF, StudentsT};
use strum::VariantArray;

use super::tables::group_axes;
use super::{Row, Rows};
use crate::algo::Status;
use crate::plan::Plan;
use crate::spec::{Axis, Settings};

type Measure = (&'static str, fn(&Row) -> Option<f64>);

pub(super) const MEASURES: [Measure; 3] = [
    ("v_start", |row| Some(row.solution.greedy.as_ref()?.v_start)),
    ("regret", Row::regret),
    ("safe_steps", |row| row.safe_steps.map(f64::from)),
];
type Caution = (fn(&Row, &Settings) -> bool, &'static str);

const CAUTIONS: [Caution; 3] = [
    (
        |row, _| row.solution.updates == Some(0),
        "ended before --warmup and learned nothing; lower it, or raise --episodes",
    ),
    (
        |row, _| {
            row.solution
                .error_bound
                .and(row.regret())
                .zip(row.v_optimal)
                .is_some_and(|(regret, best)| regret > 1e-3 * best.abs().max(1e-3))
        },
        "have regret because their error_bound ties actions that differ; see --tolerance and --precision",
    ),
    (
        |row, run| row.v_policy.is_some() && row.v_optimal.is_none() && !run.algo.predicts(),
        "have no regret, because the exact optimum did not settle in a million sweeps; --no-evaluate saves that time",
    ),
];
/// The most groups that are printed.
const SHOWN: usize = 200;

/// Welford's running mean and sum of squared deviations.
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: u64,
    infinite: u64,
    mean: f64,
    sum: f64,
    squares: f64,
    /// Student's t for a 95% interval, once the group is complete.
    t: f64,
}

impl Moments {
    fn add(&mut self, x: f64) {
        if x.is_infinite() {
            self.infinite += 1;
            return;
        }
        self.count += 1;
        self.sum += x;
        let deviation = x - self.mean;
        self.mean += deviation / self.count as f64;
        self.squares += deviation * (x - self.mean);
    }
}

/// The 97.5% point of Student's t.
fn student_t(freedom: u64) -> f64 {
    let n = freedom as f64;
    if freedom > 5000 {
        // The library's search loses digits here, while the series in 1/n (Abramowitz and Stegun 26.7.5) is exact.
        return 1.959963984540054 + (2.372271230298562 + (2.822498615739611 + 2.555849679507722 / n) / n) / n;
    }
    StudentsT::new(0.0, 1.0, n).map_or(f64::NAN, |t| t.inverse_cdf(0.975))
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub mean: f64,
    /// Half the width of its 95% interval.
    pub margin: Option<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct GroupSummary {
    pub(super) group: Arc<Settings>,
    pub(super) statuses: [u64; Status::VARIANTS.len()],
    pub(super) proper: u64,
    /// Over the runs that are `ok`.
    moments: [Moments; MEASURES.len()],
}

impl GroupSummary {
    fn add(&mut self, row: &Row) {
        self.statuses[row.solution.status as usize] += 1;
        self.proper += u64::from(row.proper == Some(true));
        if row.solution.status == Status::Ok {
            for (moments, (_, measure)) in self.moments.iter_mut().zip(MEASURES) {
                measure(row).into_iter().for_each(|x| moments.add(x));
            }
        }
    }

    pub(super) fn runs(&self) -> u64 {
        self.statuses.iter().sum()
    }

    pub(super) fn regret_infinite(&self) -> u64 {
        self.moments[1].infinite
    }

    pub(super) fn estimates(&self) -> [Option<Estimate>; MEASURES.len()] {
        self.moments.map(|Moments { count, infinite, mean, sum, squares, t }| {
            // Whole numbers add exactly, so that five eighths is 0.625 and not its neighbour.
            let mean = if sum.fract() == 0.0 && sum.abs() < 1e15 { sum / count as f64 } else { mean };
            let margin = (count > 1).then(|| t * (squares / (count - 1) as f64 / count as f64).sqrt());
            (count > 0 && infinite == 0).then_some(Estimate { mean, margin })
        })
    }
}

/// A finished sweep at a glance. It prints as a table of the groups and a count of each status.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The axes that have several values.
    varying: Vec<Axis>,
    shown: Vec<GroupSummary>,
    open: Option<GroupSummary>,
    groups: u64,
    statuses: [u64; Status::VARIANTS.len()],
    t_by_count: HashMap<u64, f64>,
    /// The runs that each of `CAUTIONS` is about.
    cautioned: [u64; CAUTIONS.len()],
}

impl Summary {
    pub(crate) fn new(plan: &Plan) -> Self {
        let varies = |&axis: &Axis| {
            let several = |(other, users): &(Axis, Vec<_>)| {
                *other == axis && users.iter().any(|run| plan.values(axis, run).len() > 1)
            };
            plan.columns.iter().any(several) || (plan.groups == 1 && matches!(axis, Axis::Algo | Axis::Criterion))
        };
        let (shown, open, statuses, t_by_count, cautioned) = Default::default();
        Self {
            varying: group_axes(plan).filter(varies).collect(),
            shown,
            open,
            groups: plan.groups,
            statuses,
            t_by_count,
            cautioned,
        }
    }

    /// Takes in the next rows, and returns the groups that they complete.
    pub(crate) fn add(&mut self, window: &[Rows]) -> Vec<GroupSummary> {
        let mut complete = Vec::new();
        for rows in window {
            let (statuses, moments) = Default::default();
            let open = self.open.get_or_insert_with(|| GroupSummary {
                group: rows.settings.clone(),
                statuses,
                proper: 0,
                moments,
            });
            rows.rows.iter().for_each(|row| open.add(row));
            for (count, (applies, _)) in self.cautioned.iter_mut().zip(CAUTIONS) {
                *count += rows
                    .rows
                    .iter()
                    .filter(|row| row.solution.status == Status::Ok && applies(row, &rows.settings))
                    .count() as u64;
            }
            complete.extend(self.open.take_if(|_| rows.is_last));
        }
        for group in &mut complete {
            for Moments { count, t, .. } in group.moments.iter_mut().filter(|moments| moments.count > 1) {
                *t = *self.t_by_count.entry(*count).or_insert_with(|| student_t(*count - 1));
            }
            self.statuses.iter_mut().zip(group.statuses).for_each(|(total, count)| *total += count);
        }
        self.shown.extend(complete.iter().take(SHOWN - self.shown.len()).cloned());
        complete
    }

    /// The number of runs that ended with `status`.
    pub fn count(&self, status: Status) -> u64 {
        self.statuses[status as usize]
    }

    /// What a reader should know of runs that are `ok` but easy to misread.
    pub fn cautions(&self) -> impl Iterator<Item = String> {
        let met = self.cautioned.into_iter().zip(CAUTIONS).filter(|&(count, _)| count > 0);
        met.map(|(count, (_, text))| format!("{count} of the runs {text}"))
    }

    /// Each printed column, heading first. Those with nothing to say are left out.
    fn columns(&self) -> Vec<Vec<String>> {
        let mut columns = Vec::new();
        let mut column = |heading: &str, cell: &dyn Fn(&GroupSummary) -> Option<String>| {
            let cells: Vec<_> = self.shown.iter().map(cell).collect();
            if cells.iter().any(Option::is_some) {
                columns.push(
                    [heading.into()].into_iter().chain(cells.into_iter().map(Option::unwrap_or_default)).collect(),
                );
            }
        };
        for &axis in &self.varying {
            column(axis.column(), &|summary| summary.group.cell(axis).map(|value| value.to_string()));
        }
        column("runs", &|summary| Some(summary.runs().to_string()));
        for &status in Status::VARIANTS.iter().filter(|&&status| self.count(status) > 0) {
            column(status.into(), &|summary| Some(summary.statuses[status as usize].to_string()));
        }
        column("proper", &|summary| Some(summary.proper.to_string()));
        for (index, (name, _)) in MEASURES.into_iter().enumerate() {
            let decimals = if name == "safe_steps" { 2 } else { 4 };
            column(name, &|summary| match summary.estimates()[index] {
                Some(estimate) => Some(rounded(estimate.mean, decimals)),
                None => (summary.moments[index].infinite > 0).then(|| "infinite".into()),
            });
            column("±95%", &|summary| {
                Some(format!("{:.decimals$}", summary.estimates()[index]?.margin.filter(|&margin| margin < 1e7)?))
            });
        }
        columns
    }
}

fn rounded(x: f64, decimals: usize) -> String {
    if x == 0.0 || (1e-4..1e7).contains(&x.abs()) { format!("{x:.decimals$}") } else { format!("{x:.3e}") }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.columns();
        let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = columns.iter().map(width).collect();
        for line in 0..=self.shown.len() {
            let cells: Vec<_> =
                columns.iter().zip(&widths).map(|(column, &width)| format!("{:>width$}", column[line])).collect();
            writeln!(f, "{}", cells.join("  ").trim_end())?;
        }
        if self.groups > self.shown.len() as u64 {
            writeln!(
                f,
                "... and {} more groups, which --out writes to summary.csv",
                self.groups - self.shown.len() as u64
            )?;
        }
        let counts = Status::VARIANTS.iter().map(|&status| format!("{} {}", self.count(status), <&str>::from(status)));
        let runs: u64 = self.statuses.iter().sum();
        write!(f, "\n{runs} run{}: {}", if runs == 1 { "" } else { "s" }, counts.collect::<Vec<_>>().join(", "))
    }
}
