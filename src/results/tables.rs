//! The tables, and the lines that runs add to them.

use std::borrow::Cow;

use safetensors::tensor::{Dtype, TensorView};
use strum::VariantArray;

use super::tally::Tally;
use super::{Row, Rows, Summary};
use crate::engine::Greedy;
use crate::model::{Content, Mdp};
use crate::nn::Tensor;
use crate::plan::Plan;
use crate::spec::{Axis, Domain, Format, Label, Settings, Value};
use crate::table::{Kind, Text};

/// A table of a results folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Table {
    /// A row for each run.
    Runs,
    /// A row for each group of runs that differ only by seed.
    Summary,
    /// Each run's Q.
    Values,
    /// Each run's greedy policy.
    Policy,
    /// Each run's course, by episode or iteration.
    Curves,
    /// A row for each policy of a frontier.
    Frontier,
    /// The distribution of each of their returns.
    Returns,
}

impl Table {
    /// Those that a sweep writes for each run.
    pub(super) const BY_RUN: [Self; 4] = [Self::Runs, Self::Values, Self::Policy, Self::Curves];

    pub(crate) fn file_name(self, format: Format) -> String {
        format!("{}.{}", <&str>::from(self), <&str>::from(format))
    }

    /// What its column `name` holds.
    pub(crate) fn kind(self, name: &str) -> Kind {
        match (Axis::ALL.iter().find(|axis| axis.column() == name).map(|axis| axis.domain()), name) {
            (Some(Domain::Real(..)), _) => Kind::Real,
            (Some(Domain::Whole(..)), _) => Kind::Integer,
            (Some(Domain::Source(Content::Values)), _) => Kind::RealOrText,
            (Some(Domain::Label | Domain::Source(Content::Start)), _) | (_, "state" | "action" | "action_start") => {
                Kind::IntegerOrText
            }
            (Some(_), _) | (_, "status") => Kind::Text,
            (_, "proper" | "regret_infinite") if self == Self::Runs => Kind::Flag,
            (
                _,
                "run" | "safe_steps" | "safe_steps_optimal" | "iterations" | "steps" | "updates" | "step" | "index",
            ) => Kind::Integer,
            (_, "runs" | "ok" | "overflow" | "underflow" | "not_converged" | "proper" | "regret_infinite") => {
                Kind::Integer
            }
            _ => Kind::Real,
        }
    }
}

/// A column of `runs.csv` after the axes.
type Column = (&'static str, fn(&Row, &Mdp) -> Option<Value>);

const RESULTS: &[Column] = &[
    ("status", |row, _| Some(Value::Name(row.solution.status.into()))),
    ("proper", |row, _| Some(Value::Name(if row.proper? { "true" } else { "false" }))),
    ("v_start", |row, _| Some(Value::Real(row.solution.greedy.as_ref()?.v_start))),
    ("action_start", |row, mdp| action(mdp, mdp.start()?, row.solution.greedy.as_ref()?.action_start?)),
    ("safe_steps", |row, _| Some(Value::Whole(row.safe_steps?.into()))),
    ("v_optimal", |row, _| row.v_optimal.map(Value::Real)),
    ("v_policy", |row, _| row.v_policy.map(Value::Real)),
    ("regret", |row, _| row.regret().map(Value::Real)),
    ("iterations", |row, _| row.solution.iterations.map(Value::Whole)),
    ("error_bound", |row, _| row.solution.error_bound.map(Value::Real)),
    ("steps", |row, _| row.solution.steps.map(Value::Whole)),
    ("updates", |row, _| row.solution.updates.map(Value::Whole)),
    ("max_utility", |row, _| row.solution.max_utility.map(Value::Real)),
    ("safe_steps_optimal", |row, _| Some(Value::Whole(row.safe_steps_optimal?.into()))),
    // The last is only there where it can be true.
    ("regret_infinite", |row, _| row.regret()?.is_infinite().then_some(Value::Name("true"))),
];

impl Text {
    #[inline(always)]
    fn value(&mut self, value: Option<Value>) -> &mut Self {
        // By reference, since moving so large an enum costs more than writing most numbers.
        match &value {
            Some(Value::Env(env)) => self.name(env.name()),
            Some(Value::File(file)) => self.name(&file.name),
            Some(Value::Label(label)) => self.name(&label.text),
            value => {
                value.iter().for_each(|value| value.push_to(&mut self.0));
                self.empty()
            }
        }
    }
}

/// What consecutive runs of one group add to a folder.
#[derive(Default)]
pub(crate) struct Lines {
    pub first_run: u64,
    /// The group's cells of the axes.
    pub group: Text,
    pub tallies: Vec<Tally>,
    /// By table.
    pub text: [Text; Table::Curves as usize + 1],
    /// Safetensors files, by run.
    pub weights: Vec<(u64, Vec<u8>)>,
}

impl Lines {
    /// The runs to gather at a time, when going through a stored table.
    pub(super) const AT_A_TIME: usize = 1 << 14;

    /// The last of `window`, after adding one if that is not of `group`.
    pub(super) fn of_group(window: &mut Vec<Self>, group: Text) -> &mut Self {
        if window.last().is_none_or(|last| last.group != group) {
            window.push(Self { group, ..Self::default() });
        }
        window.last_mut().expect("there is one now")
    }
}

/// The tables that a sweep writes, and their columns.
pub(crate) struct Layout {
    pub tables: Vec<Table>,
    /// All but the seed.
    pub axes: Vec<Axis>,
    results: &'static [Column],
    has_seed: bool,
    is_evaluated: bool,
    has_steps: bool,
    pub has_weights: bool,
}

impl Layout {
    pub fn of(plan: &Plan) -> Self {
        let (saved, writes) = (plan.options.saved(), plan.options.out.is_some());
        let wanted = |&table: &Table| {
            table == Table::Runs || writes && (table == Table::Summary || saved.contains(&table.into()))
        };
        Self {
            tables: Table::VARIANTS.iter().copied().filter(wanted).collect(),
            axes: plan.columns.iter().map(|&(axis, _)| axis).filter(|&axis| axis != Axis::Seed).collect(),
            results: &RESULTS[..RESULTS.len() - usize::from(!plan.is_undiscounted() || plan.options.no_evaluate)],
            is_evaluated: !plan.options.no_evaluate,
            has_seed: plan.uses(Axis::Seed),
            has_steps: plan.has_steps,
            has_weights: plan.options.save_weights,
        }
    }

    pub fn summary(&self) -> Summary {
        Summary::new(self.axes.iter().map(|axis| axis.column().into()).collect(), self.is_evaluated)
    }

    /// Of a table that goes by run.
    pub(super) fn columns(&self, table: Table) -> Vec<&'static str> {
        let after_run = match table {
            Table::Values => vec!["state", "action", "q"],
            Table::Policy => ["state", "action"].into_iter().chain(self.has_steps.then_some("step")).collect(),
            Table::Curves => vec!["index", "v_start", "return", "steps", "max_utility"],
            _ => {
                let axes = self.axes.iter().map(|axis| axis.column()).chain(self.has_seed.then_some("seed"));
                axes.chain(self.results.iter().map(|column| column.0)).collect()
            }
        };
        [vec!["run"], after_run].concat()
    }

    pub fn headers(&self) -> Vec<(Table, Text)> {
        let header = |table| {
            if table == Table::Summary { self.summary().header() } else { Text(self.columns(table).join(",") + "\n") }
        };
        self.tables.iter().map(|&table| (table, header(table))).collect()
    }

    pub(super) fn group(&self, group: &Settings) -> Text {
        let mut text = Text(String::with_capacity(128));
        self.axes.iter().for_each(|&axis| _ = text.value(group.cell(axis)));
        text
    }

    pub fn lines(&self, rows: &Rows) -> Lines {
        let tallies = rows.rows.iter().map(|row| Tally::of(row, rows.settings.algo.declared().predicts())).collect();
        let mut lines =
            Lines { first_run: rows.rows[0].run, group: self.group(&rows.settings), tallies, ..Lines::default() };
        // A sweep with no summary table writes nothing.
        for &table in self.tables.iter().filter(|_| self.tables.contains(&Table::Summary)) {
            let text = &mut lines.text[table as usize];
            match table {
                Table::Runs => self.runs(text, &lines.group, rows),
                Table::Summary | Table::Frontier | Table::Returns => {}
                Table::Values => values(text, rows),
                Table::Policy => {
                    finished(rows).for_each(|(run, greedy)| policy(text, &rows.mdp, run, greedy, self.has_steps))
                }
                Table::Curves => curves(text, rows),
            }
        }
        let trained = rows.rows.iter().filter(|row| !row.solution.weights.is_empty());
        lines.weights.extend(trained.map(|row| (row.run, safetensors(&row.solution.weights))));
        lines
    }

    fn runs(&self, text: &mut Text, group: &Text, rows: &Rows) {
        text.0.reserve(rows.rows.len() * (group.0.len() + 128));
        for row in &rows.rows {
            text.whole(row.run).0.push_str(&group.0);
            if self.has_seed {
                text.value(row.seed.map(Value::Whole));
            }
            self.results.iter().for_each(|(_, cell)| _ = text.value(cell(row, &rows.mdp)));
            text.end_line();
        }
    }
}

fn safetensors(tensors: &[Tensor]) -> Vec<u8> {
    let bytes: Vec<Vec<u8>> =
        tensors.iter().map(|tensor| tensor.values.iter().flat_map(|x| x.to_le_bytes()).collect()).collect();
    let views = tensors.iter().zip(&bytes).map(|(Tensor { name, shape, .. }, bytes)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytes).expect("a tensor has as many values as its shape"))
    });
    safetensors::serialize(views, None).expect("the tensors are valid")
}

/// A file's own name, or else the number.
fn named(name: Option<Cow<str>>, index: u32) -> Value {
    name.map_or(Value::Whole(index.into()), |name| Value::Label(Label { text: name.into(), index }))
}

/// Empty where the action is picked at random.
fn action(mdp: &Mdp, state: usize, action: u32) -> Option<Value> {
    (!mdp.is_mixed).then(|| named(mdp.action_name(state, action), action))
}

/// The runs that were not stopped.
fn finished(rows: &Rows) -> impl Iterator<Item = (u64, &Greedy)> {
    rows.rows.iter().filter_map(|row| Some((row.run, row.solution.greedy.as_ref()?)))
}

fn values(text: &mut Text, rows: &Rows) {
    // The cells of each pair's state and action, one after the other, and where each pair's end.
    let (mdp, mut names, mut ends) = (&*rows.mdp, Text::default(), vec![0]);
    for state in mdp.acting_states() {
        for index in 0..mdp.pairs(state).len() as u32 {
            ends.push(
                names.value(Some(named(mdp.state_name(state), state as u32))).value(action(mdp, state, index)).0.len(),
            );
        }
    }
    text.0.reserve(rows.rows.len() * (names.0.len() + 16 * ends.len()));
    for (run, greedy) in finished(rows) {
        let run = format!("{run},");
        for (ends, &q) in ends.windows(2).zip(&greedy.values).filter(|(_, q)| q.is_finite()) {
            text.0.push_str(&run);
            text.0.push_str(&names.0[ends[0]..ends[1]]);
            text.real(q).end_line();
        }
    }
}

pub(crate) fn policy(text: &mut Text, mdp: &Mdp, run: u64, greedy: &Greedy, has_steps: bool) {
    greedy.policy.for_each_step(|step, policy| {
        for state in mdp.acting_states().filter(|_| !mdp.is_mixed) {
            text.whole(run).value(Some(named(mdp.state_name(state), state as u32))).value(action(
                mdp,
                state,
                policy[state],
            ));
            if has_steps {
                text.value((greedy.policy.steps > 0).then_some(Value::Whole(step.into())));
            }
            text.end_line();
        }
    });
}

fn curves(text: &mut Text, rows: &Rows) {
    for row in &rows.rows {
        for (index, point) in (0u64..).zip(&row.solution.curve) {
            text.whole(row.run).whole(index).real(Some(point.v_start)).real(point.episode_return);
            text.value(point.steps.map(Value::Whole)).real(point.max_utility).end_line();
        }
    }
}

/// Writes `draft` as an MDP file.
pub(crate) fn export(draft: &Mdp, mut out: impl std::io::Write) -> std::io::Result<()> {
    writeln!(out, "idstatefrom,idaction,idstateto,probability,reward,terminal")?;
    for state in 0..draft.states() {
        let mut text = Text::default();
        for (action, pair) in (0u64..).zip(draft.pairs(state)) {
            for outcome in draft.outcomes(pair) {
                let ends = outcome.next.is_none_or(|next| draft.pairs(next as usize).is_empty());
                text.whole(state as u64).whole(action).whole(outcome.next.map_or(state as u64, u64::from));
                text.real(Some(outcome.probability)).real(Some(outcome.reward)).whole(u8::from(ends)).end_line();
            }
        }
        out.write_all(text.0.as_bytes())?;
    }
    out.flush()
}
