//! Threads that last no longer than their work, so that a process can fork between two calls.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::parallel::locked;

/// How often a thread that waits for others looks at what gives no signal, such as Ctrl-C.
pub(crate) const GLANCE: Duration = Duration::from_millis(10);

/// The threads that were left to end by themselves, each with its process, since a forked child has none of them.
static LEFT_BEHIND: Mutex<Vec<(u32, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// Does `work` with so many `threads` for its parallel parts, or with one for each core if that is 0.
///
/// Anything else that is parallel uses rayon's global pool, whose threads a forked child would wait for in vain.
pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let mut started = Vec::new();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|thread| {
        started.push(std::thread::Builder::new().spawn(|| thread.run())?);
        Ok(())
    });
    let done = pool.build().map_err(no_threads)?.install(work);
    started.into_iter().for_each(|thread| _ = thread.join());
    done
}

pub(crate) fn no_threads(cause: impl std::fmt::Display) -> Error {
    Error::Backend(format!("cannot start its threads: {cause}"))
}

/// Does `work` on a thread of its own, and stops waiting for it once it `is_needless`.
pub(crate) fn unless_needless<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
    is_needless: &dyn Fn() -> bool,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || _ = sender.send(work())).map_err(no_threads)?;
    loop {
        match outcome.recv_timeout(GLANCE) {
            Err(RecvTimeoutError::Timeout) if is_needless() => break,
            Err(RecvTimeoutError::Timeout) => {}
            outcome => {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                return outcome.expect("a thread that did not panic has sent its outcome");
            }
        }
    }
    let mut threads = locked(&LEFT_BEHIND);
    threads.retain(|(_, thread)| !thread.is_finished());
    threads.push((std::process::id(), thread));
    Err(Error::Interrupted)
}

/// Waits for any GPU that was still starting or working when its sweep ended.
///
/// A sweep does not wait for a GPU that it no longer needs. Call this before a program exits in the ordinary way, so that
/// the GPU's driver is not shut down in the middle of a call. It returns at once if there is no such GPU.
pub fn wait_for_gpus() {
    let threads = std::mem::take(&mut *locked(&LEFT_BEHIND));
    for (process, thread) in threads {
        if process == std::process::id() { _ = thread.join() } else { std::mem::forget(thread) }
    }
}
