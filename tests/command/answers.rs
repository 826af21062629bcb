//! `erm`, `evar`, `returns`, `frontier` and `calibrate`, against independent values and closed forms.

use std::collections::HashMap;
use std::path::Path;

use crate::support::{Results, column, fails, files, read, risksweep, run, runs, said};

/// What `risksweep returns` prints, by name.
pub fn returns(results: &Results, flags: &str) -> HashMap<String, f64> {
    let said = said(risksweep(&format!("returns {flags}")).arg(results.folder.path()));
    assert_eq!(said.code, Some(0), "{}", said.stderr);
    let line = |line: &str| line.rsplit_once(' ').map(|(name, x)| (name.trim().into(), x.parse().unwrap()));
    said.stdout.lines().filter_map(line).collect()
}

/// The EVaR of `(outcome, probability)`, on a fine grid of λ.
fn evar(gamble: &[(f64, f64)], level: f64) -> f64 {
    let worst = gamble.iter().map(|outcome| outcome.0).fold(f64::MAX, f64::min);
    let at = |beta: f64| {
        worst - (gamble.iter().map(|(x, p)| p * (beta * (worst - x)).exp()).sum::<f64>() / level).ln() / beta
    };
    (-6000..6000).map(|i| at(10f64.powf(f64::from(i) / 2000.0))).fold(worst, f64::max)
}

#[test]
#[ignore = "it needs other projects' files in ../shared"]
fn whole_return_criteria_match_numpy() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    for expected in read(&shared.join("reference/whole_return.csv")) {
        let (flag, tolerance) = if &expected["criterion"] == "erm" { ("lambda", 1e-6) } else { ("level", 1e-3) };
        let flags = ["env", "start", "gamma", "horizon", "criterion"]
            .map(|name| format!(" --{name} {}", &expected[name]))
            .concat();
        let mut command = risksweep(&format!("run {flags} --{flag} {}", &expected["parameter"]));
        Results::of(command.current_dir(shared.join("mdps"))).table("runs")[0].is_near(
            "v_start",
            expected.number("v_start"),
            tolerance,
        );
    }
}

#[test]
fn erm_discounts_the_risk_factor_and_knows_what_is_proper() {
    let rows = runs("--env tests/mdps/late_coin.csv --gamma 0.5 --lambda -1 --criterion entropic,erm");
    rows.iter().zip([0.189942747, 0.219070196]).for_each(|(row, value)| row.is_near("v_start", value, 1e-8));
    assert_eq!(column(&rows, "proper"), ["true"; 2]);
    assert_eq!(
        column(&runs("--size 3 --cost 1,-1 --gamma 0.9 --criterion erm --lambda -1"), "proper"),
        ["true", "false"]
    );
    fails(&mut risksweep("run --criterion erm --gamma 0.99999"), 2, &["erm needs a --horizon"]);
}

#[test]
fn erm_with_no_horizon_is_within_its_bound_of_a_long_one() {
    let flags = "--env cliff --size 3x4 --gamma 0.9 --criterion erm --lambda -30,-0.1,0,0.5";
    for (endless, long) in
        runs(&format!("{flags} --precision f64,f32")).chunks(2).zip(runs(&format!("{flags} --horizon 600")))
    {
        assert!(
            endless
                .iter()
                .all(|row| (row.number("v_start") - long.number("v_start")).abs() <= row.number("error_bound"))
        );
        assert!(endless[0].number("error_bound") <= 1e-6 && endless[1].number("regret") < 0.1);
    }
}

#[test]
fn evar_finds_the_higher_of_two_peaks_and_the_worst_case() {
    // Each action has its own peak, and which is higher depends on the level.
    let gambles = [[(0.0, 0.02), (1.0, 0.98)], [(-30.0, 0.3), (40.0, 0.7)], [(-3.0, 0.1), (5.0, 0.9)]];
    let row =
        |(action, gamble): (usize, &[(f64, f64); 2])| gamble.map(|(x, p)| format!("0,{action},1,{p},{x}\n")).concat();
    let (folder, rows) = (tempfile::tempdir().unwrap(), gambles.iter().enumerate().map(row).collect::<String>());
    let file = folder.path().join("peaks.csv");
    std::fs::write(&file, format!("idstatefrom,idaction,idstateto,probability,reward\n{rows}")).unwrap();
    let flags = format!("--env {} --gamma 0.5 --criterion evar", file.display());
    let rows = runs(&format!("{flags} --level 0.01,0.02:1:0.07 --precision f64,f32"));
    for row in &rows {
        let level = row.number("level");
        let expected =
            if level == 1.0 { 19.0 } else { gambles.iter().map(|gamble| evar(gamble, level)).fold(f64::MIN, f64::max) };
        assert!(
            (row.number("v_start") - expected).abs() <= row.number("error_bound") + 1e-6 * expected,
            "{expected} {row:?}"
        );
        assert!(&row["precision"] == "f32" || row.number("error_bound") <= 1e-4 * expected.max(0.04), "{row:?}");
    }
    assert_eq!(column(&rows, "action_start").into_iter().collect::<std::collections::HashSet<_>>().len(), 3);
    let alone = &runs(&format!("{flags} --level 0.51"))[0];
    assert!(alone.0.iter().all(|(name, cell)| name == "run" || rows[16][name] == *cell), "{alone:?}");
}

#[test]
fn returns_match_closed_forms() {
    // The number of tries is geometric, and each costs 0.2.
    for save in ["", "--save policy --format parquet"] {
        let printed = returns(
            &run(&format!("--env tests/mdps/retry.csv --gamma 1 {save}")),
            "--level 0.1 --quantiles 0.5 --below -1",
        );
        let gamble: Vec<_> = (1..2000).map(|tries| (-0.2 * f64::from(tries), 0.1 * 0.9_f64.powi(tries - 1))).collect();
        let beyond = 0.9_f64.powi(22);
        for (name, expected) in [
            ("mean", -2.0),
            ("sd", 0.2 * 90f64.sqrt()),
            ("quantile 0.5", -1.4),
            ("below -1", 0.9_f64.powi(5)),
            ("cvar 0.1", -0.2 * (22.0 + 10.0 * beyond / 0.1)),
            ("evar 0.1", evar(&gamble, 0.1)),
            ("error", 0.0),
        ] {
            assert!((printed[name] - expected).abs() < 1e-5, "{name} is {} and not {expected}", printed[name]);
        }
    }
    // A fair coin in each step at γ = ½ makes the return uniform on [0, 2].
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("bits.csv");
    std::fs::write(&file, "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,0.5,0\n0,0,0,0.5,1").unwrap();
    let results = run(&format!("--env {} --gamma 0.5 --algo vi,ql", file.display()));
    let printed = returns(&results, "--run 1 --level 0.2 --below 0.5");
    assert!(printed["error"] < 1e-4 && (printed["sd"] - (1.0_f64 / 3.0).sqrt()).abs() < 1e-9);
    assert!(
        [("cvar 0.2", 0.2), ("quantile 0.25", 0.5), ("below 0.5", 0.25)]
            .iter()
            .all(|(name, x)| (printed[*name] - x).abs() < 1e-4)
    );

    fails(risksweep("returns").arg(results.folder.path()), 2, &["--run"]);
    fails(risksweep("returns --run 2").arg(results.folder.path()), 2, &["no run 2"]);
    std::fs::write(&file, "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,1,0").unwrap();
    fails(risksweep("returns --run 0").arg(results.folder.path()), 2, &["has changed"]);
    fails(
        risksweep("returns").arg(run("--env tests/mdps/loop.csv --gamma 1 --algo ql --episodes 1").folder.path()),
        2,
        &["no finite mean"],
    );
}

#[test]
fn the_frontier_has_every_breakpoint_and_meets_a_requirement() {
    let results = Results::of(&mut risksweep("frontier --lambda -1.5:1.5 --require cvar>=-25"));
    let rows = results.table("frontier");
    assert_eq!((&rows[0]["lambda_from"], &rows[rows.len() - 1]["lambda_to"]), ("-1.5", "1.5"));
    assert_eq!(column(&rows, "lambda_from")[1..], column(&rows, "lambda_to")[..rows.len() - 1]);
    for expected in read(Path::new("tests/reference/river_breakpoints.csv")) {
        let below = rows.iter().find(|row| (row.number("lambda_to") - expected.number("lambda")).abs() < 1.5e-6);
        assert_eq!(below.map(|row| &row["safe_steps"]), Some(&expected["safe_steps_below"]));
    }
    let solves: f64 = results.said.stderr.split(' ').nth(1).unwrap().parse().unwrap();
    assert!(solves < 0.01 * 3e6);

    let met = rows
        .iter()
        .filter(|row| row.number("cvar") >= -25.0)
        .max_by(|a, b| a.number("mean").total_cmp(&b.number("mean")))
        .unwrap();
    assert!(results.said.stdout.contains(&format!("is that of policy {},", &met["run"])));
    let policy = format!("{}#{}", results.folder.path().join("policy.csv").display(), &met["run"]);
    runs(&format!("--algo td0 --episodes 1 --policy {policy}"))[0].is_near("v_policy", met.number("mean"), 1e-10);

    let before = files(results.folder.path());
    let again = said(risksweep("frontier --lambda -1.5:1.5 --require cvar>=0 --out").arg(results.folder.path()));
    assert!(again.stdout.contains("No policy on the frontier meets cvar>=0. The nearest is policy 0,"));
    fails(risksweep("frontier --lambda -1:1 --out").arg(results.folder.path()), 2, &["different sweep"]);
    assert_eq!(files(results.folder.path()), before);
    for (flags, clue) in [
        ("1:-1", "no interval"),
        ("0:1:0.1", "no step"),
        ("0:1 --size 3,4", "one value"),
        ("0:1 --require cvar", "--require"),
    ] {
        fails(&mut risksweep(&format!("frontier --lambda {flags}")), 2, &[clue]);
    }
    let file = results.folder.path().join("big.csv");
    std::fs::write(&file, "idstatefrom,idaction,idstateto,probability,reward\n0,0,1,1,4e8\n0,1,1,0.5,0\n0,1,1,0.5,1e9")
        .unwrap();
    let big = Results::of(risksweep("frontier --lambda -1e-7:1e-7 --env").arg(&file)).table("frontier");
    assert!((big[0].number("lambda_to") / -8.22163e-10 - 1.0).abs() < 1e-5);
    // The arms are tied at λ = 0 exactly.
    assert_eq!(
        column(&Results::of(&mut risksweep("frontier --env bandit --lambda -1:1")).table("frontier"), "lambda_to"),
        ["0", "1"]
    );
}

#[test]
fn calibrate_inverts_the_backup() {
    for worth in [1e-3, 40.0, 49.999999, 99.0] {
        let printed = said(&mut risksweep(&format!("calibrate --gamble 0:0.5,100:0.5 --worth {worth}"))).stdout;
        let lambda: f64 = printed.trim().parse().unwrap();
        assert!(
            !printed.contains('e') && (((100.0 * lambda).exp_m1() / 2.0).ln_1p() / lambda - worth).abs() < 1e-9,
            "{printed}"
        );
    }
    assert_eq!(said(&mut risksweep("calibrate --gamble -3:0.25,1:0.75 --worth 0")).stdout, "0\n");
    for (flags, clue) in [
        ("0:0.5,100:0.5 --worth 100", "below 100"),
        ("0:0.5,1:0.4 --worth 0.5", "0.9"),
        ("1:1 --worth 1", "always pays"),
        ("1,2 --worth 1", "outcome:probability"),
    ] {
        fails(&mut risksweep(&format!("calibrate --gamble {flags}")), 2, &[clue]);
    }
}

#[test]
fn near_ties_do_not_make_the_frontier_flicker() {
    let spec = risksweep::Spec::parse("env=cliff size=7x10").unwrap();
    let frontier = risksweep::Frontier::find(spec, (-0.6, -0.1), &Default::default()).unwrap();
    let distinct: std::collections::HashSet<_> = frontier.policies.iter().map(|own| &own.policy).collect();
    assert_eq!(distinct.len(), frontier.policies.len(), "{frontier}");
    // The first grid has 1,251 points, and a change takes 20 halvings. Flickers may cost as much again.
    assert!(frontier.solves < 1251 + 2 * 20 * distinct.len(), "{}", frontier.solves);
}
