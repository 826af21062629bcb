//! What the tables and the manifest hold.

use risksweep::{Progress, Spec, Stored, Sweep, Table};
use serde_json::json;

use crate::support::{MIXED, Results, column, risksweep, run, runs, tables};

#[test]
fn an_axis_multiplies_only_the_runs_that_it_applies_to() {
    let rows = runs("--algo ql,vi --criterion entropic,neutral --lambda 1,-1 --alpha 0.2 --seed 5,2 --episodes 3");
    let settings: Vec<_> =
        rows.iter().map(|row| ["run", "algo", "lambda", "alpha", "seed"].map(|name| &row[name]).join(",")).collect();
    let expected =
        "0,ql,1,0.2,5 1,ql,1,0.2,2 2,ql,-1,0.2,5 3,ql,-1,0.2,2 4,ql,,0.2,5 5,ql,,0.2,2 6,vi,1,, 7,vi,-1,, 8,vi,,,";
    assert_eq!(settings.join(" "), expected);
    assert!(!rows[0].0.contains_key("buffer") && !rows[0].0.contains_key("r0"));
}

#[test]
fn no_cell_is_nan_or_infinite() {
    for (name, bytes) in run(MIXED).bytes() {
        let text = String::from_utf8(bytes).unwrap().to_lowercase();
        assert!(text.lines().skip(1).all(|line| !line.contains("nan") && !line.contains("inf")), "{name}");
    }
}

#[test]
fn the_summary_has_student_intervals_over_the_runs_that_are_ok() {
    // The 97.5% points of Student's t, from SciPy. 6,000 seeds also spread one group over several windows.
    for (seeds, t) in
        [(2, 12.706204736174694), (15, 2.144786687917804), (4000, 1.9605573771860272), (6000, 1.9603595074265643)]
    {
        let results = run(&format!("--env bandit --algo ql --r1 1 --episodes 40 --seeds {seeds} --memory 4MiB"));
        let values: Vec<_> = results.table("runs").iter().map(|row| row.number("v_start")).collect();
        let (count, summary) = (f64::from(seeds), results.table("summary"));
        let mean = values.iter().sum::<f64>() / count;
        let margin = t * (values.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt();
        for (name, expected) in
            [("runs", count), ("v_start_mean", mean), ("v_start_low", mean - margin), ("v_start_high", mean + margin)]
        {
            summary[0].is_near(name, expected, 1e-10);
        }
    }
    let results = run("--algo vi,ql-replay --criterion entropic,etd --lambda -0.5 --seeds 20");
    let (rows, summary) = (results.table("runs"), results.table("summary"));
    assert_eq!((&summary[0]["runs"], &summary[0]["safe_steps_mean"], &summary[0]["safe_steps_low"]), ("1", "9", ""));
    let overflowed = rows.iter().filter(|row| &row["status"] == "overflow").count() as f64;
    assert!(
        overflowed > 0.0 && summary[2].number("overflow") == overflowed && summary[2].number("ok") == 20.0 - overflowed
    );
    summary[2].is_near("v_start_mean", -22.99568542, 1e-6);
}

#[test]
fn the_saved_tables_agree_with_the_rows() {
    let results = run(
        "--size 3x4 --algo vi,vi-damped,ql,ql-replay --criterion eeu --lambda -0.3 --episodes 90 --save values,policy,curves",
    );
    for row in results.table("runs") {
        let own =
            |table| results.table(table).into_iter().filter(|record| record["run"] == row["run"]).collect::<Vec<_>>();
        let (values, policy, curve) = (own("values"), own("policy"), own("curves"));
        assert_eq!((values.len(), policy.len(), &policy[8]["action"]), (44, 11, &row["action_start"]));
        assert_eq!(
            values[32..36].iter().map(|value| value.number("q")).fold(f64::MIN, f64::max),
            row.number("v_start")
        );
        assert_eq!(curve.last().unwrap()["v_start"], row["v_start"]);
        if row["steps"].is_empty() {
            assert_eq!((curve.len() as f64, &curve[0]["return"]), (row.number("iterations"), ""));
        } else {
            assert_eq!(column(&curve, "index").last(), Some(&"89"));
            assert_eq!(curve.iter().map(|point| point.number("steps")).sum::<f64>(), row.number("steps"));
            let arrived = curve.iter().filter(|point| point.number("steps") < 1000.0);
            assert!(arrived.map(|point| point.number("return") + point.number("steps")).all(|sum| sum == 1.0));
            let utilities = curve.iter().filter_map(|point| point["max_utility"].parse().ok());
            assert_eq!(utilities.fold(0.0, f64::max), row.number("max_utility"));
        }
    }
}

#[test]
fn the_manifest_has_the_whole_spec() {
    let manifest = run("--env bandit --algo ql,ql-replay --lambda 0:1:0.5 --backend scalar").manifest();
    assert_eq!(
        (&manifest["format"], &manifest["complete"], &manifest["backend"]),
        (&json!(1), &json!(true), &json!("scalar"))
    );
    assert_eq!((&manifest["spec"]["lambda"], &manifest["spec"]["epsilon"]), (&json!([0.0, 0.5, 1.0]), &json!([0.3])));
    assert_eq!(manifest["spec"]["episodes"], json!({"ql": [3000], "ql-replay": [300]}));
}

#[test]
fn a_column_widens_for_a_cell_that_comes_late() {
    let results = run(&format!("--env bandit --algo ql --episodes 1 --seed 0:69999,{} --format parquet", u64::MAX));
    let runs = Stored::open(results.folder.path()).unwrap().table(Table::Runs).unwrap();
    let seeds = (0..70_000).chain([u64::MAX]).map(Some).collect();
    assert!(runs.column("seed") == Some(&risksweep::Column::Unsigned(seeds)));
}

const TABLES: [Table; 5] = [Table::Runs, Table::Summary, Table::Values, Table::Policy, Table::Curves];

/// Flags for a sweep of the river and then a model with names, so that the columns of states and actions turn from
/// numbers into text. With many `seeds`, that happens after whole row groups have been written.
pub fn numbered_then_named(folder: &std::path::Path, seeds: u32) -> String {
    let model = folder.join("named.csv");
    let rows = "state,action,next_state,probability,reward\n=a,+go,007,1,1\n007,\"x,y\",5,1,2\n5,1,end,1,2\n";
    std::fs::write(&model, rows).unwrap();
    format!("--env river,{} --algo vi,ql,td0 --episodes 3 --seeds {seeds} --save values,policy,curves", model.display())
}

#[test]
fn tables_have_the_same_cells_and_types_in_csv_in_parquet_and_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    for flags in [MIXED, &numbered_then_named(folder.path(), 400)] {
        let [csv, parquet] = ["csv", "parquet"].map(|format| run(&format!("{flags} --format {format}")));
        let words: Vec<_> = flags.split_whitespace().collect();
        let spec = Spec::default().with_all(words.chunks(2).map(|flag| (&flag[0][2..], flag[1]))).unwrap();
        let in_memory = Sweep::new(spec).unwrap().tables(&Progress::default()).unwrap();
        for stored in [&csv, &parquet].map(|results| Stored::open(results.folder.path()).unwrap()) {
            for table in TABLES {
                // The debug text is compared, because NaN is not equal to itself.
                assert!(format!("{:?}", stored.table(table)) == format!("{:?}", in_memory.table(table)), "{table:?}");
            }
        }
        let out = tempfile::tempdir().unwrap();
        in_memory.write(&out).unwrap();
        assert!(tables(out.path()) == csv.bytes());
    }
}

#[test]
fn parquet_has_the_same_bytes_after_a_merge_or_with_other_windows() {
    let folder = tempfile::tempdir().unwrap();
    let numbered = "--algo ql --episodes 1 --seeds 700 --save values".to_owned();
    for flags in [numbered, numbered_then_named(folder.path(), 400)].map(|flags| flags + " --format parquet") {
        let (expected, shards) = (run(&flags), [0, 1, 2].map(|shard| run(&format!("{flags} --shard {shard}/3"))));
        let merged = Results::of(risksweep("merge").args(shards.iter().map(|shard| shard.folder.path())));
        assert!(merged.bytes() == expected.bytes());
        assert!(run(&format!("{flags} --memory 4MiB --threads 1")).bytes() == expected.bytes());
        assert!(
            Results::of(risksweep(&format!("run {flags} --reuse")).arg(shards[1].folder.path())).bytes()
                == expected.bytes()
        );
    }
}
