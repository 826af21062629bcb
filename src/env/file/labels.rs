//! The user's own numbers or names for states, actions and models.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Number(i64),
    Name(Box<str>),
}

/// `3`, and also `3.0` or `3.000e+00`, as programs that hold only floats write it.
fn whole(text: &str) -> Option<i64> {
    let as_float = || text.parse::<f64>().ok().filter(|x| x.fract() == 0.0 && x.abs() < 9e15).map(|x| x as i64);
    text.parse().ok().or_else(as_float)
}

/// An accent may be typed as part of its letter or after it, and looks the same either way.
fn composed(name: &str) -> Cow<'_, str> {
    if name.is_ascii() { name.into() } else { name.nfc().collect::<String>().into() }
}

/// Each index's label.
#[derive(Debug)]
pub(crate) struct Labels(Vec<Label>);

impl Labels {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn text(&self, index: u32) -> Cow<'_, str> {
        match &self.0[index as usize] {
            Label::Number(number) => number.to_string().into(),
            Label::Name(name) => Cow::Borrowed(name),
        }
    }

    pub fn find(&self, text: &str) -> Option<u32> {
        let wanted = whole(text).map_or_else(|| Label::Name(composed(text).into()), Label::Number);
        self.0.iter().position(|label| *label == wanted).map(|index| index as u32)
    }
}

/// Numbers labels as they first appear.
#[derive(Default)]
pub(super) struct Interner {
    labels: Vec<Label>,
    numbers: FxHashMap<i64, u32>,
    names: FxHashMap<Box<str>, u32>,
}

impl Interner {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn index(&mut self, text: &str, decimal_comma: bool) -> Result<u32, String> {
        let mut number = whole(text);
        if decimal_comma && let Some((_, fraction)) = text.split_once(['.', ',']) {
            if fraction.len() == 3 && text.replace(['.', ','], "").parse::<i64>().is_ok() {
                return Err(format!("'{text}' may have decimals or group thousands; write it as a plain whole number"));
            }
            number = whole(&text.replace(',', "."));
        }
        let mut add = |label| {
            self.labels.push(label);
            self.labels.len() as u32 - 1
        };
        if let Some(number) = number {
            return Ok(*self.numbers.entry(number).or_insert_with(|| add(Label::Number(number))));
        }
        let name = &*composed(text);
        Ok(match self.names.get(name) {
            Some(&index) => index,
            None => *self.names.entry(name.into()).or_insert(add(Label::Name(name.into()))),
        })
    }

    /// The labels in their final order, which is by number if all are numbers, and each index's place in it.
    pub fn finish(self) -> (Labels, Vec<u32>) {
        let mut ordered: Vec<_> = self.labels.into_iter().zip(0..).collect();
        if self.names.is_empty() {
            ordered.sort_unstable();
        }
        let mut places = vec![0; ordered.len()];
        ordered.iter().zip(0..).for_each(|(&(_, index), place): (&(_, usize), _)| places[index] = place);
        (Labels(ordered.into_iter().map(|(label, _)| label).collect()), places)
    }
}
