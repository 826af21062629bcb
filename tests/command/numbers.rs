//! Values and statuses where a closed form gives the answer.

use crate::support::{column, run, runs};

/// The value of a sure walk that pays `cost` for each of `steps` steps.
fn walk(steps: i32, cost: f64) -> f64 {
    -cost * (1.0 - 0.99_f64.powi(steps)) / 0.01
}

#[test]
fn entropic_is_right_at_any_lambda() {
    let neutral = runs("--cost 100 --criterion neutral")[0].number("v_optimal");
    for (precision, tolerance) in [("f64", 1e-9), ("f32", 1e-5)] {
        let rows = runs(&format!("--cost 100 --lambda -1e300,-1e-300,1e-300,1e300 --precision {precision}"));
        // The most averse agent takes the bridge, and the boldest expects never to slip.
        for (row, value) in rows.iter().zip([walk(26, 100.0), neutral, neutral, walk(10, 100.0)]) {
            assert_eq!(&row["status"], "ok");
            row.is_near("v_start", value, tolerance);
            row.is_near("regret", 0.0, 1e-9);
        }
    }
    let learned = runs("--cost 100 --algo ql,ql-replay --lambda -1e300,-1e-300,1e-300,1e300 --precision f64,f32");
    assert!(learned.iter().all(|row| &row["status"] == "ok"));
    learned[0].is_near("v_start", walk(26, 100.0), 1e-9);
}

#[test]
fn eeu_and_etd_overflow_where_their_formulas_do() {
    let results = run("--cost 100 --lambda -1.5 --algo vi,vi-damped,ql,ql-replay --criterion eeu,etd");
    assert!(results.said.stderr.contains("vi cannot run etd"));
    assert!(results.said.stdout.contains("7 runs: 0 ok, 6 overflow, 0 underflow, 1 not-converged"));
    let mut rows = results.table("runs");
    // One damped etd sweep takes every Q to −α·e^150, which is finite. Steps of α then round away, and it stops.
    rows.remove(2).is_near("v_start", -0.1 * 150_f64.exp(), 1e-12);
    for row in rows {
        assert_eq!((&row["status"], &row["proper"]), ("overflow", "false"));
        assert!(
            ["v_start", "action_start", "safe_steps", "v_policy", "regret"].iter().all(|&name| row[name].is_empty())
        );
        row.is_near("v_optimal", walk(26, 100.0), 1e-12);
    }
    // e^x is finite up to 709.78 in f64, 88.72 in f32 and 11.09 in f16.
    for (precision, limits) in [("f64", "709.7,709.8"), ("f32", "88.7,88.8"), ("f16", "11,11.1")] {
        let flags = format!("--env bandit --spread 0 --r0 1 --criterion eeu --lambda {limits} --precision {precision}");
        assert_eq!(column(&runs(&flags), "status"), ["ok", "overflow"]);
    }
}

#[test]
fn eeu_reports_underflow_and_stops_only_at_zero() {
    // e^x is normal down to −708.4, and 0 below −745.2.
    let rows = runs("--env bandit --spread 0 --r0 -1 --r1 -1 --criterion eeu --lambda 700,720,750");
    assert_eq!(column(&rows, "status"), ["ok", "underflow", "underflow"]);
    assert_eq!(rows.iter().map(|row| row["v_start"].is_empty()).collect::<Vec<_>>(), [false, false, true]);
    let rows = runs("--env bandit --spread 0 --r0 -1 --r1 -1 --algo ql --episodes 50 --criterion eeu,etd --lambda 720");
    assert_eq!(column(&rows, "status"), ["underflow", "ok"]);
}

#[test]
fn the_bandit_has_its_closed_form() {
    for row in runs("--env bandit --r0 -9 --r1 0.25 --spread 0,1,2,7,1000 --lambda -0.01,0.5,2") {
        let (lambda, spread) = (row.number("lambda"), row.number("spread"));
        // log cosh(λ/2) for each of the `spread` coins, in a form that keeps its digits.
        row.is_near("v_start", 0.25 + spread * (2.0 * (lambda / 4.0).sinh().powi(2)).ln_1p() / lambda, 1e-11);
    }
    let rows = runs("--env bandit --lambda -1,0,1");
    assert_eq!(column(&rows, "action_start"), ["0", "0", "1"]);
    assert_eq!(column(&rows, "safe_steps"), ["", "", ""]);
}

#[test]
fn every_criterion_is_neutral_at_lambda_zero() {
    for algo in ["vi-damped", "ql --episodes 50", "ql-replay --episodes 20"] {
        let rows = runs(&format!("--algo {algo} --criterion neutral,entropic,eeu,eeu-trunc,etd,etd-trunc,sitd"));
        assert!(rows.iter().all(|row| row["v_start"] == rows[0]["v_start"] && row["max_utility"].is_empty()));
    }
}

#[test]
fn a_policy_that_never_arrives_pays_for_ever() {
    // Too short a warm-up is never reached, so Q stays 0 and the first action, north, is greedy everywhere.
    let results = run("--algo ql-replay --episodes 1 --max-steps 5 --gamma 0.99,1 --lambda -1 --seeds 2");
    let (rows, summary) = (results.table("runs"), results.table("summary"));
    assert_eq!(column(&rows, "proper"), ["false"; 4]);
    rows[0].is_near("v_policy", -100.0, 1e-12);
    rows[0].is_near("regret", walk(26, 1.0) + 100.0, 1e-12);
    assert_eq!((&rows[2]["v_optimal"], &rows[2]["v_policy"], &rows[2]["regret"]), ("-26", "", ""));
    assert_eq!((&summary[1]["regret_infinite"], &summary[1]["regret_mean"]), ("2", ""));
}

#[test]
fn a_planner_out_of_iterations_says_so() {
    let rows = runs("--size 3 --cost -1 --gamma 0.99,1 --max-iterations 2 --no-evaluate");
    assert_eq!(column(&rows, "status"), ["not-converged"; 2]);
    assert!((rows[0].number("v_start") - 100.0).abs() <= rows[0].number("error_bound"));
    assert_eq!((&rows[1]["iterations"], &rows[1]["v_start"], &rows[1]["error_bound"]), ("2", "", ""));
}

#[test]
fn the_policy_does_not_depend_on_the_unit_of_the_rewards() {
    assert_eq!(column(&runs("--cost 1e-200,1e-7,1,1e7"), "safe_steps"), ["4"; 4]);
}

#[test]
fn runs_that_are_easy_to_misread_get_a_note() {
    for (flags, note) in [
        ("--env bandit --algo ql-replay --seeds 2", "2 of the runs ended before --warmup"),
        ("--algo ql --seeds 5 --episodes 3", "in 1 of the 1 groups, most learners' policies are not proper"),
        ("--size 2 --gamma 1 --cost -1 --algo ql --episodes 2", "did not settle"),
    ] {
        assert!(run(flags).said.stderr.contains(note), "{flags}");
    }
    assert!(!run("--algo vi,ql --lambda -1:1:0.1 --seeds 3").said.stderr.contains("Note"));
}

/// The table in docs/benchmarks.md. The limits are the logarithms of each type's largest and smallest normal number.
#[test]
fn the_naive_form_fails_where_its_type_ends_and_the_safe_one_does_not() {
    for (precision, lowest, highest) in
        [("f64", -708.4, 709.8), ("f32", -87.3, 88.7), ("bf16", -87.3, 88.7), ("f16", -9.7, 11.1)]
    {
        let lambdas = [lowest - 0.1, lowest + 0.1, highest - 0.1, highest + 0.1].map(|lambda: f64| lambda.to_string());
        let flags = format!("--env tests/mdps/coin.csv --precision {precision} --lambda {}", lambdas.join(","));
        let statuses = |criterion| column(&runs(&format!("{flags} --criterion {criterion}")), "status").join(" ");
        assert_eq!([statuses("eeu"), statuses("entropic")], ["underflow ok ok overflow", "ok ok ok ok"], "{precision}");
    }
}
