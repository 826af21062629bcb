//! `risksweep export`.

use crate::{Spec, Sweep};
use clap::{ArgMatches, Command};

use super::{flags, notice};

pub fn command() -> Command {
    let shaping = Spec::settings().filter(|setting| setting.shapes_model);
    Command::new("export").about("Print a built-in environment as an MDP file").args(shaping.map(flags::declare))
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let spec = flags::apply(arguments, Spec::default().with("backend", "cpu")?)?;
    let start = Sweep::new(spec)?.export(std::io::BufWriter::new(std::io::stdout().lock()))?;
    notice(format_args!("It starts in state {start}. Run the file with --start {start}."));
    Ok(())
}
