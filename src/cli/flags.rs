//! The library's settings as flags.

use crate::{Setting, Spec};
use clap::{Arg, ArgAction, ArgMatches};

pub fn declare(setting: Setting) -> Arg {
    let heading = if setting.is_axis { "Axes" } else { "Options" };
    let flag = Arg::new(setting.name).long(setting.name).help(setting.help).help_heading(heading);
    match setting.placeholder {
        Some(placeholder) => flag.value_name(placeholder).allow_hyphen_values(placeholder != "DIR"),
        None => flag.action(ArgAction::Set).num_args(0).default_missing_value("true"),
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

/// `spec` with the flags that were given.
pub fn apply(arguments: &ArgMatches, spec: Spec) -> crate::Result<Spec> {
    let given = |setting: Setting| Some((setting.name, arguments.try_get_one::<String>(setting.name).ok()??));
    let flags: Vec<_> = Spec::settings().filter_map(given).collect();
    Spec::check_together(&flags.iter().map(|&(name, _)| name).collect::<Vec<_>>())?;
    flags.iter().try_fold(spec, |spec, (name, text)| spec.with(name, text))
}
