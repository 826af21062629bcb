//! Flags, ranges and sweep files, good and bad.

use crate::support::{Results, column, fails, risksweep, runs, said};

#[test]
fn bad_input_gets_one_clear_message_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, clues) in [
        ("--algo ql --alpha 0", &["--alpha", "'0'", "above 0"][..]),
        ("--algo ql --alpha 0:1:0.5", &["--alpha", "above 0"]),
        ("--gamma 0:2:0.5", &["--gamma", "'2'"]),
        ("--lambda 1e-400", &["--lambda", "too close to 0"]),
        ("--gamma 1.1", &["--gamma", "'1.1'", "0 to 1"]),
        ("--lambda nan", &["--lambda", "'nan'", "finite"]),
        ("--lambda 1e999", &["--lambda", "finite"]),
        ("--lambda 1,,2", &["--lambda", "''"]),
        ("--lambda 0:1:0", &["--lambda", "step is 0"]),
        ("--lambda 1:0:0.1", &["--lambda", "leads away"]),
        ("--lambda 0:1", &["--lambda", "from:to:step"]),
        ("--lambda log:-1:1:5", &["--lambda", "same sign"]),
        ("--lambda --gamma 0.5", &["--lambda", "'--gamma'"]),
        ("--size 1", &["--size", "'1'", "2x2"]),
        ("--size 4000", &["--size", "limit", "10000000"]),
        ("--env lake", &["--env", "'lake'", "river, bandit"]),
        ("--algo qq", &["--algo", "'qq'", "ql-replay"]),
        ("--algo ql --episodes 2.5", &["--episodes", "whole number"]),
        ("--algo ql --seed 0:4:0.5", &["--seed", "whole number"]),
        ("--algo ql --seeds 0", &["--seeds", "1 or more"]),
        ("--algo ql --seeds 2 --seed 1", &["--seed and --seeds"]),
        ("--algo ql --seeds 1000000 --lambda 1:1000000:1", &["1000000000000 runs", "limit"]),
        ("--lambda 0:1:1e-30", &["limit"]),
        ("--size 1000 --memory 1MiB", &["limit", "--memory"]),
        ("--seeds 5", &["--seeds", "applies to no run"]),
        ("--criterion neutral --lambda 1", &["--lambda", "applies to no run"]),
        ("--env bandit --size 5", &["--size", "applies to no run"]),
        ("--criterion sitd", &["no runs", "vi cannot run sitd"]),
        ("--algo ql --criterion etd-trunc --gamma 0.5:1:0.25", &["--gamma 1", "etd-trunc"]),
        ("--slip 1e-50 --precision f32", &["--slip", "f32"]),
        ("--save everything", &["--save", "values, policy, curves"]),
        ("--threads 0", &["--threads"]),
        ("--lamda 1", &["--lambda"]),
        ("missing.toml", &["missing.toml"]),
    ] {
        fails(risksweep(&format!("run {flags} --out")).arg(folder.path().join("out")), 2, clues);
        assert!(!folder.path().join("out").exists());
    }
    fails(&mut risksweep("run --save values"), 2, &["--save", "--out"]);
}

#[test]
fn ranges_are_exact_decimals() {
    let lambdas = |text| column(&runs(&format!("--env bandit --lambda {text}")), "lambda").join(" ");
    let tenths: Vec<_> = (-15..=15).map(|tenth| (f64::from(tenth) / 10.0).to_string()).collect();
    assert_eq!(lambdas("-1.5:1.5:0.1"), tenths.join(" "));
    assert_eq!(lambdas("0:1:0.3,-.5,+2"), "0 0.3 0.6 0.9 -0.5 2");
    assert_eq!(lambdas("1:-1:-1"), "1 0 -1");
    assert_eq!(lambdas("1e-300:3e-300:1e-300"), "1e-300 2e-300 3e-300");
    assert_eq!(lambdas("log:-0.001:-10:5"), "-0.001 -0.01 -0.1 -1 -10");
    assert_eq!(lambdas("-1:0:0.5,-0,0:1:0.5"), "-1 -0.5 0 0.5 1");
    assert_eq!(column(&runs("--size 6:10:2,3x7"), "size"), ["6x6", "8x8", "10x10", "3x7"]);
    assert_eq!(
        column(&runs("--env bandit --algo ql --episodes 1e2,log:1:1000:4"), "episodes"),
        ["100", "1", "10", "1000"]
    );
}

#[test]
fn a_sweep_file_is_the_same_as_flags_which_override_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sweep.toml");
    let text = "\u{feff}algo = ['vi', 'ql']\r\nlambda = ['-1:0:0.5', 1e-3]\r\nsize = 5\r\nmax-steps = 1_000\r\n\
                episodes = 7\r\nseeds = 9\r\nno-evaluate = true\r\nsave = ['policy']\r\n";
    std::fs::write(&file, text).unwrap();
    let from_file = Results::of(risksweep("run --seed 3,1").arg(&file));
    let flags =
        "run --algo vi,ql --lambda -1,-0.5,0,0.001 --size 5x5 --episodes 7 --seed 3,1 --no-evaluate --save policy";
    assert_eq!(from_file.bytes(), Results::of(&mut risksweep(flags)).bytes());

    for (text, clues) in [
        ("env = 'river'\nlamda = 1", &["sweep.toml, line 2", "lamda", "lambda"][..]),
        ("gamma = 1.1", &["line 1", "gamma", "'1.1'"]),
        ("lambda = nan", &["line 1", "'nan'"]),
        ("lambda = []", &["line 1", "empty"]),
        ("[sweep]\nlambda = 1", &["line 1", "top level"]),
        ("size = [[3, 4]]", &["line 1", "6x14"]),
        ("lambda = -1:1:0.5", &["not valid TOML", "quotes"]),
    ] {
        std::fs::write(&file, text).unwrap();
        fails(risksweep("run").arg(&file), 2, clues);
    }
}

#[test]
fn a_dry_run_counts_without_computing() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "run --algo vi,ql --lambda -1.5:1.5:0.1 --alpha 0.1,0.2 --seeds 1000000 --dry-run --backend cpu --out";
    let stdout = said(risksweep(flags).arg(folder.path().join("out"))).stdout;
    assert!(["runs: 62000031\n", "memory: ", "output: "].iter().all(|part| stdout.contains(part)), "{stdout}");
    assert!(!folder.path().join("out").exists());
}

proptest::proptest! {
    #![proptest_config(proptest::prelude::ProptestConfig {
        cases: 3000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn damaged_ranges_are_refused_or_give_a_sweep(text in "(log:)?([-+]?[0-9.]{0,3}(e-?[0-9]{1,3})?[:,x]?){1,4}", axis in 0..4usize) {
        let name = ["lambda", "seed", "size", "alpha"][axis];
        let spec = risksweep::Spec::default().with("algo", "ql").unwrap().with("backend", "cpu").unwrap();
        match spec.with("memory", "1GB").unwrap().with(name, &text).and_then(risksweep::Sweep::new) {
            Ok(sweep) => proptest::prop_assert!(sweep.runs() > 0),
            Err(error) => proptest::prop_assert!(error.to_string().contains(name) || error.to_string().contains("limit")),
        }
    }
}

#[test]
fn a_newcomer_s_slips_get_their_remedies() {
    for (words, remedy) in [
        ("run shop.csv", "--env shop.csv"),
        ("run --lambda -0.1 -0.2", "commas"),
        ("run --algo ql --lr 0.1", "--alpha"),
        ("run --discount 0.9", "--gamma"),
        ("run --seeds 10", "--algo vi"),
        ("run --algo ql --seeds 1,2", "--seed"),
    ] {
        fails(&mut risksweep(words), 2, &[remedy]);
    }
    assert_eq!(&crate::support::runs("--lambda −0.5")[0]["lambda"], "-0.5");
    let results = crate::support::run("--env bandit --algo ql --episodes 1 --seeds 100");
    let mut more = risksweep("run --env bandit --algo ql --episodes 1 --seeds 120 --out");
    fails(more.arg(results.folder.path()), 2, &["100 values there and 120 values", "--reuse"]);
}

#[test]
fn the_library_refuses_what_the_command_would() {
    use risksweep::{Frontier, Progress, Spec, Sweep};
    let mut idle = Spec::default();
    idle.options.threads = Some(0);
    assert!(Sweep::new(idle).is_err());
    assert!(Sweep::new(Spec::parse("save=values").unwrap()).unwrap().run(&Progress::default()).is_err());
    assert!(Frontier::find(Spec::parse("save=values").unwrap(), (0.0, 1.0), &Progress::default()).is_err());

    let spec = Spec::parse("env=bandit r0=2 algo=ql alpha=1 episodes=40 seeds=300 save=values").unwrap();
    let [group] = &Sweep::new(spec).unwrap().collect().unwrap()[..] else { panic!("a group comes whole") };
    assert_eq!((group.rows.len(), group.values(&group.rows[0]).next()), (300, Some((("0".into(), "0".into()), 2.0))));
}
