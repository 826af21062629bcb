//! The library's settings as flags.

use crate::spec::{Domain, Value, Values};
use crate::{Error, Setting, Spec};
use clap::{Arg, ArgAction, ArgMatches};

pub fn declare(setting: Setting) -> Arg {
    let heading = if setting.is_axis { "Axes" } else { "Options" };
    let action = if setting.repeats() { ArgAction::Append } else { ArgAction::Set };
    let flag = Arg::new(setting.name).action(action).long(setting.name).help(setting.help).help_heading(heading);
    match setting.placeholder {
        Some(placeholder) => flag.value_name(placeholder).allow_hyphen_values(placeholder != "DIR"),
        None => flag.num_args(0).default_missing_value("true"),
    }
}

/// `--out`, for commands that do not take it as a setting.
pub fn out() -> Arg {
    Arg::new("out")
        .long("out")
        .value_name("DIR")
        .value_parser(clap::value_parser!(std::path::PathBuf))
        .help("Where the results go")
}

/// A results folder to read.
pub fn folder() -> Arg {
    Arg::new("folder")
        .value_name("DIR")
        .value_parser(clap::value_parser!(std::path::PathBuf))
        .required(true)
        .help("A results folder")
}

/// The numbers that the flag `name` lists, as an axis would.
pub fn numbers(arguments: &ArgMatches, name: &str) -> crate::Result<Vec<f64>> {
    let Some(text) = arguments.get_one::<String>(name) else { return Ok(Vec::new()) };
    let values = Values::parse(text, Domain::ANY, &Default::default());
    let values = values.and_then(|values| {
        if values.len() > 1000 { Err("that is past the limit of 1000 values".into()) } else { Ok(values) }
    });
    let number = |value| if let Value::Real(x) = value { Some(x) } else { None };
    Ok(values.map_err(|cause| Error::Input(format!("--{name}: {cause}")))?.iter().filter_map(number).collect())
}

/// `x` as a plain decimal, to so many significant digits.
pub fn digits(x: f64, count: usize) -> String {
    (format!("{x:.*e}", count - 1).parse().unwrap_or(x) + 0.0).to_string()
}

/// `spec` with the flags that were given.
pub fn apply(arguments: &ArgMatches, spec: Spec) -> crate::Result<Spec> {
    let given = |setting: Setting| {
        let texts: Vec<_> = arguments.try_get_many::<String>(setting.name).ok()??.map(String::as_str).collect();
        Some((setting.name, texts.join(",")))
    };
    let given: Vec<_> = Spec::settings().filter_map(given).collect();
    spec.with_all(given.iter().map(|(name, text)| (*name, &**text)))
}
