//! What the summary needs of a run. It is the same whether the run was just made or is read back from its line, which
//! is why a resumed or merged sweep has the same summary as an unbroken one.

use csv::StringRecord;

use super::Row;
use crate::engine::Status;
use crate::table::Text;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    pub status: Status,
    pub proper: Option<bool>,
    pub v_start: Option<f64>,
    pub regret: Option<f64>,
    pub safe_steps: Option<f64>,
    pub v_optimal: Option<f64>,
    /// It has a `v_optimal`, if the sweep evaluates and nothing went wrong.
    pub is_judged: bool,
    pub updates: Option<u64>,
}

impl Tally {
    pub fn of(row: &Row, predicts: bool) -> Self {
        Self {
            status: row.solution.status,
            proper: row.proper,
            v_start: row.solution.greedy.as_ref().map(|greedy| greedy.v_start + 0.0),
            regret: row.regret().map(|regret| regret + 0.0),
            safe_steps: row.safe_steps.map(f64::from),
            v_optimal: row.v_optimal,
            is_judged: !predicts && row.solution.greedy.is_some(),
            updates: row.solution.updates,
        }
    }
}

/// Where things are in the lines of a stored `runs` table.
pub(super) struct RunColumns {
    /// The axes but for the seed, which follow `run`.
    pub axes: Vec<String>,
    pub seed: Option<usize>,
    places: [Option<usize>; 9],
}

impl RunColumns {
    pub fn new(header: &StringRecord) -> Self {
        let place = |name: &str| header.iter().position(|own| own == name);
        let axes = header.iter().skip(1).take_while(|name| !["seed", "status"].contains(name));
        let names = [
            "status",
            "proper",
            "v_start",
            "regret",
            "regret_infinite",
            "safe_steps",
            "v_optimal",
            "updates",
            "policy",
        ];
        Self { axes: axes.map(String::from).collect(), seed: place("seed"), places: names.map(place) }
    }

    /// The cells that a line shares with its group.
    pub fn group<'a>(&self, record: &'a StringRecord) -> impl Iterator<Item = &'a str> + use<'a> {
        record.iter().skip(1).take(self.axes.len())
    }

    pub fn group_text(&self, record: &StringRecord) -> Text {
        let mut text = Text::default();
        text.cells(record, 1..1 + self.axes.len());
        text
    }

    /// `None` if the line is damaged.
    pub fn tally(&self, record: &StringRecord) -> Option<Tally> {
        let [status, proper, v_start, regret, infinite, safe_steps, v_optimal, updates, policy] =
            self.places.map(|place| place.and_then(|place| record.get(place)).unwrap_or(""));
        let number = |cell: &str| (!cell.is_empty()).then(|| cell.parse::<f64>()).transpose().ok();
        Some(Tally {
            status: status.parse().ok()?,
            proper: proper.parse().ok(),
            v_start: number(v_start)?,
            regret: number(regret)?.or((infinite == "true").then_some(f64::INFINITY)),
            safe_steps: number(safe_steps)?,
            v_optimal: number(v_optimal)?,
            is_judged: policy.is_empty() && !v_start.is_empty(),
            updates: updates.parse().ok(),
        })
    }
}
