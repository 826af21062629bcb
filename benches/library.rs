//! The Rust side of `python -m benches`: does one thing through the library, and prints the seconds that it took.
//!
//! usage: library run|read|frontier NAME=VALUE... | merge OUT SHARD... | report FOLDER | returns FOLDER

use std::path::Path;
use std::time::Instant;

use risksweep::{Frontier, Progress, Report, Result, Returns, Spec, Stored, Sweep, merge};

fn spec(settings: &[&str]) -> Result<Spec> {
    Spec::default().with_all(settings.iter().filter_map(|word| word.split_once('=')))
}

fn main() -> anyhow::Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let (words, progress): (Vec<&str>, _) = (words.iter().map(String::as_str).collect(), Progress::default());
    let began = Instant::now();
    match words[..] {
        ["run", ref settings @ ..] => _ = Sweep::new(spec(settings)?)?.run(&progress)?,
        ["read", ref settings @ ..] => _ = Sweep::new(spec(settings)?)?,
        ["frontier", ref settings @ ..] => _ = Frontier::find(spec(settings)?, (-1.0, 1.0), &progress)?,
        ["merge", out, ref shards @ ..] => _ = merge(shards, Path::new(out), &progress)?,
        ["report", folder] => _ = Report::of_folder(Path::new(folder))?.write(Path::new(folder))?,
        ["returns", folder] => _ = Returns::of_run(&Stored::open(folder)?, 0, &progress)?.evar(0.05, &progress)?,
        _ => return Ok(()),
    }
    println!("{}", began.elapsed().as_secs_f64());
    Ok(())
}
