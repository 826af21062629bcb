//! Where jobs run. Every backend gives the same bits, except with networks, so the choice only affects the time.

mod cpu;
mod cuda;
mod memory;
pub(crate) mod probe;
#[cfg(test)]
mod tests;

pub(crate) use cpu::Cpu;
pub(crate) use cuda::Cuda;
pub use cuda::Gpu;

use crate::error::{Error, Result};
use crate::plan::Demand;
use crate::spec::{BackendChoice, Options};

/// A job with this many runs for each CPU thread is taken to be faster on a GPU, where one run alone is far slower.
pub(crate) const WIDE_RUNS_PER_THREAD: u64 = 128;
/// Roughly the updates and backups that a CPU thread does in a second.
pub(crate) const WORK_PER_SECOND: f64 = 2e8;
/// Work that keeps the CPU busy for less than so many seconds does not repay starting a GPU.
pub(crate) const START_UP_SECONDS: f64 = 1.0;

/// What a sweep runs on.
pub(crate) enum Backend {
    Cpu,
    /// The CPU starts at once, and GPUs join it if that is worth their while.
    CpuThenGpus,
    Gpus(Vec<Cuda>),
}

impl Backend {
    /// The one that `options` ask for. With `auto`, also the reason for the choice. A sweep that has networks cannot mix
    /// backends, so it keeps to the `arithmetic` of any runs that it already has.
    pub fn choose(
        options: &Options,
        cpu: Cpu,
        demand: &Demand,
        arithmetic: impl Fn() -> Option<String>,
    ) -> Result<(Self, Option<String>)> {
        let gpus = || Cuda::open(options, cpu, demand.largest_run).map(Self::Gpus);
        let gpus_since = |reason: &str| gpus().map_or_else(|cause| (Self::Cpu, cause), |gpus| (gpus, reason.into()));
        let (backend, reason) = match options.backend {
            BackendChoice::Cpu | BackendChoice::Scalar => return Ok((Self::Cpu, None)),
            BackendChoice::Cuda => {
                let refused = |cause| format!("--backend cuda: {cause}; use --backend cpu to run without a GPU");
                return Ok((gpus().map_err(refused).map_err(Error::Input)?, None));
            }
            BackendChoice::Auto if options.devices.is_some() => {
                let refused = |cause| format!("--devices: {cause}; leave it out to run without a GPU");
                (gpus().map_err(refused).map_err(Error::Input)?, "--devices asks for it".into())
            }
            BackendChoice::Auto => match demand.has_networks.then(arithmetic).flatten().as_deref() {
                Some(Cuda::NAME) => gpus_since("its earlier dqn runs were made on a GPU"),
                Some(_) => (Self::Cpu, "its earlier dqn runs were made on the CPU".into()),
                None if demand.wide_work < 0.5 * demand.work => {
                    (Self::Cpu, "too few runs share a model to keep a GPU busy".into())
                }
                None if !demand.has_networks => (Self::CpuThenGpus, "any GPU joins in if the sweep is long".into()),
                None if demand.work < START_UP_SECONDS * WORK_PER_SECOND * cpu.threads as f64 => {
                    (Self::Cpu, "the sweep is too short to repay starting a GPU".into())
                }
                None => gpus_since("the sweep is long and wide enough for a GPU"),
            },
        };
        Ok((backend, Some(reason)))
    }

    /// The name and the device of what the sweep starts on, and what the last digits of `dqn` depend on there.
    pub fn describe(&self, cpu: Cpu) -> [String; 3] {
        match self {
            Self::Cpu | Self::CpuThenGpus => [cpu.name().into(), cpu.device(), cpu.arithmetic()],
            Self::Gpus(streams) => [Cuda::NAME.into(), Cuda::devices(streams), Cuda::NAME.into()],
        }
    }
}
