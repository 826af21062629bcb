//! Where jobs run. Every backend gives the same bits, except with networks, so the choice only affects the time.

mod cpu;
mod cuda;
mod memory;
pub(crate) mod probe;
#[cfg(test)]
mod tests;

pub(crate) use cpu::Cpu;
pub use cuda::Gpu;

use crate::engine::{Job, Solution};
use crate::error::{Error, Result};
use crate::plan::Demand;
use crate::progress::Progress;
use crate::spec::{BackendChoice, Options};

pub(crate) trait Backend: Send + Sync {
    /// `cpu`, `scalar` or `cuda`.
    fn name(&self) -> &'static str;
    fn device(&self) -> String;
    /// What the last digits of `dqn` depend on.
    fn arithmetic(&self) -> String;
    /// How many runs it can usefully have in progress at once.
    fn lanes(&self) -> u64;
    /// The host memory that it takes for moving data to and from its devices.
    fn transfer_bytes(&self) -> u64 {
        0
    }
    /// The solutions of each job's runs, in order. Called from within the sweep's thread pool.
    fn solve(&self, jobs: &[&Job], progress: &Progress) -> Result<Vec<Vec<Solution>>>;
}

/// A job with this many runs for each CPU thread is taken to be faster on a GPU, where one run alone is far slower.
pub(crate) const WIDE_RUNS_PER_THREAD: u64 = 128;
/// The updates and backups that a CPU thread gets through in the half second allowed for starting a GPU.
const START_UP_WORK: f64 = 2e8;

/// The backend that `options` ask for. With `auto`, also the reason for the choice.
pub(crate) fn choose(options: &Options, cpu: Cpu, demand: &Demand) -> Result<(Box<dyn Backend>, Option<String>)> {
    let gpus = || cuda::Cuda::open(options, cpu, demand.largest_run);
    let reason = match options.backend {
        BackendChoice::Cpu | BackendChoice::Scalar => None,
        BackendChoice::Cuda => {
            let refused =
                |cause| Error::Input(format!("--backend cuda: {cause}; use --backend cpu to run without a GPU"));
            return Ok((Box::new(gpus().map_err(refused)?), None));
        }
        BackendChoice::Auto if options.devices.is_some() => {
            let refused = |cause| Error::Input(format!("--devices: {cause}; leave it out to run without a GPU"));
            return Ok((Box::new(gpus().map_err(refused)?), Some("--devices asks for it".into())));
        }
        BackendChoice::Auto if demand.work < START_UP_WORK * cpu.threads as f64 => {
            Some("the sweep is too short to repay starting a GPU".into())
        }
        BackendChoice::Auto if demand.wide_work < 0.9 * demand.work => {
            Some("too few runs share a model to keep a GPU busy".into())
        }
        BackendChoice::Auto => match gpus() {
            Ok(gpus) => return Ok((Box::new(gpus), Some("the sweep is long and wide enough for a GPU".into()))),
            Err(cause) => Some(cause),
        },
    };
    Ok((Box::new(cpu), reason))
}
