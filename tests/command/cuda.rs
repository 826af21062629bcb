//! The real host code and the shipped PTX, on the stand-in driver.

use crate::support::{MIXED, Results, fails, files, on_standin, risksweep, run, said};

#[test]
fn the_bytes_are_those_of_the_cpu() {
    let expected = run(&format!("{MIXED} --backend scalar")).bytes();
    for part in ["", "POOLS=0 DEVICES=2 MEMORY=40000 SHARED=1024"] {
        let results = Results::of(&mut on_standin(part, &format!("run {MIXED} --backend cuda")));
        assert!(results.bytes() == expected, "{part}");
        assert_eq!(results.manifest()["backend"], "cuda");
    }
}

#[test]
fn selftest_passes() {
    let selftest = said(&mut on_standin("", "selftest --require-gpu --no-rates"));
    assert_eq!((selftest.code, selftest.stdout.matches("stand-in").count()), (Some(0), 9), "{}", selftest.stderr);
}

#[test]
fn each_way_of_having_no_gpu_has_its_own_message() {
    for (part, flags, clue) in [
        ("DEVICES=0", "", "found no GPU"),
        ("VERSION=11080", "", "CUDA 11.8; update"),
        ("MAJOR=6", "", "compute capability 6.0"),
        ("REJECT_PTX=1", "", "rejected the kernels' PTX"),
        ("MEMORY=1000", "", "past the limit"),
        ("", "--devices 3", "no GPU 3"),
    ] {
        fails(&mut on_standin(part, &format!("run --backend cuda {flags}")), 2, &["--backend cuda", clue]);
    }
    if risksweep::Gpu::all().is_err() {
        fails(&mut risksweep("run --backend cuda"), 2, &["--backend cuda", "NVIDIA driver"]);
        fails(&mut risksweep("selftest --require-gpu"), 1, &["no GPU was checked"]);
    }
}

#[test]
fn auto_takes_a_gpu_only_for_a_sweep_that_repays_it() {
    let choice = |part, flags| said(&mut on_standin(part, &format!("run --dry-run --threads 2 {flags}"))).stdout;
    assert!(choice("", "--algo ql --seeds 100000").contains("backend: cuda"));
    assert!(choice("", "--algo ql --seeds 100").contains("too short"));
    assert!(choice("", "--algo ql --episodes 1e8").contains("too few runs"));
    assert!(choice("REJECT_PTX=1", "--algo ql --seeds 100000").contains("threads): the driver rejected"));
}

#[test]
fn a_failed_launch_leaves_no_finished_table_and_the_sweep_can_go_on() {
    let (folder, flags) = (tempfile::tempdir().unwrap(), "--algo ql --seeds 3 --episodes 100");
    let mut failing = on_standin("FAILING_LAUNCH=2", &format!("run {flags} --backend cuda"));
    fails(failing.arg("--out").arg(folder.path()), 1, &["LAUNCH_FAILED"]);
    assert!(!folder.path().join("runs.csv").exists());
    assert_eq!(said(risksweep(&format!("run {flags} --backend cpu --out")).arg(folder.path())).code, Some(0));
    assert_eq!(files(folder.path())[1..], run(flags).bytes());
}
