//! The settings that are not axes: what to keep, and what to run on.

use std::path::PathBuf;
use std::str::FromStr;

use strum::VariantNames;

use super::values::{Domain, Field};
use super::{Setting, Spec};
use crate::criterion::Utility;
use crate::evaluate::Gauge;
use crate::num::Isa;

/// What to run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum BackendChoice {
    /// The CPU, which any usable GPU joins if the sweep is long. A sweep with `dqn` keeps to one of the two.
    #[default]
    Auto,
    /// A GPU, or an error.
    Cuda,
    /// The CPU, with a run in each SIMD lane.
    Cpu,
    /// The same CPU code, one run at a time.
    Scalar,
}

/// The format of the tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// Text.
    #[default]
    Csv,
    /// Typed and compressed.
    Parquet,
}

/// One of several parts of a sweep, with about equal work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub(crate) index: u32,
    pub(crate) count: u32,
}

impl Shard {
    const MOST: u64 = 10_000;
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (index, count) = text.split_once('/').ok_or(format!("'{text}' is not valid; write I/N, such as 0/4"))?;
        match (whole(index, 0, u64::MAX)?, whole(count, 1, Self::MOST)?) {
            (index, count) if index < count => Ok(Self { index: index as u32, count: count as u32 }),
            (_, count) => Err(format!("there is no shard {text}; they go from 0/{count} to {}/{count}", count - 1)),
        }
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// How to run a sweep, and what to keep of it. `None` leaves the choice to the program.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The folder for the results.
    pub out: Option<PathBuf>,
    /// The format of the tables.
    pub format: Format,
    /// The part of the sweep to run.
    pub shard: Option<Shard>,
    /// A folder whose rows need not be computed again.
    pub reuse: Option<PathBuf>,
    /// Keep each run's Q.
    pub save_values: bool,
    /// Write each run's greedy policy.
    pub save_policy: bool,
    /// Keep each run's course, by episode or iteration.
    pub save_curves: bool,
    /// Keep the final network of each `dqn` run.
    pub save_weights: bool,
    /// Leave out `v_optimal`, `v_policy` and `regret`.
    pub no_evaluate: bool,
    /// The utility of the criterion `shortfall`.
    pub utility: Option<Utility>,
    /// What to run on.
    pub backend: BackendChoice,
    /// The CPU's instruction set.
    pub isa: Option<Isa>,
    /// The number of CPU threads.
    pub threads: Option<usize>,
    /// The GPUs, by number.
    pub devices: Option<Vec<usize>>,
    /// The bytes to stay within, on the host and on each GPU.
    pub memory: Option<u64>,
    /// What to measure of each run's policy.
    pub(crate) measures: Vec<Gauge>,
    /// Nothing will read the error bounds, which with γ = 1 cost more than the values.
    pub(crate) skips_bounds: bool,
}

impl Options {
    /// Those that say what to run on and how to write, and change no row.
    pub(crate) const OF_MACHINE: [&str; 6] = ["format", "backend", "isa", "threads", "devices", "memory"];

    /// The names of the extras to keep.
    pub(crate) fn saved(&self) -> Vec<&'static str> {
        let wanted = [self.save_values, self.save_policy, self.save_curves, self.save_weights];
        SAVED.iter().zip(wanted).filter_map(|(&name, wanted)| wanted.then_some(name)).collect()
    }
}

const SAVED: &[&str] = &["values", "policy", "curves", "weights"];

pub(super) struct Declaration {
    pub name: &'static str,
    placeholder: Option<&'static str>,
    help: &'static str,
    pub apply: fn(&mut Spec, &str) -> Result<(), String>,
}

impl Declaration {
    pub fn setting(&self) -> Setting {
        Setting {
            name: self.name,
            help: self.help.into(),
            placeholder: self.placeholder,
            is_axis: false,
            shapes_model: false,
        }
    }
}

fn whole(text: &str, low: u64, high: u64) -> Result<u64, String> {
    Domain::Whole(low, high).parse(text).map(u64::from_value)
}

fn folder(text: &str) -> Result<PathBuf, String> {
    if text.is_empty() { Err("name a folder".into()) } else { Ok(text.into()) }
}

fn named<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    let name = Domain::Names(T::VARIANTS).parse(text)?.to_string();
    name.parse().map_err(|_| name)
}

pub(super) const ALL: &[Declaration] = &[
    Declaration {
        name: "seeds",
        placeholder: Some("N"),
        help: "The seeds 0 to N-1",
        apply: |spec, text| {
            let hint = if text.contains([',', ':']) { ", or list the seeds themselves with --seed" } else { "" };
            spec.try_set("seed", &format!("0:{}", whole(text, 1, u64::MAX).map_err(|cause| cause + hint)? - 1))
        },
    },
    Declaration {
        name: "out",
        placeholder: Some("DIR"),
        help: "Where the results go. Without it, only the summary is printed",
        apply: |spec, text| folder(text).map(|out| spec.options.out = Some(out)),
    },
    Declaration {
        name: "format",
        placeholder: Some("NAME"),
        help: "The format of the tables: csv, parquet [default: csv]",
        apply: |spec, text| named(text).map(|format| spec.options.format = format),
    },
    Declaration {
        name: "shard",
        placeholder: Some("I/N"),
        help: "Run only the I-th of N parts of about equal work, from 0. `merge` puts them together",
        apply: |spec, text| text.parse().map(|shard| spec.options.shard = Some(shard)),
    },
    Declaration {
        name: "reuse",
        placeholder: Some("DIR"),
        help: "Take the rows that this results folder already holds",
        apply: |spec, text| folder(text).map(|reuse| spec.options.reuse = Some(reuse)),
    },
    Declaration {
        name: "save",
        placeholder: Some("TABLES"),
        help: "Extras to write: values, policy, curves, weights",
        apply: |spec, text| {
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            let names = items.map(|item| Ok(Domain::Names(SAVED).parse(item)?.to_string()));
            let names = names.collect::<Result<Vec<_>, String>>()?;
            let Options { save_values, save_policy, save_curves, save_weights, .. } = &mut spec.options;
            for (save, name) in [save_values, save_policy, save_curves, save_weights].into_iter().zip(SAVED) {
                *save = names.iter().any(|wanted| wanted == name);
            }
            Ok(())
        },
    },
    Declaration {
        name: "measure",
        placeholder: Some("ITEMS"),
        help: "Columns about each run's policy: mean, sd, var:LEVEL, cvar:LEVEL, evar:LEVEL and below:AMOUNT of its return, \
               reach:STATE, total:COST",
        apply: |spec, text| {
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            items.map(Gauge::parse).collect::<Result<_, _>>().map(|measures| spec.options.measures = measures)
        },
    },
    Declaration {
        name: "no-evaluate",
        placeholder: None,
        help: "Leave out the exact evaluation: v_optimal, v_policy, regret",
        apply: |spec, text| {
            spec.options.no_evaluate = Domain::Names(&["true", "false"]).parse(text)?.to_string() == "true";
            Ok(())
        },
    },
    Declaration {
        name: "backend",
        placeholder: Some("NAME"),
        help: "What to run on: auto, cuda, cpu, scalar [default: auto]",
        apply: |spec, text| named(text).map(|backend| spec.options.backend = backend),
    },
    Declaration {
        name: "isa",
        placeholder: Some("NAME"),
        help: "The CPU's instruction set: avx512, avx2, neon [default: the widest that it has]",
        apply: |spec, text| named(text).map(|isa| spec.options.isa = Some(isa)),
    },
    Declaration {
        name: "threads",
        placeholder: Some("N"),
        help: "CPU threads [default: every core]",
        apply: |spec, text| whole(text, 1, 4096).map(|threads| spec.options.threads = Some(threads as usize)),
    },
    Declaration {
        name: "devices",
        placeholder: Some("LIST"),
        help: "The GPUs to use, such as 0,1 [default: all]",
        apply: |spec, text| {
            let numbers = text.split(',').map(|item| Ok(whole(item.trim(), 0, 4096)? as usize));
            let numbers = numbers.collect::<Result<std::collections::BTreeSet<_>, String>>()?;
            spec.options.devices = Some(numbers.into_iter().collect());
            Ok(())
        },
    },
    Declaration {
        name: "memory",
        placeholder: Some("SIZE"),
        help: "The memory to stay within, such as 8GiB [default: three quarters of what is free]",
        apply: |spec, text| {
            let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.0 > 0);
            spec.options.memory = Some(size.ok_or(format!("'{text}' is not valid; use a size such as 8GiB"))?.0);
            Ok(())
        },
    },
];
