//! The results folder is never overwritten, and never taken for finished when it is not.

use std::fs;
use std::path::Path;

use risksweep::{Error, Progress, Spec, Stored, Sweep, Table};

use crate::support::{Results, fails, files, risksweep, run, said, tables};

#[test]
fn a_folder_with_anything_else_is_refused_and_left_untouched() {
    for (name, text, clue) in [
        ("notes.txt", "mine", "notes.txt"),
        ("runs.csv", "mine", "runs.csv"),
        ("manifest.json", "{\"name\": \"a web app\"}", "not a risksweep manifest"),
        ("manifest.json", "{\"format\": 2}", "newer"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        fails(risksweep("run --out").arg(folder.path()), 2, &["--out", clue]);
        fails(risksweep("run --out").arg(folder.path().join(name)), 2, &["--out"]);
        assert_eq!(files(folder.path()), [(name.into(), text.into())]);
    }
}

#[test]
fn the_same_sweep_again_does_nothing_and_another_is_refused() {
    let results = run("--lambda -1:1:1");
    let (path, before) = (results.folder.path(), files(results.folder.path()));
    assert_eq!(before.iter().map(|file| &file.0).collect::<Vec<_>>(), ["manifest.json", "runs.csv", "summary.csv"]);
    let again = said(risksweep("run --lambda -1,0,1 --gamma 0.99 --threads 1 --out").arg(path));
    assert!(again.code == Some(0) && again.stderr.contains("Nothing to do"));
    for (flags, clue) in
        [("-1:1:0.5", "--lambda"), ("-1:1:1 --save policy", "--save"), ("-1:1:1 --no-evaluate", "--no-evaluate")]
    {
        fails(risksweep(&format!("run --lambda {flags} --out")).arg(path), 2, &["different sweep", clue]);
    }
    assert_eq!(files(path), before);

    fs::write(path.join("runs.csv"), "edited").unwrap();
    fails(risksweep("run --lambda -1:1:1 --out").arg(path), 2, &["runs.csv", "changed"]);
}

const SAVED: &str =
    "--size 4 --algo vi,ql --horizon 3 --lambda 1,-1,0 --seeds 4 --episodes 12 --save values,policy,curves";
const TABLES: [Table; 5] = [Table::Runs, Table::Summary, Table::Values, Table::Policy, Table::Curves];

/// The sweep of `flags`, with or without the checksums that older folders lack.
pub fn stored(flags: &str, has_checksums: bool) -> Results {
    let results = run(flags);
    let mut manifest = results.manifest();
    if !has_checksums {
        manifest.as_object_mut().unwrap().remove("checksums").unwrap();
    }
    fs::write(results.folder.path().join("manifest.json"), manifest.to_string()).unwrap();
    results
}

/// Changes the lines under the header, and ends each with `end`.
fn rewrite(folder: &Path, table: Table, end: &str, change: impl Fn(&mut [&str])) {
    let path = folder.join(<&str>::from(table)).with_extension("csv");
    let text = fs::read_to_string(&path).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    change(&mut lines[1..]);
    fs::write(&path, lines.join(end) + end).unwrap();
}

#[test]
fn lines_that_were_reordered_or_given_crlf_read_the_same_and_are_not_copied_wrongly() {
    for has_checksums in [true, false] {
        let results = stored(SAVED, has_checksums);
        let (path, before) = (results.folder.path(), results.bytes());
        let read = || {
            let stored = Stored::open(path).unwrap();
            let returns = [1, 7].map(|run| said(risksweep(&format!("returns --run {run}")).arg(path)).stdout);
            assert!(returns.iter().all(|told| told.starts_with("mean")));
            let page = risksweep::Report::of_folder(path).unwrap().html();
            (TABLES.map(|table| format!("{:?}", stored.table(table).unwrap())), returns, page)
        };
        let reuse = || {
            let mut command = risksweep(&format!("run {SAVED} --reuse"));
            command.arg(path);
            command
        };
        let expected = read();
        TABLES.into_iter().for_each(|table| rewrite(path, table, "\r\n", |_| {}));
        assert!(read() == expected && Results::of(&mut reuse()).bytes() == before);
        for table in TABLES.into_iter().rev() {
            rewrite(path, table, "\n", |lines| lines.sort_by_key(|line| line.bytes().rev().collect::<Vec<_>>()));
            assert!(read() == expected, "{table:?}");
            let out = path.join("grown");
            fails(reuse().arg("--out").arg(&out), 2, &["reordered"]);
            assert!(!out.exists());
        }
    }
}

#[test]
fn an_edit_of_the_same_length_is_noticed() {
    for (flags, name) in [("", "runs.csv"), ("", "curves.csv"), ("--format parquet", "values.parquet")] {
        let results = run(&format!("{SAVED} {flags}"));
        let (path, mut bytes) = (results.folder.path(), fs::read(results.folder.path().join(name)).unwrap());
        *bytes.iter_mut().rfind(|byte| **byte == b'1').unwrap() = b'2';
        fs::write(path.join(name), bytes).unwrap();
        for words in ["report", "returns --run 0", "run --reuse", "merge --out nowhere"] {
            fails(risksweep(words).arg(path), 2, &[name, "changed"]);
        }
    }
    let older = stored("--env bandit --algo ql --episodes 1 --seeds 3 --epsilon 0 --spread 0", false);
    rewrite(older.folder.path(), Table::Runs, "\n", |lines| lines[2] = lines[1]);
    fails(risksweep("report").arg(older.folder.path()), 2, &["runs.csv", "changed"]);
}

#[cfg(unix)]
#[test]
fn a_running_sweep_keeps_its_folder_until_it_is_interrupted() {
    let folder = tempfile::tempdir().unwrap();
    let endless = || {
        let mut command = risksweep("run --algo ql --episodes 1e9 --backend cpu --out");
        command.arg(folder.path()).stderr(std::process::Stdio::piped());
        command
    };
    let mut first = endless().spawn().unwrap();
    while !folder.path().join("summary.csv.partial").exists() {
        assert!(first.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let second = said(&mut endless());
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", first.id())]).status().unwrap();
    assert_eq!(first.wait().unwrap().code(), Some(130));
    assert!(second.code == Some(2) && second.stderr.contains("another risksweep is running"), "{}", second.stderr);
    assert!(fs::read_to_string(folder.path().join("manifest.json")).unwrap().contains("\"complete\": false"));
    assert!(!folder.path().join("runs.csv").exists());
}

#[test]
fn parquet_has_the_same_bytes_after_stops_and_resumes() {
    let model = tempfile::tempdir().unwrap();
    let numbered = "--algo ql --episodes 3 --seeds 2000 --save values".to_owned();
    for flags in [numbered, crate::tables::numbered_then_named(model.path(), 1000)] {
        let (flags, folder) = (flags + " --format parquet --memory 4MiB --threads 1", tempfile::tempdir().unwrap());
        let words: Vec<_> = flags.split_whitespace().collect();
        let mut spec = Spec::default().with_all(words.chunks(2).map(|flag| (&flag[0][2..], flag[1]))).unwrap();
        spec.options.out = Some(folder.path().into());
        let mut resumed = 0;
        loop {
            let (sweep, progress) = (Sweep::new(spec.clone()).unwrap(), Progress::default());
            resumed += u32::from(sweep.done() > 0);
            let outcome = std::thread::scope(|scope| {
                let running = scope.spawn(|| sweep.run(&progress));
                while !running.is_finished() && progress.done() < sweep.done() + 450 {
                    std::thread::yield_now();
                }
                progress.stop();
                running.join().unwrap()
            });
            if !matches!(outcome, Err(Error::Interrupted)) {
                break assert!(outcome.is_ok());
            }
            // A crash can leave bytes after the last checkpoint.
            let mut spool = fs::File::options().append(true).open(folder.path().join("values.spool.partial")).unwrap();
            std::io::Write::write_all(&mut spool, b"999\nPAR1").unwrap();
        }
        assert!(resumed > 0 && tables(folder.path()) == run(&flags).bytes(), "resumed {resumed} times");
    }
}
