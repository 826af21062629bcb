//! The `risksweep` command, as a function, so that the Python package can install it too.

mod calibrate;
mod completions;
mod devices;
mod export;
mod flags;
mod frontier;
mod merge;
mod progress;
mod report;
mod returns;
mod run;
mod selftest;
mod study;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::error::{ContextKind, ContextValue};
use clap::{ArgMatches, Command};

use crate::Error;

type Subcommand = (fn() -> Command, fn(&ArgMatches) -> anyhow::Result<()>);

const SUBCOMMANDS: &[Subcommand] = &[
    (run::command, run::execute),
    (report::command, report::execute),
    (study::command, study::execute),
    (merge::command, merge::execute),
    (frontier::command, frontier::execute),
    (returns::command, returns::execute),
    (calibrate::command, calibrate::execute),
    (export::command, export::execute),
    (devices::command, devices::execute),
    (selftest::command, selftest::execute),
    (completions::command, completions::execute),
];

fn command() -> Command {
    Command::new("risksweep")
        .bin_name("risksweep")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(SUBCOMMANDS.iter().map(|(command, _)| command()))
}

/// Runs the command with these `arguments`, the first being its own name, and returns its exit code.
/// All its output has been flushed by then.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let code = execute(arguments.into_iter().collect());
    _ = std::io::stdout().flush();
    code
}

fn execute(arguments: Vec<OsString>) -> u8 {
    let mut command = command();
    let matches = match command.try_get_matches_from_mut(arguments) {
        Ok(matches) => matches,
        Err(usage) => {
            let usage = with_advice(usage);
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let (name, arguments) = matches.subcommand().expect("clap requires a command");
    let place = command.get_subcommands().position(|own| own.get_name() == name).expect("clap knows the command");
    let Err(error) = SUBCOMMANDS[place].1(arguments) else { return 0 };
    // A reader such as `head` that has seen enough is no failure.
    let cause =
        if let Some(Error::Write { cause, .. }) = error.downcast_ref() { Some(cause) } else { error.downcast_ref() };
    if cause.is_some_and(|cause: &std::io::Error| cause.kind() == ErrorKind::BrokenPipe) {
        return 0;
    }
    notice(format_args!("error: {error:#}"));
    match error.downcast_ref() {
        Some(Error::Input(_)) => 2,
        Some(Error::Interrupted) => 130,
        _ => 1,
    }
}

/// Where clap would suggest a flag that is only spelt alike, or a `--` that cannot help.
fn with_advice(mut usage: clap::Error) -> clap::Error {
    let word = usage.get(ContextKind::InvalidArg).filter(|_| usage.kind() == clap::error::ErrorKind::UnknownArgument);
    let advice = match word.map(ToString::to_string).unwrap_or_default().as_str() {
        "--lr" | "--step-size" => "the step size is --alpha",
        "--discount" => "the discount is --gamma",
        "--force" | "--overwrite" => "results are never overwritten; delete the folder, or choose another",
        word if word.trim_start_matches('-').parse::<f64>().is_ok() => "join values with commas, and no spaces",
        _ => return usage,
    };
    usage.remove(ContextKind::SuggestedArg);
    usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    usage
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if that is closed.
fn notice(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{line}");
}
