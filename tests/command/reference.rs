//! Against the independent results in `tests/reference`.

use std::path::Path;

use crate::support::{Record, Results, read, risksweep, run, runs};

fn reference(name: &str) -> Vec<Record> {
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reference").join(name))
}

/// The flags that set these columns as `record` has them.
fn flags(record: &Record, columns: &str) -> String {
    columns.split(' ').map(|column| format!(" --{column} {}", &record[column])).collect()
}

#[test]
fn vi_matches_numpy() {
    for expected in reference("river_exact.csv") {
        let row = &runs(&flags(&expected, "size cost lambda"))[0];
        for column in ["v_start", "v_optimal", "v_policy"] {
            row.is_near(column, expected.number("v_start"), 1e-6);
        }
        assert_eq!((&row["status"], &row["proper"], &row["safe_steps"]), ("ok", "true", &expected["safe_steps"]));
    }
}

#[test]
fn planners_match_scipy_on_grids() {
    planners_match(reference("criteria.csv"), Path::new("."));
}

#[test]
#[ignore = "it needs other projects' files in ../shared"]
fn planners_match_scipy_on_other_projects_files() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let mut expected = read(&shared.join("reference/criteria.csv"));
    expected.retain(|row| row["size"].is_empty());
    planners_match(expected, &shared.join("mdps"));
}

/// The rows that are `expected` name their files from `folder`.
fn planners_match(expected: Vec<Record>, folder: &Path) {
    assert!(!expected.is_empty());
    for expected in expected {
        let parameter = match &expected["criterion"] {
            "neutral" | "worst-case" => None,
            "entropic" => Some("lambda"),
            "piecewise" => Some("kappa"),
            "pessimistic" => Some("beta"),
            "cvar" => Some("level"),
            _ => Some("radius"),
        };
        let parameter = parameter.map_or(String::new(), |flag| format!("--{flag} {}", &expected["parameter"]));
        let is_file = expected["size"].is_empty();
        let place = flags(&expected, if is_file { "env start gamma criterion" } else { "env size gamma criterion" });
        let mut command = risksweep(&format!("run {place} {parameter} --algo vi,pi,lspi"));
        let results = Results::of(command.current_dir(folder));
        for row in results.table("runs") {
            for name in ["v_start", "v_optimal", "v_policy"] {
                row.is_near(name, expected.number("v_start"), 1e-6);
            }
        }
    }
}

#[test]
fn damped_vi_matches_the_thesis() {
    for expected in reference("river_damped_vi.csv") {
        let row = &runs(&format!("--algo vi-damped {}", flags(&expected, "size criterion lambda alpha")))[0];
        assert_eq!((&row["iterations"], &row["safe_steps"]), (&expected["iterations"], &expected["safe_steps"]));
        assert!((row.number("v_start") - expected.number("v_start")).abs() < 1e-6, "{row:?}");
    }
}

#[test]
fn learners_match_numba_within_sampling_error() {
    for expected in reference("river_learners.csv") {
        let results =
            run(&format!("--seeds 128 --no-evaluate {}", flags(&expected, "size cost algo criterion lambda")));
        let rows = results.table("runs");
        let finite: Vec<_> = rows.iter().filter(|row| !row["v_start"].is_empty()).collect();
        let (ours, theirs) = (rows.len() as f64, expected.number("runs"));

        let proper = rows.iter().filter(|row| &row["proper"] == "true").count();
        for (name, count) in [("finite", finite.len() as f64), ("proper", proper as f64)] {
            let pooled = (count + expected.number(name)) / (ours + theirs);
            let error = (pooled * (1.0 - pooled) * (1.0 / ours + 1.0 / theirs)).sqrt();
            assert!(
                (count / ours - expected.number(name) / theirs).abs() <= 4.0 * error,
                "{count} {name}: {expected:?}"
            );
        }
        for name in ["safe_steps", "v_start"].into_iter().filter(|_| expected.number("finite") > 0.0) {
            let count = finite.len() as f64;
            let mean = finite.iter().map(|row| row.number(name)).sum::<f64>() / count;
            let variance = finite.iter().map(|row| (row.number(name) - mean).powi(2)).sum::<f64>() / (count - 1.0);
            let error =
                (variance / count + expected.number(&format!("{name}_sd")).powi(2) / expected.number("finite")).sqrt();
            let wanted = expected.number(&format!("{name}_mean"));
            assert!((mean - wanted).abs() <= 4.0 * error + 1e-3 * wanted.abs(), "{name} is {mean}: {expected:?}");
        }
    }
}
