//! Running the library from Python: without the GIL, stopped by Ctrl-C, and with ordinary exceptions.
//!
//! Each call has threads of its own, since those of rayon's global pool would be missing in a forked child.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use risksweep::{Error, Progress, with_threads};

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Input(message) => PyValueError::new_err(message),
        Error::Write { .. } => PyOSError::new_err(error.to_string()),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// Does `work` that is too short to need stopping.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> risksweep::Result<T> + Send) -> PyResult<T> {
    py.detach(|| with_threads(0, work)).map_err(exception)
}

/// Does `work` on another thread, since only this one sees Python's signals. `watch` is told the runs that are done.
pub fn watched<T: Send>(
    py: Python,
    watch: Option<&Bound<PyAny>>,
    work: impl FnOnce(&Progress) -> risksweep::Result<T> + Send,
) -> PyResult<T> {
    let (progress, (working, mut finished)) = (&Progress::default(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _until_done = working;
            with_threads(0, || work(progress))
        });
        let mut raised = Ok(());
        while py.detach({
            let finished = &mut finished;
            move || finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout)
        }) {
            let tell = |watch: &Bound<PyAny>| watch.call1((progress.done(),)).map(drop);
            raised = raised.and_then(|()| py.check_signals()).and_then(|()| watch.map_or(Ok(()), tell));
            if raised.is_err() {
                progress.stop();
            }
        }
        let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        raised.and_then(|()| outcome.map_err(exception))
    })
}
