//! The host's side of `kernels/engine/learner.cuh`.

use cudarc::driver::LaunchConfig;

use super::Batch;
use super::device::{Array, Device};
use super::slices::{self, Slice};
use crate::engine::Solution;
use crate::engine::learner::{Experience, LearnerModel, LearnerRun, Transition};
use crate::error::Result;
use crate::num::{Float, Pointer, device_struct};
use crate::parallel;

device_struct! {
    struct LearnerLaunch<T> {
        slice: Slice<T>,
        runs: Pointer<LearnerRun<T>>,
        /// By run: its `slots`, how often each was updated (null unless the step decays), and its `buffer_words`.
        tables: Pointer<T>,
        counts: Pointer<T>,
        buffers: Pointer<u32>,
        actions: Pointer<u32>,
        /// Null if each slot has one bucket.
        first_bucket: Pointer<u32>,
        chances: Pointer<u32>,
        transitions: Pointer<Transition<T>>,
        starts: Pointer<u32>,
        slots: u32,
        buffer: u32,
        buffer_words: u32,
        /// 0 if all episodes begin in the row `start`.
        start_buckets: u32,
        start: u32,
        narrow: u32,
    }
}

/// A learner's model on a device, with tables and buffers for a batch of runs.
pub(super) struct Learners<T> {
    pub tables: Array<T>,
    /// A launch's argument, but for its slice and its runs.
    pub launch: LearnerLaunch<T>,
    _counts: Option<Array<T>>,
    _arrays: (Array<Transition<T>>, [Array<u32>; 5]),
}

impl<T: Float> Learners<T> {
    pub fn new(device: &Device, batch: &Batch, model: &LearnerModel<T>) -> Result<Self> {
        let (job, count, slots, buffer) = (batch.job, batch.runs.len(), model.blank.len(), batch.job.kind.buffer);
        let (transitions, starts) = (device.upload(&model.transitions)?, device.upload(model.starts.as_flattened())?);
        let (actions, chances) = (device.upload(&model.actions)?, device.upload(&model.chances)?);
        let first_bucket = device.upload(&model.first_bucket)?;
        let (tables, _) =
            device.upload_each((count, slots), |run, table| model.fill(job, &batch.configs()[run], table))?;
        let has_episodes = job.kind.algorithm.experience() == Some(Experience::Episodes);
        let buffer_words = buffer + if has_episodes { model.actions.len() as u32 } else { buffer };
        let buffers = device.zeros(buffer_words as usize * count)?;
        let counts = job.kind.decays.then(|| device.zeros(slots * count)).transpose()?;
        let launch = LearnerLaunch {
            tables: tables.pointer,
            counts: counts.as_ref().map_or(Pointer::default(), |counts| counts.pointer),
            buffers: buffers.pointer,
            actions: actions.pointer,
            first_bucket: if model.first_bucket.is_empty() { Pointer::default() } else { first_bucket.pointer },
            chances: chances.pointer,
            transitions: transitions.pointer,
            starts: starts.pointer,
            slots: slots as u32,
            buffer,
            buffer_words,
            start_buckets: model.only_start().map_or(model.starts.len() as u32, |_| 0),
            start: model.only_start().unwrap_or_default(),
            narrow: model.short_width().unwrap_or(0),
            ..LearnerLaunch::default()
        };
        Ok(Self {
            tables,
            launch,
            _counts: counts,
            _arrays: (transitions, [actions, chances, first_bucket, buffers, starts]),
        })
    }
}

pub(super) fn train<T: Float>(device: &Device, batch: &Batch) -> Result<Vec<Solution>> {
    let (job, config, count) = (batch.job, batch.configs(), batch.runs.len());
    let model = LearnerModel::<T>::new(&job.mdp);
    let slots = model.blank.len();
    let runs: Vec<_> = parallel::map_indices(count, 1024, |run| LearnerRun::new(job, &model, &config[run]));
    let (runs, learners) = (device.upload(&runs)?, Learners::new(device, batch, &model)?);

    // A step is a chain of dependent loads from the table, so the table goes in shared memory if a multiprocessor
    // then still holds two warps.
    let warp_bytes = 32 * slots * size_of::<T>();
    let (place, threads, shared) =
        if 2 * warp_bytes <= device.shared_memory { ("shared", 32, warp_bytes) } else { ("global", 128, 0) };
    let kernel = format!("{}_{}_{place}", batch.kernel(), T::NAME);
    let advance = |slice: Slice<T>| {
        let (grid_dim, block_dim) = ((slice.places.div_ceil(threads), 1, 1), (threads, 1, 1));
        let shape = LaunchConfig { grid_dim, block_dim, shared_mem_bytes: shared as u32 };
        // SAFETY: the learners take a `LearnerLaunch`, whose arrays were sized for the batch and outlive the launches.
        unsafe { device.launch(&kernel, shape, LearnerLaunch { slice, runs: runs.pointer, ..learners.launch }) }
    };
    let curves = slices::advance(device, batch, &model.rows, advance, |_, _| {})?;

    let runs = device.download(&runs, 0..count)?;
    device.download_each(
        (curves, slots),
        |part| device.download(&learners.tables, part.start * slots..part.end * slots),
        |index, curve, table| runs[index].solution(job, &config[index], &model, curve, table),
    )
}
