//! Holds what each kernel does on fixed workloads to `tests/counts.json`.
//!
//! `RISKSWEEP_RECORD='why' cargo test --test command counts` writes the counts that have changed, with that reason.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Map, Value};

use crate::support::{on_ptx, said};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counts.json");
const TOTALS: [&str; 3] = ["thread_instructions", "bytes_to_device", "bytes_from_device"];
const OF_KERNELS: [&str; 5] = ["warp_instructions", "global_sectors", "bank_conflicts", "local_loads", "barriers"];

fn measure(command: &[&str]) -> Value {
    let (mut on_ptx, file) = (on_ptx("RACES=0"), tempfile::NamedTempFile::new().unwrap());
    let ran = said(on_ptx.arg("--counts").arg(file.path()).arg("--").args(command));
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    serde_json::from_reader(file).unwrap()
}

/// The counts that are held, such as `vi_f64.barriers`. Those of 0 are left out.
fn flattened(counts: &Value) -> Map<String, Value> {
    let kernels = counts["kernels"].as_object().unwrap().iter();
    let of_kernels = kernels.flat_map(|(kernel, own)| OF_KERNELS.map(|name| (format!("{kernel}.{name}"), &own[name])));
    let all = TOTALS.map(|name| (name.into(), &counts[name])).into_iter().chain(of_kernels);
    all.filter(|(_, count)| count.as_u64().unwrap() > 0).map(|(name, count)| (name, count.clone())).collect()
}

#[test]
fn no_count_rises_by_more_than_a_tenth() {
    let mut workloads: Map<String, Value> = serde_json::from_slice(&fs::read(FILE).unwrap()).unwrap();
    let (reason, mut risen, mut kernels) = (std::env::var("RISKSWEEP_RECORD").ok(), Vec::new(), BTreeSet::new());
    for (words, recorded) in &mut workloads {
        let counts = measure(&[vec![env!("CARGO_BIN_EXE_risksweep")], words.split(' ').collect()].concat());
        kernels.extend(counts["kernels"].as_object().unwrap().keys().cloned());
        let counts = flattened(&counts);
        if let Some(reason) = reason.as_ref().filter(|_| recorded["counts"].as_object() != Some(&counts)) {
            *recorded = serde_json::json!({ "reason": reason, "counts": counts });
        }
        assert!(recorded["reason"].as_str().is_some_and(|reason| !reason.is_empty()), "{words} has no reason");
        for (name, count) in counts {
            let before = recorded["counts"][&name].as_u64().unwrap_or(0);
            if 10 * count.as_u64().unwrap() > 11 * before {
                risen.push(format!("{words}: {name} rose from {before} to {count}"));
            }
        }
    }
    if reason.is_some() {
        fs::write(FILE, serde_json::to_string_pretty(&workloads).unwrap() + "\n").unwrap();
    }
    assert!(risen.is_empty(), "{}\nIf that is needed, record it as docs/standin.md says.", risen.join("\n"));

    let entries = include_str!("../../kernels/kernels.ptx").split(".entry ").skip(1);
    assert_eq!(
        kernels,
        entries.map(|rest| rest.split('(').next().unwrap().into()).collect(),
        "a kernel has no workload"
    );
}

#[test]
fn the_counts_of_a_command_add_up_over_its_processes() {
    let sweep = format!("'{}' run --size 5 --lambda -1 --backend cuda", env!("CARGO_BIN_EXE_risksweep"));
    let [none, one, two] = ["true", &sweep, &format!("{sweep} && {sweep}")].map(|line| measure(&["sh", "-c", line]));
    assert!(flattened(&none).is_empty() && flattened(&one).len() > TOTALS.len());
    let doubled = flattened(&one).into_iter().map(|(name, count)| (name, (2 * count.as_u64().unwrap()).into()));
    assert_eq!(flattened(&two), doubled.collect());
    assert!(one["host_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(said(on_ptx("").args(["--counts", "/dev/null", "--", "sh", "-c", "exit 7"])).code, Some(7));
}
