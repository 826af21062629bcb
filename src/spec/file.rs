//! Sweep files: TOML whose keys are the flags' names.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::Spec;
use crate::error::{Error, Result, refuse};

pub(crate) fn parse_toml<'a>(file: &str, text: &'a str) -> Result<DeTable<'a>> {
    DeTable::parse(text).map(toml::Spanned::into_inner).map_err(|cause| {
        let hint = "Names and ranges go in quotes, as in lambda = \"-1:1:0.1\"";
        Error::Input(format!("{file} is not valid TOML: {}\n{hint}", cause.to_string().trim_end()))
    })
}

impl Spec {
    /// Reads a sweep file. Its values are numbers, arrays, or the strings that the flags take.
    pub fn from_file(path: &Path) -> Result<Self> {
        let (file, mut spec) = (path.display().to_string(), Self::default());
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv")) {
            refuse!("{file} is no sweep file; give a model as --env {file}");
        }
        let text =
            std::fs::read_to_string(path).map_err(|cause| Error::Input(format!("cannot read {file}: {cause}")))?;
        spec.set_all(&file, &text, &parse_toml(&file, &text)?, &[]).map(|()| spec)
    }

    /// Sets the keys of `table`, which is part of the `text` of `file`, but for those that are `ignored`.
    pub(crate) fn set_all(&mut self, file: &str, text: &str, table: &DeTable, ignored: &[&str]) -> Result<()> {
        Self::check_together(&table.keys().map(|key| key.get_ref().as_ref()).collect::<Vec<_>>())?;
        for (key, value) in table.iter().filter(|(key, _)| !ignored.contains(&&**key.get_ref())) {
            let (name, line) = (key.get_ref(), text[..key.span().start].matches('\n').count() + 1);
            let flag_text = match value.get_ref() {
                DeValue::Table(costs) if name == "limit" => {
                    let costs = costs
                        .iter()
                        .map(|(cost, own)| Ok(format!("{}={}", cost.get_ref(), as_flag_text(own.get_ref())?)));
                    costs.collect::<std::result::Result<Vec<_>, String>>().map(|costs| costs.join(","))
                }
                other => as_flag_text(other),
            };
            if let Err(cause) = flag_text.and_then(|text| self.try_set(name, &text)) {
                refuse!("{file}, line {line}: {name}: {cause}");
            }
        }
        Ok(())
    }
}

fn as_flag_text(value: &DeValue) -> std::result::Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(n) => {
            i128::from_str_radix(n.as_str(), n.radix()).map(|n| n.to_string()).map_err(|e| e.to_string())
        }
        DeValue::Float(x) => Ok(x.as_str().to_owned()),
        DeValue::Boolean(flag) => Ok(flag.to_string()),
        DeValue::Array(items) if items.iter().any(|item| item.get_ref().is_array()) => {
            Err("arrays do not nest; write a size as a string, like \"6x14\"".into())
        }
        DeValue::Array(items) => Ok(items
            .iter()
            .map(|item| as_flag_text(item.get_ref()))
            .collect::<std::result::Result<Vec<_>, _>>()?
            .join(",")),
        DeValue::Table(_) => Err("a sweep file has no sections; put every key at the top level".into()),
        DeValue::Datetime(_) => Err("this reads as a time; put a range in quotes".into()),
    }
}
