//! Users' own MDP files.

use std::process::Command;

use tempfile::TempDir;

use crate::support::{Results, column, fails, risksweep, run, runs, said};

const HEADER: &str = "idstatefrom,idaction,idstateto,probability,reward,terminal\n";

/// `risksweep run` on a file with these bytes, and the folder that keeps the file alive.
fn on_file(bytes: impl AsRef<[u8]>, flags: &str) -> (Command, TempDir) {
    let (mut command, folder) = (risksweep(&format!("run --env model.csv {flags}")), TempDir::new().unwrap());
    std::fs::write(folder.path().join("model.csv"), bytes).unwrap();
    command.current_dir(folder.path());
    (command, folder)
}

#[test]
fn planners_and_learners_avoid_the_classic_traps() {
    for (file, flags, value, sampling) in [
        ("coin", "--lambda -1", 0.379885493, 0.03),
        ("coin", "--lambda -1e-12", 0.499999999999875, 0.03),
        ("big_coin", "--lambda -10", -999.930685282, 1e-4),
        ("late_coin", "--gamma 0.5 --lambda -1", 0.189942747, 0.03),
        ("ends_early", "--gamma 0.9", 1.0, 1e-9),
        ("ragged", "--gamma 1 --start 1", -5.0, 1e-9),
        ("thirds", "--lambda -1e-6", 0.999999667, 0.05),
        ("impossible", "--lambda -1", 1.0, 1e-9),
        ("loop", "--gamma 0.99", 100.0, 1e-6),
        ("chain", "--gamma 1", -2.0, 1e-9),
        ("drift", "--gamma 0.99", 116.390728, 0.01),
        ("retry", "--gamma 1 --lambda -0.1", (0.1 / ((-0.02_f64).exp() - 0.9)).ln() / -0.1, 0.1),
    ] {
        let results = run(&format!(
            "--env tests/mdps/{file}.csv {flags} --algo vi,pi,ql,ql-replay,sarsa,td0 --batch 4 --warmup 0 --alpha 0.01 --episodes 4000 --max-steps 200 --seeds 16"
        ));
        results.table("runs")[..2].iter().for_each(|row| row.is_near("v_start", value, 1e-8));
        // sarsa's values include what its exploring costs.
        let summary = results.table("summary");
        let learners =
            summary[2..].iter().filter(|row| &row["algo"] != "sarsa" || !["ragged", "drift"].contains(&file));
        learners.for_each(|row| row.is_near("v_start_mean", value, sampling));
    }
    let rows = runs("--env tests/mdps/loop.csv,tests/mdps/retry.csv --gamma 1 --lambda -0.6");
    assert_eq!((column(&rows, "status"), column(&rows, "proper")), (vec!["not-converged"; 2], vec!["", "false"]));
    fails(&mut risksweep("run --env tests/mdps/short_sum.csv"), 2, &["state 1, action 3", "sum to 0.9;"]);
}

#[test]
fn an_exported_environment_gives_the_same_results() {
    for (env, start) in [("river --size 4x5", 15), ("cliff --size 3x4", 8), ("bandit --spread 3", 0)] {
        let (exported, flags) =
            (said(&mut risksweep(&format!("export --env {env}"))), "--algo vi,ql --lambda -0.2 --save values,policy");
        assert!(exported.stderr.contains(&format!("--start {start}")));
        let (mut command, _file) = on_file(exported.stdout, &format!("{flags} --start {start}"));
        let (from_file, built_in) = (Results::of(&mut command), run(&format!("--env {env} {flags}")));
        for (value, expected) in from_file.table("values").iter().zip(built_in.table("values")) {
            assert_eq!((&value["state"], &value["action"]), (&expected["state"], &expected["action"]));
            value.is_near("q", expected.number("q"), 1e-12);
        }
        assert_eq!(from_file.table("policy"), built_in.table("policy"));
    }
    fails(&mut risksweep("export --size 4,5"), 2, &["one value"]);
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let clean = format!("{HEADER}1,0,3,0.25,-1.5,0\n1,0,1,0.75,2,0\n3,2,7,1,0.5,1\n");
    let tables = |text: &str| {
        let (mut command, _file) = on_file(text, "--lambda -1 --save values");
        Results::of(&mut command).bytes()
    };
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', "\t").replace('-', "−"),
        format!("My model, \"v2\"\n\n,,,,,\n{}\n , ,,,,\n", clean.replace(",0\n", ",FALSE\n\n")),
        "\"Reward\", Id Action ,note,IDSTATETO,probability,id_state_from,terminal\n\
         0.5,2,\"a, b\",7,1,3.000e+00,true\n-1.5,0,,3,0.25,1,0\n 2 ,0,,1,\"0.75\",1,0,,"
            .into(),
    ] {
        assert_eq!(tables(&variant), tables(&clean), "{variant}");
    }
}

#[test]
fn a_name_is_the_same_however_its_accents_were_typed() {
    let (mut command, _file) = on_file(format!("{HEADER}caf\u{e9},0,cafe\u{301},1,1,0"), "--gamma 0.5");
    Results::of(&mut command).table("runs")[0].is_near("v_start", 2.0, 1e-6);
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    for (rows, clues) in [
        ("0,0,1,1,0,0\r\n\r\n0,1,1,-0.5,0,0", &["model.csv, line 4", "'-0.5' is negative"][..]),
        ("0,0,1,1,nan,0", &["line 2", "reward 'nan'"]),
        ("0,0,1,1,inf,0", &["line 2", "reward 'inf'"]),
        ("0,0,1,1,0,0\n1,0,1,1,-inf,0\n1,1,0,1,-inf,0", &["every action of state 1", "-inf"]),
        ("0,0,1,1,0,0\n0,1,1,0.5,-inf,0\n0,1,0,0.5,1,0", &["state 0, action 1", "only some outcomes"]),
        ("0,0,1,inf,0,0", &["line 2", "probability 'inf'"]),
        ("0,,1,1,0,0", &["line 2", "idaction is empty"]),
        ("0,0,1,1", &["line 2", "reward is empty"]),
        ("0,0,1,1,0,maybe", &["line 2", "terminal 'maybe'"]),
        ("0,0,1,1,2,5,0", &["line 2", "more cells"]),
        ("0,0,1,1,\"1,500\",0", &["line 2", "'1,500'"]),
        ("", &["no rows"]),
        ("0,0,#REF!,1,0,0", &["#REF! among its states"]),
        ("1,0,07,1,0,0\n7,0,1,1,0,0", &["'07' and '7'", "one state"]),
        ("1,0,2,1,0,0\n1,00,2,1,0,0", &["'0' and '00'", "one action"]),
        ("1,0,0,1,0,0", &["--start", "state 0", "no actions"]),
    ] {
        fails(&mut on_file(format!("{HEADER}{rows}"), "").0, 2, clues);
    }
    fails(&mut on_file([HEADER.as_bytes(), b"caf\xe9,0,1,1,0,0"].concat(), "").0, 2, &["line 2", "not UTF-8"]);
    fails(&mut on_file("idstatefrom,idaction,idstateto,prob,reward\n", "").0, 2, &["no column probability"]);
    let mixed = format!("{}0;0;1;0,5;1.500;0\n", HEADER.replace(',', ";"));
    let grouped = format!("{}0;0;1.000;1;0;0\n", HEADER.replace(',', ";"));
    fails(&mut on_file(grouped, "").0, 2, &["line 2", "'1.000'", "thousands"]);
    fails(&mut on_file(mixed, "").0, 2, &["line 2", "'1.500'", "decimal mark"]);
    fails(&mut on_file(format!("{HEADER}a,0,b,1,0,0"), "--start c").0, 2, &["--start", "no 'c'"]);
    fails(&mut risksweep("run --env missing.csv"), 2, &["cannot read missing.csv"]);
}

#[test]
fn results_show_the_users_names_as_text() {
    let rows = "=low,\"wait, \"\"then\"\"\",-5,1,1,0\n=low,@act,-5,1,0,0\n-5,'x,end,1,1,0\n";
    let (mut command, _file) = on_file(format!("{HEADER}{rows}"), "--save policy");
    let results = Results::of(&mut command);
    let (policy, row) = (results.table("policy"), &results.table("runs")[0]);
    assert_eq!(
        (column(&policy, "state"), column(&policy, "action")),
        (vec!["'=low", "-5"], vec!["wait, \"then\"", "''x"])
    );
    assert_eq!((&row["env"], &row["start"], &row["action_start"]), ("model.csv", "'=low", "wait, \"then\""));
}

#[test]
fn codes_that_look_like_numbers_keep_their_spelling() {
    let rows = "100,2e1,1e+03,1,1,0\n010,01,100,1,2,0\n001,01,010,1,4,0\n1000,01,999,1,8,0\n";
    let (mut command, _file) = on_file(format!("{HEADER}{rows}"), "--gamma 1 --save policy");
    let results = Results::of(&mut command);
    let policy = results.table("policy");
    assert_eq!(column(&policy, "state"), ["001", "010", "100", "1000"]);
    assert_eq!(column(&policy, "action"), ["01", "01", "2e1", "01"]);
    results.table("runs")[0].is_near("v_start", 15.0, 1e-9);
}

#[test]
fn proper_is_printed_only_where_an_episode_can_end() {
    for ends in [false, true] {
        let (mut command, _file) = on_file(format!("{HEADER}0,0,0,1,1,{ends}"), "--gamma 0.5");
        assert_eq!(Results::of(&mut command).said.stdout.contains("proper"), ends);
    }
}

#[test]
fn each_model_of_a_file_is_a_run_and_a_changed_file_is_another_sweep() {
    let text = "idoutcome,idstatefrom,idaction,idstateto,probability,reward\n10,5,0,9,1,3\n2,5,0,9,1,4\n";
    let (mut command, file) = on_file(text, "--algo vi,dqn --episodes 2");
    let results = Results::of(&mut command);
    let rows = results.table("runs");
    assert_eq!(
        (column(&rows, "model"), column(&rows, "v_optimal")),
        (vec!["2", "2", "10", "10"], vec!["4", "4", "3", "3"])
    );
    assert_eq!(column(&Results::of(&mut on_file(text, "--model 10").0).table("runs"), "v_start"), ["3"]);
    std::fs::write(file.path().join("model.csv"), text.replace(",4", ",5")).unwrap();
    fails(&mut command, 2, &["model.csv has changed"]);
}

#[test]
fn plain_column_names_and_the_usual_endings_are_understood() {
    for ends in ["done", "Terminated", "is_terminal", "IsDone", "terminal?", "dones", "end of episode", "Final"] {
        let text = format!("state,action,next_state,probability,reward,{ends}\na,go,a,0.5,1,0\na,go,a,0.5,1,1\n");
        let (mut command, _file) = on_file(text, "--gamma 0.9");
        Results::of(&mut command).table("runs")[0].is_near("v_start", 1.0 / (1.0 - 0.45), 1e-6);
    }
}

#[test]
fn a_column_that_looks_like_an_ending_is_not_ignored_in_silence() {
    let model = |titles: &str, first: &str, second: &str| {
        on_file(
            format!("state,action,next_state,probability,reward,{titles}\na,go,b,1,1,{first}\nb,go,b,1,5,{second}"),
            "",
        )
    };
    for title in ["game_over", "reachedGoal", "terminal_state"] {
        fails(&mut model(title, "TRUE", "").0, 2, &[title, "call it terminal"]);
    }
    fails(&mut model("is_terminal", "x", "0").0, 2, &["line 2", "is_terminal 'x'"]);
    for (titles, first, second, doubted) in [
        ("fertig", "1", "0", Some("fertig")),
        ("end", "17", "1", Some("end")),
        ("terminated,truncated", "0,1", "0,0", Some("truncated")),
        ("note,weight,done_by,done", "new,1,Ann,0", "0,1,Bo,0", None),
    ] {
        let (mut command, _file) = model(titles, first, second);
        let results = Results::of(&mut command);
        results.table("runs")[0].is_near("v_start", 1.0 + 0.99 * 500.0, 1e-6);
        assert_eq!(results.said.stderr.split('\'').nth(1), doubted, "{}", results.said.stderr);
    }
}

#[test]
fn an_infinite_penalty_takes_the_action_away() {
    let without = format!("{HEADER}a,go,b,1,-1,0\nb,stay,b,1,1,0\n");
    let tables = |text: String| {
        let (mut command, _file) =
            on_file(text, "--algo vi,ql --episodes 9 --criterion pessimistic --beta 0.5 --save values");
        Results::of(&mut command).bytes()
    };
    for penalty in ["-inf", "-Inf", "-Infinity", "−∞"] {
        let with = format!("{without}a,jump,a,0.5,{penalty},0\na,jump,b,0.5,{penalty},0\na,jump,b,0,3,0\n");
        assert_eq!(tables(with), tables(without.clone()));
    }
}

#[test]
fn thousands_are_not_taken_for_decimals() {
    for (delimiter, probability, rewards, best) in [
        ("\t", "1", ["1,300", "12,000"], None),
        ("\t", "1", ["-1,234", "7"], None),
        ("\t", "1", ["1.300", "12.000"], None),
        (";", "1", ["1.234", "7"], None),
        (";", "1", ["1,300", "12,000"], None),
        (";", "1", ["1,234", "1"], Some(1.234)),
        ("\t", "1", ["1.234", "1"], Some(1.234)),
        ("\t", "1", ["1,300", "0,5"], Some(1.3)),
        ("\t", "1.000", ["1.300", "12.000"], Some(12.0)),
        (",", "1", ["1.300", "12.000"], Some(12.0)),
    ] {
        let row = |action: usize| ["a", &action.to_string(), "b", probability, rewards[action], "1\n"].join(delimiter);
        let (mut command, _file) = on_file(HEADER.replace(',', delimiter) + &row(0) + &row(1), "");
        match best {
            Some(best) => Results::of(&mut command).table("runs")[0].is_near("v_start", best, 1e-12),
            None => fails(&mut command, 2, &["line 2", rewards[0], "thousands"]),
        }
    }
}

#[test]
fn an_index_is_no_feature() {
    let fitted = |features: &str| {
        let model = format!("{HEADER}0,0,1,1,1,0\n1,0,2,1,7,0\n2,0,3,1,2,0\n3,0,9,1,-4,0\n");
        let (mut command, folder) = on_file(model, "--algo lspi --features f.csv --gamma 0.5 --save values");
        std::fs::write(folder.path().join("f.csv"), features).unwrap();
        Results::of(&mut command).table("values")
    };
    let clean = fitted("x,y\n1,5\n1,3\n1,4\n1,0\n");
    for features in [
        ",x,y\n0,1,5\n1,1,3\n2,1,4\n3,1,0\n",
        ",0,1\n3,1,0\n0,1,5\n1,1,3\n2,1,4\n",
        "\"\",\"x\",\"y\"\n\"1\",1,5\n\"2\",1,3\n\"3\",1,4\n\"4\",1,0\n",
        ",Unnamed: 0,x,y\n0,0,1,5\n1,1,1,3\n2,2,1,4\n3,3,1,0\n",
        "x,idstate,y\n1,3,0\n1,0,5\n1,1,3\n1,2,4\n",
        ",state,x,y\n0,3,1,0\n1,0,1,5\n2,1,1,3\n3,2,1,4\n",
        "My features\n\nx;y;\n1;5;\n1;3;\n1;4;\n1;0;\n",
        "1,5,\n1,3,\n1,4,\n1,0,\n",
        "0,1\n1,5\n1,3\n1,4\n1,0\n1,0\n",
    ] {
        assert_eq!(fitted(features), clean, "{features}");
    }
}

#[test]
fn a_misspelt_state_does_not_quietly_end_the_episode() {
    let model = |to: &str, ends: u8| format!("{HEADER}healthy,fish,{to},1,1,{ends}\nstage a,rest,healthy,1,0,0\n");
    let (mut command, _file) = on_file(model("Healthy", 0), "");
    fails(&mut command, 2, &["'Healthy' has no rows", "'healthy'"]);
    for (to, ends, is_doubted) in
        [("helthy", 0, true), ("heatlhy", 0, true), ("stage b", 0, false), ("Healthy", 1, false)]
    {
        let (mut command, _file) = on_file(model(to, ends), "");
        let told = Results::of(&mut command).said.stderr;
        assert_eq!(told.contains("misspelling of"), is_doubted, "{told}");
        assert_eq!(told.contains(&format!("these end the episode: {to}.")), ends == 0, "{told}");
        assert!(told.contains("3 states, starting in healthy"), "{told}");
    }
}

#[test]
fn returns_finds_the_model_from_another_folder() {
    let (mut command, folder) =
        on_file(format!("{HEADER}a,go,b,0.5,3,0\na,go,b,0.5,1,0"), "--lambda 0,1 --out results");
    assert_eq!(said(&mut command).code, Some(0));
    let said = said(risksweep("returns --run 1").arg(folder.path().join("results")));
    assert!(said.stdout.starts_with("mean            2\n") && said.stderr.contains("lambda 1"), "{}", said.stderr);
}
