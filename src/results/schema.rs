//! The tables of results, and the name and the type of each of their columns.

use std::sync::LazyLock;

use strum::VariantArray;

use super::{Row, Summary};
use crate::algo::Algo;
use crate::engine::Number;
use crate::evaluate::Gauge;
use crate::model::{Content, MEASURES, PolicyRow};
use crate::spec::{Axis, Domain, Format};
use crate::table::{Kind, Schema};

/// A table of results.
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
    /// The distribution of the return of each policy of a frontier.
    Returns,
}

/// How a cell of `runs` is had from a [`Row`]. The variant also gives the type of the column.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Real(fn(&Row) -> Option<f64>),
    /// A column that an algorithm declares.
    Declared(Number),
    Flag(fn(&Row) -> Option<bool>),
    Status,
    /// The greedy action in the start state, as the model names it.
    StartAction,
    /// One of [`MEASURES`], by its index, of the run's policy or of the optimal policy.
    Measure(usize),
    OptimalMeasure(usize),
}

impl Field {
    fn kind(self) -> Kind {
        match self {
            Self::Real(_) | Self::Declared(Number::Real(_)) => Kind::Real,
            Self::Declared(Number::Whole(_)) | Self::Measure(_) | Self::OptimalMeasure(_) => Kind::Integer,
            Self::Flag(_) => Kind::Flag,
            Self::Status => Kind::Text,
            Self::StartAction => Kind::IntegerOrText,
        }
    }
}

/// The columns of `runs` that follow the axes. A sweep has the last one only if a regret can be infinite in it.
pub(super) static RESULTS: LazyLock<Vec<(String, Field)>> = LazyLock::new(|| {
    let column = |name: &str, field| (name.to_owned(), field);
    let mut columns = vec![
        column("status", Field::Status),
        column("proper", Field::Flag(|row| row.proper)),
        column("v_start", Field::Real(|row| Some(row.solution.greedy.as_ref()?.v_start))),
        column("action_start", Field::StartAction),
    ];
    columns.extend((0..).zip(MEASURES).map(|(index, measure)| column(measure.name, Field::Measure(index))));
    columns.extend([
        column("v_optimal", Field::Real(|row| row.v_optimal)),
        column("v_policy", Field::Real(|row| row.v_policy)),
        column("regret", Field::Real(Row::regret)),
    ]);
    for own in Algo::VARIANTS.iter().flat_map(|algo| algo.declared().columns) {
        if columns.iter().all(|(name, _)| name != own.name) {
            columns.push(column(own.name, Field::Declared(own.cell)));
        }
    }
    columns.extend((0..).zip(MEASURES).map(|(index, own)| (own.optimal_column(), Field::OptimalMeasure(index))));
    columns.push(column("regret_infinite", Field::Flag(|row| row.regret()?.is_infinite().then_some(true))));
    columns
});

/// The columns of a limit's shadow price and of its cost's least total are called these, and then the cost's name.
pub(super) const PRICE_PREFIX: &str = "price_";
pub(super) const LEAST_PREFIX: &str = "least_";

/// Whether a column of `runs` that follows the axes is one that `--limit` or `--measure` adds.
pub(crate) fn is_extra(name: &str) -> bool {
    name.starts_with(PRICE_PREFIX) || name.starts_with(LEAST_PREFIX) || Gauge::has_column(name)
}

impl Table {
    /// The tables in which a sweep writes rows for each run.
    pub(super) const BY_RUN: [Self; 4] = [Self::Runs, Self::Values, Self::Policy, Self::Curves];

    pub(crate) fn file_name(self, format: Format) -> String {
        format!("{}.{}", <&str>::from(self), <&str>::from(format))
    }

    /// The columns that it can have after `run` and the axes, in order, but for those whose names the user chooses.
    pub(super) fn own_columns(self) -> Schema {
        use Kind::{Integer, IntegerOrText as Label, Real};

        let listed = |columns: &[(&str, Kind)]| columns.iter().map(|&(name, kind)| (name.to_owned(), kind)).collect();
        match self {
            Self::Runs => RESULTS.iter().map(|(name, field)| (name.clone(), field.kind())).collect(),
            Self::Summary => Summary::columns(true, &[]),
            Self::Values => listed(&[("state", Label), ("action", Label), ("q", Real)]),
            Self::Policy => {
                let optional = PolicyRow::OPTIONAL.map(|name| (name, if name == "step" { Integer } else { Real }));
                listed(&[&[("state", Label), ("action", Label)], &optional[..]].concat())
            }
            Self::Curves => listed(&[
                ("index", Integer),
                ("v_start", Real),
                ("return", Real),
                ("steps", Integer),
                ("max_utility", Real),
            ]),
            Self::Frontier => {
                let interval = [("lambda_from", Real), ("lambda_to", Real)];
                let returns = [("mean", Real), ("sd", Real), ("cvar", Real)];
                listed(&[&interval[..], &MEASURES.map(|measure| (measure.name, Integer)), &returns].concat())
            }
            Self::Returns => listed(&[("return", Real), ("probability", Real)]),
        }
    }

    /// The type of its column `name`.
    pub(crate) fn kind(self, name: &str) -> Kind {
        match Axis::ALL.iter().find(|axis| axis.column() == name).map(|axis| axis.domain()) {
            Some(Domain::Real(..)) => Kind::Real,
            Some(Domain::Whole(..)) => Kind::Integer,
            Some(Domain::Source(Content::Values)) => Kind::RealOrText,
            Some(Domain::Label | Domain::Source(Content::Start)) => Kind::IntegerOrText,
            Some(_) => Kind::Text,
            None if name == "run" => Kind::Integer,
            None => self.own_columns().iter().find(|(own, _)| own == name).map_or(Kind::Real, |&(_, kind)| kind),
        }
    }

    /// The schema of a table of this sort that has these columns.
    pub(super) fn schema<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Schema {
        names.into_iter().map(|name| (name.to_owned(), self.kind(name))).collect()
    }
}
