//! The kernels' PTX, and the part of it that the driver is given for one kernel.

use std::fmt;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
const ENTRY: &str = ".visible .entry ";

/// A kernel, with a constant for some of the words that it marks as `FIXED`. Each has to be what the launch's argument
/// makes that word.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub kernel: String,
    pub fixed: Vec<(&'static str, u32)>,
}

impl Variant {
    /// A module with only this kernel, since the driver takes seconds to compile them all.
    pub fn ptx(&self) -> String {
        let starts: Vec<_> = memchr::memmem::find_iter(PTX.as_bytes(), ENTRY).chain([PTX.len()]).collect();
        let mut kernels = starts.windows(2).map(|ends| &PTX[ends[0]..ends[1]]);
        let is_wanted =
            |text: &&str| text[ENTRY.len()..].strip_prefix(&self.kernel).is_some_and(|rest| rest.starts_with('('));
        // Every function is inlined, so a kernel needs only the declarations at the top.
        let mut module = PTX[..starts[0]].to_owned();
        for line in kernels.find(is_wanted).unwrap_or_default().lines() {
            match line
                .split_once("// fixed ")
                .and_then(|(copy, name)| Some((copy.split_once(',')?.0, self.value(name)?)))
            {
                Some((copy_to, value)) => module.extend([copy_to, ", ", &value.to_string(), ";\n"]),
                None => module.extend([line, "\n"]),
            }
        }
        module
    }

    fn value(&self, name: &str) -> Option<u32> {
        self.fixed.iter().find(|&&(own, _)| own == name).map(|&(_, value)| value)
    }
}

impl From<&str> for Variant {
    fn from(kernel: &str) -> Self {
        Self { kernel: kernel.into(), fixed: Vec::new() }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.kernel)?;
        self.fixed.iter().filter(|&&(_, value)| value > 0).try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

#[test]
fn a_module_has_one_kernel_with_its_constants() {
    let ptx = Variant { kernel: "ql_f32".into(), fixed: vec![("narrow", 123_456)] }.ptx();
    assert_eq!(ptx.matches(ENTRY).count(), 1);
    assert!(ptx.contains("ql_f32(") && ptx.contains(", 123456;") && ptx.contains("// fixed rule"));
    assert!(!ptx.contains("// fixed narrow"));
}
