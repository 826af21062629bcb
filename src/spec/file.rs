//! Sweep files: TOML whose keys are the flags' names.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::Spec;
use crate::error::{Error, Result, refuse};

impl Spec {
    /// Reads a sweep file. Its values are numbers, arrays, or the strings that the flags take.
    pub fn from_file(path: &Path) -> Result<Self> {
        let file = path.display();
        let text =
            std::fs::read_to_string(path).map_err(|cause| Error::Input(format!("cannot read {file}: {cause}")))?;
        let table = DeTable::parse(&text).map_err(|cause| {
            let hint = "Names and ranges go in quotes, as in lambda = \"-1:1:0.1\"";
            Error::Input(format!("{file} is not valid TOML: {}\n{hint}", cause.to_string().trim_end()))
        })?;
        let table = table.get_ref();
        Self::check_together(&table.keys().map(|key| key.get_ref().as_ref()).collect::<Vec<_>>())?;

        let mut spec = Self::default();
        for (key, value) in table {
            let (name, line) = (key.get_ref(), text[..key.span().start].matches('\n').count() + 1);
            let flag_text = as_flag_text(value.get_ref()).ok_or("use a number, a string or an array of them".into());
            if let Err(cause) = flag_text.and_then(|text| spec.try_set(name, &text)) {
                refuse!("{file}, line {line}: {name}: {cause}");
            }
        }
        Ok(spec)
    }
}

fn as_flag_text(value: &DeValue) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(n) => i128::from_str_radix(n.as_str(), n.radix()).ok()?.to_string(),
        DeValue::Float(x) => x.as_str().to_owned(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| as_flag_text(item.get_ref())).collect::<Option<Vec<_>>>()?.join(",")
        }
        DeValue::Datetime(_) | DeValue::Table(_) => return None,
    })
}
