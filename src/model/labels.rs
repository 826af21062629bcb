//! The user's own numbers or names for states, actions and models.

use std::borrow::Cow;
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use crate::table::is_zero_padded;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Label {
    Number(i64),
    Name(Box<str>),
}

impl Label {
    fn of(text: &str) -> Self {
        number(text).map_or_else(|| Self::Name(composed(text).into()), Self::Number)
    }

    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Number(number) => number.to_string().into(),
            Self::Name(name) => Cow::Borrowed(name),
        }
    }

    /// What a spreadsheet would take it for.
    fn as_number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) => whole(name),
        }
    }
}

/// `3`, and also `3.0` or `3.000e+00`, as programs that hold only floats write it.
#[inline]
pub(crate) fn whole(text: &str) -> Option<i64> {
    let as_float = || text.parse::<f64>().ok().filter(|x| x.fract() == 0.0 && x.abs() < 9e15).map(|x| x as i64);
    text.parse().ok().or_else(as_float)
}

/// The number that a label stands for. Codes such as `007` and `1e3` are names, since no program writes a number so.
#[inline]
fn number(text: &str) -> Option<i64> {
    if is_zero_padded(text) {
        return None;
    }
    // Programs write a float with a point or a signed exponent, as in `3.0` and `1e+05`.
    text.parse().ok().or_else(|| text.contains(['.', '+']).then(|| whole(text))?)
}

/// An accent may be typed as part of its letter or after it, and looks the same either way.
fn composed(name: &str) -> Cow<'_, str> {
    if name.is_ascii() { name.into() } else { name.nfc().collect::<String>().into() }
}

/// The label of each index.
#[derive(Debug)]
pub(crate) enum Labels {
    /// So many, each of which is its own index.
    Counting(usize),
    /// Numbers in rising order.
    Sorted(Vec<Label>),
    /// Any labels, and their indices once one has been looked up.
    Listed(Vec<Label>, OnceLock<FxHashMap<Label, u32>>),
}

impl Labels {
    /// From `count` distinct `names` of this `kind` of thing.
    pub fn named(names: &[impl AsRef<str>], count: usize, kind: &str) -> Result<Self, String> {
        let (labels, mut seen): (Vec<_>, _) =
            (names.iter().map(|name| Label::of(name.as_ref())).collect(), FxHashSet::default());
        if labels.len() != count {
            return Err(format!("there are {} names for {count} {kind}s; give one for each", labels.len()));
        } else if names.iter().any(|name| name.as_ref().trim().is_empty()) {
            return Err(format!("the name of a {kind} is empty"));
        } else if let Some(repeated) = labels.iter().find(|&label| !seen.insert(label)) {
            return Err(format!("two {kind}s are called '{}'; give each its own name", repeated.text()));
        }
        Ok(Self::Listed(labels, OnceLock::new()))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Counting(count) => *count,
            Self::Sorted(labels) | Self::Listed(labels, _) => labels.len(),
        }
    }

    /// The label of `index`, unless each index is its own label.
    pub fn name(&self, index: u32) -> Option<Cow<'_, str>> {
        match self {
            Self::Counting(_) => None,
            Self::Sorted(labels) | Self::Listed(labels, _) => Some(labels[index as usize].text()),
        }
    }

    pub fn text(&self, index: u32) -> Cow<'_, str> {
        self.name(index).unwrap_or_else(|| index.to_string().into())
    }

    /// All the labels, unless each index is its own.
    pub fn texts(&self) -> Option<Vec<String>> {
        (0..self.len() as u32).map(|index| self.name(index).map(String::from)).collect()
    }

    pub fn find(&self, text: &str) -> Option<u32> {
        match self {
            Self::Counting(count) => number(text)?.try_into().ok().filter(|&index| (index as usize) < *count),
            Self::Sorted(labels) => labels.binary_search(&Label::of(text)).ok().map(|index| index as u32),
            Self::Listed(labels, indices) => {
                indices.get_or_init(|| labels.iter().cloned().zip(0..).collect()).get(&Label::of(text)).copied()
            }
        }
    }
}

const SPREADSHEET_ERRORS: [&str; 6] = ["#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!"];
/// From this on, a note is the index of a label.
const LISTED: i64 = 1 << 31;

/// Numbers labels as they first appear.
#[derive(Default)]
pub(super) struct Interner {
    labels: Vec<Label>,
    numbers: FxHashMap<i64, u32>,
    /// The same for the smallest numbers, which are the usual ones, with `u32::MAX` for those not met.
    by_number: Vec<u32>,
    names: FxHashMap<Box<str>, u32>,
}

impl Interner {
    /// One that finds the numbers below `count` without hashing.
    pub fn expecting(count: usize) -> Self {
        Self { by_number: vec![u32::MAX; count], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// What a part of a file notes for the label `text`, until it is [taken in](Self::take_in). The usual numbers stand
    /// for themselves, since most of them would be new to every part.
    #[inline]
    pub fn note(&mut self, text: &str) -> u32 {
        match number(text) {
            Some(number @ 0..LISTED) => number as u32,
            Some(number) => LISTED as u32 + self.number(number),
            None => LISTED as u32 + self.name(&composed(text)),
        }
    }

    #[inline]
    fn number(&mut self, number: i64) -> u32 {
        let listed = usize::try_from(number).ok().and_then(|number| self.by_number.get_mut(number));
        let index = listed.unwrap_or_else(|| self.numbers.entry(number).or_insert(u32::MAX));
        if *index == u32::MAX {
            *index = self.labels.len() as u32;
            self.labels.push(Label::Number(number));
        }
        *index
    }

    fn name(&mut self, name: &str) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            self.labels.push(Label::Name(name.into()));
            *self.names.entry(name.into()).or_insert(self.labels.len() as u32 - 1)
        })
    }

    /// Turns each note of a `later` part, as they come in its rows, into an index of its own.
    pub fn take_in(&mut self, later: Self) -> impl FnMut(u32) -> u32 {
        let mut indices = Vec::with_capacity(later.len());
        move |note| {
            let Some(listed) = note.checked_sub(LISTED as u32) else { return self.number(note.into()) };
            if listed as usize == indices.len() {
                indices.push(match &later.labels[listed as usize] {
                    Label::Number(number) => self.number(*number),
                    Label::Name(name) => self.name(name),
                });
            }
            indices[listed as usize]
        }
    }

    /// The labels in their final order, which is by number if all read as numbers, and each index's position in it.
    pub fn finish(self, kind: &str) -> Result<(Labels, Vec<u32>), String> {
        if let Some(error) = SPREADSHEET_ERRORS.iter().find(|&&error| self.names.contains_key(error)) {
            return Err(format!(" has the spreadsheet error {error} among its {kind}s; mend that cell"));
        }
        let numbered = self.labels.iter().zip(0..).filter_map(|(label, index)| Some((label.as_number()?, index)));
        let mut ordered: Vec<(i64, usize)> = numbered.collect();
        ordered.par_sort_unstable();
        // `07` and `7` are either two names, or one whose zero was lost in some rows.
        if let Some(pair) = ordered.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let [first, second] = [pair[0], pair[1]].map(|(_, index)| self.labels[index].text());
            return Err(format!(
                ": '{first}' and '{second}' read as the same number; write them alike if they are one {kind}, or start \
                 them with a letter if they are two"
            ));
        }
        let mut positions: Vec<_> = (0..self.len() as u32).collect();
        if ordered.len() < self.len() {
            return Ok((Labels::Listed(self.labels, OnceLock::new()), positions));
        }
        ordered.iter().zip(0..).for_each(|(&(_, index), position)| positions[index] = position);
        let sorted = || ordered.iter().map(|&(_, index)| self.labels[index].clone()).collect();
        let labels = match self.names.is_empty() {
            true if ordered.iter().zip(0..).all(|(&(number, _), position)| number == position) => {
                Labels::Counting(self.len())
            }
            true => Labels::Sorted(sorted()),
            false => Labels::Listed(sorted(), OnceLock::new()),
        };
        Ok((labels, positions))
    }
}
