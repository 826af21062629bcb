//! The library's settings as flags.

use clap::{Arg, ArgAction, ArgMatches};
use risksweep::{Setting, Spec};

pub fn declare(setting: Setting) -> Arg {
    let heading = if setting.is_axis { "Axes" } else { "Options" };
    let flag = Arg::new(setting.name).long(setting.name).help(setting.help).help_heading(heading);
    match setting.placeholder {
        Some(placeholder) => flag.value_name(placeholder).allow_hyphen_values(setting.name != "out"),
        None => flag.action(ArgAction::Set).num_args(0).default_missing_value("true"),
    }
}

/// `spec` with the flags that were given.
pub fn apply(arguments: &ArgMatches, spec: Spec) -> risksweep::Result<Spec> {
    let given = |setting: Setting| Some((setting.name, arguments.try_get_one::<String>(setting.name).ok()??));
    let flags: Vec<_> = Spec::settings().filter_map(given).collect();
    Spec::check_together(&flags.iter().map(|&(name, _)| name).collect::<Vec<_>>())?;
    flags.iter().try_fold(spec, |spec, (name, text)| spec.with(name, text))
}
