//! The `risksweep` command.

mod devices;
mod export;
mod flags;
mod run;
mod selftest;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Command;
use risksweep::Error;

/// A fifth faster on short sweeps, whose rows are made on one thread and dropped on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let matches = Command::new("risksweep")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([run::command(), export::command(), devices::command(), selftest::command()])
        .get_matches();
    let outcome = match matches.subcommand() {
        Some(("run", arguments)) => run::execute(arguments),
        Some(("export", arguments)) => export::execute(arguments),
        Some(("devices", _)) => devices::execute(),
        Some(("selftest", arguments)) => selftest::execute(arguments),
        _ => unreachable!("clap requires one of the commands above"),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader such as `head` that has seen enough is no failure.
    let cause =
        if let Some(Error::Write { cause, .. }) = error.downcast_ref() { Some(cause) } else { error.downcast_ref() };
    if cause.is_some_and(|cause: &std::io::Error| cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    notice(format_args!("error: {error:#}"));
    ExitCode::from(match error.downcast_ref() {
        Some(Error::Input(_)) => 2,
        Some(Error::Interrupted) => 130,
        _ => 1,
    })
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if that is closed.
fn notice(line: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "{line}");
}
