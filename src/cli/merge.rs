//! `risksweep merge`.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Arg, ArgMatches, Command, value_parser};

use super::{flags, progress, run};

pub fn command() -> Command {
    let shards = Arg::new("shards").value_name("DIR").value_parser(value_parser!(PathBuf)).num_args(1..).required(true);
    Command::new("merge")
        .about("Put the shards of a sweep together")
        .arg(shards.help("The folders of all its shards, in any order"))
        .arg(flags::out().required(true))
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let shards: Vec<&PathBuf> = arguments.get_many("shards").expect("it is required").collect();
    let (out, began) = (arguments.get_one::<PathBuf>("out").expect("it is required"), Instant::now());
    run::conclude(crate::merge(&shards, out, &progress::interruptible()?)?, Some(out.clone()), began)
}
