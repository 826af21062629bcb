//! Advances a batch in short launches, which gives progress and Ctrl-C and keeps clear of a desktop GPU's watchdog.
//! Only the unfinished runs go into each launch, so a slow run does not hold a warp of finished ones.

use std::time::Instant;

use super::Batch;
use super::device::Device;
use crate::algo::{Job, Sample, Verdict};
use crate::error::{Error, Result};
use crate::num::{Float, Pointer, device_struct};

const SECONDS_PER_LAUNCH: f64 = 0.05;
/// A run that has recorded this many points of its curve waits for the next launch.
const SAMPLES_PER_LAUNCH: usize = 128;

device_struct! {
    /// The part of a kernel's argument that changes from launch to launch.
    struct Slice<T> {
        /// The runs to advance. A run's *place* is its index here.
        active: Pointer<u32>,
        /// By place: the run's verdict, and the number of samples that it recorded.
        reports: Pointer<u32>,
        /// By place, `sample_room` each.
        samples: Pointer<Sample<T>>,
        places: u32,
        sample_room: u32,
        /// The sweeps or updates that each run may make.
        budget: u32,
        /// The `Criterion` and the `Precision`, one in each half.
        rule: u32,
    }
}

fn sample_room(job: &Job) -> usize {
    if job.keep.curves { SAMPLES_PER_LAUNCH } else { 0 }
}

pub(super) fn bytes_per_run(job: &Job) -> u64 {
    (12 + sample_room(job) * size_of::<Sample<f64>>()) as u64
}

/// Calls `launch` until every run of `batch` has ended, and returns their curves.
pub(super) fn advance<T: Float>(
    device: &Device,
    batch: &Batch,
    first_budget: u32,
    launch: impl Fn(Slice<T>) -> Result<()>,
) -> Result<Vec<Vec<Sample<T>>>> {
    let (job, runs, room) = (batch.job, batch.runs.len(), sample_room(batch.job));
    let (mut active, mut curves) = ((0..runs as u32).collect::<Vec<_>>(), vec![Vec::new(); runs]);
    let (mut on_device, reports, samples) = (device.zeros(runs)?, device.zeros(2 * runs)?, device.zeros(runs * room)?);
    let mut slice = Slice {
        active: on_device.pointer,
        reports: reports.pointer,
        samples: samples.pointer,
        places: 0,
        sample_room: room as u32,
        budget: first_budget,
        rule: job.kind.criterion as u32 | (job.kind.precision as u32) << 16,
    };
    while !active.is_empty() {
        if batch.progress.is_stopped() {
            return Err(Error::Interrupted);
        }
        let began = Instant::now();
        device.write(&active, &mut on_device)?;
        slice.places = active.len() as u32;
        launch(slice)?;
        let reports = device.download(&reports, 2 * active.len())?;
        let pace = (SECONDS_PER_LAUNCH / began.elapsed().as_secs_f64()).clamp(0.25, 4.0);
        slice.budget = (f64::from(slice.budget) * pace).clamp(1.0, f64::from(1 << 20)) as u32;

        if room > 0 {
            let samples = device.download(&samples, room * active.len())?;
            for ((&run, report), samples) in active.iter().zip(reports.chunks(2)).zip(samples.chunks(room)) {
                curves[run as usize].extend_from_slice(&samples[..report[1] as usize]);
            }
        }
        let mut verdicts = reports.iter().step_by(2);
        active.retain(|_| verdicts.next() == Some(&(Verdict::Running as u32)));
        batch.progress.add(job, slice.places as usize - active.len());
    }
    Ok(curves)
}
