//! `dqn` through the command.

use safetensors::SafeTensors;

use crate::support::{column, fails, risksweep, run, runs};

#[test]
fn it_learns_the_river_at_both_signs_of_lambda() {
    for (flags, seeds) in [("--net mlp --lambda -1,1.5", 5), ("--net cnn --lambda -1", 1)] {
        for group in runs(&format!("--algo dqn {flags} --seeds {seeds}")).chunks(seeds) {
            let exact = if group[0].number("lambda") < 0.0 { 9.0 } else { 1.0 };
            let good =
                group.iter().filter(|row| &row["proper"] == "true" && (row.number("safe_steps") - exact).abs() <= 1.0);
            assert!(5 * good.count() >= 4 * seeds, "{group:?}");
        }
    }
}

#[test]
fn a_row_depends_on_nothing_else_and_an_overflow_harms_no_other() {
    let flags = "--algo dqn --size 4 --net cnn,mlp --targets table,direct --criterion eeu --episodes 4 --max-steps 40 --warmup 8";
    let results = run(&format!("{flags} --lambda -1000,0.5 --seeds 2"));
    let rows = results.table("runs");
    assert_eq!(column(&rows, "status"), [["overflow"; 8], ["ok"; 8]].concat());
    assert_eq!(column(&rows, "hidden")[..5], ["", "", "", "", "24x12"]);
    assert_eq!(
        run(&format!("{flags} --lambda -1000,0.5 --seeds 2 --threads 1 --memory 4MiB")).bytes(),
        results.bytes()
    );
    for (alone, row) in
        runs(&format!("{flags} --lambda 0.5 --seed 1 --save curves")).iter().zip(rows[9..].iter().step_by(2))
    {
        assert!(alone.0.iter().all(|(name, cell)| name == "run" || row[name] == *cell), "{alone:?} {row:?}");
    }
}

#[test]
fn the_saved_weights_give_the_saved_values() {
    let results = run("--algo vi,dqn --size 3 --net mlp --hidden 20x5 --episodes 30 --warmup 10 --save weights,values");
    let bytes = std::fs::read(results.folder.path().join("weights/1.safetensors")).unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let tensor = |name: String| -> Vec<f64> {
        file.tensor(&name).unwrap().data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect()
    };
    assert_eq!(file.tensor("fc2.weight").unwrap().shape(), [5, 20]);
    for value in results.table("values").iter().filter(|value| &value["run"] == "1") {
        let mut layer: Vec<f64> = (0..9).map(|state| (f64::from(state) == value.number("state")).into()).collect();
        for name in ["fc1", "fc2", "fc3"] {
            let output =
                |(row, bias): (&[f64], f64)| bias + row.iter().zip(&layer).map(|(w, x)| w * x.max(0.0)).sum::<f64>();
            layer = tensor(format!("{name}.weight"))
                .chunks(layer.len())
                .zip(tensor(format!("{name}.bias")))
                .map(output)
                .collect();
        }
        value.is_near("q", layer[value.number("action") as usize], 1e-5);
    }
    assert!(!results.folder.path().join("weights/0.safetensors").exists());
}

#[test]
fn its_defaults_follow_the_environment() {
    let rows = runs("--env river,bandit --size 3 --algo ql,dqn --precision f64,bf16 --episodes 2 --max-steps 5");
    assert_eq!(column(&rows, "net"), ["", "", "cnn", "", "", "mlp"]);
    assert_eq!(column(&rows, "precision"), ["f64", "bf16", "f32", "f64", "bf16", "f32"]);
    assert_eq!((&rows[2]["buffer"], &rows[2]["targets"], &rows[2]["learning_rate"]), ("50000", "table", "0.001"));
}

#[test]
fn what_it_cannot_do_is_refused() {
    for (flags, clues) in [
        ("--algo dqn --env bandit --net cnn", &["no grid", "--net mlp"][..]),
        ("--algo dqn --size 10,100", &["100x100", "too fine", "--net mlp"]),
        ("--algo dqn --precision f64", &["--precision", "f32"]),
        ("--algo dqn --hidden 64", &["--hidden", "applies to no run"]),
        ("--algo dqn --net mlp --hidden 24x0", &["--hidden", "'24x0'"]),
        ("--algo dqn --net mlp --hidden 100000", &["--hidden", "limit"]),
        ("--algo dqn --memory 1MiB", &["limit", "--memory"]),
        ("--algo ql --save weights", &["--save weights", "dqn"]),
    ] {
        fails(&mut risksweep(&format!("run {flags} --dry-run")), 2, clues);
    }
}
