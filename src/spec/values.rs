//! The values of an axis: lists of names, numbers, sizes and ranges.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::range::{Decimal, Range};
use super::{Inputs, LimitAxes, Limits, Source};
use crate::algo::Algo;
use crate::criterion::Criterion;
use crate::engine::Targets;
use crate::model::{Content, Env, MAX_STATES, Size, StateFile};
use crate::nn::{Hidden, NetKind};
use crate::num::Precision;
use crate::table::push_number;

/// A list is held in memory to drop its repeats. A single range can be any length, since it is not.
const MAX_LISTED: u64 = 1_000_000;
const EMPTY: &str = "the list is empty; give at least one value";

/// A state or a model of an MDP file.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// What the file calls it.
    pub text: Arc<str>,
    /// Its place in the file's order, once a plan has looked it up.
    pub(crate) index: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// Of an axis that has no default, and was not given.
    Unset,
    Env(Env),
    File(Arc<StateFile>),
    Label(Label),
    Real(f64),
    Whole(u64),
    Size(Size),
    Widths(Hidden),
    Name(&'static str),
    Limits(Limits),
}

impl Value {
    pub fn push_to(&self, text: &mut String) {
        match *self {
            Self::Unset => {}
            Self::File(ref file) => text.push_str(&file.name),
            Self::Env(ref env) => text.push_str(env.name()),
            Self::Label(ref label) => text.push_str(&label.text),
            Self::Real(x) => push_number(text, x),
            Self::Whole(n) => text.push_str(itoa::Buffer::new().format(n)),
            Self::Size(size) => text.push_str(&size.to_string()),
            Self::Widths(hidden) => text.push_str(&hidden.to_string()),
            Self::Name(name) => text.push_str(name),
            Self::Limits(ref limits) => {
                text.push_str(
                    &limits.iter().map(|(cost, limit)| format!("{cost}={limit}")).collect::<Vec<_>>().join(","),
                );
            }
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        self.push_to(&mut text);
        f.write_str(&text)
    }
}

/// The type of a field of `Settings`. Its axis's [`Domain`] admits only values that convert.
pub(super) trait Field {
    fn from_value(value: Value) -> Self;
    fn to_value(self) -> Value;
}

macro_rules! fields {
    ($($variant:ident($x:ident) => $converted:expr, for $($type:ty),+;)*) => {
        $($(impl Field for $type {
            fn from_value(value: Value) -> Self {
                let converted = if let Value::$variant($x) = value { $converted } else { None };
                converted.expect("an axis's domain matches its type")
            }
            fn to_value(self) -> Value {
                Value::$variant(self.into())
            }
        })+)*
    };
}

fields! {
    Env(env) => Some(env), for Env;
    Label(label) => Some(label), for Label;
    Limits(limits) => Some(limits), for Limits;
    Real(x) => Some(x), for f64;
    Whole(n) => Some(n), for u64;
    Whole(n) => n.try_into().ok(), for u32;
    Size(size) => Some(size), for Size;
    Widths(hidden) => Some(hidden), for Hidden;
    Name(name) => name.parse().ok(), for Algo, Criterion, NetKind, Targets, Precision;
}

impl<T: Field> Field for Option<T> {
    fn from_value(value: Value) -> Self {
        (value != Value::Unset).then(|| T::from_value(value))
    }
    fn to_value(self) -> Value {
        self.map_or(Value::Unset, T::to_value)
    }
}

/// A type in which a program gives the values of an axis.
pub(crate) trait AxisValue: fmt::Display + Sized {
    /// Names, sizes and whole numbers are checked as their flag's text would be.
    fn checked(self, domain: Domain, inputs: &Inputs) -> Result<Vec<Value>, String> {
        domain.parse_all(&self.to_string(), inputs)
    }
}

impl AxisValue for f64 {
    fn checked(self, domain: Domain, inputs: &Inputs) -> Result<Vec<Value>, String> {
        match domain {
            Domain::Real(holds, _) if holds(self) => Ok(vec![Value::Real(self + 0.0)]),
            _ => domain.parse_all(&self.to_string(), inputs),
        }
    }
}

impl AxisValue for Env {
    fn checked(self, _: Domain, _: &Inputs) -> Result<Vec<Value>, String> {
        Ok(vec![Value::Env(self)])
    }
}

macro_rules! checked_as_text {
    ($($type:ty),*) => { $(impl AxisValue for $type {})* };
}

checked_as_text!(u32, u64, &str, Size, Hidden, Algo, Criterion, NetKind, Targets, Precision);

/// What an axis takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Domain {
    /// An interval, and how to describe it.
    Real(fn(f64) -> bool, &'static str),
    /// Whole numbers between these, both included.
    Whole(u64, u64),
    /// A built-in environment's name, or the path of a file.
    Env,
    Label,
    Source(Content),
    Size,
    Widths,
    Limits,
    Names(&'static [&'static str]),
}

impl Domain {
    pub const ANY: Self = Self::Real(f64::is_finite, "a finite number");

    pub(super) fn takes_reals(self) -> bool {
        matches!(self, Self::Real(..) | Self::Source(Content::Values))
    }

    pub(super) fn parse(self, text: &str) -> Result<Value, String> {
        self.parse_with(text, &Inputs::default())
    }

    /// The values that one item of a list stands for. Only `FILE#all` can be more than one.
    fn parse_all(self, text: &str, inputs: &Inputs) -> Result<Vec<Value>, String> {
        match self {
            Self::Source(content) => Source::parse(text, content, inputs),
            _ => self.parse_with(text, inputs).map(|value| vec![value]),
        }
    }

    pub(super) fn parse_with(self, text: &str, inputs: &Inputs) -> Result<Value, String> {
        let whole = |text: &str| Decimal::parse(text.trim()).and_then(Decimal::whole);
        let (value, wanted) = match self {
            Self::Real(holds, wanted) => {
                let number = text.parse::<f64>().ok();
                if number == Some(0.0) && Decimal::parse(text).is_some_and(|exact| !exact.is_zero()) {
                    return Err(format!("{text} is too close to 0 for an f64 to hold"));
                }
                match number.filter(|&x| holds(x)) {
                    Some(x) => return Ok(Value::Real(x + 0.0)),
                    None => (None, wanted.into()),
                }
            }
            Self::Whole(low, high) => match whole(text).filter(|n| (low..=high).contains(n)) {
                Some(n) => return Ok(Value::Whole(n)),
                None if whole(text) > Some(high) => return Err(format!("{text} is past the limit of {high}")),
                None => (None, format!("a whole number, {low} or more")),
            },
            Self::Names(names) => {
                let name = names.iter().find(|name| name.eq_ignore_ascii_case(text));
                (name.copied().map(Value::Name), format!("one of {}", names.join(", ")))
            }
            Self::Env => {
                let built_in = Env::BUILT_IN.into_iter().find(|env| env.name().eq_ignore_ascii_case(text));
                if built_in.is_none() && (text.contains(['.', '/', '\\']) || inputs.has(text)) {
                    return Ok(Value::Env(Env::Model(inputs.model(text)?)));
                }
                (
                    built_in.map(Value::Env),
                    format!("{} or a CSV file", Env::BUILT_IN.each_ref().map(Env::name).join(", ")),
                )
            }
            Self::Label => (
                (!text.is_empty()).then(|| Value::Label(Label { text: text.into(), index: 0 })),
                "a number or a name".into(),
            ),
            Self::Source(content) => return Ok(Source::parse(text, content, inputs)?.remove(0)),
            Self::Limits => return Ok(Value::Limits(LimitAxes::parse(text)?.get(0))),
            Self::Widths => {
                let widths: Option<Vec<_>> =
                    text.split(['x', 'X', '×']).map(|width| whole(width).filter(|&n| n > 0)).collect();
                let (deepest, widest) = (Hidden::MOST_LAYERS, Hidden::WIDEST);
                if widths.as_ref().is_some_and(|widths| widths.len() > deepest || widths.iter().any(|&n| n > widest)) {
                    return Err(format!("{text} is past the limit of {deepest} layers of {widest} units"));
                }
                (
                    widths.map(|widths| Value::Widths(Hidden::new(&widths))),
                    "widths of 1 or more, like 64 or 24x12".into(),
                )
            }
            Self::Size => {
                let (rows, columns) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
                let sides = whole(rows).zip(whole(columns)).filter(|&(rows, columns)| rows >= 2 && columns >= 2);
                if sides.is_some_and(|(rows, columns)| rows.saturating_mul(columns) > MAX_STATES) {
                    return Err(format!("a grid of {text} is past the limit of {MAX_STATES} states (10 million)"));
                }
                let size = sides.map(|(rows, columns)| Size { rows: rows as u32, columns: columns as u32 });
                (size.map(Value::Size), "a grid of at least 2x2, written like 10 or 6x14".into())
            }
        };
        value.ok_or_else(|| format!("'{text}' is not valid; use {wanted}"))
    }
}

/// The distinct values of an axis, in the order given.
#[derive(Clone, Debug)]
pub(crate) enum Values {
    Listed(Arc<[Value]>),
    Range(Range, Domain),
    Limits(LimitAxes),
}

impl Values {
    pub fn parse(text: &str, domain: Domain, inputs: &Inputs) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err(EMPTY.into());
        } else if let Domain::Limits = domain {
            return LimitAxes::parse(text).map(Self::Limits);
        }
        let item = |text: &str| -> Result<Self, String> {
            let is_name = match domain {
                Domain::Label | Domain::Source(Content::Start) => Range::parse(text, true).is_err(),
                Domain::Source(Content::Values) => text.contains(['/', '\\']),
                _ => matches!(domain, Domain::Names(_) | Domain::Env | Domain::Source(_)),
            };
            if !text.contains(':') || is_name {
                return Ok(Self::Listed(domain.parse_all(text, inputs)?.into()));
            }
            let explain = |cause| format!("in the range {text}, {cause}");
            let range = Range::parse(text, !domain.takes_reals()).map_err(explain)?;
            // Domains are intervals, so the ends vouch for the rest.
            for index in [0, range.len() - 1] {
                domain.parse(&range.text(index)).map_err(explain)?;
            }
            Ok(Self::Range(range, domain))
        };
        let mut items = text.split(',').map(|text| item(text.trim())).collect::<Result<Vec<_>, _>>()?;
        let total = items.iter().fold(0u64, |total, item| total.saturating_add(item.len()));
        match &items[..] {
            [Self::Range(range, _)]
                if total > 1000 && !matches!(domain, Domain::Label | Domain::Source(_)) && range.never_repeats() =>
            {
                Ok(items.remove(0))
            }
            [_] if total == 1 => Ok(Self::Listed([items[0].get(0)].into())),
            _ if total > MAX_LISTED => Err(format!(
                "{total} values are past the limit of {MAX_LISTED} for a list; only a single from:to:step can be longer"
            )),
            _ => Self::listed(items.iter().flat_map(Self::iter).collect()),
        }
    }

    /// Drops the repeats.
    pub fn listed(values: Vec<Value>) -> Result<Self, String> {
        if values.is_empty() {
            return Err(EMPTY.into());
        }
        let (mut numbers, mut others) = (FxHashSet::default(), FxHashSet::default());
        let is_new = |value: &Value| match value {
            Value::Real(x) => numbers.insert(x.to_bits()),
            other => others.insert(other.to_string()),
        };
        Ok(Self::Listed(values.into_iter().filter(is_new).collect()))
    }

    pub fn unset() -> Self {
        Self::Listed([Value::Unset].into())
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Listed(values) => values.len() as u64,
            Self::Range(range, _) => range.len(),
            Self::Limits(axes) => axes.len(),
        }
    }

    pub fn get(&self, index: u64) -> Value {
        match self {
            Self::Listed(values) => values[index as usize].clone(),
            Self::Limits(axes) => Value::Limits(axes.get(index)),
            Self::Range(range, domain) => match (domain, range.whole(index)) {
                (Domain::Whole(..), Some(n)) => Value::Whole(n),
                _ => domain.parse(&range.text(index)).expect("the range's ends were checked"),
            },
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Values among which are the smallest and the largest.
    pub fn extremes(&self) -> Vec<Value> {
        match self {
            Self::Listed(values) => values.to_vec(),
            Self::Range(..) | Self::Limits(_) => vec![self.get(0), self.get(self.len() - 1)],
        }
    }

    /// As the manifest records it, and a sweep file could give it: an array, or the text of a long range.
    pub fn to_json(&self) -> serde_json::Value {
        let json = |value| match value {
            Value::Real(x) => x.into(),
            Value::Whole(n) => n.into(),
            other => serde_json::Value::String(other.to_string()),
        };
        match self {
            Self::Listed(values) => values.iter().cloned().map(json).collect(),
            Self::Range(range, _) => range.to_string().into(),
            Self::Limits(axes) => axes.texts().collect(),
        }
    }
}
