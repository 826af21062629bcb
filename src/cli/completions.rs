//! `risksweep completions`.

use std::io::Write;

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

pub fn command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").value_parser(value_parser!(Shell)).required(true);
    Command::new("completions").about("Print the script that completes this command in a shell").arg(shell)
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let (shell, mut script) = (*arguments.get_one::<Shell>("shell").expect("it is required"), Vec::new());
    clap_complete::generate(shell, &mut super::command(), "risksweep", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
