//! Given policies, measures, the tail of the whole return, limits, and planning with no discount.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::{Record, Results, column, fails, read, risksweep, run, runs, said, tables};

/// One small sweep of each kind.
pub const SWEEPS: [&str; 5] = [
    "--env cliff --size 3 --gamma 0.6 --criterion static-cvar,static-var --level 0.1,0.5,0.9 --tolerance 0.01 --save policy",
    "--size 3x4 --gamma 1 --criterion static-cvar,erm,evar --level 0.9 --lambda -0.1,0 --tolerance 0.01 --measure sd --save policy",
    "--env cliff --size 3 --gamma 0.9,1 --algo vi,pi,ql --episodes 20 --limit falls=0,0.04,1 --measure cvar:0.1 --save policy",
    "--size 4 --cost -1,1 --gamma 0.5,0.9 --algo rvi,vi --criterion entropic,cvar --lambda -0.3,0.2 --level 0.5 --save policy,values",
    "--size 4 --slip 0.1,0.3 --algo evaluate,td0 --episodes 9 --policy optimal,uniform --lambda -0.01,0 --measure mean,reach:13",
];

/// A stock that is sold, or kept for a better price at the risk of rot.
const MARKET: &str = "state,action,next_state,probability,reward,waste,remark
fresh,sell,sold,1,4,0,
fresh,keep,ripe,0.75,0,0,likely
fresh,keep,rotten,0.25,0,2,
ripe,sell,sold,1,8,0,
ripe,keep,rotten,1,0,2,
unseen,sell,sold,1,1,0,
";

struct Market(TempDir);

impl Market {
    fn new() -> Self {
        let market = Self(TempDir::new().unwrap());
        market.write("market.csv", MARKET);
        market
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn command(&self, flags: &str) -> std::process::Command {
        let mut command = risksweep(&format!("run --env market.csv --gamma 1 {flags}"));
        command.current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn run(&self, flags: &str) -> Results {
        Results::of(&mut self.command(flags))
    }

    #[track_caller]
    fn row(&self, flags: &str) -> Record {
        self.run(flags).table("runs").remove(0)
    }
}

fn matches(expected: Vec<Record>, folder: &Path) {
    assert!(!expected.is_empty());
    for expected in expected {
        let row =
            Results::of(risksweep(&format!("run {}", &expected["flags"])).current_dir(folder)).table("runs").remove(0);
        if expected["within"].is_empty() {
            assert_eq!(row[&expected["column"]], expected["value"]);
        } else {
            assert_eq!(&row["status"], "ok");
            row.is_near(&expected["column"], expected.number("value"), expected.number("within"));
        }
    }
}

#[test]
fn grids_match_scipy() {
    matches(read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reference/policies.csv")), Path::new("."));
}

#[test]
#[ignore = "it needs other projects' files in ../shared"]
fn other_projects_files_match_scipy() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let mut expected = read(&shared.join("reference/policies.csv"));
    expected.retain(|row| row["flags"].contains(".csv"));
    matches(expected, &shared.join("mdps"));
}

#[test]
fn a_policy_file_needs_only_the_states_that_it_reaches() {
    let market = Market::new();
    let value = |policy: &str, flags: &str| {
        market.write("policy.csv", policy);
        let row = market.row(&format!("--algo evaluate --policy policy.csv {flags}"));
        assert_eq!((&row["v_start"], &row["proper"]), (&row["v_policy"], "true"));
        (row.number("v_policy"), row.number("regret"))
    };
    assert_eq!(value("state,action\nfresh,sell\n", ""), (4.0, 2.0));
    let half = "State;Action;Probability\r\nfresh;sell;0,5\r\nfresh;keep;0,5\r\nripe;sell;1\r\nripe;keep;0\r\n";
    assert_eq!(value(half, ""), (5.0, 1.0));
    // The worst half of one gamble over 0, 4 and 8 has the mean 3. An adversary who moves 0.25 makes keeping worth 4.
    assert_eq!(value(half, "--criterion cvar --level 0.5").0, 3.0);
    assert_eq!(value(half, "--criterion robust-l1 --radius 0.5").0, 4.0);
    assert_eq!(value("step,state,action\n1,ripe,sell\n0,fresh,keep\n", ""), (6.0, 0.0));
    assert_eq!(value("step,state,action\n0,fresh,keep\n", "--horizon 1"), (0.0, 4.0));
    assert_eq!(value("step,state,action\n,ripe,keep\n,fresh,keep\n1,ripe,sell\n", ""), (6.0, 0.0));

    for (policy, clue) in [
        ("state,action\nfresh,keep\n", "lacks a row of state ripe, which it can reach"),
        ("step,state,action\n0,fresh,keep\n0,ripe,sell\n2,ripe,sell\n", "state ripe at step 1"),
        ("state,action\nfresh,sell\nfresh,keep\n", "repeats a row of state fresh"),
        ("state,action,probability\nfresh,sell,0.5\n", "state fresh sum to 0.5"),
        ("state,action,probability\nfresh,sell,-1\n", "line 2: probability '-1' is negative"),
        ("state,action,step\nfresh,sell,0.5\n", "step '0.5' is not valid"),
        ("state,action\nfresh,burn\n", "action 'burn'"),
        ("state,action,target,remaining_to\nfresh,sell,3,1\n", "leave a gap"),
    ] {
        market.write("policy.csv", policy);
        fails(&mut market.command("--algo evaluate --policy policy.csv"), 2, &["policy.csv", clue]);
    }
}

#[test]
fn every_kind_of_saved_policy_is_worth_again_what_its_run_said() {
    for (model, criterion, planner) in [
        ("--size 5", "--lambda -0.2", "--algo ql --seeds 3 --episodes 100"),
        ("--size 5 --horizon 9", "--criterion robust-l1 --radius 0.2", ""),
        ("--size 5 --gamma 0.9", "--criterion erm --lambda -0.5", "--format parquet"),
        ("--size 4 --gamma 0.9", "--criterion static-cvar --level 0.6", ""),
        ("--size 4 --gamma 1 --horizon 14", "--criterion static-var --level 0.6", ""),
        ("--env cliff --size 3x5 --gamma 1", "", "--limit falls=0.04,0.05"),
        ("--env cliff --size 3x5 --horizon 9", "", "--limit falls=0.04"),
    ] {
        let trained = run(&format!("{model} {criterion} {planner} --save policy"));
        let stored = risksweep::Stored::open(trained.folder.path()).unwrap().table(risksweep::Table::Runs).unwrap();
        let file =
            trained.folder.path().join(if planner.contains("parquet") { "policy.parquet" } else { "policy.csv" });
        let again = runs(&format!("{model} {criterion} --algo evaluate --policy {}#all", file.display()));
        assert_eq!(again.len(), stored.rows);
        (0..).zip(&again).for_each(|(run, row)| row.is_near("v_policy", stored.number("v_policy", run).unwrap(), 1e-6));
    }
}

#[test]
fn returns_and_the_report_show_a_policy_with_a_target() {
    let results = run(
        "--env cliff --size 4x4 --gamma 0.9 --horizon 14 --criterion static-cvar --level 0.3 --measure sd --save policy",
    );
    let (row, folder) = (results.table("runs").remove(0), results.folder.path());
    let printed = said(risksweep("returns --level 0.3").arg(folder)).stdout;
    for (name, column) in [("cvar 0.3", "v_policy"), ("sd", "sd")] {
        row.is_near(
            column,
            printed.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap(),
            1e-4,
        );
    }
    assert_eq!(said(risksweep("report").arg(folder)).code, Some(0));
    assert!(
        ["targets-0", "measure-sd", "returns", "falls"]
            .iter()
            .all(|name| folder.join(format!("figures/{name}.svg")).exists())
    );
}

#[test]
fn measures_are_columns_of_the_runs_and_of_the_summary() {
    let market = Market::new();
    let results = market.run(
        "--algo vi,ql --seeds 2 --measure mean,SD,var:0.25,var:0.2,cvar:0.5 --measure below:8,reach:rotten,total:waste",
    );
    let expected = [("mean", 6.0), ("sd", 12f64.sqrt()), ("var_0.25", 8.0), ("var_0.2", 0.0), ("cvar_0.5", 4.0)];
    for (name, value) in expected.into_iter().chain([("below_8", 0.25), ("reach_rotten", 0.25), ("total_waste", 0.5)]) {
        results.table("runs")[0].is_near(name, value, 1e-12);
        results.table("summary")[0].is_near(&format!("{name}_mean"), value, 1e-12);
        assert!(results.said.stdout.contains(name) && !results.table("runs")[2][name].is_empty());
    }
    for (item, clue) in [
        ("median", "use mean, sd"),
        ("var:1", "below 1"),
        ("cvar", "give a level"),
        ("reach:mouldy", "no state 'mouldy'"),
        ("total:fuel", "use one of waste"),
        ("total:remark", "line 2: remark is empty"),
    ] {
        fails(&mut market.command(&format!("--measure {item}")), 2, &["--measure", clue]);
    }
}

#[test]
fn a_limit_is_an_axis_with_a_total_and_a_price() {
    let market = Market::new();
    let results = market.run("--limit waste=-1,0,0.125,9 --save policy");
    let rows = results.table("runs");
    assert_eq!(column(&rows, "status"), ["infeasible", "ok", "ok", "ok"]);
    assert_eq!(
        (column(&rows, "v_policy"), column(&rows, "total_waste")),
        (vec!["", "4", "4.5", "6"], vec!["", "0", "0.125", "0.5"])
    );
    assert_eq!((&column(&rows, "price_waste")[2..], &rows[0]["least_waste"]), (&["4", "0"][..], "0"));
    assert_eq!(column(&results.table("summary"), "infeasible"), ["1", "0", "0", "0"]);
    assert!(
        results.said.stdout.contains("1 infeasible")
            && results.said.stderr.contains("least total of waste that can be had is 0")
    );
    let drawn: Vec<_> = results.table("policy").into_iter().filter(|row| &row["probability"] != "1").collect();
    assert_eq!((column(&drawn, "action"), column(&drawn, "probability")), (vec!["sell", "keep"], vec!["0.75", "0.25"]));

    market.write("sweep.toml", "save = 'policy'\n[limit]\nwaste = [-1, 0, 0.125, 9]\n");
    assert!(market.run("sweep.toml").bytes() == results.bytes());
    for (flags, clue) in [
        ("--limit waste=1 --criterion cvar --level 0.5", "not for cvar"),
        ("--limit waste=1 --lambda 0,-1", "entropic can only have --lambda 0"),
        ("--limit waste=1 --limit waste=2", "twice"),
        ("--limit waste", "COST=VALUES"),
        ("--limit fuel=1", "no cost 'fuel'"),
        ("--limit waste=1 --algo ql", "applies to no run"),
    ] {
        fails(&mut market.command(flags), 2, &["--limit", clue]);
    }
}

#[test]
fn shards_and_reused_rows_give_the_same_bytes() {
    for sweep in SWEEPS {
        let (whole, merged) = (run(sweep), TempDir::new().unwrap());
        let shards = [0, 1].map(|shard| run(&format!("{sweep} --shard {shard}/2")));
        let mut merge = risksweep("merge --out");
        assert_eq!(said(merge.arg(merged.path()).args(shards.iter().map(|shard| shard.folder.path()))).code, Some(0));
        assert!(tables(merged.path()) == whole.bytes(), "{sweep}");
        assert!(
            run(&format!("{sweep} --reuse {}", shards[1].folder.path().display())).bytes() == whole.bytes(),
            "{sweep}"
        );
        assert_eq!(said(risksweep("report").arg(whole.folder.path())).code, Some(0), "{sweep}");
    }
}

#[test]
fn the_nested_cvar_says_what_it_is() {
    let printed =
        [run("--env bandit --criterion cvar --level 0.5").said.stdout, said(&mut risksweep("run --help")).stdout];
    assert!(printed.iter().all(|text| text.contains("nested") && text.contains("static-cvar")));
    assert!(!run("--env bandit --criterion static-cvar --level 0.5").said.stdout.contains("nested"));
    fails(&mut risksweep("run --criterion static-var --level 0.5,1"), 2, &["static-var needs a level below 1"]);
}

#[test]
fn rvi_has_no_discount_to_sweep() {
    let rows = runs("--size 3 --cost -2 --gamma 0.5,0.9 --algo rvi,vi");
    assert_eq!((column(&rows, "algo"), column(&rows, "gamma")), (vec!["rvi", "vi", "vi"], vec!["1", "0.5", "0.9"]));
    rows[0].is_near("v_start", 2.0, 1e-6);
    fails(&mut risksweep("run --algo rvi --gamma 0.9"), 2, &["rvi is always 1"]);
}

#[test]
fn evar_passes_over_the_risk_factors_at_which_every_policy_loses_for_ever() {
    // Each try costs 1 and succeeds half the time, so erm is −∞ from λ = −log 2 on. The EVaR is a scan of its closed form.
    let market = Market::new();
    market.write("market.csv", "state,action,next_state,probability,reward\ntry,go,try,0.5,-1\ntry,go,done,0.5,-1\n");
    let erm = |beta: f64| -(0.5 * beta.exp() / (1.0 - 0.5 * beta.exp())).ln() / beta;
    let evar =
        (1..69_000).map(|i| f64::from(i) * 1e-5).map(|beta| erm(beta) + 0.1_f64.ln() / beta).fold(f64::MIN, f64::max);
    for algo in ["vi", "evaluate --policy uniform"] {
        market.row(&format!("--algo {algo} --criterion evar --level 0.1")).is_near("v_policy", evar, 1e-4);
        market.row(&format!("--algo {algo} --criterion erm --lambda -0.5")).is_near("v_policy", erm(0.5), 1e-9);
    }
    assert_eq!(&market.row("--criterion erm --lambda -1")["status"], "not-converged");
}
