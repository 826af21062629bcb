//! Threads that last no longer than their work, so that a process can fork between two calls.

use crate::error::{Error, Result};

/// Does `work` with so many `threads` for its parallel parts, or with one for each core if that is 0.
///
/// Anything else that is parallel uses rayon's global pool, whose threads a forked child would wait for in vain.
pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let mut started = Vec::new();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|thread| {
        started.push(std::thread::Builder::new().spawn(|| thread.run())?);
        Ok(())
    });
    let done =
        pool.build().map_err(|cause| Error::Backend(format!("cannot start its threads: {cause}")))?.install(work);
    started.into_iter().for_each(|thread| _ = thread.join());
    done
}
