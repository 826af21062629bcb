//! Which tables and columns a sweep has, and the rows that its runs add to them.

use std::io;

use safetensors::tensor::{Dtype, TensorView};

use super::schema::{Field, LEAST_PREFIX, PRICE_PREFIX, RESULTS};
use super::stats::RunStats;
use super::{Batch, Row, Rows, Summary, Table};
use crate::engine::{Greedy, Number};
use crate::error::{Error, Result};
use crate::evaluate::Gauge;
use crate::model::{Mdp, PolicyRow};
use crate::nn::Tensor;
use crate::parallel;
use crate::plan::{Plan, PolicyColumns, Reused};
use crate::spec::{Axis, LIMIT_PREFIX, Settings, Value};
use crate::table::{Column, Frame, FrameBuilder, Part, Schema, Sink, Storage, Text};

/// Pieces of a window are joined into one batch until it has about this many rows, since a batch has a fixed cost.
const BATCH_ROWS: usize = 128;

/// The tables that a sweep writes, and their columns.
pub(crate) struct Layout {
    /// The form in which rows are made, or `None` if only the summary is wanted.
    pub(super) storage: Option<Storage>,
    /// The tables that have rows for each run. The first is `runs`.
    pub(super) by_run: Vec<(Table, Schema)>,
    /// The axes that make a group, which are all but the seed.
    axes: Vec<Axis>,
    /// Their columns. The limits have one for each of so many `costs`.
    pub(super) axis_columns: Vec<String>,
    costs: usize,
    /// The last columns of `runs`: the readings of each policy, and then the price and the least total of each cost.
    pub(super) extras: Vec<String>,
    results: &'static [(String, Field)],
    has_seed: bool,
    policy_columns: PolicyColumns,
    is_evaluated: bool,
    pub(super) has_weights: bool,
}

impl Layout {
    pub fn of(plan: &Plan, storage: Option<Storage>) -> Self {
        let (saved, is_evaluated) = (plan.options.saved(), !plan.options.no_evaluate);
        let axes = || plan.columns.iter().map(|&(axis, _)| axis);
        let has = |table, name: &str| match (table, name) {
            (Table::Runs, "regret_infinite") => is_evaluated && plan.is_undiscounted(),
            (Table::Policy, _) => {
                !PolicyRow::OPTIONAL.iter().zip(plan.policy_columns.present()).any(|own| own == (&name, false))
            }
            _ => true,
        };
        let of_costs = |prefix: &'static str| plan.costs.iter().map(move |cost| format!("{prefix}{cost}"));
        let columns_of = |axis: Axis| {
            if axis == Axis::Limit { of_costs(LIMIT_PREFIX).collect() } else { vec![axis.column().to_owned()] }
        };
        let extras: Vec<_> =
            plan.gauges.iter().map(Gauge::column).chain(of_costs(PRICE_PREFIX)).chain(of_costs(LEAST_PREFIX)).collect();
        let with_schema = |table: Table| {
            let axes: Vec<_> = axes().filter(|_| table == Table::Runs).flat_map(columns_of).collect();
            let mut schema = table.schema(["run"].into_iter().chain(axes.iter().map(String::as_str)));
            schema.extend(table.own_columns().into_iter().filter(|(name, _)| has(table, name)));
            schema.extend(table.schema(extras.iter().filter(|_| table == Table::Runs).map(String::as_str)));
            (table, schema)
        };
        let tables = Table::BY_RUN.into_iter().filter(|&table| table == Table::Runs || saved.contains(&table.into()));
        Self {
            storage,
            by_run: tables.map(with_schema).collect(),
            axes: axes().filter(|&axis| axis != Axis::Seed).collect(),
            axis_columns: axes().filter(|&axis| axis != Axis::Seed).flat_map(columns_of).collect(),
            costs: plan.costs.len(),
            extras,
            results: &RESULTS[..RESULTS.len() - usize::from(!has(Table::Runs, "regret_infinite"))],
            has_seed: plan.uses(Axis::Seed),
            policy_columns: plan.policy_columns,
            is_evaluated,
            has_weights: plan.options.save_weights,
        }
    }

    /// A summary that has seen no runs yet.
    pub fn summary(&self) -> Summary {
        Summary::new(self.axis_columns.clone(), self.extras.clone(), self.is_evaluated, self.storage)
    }

    /// All its tables, with the summary after `runs`.
    pub fn tables(&self) -> Vec<(Table, Schema)> {
        let mut tables = self.by_run.clone();
        tables.insert(1, (Table::Summary, self.summary().schema()));
        tables
    }

    /// The cells of the axes that the runs of `group` share. They also identify the group.
    pub(super) fn group_cells(&self, group: &Settings) -> Text {
        let mut text = Text(String::with_capacity(128));
        for &axis in &self.axes {
            // The value is matched by reference, since moving so large an enum costs more than writing most numbers.
            match &group.cell(axis) {
                Some(Value::Env(env)) => text.name(env.name()),
                Some(Value::File(file)) => text.name(&file.name),
                Some(Value::Label(label)) => text.name(&label.text),
                Some(Value::Limits(limits)) => limits.iter().fold(&mut text, |text, (_, limit)| text.real(limit)),
                None if axis == Axis::Limit => (0..self.costs).fold(&mut text, |text, _| text.empty()),
                value => {
                    value.iter().for_each(|value| value.push_to(&mut text.0));
                    text.empty()
                }
            };
        }
        text
    }

    /// Turns the `pieces` of a window into batches, on all threads. No batch spans runs that are `reused`.
    pub fn batches(&self, pieces: Vec<Rows>, reused: &[Reused]) -> Result<Vec<Batch>> {
        let (mut chunks, mut size, mut reused) = (Vec::<Vec<Rows>>::new(), 0, reused.iter().peekable());
        for piece in pieces {
            let first_run = piece.rows[0].run;
            let follows_reused = std::iter::from_fn(|| reused.next_if(|own| own.first_run < first_run)).count() > 0;
            if chunks.is_empty() || follows_reused || size >= BATCH_ROWS {
                chunks.push(Vec::new());
                size = 0;
            }
            // A saved table has many rows for each run, but they are short.
            size += piece.rows.len() * if self.by_run.len() > 1 { 1 + piece.mdp.pair_count() / 16 } else { 1 };
            chunks.last_mut().expect("there is one now").push(piece);
        }
        parallel::try_map(chunks, |pieces| self.batch(&pieces)).map_err(wrong_type)
    }

    fn batch(&self, pieces: &[Rows]) -> io::Result<Batch> {
        let group = |piece: &Rows| {
            let is_given = Axis::Policy.applies(&piece.settings);
            let stats = piece.rows.iter().map(|row| RunStats::of(row, is_given, self.extra_cells(row).collect()));
            (self.group_cells(&piece.settings), stats.collect())
        };
        let groups: Vec<_> = pieces.iter().map(group).collect();
        let parts = match self.storage {
            None => Vec::new(),
            Some(Storage::Csv) => self.parts(pieces, &groups, write_values_as_text)?,
            Some(Storage::Columns) => self.parts(pieces, &groups, write_values_as_columns)?,
        };
        let trained = pieces.iter().flat_map(|piece| &piece.rows).filter(|row| !row.solution.weights.is_empty());
        let weights = trained.map(|row| (row.run, safetensors(&row.solution.weights))).collect();
        Ok(Batch { first_run: pieces[0].rows[0].run, groups, parts, weights })
    }

    fn parts<S: Sink>(
        &self,
        pieces: &[Rows],
        groups: &[(Text, Vec<RunStats>)],
        write_values: fn(&mut S, &Rows),
    ) -> io::Result<Vec<(Table, Part)>> {
        let part = |(table, schema): &(Table, Schema)| {
            let mut sink = S::new(schema);
            for (piece, (group, _)) in pieces.iter().zip(groups) {
                match table {
                    Table::Runs => self.write_runs(&mut sink, group, piece),
                    Table::Values => write_values(&mut sink, piece),
                    Table::Policy => finished(piece).for_each(|(run, greedy)| {
                        write_policy(&mut sink, &piece.mdp, run, greedy, self.policy_columns)
                    }),
                    _ => write_curves(&mut sink, piece),
                }
            }
            Ok((*table, sink.finish()?))
        };
        self.by_run.iter().map(part).collect()
    }

    fn write_runs(&self, sink: &mut impl Sink, group: &Text, piece: &Rows) {
        sink.reserve(piece.rows.len(), group.0.len() + 128);
        for row in &piece.rows {
            sink.whole(row.run).shared_cells(group);
            if self.has_seed {
                sink.whole(row.seed);
            }
            self.results.iter().for_each(|&(_, field)| _ = write_field(sink, field, row, &piece.mdp));
            self.extra_cells(row).for_each(|cell| _ = sink.real(cell));
            sink.end_line();
        }
    }

    /// The cells of its `extras`.
    fn extra_cells(&self, row: &Row) -> impl Iterator<Item = Option<f64>> {
        let (costs, readings) = (self.costs, self.extras.len() - 2 * self.costs);
        (0..self.extras.len()).map(move |index| match index.checked_sub(readings) {
            None => row.readings.as_ref()?.numbers[index],
            Some(cost) if cost < costs => row.solution.limits.get(cost)?.price,
            Some(cost) => row.solution.limits.get(cost - costs)?.least,
        })
    }
}

/// The error for a cell that does not fit its column, which can only have come from a folder that was edited.
pub(super) fn wrong_type(cause: io::Error) -> Error {
    Error::Input(format!("a table cannot be made, since {cause}"))
}

#[inline(always)]
fn write_field<'a, S: Sink>(sink: &'a mut S, field: Field, row: &Row, mdp: &Mdp) -> &'a mut S {
    match field {
        Field::Real(of) => sink.real(of(row)),
        Field::Declared(Number::Whole(of)) => sink.whole(of(&row.solution)),
        Field::Declared(Number::Real(of)) => sink.real(of(&row.solution)),
        Field::Flag(of) => sink.flag(of(row)),
        Field::Status => sink.name(row.solution.status.into()),
        Field::StartAction => match mdp.start().zip(row.solution.greedy.as_ref().and_then(|own| own.action_start)) {
            Some((state, action)) => write_action(sink, mdp, state, action),
            None => sink.whole(None),
        },
        Field::Measure(index) => sink.whole(row.measures[index].map(u64::from)),
        Field::OptimalMeasure(index) => sink.whole(row.optimal_measures[index].map(u64::from)),
    }
}

/// Writes the model's name for `state`, or else its number.
#[inline(always)]
fn write_state<'a, S: Sink>(sink: &'a mut S, mdp: &Mdp, state: usize) -> &'a mut S {
    match mdp.state_name(state) {
        Some(name) => sink.name(&name),
        None => sink.whole(state as u64),
    }
}

/// Does the same for an action. The cell is empty where the action is picked at random.
#[inline(always)]
fn write_action<'a, S: Sink>(sink: &'a mut S, mdp: &Mdp, state: usize, action: u32) -> &'a mut S {
    if mdp.is_mixed {
        return sink.whole(None);
    }
    match mdp.action_name(state, action) {
        Some(name) => sink.name(&name),
        None => sink.whole(u64::from(action)),
    }
}

/// The runs that ended with values and a policy.
fn finished(piece: &Rows) -> impl Iterator<Item = (u64, &Greedy)> {
    piece.rows.iter().filter_map(|row| Some((row.run, row.solution.greedy.as_ref()?)))
}

/// Each state and action of a model, in the order of its Q.
fn pairs(mdp: &Mdp) -> impl Iterator<Item = (usize, u32)> {
    mdp.acting_states().flat_map(|state| (0..mdp.pairs(state).len() as u32).map(move |action| (state, action)))
}

/// `values` is usually by far the largest table, so each form of it has a writer of its own, which makes the cells of
/// the states and actions once for all the runs of a piece. A Q that is not finite has no row.
fn write_values_as_text(text: &mut Text, piece: &Rows) {
    let (mdp, mut labels, mut ends) = (&*piece.mdp, Text::default(), vec![0]);
    for (state, action) in pairs(mdp) {
        ends.push(write_action(write_state(&mut labels, mdp, state), mdp, state, action).0.len());
    }
    text.0.reserve(piece.rows.len() * (labels.0.len() + 16 * ends.len()));
    for (run, greedy) in finished(piece) {
        let run = format!("{run},");
        for (ends, &q) in ends.windows(2).zip(&greedy.values).filter(|(_, q)| q.is_finite()) {
            text.0.push_str(&run);
            text.0.push_str(&labels.0[ends[0]..ends[1]]);
            text.real(q).end_line();
        }
    }
}

fn write_values_as_columns(sink: &mut FrameBuilder, piece: &Rows) {
    let (mdp, runs) = (&*piece.mdp, finished(piece).collect::<Vec<_>>());
    let is_full = |q: &[f64]| q.len() == mdp.pair_count() && q.iter().fold(true, |all, q| all & q.is_finite());
    if runs.is_empty() || !runs.iter().all(|(_, greedy)| is_full(&greedy.values)) {
        for (run, greedy) in runs {
            for ((state, action), &q) in pairs(mdp).zip(&greedy.values).filter(|(_, q)| q.is_finite()) {
                write_action(write_state(sink.whole(run), mdp, state), mdp, state, action).real(q).end_line();
            }
        }
        return;
    }
    let mut labels = FrameBuilder::new(&Table::Values.schema(["state", "action"]));
    labels.reserve(mdp.pair_count(), 0);
    for (state, action) in pairs(mdp) {
        write_action(write_state(&mut labels, mdp, state), mdp, state, action).end_line();
    }
    let rows = runs.len() * mdp.pair_count();
    let (mut numbers, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    for (run, greedy) in &runs {
        numbers.extend(std::iter::repeat_n(run.cast_signed(), mdp.pair_count()));
        // Adding 0 turns −0 into 0, as in CSV.
        values.extend(greedy.values.iter().map(|q| q + 0.0));
    }
    let labels = labels.into_frame().expect("any name fits").columns;
    let mut columns = vec![("run".into(), Column::Integer(numbers.into()))];
    columns.extend(labels.into_iter().map(|(name, column)| (name, column.repeated(runs.len()))));
    columns.push(("q".into(), Column::Real(values)));
    sink.append(Frame { columns, rows });
}

/// The table has these `columns`. A cell is empty where the policy does not depend on what it holds.
pub(crate) fn write_policy(sink: &mut impl Sink, mdp: &Mdp, run: u64, greedy: &Greedy, columns: PolicyColumns) {
    if mdp.is_mixed {
        return;
    }
    sink.reserve(mdp.states() * greedy.policy.steps.max(1) as usize, 12);
    greedy.policy.for_each_row(|PolicyRow { state, action, step, probability, remaining: [from, to], target }| {
        write_action(write_state(sink.whole(run), mdp, state as usize), mdp, state as usize, action);
        if columns.steps {
            sink.whole(step.map(u64::from));
        }
        if columns.probabilities {
            sink.real(probability);
        }
        if columns.targets {
            sink.real(target).real(from).real(to);
        }
        sink.end_line();
    });
}

fn write_curves(sink: &mut impl Sink, piece: &Rows) {
    for row in &piece.rows {
        for (index, point) in (0u64..).zip(&row.solution.curve) {
            sink.whole(row.run).whole(index).real(point.v_start).real(point.episode_return);
            sink.whole(point.steps).real(point.max_utility).end_line();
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
