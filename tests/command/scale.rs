//! Sweeps that are killed, cut into shards, or grown.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use tempfile::tempdir;

use crate::support::{MIXED, Results, fails, files, risksweep, run, said, tables};

fn manifest(folder: &Path) -> serde_json::Value {
    fs::read(folder.join("manifest.json"))
        .map_or(serde_json::Value::Null, |text| serde_json::from_slice(&text).unwrap())
}

#[cfg(unix)]
#[test]
fn a_sweep_that_is_stopped_at_random_moments_ends_with_the_same_bytes() {
    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(5);
    for format in ["csv", "parquet"] {
        let flags = format!(
            "--size 4 --gamma 0.9,1 --algo vi,ql --lambda -1:1:0.25 --seeds 700 --episodes 400 --save policy --memory 4MiB --threads 1 --format {format}"
        );
        let (expected, folder) = (run(&flags), tempdir().unwrap());
        let (mut done, mut resumed) = (0, 0);
        for (turn, signal) in (1..).zip(["KILL", "INT", "TERM"].into_iter().cycle()) {
            let mut child = risksweep(&format!("run {flags} --out"))
                .arg(folder.path())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            // Later turns last longer, so that a slow machine gets to the end too.
            std::thread::sleep(Duration::from_millis(random.next_u64() % (40 * turn)));
            Command::new("kill").args(["-s", signal, &child.id().to_string()]).status().unwrap();
            assert!([None, Some(0), Some(130)].contains(&child.wait().unwrap().code()));
            let manifest = manifest(folder.path());
            if manifest["complete"] == true {
                break;
            }
            let now = manifest["done"].as_u64().unwrap_or(0);
            assert!(now >= done);
            (resumed, done) = (resumed + u32::from(now > done), now);
            fails(
                risksweep("merge --out").arg(folder.path().join("never")).arg(folder.path()),
                2,
                &[if manifest.is_null() { "no results" } else { "unfinished" }],
            );
        }
        assert_eq!(said(risksweep(&format!("run {flags} --out")).arg(folder.path())).code, Some(0));
        assert!(resumed > 0 && tables(folder.path()) == expected.bytes(), "{format}, resumed {resumed} times");
    }
}

#[cfg(unix)]
#[test]
fn a_full_disk_loses_nothing_and_other_numbers_are_not_mixed_in() {
    let (flags, folder) =
        ("--env bandit --algo ql --seeds 6000 --episodes 9000 --memory 2MiB --threads 1", tempdir().unwrap());
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        &format!("ulimit -f 1000; exec \"$0\" run {flags} --out \"$1\""),
        env!("CARGO_BIN_EXE_risksweep"),
    ]);
    fails(limited.arg(folder.path()), 1, &["cannot write", "runs.csv"]);

    let (path, text) = (folder.path().join("manifest.json"), manifest(folder.path()).to_string());
    fs::write(&path, text.replace("\"numbers\":3", "\"numbers\":1").replace("\"done\":0", "\"done\":1")).unwrap();
    fails(risksweep(&format!("run {flags} --out")).arg(folder.path()), 2, &["gives other numbers"]);
    fs::write(&path, text).unwrap();
    assert_eq!(said(risksweep(&format!("run {flags} --out")).arg(folder.path())).code, Some(0));
    assert!(tables(folder.path()) == run(flags).bytes());
}

fn shards(flags: &str, count: usize) -> Vec<Results> {
    (0..count).map(|index| run(&format!("{flags} --shard {index}/{count}"))).collect()
}

fn merge<'a>(shards: impl IntoIterator<Item = &'a Results>) -> Command {
    let mut command = risksweep("merge");
    command.args(shards.into_iter().map(|shard| shard.folder.path()));
    command
}

#[test]
fn merged_shards_are_the_unsharded_sweep() {
    let infinite =
        "--size 4 --gamma 1 --algo ql,vi,td0 --horizon 3 --episodes 2 --seeds 40 --save policy --format parquet";
    let trained = "--env bandit --algo vi,dqn --episodes 3 --seeds 2 --save weights";
    for (flags, count) in [(MIXED, 3), (infinite, 2), (trained, 5)] {
        let (whole, merged) = (run(flags), Results::of(&mut merge(shards(flags, count).iter().rev())));
        assert!(merged.bytes() == whole.bytes() && merged.said.stdout == whole.said.stdout, "{flags}");
        assert_eq!(merged.manifest()["spec"], whole.manifest()["spec"]);
        assert!(
            said(risksweep(&format!("run {flags} --out")).arg(merged.folder.path())).stderr.contains("Nothing to do")
        );
        if flags == trained {
            assert_eq!(files(&merged.folder.path().join("weights")), files(&whole.folder.path().join("weights")));
        }
    }
}

#[test]
fn shards_have_about_equal_work() {
    let shards =
        shards("--size 5 --algo vi,ql --lambda -1.5:1.5:0.01 --precision f64,f32 --episodes 20 --no-evaluate", 4);
    let steps =
        |shard: &Results| shard.table("runs").iter().filter_map(|row| row["steps"].parse::<f64>().ok()).sum::<f64>();
    assert!(shards.iter().all(|shard| (steps(shard) / steps(&shards[0]) - 1.0).abs() < 0.1));
}

#[test]
fn a_missing_doubled_or_foreign_shard_is_named() {
    let (own, other, out) = (shards("--lambda 0:4:1", 3), shards("--lambda 0:5:1", 3), tempdir().unwrap());
    let (halves, whole) = (shards("--lambda 0:4:1", 2), run("--lambda 0:4:1"));
    for (shards, clue) in [
        (vec![&own[0], &own[2]], "missing: shard 1/3"),
        (vec![&own[0], &own[1], &own[2], &own[1]], "shard 1/3 is there twice"),
        (vec![&own[0], &own[1], &other[2]], "another sweep"),
        (vec![&own[0], &halves[1]], "--shard is \"1/2\" there"),
        (vec![&own[0], &whole], "no shard"),
    ] {
        fails(merge(shards).arg("--out").arg(out.path().join("out")), 2, &[clue]);
    }
    assert!(!out.path().join("out").exists());
    fails(&mut risksweep("run --shard 3/3"), 2, &["--shard", "0/3 to 2/3"]);
}

fn reusing(flags: &str, earlier: &Path) -> Command {
    let mut command = risksweep(&format!("run {flags} --reuse"));
    command.arg(earlier);
    command
}

#[test]
fn reused_rows_are_taken_as_they_are() {
    let common = "--size 3 --episodes 5 --save values,policy,curves";
    let larger = format!("{common} --algo vi,ql,td0 --horizon 2 --gamma 1,0.9 --lambda -1,0,1 --seed 300:0:-1");
    for format in ["parquet", "csv"] {
        let earlier =
            run(&format!("{common} --algo ql --gamma 0.9 --lambda 1,5 --seed 3:200,7777,1 --format {format}"));
        assert!(Results::of(&mut reusing(&larger, earlier.folder.path())).bytes() == run(&larger).bytes());
    }
    // A row that was changed, where no checksum tells, shows that it is not computed again.
    let earlier = crate::folder::stored("--algo ql --episodes 5 --seeds 2", false);
    let path = earlier.folder.path().join("runs.csv");
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen(",ok,false,", ",ok,FALSE,", 1)).unwrap();
    assert_eq!(
        &Results::of(&mut reusing("--algo ql --episodes 5 --seeds 3", earlier.folder.path())).table("runs")[0]["proper"],
        "FALSE"
    );
    fails(&mut reusing("--algo ql --no-evaluate", earlier.folder.path()), 2, &["--reuse", "--no-evaluate"]);
}

/// These were written by the first release, and must never be made again.
#[test]
fn folders_of_the_first_format_open_whole() {
    use risksweep::{Stored, Table};
    let [csv, parquet] = ["csv", "parquet"].map(|name| Stored::open(format!("tests/format-1/{name}")).unwrap());
    for (table, rows) in
        [(Table::Runs, 6), (Table::Summary, 4), (Table::Values, 120), (Table::Policy, 30), (Table::Curves, 18)]
    {
        let frame = csv.table(table).unwrap();
        assert_eq!((frame.rows, format!("{frame:?}")), (rows, format!("{:?}", parquet.table(table).unwrap())));
    }
    assert_eq!(csv.table(Table::Runs).unwrap().column("algo").unwrap().text(5), "ql");
}

#[test]
fn completions_know_the_flags() {
    assert!(said(&mut risksweep("completions bash")).stdout.contains("--alpha-decay"));
}
