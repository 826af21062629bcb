//! A row depends on its own settings and seed, and on nothing else.

use std::collections::HashSet;

use risksweep::Isa;

use crate::support::{MIXED, column, risksweep, run, runs, said};

#[test]
fn the_bytes_are_the_same_on_every_instruction_set_thread_count_and_window() {
    let expected = run(&format!("{MIXED} --backend scalar --threads 1")).bytes();
    let sets = Isa::available().into_iter().map(|isa| format!("--backend cpu --isa {}", <&str>::from(isa)));
    for flags in sets.chain(["--threads 1", "--threads 7", "--memory 300KiB"].map(String::from)) {
        assert!(run(&format!("{MIXED} {flags}")).bytes() == expected, "{flags}");
    }
}

#[test]
fn a_row_run_alone_has_the_same_numbers() {
    let rows = runs("--algo vi,vi-damped,ql,ql-replay --lambda -1.5:1.5:0.25 --alpha 0.1,0.2 --seeds 6 --episodes 40");
    for row in rows.iter().step_by(11) {
        let axes = ["algo", "lambda", "alpha", "seed", "episodes"].into_iter().filter(|&axis| !row[axis].is_empty());
        let alone = &runs(&axes.map(|axis| format!(" --{axis} {}", &row[axis])).collect::<String>())[0];
        assert!(alone.0.iter().all(|(name, cell)| name == "run" || row[name] == *cell), "{alone:?} {row:?}");
    }
}

#[test]
fn saving_curves_changes_no_row() {
    let flags = "--algo ql,ql-replay --criterion eeu,etd --lambda -0.2,0.5 --seeds 5 --episodes 30";
    assert_eq!(runs(flags), runs(&format!("{flags} --save curves")));
}

#[test]
fn different_seeds_differ() {
    let rows = runs("--algo ql,ql-replay --seed 0:49,4294967296,18446744073709551615 --episodes 20");
    assert_eq!(column(&rows, "v_start").into_iter().collect::<HashSet<_>>().len(), 104);
}

#[test]
fn devices_lists_the_cpu() {
    let listed = said(&mut risksweep("devices"));
    assert!(listed.code == Some(0) && listed.stdout.starts_with("cpu: ") && listed.stdout.contains("scalar\ncuda"));
}
