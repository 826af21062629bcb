//! Ordinary models under the default settings: bans by a penalty, small values, γ at or near 1, and ties in learning.

use crate::answers::returns;
use crate::support::{Results, column, risksweep, run, runs};

#[test]
fn a_penalty_a_small_value_or_a_loop_spoils_no_answer() {
    for (file, gamma, value, action) in [
        ("ban_tie", 0.99, None, Some("more")),
        ("ban_wait", 1.0, Some(0.3), Some("go")),
        ("ban_stop", 0.99, Some(57.696142), None),
        ("ban_inf", 0.99, Some(2.0), Some("go")),
        ("corridor", 0.9, Some(2.8993555e-8), Some("right")),
        ("pit", 1.0, Some(-2.0), None),
        ("island", 1.0, Some(-1.0), None),
        ("leak", 1.0, Some(1.0), None),
        ("wait_or_sell", 1.0, Some(3.0), Some("sell")),
    ] {
        for row in runs(&format!("--env tests/mdps/{file}.csv --gamma {gamma} --algo vi,pi")) {
            let is_right = |value: f64| (row.number("v_start") / value - 1.0).abs() < 1e-6;
            assert!(&row["status"] == "ok" && &row["proper"] != "false" && row.number("regret") == 0.0, "{row:?}");
            assert!(value.is_none_or(is_right) && action.is_none_or(|own| own == &row["action_start"]), "{row:?}");
        }
    }
    let rows = runs("--env tests/mdps/ban_evar.csv --criterion evar --level 0.1,0.5,0.9");
    rows.iter().zip([3.590186, 7.229048, 9.170223]).for_each(|(row, value)| row.is_near("v_start", value, 1e-4));
}

#[test]
fn a_penalty_does_not_hide_the_loss_of_a_gamble() {
    let found = Results::of(&mut risksweep("frontier --env tests/mdps/ban_gamble.csv --lambda -3:0 --require cvar>=0"));
    assert_eq!(column(&found.table("policy"), "action"), ["safe", "gamble"]);
    found.table("frontier").iter().zip([0.4, -0.4]).for_each(|(row, cvar)| row.is_near("cvar", cvar, 1e-12));
    assert!(found.said.stdout.contains("that of policy 0,"), "{}", found.said.stdout);
}

#[test]
fn a_rare_disaster_leaves_the_other_returns_their_digits() {
    // Each step pays 1 and goes on with the chance of a half, so the return is the number of steps.
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    let rows = "s,go,s,0.5,1\ns,go,end,0.499999,1\ns,go,end,0.000001,-1e8";
    std::fs::write(&file, format!("state,action,next_state,probability,reward\n{rows}")).unwrap();
    let results = Results::of(risksweep("run --gamma 1 --env").arg(file.path()));
    let told = returns(&results, "--run 0 --quantiles 0.3,0.6,0.9");
    assert_eq!([0.3, 0.6, 0.9].map(|chance| told[&format!("quantile {chance}")]), [1.0, 2.0, 4.0]);
}

#[test]
fn a_discount_near_1_gives_what_1_does_where_episodes_are_short() {
    let mean = |gamma: &str| returns(&run(&format!("--size 4 --lambda -0.1 --gamma {gamma}")), "--run 0")["mean"];
    assert!((mean("0.999999999") - mean("1")).abs() < 1e-4);
    let evar = |horizon| runs(&format!("--size 4 --criterion evar --level 0.5 --gamma 0.9999 {horizon}")).remove(0);
    evar("").is_near("v_start", evar("--horizon 400").number("v_start"), 2e-4);
    // Falling off, again and again, costs more than its chance shrinks.
    let rows = runs("--env cliff --gamma 1 --lambda -0.5");
    assert!(&rows[0]["status"] == "not-converged" && rows[0].number("iterations") < 5000.0, "{rows:?}");
}

#[test]
fn a_damped_run_that_is_stuck_far_out_is_not_ok() {
    // The first step of the second is 0.1·e⁴⁰, and one back is 0.1.
    let rows = runs("--env bandit --r0 2,40 --algo vi-damped --criterion etd --lambda 1 --gamma 0.9,1");
    assert_eq!(column(&rows, "status"), ["ok", "ok", "not-converged", "not-converged"]);
}

#[test]
fn an_absorbing_goal_ends_a_learner_s_episode() {
    let row = &runs("--env tests/mdps/parked.csv --algo ql")[0];
    row.is_near("v_start", -1.0, 1e-9);
    assert!(&row["proper"] == "true" && row.number("steps") < 2.0 * row.number("episodes"), "{row:?}");
}

#[test]
fn learners_choose_evenly_among_tied_actions() {
    // With one step and no exploring, the action that was tried is the only one with a value.
    for actions in [3, 4, 7] {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        let rows: String = (0..actions).map(|action| format!("s,{action},end,1,1\n")).collect();
        std::fs::write(&file, format!("state,action,next_state,probability,reward\n{rows}")).unwrap();
        let flags = "run --algo ql,sarsa,ql-replay --warmup 0 --batch 1 --epsilon 0 --episodes 1 --seeds 2100 --env";
        for group in Results::of(risksweep(flags).arg(file.path())).table("runs").chunks(2100) {
            for action in 0..actions {
                let count = group.iter().filter(|row| row.number("action_start") == f64::from(action)).count() as f64;
                let expected = 2100.0 / f64::from(actions);
                assert!((count - expected).abs() < 4.0 * expected.sqrt(), "{count} of {action} in {:?}", group[0]);
            }
        }
    }
}
