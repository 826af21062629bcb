//! NVIDIA GPUs, through cudarc. The kernels are in `kernels/`, embedded as PTX that the driver compiles on first use.

mod briefs;
mod context;
mod device;
mod dqn;
mod findings;
mod gpu;
#[cfg(test)]
mod header;
mod learner;
mod library;
mod network;
mod planner;
mod probe;
mod ptx;
mod slices;
mod target;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tuning;

use std::ops::Range;

use bytesize::ByteSize;
use context::Context;
use device::Device;
pub use gpu::Gpu;
use planner::Planners;

use super::Cpu;
use crate::engine::target::Layers;
use crate::engine::{CurvePoint, Job, Method, Processor, Run, Solution, Solutions};
use crate::error::Result;
use crate::num::Precision;
use crate::plan::Window;
use crate::progress::Progress;
use crate::spec::Options;

/// The windows that a GPU has in progress. While the kernels of one run, the host prepares or finishes the others.
const STREAMS: u64 = 3;
/// A stream is only worth having with memory for so many of the largest runs.
const FEWEST_RUNS: u64 = 64;

/// One stream of a GPU, and the CPU for the jobs that have no kernel.
pub(crate) struct Cuda {
    device: Device,
    cpu: Cpu,
}

/// Some runs of a job, which fit on a device together.
struct Batch<'a> {
    job: &'a Job,
    runs: Range<usize>,
    /// Whether the host needs a planner's policy at each step.
    keeps_steps: bool,
    progress: &'a Progress,
}

impl Cuda {
    pub const NAME: &str = "cuda";
    /// Enough runs to fill every multiprocessor of a large GPU.
    pub const LANES: u64 = 1 << 16;

    /// The streams of the GPUs that `options` name, or of all that are usable. Each holds a run of `largest_run` bytes.
    pub fn open(options: &Options, cpu: Cpu, largest_run: u64) -> std::result::Result<Vec<Self>, String> {
        let gpus = Gpu::all()?;
        let numbers = options.devices.clone().unwrap_or_else(|| (0..gpus.len()).collect());
        // Each stream's window can have a model of its own on the host, and is prepared there.
        let most_streams = (cpu.memory / (4 * largest_run).max(1)).max(1);
        let open = |&number: &usize| {
            let gpu = gpus.get(number).ok_or(format!("there is no GPU {number}, only 0 to {}", gpus.len() - 1))?;
            let (context, failed) =
                (Context::of(gpu)?, |error| format!("{gpu} cannot be opened: {}", gpu::explain(error)));
            let free = context.cuda.mem_get_info().map_err(failed)?.0 as u64 / 4 * 3;
            let memory = options.memory.map_or(free, |memory| memory.min(free));
            if memory < largest_run {
                let (needed, free) = (ByteSize(largest_run), ByteSize(memory));
                return Err(format!("a single run needs about {needed}, past the limit of {free} free on {gpu}"));
            }
            let streams = (memory / (FEWEST_RUNS * largest_run).max(1))
                .min(most_streams / numbers.len() as u64)
                .clamp(1, STREAMS);
            let stream = |_| Ok(Self { device: Device::new(context.clone(), memory / streams).map_err(failed)?, cpu });
            (0..streams).map(stream).collect::<std::result::Result<Vec<_>, String>>()
        };
        let (opened, failed): (Vec<_>, Vec<_>) = numbers.iter().map(open).partition(std::result::Result::is_ok);
        match failed.into_iter().next() {
            Some(Err(cause)) if opened.is_empty() || options.devices.is_some() => Err(cause),
            _ => Ok(opened.into_iter().flatten().flatten().take(most_streams as usize).collect()),
        }
    }

    pub fn gpu(&self) -> &Gpu {
        &self.device.gpu
    }

    /// The GPUs of these `streams`, each once.
    pub fn gpus(streams: &[Self]) -> impl Iterator<Item = &Gpu> {
        streams.chunk_by(|a, b| a.gpu().number == b.gpu().number).map(|own| own[0].gpu())
    }

    /// Their names.
    pub fn devices(streams: &[Self]) -> String {
        Self::gpus(streams).map(|gpu| gpu.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// The host memory that it takes for moving data to and from its device.
    pub fn transfer_bytes(&self) -> u64 {
        self.device.transfer_bytes
    }

    /// The solutions of each job's runs, in order. Where the device can judge them, they have a verdict.
    pub fn solve_window(&self, window: &Window, progress: &Progress) -> Result<Vec<Solutions>> {
        if self.can_brief(window) {
            return self.brief(window, progress);
        }
        window.solve(self, progress)
    }

    /// The solutions of its runs, from their whole tables.
    fn solve_job(&self, job: &Job, progress: &Progress) -> Result<Vec<Solution>> {
        if !job.kind.has_kernel() {
            return Ok(self.cpu.solve(&[job], progress)?.remove(0));
        }
        let (device, mut solutions) = (&self.device, Vec::new());
        for batch in &Batch::all(job, device.memory, job.keeps_steps(), progress) {
            solutions.append(&mut match (job.kind.algorithm.method, job.kind.precision) {
                (Method::Tabular { .. }, Precision::F64) => learner::train::<f64>(device, batch)?.solutions(),
                (Method::Tabular { .. }, _) => learner::train::<f32>(device, batch)?.solutions(),
                (Method::Network, _) => dqn::train(device, batch),
                (_, Precision::F64) => Planners::<f64>::new(device, batch)?.solutions(),
                _ => Planners::<f32>::new(device, batch)?.solutions(),
            }?);
        }
        Ok(solutions)
    }
}

impl Processor for Cuda {
    fn solve(&self, jobs: &[&Job], progress: &Progress) -> Result<Vec<Vec<Solution>>> {
        jobs.iter().map(|job| self.solve_job(job, progress)).collect()
    }

    fn layers(&self) -> Box<dyn Layers + '_> {
        Box::new(target::GpuLayers::new(&self.device))
    }

    fn memory(&self) -> u64 {
        self.device.memory.min(self.cpu.memory)
    }

    fn is_concurrent(&self) -> bool {
        false
    }
}

impl<'a> Batch<'a> {
    /// Cuts `job` into as few batches as fit in so many bytes of `memory`.
    fn all(job: &'a Job, memory: u64, keeps_steps: bool, progress: &'a Progress) -> Vec<Self> {
        let fitting =
            memory.saturating_sub(job.memory.shared) / (job.memory.run + slices::bytes_per_run(job, keeps_steps));
        let runs = job.runs.len();
        let size = runs.div_ceil(runs.div_ceil((fitting as usize).max(1)).max(1)).max(1);
        (0..runs)
            .step_by(size)
            .map(|first| Self { job, runs: first..runs.min(first + size), keeps_steps, progress })
            .collect()
    }

    fn configs(&self) -> &[Run] {
        &self.job.runs[self.runs.clone()]
    }

    /// A curve for each run, from what [`slices::Slices::advance`] returns.
    fn each_curve(&self, curves: Vec<Vec<CurvePoint>>) -> impl Iterator<Item = Vec<CurvePoint>> + use<> {
        curves.into_iter().chain(std::iter::repeat(Vec::new())).take(self.runs.len())
    }

    fn kernel(&self) -> &'static str {
        self.job.kind.algorithm.kernel.expect("a batch is only made of a job that has a kernel")
    }
}
