//! A stored sweep's groups of runs, the axes along which they differ, and how to sort them into series and panels.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::figure::{Scale, Spacing, thinned};
use crate::error::Result;
use crate::model::MEASURES;
use crate::parallel;
use crate::results::{Stored, Table, is_extra};
use crate::spec::Axis;
use crate::table::{Column, Frame, Kind};

/// A group's code on an axis that does not apply to it.
pub(super) const NONE: u32 = u32::MAX;
/// The number of distinct colours that lines can have.
pub(super) const MOST_SERIES: usize = 8;

/// An axis that has several values.
pub(super) struct VaryingAxis {
    pub column: String,
    /// Its values. If they are numbers, they are in rising order.
    pub texts: Vec<String>,
    pub numbers: Option<Vec<f64>>,
    /// For each group, the index of its value, or [`NONE`].
    pub codes: Vec<u32>,
}

impl VaryingAxis {
    fn new(name: &str, column: &Column, groups: usize) -> Self {
        let (texts, numbers, codes) = if let Column::Text(texts, codes) = column {
            (texts[1..].to_vec(), None, codes.iter().map(|code| code.wrapping_sub(1)).collect())
        } else {
            let firsts: FxHashMap<_, _> =
                (0..groups).filter_map(|row| Some((column.number(row)?.to_bits(), row))).collect();
            let mut firsts: Vec<_> = firsts.into_iter().map(|(bits, row)| (f64::from_bits(bits), row)).collect();
            firsts.sort_by(|a, b| a.0.total_cmp(&b.0));
            let code = |x: f64| firsts.partition_point(|first| first.0 < x) as u32;
            let codes = (0..groups).map(|row| column.number(row).map_or(NONE, code)).collect();
            let texts = firsts.iter().map(|&(_, row)| column.text(row).replace('-', "−")).collect();
            (texts, Some(firsts.iter().map(|first| first.0).collect()), codes)
        };
        Self { column: name.into(), texts, numbers, codes }
    }

    pub fn label(&self) -> String {
        let greek = [("lambda", "λ"), ("kappa", "κ"), ("beta", "β"), ("alpha", "α"), ("gamma", "γ"), ("epsilon", "ε")];
        greek
            .iter()
            .find(|(name, _)| *name == self.column)
            .map_or_else(|| self.column.replace('_', " "), |(_, letter)| (*letter).into())
    }

    /// Whether it is the parameter of some criterion.
    pub fn is_parameter(&self) -> bool {
        Axis::ALL.iter().any(|axis| axis.column() == self.column && axis.criteria().next().is_some())
    }

    /// Whether its values have an order that a line can follow.
    pub fn is_ordered(&self) -> bool {
        self.numbers.is_some() || self.column == "size"
    }

    /// The codes of the values that these groups have, in order.
    pub fn codes_of(&self, groups: &[usize]) -> Vec<u32> {
        let mut seen = vec![false; self.texts.len()];
        groups
            .iter()
            .filter(|&&group| self.codes[group] != NONE)
            .for_each(|&group| seen[self.codes[group] as usize] = true);
        (0..).zip(seen).filter_map(|(code, seen)| seen.then_some(code)).collect()
    }

    /// A scale on which these values are evenly spaced.
    pub fn ranked(&self, codes: &[u32]) -> Scale {
        let short = |&code: &u32| {
            self.numbers.as_ref().map_or(self.texts[code as usize].clone(), |numbers| short(numbers[code as usize]))
        };
        Scale::new(&self.label(), Spacing::Ranks(codes.iter().map(short).collect()))
    }

    /// The scale that spreads these values best, and each one's position on it.
    pub fn scale(&self, codes: &[u32]) -> (Scale, Vec<f64>) {
        let numbers: Vec<f64> =
            self.numbers.iter().flat_map(|numbers| codes.iter().map(|&code| numbers[code as usize])).collect();
        let gaps = || numbers.windows(2).map(|pair| pair[1] - pair[0]);
        let is_even = gaps().fold(0.0, f64::max) < 9.0 * gaps().fold(f64::INFINITY, f64::min);
        match &numbers[..] {
            [first, .., last] if !is_even && first * last > 0.0 => (Scale::new(&self.label(), Spacing::Log), numbers),
            [_, ..] if is_even || numbers.len() > 100 => (Scale::linear(&self.label()), numbers),
            _ => (self.ranked(codes), (0..codes.len()).map(|rank| rank as f64).collect()),
        }
    }
}

/// Formats `x` to five significant digits.
pub(super) fn short(x: f64) -> String {
    super::ruler::brief(format!("{x:.4e}").parse().unwrap_or(x))
}

/// The title of a panel or a series, and the groups in it.
pub(super) type Titled = (String, Vec<usize>);

pub(super) struct Groups {
    pub summary: Frame,
    pub runs: Frame,
    pub varying: Vec<VaryingAxis>,
    /// The first row of each group in `runs`, and then the number of rows.
    firsts: Vec<usize>,
}

impl Groups {
    pub fn read(stored: &Stored) -> Result<Self> {
        let is_measure = |name: &str| MEASURES.iter().any(|own| name == own.name || name == own.optimal_column());
        let kind = |name: &str| match name {
            "status" | "proper" => Table::Runs.kind(name),
            "run" | "v_start" | "v_optimal" | "iterations" | "max_utility" => Kind::Real,
            _ if is_measure(name) => Kind::Real,
            // Only the bandit's arms are drawn, and they are numbers.
            "action_start" if stored.manifest.spec.contains_key("r0") => Kind::IntegerOrText,
            _ => Kind::Skipped,
        };
        let (summary, runs) =
            parallel::join(|| stored.table(Table::Summary), || stored.read(Table::Runs, kind, |_| true));
        let (summary, runs, mut firsts) = (summary?, runs?, vec![0]);
        for group in 0..summary.rows {
            firsts.push(firsts[group] + summary.number("runs", group).unwrap_or(0.0) as usize);
        }
        if firsts[summary.rows] != runs.rows || !firsts.is_sorted_by(|a, b| a < b) {
            return Err(stored.damaged("its summary does not count its runs"));
        }
        let axes = summary.columns.iter().take_while(|(name, _)| name != "runs");
        let varying = axes
            .map(|(name, column)| VaryingAxis::new(name, column, summary.rows))
            .filter(|axis| axis.texts.len() > 1)
            .collect();
        Ok(Self { summary, runs, varying, firsts })
    }

    /// The columns of `runs` that `--limit` and `--measure` added, and that the summary has averaged.
    pub fn extras(&self) -> impl Iterator<Item = &str> {
        let results = self.summary.columns.iter().skip_while(|(name, _)| name != "runs");
        results.filter_map(|(name, _)| name.strip_suffix("_mean")).filter(|name| is_extra(name))
    }

    /// A group's rows of `runs`.
    pub fn rows(&self, group: usize) -> Range<usize> {
        self.firsts[group]..self.firsts[group + 1]
    }

    /// Whether some run of `group` is not `ok`.
    pub fn has_failures(&self, group: usize) -> bool {
        self.summary.number("ok", group) != self.summary.number("runs", group)
    }

    /// The numbers that the `ok` runs of `group` have in a column of `runs`.
    pub fn numbers(&self, group: usize, name: &str) -> impl Iterator<Item = f64> + Clone {
        let (column, status) = (self.runs.column(name), self.runs.column("status"));
        let is_ok = move |&row: &usize| match status {
            Some(Column::Text(texts, codes)) => texts[codes[row] as usize] == "ok",
            _ => false,
        };
        self.rows(group).filter(is_ok).filter_map(move |row| column?.number(row))
    }

    /// The axes that differ within `groups`, but for those `used`.
    pub fn free_axes(&self, groups: &[usize], used: &[usize]) -> Vec<usize> {
        (0..self.varying.len())
            .filter(|axis| !used.contains(axis) && self.varying[*axis].codes_of(groups).len() > 1)
            .collect()
    }

    fn key(&self, group: usize, axes: &[usize]) -> Vec<u32> {
        axes.iter().map(|&axis| self.varying[axis].codes[group]).collect()
    }

    fn title(&self, key: &[u32], axes: &[usize]) -> String {
        let part = |(&code, &axis): (&u32, &usize)| {
            let (axis, text) = (&self.varying[axis], self.varying[axis].texts.get(code as usize)?);
            let speaks_for_itself = ["env", "algo", "criterion", "precision", "net"].contains(&&*axis.column);
            Some(if speaks_for_itself { text.clone() } else { format!("{} = {text}", axis.label()) })
        };
        key.iter().zip(axes).filter_map(part).collect::<Vec<_>>().join(", ")
    }

    /// Splits `groups` by their values on `axes`.
    pub fn split(&self, groups: &[usize], axes: &[usize]) -> Vec<Titled> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        groups.iter().for_each(|&group| parts.entry(self.key(group, axes)).or_default().push(group));
        parts.into_iter().map(|(key, groups)| (self.title(&key, axes), groups)).collect()
    }

    /// The number of distinct combinations that `groups` have on `axes`.
    pub fn count(&self, groups: &[usize], axes: &[usize]) -> usize {
        groups.iter().map(|&group| self.key(group, axes)).collect::<FxHashSet<_>>().len()
    }

    /// Takes from `free` the axes that tell series apart: the criterion first, and more while there are colours left.
    pub fn series_axes(&self, groups: &[usize], free: &mut Vec<usize>) -> Vec<usize> {
        let (mut candidates, mut chosen) = (free.clone(), Vec::new());
        // Another model has values of another size, and so needs a panel of its own.
        candidates.retain(|&axis| !["env", "size", "cost", "gamma"].contains(&&*self.varying[axis].column));
        candidates.sort_by_key(|&axis| (self.varying[axis].column != "criterion", self.varying[axis].is_ordered()));
        for axis in candidates {
            chosen.extend((self.count(groups, &[&chosen[..], &[axis]].concat()) <= MOST_SERIES).then_some(axis));
        }
        free.retain(|axis| !chosen.contains(axis));
        chosen.sort();
        chosen
    }

    /// Up to `most` panels over `axes`, and how many there are in all. With `repeats`, a group to which one of the
    /// axes does not apply goes in every panel that it fits, so that `vi` stands beside each α of a learner.
    pub fn panels(&self, groups: &[usize], axes: &[usize], most: usize, repeats: bool) -> (Vec<Titled>, usize) {
        let mut keys: BTreeSet<_> = groups.iter().map(|&group| self.key(group, axes)).collect();
        let blanks: FxHashSet<Vec<bool>> =
            keys.iter().map(|key| key.iter().map(|&code| code == NONE).collect()).collect();
        let blanked = |key: &Vec<u32>, blank: &Vec<bool>| -> Vec<u32> {
            key.iter().zip(blank).map(|(&code, &blank)| if blank { NONE } else { code }).collect()
        };
        let covered = keys
            .iter()
            .flat_map(|key| blanks.iter().map(move |blank| blanked(key, blank)).filter(move |fewer| fewer != key));
        for key in covered.filter(|_| repeats).collect::<FxHashSet<_>>() {
            keys.remove(&key);
        }
        let panel = |key: Vec<u32>| {
            let fits = |(&axis, &code): (&usize, &u32), group: usize| {
                self.varying[axis].codes[group] == code || repeats && self.varying[axis].codes[group] == NONE
            };
            (
                self.title(&key, axes),
                groups.iter().copied().filter(|&group| axes.iter().zip(&key).all(|pair| fits(pair, group))).collect(),
            )
        };
        let keys: Vec<_> = keys.into_iter().collect();
        (thinned(&keys, most).into_iter().map(panel).collect(), keys.len())
    }
}
