//! `risksweep calibrate`.

use std::io::Write;

use clap::{Arg, ArgMatches, Command, value_parser};

use super::flags;
use crate::Error;

pub fn command() -> Command {
    let flag = |name, value| Arg::new(name).long(name).value_name(value).allow_hyphen_values(true).required(true);
    Command::new("calibrate")
        .about("Print the λ at which a gamble is worth a given amount for sure")
        .arg(flag("gamble", "LIST").help("Each outcome with its probability, such as 0:0.5,100:0.5"))
        .arg(flag("worth", "AMOUNT").value_parser(value_parser!(f64)).help("What you would take for it"))
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let outcome = |text: &str| {
        let numbers = text.split_once(':').and_then(|(x, p)| x.trim().parse().ok().zip(p.trim().parse().ok()));
        numbers.ok_or(Error::Input(format!(
            "--gamble: '{text}' is not valid; write outcome:probability, as in 0:0.5,100:0.5"
        )))
    };
    let gamble = arguments.get_one::<String>("gamble").expect("it is required").split(',').map(outcome);
    let lambda =
        crate::calibrate(gamble.collect::<Result<Vec<_>, _>>()?, *arguments.get_one("worth").expect("it is required"))?;
    Ok(writeln!(std::io::stdout(), "{}", flags::digits(lambda, 13))?)
}
