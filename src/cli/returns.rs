//! `risksweep returns`.

use std::io::Write;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, value_parser};

use super::{flags, notice, progress};
use crate::error::refuse;
use crate::{Returns, Stored};

pub fn command() -> Command {
    let numbers = |name, help| Arg::new(name).long(name).value_name("VALUES").allow_hyphen_values(true).help(help);
    Command::new("returns")
        .about("Print the distribution of the discounted return of a stored run's policy")
        .arg(flags::folder())
        .arg(
            Arg::new("run")
                .long("run")
                .value_name("N")
                .value_parser(value_parser!(u64))
                .help("The run, if the folder has several"),
        )
        .arg(numbers("level", "The levels of CVaR and EVaR").default_value("0.05"))
        .arg(
            numbers("quantiles", "The chances whose quantiles to print")
                .default_value("0.01,0.05,0.25,0.5,0.75,0.95,0.99"),
        )
        .arg(numbers("below", "Amounts, to print the chance of falling below each"))
}

fn only_run(stored: &Stored) -> crate::Result<u64> {
    if stored.manifest.runs > 1 {
        refuse!(
            "{} has {} runs; name one with --run, by its number in the table runs",
            stored.path.display(),
            stored.manifest.runs
        );
    }
    Ok(0)
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let [levels, chances, amounts] = ["level", "quantiles", "below"].map(|name| flags::numbers(arguments, name));
    let (levels, chances, amounts) = (levels?, chances?, amounts?);
    let stored = Stored::open(arguments.get_one::<PathBuf>("folder").expect("it is required"))?;
    let run = arguments.get_one("run").copied().map_or_else(|| only_run(&stored), Ok)?;
    let progress = progress::interruptible()?;
    let returns = Returns::of_run(&stored, run, &progress)?;
    notice(format_args!("Run {run}: {}.", stored.describe(run)?));

    let mut lines = vec![("mean".into(), returns.mean), ("sd".into(), returns.sd)];
    for chance in chances {
        lines.push((format!("quantile {chance}"), returns.quantile(chance)?));
    }
    for level in levels {
        lines.extend([
            (format!("cvar {level}"), returns.cvar(level)?),
            (format!("evar {level}"), returns.evar(level, &progress)?),
        ]);
    }
    lines.extend(amounts.into_iter().map(|amount| (format!("below {amount}"), returns.chance_below(amount))));
    lines.push(("error".into(), returns.error));
    let text: String = lines.into_iter().map(|(name, x)| format!("{name:<15} {}\n", flags::digits(x, 10))).collect();
    std::io::stdout().write_all(text.as_bytes())?;
    match returns.save(&stored, run) {
        Ok(path) => notice(format_args!("Wrote the whole distribution to {}.", path.display())),
        Err(cause) => notice(format_args!("The whole distribution was not kept: {cause}.")),
    }
    Ok(())
}
