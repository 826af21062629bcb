//! `risksweep selftest`: every algorithm, criterion and precision, on every backend here, against `scalar`.

use std::io::Write;
use std::time::Instant;

use anyhow::bail;
use clap::{Arg, ArgAction, ArgMatches, Command};
use risksweep::{Criterion, Gpu, Isa, Precision, Row, Spec, Sweep};
use strum::VariantNames;

/// Each algorithm with the flags of its check, and the flags of the sweep that is timed.
const ALGORITHMS: [(&str, &str, &str); 4] = [
    ("vi", "gamma=0.9,1 max-iterations=150", "lambda=-1.5:1.5:0.0001"),
    ("vi-damped", "alpha=0.3,1 max-iterations=140", "lambda=-1.5:1.5:0.001"),
    ("ql", "alpha=0.3,1 episodes=130 max-steps=12 seeds=2", "lambda=-1.5:1.5:0.1 seeds=256 episodes=300"),
    (
        "ql-replay",
        "episodes=8 max-steps=30 buffer=24 warmup=6 batch=10 seeds=3",
        "lambda=-1.5:1.5:0.1 seeds=64 episodes=50",
    ),
];
/// Two outcomes and many; runs that overflow and underflow; and tables too large for a GPU's shared memory.
const MODELS: [&str; 3] = ["size=3x4 cost=1,60", "env=bandit r1=0.25 spread=5", "size=2x120"];
const LAMBDAS: &str = "lambda=-1.5,-0.2,0,1e-20,0.7";

/// `dqn` promises no equal bits across backends, so its runs are short enough for rounding to stay small.
const DQN_CHECKED: &str = "algo=dqn size=3 net=cnn,mlp targets=table,direct lambda=-0.5 episodes=2 max-steps=8 warmup=4 \
                           batch=6 save=values,curves";
const DQN_TIMED: &str = "algo=dqn lambda=-0.5,0.5 episodes=2 max-steps=500 warmup=100 no-evaluate=true";

pub fn command() -> Command {
    let flag = |name, help| Arg::new(name).long(name).help(help).action(ArgAction::SetTrue);
    Command::new("selftest")
        .about("Check that every instruction set and GPU here agrees with the scalar code, and print their rates")
        .arg(flag("require-gpu", "Fail if there is no GPU to check"))
        .arg(flag("no-rates", "Only check, without the timed sweeps"))
}

/// Runs the sweep of `name=value` words, and returns its rows and the seconds that it took.
fn sweep(words: &[&str]) -> risksweep::Result<(Vec<Row>, f64)> {
    let mut settings = words.iter().flat_map(|words| words.split_whitespace()).filter_map(|word| word.split_once('='));
    let sweep = Sweep::new(settings.try_fold(Spec::default(), |spec, (name, text)| spec.with(name, text))?)?;
    let began = Instant::now();
    Ok((sweep.collect()?.into_iter().flat_map(|rows| rows.rows).collect(), began.elapsed().as_secs_f64()))
}

/// Starts a backend's line, and returns the number of runs that differ.
fn report(stdout: &mut impl Write, algo: &str, backend: &str, runs: usize, differing: usize) -> std::io::Result<usize> {
    let verdict = if differing == 0 { "ok".into() } else { format!("FAILED: {differing} differ") };
    write!(stdout, "{algo:<10} {backend:<8} {runs} runs {verdict}").map(|()| differing)
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    let cpu = |isa| (<&str>::from(isa).to_owned(), format!("backend=cpu isa={}", <&str>::from(isa)));
    let mut backends: Vec<_> = Isa::available().into_iter().map(cpu).collect();
    match Gpu::all() {
        Ok(gpus) => {
            backends.extend(gpus.iter().map(|gpu| (gpu.to_string(), format!("backend=cuda devices={}", gpu.number))))
        }
        Err(reason) if arguments.get_flag("require-gpu") => bail!("no GPU was checked, since {reason}"),
        Err(reason) => writeln!(stdout, "No GPU is checked, since {reason}.")?,
    }

    let all = format!("criterion={} precision={}", Criterion::VARIANTS.join(","), Precision::VARIANTS.join(","));
    let mut failures = 0;
    for (algo, checked, timed) in ALGORITHMS {
        let chosen = format!("algo={algo}");
        let check = |backend: &str| -> risksweep::Result<Vec<Row>> {
            let on = |model| sweep(&[&chosen, &all, LAMBDAS, checked, model, backend, "save=values,curves"]);
            Ok(MODELS
                .map(on)
                .into_iter()
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .flat_map(|(rows, _)| rows)
                .collect())
        };
        let expected = check("backend=scalar")?;
        for (name, backend) in &backends {
            let rows = check(backend)?;
            let differing = (0..expected.len()).filter(|&run| rows.get(run) != Some(&expected[run])).count();
            failures += report(&mut stdout, algo, name, expected.len(), differing)?;
            for precision in ["f64", "f32"].into_iter().filter(|_| !arguments.get_flag("no-rates")) {
                let (rows, seconds) =
                    sweep(&[&chosen, timed, backend, &format!("precision={precision} no-evaluate=true")])?;
                let work: u64 = rows.iter().filter_map(|row| row.solution.updates.or(row.solution.iterations)).sum();
                let unit = if algo.starts_with("vi") { "sweeps" } else { "updates" };
                write!(stdout, "  {precision} {:7.2} M {unit}/s", work as f64 / seconds / 1e6)?;
            }
            writeln!(stdout)?;
        }
    }
    let check = |backend: &str| sweep(&[DQN_CHECKED, backend]).map(|(rows, _)| rows);
    let expected = check("backend=scalar")?;
    for (name, backend) in &backends {
        let rows = check(backend)?;
        let differing =
            rows.iter().zip(&expected).filter(|(row, expected)| !row.solution.is_close_to(&expected.solution)).count();
        failures += report(&mut stdout, "dqn", name, expected.len(), differing)?;
        for targets in ["table", "direct"].into_iter().filter(|_| !arguments.get_flag("no-rates")) {
            let seeds = if backend.contains("cuda") { "seeds=128" } else { "seeds=4" };
            let (rows, seconds) = sweep(&[DQN_TIMED, seeds, backend, &format!("targets={targets}")])?;
            let updates: u64 = rows.iter().filter_map(|row| row.solution.updates).sum();
            write!(stdout, "  cnn, {targets} {:.0} updates/s", updates as f64 / seconds)?;
        }
        writeln!(stdout)?;
    }
    if failures > 0 {
        bail!("{failures} runs differ from the scalar backend");
    }
    Ok(())
}
