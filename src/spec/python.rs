//! Prints `python/risksweep/_settings.py`, so that the keywords' types come from the same declarations as the flags.

use heck::ToPascalCase;

use super::{Axis, Domain, Setting, Spec};
use crate::model::Content;

const HEAD: &str = r#""""The keywords of a sweep, and their types. scripts/renew-kernels generates this file from the Rust source."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias, TypedDict

from ._keywords import Environments, Integers, Limits, Location, Numbers, Policies, Values

"#;

/// The Python type of a setting, and the definition of an alias if it needs one.
fn annotation(setting: &Setting) -> (String, String) {
    let domain = Axis::ALL.iter().find(|axis| axis.flag() == setting.name).map(|axis| axis.domain());
    let plain = match (domain, setting.placeholder) {
        (Some(Domain::Names(names)), _) => {
            let alias = setting.name.to_pascal_case();
            let names: String = names.iter().map(|name| format!("    \"{name}\",\n")).collect();
            return (
                format!("{alias} | str | Iterable[{alias} | str]"),
                format!("{alias}: TypeAlias = Literal[\n{names}]\n"),
            );
        }
        (Some(Domain::Real(..)), _) => "Numbers",
        (Some(Domain::Whole(..)), _) | (None, Some("LIST")) => "Integers",
        (Some(Domain::Env), _) => "Environments",
        (Some(Domain::Limits), _) => "Limits",
        (Some(Domain::Source(Content::Policy)), _) => "Policies",
        (Some(_), _) => "Values",
        (None, None) => "bool",
        (None, Some("N" | "SIZE")) => "int | str",
        (None, Some("DIR")) => "Location",
        (None, Some("TABLES" | "ITEMS")) => "str | Iterable[str]",
        (None, Some(_)) => "str",
    };
    (plain.into(), String::new())
}

/// A docstring in lines of at most 120 characters.
fn docstring(help: &str) -> String {
    let mut lines = vec![String::from("    \"\"\"")];
    for word in help.split(' ') {
        let line = lines.last_mut().expect("there is a first line");
        match line.chars().count() + word.chars().count() {
            ..110 if line.ends_with("\"\"\"") => line.push_str(word),
            ..110 => line.extend([" ", word]),
            _ => lines.push(format!("    {word}")),
        }
    }
    lines.join("\n") + ".\"\"\"\n"
}

#[test]
fn generated_python_settings_are_current() {
    let (mut aliases, mut fields) = (String::new(), String::new());
    for setting in Spec::settings() {
        let (annotation, alias) = annotation(&setting);
        let keyword = setting.name.replace('-', "_").replace("lambda", "lambda_");
        aliases += &alias;
        fields += &format!("    {keyword}: {annotation} | None\n{}", docstring(&setting.help));
    }
    let text = format!("{HEAD}{aliases}\n\nclass Settings(TypedDict, total=False):\n{fields}");
    crate::testing::assert_generated("python/risksweep/_settings.py", &text);
}
