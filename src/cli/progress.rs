//! Watching work, and stopping it.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use signal_hook::consts;

use crate::Progress;

/// A progress that Ctrl-C and SIGTERM stop.
pub fn interruptible() -> std::io::Result<Progress> {
    let progress = Progress::default();
    for signal in [consts::SIGINT, consts::SIGTERM] {
        signal_hook::flag::register(signal, progress.stopped.clone())?;
    }
    // Once this is caught, a limit on the size of files fails a write as a full disk does, and does not kill.
    #[cfg(unix)]
    signal_hook::flag::register(consts::SIGXFSZ, Progress::default().stopped)?;
    Ok(progress)
}

pub fn with_bar<T>(runs: u64, progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let rate = |state: &ProgressState, text: &mut dyn std::fmt::Write| _ = write!(text, "{:.0}", state.per_sec());
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} runs, {rate} a second, {eta} left");
    let bar = ProgressBar::new(runs).with_style(style.expect("the template is valid").with_key("rate", rate));
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(progress.done());
            }
            bar.finish_and_clear();
        });
        let _until_done = working;
        work()
    })
}
