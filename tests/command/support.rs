//! Running the command, and reading what it wrote.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// `risksweep` with these words as its arguments.
pub fn risksweep(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_risksweep"));
    command.args(words.split_whitespace());
    command
}

/// `scripts/on-ptx`, with the stand-in checking for races and playing a part given as `NAME=value` words.
#[cfg(target_os = "linux")]
pub fn on_ptx(part: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/on-ptx"));
    let settings = ["RACES=1"].into_iter().chain(part.split_whitespace()).filter_map(|word| word.split_once('='));
    command.envs(settings.map(|(name, value)| (format!("STANDIN_{name}"), value)));
    // The timings of layouts stay out of the user's own cache.
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// `risksweep` there.
#[cfg(target_os = "linux")]
pub fn on_standin(part: &str, words: &str) -> Command {
    let mut command = on_ptx(part);
    command.args(["--", env!("CARGO_BIN_EXE_risksweep")]).args(words.split_whitespace());
    command
}

/// Runs the sweep of `words` there, and returns its counts too.
#[cfg(target_os = "linux")]
pub fn counted(part: &str, words: &str) -> (Results, serde_json::Value) {
    let (mut command, file) = (on_ptx(part), tempfile::NamedTempFile::new().unwrap());
    command.arg("--counts").arg(file.path()).args(["--", env!("CARGO_BIN_EXE_risksweep")]);
    (Results::of(command.args(words.split_whitespace())), serde_json::from_reader(file).unwrap())
}

pub struct Said {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn said(command: &mut Command) -> Said {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Said { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Asserts that `command` ends with `code` and one message that has each of the `clues`.
#[track_caller]
pub fn fails(command: &mut Command, code: i32, clues: &[&str]) {
    let Said { code: got, stdout, stderr } = said(command);
    assert_eq!((got, stdout.as_str(), stderr.matches("error:").count()), (Some(code), "", 1), "{command:?}: {stderr}");
    assert!(clues.iter().all(|clue| stderr.contains(clue)), "{command:?} should say {clues:?}: {stderr}");
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record(pub HashMap<String, String>);

impl std::ops::Index<&str> for Record {
    type Output = str;
    fn index(&self, column: &str) -> &str {
        self.0.get(column).unwrap_or_else(|| panic!("no column {column}"))
    }
}

impl Record {
    #[track_caller]
    pub fn number(&self, column: &str) -> f64 {
        self[column].parse().unwrap_or_else(|_| panic!("{column} is no number in {self:?}"))
    }

    /// Asserts that `column` is within `tolerance` of `expected`, relative or absolute.
    #[track_caller]
    pub fn is_near(&self, column: &str, expected: f64, tolerance: f64) {
        let error = (self.number(column) - expected).abs();
        assert!(error <= tolerance * expected.abs().max(1.0), "{column} should be {expected} in {self:?}");
    }
}

pub fn read(path: &Path) -> Vec<Record> {
    csv::Reader::from_path(path).unwrap().deserialize().map(|record| Record(record.unwrap())).collect()
}

pub fn column<'a>(records: &'a [Record], name: &str) -> Vec<&'a str> {
    records.iter().map(|record| &record[name]).collect()
}

/// A finished sweep.
pub struct Results {
    pub folder: TempDir,
    pub said: Said,
}

impl Results {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        let said = said(command.arg("--out").arg(folder.path()));
        assert_eq!(said.code, Some(0), "{command:?}: {}", said.stderr);
        Self { folder, said }
    }

    pub fn table(&self, name: &str) -> Vec<Record> {
        read(&self.folder.path().join(format!("{name}.csv")))
    }

    pub fn manifest(&self) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.folder.path().join("manifest.json")).unwrap()).unwrap()
    }

    /// The name and the bytes of each table.
    pub fn bytes(&self) -> Vec<(String, Vec<u8>)> {
        tables(self.folder.path())
    }
}

/// Every file but the manifest, which has a time in it.
pub fn tables(folder: &Path) -> Vec<(String, Vec<u8>)> {
    files(folder).into_iter().filter(|(name, _)| name != "manifest.json").collect()
}

pub fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    let mut files: Vec<_> =
        entries.map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())).collect();
    files.sort();
    files
}

#[track_caller]
pub fn run(flags: &str) -> Results {
    Results::of(&mut risksweep(&format!("run {flags}")))
}

#[track_caller]
pub fn runs(flags: &str) -> Vec<Record> {
    run(flags).table("runs")
}

/// A little of everything, with runs that overflow and underflow.
pub const MIXED: &str = "--env river,bandit --size 4 --cost 1,100 --algo vi,vi-damped,ql,ql-replay \
    --criterion neutral,entropic,eeu,eeu-trunc,etd,etd-trunc,sitd --lambda -1.5,0,0.4 --precision f64,f32 --seeds 3 \
    --episodes 12 --max-steps 40 --warmup 20 --buffer 50 --batch 8 --max-iterations 150 --save values,policy,curves";
