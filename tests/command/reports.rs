//! Reports and studies. `python/tests/test_page.py` opens a page in a browser.

use std::fs;
use std::path::Path;

use crate::support::{MIXED, Results, column, fails, files, read, risksweep, run, said};

/// Writes the report of `folder`, and returns the names of its figures.
fn report(folder: &Path) -> Vec<String> {
    let said = said(risksweep("report").arg(folder));
    assert_eq!(said.code, Some(0), "{}", said.stderr);
    let page = fs::read_to_string(said.stdout.trim()).unwrap();
    assert!(page.len() < 5_000_000 && !page.contains("NaN") && !page.contains("inf "));
    fs::create_dir_all(folder.join("figures")).unwrap();
    let figures = files(&folder.join("figures")).into_iter().filter_map(|(name, svg)| {
        let name = name.strip_suffix(".svg")?;
        assert!(
            page.contains(std::str::from_utf8(&svg).unwrap())
                && !read(&folder.join(format!("figures/{name}.csv"))).is_empty(),
            "{name}"
        );
        Some(name.to_owned())
    });
    figures.collect()
}

#[test]
fn the_figures_follow_the_axes_and_show_the_stored_numbers() {
    let results = run(
        "--size 5 --algo vi,ql --criterion entropic,etd --lambda -4:4:1 --alpha 0.1,0.5 --episodes 60 --seeds 5 --save curves,policy",
    );
    assert!(results.said.stderr.contains("run: risksweep report "));
    let figures = report(results.folder.path());
    for name in [
        "value",
        "regret",
        "safe-steps",
        "spread",
        "outcomes",
        "iterations",
        "max-utility",
        "value-map",
        "episode-return",
        "iteration-value",
        "policy",
    ] {
        assert!(figures.contains(&format!("{name}-by-lambda")), "{name} in {figures:?}");
    }
    let (summary, points) = (results.table("summary"), results.table("figures/value-by-lambda"));
    let own: Vec<_> = summary.into_iter().filter(|row| &row["criterion"] == "etd" && &row["alpha"] == "0.5").collect();
    let drawn: Vec<_> = points.into_iter().filter(|point| &point["series"] == "ql, etd, α = 0.5").collect();
    assert_eq!(
        (column(&drawn, "value at the start"), column(&drawn, "low")),
        (column(&own, "v_start_mean"), column(&own, "v_start_low"))
    );
    let failed: Vec<_> = own.iter().map(|row| (&row["ok"] != "5").to_string()).collect();
    assert!(column(&drawn, "failed") == failed && failed.contains(&"true".into()));

    let lows = |table, name| results.table(table).iter().filter_map(|row| row[name].parse().ok()).fold(0.0, f64::min);
    let lowest = lows("summary", "regret_low");
    assert!(lowest < 0.0 && lowest == lows("figures/regret-by-lambda", "low"));

    let bars = results.table("figures/outcomes-by-lambda");
    let overflowed = results.table("runs").iter().filter(|row| &row["status"] == "overflow").count();
    assert_eq!(bars.iter().map(|bar| bar.number("overflow")).sum::<f64>(), overflowed as f64);
}

#[test]
fn a_model_that_is_no_grid_has_a_chart_of_its_actions() {
    let results = run("--env bandit --lambda -1.5:1.5:1 --save policy");
    assert!(report(results.folder.path()).contains(&"actions-by-lambda".into()));
    assert_eq!(column(&results.table("figures/actions-by-lambda"), "action"), ["0", "0", "1", "1"]);
    let frontier = Results::of(&mut risksweep("frontier --env bandit --lambda -1:1"));
    report(frontier.folder.path());
    assert_eq!(column(&frontier.table("figures/actions"), "action"), ["0", "1"]);
}

#[test]
fn any_sweep_has_a_report() {
    for flags in [
        MIXED,
        "",
        "--lambda 0:1:1 --shard 4/5",
        "--env tests/mdps/loop.csv --gamma 1 --max-iterations 9 --save curves,policy",
        "--env cliff --size 3x4 --criterion cvar,evar,worst-case --level log:0.01:1:4 --horizon 5 --save policy --format parquet",
        "--env bandit --r0 -1e300,0,1e300 --r1 -1:1:0.01 --lambda -1e300,-1e-300,0,1 --no-evaluate",
    ] {
        let results = run(flags);
        assert_eq!(report(results.folder.path()).is_empty(), flags.contains("shard"), "{flags}");
    }
    let frontier = Results::of(&mut risksweep("frontier --size 5 --lambda -1:1"));
    assert_eq!(
        report(frontier.folder.path()),
        ["frontier", "policy", "return-by-lambda", "returns", "safe-steps-by-lambda"]
    );
}

#[test]
fn an_unfinished_or_damaged_folder_is_said_to_be_so() {
    let results = run("--lambda 0:3:1");
    for (name, from, to, clue) in [
        ("manifest.json", "\"complete\": true", "\"complete\": false", "unfinished"),
        ("manifest.json", "{", "", "damaged"),
        ("runs.csv", "\n3,", "\n", "damaged"),
        ("summary.csv", "f64,1,", "f64,2,", "damaged"),
        ("runs.csv", "true,-1", "true,x1", "damaged"),
    ] {
        let path = results.folder.path().join(name);
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, text.replacen(from, to, 1)).unwrap();
        fails(risksweep("report").arg(results.folder.path()), 2, &[clue]);
        fs::write(&path, text).unwrap();
    }
}

#[test]
fn every_packaged_study_runs_at_its_quick_size_and_can_be_copied() {
    let listed = said(&mut risksweep("study")).stdout;
    let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["bandit", "river", "river-dqn", "cliff", "overflow"]);
    for (name, clue) in names.into_iter().zip([
        "risky arm over r0 and r1",
        "Iterations to converge against size",
        "Safe steps against λ",
        "Falls",
        "nanoseconds",
    ]) {
        let results = Results::of(&mut risksweep(&format!("study {name} --quick")));
        let page = fs::read_to_string(results.folder.path().join("report.html")).unwrap();
        assert!(page.contains(clue), "{name}");
        fails(risksweep(&format!("study {name} --out")).arg(results.folder.path()), 2, &["different sweep"]);
        assert_eq!(said(risksweep("report").arg(results.folder.path())).code, Some(0));
        assert!(fs::read_to_string(results.folder.path().join("report.html")).unwrap() == page);
    }

    let folder = tempfile::tempdir().unwrap();
    let (file, text) = (folder.path().join("mine.toml"), said(&mut risksweep("study bandit --print")).stdout);
    fs::write(&file, text.replace("episodes = 150", "episodes = 7")).unwrap();
    assert_eq!(&Results::of(risksweep("study --quick").arg(&file)).table("arms/runs").pop().unwrap()["episodes"], "7");
    fails(risksweep("study bandit --quick --out").arg(folder.path()), 2, &["something other than this study"]);
    fs::write(&file, text.replace("episodes", "epsiodes")).unwrap();
    fails(risksweep("study --out").arg(folder.path().join("out")).arg(&file), 2, &["mine.toml, line", "epsiodes"]);
}
