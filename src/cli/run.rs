//! `risksweep run`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytesize::ByteSize;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::{flags, notice, progress};
use crate::{Progress, Spec, Summary, Sweep};

const SYNTAX: &str = "\
A sweep is the product of its axes. Each takes a list (0.1,0.2), a range with both ends (-1.5:1.5:0.1) or a \
logarithmic range (log:0.001:10:50). An axis multiplies only the runs that it applies to.

Example:
  risksweep run --env river --algo vi,ql --lambda -1.5:1.5:0.1 --alpha 0.1,0.2 --seeds 100 --out results";

pub fn command() -> Command {
    let file = Arg::new("file").value_name("SWEEP.toml").value_parser(value_parser!(PathBuf));
    let dry_run = Arg::new("dry-run").long("dry-run").action(ArgAction::SetTrue);
    Command::new("run")
        .about("Run a sweep")
        .after_help(SYNTAX)
        .arg(file.help("A sweep file, whose keys are these flags' names. Flags override it"))
        .args(Spec::settings().map(flags::declare))
        .arg(dry_run.help("Print the number of runs, the memory and the output size, and stop"))
}

fn spec(arguments: &ArgMatches) -> crate::Result<Spec> {
    let Some(file) = arguments.get_one::<PathBuf>("file") else { return flags::apply(arguments, Spec::default()) };
    // A flag that lacks its value swallows the next flag, whose value then looks like a file. So flags are blamed first.
    let from_file = Spec::from_file(file).or_else(|error| flags::apply(arguments, Spec::default()).and(Err(error)))?;
    flags::apply(arguments, from_file)
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let spec = spec(arguments)?;
    let (out, dry_run) = (spec.options.out.clone(), arguments.get_flag("dry-run"));
    let sweep = Sweep::new(spec)?;
    introduce(sweep.outlines(), sweep.doubts());
    let mut stdout = std::io::BufWriter::new(std::io::stdout());
    if dry_run {
        writeln!(stdout, "runs: {}\nbackend: {}", sweep.runs(), sweep.backend())?;
        writeln!(
            stdout,
            "memory: about {}\noutput: about {}",
            ByteSize(sweep.memory()),
            ByteSize(sweep.output_size())
        )?;
        return Ok(stdout.flush()?);
    }

    let (began, summary) = (Instant::now(), carry_out(&sweep, &progress::interruptible()?)?);
    conclude(summary, out, began)
}

/// Says how the input was understood.
pub fn introduce(outlines: impl Iterator<Item = String>, doubts: impl Iterator<Item = String>) {
    outlines.for_each(|outline| notice(format_args!("Read {outline}.")));
    doubts.for_each(|doubt| notice(format_args!("{}{}.", doubt[..1].to_uppercase(), &doubt[1..])));
}

/// Runs `sweep`, and says on what.
pub fn carry_out(sweep: &Sweep, progress: &Progress) -> crate::Result<Option<Summary>> {
    if (1..sweep.runs()).contains(&sweep.done()) {
        notice(format_args!("Resuming after {} of {} runs.", sweep.done(), sweep.runs()));
    }
    notice(format_args!("Running on {}.", sweep.backend()));
    let summary = progress::with_bar(sweep.runs(), progress, || sweep.run(progress));
    sweep.helpers().iter().for_each(|gpu| notice(format_args!("{gpu} joined in.")));
    summary
}

/// Says where the results are, and how to see them.
pub fn wrote(out: &Path, when: &str) {
    let path = out.display().to_string();
    let quoted = if path.contains(|c: char| !(c.is_alphanumeric() || "/._-".contains(c))) {
        format!("'{}'", path.replace('\'', r"'\''"))
    } else {
        path.clone()
    };
    notice(format_args!("Wrote {path}{when}. For its figures, run: risksweep report {quoted}"));
}

/// Prints the `summary` of a sweep, and says where its results are.
pub fn conclude(summary: Option<Summary>, out: Option<PathBuf>, began: Instant) -> anyhow::Result<()> {
    if let Some(summary) = &summary {
        std::io::stdout().write_all(format!("{summary}\n").as_bytes())?;
        summary.cautions().for_each(|caution| notice(format_args!("Note: {caution}.")));
    }
    let seconds = began.elapsed().as_secs_f64();
    match (out, summary) {
        (Some(out), Some(_)) => wrote(&out, &format!(" in {seconds:.2} s")),
        (Some(out), None) => {
            notice(format_args!("{} already holds this sweep, complete. Nothing to do.", out.display()))
        }
        (None, _) => notice(format_args!("Took {seconds:.2} s. Add --out DIR to keep the results.")),
    }
    Ok(())
}
