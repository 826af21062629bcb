//! `risksweep report`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{ArgMatches, Command};

use super::flags;
use crate::Report;

pub fn command() -> Command {
    Command::new("report").about("Draw the figures of a results folder, as one offline page").arg(flags::folder())
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    write(arguments.get_one::<PathBuf>("folder").expect("it is required"))
}

/// Writes the report of `folder`, and prints its path.
pub fn write(folder: &Path) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", Report::of_folder(folder)?.write(folder)?.display())?)
}
