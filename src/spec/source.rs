//! Axes that take a word, a number or a file: `--start`, `--q-init`, `--policy` and `--features`.

use std::path::Path;
use std::sync::Arc;

use super::Inputs;
use super::values::{Domain, Field, Label, Value};
use crate::model::{Content, StateFile};

/// The most that `poly:` and `rbf:` take, which gives about a thousand features.
const HIGHEST_DEGREE: u64 = 40;
const MOST_GAUSSIANS: u64 = 32;

/// Where something that a run needs for each state comes from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Source {
    /// The same number everywhere.
    Number(f64),
    /// A word such as `uniform`, or a state's name.
    Word(Arc<str>),
    /// A table.
    File(Arc<StateFile>),
}

impl Source {
    pub(crate) fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if **own == *word)
    }

    pub(crate) fn file(&self) -> Option<&Arc<StateFile>> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// `poly:3` as `("poly", 3)`.
    pub(crate) fn family(&self) -> Option<(&str, u32)> {
        let Self::Word(word) = self else { return None };
        word.split_once(':').and_then(|(family, size)| Some((family, size.parse().ok()?)))
    }

    pub(crate) fn of(value: Value) -> Self {
        Self::from_value(value)
    }

    /// The value that `text` names, or for `FILE#all` the value of each run in that file.
    pub(super) fn parse(text: &str, content: Content, inputs: &Inputs) -> Result<Vec<Value>, String> {
        let word = |text: &str| Ok(vec![Value::Label(Label { text: text.into(), index: 0 })]);
        let (words, wanted): (&[&str], _) = match content {
            Content::Start => (&[], "a state, uniform, or a CSV file of state, probability"),
            Content::Values => (&["optimistic"], "a number, optimistic, or a saved table like results/values.csv#0"),
            Content::Policy => {
                (&["optimal", "uniform"], "optimal, uniform, or a saved table like results/policy.csv#0")
            }
            Content::Features => {
                (&["one-hot"], "one-hot, poly:DEGREE, rbf:COUNT, or a CSV file with a row for each state")
            }
        };
        let (lower, path) = (text.to_lowercase(), StateFile::path(text));
        let is_table = Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        let sized =
            |family: &str, size: &str, low, high| word(&format!("{family}:{}", Domain::Whole(low, high).parse(size)?));
        match (content, lower.split_once(':')) {
            _ if words.contains(&&*lower) => word(&lower),
            (Content::Values, _) if text.parse::<f64>().is_ok() => Domain::ANY.parse(text).map(|number| vec![number]),
            (Content::Features, Some(("poly", degree))) => sized("poly", degree, 0, HIGHEST_DEGREE),
            (Content::Features, Some(("rbf", count))) => sized("rbf", count, 1, MOST_GAUSSIANS),
            // A state can be called anything, so only what is plainly a file is taken for one.
            (Content::Start, _) if !(text.is_empty() || is_table || text.contains(['.', '/']) && inputs.has(path)) => {
                word(text)
            }
            _ if is_table || inputs.has(path) => {
                let files = StateFile::read(text, &inputs.csv(path)?, content)?;
                Ok(files.into_iter().map(|file| Value::File(file.into())).collect())
            }
            _ => Err(format!("'{text}' is not valid; use {wanted}")),
        }
    }
}

impl Field for Source {
    fn from_value(value: Value) -> Self {
        match value {
            Value::File(file) => Self::File(file),
            Value::Label(label) => Self::Word(label.text),
            number => Self::Number(Field::from_value(number)),
        }
    }

    fn to_value(self) -> Value {
        match self {
            Self::Number(x) => Value::Real(x),
            Self::Word(text) => Value::Label(Label { text, index: 0 }),
            Self::File(file) => Value::File(file),
        }
    }
}
