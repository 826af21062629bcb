//! What the user asked for. Every setting is declared once, in `axes` or `options`, and is set from text by its name.

mod axes;
mod file;
mod inputs;
mod limits;
mod options;
#[cfg(test)]
mod python;
mod range;
mod source;
mod values;

pub use axes::Settings;
pub(crate) use axes::each_axis;
pub(crate) use axes::{Axis, Case};
pub(crate) use file::parse_toml;
pub(crate) use inputs::Inputs;
pub use limits::Limits;
pub(crate) use limits::{LIMIT_PREFIX, LimitAxes};
pub use options::{BackendChoice, Format, Options, Shard};
pub use source::Source;
pub use values::Label;
pub(crate) use values::{AxisValue, Domain, Value, Values};

use std::sync::Arc;

use crate::error::{Error, Result, refuse};
use crate::model::Model;

/// A sweep as it was asked for: the values of its axes, and how to run it.
///
/// ```
/// let spec = risksweep::Spec::default().with("algo", "vi,ql")?.with("lambda", "-1:1:0.5")?.with("seeds", "10")?;
/// assert_eq!(risksweep::Sweep::new(spec)?.runs(), 5 + 5 * 10);
/// # Ok::<(), risksweep::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Spec {
    pub(crate) axes: [Option<Values>; Axis::COUNT],
    pub(crate) inputs: Inputs,
    /// Everything but the axes.
    pub options: Options,
}

impl Default for Spec {
    fn default() -> Self {
        Self { axes: [const { None }; Axis::COUNT], inputs: Inputs::default(), options: Options::default() }
    }
}

/// A setting, as a front end needs to know it to offer it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The flag without its dashes, which is also the TOML key.
    pub name: &'static str,
    /// What it is and what it takes.
    pub help: String,
    /// A word for its value, or `None` for a switch, which takes `true` or `false`.
    pub(crate) placeholder: Option<&'static str>,
    /// Whether it multiplies the sweep.
    pub(crate) is_axis: bool,
    /// Whether it is a parameter of the environment.
    pub(crate) shapes_model: bool,
}

impl Setting {
    /// Whether its flag may be given several times, to add to its list.
    pub(crate) fn repeats(&self) -> bool {
        ["limit", "measure"].contains(&self.name)
    }
}

impl Spec {
    /// Every setting that [`Spec::set`] takes.
    pub fn settings() -> impl Iterator<Item = Setting> {
        Axis::ALL.iter().map(|axis| axis.setting()).chain(options::ALL.iter().map(options::Declaration::setting))
    }

    /// Sets `name` from the text that its flag would take.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        self.try_set(name, text).map_err(|cause| Error::Input(format!("--{name}: {cause}")))
    }

    /// [`Spec::set`], for chaining.
    pub fn with(mut self, name: &str, text: &str) -> Result<Self> {
        self.set(name, text).map(|()| self)
    }

    /// Sets each `(name, text)` of one source, such as a command line, which may not set the same thing twice.
    pub fn with_all<'a>(self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let settings: Vec<_> = settings.into_iter().collect();
        Self::check_together(&settings.iter().map(|&(name, _)| name).collect::<Vec<_>>())?;
        settings.into_iter().try_fold(self, |spec, (name, text)| spec.with(name, text))
    }

    /// From words of the form `name=text`, with spaces between them.
    pub fn parse(words: &str) -> Result<Self> {
        let setting = |word| str::split_once(word, '=').ok_or(Error::Input(format!("'{word}' is not name=text")));
        Self::default().with_all(words.split_whitespace().map(setting).collect::<Result<Vec<_>>>()?)
    }

    /// Hands over a file in memory. Settings that are made afterwards find it under `name`, and a results folder keeps a
    /// copy.
    ///
    /// ```
    /// let mut spec = risksweep::Spec::default();
    /// spec.provide("bet", b"state,action,next_state,probability,reward
    ///                       rich,keep,done,1,1
    ///                       rich,bet,done,0.5,3
    ///                       rich,bet,done,0.5,0".to_vec());
    /// let groups = risksweep::Sweep::new(spec.with("env", "bet")?.with("lambda", "-1,0")?)?.collect()?;
    /// let choices: Vec<_> = groups.iter().flat_map(|group| group.policy(&group.rows[0])).collect();
    /// assert_eq!(choices, [("rich".into(), "keep".into()), ("rich".into(), "bet".into())]);
    /// # Ok::<(), risksweep::Error>(())
    /// ```
    pub fn provide(&mut self, name: &str, bytes: Vec<u8>) {
        self.inputs.0.insert(name.into(), bytes.into());
    }

    /// Hands over a model that was made in memory. The setting `env` then finds it under its name.
    pub fn provide_model(&mut self, model: Arc<Model>) {
        self.inputs.1.insert(model.name().into(), model);
    }

    /// Gives `axis` one value, whatever commas and colons its `text` has.
    pub(crate) fn set_one(&mut self, axis: Axis, text: &str) -> Result<()> {
        let value = axis.domain().parse_with(text, &self.inputs);
        let value = value.map_err(|cause| Error::Input(format!("--{}: {cause}", axis.flag())))?;
        self.axes[axis as usize] = Some(Values::Listed([value].into()));
        Ok(())
    }

    fn try_set(&mut self, name: &str, text: &str) -> std::result::Result<(), String> {
        let name = name.replace('_', "-");
        if let Some(&axis) = Axis::ALL.iter().find(|axis| axis.flag() == name) {
            // The manual and the reports print a true minus sign, which people paste.
            let text = if axis.domain().takes_reals() { &text.replace('−', "-") } else { text };
            self.axes[axis as usize] = Some(Values::parse(text, axis.domain(), &self.inputs)?);
            return Ok(());
        }
        match options::ALL.iter().find(|option| option.name == name) {
            Some(option) => (option.apply)(self, text.trim()),
            None => {
                let known: Vec<_> = Self::settings().map(|setting| setting.name).collect();
                Err(format!("there is no such setting; use one of {}", known.join(", ")))
            }
        }
    }

    /// Refuses names from one source, a file or a command line, that set the same thing twice.
    fn check_together(names: &[&str]) -> Result<()> {
        if names.contains(&"seed") && names.contains(&"seeds") {
            refuse!("--seed and --seeds both set the seeds; keep one of them");
        }
        Ok(())
    }
}
