//! `risksweep frontier`.

use std::io::Write;

use clap::{Arg, ArgMatches, Command};

use super::{flags, notice, progress};
use crate::error::refuse;
use crate::{Frontier, Requirement, Spec};

pub fn command() -> Command {
    let interval = Arg::new("interval").long("lambda").value_name("FROM:TO").allow_hyphen_values(true).required(true);
    Command::new("frontier")
        .about("Find every policy that is optimal under entropic in an interval of λ")
        .arg(interval.help("The interval, such as -1.5:1.5"))
        .arg(
            Arg::new("require")
                .long("require")
                .value_name("BOUNDS")
                .help("Name the policy with the best mean that meets these, such as \"cvar>=-25\""),
        )
        .args(Spec::settings().filter(|setting| Frontier::takes(setting.name)).map(flags::declare))
        .mut_arg("level", |level| level.help("The worst part of the returns that cvar takes [default: 0.05]"))
}

fn interval(text: &str) -> crate::Result<(f64, f64)> {
    let ends = text.split_once(':').and_then(|(from, to)| from.trim().parse().ok().zip(to.trim().parse().ok()));
    ends.map_or_else(
        || refuse!("--lambda: '{text}' is not valid; write an interval with no step, such as -1.5:1.5"),
        Ok,
    )
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let interval = interval(arguments.get_one::<String>("interval").expect("it is required"))?;
    let requirement = arguments.get_one::<String>("require").map(|text| text.parse::<Requirement>()).transpose()?;
    let spec = flags::apply(arguments, Spec::default())?;
    let (out, frontier) = (spec.options.out.clone(), Frontier::find(spec, interval, &progress::interruptible()?)?);
    super::run::introduce(frontier.outlines.iter().cloned(), frontier.doubts.iter().cloned());
    let pick = requirement.map_or(String::new(), |requirement| format!("\n{}\n", frontier.pick(&requirement)));
    std::io::stdout().write_all(format!("{frontier}{pick}").as_bytes())?;

    let covered: f64 = frontier.policies.iter().map(|own| own.lambda_to - own.lambda_from).sum();
    if covered < (interval.1 - interval.0) * (1.0 - 1e-9) {
        notice("Note: where the interval has no policy, the values do not settle.");
    }
    notice(format_args!(
        "Took {} solves. A policy can be missed only in an interval narrower than {:.1e}, with one policy on both sides.",
        frontier.solves, frontier.spacing
    ));
    out.iter().for_each(|out| super::run::wrote(out, ""));
    Ok(())
}
