//! The tutorial's commands run as they are written, and print what it says that they print.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use crate::support::said;

#[test]
fn the_tutorial_is_true() {
    let (folder, binary) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_risksweep")));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut printed, mut checked) = (String::new(), 0);
    for (language, block) in include_str!("../../docs/tutorial.md")
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
    {
        if language == "sh" {
            let said = said(Command::new("sh").args(["-ec", block]).current_dir(folder.path()).env("PATH", &path));
            assert_eq!(said.code, Some(0), "{block}{}", said.stderr);
            printed = said.stdout;
        } else if language == "text" {
            assert!(block.lines().all(|line| line == "..." || printed.contains(line)), "{block}\n{printed}");
            checked += 1;
        }
    }
    assert!(checked >= 4);
}
