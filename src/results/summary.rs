//! Statistics over the seeds of each group, and the summary that is printed.

use std::collections::{HashMap, HashSet};
use std::fmt;

use statrs::distribution::{ContinuousCDF, StudentsT};
use strum::VariantArray;

use super::layout::wrong_type;
use super::schema::LEAST_PREFIX;
use super::stats::RunStats;
use super::{Batch, Table};
use crate::engine::Status;
use crate::error::Result;
use crate::model::MEASURES;
use crate::parallel;
use crate::spec::LIMIT_PREFIX;
use crate::table::{FrameBuilder, Kind, Part, Schema, Sink, Storage, Text, unguarded};

/// The number of columns of `runs` that are averaged over the seeds, and the index of the regret among them.
const AVERAGED: usize = 2 + MEASURES.len();
const REGRET: usize = 1;

/// The name of each column that is averaged, and the decimals that its mean is printed with.
fn averaged_columns<'a>() -> impl Iterator<Item = (&'a str, usize)> {
    [("v_start", 4), ("regret", 4)].into_iter().chain(MEASURES.map(|measure| (measure.name, 2)))
}

fn averaged_values(run: &RunStats) -> impl Iterator<Item = Option<f64>> {
    [run.v_start, run.regret].into_iter().chain(run.measures.map(|count| count.map(f64::from)))
}

/// The ways in which the runs of a sweep can end. Only one with limits counts the last, `infeasible`.
fn statuses(has_limits: bool) -> &'static [Status] {
    &Status::VARIANTS[..Status::VARIANTS.len() - usize::from(!has_limits)]
}

/// A test for runs that are easy to misread, and what to say of them.
type Caution = (fn(&RunStats) -> bool, &'static str);

/// All but the first apply only to a sweep that evaluates its runs.
const CAUTIONS: [Caution; 2] = [
    (|run| run.updates == Some(0), "ended before --warmup and learned nothing; lower it, or raise --episodes"),
    (
        |run| run.chose_policy && run.v_optimal.is_none(),
        "have no regret, because the best policy's value is infinite or did not settle in a million sweeps",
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

    fn estimate(&self) -> Option<Estimate> {
        let Self { count, infinite, mean, sum, squares, t } = *self;
        // Whole numbers add exactly, so that five eighths is 0.625 and not its neighbour.
        let mean = if sum.fract() == 0.0 && sum.abs() < 1e15 { sum / count as f64 } else { mean };
        let margin = (count > 1).then(|| t * (squares / (count - 1) as f64 / count as f64).sqrt());
        (count > 0 && infinite == 0).then_some(Estimate { mean, margin })
    }

    /// Writes the mean, and the two ends of its interval.
    fn write_estimate(&self, sink: &mut impl Sink) {
        let (mean, margin) = self.estimate().map_or((None, None), |own| (Some(own.mean), own.margin));
        sink.real(mean).real(mean.zip(margin).map(|(m, d)| m - d)).real(mean.zip(margin).map(|(m, d)| m + d));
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
struct Estimate {
    mean: f64,
    /// Half the width of its 95% interval.
    margin: Option<f64>,
}

#[derive(Clone, Debug, Default)]
struct GroupSummary {
    /// Its cells of the axes.
    group: Text,
    statuses: [u64; Status::VARIANTS.len()],
    /// The runs whose policy is proper, or `None` if no policy of the model is.
    proper: Option<u64>,
    /// The learners whose policy is not proper, unless it is known to be optimal all the same.
    improper: u64,
    /// For each averaged column, over the runs that are `ok`.
    moments: [Moments; AVERAGED],
    /// The same for each column that `--limit` and `--measure` add, up to the least totals.
    extras: Vec<Moments>,
}

impl GroupSummary {
    fn add(&mut self, run: &RunStats) {
        self.statuses[run.status as usize] += 1;
        self.proper = run.proper.map(|proper| self.proper.unwrap_or(0) + u64::from(proper)).or(self.proper);
        if run.status == Status::Ok {
            let has_learned = run.chose_policy && run.updates.is_some_and(|updates| updates > 0);
            self.improper += u64::from(has_learned && run.proper == Some(false) && run.regret != Some(0.0));
            for (moments, value) in self.moments.iter_mut().zip(averaged_values(run)) {
                value.into_iter().for_each(|x| moments.add(x));
            }
            // A mean that left out the runs which have no such number would flatter the group.
            self.extras.iter_mut().zip(&run.extras).for_each(|(moments, x)| moments.add(x.unwrap_or(f64::INFINITY)));
        }
    }

    fn runs(&self) -> u64 {
        self.statuses.iter().sum()
    }

    /// Its cells follow [`Summary::columns`].
    fn write_row(&self, sink: &mut impl Sink, statuses: usize) {
        sink.shared_cells(&self.group);
        let counts =
            [self.runs()].into_iter().chain(self.statuses.into_iter().take(statuses)).chain([self.proper.unwrap_or(0)]);
        counts.for_each(|count| _ = sink.whole(count));
        self.moments.iter().for_each(|moments| moments.write_estimate(sink));
        sink.whole(self.moments[REGRET].infinite);
        self.extras.iter().for_each(|moments| moments.write_estimate(sink));
        sink.end_line();
    }
}

/// A finished sweep at a glance. It prints as a table of the groups and a count of each status.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    axes: Vec<String>,
    /// The columns that `--limit` and `--measure` add and that are averaged.
    extras: Vec<String>,
    /// Each cost that has a limit, with the lowest and the highest of the least totals that infeasible runs had.
    least_totals: Vec<(String, Option<(f64, f64)>)>,
    has_nested_cvar: bool,
    is_evaluated: bool,
    /// The form of its table's rows, or `None` if no table is wanted.
    storage: Option<Storage>,
    schema: Schema,
    shown: Vec<GroupSummary>,
    /// The cells of the latest group that is complete.
    latest: Text,
    /// The group that may have more runs to come.
    open: Option<GroupSummary>,
    groups: u64,
    statuses: [u64; Status::VARIANTS.len()],
    t_by_count: HashMap<u64, f64>,
    /// The groups in which most runs are learners whose policy is not proper.
    improper: u64,
    /// The number of runs that each of `CAUTIONS` applies to.
    cautioned: [u64; CAUTIONS.len()],
    /// Why a GPU could not join the CPU, or had to leave.
    pub(crate) gpu_failures: Vec<String>,
}

impl Summary {
    /// Starts the summary of a sweep whose groups have these `axes`, and whose runs have these `extras`.
    pub(super) fn new(
        axes: Vec<String>,
        mut extras: Vec<String>,
        is_evaluated: bool,
        storage: Option<Storage>,
    ) -> Self {
        let costs = axes.iter().filter_map(|axis| axis.strip_prefix(LIMIT_PREFIX));
        let least_totals: Vec<_> = costs.map(|cost| (cost.to_owned(), None)).collect();
        extras.retain(|name| !name.starts_with(LEAST_PREFIX));
        let own = Self::columns(!least_totals.is_empty(), &extras);
        let schema = [Table::Summary.schema(axes.iter().map(String::as_str)), own].concat();
        Self { axes, extras, least_totals, is_evaluated, storage, schema, ..Self::default() }
    }

    /// The columns of its table that follow the axes.
    pub(super) fn columns(has_limits: bool, extras: &[String]) -> Schema {
        let statuses = statuses(has_limits).iter().map(|status| <&str>::from(status).replace('-', "_"));
        let counts = ["runs".into()].into_iter().chain(statuses).chain(["proper".into()]);
        let estimate = |name: &str| ["mean", "low", "high"].map(|part| (format!("{name}_{part}"), Kind::Real));
        let columns =
            counts.map(|name| (name, Kind::Integer)).chain(averaged_columns().flat_map(|own| estimate(own.0)));
        let columns = columns.chain([("regret_infinite".into(), Kind::Integer)]);
        columns.chain(extras.iter().flat_map(|name| estimate(name))).collect()
    }

    fn statuses(&self) -> &'static [Status] {
        statuses(!self.least_totals.is_empty())
    }

    pub(super) fn schema(&self) -> Schema {
        self.schema.clone()
    }

    /// Takes in the next runs, and returns the rows of the groups that are now known to be complete.
    pub(crate) fn add(&mut self, batches: &[Batch]) -> Result<Vec<Batch>> {
        let mut complete = Vec::new();
        for (group, runs) in batches.iter().flat_map(|batch| &batch.groups) {
            complete.extend(self.open.take_if(|open| open.group != *group));
            let extras = vec![Moments::default(); self.extras.len()];
            let open = self.open.get_or_insert_with(|| GroupSummary {
                group: group.clone(),
                extras,
                ..GroupSummary::default()
            });
            runs.iter().for_each(|run| open.add(run));
            for run in runs.iter().filter(|run| run.status == Status::Infeasible) {
                for ((_, ends), least) in self.least_totals.iter_mut().zip(&run.extras[self.extras.len()..]) {
                    *ends = least.map(|x| ends.map_or((x, x), |(low, high)| (x.min(low), x.max(high)))).or(*ends);
                }
            }
            for (count, (applies, _)) in self.cautioned.iter_mut().zip(CAUTIONS) {
                *count += runs.iter().filter(|run| run.status == Status::Ok && applies(run)).count() as u64;
            }
        }
        self.close(complete)
    }

    /// Returns the row of the last group.
    pub(crate) fn finish(&mut self) -> Result<Vec<Batch>> {
        let last = self.open.take();
        self.close(last.into_iter().collect())
    }

    fn close(&mut self, mut complete: Vec<GroupSummary>) -> Result<Vec<Batch>> {
        let criterion = self.axes.iter().position(|axis| axis == "criterion");
        for group in &mut complete {
            let is_nested_cvar = |axis: usize| group.group.0.contains(",cvar,") && group.group.split()[axis] == "cvar";
            self.has_nested_cvar = self.has_nested_cvar || criterion.is_some_and(is_nested_cvar);
            for Moments { count, t, .. } in
                group.moments.iter_mut().chain(&mut group.extras).filter(|moments| moments.count > 1)
            {
                *t = *self.t_by_count.entry(*count).or_insert_with(|| student_t(*count - 1));
            }
            self.improper += u64::from(2 * group.improper > group.runs());
            self.statuses.iter_mut().zip(group.statuses).for_each(|(total, count)| *total += count);
        }
        self.shown.extend(complete.iter().take(SHOWN - self.shown.len()).cloned());
        self.groups += complete.len() as u64;
        complete.last().into_iter().for_each(|last| self.latest.clone_from(&last.group));
        let Some(storage) = self.storage else { return Ok(Vec::new()) };
        let part_of = if storage == Storage::Csv { Self::part_of::<Text> } else { Self::part_of::<FrameBuilder> };
        let batch = |groups| Ok(Batch { parts: vec![(Table::Summary, part_of(self, groups)?)], ..Batch::default() });
        parallel::try_map(complete.chunks(256), batch)
    }

    fn part_of<S: Sink>(&self, groups: &[GroupSummary]) -> Result<Part> {
        let mut sink = S::new(&self.schema);
        groups.iter().for_each(|group| group.write_row(&mut sink, self.statuses().len()));
        sink.finish().map_err(wrong_type)
    }

    /// The number of runs that ended with `status`.
    pub fn count(&self, status: Status) -> u64 {
        self.statuses[status as usize]
    }

    /// What a reader should know of runs that are easy to misread, and of any GPU that failed.
    pub fn cautions(&self) -> impl Iterator<Item = String> {
        let met = self
            .cautioned
            .into_iter()
            .zip(CAUTIONS)
            .take(if self.is_evaluated { CAUTIONS.len() } else { 1 })
            .filter(|&(count, _)| count > 0);
        let unsettled = self.count(Status::NotConverged);
        let advice = "did not converge; with --gamma 1 the start's value is infinite or undefined, or for rvi depends on chance, and otherwise see --max-iterations and --tolerance";
        met.map(|(count, (_, text))| (count, text))
            .chain((unsettled > 0).then_some((unsettled, advice)))
            .map(|(count, text)| format!("{count} of the runs {text}"))
            .chain(self.infeasible())
            .chain((self.improper > 0).then(|| {
                format!(
                    "in {} of the {} groups, most learners' policies are not proper, so they can go on for ever; try more --episodes",
                    self.improper, self.groups
                )
            }))
            .chain(self.gpu_failures.iter().map(|cause| format!("the sweep went on without a GPU, since {cause}")))
    }

    /// What to say of the runs that no policy fits.
    fn infeasible(&self) -> Option<String> {
        let count = Some(self.count(Status::Infeasible)).filter(|&count| count > 0)?;
        let least = |(cost, ends): &(String, Option<(f64, f64)>)| {
            let [low, high] = <[_; 2]>::from((*ends)?).map(|x| format!("{x:.7e}").parse().unwrap_or(x));
            let amount = if low == high { low.to_string() } else { format!("from {low} to {high}, by run") };
            Some(format!("; the least total of {cost} that can be had is {amount}"))
        };
        let apart = if self.least_totals.len() > 1 { "; no one policy need have them all" } else { "" };
        let totals: String = self.least_totals.iter().filter_map(least).collect();
        Some(format!("{count} of the runs are infeasible, since no policy keeps to their limits{totals}{apart}"))
    }

    /// Each printed column, heading first. Empty columns are left out, and so are axes that have one value.
    fn printed_columns(&self) -> Vec<Vec<String>> {
        let mut columns = Vec::new();
        let mut column = |heading: &str, cell: &dyn Fn(&GroupSummary) -> Option<String>| {
            let cells: Vec<_> = self.shown.iter().map(cell).collect();
            if cells.iter().any(Option::is_some) {
                columns.push(
                    [heading.into()].into_iter().chain(cells.into_iter().map(Option::unwrap_or_default)).collect(),
                );
            }
        };
        let groups = self.shown.iter().map(|summary| &summary.group).chain([&self.latest]);
        let groups: HashMap<_, _> = groups.map(|group| (&group.0, group.split())).collect();
        for (index, axis) in self.axes.iter().enumerate() {
            let values: HashSet<_> =
                groups.values().filter_map(|cells| cells.get(index)).filter(|cell| !cell.is_empty()).collect();
            if values.len() > 1 || self.groups == 1 && ["algo", "criterion"].contains(&axis.as_str()) {
                column(axis, &|summary| Some(unguarded(&groups[&summary.group.0][index]).into()));
            }
        }
        column("runs", &|summary| Some(summary.runs().to_string()));
        for &status in Status::VARIANTS.iter().filter(|&&status| self.count(status) > 0) {
            column(status.into(), &|summary| Some(summary.statuses[status as usize].to_string()));
        }
        column("proper", &|summary| Some(summary.proper?.to_string()));
        let averaged = averaged_columns().chain(self.extras.iter().map(|name| (name.as_str(), 4)));
        for (index, (name, decimals)) in averaged.enumerate() {
            let moments = |own: &GroupSummary| *own.moments.get(index).unwrap_or_else(|| &own.extras[index - AVERAGED]);
            column(name, &|summary| match (moments(summary), moments(summary).estimate()) {
                (_, Some(estimate)) => Some(rounded(estimate.mean, decimals)),
                (own, None) => (own.infinite > 0 && (index < AVERAGED || own.count > 0)).then(|| "infinite".into()),
            });
            column("±95%", &|summary| {
                Some(format!("{:.decimals$}", moments(summary).estimate()?.margin.filter(|&margin| margin < 1e7)?))
            });
        }
        columns
    }
}

/// Lays out `columns`, each with its heading first.
pub(crate) fn aligned(columns: &[Vec<String>]) -> String {
    let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = columns.iter().map(width).collect();
    let line = |line: usize| {
        let cells: Vec<_> =
            columns.iter().zip(&widths).map(|(column, &width)| format!("{:>width$}", column[line])).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    (0..columns.first().map_or(0, Vec::len)).map(line).collect()
}

/// Formats `x` with so many `decimals`, or with an exponent if it is very large or small.
pub(crate) fn rounded(x: f64, decimals: usize) -> String {
    if x == 0.0 || (1e-4..1e7).contains(&x.abs()) { format!("{x:.decimals$}") } else { format!("{x:.3e}") }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&aligned(&self.printed_columns()))?;
        if self.groups > self.shown.len() as u64 {
            writeln!(
                f,
                "... and {} more groups, which --out writes to summary.csv",
                self.groups - self.shown.len() as u64
            )?;
        }
        if self.has_nested_cvar {
            writeln!(
                f,
                "\ncvar is nested: it takes the worst part afresh at each step. For that of the whole return, use static-cvar."
            )?;
        }
        let counts = self.statuses().iter().map(|&status| format!("{} {}", self.count(status), <&str>::from(status)));
        let runs: u64 = self.statuses.iter().sum();
        write!(f, "\n{runs} run{}: {}", if runs == 1 { "" } else { "s" }, counts.collect::<Vec<_>>().join(", "))
    }
}
