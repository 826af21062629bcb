//! The real host code and the shipped PTX, on the stand-in driver.

use std::process::Command;

use crate::support::{MIXED, Results, counted, fails, files, on_ptx, on_standin, risksweep, run, said};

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
fn so_are_those_of_the_tail_of_limits_of_the_long_run_and_of_measures() {
    for sweep in crate::policies::SWEEPS {
        let results = Results::of(&mut on_standin("RACES=0", &format!("run {sweep} --backend cuda")));
        assert!(results.bytes() == run(&format!("{sweep} --backend scalar")).bytes(), "{sweep}");
    }
}

#[test]
fn selftest_passes() {
    let selftest = said(&mut on_standin("", "selftest --require-gpu --no-rates"));
    assert_eq!((selftest.code, selftest.stdout.matches("stand-in").count()), (Some(0), 13), "{}", selftest.stderr);
}

#[test]
fn selftest_finds_a_wrong_kernel() {
    // Adam's β₁ is 0.8984 for 0.9, which a whole run would hide among its rounding.
    let selftest = said(&mut on_standin("RACES=0 REPLACE=0f3F666666=>0f3F660000", "selftest --no-rates"));
    let failed: Vec<_> = selftest.stdout.lines().filter(|line| line.contains("FAILED")).collect();
    assert!(selftest.code == Some(1) && failed.len() == 1 && failed[0].starts_with("networks"), "{}", selftest.stdout);
}

#[test]
fn a_missing_barrier_is_a_fault() {
    let mut command = on_standin("REPLACE=bar.sync=>//", "run --size 4 --backend cuda");
    fails(&mut command, 1, &["races with another", "vi_f64", "LAUNCH_FAILED"]);
}

#[test]
fn the_readme_sweep_gives_the_bytes_of_the_cpu() {
    let readme = include_str!("../../README.md").lines().find_map(|line| line.strip_prefix("cargo run --release -- "));
    let words = readme.unwrap().replace("--seeds 100 --out results", "--seeds 2");
    let on_gpu = Results::of(&mut on_standin("", &format!("{words} --backend cuda")));
    assert_eq!((on_gpu.table("runs").len(), &on_gpu.manifest()["backend"]), (155, &"cuda".into()));
    assert!(on_gpu.bytes() == Results::of(&mut risksweep(&format!("{words} --backend cpu"))).bytes());
}

#[test]
fn no_launch_runs_much_past_its_time() {
    for flags in [
        // A long, cheap warm-up before the dear steps, with more runs than multiprocessors.
        "--algo dqn --net mlp --size 30 --warmup 600 --episodes 1 --max-steps 680 --seeds 3",
        // Many states to freeze, and as many to look at for a curve.
        "--algo dqn --net mlp --hidden 128x64 --size 70 --start uniform --episodes 1 --max-steps 4 --save curves",
        "--algo ql,mc,ql-replay --size 30 --episodes 20 --max-steps 100 --warmup 1 --batch 20 --seeds 300",
        "--algo vi --size 6 --lambda -1:1:0.02",
    ] {
        let words = format!("run {flags} --no-evaluate --backend cuda");
        let (slow, counts) = counted("MULTIPROCESSORS=2 TICK=200", &words);
        let kernels = counts["kernels"].as_object().unwrap().values();
        let longest = kernels.map(|kernel| kernel["longest_launch"].as_u64().unwrap()).max().unwrap();
        assert!((50_000_000..100_000_000).contains(&longest), "{flags}: {longest} ns");
        let fast = Results::of(&mut on_standin("RACES=0", &words));
        assert!(slow.bytes() == fast.bytes(), "{flags}");
    }
}

#[test]
fn a_toolkits_stub_does_not_hide_the_driver() {
    // Like NVIDIA's, it calls itself libcuda.so.1, and answers with CUDA_ERROR_STUB_LIBRARY.
    let stubs = tempfile::tempdir().unwrap();
    let functions =
        ["cuInit", "cuDriverGetVersion", "cuGetErrorString"].map(|name| format!("int {name}() {{ return 34; }}"));
    std::fs::write(stubs.path().join("stub.c"), functions.concat()).unwrap();
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "stub.c", "-o", "libcuda.so"];
    assert!(Command::new("cc").args(flags).current_dir(&stubs).status().unwrap().success());

    let behind_the_stub = |words: &str| {
        let (mut command, script) =
            (on_ptx(""), format!("LD_LIBRARY_PATH=\"$0:$LD_LIBRARY_PATH\" exec \"$1\" {words}"));
        command.args(["--", "sh", "-c", &script]).arg(stubs.path()).arg(env!("CARGO_BIN_EXE_risksweep"));
        command
    };
    let ran = said(&mut behind_the_stub("run --size 3 --backend cuda"));
    assert!(ran.code == Some(0) && ran.stderr.contains("stand-in"), "{}", ran.stderr);

    std::fs::copy(stubs.path().join("libcuda.so"), stubs.path().join("libcuda.so.1")).unwrap();
    fails(&mut behind_the_stub("run --size 3 --backend cuda"), 2, &["toolkit's stub"]);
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

/// Planners with and without a horizon, and learners, none of which needs its table on the host.
const JUDGED: [&str; 3] = [
    "--algo vi,pi,vi-damped --size 5 --lambda -1.5:1.5:0.07 --precision f64,f32 --max-iterations 60",
    "--algo vi --size 5 --lambda -1.5:1.5:0.07 --horizon 3,12",
    "--algo ql,sarsa,mc --size 5 --lambda -1,0.5 --seeds 40 --episodes 15 --max-steps 30 --precision f64,f32",
];

#[test]
fn every_layout_gives_the_same_bytes_and_little_comes_back() {
    for flags in JUDGED {
        let expected = run(&format!("{flags} --backend cpu"));
        let words = format!("run {flags} --backend cuda");
        let (results, counts) = counted("", &words);
        let per_run = counts["bytes_from_device"].as_u64().unwrap() / expected.table("runs").len() as u64;
        assert!(results.bytes() == expected.bytes() && per_run <= 256, "{flags}: {per_run} bytes a run");
        for layout in 0..8 {
            // With room for the tables of one warp of learners in f64, and with launches that are cut short.
            let mut command = on_standin("SHARED=40000 MULTIPROCESSORS=1 TICK=2000", &words);
            let results = Results::of(command.env("RISKSWEEP_LAYOUT", layout.to_string()));
            assert!(results.bytes() == expected.bytes(), "{flags}, in layout {layout}");
        }
    }
}

#[test]
fn layouts_are_timed_once_for_a_device_and_its_driver() {
    let (cache, flags) = (tempfile::tempdir().unwrap(), "--algo ql --size 4 --episodes 20 --max-steps 30 --seeds 2000");
    let expected = run(&format!("{flags} --backend cpu")).bytes();
    let timings_after = |part: &str| {
        let mut command = on_standin(
            &format!("RACES=0 MULTIPROCESSORS=1 SHARED=40000 TICK=400 {part}"),
            &format!("run {flags} --backend cuda"),
        );
        assert!(Results::of(command.env("XDG_CACHE_HOME", cache.path())).bytes() == expected);
        files(&cache.path().join("risksweep"))
    };
    let first = timings_after("");
    let timings: serde_json::Value = serde_json::from_slice(&first[0].1).unwrap();
    let layouts = timings.as_object().unwrap().values().next().unwrap().as_object().unwrap();
    assert!(layouts.len() == 7 && layouts.contains_key("64 shared and 128 global"), "{timings}");
    // No two timings would come out the same.
    assert_eq!(timings_after(""), first);
    assert_eq!(timings_after("VERSION=13000").len(), 2);
}

#[test]
fn a_failed_launch_leaves_no_finished_table_and_the_sweep_can_go_on() {
    let (folder, flags) = (tempfile::tempdir().unwrap(), "--algo ql --seeds 3 --episodes 100");
    let mut failing = on_standin("FAILING_LAUNCH=3 TICK=1000", &format!("run {flags} --backend cuda"));
    fails(failing.arg("--out").arg(folder.path()), 1, &["LAUNCH_FAILED"]);
    assert!(!folder.path().join("runs.csv").exists());
    assert_eq!(said(risksweep(&format!("run {flags} --backend cpu --out")).arg(folder.path())).code, Some(0));
    assert_eq!(files(folder.path())[1..], run(flags).bytes());
}
