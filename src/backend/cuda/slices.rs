//! Advances a batch in short launches, which gives progress and Ctrl-C and keeps clear of a desktop GPU's watchdog.
//! Only the unfinished runs go into each launch, so a slow run does not hold a warp of finished ones.

use super::Batch;
use super::device::Device;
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

device_struct! {
    /// The part of a kernel's argument that changes from launch to launch. `kernels/engine/slice.cuh` writes to it.
    struct Slice<T> {
        /// The runs to advance. A run's *place* is its index here.
        active: Pointer<u32>,
        /// By place: the run's state, the number of records that it made, and a word for the kernel.
        reports: Pointer<u32>,
        /// By place, `room` each.
        records: Pointer<T>,
        /// The start states, as the kernel knows them.
        starts: Pointer<u32>,
        /// When the launch has to end. It is 0 until the first thread sets it.
        deadline: Pointer<u64>,
        start_count: u32,
        record_length: u32,
        places: u32,
        room: u32,
        /// The `Criterion` and the `Precision`, as [`rule`] packs them.
        rule: u64,
    }
}

pub(super) fn rule(criterion: Criterion, precision: Precision) -> u32 {
    criterion as u32 | (precision as u32) << 16
}

/// The length of a record, and the number that a run has room for.
fn records(job: &Job) -> (usize, usize) {
    let has_policy = job.keeps_steps();
    let policy = if has_policy { job.mdp.acting_states().count() } else { 0 };
    let length = RECORD_HEAD + job.mdp.start_states().count() + policy;
    (length, if job.outputs.curves || has_policy { (MOST_NUMBERS / length).clamp(1, MOST_RECORDS) } else { 0 })
}

pub(super) fn bytes_per_run(job: &Job) -> u64 {
    let (length, room) = records(job);
    (16 + 8 * length * room) as u64
}

/// Calls `launch` until every run of `batch` has ended, and returns their curves. The kernel knows a state as
/// `known_as(state)`. Each policy that a run records goes to `take_policy`, with the run's index in the batch.
pub(super) fn advance<T: Float>(
    device: &Device,
    batch: &Batch,
    known_as: &[u32],
    launch: impl Fn(Slice<T>) -> Result<()>,
    mut take_policy: impl FnMut(usize, &[T]),
) -> Result<Vec<Vec<CurvePoint>>> {
    let (job, runs, (length, room)) = (batch.job, batch.runs.len(), records(batch.job));
    let (mut active, mut curves) = ((0..runs as u32).collect::<Vec<_>>(), vec![Vec::new(); runs]);
    let (mut on_device, mut reports) = (device.zeros(runs)?, device.zeros(REPORT_LENGTH * runs)?);
    let start_states: Vec<_> = job.mdp.start_states().map(|state| known_as[state]).collect();
    let (records, starts) = (device.zeros(runs * room * length)?, device.upload(&start_states)?);
    let mut deadline = device.zeros(1)?;
    let mut slice = Slice {
        active: on_device.pointer,
        reports: reports.pointer,
        records: records.pointer,
        starts: starts.pointer,
        deadline: deadline.pointer,
        start_count: start_states.len() as u32,
        record_length: length as u32,
        places: 0,
        room: room as u32,
        rule: rule(job.kind.criterion, job.kind.precision).into(),
    };
    while !active.is_empty() {
        if batch.progress.is_stopped() {
            return Err(Error::Interrupted);
        }
        device.write(&active, &mut on_device, 0)?;
        device.clear(&mut reports)?;
        device.clear(&mut deadline)?;
        slice.places = active.len() as u32;
        launch(slice)?;
        let reports = device.download(&reports, 0..REPORT_LENGTH * active.len())?;

        let recorded = |place: usize| reports[REPORT_LENGTH * place + 1] as usize;
        for places in
            device.parts::<T>(active.len(), room * length).filter(|part| part.clone().any(|place| recorded(place) > 0))
        {
            let records = device.download(&records, places.start * room * length..places.end * room * length)?;
            for (place, records) in places.zip(records.chunks(room * length)) {
                for record in records.chunks(length).take(recorded(place)) {
                    let (run, (starts, policy)) =
                        (active[place] as usize, record[RECORD_HEAD..].split_at(start_states.len()));
                    take_policy(run, policy);
                    if job.outputs.curves {
                        let episode =
                            job.kind.algorithm.is_learner().then(|| (record[1].into(), record[2].low_bits().into()));
                        let starts = starts.iter().map(|value| value.to_f64());
                        curves[run].push(CurvePoint::new(
                            job,
                            &batch.configs()[run],
                            starts,
                            record[0].into(),
                            episode,
                        ));
                    }
                }
            }
        }
        let mut run_states = reports.iter().step_by(REPORT_LENGTH);
        active.retain(|_| run_states.next() == Some(&(RunState::Running as u32)));
        job.count_finished(slice.places as usize - active.len(), batch.progress);
    }
    Ok(curves)
}
