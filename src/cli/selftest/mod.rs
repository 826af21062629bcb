//! `risksweep selftest`: every algorithm, criterion and precision, on every backend here, against `scalar`.

mod pieces;

use std::io::Write;
use std::time::Instant;

use crate::backend::probe::Platform;
use crate::criterion::Parameter;
use crate::engine::Method;
use crate::engine::learner::Experience;
use crate::{Algo, Criterion, Gpu, Isa, Row, Spec, Sweep};
use anyhow::bail;
use clap::{Arg, ArgAction, ArgMatches, Command};
use strum::VariantArray;

/// An algorithm's check, as `name=value` words.
struct Check {
    algo: Algo,
    /// Each is a sweep whose rows are compared.
    checked: &'static [&'static [&'static str]],
    /// The sweep that is timed.
    timed: &'static str,
}

/// Stands for each nested criterion that the algorithm takes, at a few values of its parameter.
const CRITERIA: &str = "criterion=*";
/// Two outcomes and many, with runs that overflow and underflow.
const SMALL: &str = "env=river,bandit size=3x4 cost=1,60 r1=0.25 spread=5 precision=f64,f32,f16,bf16";
/// Tables too large for a GPU's shared memory, and several starts.
const LARGE: &str = "size=2x120 start=uniform lambda=-0.2 precision=f64,f32";
/// A model that one run spreads over a whole GPU.
const WIDE: &str = "size=100x200 lambda=-0.2";
/// In `f64` alone, where the best policy ends its episodes and where it does not.
const LOOPING: &str = "size=3x4 cost=1,-1";
const ONLINE: &str = "episodes=130 max-steps=6 alpha-decay=0,0.6";
const REPLAY: &str = "episodes=8 max-steps=30 buffer=24 warmup=6 batch=10 seeds=2";
const PLANNING: &str = "lambda=-1.5:1.5:0.0001";
const LEARNING: &str = "lambda=-1.5:1.5:0.1 seeds=256 episodes=300";

impl Check {
    /// The sweeps follow from what the algorithm declares, so a new algorithm is checked like those that it resembles.
    fn of(algo: Algo) -> Option<Self> {
        let algorithm = algo.declared();
        let (checked, timed): (&[&[&str]], _) = match algorithm.method {
            _ if algorithm.kernel.is_none() => return None,
            Method::Evaluation => return None,
            Method::LongRun => (&[&[LOOPING, CRITERIA, "max-iterations=30"]], "lambda=-1.5:1.5:0.01"),
            Method::Planner { is_damped: true, .. } => (
                &[&[SMALL, CRITERIA, "alpha=0.3,1 alpha-decay=0,0.6 max-iterations=40"], &[LARGE]],
                "lambda=-1.5:1.5:0.001",
            ),
            Method::Planner { evaluates_policies: true, .. } => {
                (&[&[SMALL, CRITERIA, "gamma=0.9,1 max-iterations=4"], &[LARGE, "gamma=0.9"]], PLANNING)
            }
            Method::Planner { .. } => (
                &[
                    &[SMALL, CRITERIA, "gamma=0.9,1 max-iterations=140"],
                    &[SMALL, CRITERIA, "horizon=5"],
                    &[SMALL, "criterion=erm,evar lambda=-0.5 level=0.3 horizon=6 tolerance=0.01"],
                    &["size=3x4 gamma=0.5,1 horizon=9 criterion=static-cvar,static-var level=0.3,0.8"],
                    &["env=cliff size=3 gamma=0.3 criterion=static-cvar,static-var level=0.1 tolerance=0.05"],
                    &["env=cliff size=3 gamma=0.9 limit=falls=0.04"],
                    &[LARGE, "horizon=9"],
                    &[WIDE, "horizon=2"],
                ],
                PLANNING,
            ),
            Method::Tabular { experience: Experience::Replay, .. } => {
                (&[&[SMALL, CRITERIA, REPLAY], &[LARGE, REPLAY]], "lambda=-1.5:1.5:0.1 seeds=64 episodes=50")
            }
            Method::Tabular { experience: Experience::Episodes, .. } => {
                (&[&[SMALL, CRITERIA, "policy=uniform", ONLINE], &[LARGE, ONLINE]], LEARNING)
            }
            Method::Tabular { .. } if algorithm.predicts() => {
                (&[&[SMALL, "lambda=-0.2 policy=optimal,uniform", ONLINE], &[LARGE, ONLINE]], LEARNING)
            }
            Method::Tabular { .. } => (&[&[SMALL, CRITERIA, ONLINE], &[LARGE, ONLINE]], LEARNING),
            // Networks promise no equal bits across backends, so their runs take a single step from the same weights.
            Method::Network => (
                &[&["size=3 net=cnn,mlp targets=table,direct lambda=-0.5 episodes=1 max-steps=4 warmup=1 seeds=3"]],
                "lambda=-0.5,0.5 episodes=2 max-steps=500 warmup=100",
            ),
        };
        Some(Self { algo, checked, timed })
    }

    fn has_network(&self) -> bool {
        self.algo.declared().method == Method::Network
    }

    /// What the timed sweep is run with, one at a time.
    fn variants(&self) -> &'static [&'static str] {
        match self.algo.declared().method {
            Method::Network => &["targets=table", "targets=direct"],
            Method::LongRun => &["precision=f64"],
            _ => &["precision=f64", "precision=f32"],
        }
    }
}

pub fn command() -> Command {
    let flag = |name, help| Arg::new(name).long(name).help(help).action(ArgAction::SetTrue);
    Command::new("selftest")
        .about("Check that every instruction set and GPU here agrees with the scalar code, and print their rates")
        .arg(flag("require-gpu", "Fail if there is no GPU to check"))
        .arg(flag("no-rates", "Only check, without the timed sweeps"))
}

/// Runs the sweep of `name=value` words, and returns its rows and the seconds that it took.
fn sweep(words: &[&str]) -> crate::Result<(Vec<Row>, f64)> {
    let spec = Spec::parse(&format!("{} no-evaluate=true", words.join(" ")))?;
    let (sweep, began) = (Sweep::new(spec)?, Instant::now());
    Ok((sweep.collect()?.into_iter().flat_map(|rows| rows.rows).collect(), began.elapsed().as_secs_f64()))
}

fn criteria(algo: Algo) -> String {
    let taken = || Criterion::nested().filter(|&criterion| (algo.declared().objection)(criterion).is_none());
    let values = taken().filter_map(|criterion| criterion.traits().parameter).map(|parameter| match parameter {
        Parameter::Lambda => "lambda=-1.5,0,1e-20,0.7",
        Parameter::Kappa => "kappa=-0.5",
        Parameter::Beta => "beta=0.1",
        Parameter::Level => "level=0.3",
        Parameter::Radius => "radius=0.1",
    });
    let names: Vec<_> = taken().map(<&str>::from).collect();
    format!("criterion={} {}", names.join(","), values.collect::<Vec<_>>().join(" "))
}

impl Check {
    fn rows(&self, backend: &str) -> crate::Result<Vec<Row>> {
        let common = format!("algo={} {backend} save=values,curves", self.algo);
        let criteria = criteria(self.algo);
        let rows = |words: &&[&str]| Ok(sweep(&[&words.join(" ").replace(CRITERIA, &criteria), &common])?.0);
        let sweeps = self.checked.iter().map(rows);
        Ok(sweeps.collect::<crate::Result<Vec<_>>>()?.concat())
    }

    /// Whether each row is as `expected`. One that is missing, or one too many, is not.
    fn compare(&self, rows: &[Row], expected: &[Row]) -> Vec<bool> {
        let agrees = |(row, expected): (&Row, &Row)| match self.has_network() {
            true => row.solution.updates == Some(1) && row.solution.is_close_to(&expected.solution),
            false => row == expected,
        };
        (0..rows.len().max(expected.len())).map(|at| rows.get(at).zip(expected.get(at)).is_some_and(agrees)).collect()
    }

    fn rate(&self, backend: &str, variant: &str) -> crate::Result<String> {
        let has_network = self.has_network();
        let seeds = if !has_network {
            ""
        } else if backend.contains("cuda") {
            "seeds=128"
        } else {
            "seeds=4"
        };
        let (rows, seconds) = sweep(&[&format!("algo={}", self.algo), self.timed, backend, variant, seeds])?;
        let work: u64 = rows.iter().filter_map(|row| row.solution.updates.or(row.solution.iterations)).sum();
        let unit = if rows[0].solution.updates.is_some() { "updates" } else { "iterations" };
        let (scale, prefix) = if has_network { (1.0, "") } else { (1e6, "M ") };
        Ok(format!(
            "  {} {:8.2} {prefix}{unit}/s",
            variant.rsplit('=').next().unwrap_or(variant),
            work as f64 / seconds / scale
        ))
    }
}

pub fn execute(arguments: &ArgMatches) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    let mut platforms: Vec<_> = Isa::available().into_iter().map(|isa| Platform::cpu(Some(isa))).collect();
    match Gpu::all() {
        Ok(gpus) => gpus.into_iter().try_for_each(|gpu| Platform::gpu(gpu).map(|own| platforms.push(own)))?,
        Err(reason) if arguments.get_flag("require-gpu") => bail!("no GPU was checked, since {reason}"),
        Err(reason) => writeln!(stdout, "No GPU is checked, since {reason}.")?,
    }

    let mut failures = 0;
    let mut tell = |what: &str, platform: &Platform, (agreed, unit): (Vec<bool>, &str), rates: &str| {
        let name = platform.gpu.as_ref().map_or(platform.name.clone(), Gpu::to_string);
        let differing = agreed.iter().filter(|&&agrees| !agrees).count();
        let verdict = if differing == 0 { "ok".into() } else { format!("FAILED: {differing} differ") };
        failures += differing;
        writeln!(stdout, "{what:<14} {name:<8} {:4} {unit} {verdict}{rates}", agreed.len())
    };
    for platform in &platforms {
        tell("criteria", platform, (pieces::criteria(platform)?, "forms"), "")?;
        tell("networks", platform, (pieces::networks(platform)?, "phases"), "")?;
    }
    for check in Algo::VARIANTS.iter().copied().filter_map(Check::of) {
        let expected = check.rows("backend=scalar threads=1")?;
        for platform in &platforms {
            let agreed = check.compare(&check.rows(&platform.settings)?, &expected);
            let timed = check.variants().iter().filter(|_| !arguments.get_flag("no-rates"));
            let rates =
                timed.map(|variant| check.rate(&platform.settings, variant)).collect::<crate::Result<String>>()?;
            tell(check.algo.into(), platform, (agreed, "runs"), &rates)?;
        }
    }
    if failures > 0 {
        bail!("{failures} results differ from the scalar backend");
    }
    Ok(())
}
