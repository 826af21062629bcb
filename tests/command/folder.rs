//! The results folder is never overwritten, and never taken for finished when it is not.

use std::fs;

use crate::support::{fails, files, risksweep, run, said};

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
