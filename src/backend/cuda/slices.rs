//! Advances a batch in short launches, which gives progress and Ctrl-C and keeps clear of a desktop GPU's watchdog.
//! The finished runs are taken out from time to time, so a slow run does not hold a warp of them.

use super::Batch;
use super::device::{Array, Device};
use super::tuning::{Effort, Layouts};
use crate::criterion::Criterion;
use crate::engine::{CurvePoint, Job, RunState};
use crate::error::{Error, Result};
use crate::num::{Float, Pointer, Precision, device_struct};

/// A run that has made this many records waits for the next launch. Long records have less room.
const MOST_RECORDS: usize = 128;
const MOST_NUMBERS: usize = 1 << 14;
pub(super) const REPORT_LENGTH: usize = 3;
/// A record of an episode or an iteration starts with its largest utility, its return, and the bits of its steps.
pub(super) const RECORD_HEAD: usize = 3;

/// So many runs for each multiprocessor fill a GPU in any layout.
const FULL: usize = 512;

device_struct! {
    /// What the threads of a launch share. It starts as zeros.
    struct Tally {
        /// When the launch has to end, once the first thread has set it.
        deadline: u64,
        /// The steps or sweeps that it has done.
        work: u64,
        /// The places that threads have taken, in a kernel where they take their own.
        taken: u32,
        /// The runs that have ended in it.
        ended: u32,
    }
}

device_struct! {
    /// The part of a kernel's argument that changes from launch to launch. `kernels/engine/slice.cuh` writes to it.
    struct Slice<T> {
        /// The runs to advance, of which some may have ended. A run's *place* is its index here.
        active: Pointer<u32>,
        /// By place: the run's state, the number of records that it made, and a word for the kernel.
        reports: Pointer<u32>,
        /// By place, `room` each.
        records: Pointer<T>,
        /// The start states, as the kernel knows them.
        starts: Pointer<u32>,
        tally: Pointer<Tally>,
        start_count: u32,
        record_length: u32,
        places: u32,
        room: u32,
        /// The `Criterion` and the `Precision`, as [`rule`] packs them.
        rule: u32,
        /// The time that the launch may take.
        nanoseconds: u32,
    }
}

pub(super) fn rule(criterion: Criterion, precision: Precision) -> u32 {
    criterion as u32 | (precision as u32) << 16
}

/// One launch, as a kernel's host code is asked for it.
pub(super) struct Turn<T> {
    pub slice: Slice<T>,
    /// The runs that have yet to end.
    pub running: u32,
    /// Which of the kernel's [`Layouts`] to use, if that is not left to a rule of thumb.
    pub layout: Option<usize>,
}

/// The length of a record, and the number that a run has room for.
fn records(job: &Job, has_policy: bool) -> (usize, usize) {
    let policy = if has_policy { job.mdp.acting_states().count() } else { 0 };
    let length = RECORD_HEAD + job.mdp.start_states().count() + policy;
    (length, if job.outputs.curves || has_policy { (MOST_NUMBERS / length).clamp(1, MOST_RECORDS) } else { 0 })
}

pub(super) fn bytes_per_run(job: &Job, keeps_steps: bool) -> u64 {
    let (length, room) = records(job, keeps_steps);
    (24 + 8 * length * room) as u64
}

/// The words of a [`Slice`] that its kernels mark as fixed.
pub(super) fn fixed(batch: &Batch) -> Vec<(&'static str, u32)> {
    let (kind, (_, room)) = (batch.job.kind, records(batch.job, batch.keeps_steps));
    vec![("rule", rule(kind.criterion, kind.precision)), ("keeps_records", (room > 0).into())]
}

/// The runs of a batch on their way through a device.
pub(super) struct Slices<'a, T> {
    pub device: &'a Device,
    pub batch: &'a Batch<'a>,
    /// What the kernel knows each state as.
    pub known_as: &'a [u32],
    pub layouts: Option<Layouts>,
    pub launch: &'a dyn Fn(Turn<T>) -> Result<()>,
}

impl<T: Float> Slices<'_, T> {
    /// Launches until every run has ended, and returns their curves, if they have any. Each policy that a run records goes to
    /// `take_policy`, with the run's index in the batch.
    pub fn advance(&self, take_policy: &mut dyn FnMut(usize, &[T])) -> Result<Vec<Vec<CurvePoint>>> {
        let Self { device, batch, known_as, .. } = *self;
        let (job, runs, (length, room)) = (batch.job, batch.runs.len(), records(batch.job, batch.keeps_steps));
        let (mut active, mut curves) =
            ((0..runs as u32).collect::<Vec<_>>(), vec![Vec::new(); runs * usize::from(job.outputs.curves)]);
        let (mut on_device, mut reports) = (device.zeros(runs)?, device.zeros(REPORT_LENGTH * runs)?);
        let start_states: Vec<_> = job.mdp.start_states().map(|state| known_as[state]).collect();
        let (records, starts) = (device.zeros(runs * room * length)?, device.upload(&start_states)?);
        let mut tally = device.zeros(1)?;
        let slice = Slice {
            active: on_device.pointer,
            reports: reports.pointer,
            records: records.pointer,
            starts: starts.pointer,
            tally: tally.pointer,
            start_count: start_states.len() as u32,
            record_length: length as u32,
            room: room as u32,
            rule: rule(job.kind.criterion, job.kind.precision),
            ..Slice::default()
        };
        while !active.is_empty() {
            device.write(&active, &mut on_device, 0)?;
            device.clear(&mut reports)?;
            let (slice, mut running) = (Slice { places: active.len() as u32, ..slice }, active.len());
            // Without records to collect, the reports are only worth fetching once a quarter of the runs have ended.
            loop {
                running -= self.launch_once(slice, running, &mut tally)?;
                if room > 0 || 4 * running <= 3 * active.len() {
                    break;
                }
            }
            if room == 0 && running == 0 {
                break;
            }
            let reports = device.download(&reports, 0..REPORT_LENGTH * active.len())?;
            let recorded = |place: usize| reports[REPORT_LENGTH * place + 1] as usize;
            let parts = device.parts::<T>(active.len(), room * length);
            for places in parts.filter(|part| part.clone().any(|place| recorded(place) > 0)) {
                let records = device.download(&records, places.start * room * length..places.end * room * length)?;
                for (place, records) in places.zip(records.chunks(room * length)) {
                    let run = active[place] as usize;
                    for record in records.chunks(length).take(recorded(place)) {
                        let (record, policy) = record.split_at(RECORD_HEAD + start_states.len());
                        take_policy(run, policy);
                        curves.get_mut(run).into_iter().for_each(|curve| curve.push(self.curve_point(run, record)));
                    }
                }
            }
            let mut run_states = reports.iter().step_by(REPORT_LENGTH);
            active.retain(|_| run_states.next() == Some(&(RunState::Running as u32)));
        }
        Ok(curves)
    }

    /// Returns how many of the runs that were `running` have ended.
    fn launch_once(&self, slice: Slice<T>, running: usize, tally: &mut Array<Tally>) -> Result<usize> {
        let Self { device, batch, launch, .. } = *self;
        if batch.progress.is_stopped() {
            return Err(Error::Interrupted);
        }
        let (full, mut ended) = (FULL * device.multiprocessors, 0);
        device.clear(tally)?;
        device.tuner.launch(self.layouts.as_ref(), running >= full, &mut |layout, time| {
            launch(Turn {
                slice: Slice { nanoseconds: time.as_nanos() as u32, ..slice },
                running: running as u32,
                layout,
            })?;
            device.sleep_until_done()?;
            let tally = device.download(tally, 0..1)?[0];
            ended = tally.ended as usize;
            Ok(Effort { work: tally.work, stayed_full: running - ended >= full })
        })?;
        batch.job.count_finished(ended, batch.progress);
        Ok(ended)
    }

    fn curve_point(&self, run: usize, record: &[T]) -> CurvePoint {
        let (job, starts) = (self.batch.job, record[RECORD_HEAD..].iter().map(|value| value.to_f64()));
        let episode = job.kind.algorithm.is_learner().then(|| (record[1].into(), record[2].low_bits().into()));
        CurvePoint::new(job, &self.batch.configs()[run], starts, record[0].into(), episode)
    }
}
