//! `--backend auto`, with a stand-in GPU that is quick, slow or broken.

use std::process::Stdio;
use std::time::Duration;

use crate::support::{Results, counted, fails, on_standin, risksweep, run, said};

/// The CPU's first window has the long runs, which keep it busy for seconds. That leaves the short ones to a GPU.
const LONG_THEN_SHORT: &str = "--algo ql --size 4 --lambda -1 --episodes 300000,2 --seeds 128 --threads 1";
/// In milliseconds. A sweep that waited for this would not end before its test is given up on.
const FOR_EVER: u64 = 100_000_000;

#[test]
fn a_gpu_joins_a_long_sweep_but_never_holds_it_up() {
    let expected = run(&format!("{LONG_THEN_SHORT} --backend cpu")).bytes();
    for (part, backend, remark) in [
        ("TICK=200".into(), "cpu; cuda", "GPU 0 (stand-in for tests, not a GPU) joined in."),
        (format!("START_DELAY={FOR_EVER}"), "cpu", ""),
        (format!("LAUNCH_DELAY={FOR_EVER}"), "cpu", ""),
        ("FAILING_LAUNCH=2".into(), "cpu", "went on without a GPU, since GPU 0"),
        ("REJECT_PTX=1".into(), "cpu", "went on without a GPU, since the driver rejected"),
    ] {
        let results = Results::of(&mut on_standin(&format!("RACES=0 {part}"), &format!("run {LONG_THEN_SHORT}")));
        let (manifest, stderr) = (results.manifest(), &results.said.stderr);
        assert!(results.bytes() == expected && stderr.contains(remark), "{part}: {stderr}");
        assert_eq!(manifest["backend"], backend, "{part}");
        assert_eq!(manifest["device"].as_str().unwrap().contains("stand-in"), backend.contains("cuda"), "{part}");
    }
}

#[test]
fn a_gpu_that_is_stuck_leaves_the_cpu_its_checkpoints() {
    let flags = "--env bandit --algo ql --episodes 30000 --lambda -1,1 --seeds 50000 --threads 1";
    let (folder, mut command) =
        (tempfile::tempdir().unwrap(), on_standin(&format!("LAUNCH_DELAY={FOR_EVER}"), &format!("run {flags} --out")));
    let mut sweep = command.arg(folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let done = || {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(folder.path().join("manifest.json")).ok()?).ok()?["done"].as_u64()
    };
    // A window of a GPU's full size would take it from a few thousand runs straight to the end.
    while done().is_none_or(|done| done < 20_000) {
        assert!(sweep.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    let seen = done();
    sweep.kill().and_then(|()| sweep.wait()).unwrap();
    assert!(seen < Some(100_000));
}

#[test]
fn a_short_or_narrow_sweep_opens_no_gpu() {
    for flags in ["--env bandit --algo ql --episodes 5 --seeds 300", "--algo ql --size 4 --episodes 1e6"] {
        // Opening this GPU would fail, and leave a remark.
        let (results, counts) = counted("REJECT_PTX=1", &format!("run {flags} --threads 1"));
        assert!(!results.said.stderr.contains("without a GPU") && counts["bytes_to_device"] == 0, "{flags}");
    }
}

#[test]
fn a_dry_run_says_how_it_would_start() {
    let choice = |part, flags| said(&mut on_standin(part, &format!("run --dry-run --threads 2 {flags}"))).stdout;
    assert!(choice("", "--algo ql --seeds 100000").contains("any GPU joins in"));
    assert!(choice("", "--algo ql --episodes 1e8").contains("too few runs"));
    assert!(choice("", "--algo ql --devices 0").contains("backend: cuda"));
    assert!(choice("", "--algo dqn --seeds 100").contains("backend: cuda"));
    assert!(choice("", "--algo dqn --net mlp --size 3 --episodes 1 --seeds 8").contains("too short"));
    assert!(choice("REJECT_PTX=1", "--algo dqn --seeds 100").contains("threads): the driver rejected"));
}

#[test]
fn dqn_resumes_on_the_backend_that_it_began_on() {
    // The budget cuts it into many windows, and the GPU fails after some of them.
    let flags =
        "run --algo dqn --net mlp --hidden 4 --size 3 --episodes 1 --max-steps 8 --warmup 1 --seeds 400 --memory 700KB";
    let whole = Results::of(&mut on_standin("RACES=0", &format!("{flags} --backend cuda")));
    let folder = tempfile::tempdir().unwrap();
    let mut failing = on_standin("RACES=0 FAILING_LAUNCH=400", &format!("{flags} --backend cuda --out"));
    fails(failing.arg(folder.path()), 1, &["LAUNCH_FAILED"]);
    // Left to itself, so short a sweep would take the CPU.
    let resumed = said(on_standin("RACES=0", &format!("{flags} --out")).arg(folder.path()));
    assert!(resumed.stderr.contains("Resuming") && resumed.stderr.contains("made on a GPU"), "{}", resumed.stderr);
    assert!(crate::support::tables(folder.path()) == whole.bytes());

    // And so long a one would take the GPU.
    let on_cpu = Results::of(&mut risksweep(&format!("{flags} --backend cpu")));
    let longer = flags.replace("--seeds 400 --memory 700KB", "--seeds 4000000 --dry-run --reuse");
    let reusing = said(on_standin("", &longer).arg(on_cpu.folder.path()));
    assert!(reusing.stdout.contains("made on the CPU"), "{}{}", reusing.stdout, reusing.stderr);
}
