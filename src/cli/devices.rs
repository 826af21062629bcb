//! `risksweep devices`.

use std::io::Write;

use crate::{Gpu, Isa};
use bytesize::ByteSize;
use clap::{ArgMatches, Command};

pub fn command() -> Command {
    Command::new("devices").about("List the CPU's instruction sets and the GPUs")
}

pub fn execute(_: &ArgMatches) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    let sets: Vec<_> = Isa::available().into_iter().map(<&str>::from).chain(["scalar"]).collect();
    writeln!(stdout, "cpu: {} threads; {}", std::thread::available_parallelism()?, sets.join(", "))?;
    match Gpu::all() {
        Ok(gpus) => {
            for Gpu { number, name, capability: (major, minor), memory, .. } in gpus {
                writeln!(stdout, "cuda {number}: {name}; compute capability {major}.{minor}; {}", ByteSize(memory))?;
            }
        }
        Err(reason) => writeln!(stdout, "cuda: none, since {reason}")?,
    }
    Ok(())
}
