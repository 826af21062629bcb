//! `risksweep study`.

use std::io::Write;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::{flags, notice, progress, report, run};
use crate::{Error, Options, Spec, Study};

pub fn command() -> Command {
    let switch = |name, help| Arg::new(name).long(name).help(help).action(ArgAction::SetTrue).requires("name");
    Command::new("study")
        .about("Run a study, which is several sweeps with one report. With no name, list the packaged ones")
        .arg(Arg::new("name").value_name("NAME").help("A packaged study, or a TOML file"))
        .arg(flags::out().requires("name"))
        .arg(switch("quick", "Run it at a small size, in seconds"))
        .arg(switch("print", "Print its TOML, to copy and change"))
        .args(Spec::settings().filter(|setting| Options::OF_MACHINE.contains(&setting.name)).map(flags::declare))
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let Some(name) = arguments.get_one::<String>("name") else {
        return Study::names()
            .try_for_each(|name| Ok(writeln!(std::io::stdout(), "{name:<10} {}", Study::open(name, false)?.title)?));
    };
    let mut study = Study::open(name, arguments.get_flag("quick"))?;
    if arguments.get_flag("print") {
        return Ok(std::io::stdout().write_all(study.text().as_bytes())?);
    }
    let out = arguments
        .get_one::<PathBuf>("out")
        .ok_or(Error::Input("a study needs a folder to write to; add --out DIR".into()))?;
    for (name, text) in
        Options::OF_MACHINE.into_iter().filter_map(|name| Some((name, arguments.get_one::<String>(name)?)))
    {
        study.set(name, text)?;
    }
    let progress = progress::interruptible()?;
    study.run(out, &progress, |name, sweep| {
        notice(format_args!("The sweep {name} has {} runs.", sweep.runs()));
        run::carry_out(sweep, &progress.restarted()).map(drop)
    })?;
    report::write(out)
}
