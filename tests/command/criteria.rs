//! The criteria beyond the exponential ones, and the algorithms beyond `vi` and `ql`, against each other and by hand.

use std::collections::BTreeSet;
use std::path::Path;

use risksweep::{Spec, Sweep, Utility};

use crate::support::{Record, Results, column, fails, risksweep, run, runs};

const ALL: &str = "--criterion entropic,piecewise,worst-case,pessimistic,cvar,robust-l1,robust-l2,robust-kl,robust-interval \
                   --lambda -0.5 --kappa -0.5 --beta 0.1 --level 0.8 --radius 0.1";

fn numbers(rows: &[Record], name: &str) -> Vec<f64> {
    rows.iter().map(|row| row.number(name)).collect()
}

/// Writes `text` in `folder`, and returns its path.
fn write(folder: &Path, name: &str, text: &str) -> String {
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name).to_str().unwrap().into()
}

#[test]
fn the_tail_is_split_and_the_impossible_never_counts() {
    let tails = runs("--env tests/mdps/tail.csv --criterion cvar --level 0.01,0.1,1");
    tails.iter().zip([-10.0, -5.0, -0.5]).for_each(|(row, value)| row.is_near("v_start", value, 1e-12));
    let flags = "--algo vi,pi,ql --criterion worst-case,robust-l1,robust-l2,robust-kl,robust-interval --radius 0.1,1e9";
    assert!(runs(&format!("--env tests/mdps/impossible.csv {flags}")).iter().all(|row| &row["v_start"] == "1"));
}

#[test]
fn pi_has_the_answers_of_vi_without_a_discount_too() {
    // From the first state, looping for nothing beats leaving, but a first policy that leaves would make it look equal.
    let folder = tempfile::tempdir().unwrap();
    let free = write(
        folder.path(),
        "free.csv",
        "idstatefrom,idaction,idstateto,probability,reward\n0,0,1,1,0\n0,1,0,1,0\n1,0,1,0.5,-1\n1,0,2,0.5,-1",
    );
    for env in ["river --size 6", "tests/mdps/retry.csv", "tests/mdps/loop.csv", "tests/mdps/chain.csv", &free] {
        let rows = runs(&format!("--env {env} --gamma 1 --algo vi,pi {ALL} --max-iterations 200000 --no-evaluate"));
        for (vi, pi) in rows.iter().zip(&rows[rows.len() / 2..]) {
            assert_eq!((&vi["status"], &vi["proper"]), (&pi["status"], &pi["proper"]), "{vi:?}");
            vi["v_start"].parse().into_iter().for_each(|value| pi.is_near("v_start", value, 1e-9));
        }
    }
    let rows = runs("--env cliff --algo vi,pi --lambda -0.5");
    assert!(rows[1].number("iterations") < rows[0].number("iterations") / 2.0);
}

#[test]
fn the_order_of_rows_and_the_numbering_of_states_change_no_value() {
    let exported = crate::support::said(&mut risksweep("export --env cliff --size 3x4")).stdout;
    let (header, rows) = exported.split_once('\n').unwrap();
    let renumber = |row: &str| {
        let cell = |(column, cell): (usize, &str)| {
            if column == 0 || column == 2 { (cell.parse::<u32>().unwrap() * 7 % 13).to_string() } else { cell.into() }
        };
        row.split(',').enumerate().map(cell).collect::<Vec<_>>().join(",") + "\n"
    };
    let folder = tempfile::tempdir().unwrap();
    let file = write(
        folder.path(),
        "turned.csv",
        &format!("{header}\n{}", rows.lines().rev().map(renumber).collect::<String>()),
    );
    let flags = format!("--algo vi,pi --gamma 0.9 {ALL}");
    for (a, b) in
        runs(&format!("--env cliff --size 3x4 {flags}")).iter().zip(runs(&format!("--env {file} --start 4 {flags}")))
    {
        assert!((a.number("v_start") - b.number("v_start")).abs() <= a.number("error_bound") + b.number("error_bound"));
    }
}

#[test]
fn lspi_fits_its_features_and_says_when_it_diverges() {
    // Tsitsiklis and Van Roy's two states worth ω and 2ω: the fit moves ω to (3 + 6γω)/5, which settles for γ < 5/6.
    let folder = tempfile::tempdir().unwrap();
    let model =
        write(folder.path(), "two.csv", "idstatefrom,idaction,idstateto,probability,reward\na,0,b,1,1\nb,0,b,1,1");
    for text in ["1\n2", "x;twice\n0,5;1\n1;2\n", "size,State\n2,b\n1,a"] {
        let features = write(folder.path(), "features.csv", text);
        let rows = runs(&format!("--env {model} --algo lspi --features {features} --gamma 0.5,0.9"));
        rows[0].is_near("v_start", 1.0 + 0.5 * 2.0 * 1.5, 1e-6);
        assert_eq!((&rows[0]["error_bound"], &rows[1]["status"], &rows[1]["v_start"]), ("", "not-converged", ""));
    }
    // On a 3×3 grid, these span every function of the state.
    let rows = runs(&format!("--size 3 --gamma 0.9 --algo vi,lspi --features one-hot,poly:4,rbf:3 {ALL}"));
    for (vi, fits) in rows.iter().zip(rows[9..].chunks(3)) {
        fits.iter().for_each(|fit| fit.is_near("v_start", vi.number("v_start"), 1e-6));
    }
    fails(&mut risksweep("run --env bandit --algo lspi --features poly:2"), 2, &["--features", "needs a grid"]);
    let short = write(folder.path(), "short.csv", "1\n2\n3");
    fails(&mut risksweep(&format!("run --algo lspi --features {short}")), 2, &["3 rows for 100 states"]);
}

#[test]
fn with_a_decaying_step_learners_approach_vi() {
    let flags =
        "--size 3x4 --gamma 0.9 --criterion entropic,piecewise,pessimistic --lambda -0.5 --kappa -0.5 --beta 0.2";
    let (exact, learning) = (runs(flags), "--alpha 1 --alpha-decay 0.7 --episodes 20000 --seeds 8");
    let learned = run(&format!("{flags} {learning} --algo ql,ql-replay --epsilon 0.5")).table("summary");
    learned
        .iter()
        .zip(exact.iter().cycle())
        .for_each(|(row, exact)| row.is_near("v_start_mean", exact.number("v_start"), 0.01));
    let sarsa = run(&format!("{flags} {learning} --algo sarsa --epsilon 0.3,0.05,0.003")
        .replace(",pessimistic", "")
        .replace("--beta 0.2", ""));
    for (rows, exact) in sarsa.table("summary").chunks(3).zip(&exact) {
        assert!(
            numbers(rows, "v_start_mean").is_sorted() && rows[0].number("v_start_mean") < exact.number("v_start") - 0.3
        );
        rows[2].is_near("v_start_mean", exact.number("v_start"), 0.015);
    }
    let rows = runs("--size 3x4 --gamma 0.9 --algo vi,ql,ql-replay --criterion worst-case --episodes 2000");
    rows.iter().for_each(|row| row.is_near("v_start", -(1.0 - 0.9_f64.powi(6)) / 0.1, 1e-6));
}

#[test]
fn expected_sarsa_finds_the_value_of_its_own_exploring() {
    // Each of the second state's actions pays its own number and ends. It has 3 actions, or 7 for rows that are long.
    for (count, backend) in [(3, "cpu"), (7, "cpu"), (7, "scalar")] {
        let ends: String = (0..count).map(|action| format!("1,{action},2,1,{}\n", action.min(count - 2))).collect();
        let mut model = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        let first: String = (0..3).map(|action| format!("0,{action},1,1,0.5\n")).collect();
        let text = format!("state,action,next_state,probability,reward\n{first}{ends}");
        std::io::Write::write_all(&mut model, text.as_bytes()).unwrap();
        let flags = "--algo expected-sarsa --gamma 0.9 --lambda -1 --alpha 1 --epsilon 0.3 --q-init -9 --seeds 20";
        // The last two actions tie for the best, and share the greedy 0.7.
        let chance = |action| 0.3 / f64::from(count) + if action >= count - 2 { 0.35 } else { 0.0 };
        let expected: f64 = (0..count).map(|action| chance(action) * f64::from(action.min(count - 2))).sum();
        for row in runs(&format!("{flags} --backend {backend} --env {}", model.path().display())) {
            row.is_near("v_start", 0.5 + 0.9 * expected, 1e-12);
        }
    }
    // With no exploring it is Q-learning.
    let rows = runs("--size 4 --algo ql,expected-sarsa --epsilon 0 --lambda -0.5 --episodes 30 --seeds 10");
    assert_eq!(column(&rows[..10], "v_start"), column(&rows[10..], "v_start"));
}

#[test]
fn td0_finds_the_nested_value_and_mc_that_of_the_whole_return() {
    let learning = "--alpha 1 --alpha-decay 1 --episodes 50000 --seeds 8";
    let coin = run(&format!("--env tests/mdps/late_coin.csv --gamma 0.5 --lambda -1 --algo td0,mc {learning}"));
    coin.table("summary")
        .iter()
        .zip([0.189942747, 0.219070196])
        .for_each(|(row, value)| row.is_near("v_start_mean", value, 2e-3));
    assert_eq!((&coin.table("runs")[0]["v_optimal"], &coin.table("runs")[0]["regret"]), ("", ""));

    // The loop is cut again and again, and the uniform policy comes back to states that it has seen.
    for flags in ["--size 3x4 --policy optimal,uniform", "--env tests/mdps/loop.csv --max-steps 5"] {
        for row in runs(&format!("{flags} --gamma 0.9 --algo td0,mc --alpha 1 --alpha-decay 0.7 --episodes 30000")) {
            row.is_near("v_start", row.number("v_policy"), 0.01);
        }
    }
    let row = &runs("--env bandit --r0 1 --algo td0 --policy uniform --lambda -1")[0];
    row.is_near("v_policy", -(0.625 * (-1.0_f64).exp() + 0.25 + 0.125 * 1.0_f64.exp()).ln(), 1e-14);
    assert_eq!(&runs("--env tests/mdps/loop.csv --gamma 1 --algo td0 --episodes 1")[0]["status"], "not-converged");
}

#[test]
fn pessimism_keeps_further_from_the_cliff() {
    let results = run("--env cliff --size 6x12 --slip 0 --criterion pessimistic --beta 0,0.01,0.1 --save policy");
    let highest = |policy: &[Record]| {
        let moved = |&state: &usize| {
            Some(state.wrapping_add_signed([-12, 12, 1, -1][policy.get(state)?.number("action") as usize]))
        };
        5 - std::iter::successors(Some(60), moved).take(99).min().unwrap() / 12
    };
    let heights: Vec<_> = results.table("policy").chunks(61).map(highest).collect();
    assert!(heights[0] == 1 && heights[1] > 1 && heights[2] >= heights[1], "{heights:?}");

    // A learner that never explores stays with the first action that pays. It is judged with the others weighed in.
    let folder = tempfile::tempdir().unwrap();
    let file = write(
        folder.path(),
        "m.csv",
        "idstatefrom,idaction,idstateto,probability,reward\n0,0,1,1,0\n1,0,9,1,2\n1,1,9,1,5\n1,2,2,1,0\n2,0,9,1,-4",
    );
    let flags = "--gamma 1 --criterion pessimistic --beta 0.25 --algo ql --epsilon 0 --seeds 20";
    let rows = runs(&format!("--env {file} {flags}"));
    let values = |column| rows.iter().map(|row| row.number(column).to_string()).collect::<BTreeSet<_>>();
    assert_eq!(values("v_policy"), [0.75 * 2.0 - 1.0, 0.75 * 5.0 - 1.0].map(|value: f64| value.to_string()).into());
    assert_eq!(values("v_optimal"), ["2.75".to_string()].into());
}

#[test]
fn a_horizon_makes_the_policy_depend_on_the_step() {
    // Investing costs 1 and then pays 3 a step, against 1 a step. It is worth it with three steps or more to go.
    let folder = tempfile::tempdir().unwrap();
    let file = write(
        folder.path(),
        "m.csv",
        "idstatefrom,idaction,idstateto,probability,reward\npoor,work,poor,1,1\npoor,invest,rich,1,-1\nrich,work,rich,1,3",
    );
    let results = run(&format!("--env {file} --gamma 1 --horizon 1,2,4 --precision f64,f32 --save policy"));
    let (rows, policy) = (results.table("runs"), results.table("policy"));
    for name in ["v_start", "v_optimal", "v_policy"] {
        assert_eq!(numbers(&rows, name), [1.0, 1.0, 2.0, 2.0, 8.0, 8.0]);
    }
    let last: Vec<_> = policy.into_iter().filter(|row| &row["run"] == "4" && &row["state"] == "poor").collect();
    assert_eq!(
        (column(&last, "step"), column(&last, "action")),
        (vec!["0", "1", "2", "3"], vec!["invest", "invest", "work", "work"])
    );

    let (endless, long) = (
        runs(&format!("--size 5 --gamma 0.9 {ALL}")),
        runs(&format!("--size 5 --gamma 0.9 {ALL} --horizon 300 --precision f64,bf16")),
    );
    for (endless, long) in endless.iter().zip(long.chunks(2)) {
        long[0].is_near("v_start", endless.number("v_optimal"), 1e-12);
        assert!(long[0]["safe_steps"] == endless["safe_steps"] && long[1].number("regret") >= 0.0);
    }
}

#[test]
fn a_start_distribution_is_weighed_by_the_criterion() {
    let folder = tempfile::tempdir().unwrap();
    let file =
        write(folder.path(), "m.csv", "idstatefrom,idaction,idstateto,probability,reward\na,0,end,1,1\nb,0,end,1,3");
    let start = write(folder.path(), "start.csv", "State;Probability\r\na;0,25\r\nb;0,5\r\nend;0,25\r\n");
    let results =
        run(&format!("--env {file} --start uniform,{start} --gamma 0.5 --algo vi,ql,mc --lambda -1 --save curves"));
    let e = |x: f64| (-x).exp();
    for (row, chances) in
        results.table("runs").iter().zip([[0.5, 0.5, 0.0], [0.25, 0.5, 0.25]].iter().flat_map(|c| [c; 3]))
    {
        let value = -(chances[0] * e(1.0) + chances[1] * e(3.0) + chances[2]).ln();
        ["v_start", "v_policy"].into_iter().for_each(|name| row.is_near(name, value, 1e-12));
        assert_eq!((&row["action_start"], &row["proper"]), ("", "true"));
    }
    let returns: Vec<_> = results.table("curves").into_iter().filter(|point| &point["run"] == "4").collect();
    assert!((numbers(&returns, "return").iter().sum::<f64>() / 3000.0 - 7.0 / 3.0).abs() < 0.06);
    assert_eq!(&runs("--start 89 --lambda -1")[0]["v_start"], "0");

    for (text, clue) in [
        ("a,0.5", "sum to 0.5"),
        ("c,1", "state 'c'"),
        ("a,0.5\na,0.5", "repeats"),
        ("end,1", "no actions"),
        ("a,2\nb,-1", "negative"),
    ] {
        write(folder.path(), "start.csv", &format!("state,probability\n{text}"));
        fails(&mut risksweep(&format!("run --env {file} --start {start}")), 2, &["--start", clue]);
    }
}

#[test]
fn saved_tables_start_a_learner_and_give_it_a_policy() {
    let folder = tempfile::tempdir().unwrap();
    let file = write(
        folder.path(),
        "m.csv",
        "idstatefrom,idaction,idstateto,probability,reward\n=a,'x,b,1,1\n=a,+y,b,0.5,0\n=a,+y,b,0.5,3\nb,go,end,1,2",
    );
    let saved = run(&format!("--env {file} --gamma 1 --lambda -5,0 --save values,policy"));
    let table = |name: &str| saved.folder.path().join(name).to_str().unwrap().to_owned();
    let (values, policy) = (table("values.csv"), table("policy.csv"));

    let flags =
        format!("--env {file} --gamma 1 --algo ql --episodes 1 --alpha 1e-300 --q-init -2:7:9,{values}#0,{values}#1");
    assert_eq!(numbers(&runs(&flags), "v_start"), [-2.0, 7.0, 3.0, 3.5]);
    let followed =
        Results::of(&mut risksweep(&format!("run --env {file} --gamma 1 --algo td0 --policy {policy}#0,{policy}#1")));
    assert_eq!(numbers(&followed.table("runs"), "v_policy"), [3.0, 3.5]);
    assert!(followed.manifest()["inputs"][&policy].is_string());

    for (flags, clue) in [
        (format!("--env {file} --algo ql --q-init {values}"), "several runs"),
        (format!("--env {file} --algo ql --q-init {values}#7"), "no rows of run 7"),
        (format!("--algo mc --policy {policy}#0"), "state '=a'"),
        (format!("--env {file} --gamma 1 --algo ql --criterion worst-case"), "--q-init"),
        ("--algo td0 --policy best".into(), "optimal, uniform"),
        ("--criterion cvar".into(), "cvar needs --level"),
        ("--criterion shortfall".into(), "Rust library"),
        ("--start 100".into(), "0 to 99"),
    ] {
        fails(&mut risksweep(&format!("run {flags}")), 2, &[clue]);
    }
}

#[test]
fn a_supplied_utility_that_is_piecewise_gives_what_piecewise_does() {
    let values = |criterion, (axis, value)| {
        let mut spec = Spec::default()
            .with("size", "4")
            .unwrap()
            .with("algo", "vi,ql")
            .unwrap()
            .with("criterion", criterion)
            .unwrap();
        spec.options.utility =
            Some(Utility { name: "kinked", function: |delta, kappa| 7.0 + delta + kappa * delta.abs() });
        let groups = Sweep::new(spec.with(axis, value).unwrap()).unwrap().collect().unwrap();
        groups
            .iter()
            .flat_map(|group| {
                [group.rows[0].solution.greedy.as_ref().unwrap().v_start, group.rows[0].v_optimal.unwrap()]
            })
            .collect::<Vec<_>>()
    };
    let (supplied, built_in) = (values("shortfall", ("lambda", "-0.5")), values("piecewise", ("kappa", "-0.5")));
    assert!(supplied.iter().zip(&built_in).all(|(a, b)| (a - b).abs() < 1e-6), "{supplied:?} {built_in:?}");
}

#[test]
fn a_free_loop_neither_wins_a_tie_nor_passes_for_a_value() {
    let (folder, header) = (tempfile::tempdir().unwrap(), "idstatefrom,idaction,idstateto,probability,reward");
    let waits = write(folder.path(), "waits.csv", &format!("{header}\ns,wait,t,1,0\nt,wait,s,1,0\nt,go,end,1,1"));
    for row in runs(&format!("--env {waits} --gamma 1 --algo vi,pi,td0")) {
        assert_eq!((&row["proper"], &row["v_policy"]), ("true", "1"));
    }
    // Going pays 5 and then costs 10. Only a last step of a finite horizon could keep the 5.
    let holds = write(
        folder.path(),
        "holds.csv",
        &format!("{header}\ns,go,t,1,5\ns,wait,s,1,0\nt,pay,t,0.9,-1\nt,pay,end,0.1,-1"),
    );
    for row in runs(&format!("--env {holds} --gamma 1 --algo vi,pi")) {
        assert_eq!((&row["v_start"], &row["action_start"], &row["proper"]), ("0", "wait", "false"));
    }
}
