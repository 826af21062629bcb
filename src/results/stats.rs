//! What the summary needs to know of a run.
//!
//! It is the same whether the run was just made or is read back from the `runs` table. That is why a resumed or merged
//! sweep has the same summary as an unbroken one.

use csv::StringRecord;

use super::Row;
use super::schema::is_extra;
use crate::engine::Status;
use crate::model::{MEASURES, Measured};
use crate::table::Text;

#[derive(Clone, Debug)]
pub(super) struct RunStats {
    pub status: Status,
    pub proper: Option<bool>,
    pub v_start: Option<f64>,
    pub regret: Option<f64>,
    pub measures: Measured,
    pub v_optimal: Option<f64>,
    /// Whether it looked for the best policy and ended with one. It then has a `v_optimal`, if the sweep evaluates its
    /// runs and nothing went wrong.
    pub chose_policy: bool,
    pub updates: Option<u64>,
    /// Its cells of the columns that `--limit` and `--measure` add.
    pub extras: Box<[Option<f64>]>,
}

impl RunStats {
    /// A run whose policy `is_given` does not look for the best one.
    pub fn of(row: &Row, is_given: bool, extras: Box<[Option<f64>]>) -> Self {
        Self {
            status: row.solution.status,
            proper: row.proper,
            // Adding 0 turns −0 into 0, as the table does.
            v_start: row.solution.greedy.as_ref().map(|greedy| greedy.v_start + 0.0).filter(|v| v.is_finite()),
            regret: row.regret().map(|regret| regret + 0.0),
            measures: row.measures,
            v_optimal: row.v_optimal,
            chose_policy: !is_given && row.solution.greedy.is_some(),
            updates: row.solution.updates,
            extras,
        }
    }
}

/// The positions of the columns in a stored `runs` table.
pub(super) struct RunColumns {
    /// The names of the axes that make a group. They follow `run`.
    pub axes: Vec<String>,
    pub seed: Option<usize>,
    results: [Option<usize>; 8],
    measures: [Option<usize>; MEASURES.len()],
    /// The columns that `--limit` and `--measure` add, and their positions.
    pub extras: Vec<String>,
    extra_positions: Vec<Option<usize>>,
}

impl RunColumns {
    pub fn new(header: &StringRecord) -> Self {
        let position = |name: &str| header.iter().position(|own| own == name);
        let axes = header.iter().skip(1).take_while(|name| !["seed", "status"].contains(name));
        let results = ["status", "proper", "v_start", "regret", "regret_infinite", "v_optimal", "updates", "policy"];
        let extras = header.iter().skip_while(|&name| name != "status").filter(|name| is_extra(name));
        let extras: Vec<_> = extras.map(String::from).collect();
        Self {
            extra_positions: extras.iter().map(|name| position(name)).collect(),
            extras,
            axes: axes.map(String::from).collect(),
            seed: position("seed"),
            results: results.map(position),
            measures: MEASURES.map(|measure| position(measure.name)),
        }
    }

    /// With these `extras` in place of those of the table's own `header`.
    pub fn with_extras(self, header: &StringRecord, extras: &[String]) -> Self {
        let extra_positions = extras.iter().map(|name| header.iter().position(|own| own == name)).collect();
        Self { extras: extras.to_vec(), extra_positions, ..self }
    }

    /// The cells that `record` shares with the rest of its group.
    pub fn group_cells(&self, record: &StringRecord) -> Text {
        let mut text = Text::default();
        text.cells(record, 1..1 + self.axes.len());
        text
    }

    /// Returns `None` if the record is damaged.
    pub fn stats(&self, record: &StringRecord) -> Option<RunStats> {
        fn parsed<T: std::str::FromStr>(cell: &str) -> Option<Option<T>> {
            (!cell.is_empty()).then(|| cell.parse()).transpose().ok()
        }
        let cell = |position: Option<usize>| position.and_then(|position| record.get(position)).unwrap_or("");
        let [status, proper, v_start, regret, infinite, v_optimal, updates, policy] = self.results.map(cell);
        let mut measures = Measured::default();
        for (measure, position) in measures.iter_mut().zip(self.measures) {
            *measure = parsed(cell(position))?;
        }
        Some(RunStats {
            status: status.parse().ok()?,
            proper: proper.parse().ok(),
            v_start: parsed(v_start)?,
            regret: parsed(regret)?.or((infinite == "true").then_some(f64::INFINITY)),
            measures,
            v_optimal: parsed(v_optimal)?,
            chose_policy: policy.is_empty() && !v_start.is_empty(),
            updates: updates.parse().ok(),
            extras: self.extra_positions.iter().map(|&position| parsed(cell(position))).collect::<Option<_>>()?,
        })
    }
}
