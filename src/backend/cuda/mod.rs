//! NVIDIA GPUs, through cudarc. The kernels are in `kernels/`, embedded as PTX that the driver compiles on first use.

mod device;
mod dqn;
#[cfg(test)]
mod header;
mod learner;
mod library;
mod network;
mod planner;
mod probe;
mod slices;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::ops::Range;
use std::sync::Mutex;

use bytesize::ByteSize;
use device::Device;
pub use device::Gpu;

use super::{Backend, Cpu};
use crate::engine::{Job, Method, Run, Solution};
use crate::error::{Error, Result};
use crate::num::Precision;
use crate::parallel;
use crate::progress::Progress;
use crate::spec::Options;

/// Enough runs to fill every multiprocessor of a large GPU.
const LANES_PER_DEVICE: u64 = 1 << 16;

/// The GPUs, and the CPU for the jobs that have no kernel.
pub(crate) struct Cuda(Vec<Device>, Cpu);

/// Some runs of a job, for one device to take.
struct Batch<'a> {
    job: &'a Job,
    runs: Range<usize>,
    progress: &'a Progress,
}

impl Cuda {
    /// Opens the GPUs that `options` name, or all that are usable. Each has to hold a run of `largest_run` bytes.
    pub fn open(options: &Options, cpu: Cpu, largest_run: u64) -> std::result::Result<Self, String> {
        let gpus = Gpu::all()?;
        let open = |number: usize| {
            let gpu = gpus.get(number).ok_or(format!("there is no GPU {number}, only 0 to {}", gpus.len() - 1))?;
            let device = Device::open(gpu, options.memory)?;
            if device.memory < largest_run {
                let (needed, free) = (ByteSize(largest_run), ByteSize(device.memory));
                return Err(format!("a single run needs about {needed}, past the limit of {free} free on {gpu}"));
            }
            Ok(device)
        };
        if let Some(numbers) = &options.devices {
            return numbers
                .iter()
                .copied()
                .map(open)
                .collect::<std::result::Result<_, _>>()
                .map(|devices| Self(devices, cpu));
        }
        let (opened, failed): (Vec<_>, Vec<_>) = (0..gpus.len()).map(open).partition(std::result::Result::is_ok);
        match failed.into_iter().next() {
            Some(Err(cause)) if opened.is_empty() => Err(cause),
            _ => Ok(Self(opened.into_iter().flatten().collect(), cpu)),
        }
    }

    /// Cuts `job` into as few batches as give each device one and fit its memory.
    fn batches<'a>(&self, job: &'a Job, progress: &'a Progress) -> impl Iterator<Item = Batch<'a>> + use<'a> {
        let memory = self.0.iter().map(|device| device.memory).min().unwrap_or(0);
        let fitting = memory.saturating_sub(job.memory.shared) / (job.memory.run + slices::bytes_per_run(job));
        let (runs, size) = (job.runs.len(), (fitting as usize).clamp(1, job.runs.len().div_ceil(self.0.len())));
        (0..runs).step_by(size).map(move |first| Batch { job, runs: first..runs.min(first + size), progress })
    }
}

impl Batch<'_> {
    fn configs(&self) -> &[Run] {
        &self.job.runs[self.runs.clone()]
    }

    fn kernel(&self) -> &'static str {
        self.job.kind.algorithm.kernel.expect("a batch is only made of a job that has a kernel")
    }

    fn solve(&self, device: &Device) -> Result<Vec<Solution>> {
        match (self.job.kind.algorithm.method, self.job.kind.precision) {
            (Method::Planner { .. }, Precision::F64) => planner::solve::<f64>(device, self),
            (Method::Planner { .. }, _) => planner::solve::<f32>(device, self),
            (Method::Tabular { .. }, Precision::F64) => learner::train::<f64>(device, self),
            (Method::Tabular { .. }, _) => learner::train::<f32>(device, self),
            (Method::Network, _) => dqn::train(device, self),
        }
    }
}

impl Backend for Cuda {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn device(&self) -> String {
        self.0.iter().map(|device| device.gpu.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn arithmetic(&self) -> String {
        "cuda".into()
    }

    fn lanes(&self) -> u64 {
        LANES_PER_DEVICE * self.0.len() as u64
    }

    fn transfer_bytes(&self) -> u64 {
        self.0.iter().map(|device| device.transfer_bytes).sum()
    }

    fn solve(&self, jobs: &[&Job], progress: &Progress) -> Result<Vec<Vec<Solution>>> {
        let batches = jobs
            .iter()
            .enumerate()
            .filter(|(_, job)| job.kind.has_kernel())
            .flat_map(|(index, job)| self.batches(job, progress).map(move |batch| (index, batch)));
        let queue = Mutex::new(batches.collect::<Vec<_>>().into_iter());
        let queue = || queue.lock().expect("nothing panics while holding the queue");
        let work = |device: &Device| {
            let taken = std::iter::from_fn(|| queue().next());
            let solved = taken.map(|(index, batch)| Ok::<_, Error>((index, batch.runs.start, batch.solve(device)?)));
            // After a failure, the other devices finish only the batch that they have.
            solved.collect::<Result<Vec<_>>>().inspect_err(|_| queue().by_ref().for_each(drop))
        };
        let by_device = parallel::try_map(&self.0, work)?;
        let mut parts: Vec<_> = by_device.into_iter().flatten().collect();
        parts.sort_by_key(|&(job, first, _)| (job, first));
        let on_cpu = |job: &&Job| {
            if job.kind.has_kernel() { Ok(Vec::new()) } else { Ok(self.1.solve(&[job], progress)?.remove(0)) }
        };
        let mut solutions = jobs.iter().map(on_cpu).collect::<Result<Vec<_>>>()?;
        parts.into_iter().for_each(|(job, _, part)| solutions[job].extend(part));
        Ok(solutions)
    }
}
