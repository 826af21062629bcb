//! The host's side of `kernels/engine/learner.cuh`.

use cudarc::driver::LaunchConfig;

use super::Batch;
use super::device::{Array, Device, Scattered};
use super::findings::{Findings, FindingsLaunch};
use super::ptx::Variant;
use super::slices::{self, Slice, Slices, Turn};
use super::tuning::Layouts;
use crate::engine::learner::{Experience, LearnerModel, LearnerRun, Transition};
use crate::engine::{CurvePoint, Run, Solution};
use crate::error::Result;
use crate::num::{Float, Pointer, device_struct};

/// The most threads of a block.
pub(super) const MOST_LEARNERS: u32 = 512;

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
        /// Null unless the model's buckets are packed.
        packed: Pointer<T>,
        starts: Pointer<u32>,
        slots: u32,
        buffer: u32,
        buffer_words: u32,
        /// 0 if all episodes begin in the row `start`.
        start_buckets: u32,
        start: u32,
        narrow: u32,
        /// The threads of a block, from the first on, that keep their tables in shared memory.
        shared_threads: u64,
    }
}

/// A learner's model on a device, with tables and buffers for a batch of runs.
pub(super) struct Learners<T> {
    pub tables: Array<T>,
    /// A launch's argument, but for its slice and its runs.
    pub launch: LearnerLaunch<T>,
    _counts: Option<Array<T>>,
    _arrays: (Array<Transition<T>>, Array<T>, [Array<u32>; 5]),
}

impl<T: Float> Learners<T> {
    pub fn new(device: &Device, batch: &Batch, model: &LearnerModel<T>) -> Result<Self> {
        let (job, count, slots, buffer) = (batch.job, batch.runs.len(), model.blank.len(), batch.job.kind.buffer);
        let (transitions, starts) = (device.upload(&model.transitions)?, device.upload(model.starts.as_flattened())?);
        let (actions, chances) = (device.upload(&model.actions)?, device.upload(&model.chances)?);
        let (first_bucket, packed) = (device.upload(&model.first_bucket)?, device.upload(model.packed.as_flattened())?);
        let tables = first_tables(device, batch, model)?;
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
            packed: if model.packed.is_empty() { Pointer::default() } else { packed.pointer },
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
            _arrays: (transitions, packed, [actions, chances, first_bucket, buffers, starts]),
        })
    }

    /// `kernel`, for this model and `batch`.
    pub fn variant(&self, kernel: String, batch: &Batch) -> Variant {
        let LearnerLaunch { narrow, first_bucket, packed, counts, start_buckets, .. } = self.launch;
        let has = [
            ("has_buckets", first_bucket.0),
            ("is_packed", packed.0),
            ("decays", counts.0),
            ("has_starts", start_buckets.into()),
        ];
        let mut fixed = slices::fixed(batch);
        fixed.extend(has.map(|(name, any)| (name, (any > 0).into())).into_iter().chain([("narrow", narrow)]));
        Variant { kernel, fixed }
    }
}

/// What each run's table starts as. Neighbours mostly start alike, so the host sends one table for all of those.
fn first_tables<T: Float>(device: &Device, batch: &Batch, model: &LearnerModel<T>) -> Result<Array<T>> {
    let (slots, start) = (model.blank.len(), |run: &Run| (run.learner.q_init.to_bits(), run.learner.policy));
    let alike: Vec<_> = batch.configs().chunk_by(|a, b| start(a) == start(b)).collect();
    let (tables, mut filled) = (device.zeros(batch.runs.len() * slots)?, 0);
    for part in device.parts::<T>(alike.len(), slots).map(|part| &alike[part]) {
        let array =
            &device.upload_each((part.len(), slots), &|index, table| model.fill(batch.job, &part[index][0], table))?;
        let firsts = (0..).zip(part).flat_map(|(index, runs)| std::iter::repeat_n(index * slots, runs.len()));
        let copies = Scattered { array, firsts: firsts.collect(), len: slots, stride: 1 };
        device.gather(&copies, &tables, filled * slots)?;
        filled += copies.firsts.len();
    }
    Ok(tables)
}

/// The threads of each multiprocessor, by where they keep their tables.
#[derive(Clone, Copy, PartialEq)]
struct Layout {
    shared: u32,
    global: u32,
}

impl Layout {
    /// Those that could be the fastest on a full device, where so many threads have `room` in shared memory.
    fn candidates(room: u32) -> Vec<Self> {
        let mixed =
            [0, 128, 256, MOST_LEARNERS].map(|global| Self { shared: room, global: global.min(MOST_LEARNERS - room) });
        let mut all: Vec<_> = mixed.into_iter().filter(|_| room > 0).collect();
        all.dedup();
        all.extend([256, MOST_LEARNERS, 2 * MOST_LEARNERS].map(|global| Self { shared: 0, global }));
        all
    }

    /// A thread for each of a multiprocessor's `runs`, as far as a block goes.
    fn spread(room: u32, runs: u32) -> Self {
        let threads = runs.next_multiple_of(32).min(MOST_LEARNERS);
        Self { shared: threads.min(room), global: threads.saturating_sub(room) }
    }
}

/// A batch whose runs have ended, on its device.
pub(super) struct Trained<'a, T> {
    device: &'a Device,
    batch: &'a Batch<'a>,
    model: LearnerModel<T>,
    runs: Array<LearnerRun<T>>,
    learners: Learners<T>,
    curves: Vec<Vec<CurvePoint>>,
}

pub(super) fn train<'a, T: Float>(device: &'a Device, batch: &'a Batch) -> Result<Trained<'a, T>> {
    let (job, config, model) = (batch.job, batch.configs(), LearnerModel::<T>::new(&batch.job.mdp));
    let runs =
        device.upload_each((config.len(), 1), &|run, own| own[0] = LearnerRun::new(job, &model, &config[run]))?;
    let learners = Learners::new(device, batch, &model)?;
    let variant = learners.variant(format!("{}_{}", batch.kernel(), T::NAME), batch);
    device.load(&variant)?;

    let (table_bytes, multiprocessors) = (size_of_val(&model.blank[..]), device.multiprocessors as u32);
    let room = ((device.shared_memory / table_bytes) as u32 / 32 * 32).min(MOST_LEARNERS);
    let candidates = Layout::candidates(room);
    let names = candidates.iter().map(|own| format!("{} shared and {} global", own.shared, own.global)).collect();
    let layouts = Some(Layouts { key: format!("{variant}, tables of 2^{} bytes", table_bytes.ilog2()), names });
    let launch = |Turn { slice, running, layout }| {
        let Layout { shared, global } =
            layout.map_or_else(|| Layout::spread(room, running.div_ceil(multiprocessors)), |index| candidates[index]);
        let threads = (shared + global).min(MOST_LEARNERS);
        let blocks = running.div_ceil(threads).min(multiprocessors * (shared + global) / threads);
        let shared_mem_bytes = (shared as usize * table_bytes) as u32;
        let shape = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes };
        let argument = LearnerLaunch { slice, runs: runs.pointer, shared_threads: shared.into(), ..learners.launch };
        // SAFETY: the learners take a `LearnerLaunch`, whose arrays were sized for the batch and outlive the launches.
        unsafe { device.launch(&variant, shape, argument) }
    };
    let curves = Slices { device, batch, known_as: &model.rows, layouts, launch: &launch }.advance(&mut |_, _| {})?;
    Ok(Trained { device, batch, model, runs, learners, curves })
}

impl<T: Float> Trained<'_, T> {
    /// Fetches the tables.
    pub fn solutions(self) -> Result<Vec<Solution>> {
        let Self { device, batch, model, runs, learners, curves } = self;
        let (runs, slots) = (device.download(&runs, 0..batch.runs.len())?, model.blank.len());
        let mut solutions: Vec<_> = batch.each_curve(curves).map(Solution::of_curve).collect();
        device.download_each(
            (&mut solutions, slots),
            &|part, tables| device.read(&learners.tables, part.start * slots, tables),
            &|index, own, table| {
                *own = runs[index].solution(
                    batch.job,
                    &batch.configs()[index],
                    &model,
                    std::mem::take(&mut own.curve),
                    table,
                );
            },
        )?;
        Ok(solutions)
    }

    /// Leaves on the device what judging the runs needs, and returns their curves.
    pub fn add_to(self, findings: &Findings) -> Result<Vec<Vec<CurvePoint>>> {
        let learner = LearnerLaunch { runs: self.runs.pointer, ..self.learners.launch };
        let launch = FindingsLaunch { learner, ..FindingsLaunch::default() };
        findings.take(self.batch, "learner", &self.model.rows, launch).map(|()| self.curves)
    }
}
