//! The CSV tables.

use std::borrow::Cow;

use rayon::prelude::*;
use strum::VariantArray;

use super::summary::{GroupSummary, MEASURES};
use super::{Row, Rows};
use crate::algo::{Greedy, Status};
use crate::env::Mdp;
use crate::plan::Plan;
use crate::spec::{Axis, Label, Settings, Value, push_number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Table {
    Runs,
    Summary,
    Values,
    Policy,
    Curves,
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
];

/// CSV text, in which each cell is followed by a comma until its line ends.
#[derive(Default)]
struct Text(String);

impl Text {
    fn cell(&mut self, value: Option<Value>) -> &mut Self {
        match value {
            Some(Value::Env(env)) => self.push_users_text(env.name()),
            Some(Value::File(file)) => self.push_users_text(&file.name),
            Some(Value::Label(label)) => self.push_users_text(&label.text),
            Some(value) => value.push_to(&mut self.0),
            None => {}
        }
        self.0.push(',');
        self
    }

    /// A leading `'` keeps a spreadsheet from taking a name for a formula.
    fn push_users_text(&mut self, text: &str) {
        let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
        let guard = if text.starts_with(['=', '+', '-', '@', '\'']) && !is_number { "'" } else { "" };
        // Some spreadsheets split at semicolons and tabs too, which would bare a formula in mid-name.
        let quote = if text.contains([',', ';', '\t', '"', '\n', '\r']) { "\"" } else { "" };
        self.0.extend([quote, guard, &text.replace('"', "\"\""), quote]);
    }

    fn whole(&mut self, n: u64) -> &mut Self {
        self.cell(Some(Value::Whole(n)))
    }

    fn real(&mut self, x: Option<f64>) -> &mut Self {
        push_number(&mut self.0, x.unwrap_or(f64::NAN));
        self.cell(None)
    }

    /// The cells of every axis but the seed.
    fn group(&mut self, plan: &Plan, group: &Settings) -> &mut Self {
        group_axes(plan).for_each(|axis| _ = self.cell(group.cell(axis)));
        self
    }

    fn end_line(&mut self) {
        self.0.pop();
        self.0.push('\n');
    }
}

pub(super) fn group_axes(plan: &Plan) -> impl Iterator<Item = Axis> {
    plan.columns.iter().map(|&(axis, _)| axis).filter(|&axis| axis != Axis::Seed)
}

impl Table {
    /// The tables that a sweep writes.
    pub fn of(plan: &Plan) -> Vec<Self> {
        let saved = plan.options.saved();
        let wanted = |&table: &Self| matches!(table, Self::Runs | Self::Summary) || saved.contains(&table.into());
        Self::VARIANTS.iter().copied().filter(wanted).collect()
    }

    pub fn file_name(self) -> String {
        format!("{}.csv", <&str>::from(self))
    }

    pub fn header(self, plan: &Plan) -> String {
        let names = match self {
            Self::Runs => {
                let axes = plan.columns.iter().map(|(axis, _)| axis.column());
                ["run"]
                    .into_iter()
                    .chain(axes)
                    .chain(RESULTS.iter().map(|column| column.0))
                    .collect::<Vec<_>>()
                    .join(",")
            }
            Self::Summary => {
                let axes: String = group_axes(plan).map(|axis| format!("{},", axis.column())).collect();
                let statuses =
                    Status::VARIANTS.iter().map(|status| format!("{},", <&str>::from(status).replace('-', "_")));
                let measures = MEASURES.map(|(name, _)| format!("{name}_mean,{name}_low,{name}_high,")).concat();
                format!("{axes}runs,{}proper,{measures}regret_infinite", statuses.collect::<String>())
            }
            Self::Values => "run,state,action,q".into(),
            Self::Policy if has_steps(plan) => "run,state,action,step".into(),
            Self::Policy => "run,state,action".into(),
            Self::Curves => "run,index,v_start,return,steps,max_utility".into(),
        };
        names + "\n"
    }

    /// The lines that a window adds, in parts that were formatted in parallel.
    pub fn lines(self, plan: &Plan, window: &[Rows], summaries: &[GroupSummary]) -> Vec<String> {
        let parts = match self {
            Self::Runs => in_parts(window, |text, rows| runs(text, plan, rows)),
            Self::Summary => in_parts(summaries, |text, group| summary(text, plan, group)),
            Self::Values => in_parts(window, values),
            Self::Policy => in_parts(window, |text, rows| policy(text, rows, has_steps(plan))),
            Self::Curves => in_parts(window, curves),
        };
        parts.into_iter().map(|text| text.0).collect()
    }
}

fn in_parts<T: Sync>(items: &[T], write: impl Fn(&mut Text, &T) + Sync) -> Vec<Text> {
    let add = |mut text, item| {
        write(&mut text, item);
        text
    };
    items.par_iter().fold(Text::default, add).collect()
}

fn runs(text: &mut Text, plan: &Plan, rows: &Rows) {
    let mut shared = Text::default();
    shared.group(plan, &rows.settings);
    let has_seed = plan.columns.last().is_some_and(|&(axis, _)| axis == Axis::Seed);
    for row in &rows.rows {
        text.whole(row.run).0.push_str(&shared.0);
        if has_seed {
            text.cell(row.seed.map(Value::Whole));
        }
        RESULTS.iter().for_each(|(_, cell)| _ = text.cell(cell(row, &rows.mdp)));
        text.end_line();
    }
}

fn summary(text: &mut Text, plan: &Plan, summary: &GroupSummary) {
    text.group(plan, &summary.group).whole(summary.runs());
    summary.statuses.iter().for_each(|&count| _ = text.whole(count));
    text.whole(summary.proper);
    for estimate in summary.estimates() {
        let (mean, margin) = (estimate.map(|e| e.mean), estimate.and_then(|e| e.margin));
        text.real(mean).real(mean.zip(margin).map(|(m, d)| m - d)).real(mean.zip(margin).map(|(m, d)| m + d));
    }
    text.whole(summary.regret_infinite()).end_line();
}

/// A file's own name, or else the number.
fn named(name: Option<Cow<str>>, index: u32) -> Value {
    name.map_or(Value::Whole(index.into()), |name| Value::Label(Label { text: name.into(), index }))
}

/// Empty where the action is picked at random.
fn action(mdp: &Mdp, state: usize, action: u32) -> Option<Value> {
    (!mdp.is_mixed).then(|| named(mdp.action_name(state, action), action))
}

/// Whether some run's policy depends on time.
fn has_steps(plan: &Plan) -> bool {
    plan.columns.iter().any(|&(axis, _)| axis == Axis::Horizon)
}

/// The runs that were not stopped.
fn finished(rows: &Rows) -> impl Iterator<Item = (u64, &Greedy)> {
    rows.rows.iter().filter_map(|row| Some((row.run, row.solution.greedy.as_ref()?)))
}

fn values(text: &mut Text, rows: &Rows) {
    let mdp = &*rows.mdp;
    for (run, greedy) in finished(rows) {
        for state in mdp.acting_states() {
            for (index, &q) in (0..).zip(&greedy.values[mdp.pairs(state)]).filter(|(_, q)| q.is_finite()) {
                text.whole(run).cell(Some(named(mdp.state_name(state), state as u32)));
                text.cell(action(mdp, state, index)).real(Some(q)).end_line();
            }
        }
    }
}

fn policy(text: &mut Text, rows: &Rows, has_steps: bool) {
    let mdp = &*rows.mdp;
    for (run, greedy) in finished(rows).filter(|_| !mdp.is_mixed) {
        greedy.for_each_step(|step, policy| {
            for state in mdp.acting_states() {
                text.whole(run).cell(Some(named(mdp.state_name(state), state as u32))).cell(action(
                    mdp,
                    state,
                    policy[state],
                ));
                if has_steps {
                    text.cell((greedy.steps > 0).then_some(Value::Whole(step.into())));
                }
                text.end_line();
            }
        });
    }
}

fn curves(text: &mut Text, rows: &Rows) {
    for row in &rows.rows {
        for (index, point) in (0..).zip(&row.solution.curve) {
            text.whole(row.run).whole(index).real(Some(point.v_start)).real(point.episode_return);
            text.cell(point.steps.map(Value::Whole)).real(point.max_utility).end_line();
        }
    }
}

/// Writes `draft` as an MDP file.
pub(crate) fn export(draft: &Mdp, mut out: impl std::io::Write) -> std::io::Result<()> {
    writeln!(out, "idstatefrom,idaction,idstateto,probability,reward,terminal")?;
    for state in 0..draft.states() {
        let mut text = Text::default();
        for (action, pair) in (0..).zip(draft.pairs(state)) {
            for outcome in draft.outcomes(pair) {
                let ends = outcome.next.is_none_or(|next| draft.pairs(next as usize).is_empty());
                text.whole(state as u64).whole(action).whole(outcome.next.map_or(state as u64, u64::from));
                text.real(Some(outcome.probability)).real(Some(outcome.reward)).whole(ends.into()).end_line();
            }
        }
        out.write_all(text.0.as_bytes())?;
    }
    out.flush()
}
