//! The second half of `scripts/on-ptx`: runs the command, and adds up what its processes logged.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use standin::counts::Usage;

/// The CPU time of all finished children, and of theirs.
fn children_seconds() -> f64 {
    // SAFETY: `rusage` is plain numbers, and the call only writes to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6).sum()
}

fn count(command: &mut Command, out: &Path) -> io::Result<ExitCode> {
    // Made first, so that a path that cannot be written costs no run.
    let file = fs::File::create(out).map_err(|cause| io::Error::other(format!("{}: {cause}", out.display())))?;
    let log = env::temp_dir().join(format!("on-ptx-{}.log", std::process::id()));
    fs::File::create_new(&log)?;
    // After `exec`, this process has inherited the time of the script's build.
    let earlier = children_seconds();
    let status = command.env("STANDIN_LOG", &log).spawn().and_then(|mut child| {
        // SAFETY: this installs no handler. Ctrl-C reaches the command too, whose counts are then still written.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
        child.wait()
    });
    let (lines, mut usage) = (fs::read_to_string(&log)?, Usage::default());
    fs::remove_file(&log)?;
    let status = status?;
    for line in lines.lines() {
        usage.add(serde_json::from_str(line)?);
    }
    let counts = serde_json::json!({
        "thread_instructions": usage.kernels.values().map(|kernel| kernel.thread_instructions).sum::<u64>(),
        "bytes_to_device": usage.bytes_to_device,
        "bytes_from_device": usage.bytes_from_device,
        "host_seconds": (children_seconds() - earlier - usage.driver_seconds).max(0.0),
        "kernels": usage.kernels,
    });
    serde_json::to_writer_pretty(io::BufWriter::new(file), &counts)?;
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

fn main() -> ExitCode {
    let words: Vec<OsString> = env::args_os().skip(1).collect();
    let (out, words) = match &words[..] {
        [flag, out, rest @ ..] if flag == "--counts" => (Some(Path::new(out)), rest),
        rest => (None, rest),
    };
    let Some([program, arguments @ ..]) = words.strip_prefix(&["--".into()]) else {
        eprintln!("usage: scripts/on-ptx [--counts FILE.json] -- COMMAND...");
        return ExitCode::from(2);
    };
    let mut command = Command::new(program);
    command.args(arguments);
    let outcome = if let Some(out) = out { count(&mut command, out) } else { Err(command.exec()) };
    outcome.unwrap_or_else(|cause| {
        eprintln!("on-ptx: cannot run {}: {cause}", program.display());
        ExitCode::from(127)
    })
}
