//! Describing a sweep with typed values, and getting its rows back in memory.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::{Env, Model};
use crate::results::{Row, Rows};
use crate::spec::{Axis, AxisValue, Options, Spec, Values};
use crate::sweep::Sweep;
use crate::{Algo, Criterion, Hidden, Label, NetKind, Precision, Size, Source, Targets};

/// The values of one axis: a single value, a list, or [`steps`].
#[derive(Clone, Debug)]
pub struct Grid<T>(Points<T>);

#[derive(Clone, Debug)]
enum Points<T> {
    Listed(Vec<T>),
    /// The two ends and the step, which a range reads as exact decimals.
    Even([T; 3]),
}

/// The values from one end of `range` to the other. They are exact decimals, so that 0.1 + 0.2 is 0.3.
pub fn steps<T>(range: RangeInclusive<T>, step: T) -> Grid<T> {
    let (from, to) = range.into_inner();
    Grid(Points::Even([from, to, step]))
}

impl<T> From<T> for Grid<T> {
    fn from(value: T) -> Self {
        vec![value].into()
    }
}

impl<T> From<Vec<T>> for Grid<T> {
    fn from(values: Vec<T>) -> Self {
        Self(Points::Listed(values))
    }
}

impl<T, const N: usize> From<[T; N]> for Grid<T> {
    fn from(values: [T; N]) -> Self {
        Vec::from(values).into()
    }
}

impl<T: Clone> From<&[T]> for Grid<T> {
    fn from(values: &[T]) -> Self {
        values.to_vec().into()
    }
}

impl From<Range<u64>> for Grid<u64> {
    fn from(range: Range<u64>) -> Self {
        if range.is_empty() { Vec::new().into() } else { steps(range.start..=range.end - 1, 1) }
    }
}

impl From<Model> for Grid<Env> {
    fn from(model: Model) -> Self {
        Env::Model(Arc::new(model)).into()
    }
}

/// A sweep that is being described. It is the product of the values of all its axes.
///
/// An axis that is left out has its default. Each axis is shared by all the algorithms and criteria that take it, just as
/// a flag of the command is. The first value that is not valid is reported by [`build`](Self::build) or [`run`](Self::run).
#[derive(Debug)]
#[must_use]
pub struct SweepBuilder(Result<Spec>);

impl Sweep {
    /// Begins to describe a sweep on a [`Model`], or on one or more [`Env`]s.
    pub fn on(env: impl Into<Grid<Env>>) -> SweepBuilder {
        SweepBuilder(Ok(Spec::default())).env(env)
    }
}

/// The type of a field of [`Settings`](crate::Settings), and the type in which its values are given.
pub trait Setting {
    /// Text where the field is a label or the name of a file, and otherwise the field's own type.
    type Given<'a>;
}

macro_rules! given_as {
    ($($type:ty $(| $other:ty)* => $given:ty,)*) => {
        $(impl Setting for $type { type Given<'a> = $given; } $(impl Setting for $other { type Given<'a> = $given; })*)*
    };
}

given_as! {
    f64 | Option<f64> => f64,
    u32 | Option<u32> => u32,
    Label | Source | Option<Source> => &'a str,
    u64 => u64, Env => Env, Size => Size, Hidden => Hidden, Algo => Algo, Criterion => Criterion, NetKind => NetKind,
    Targets => Targets, Precision => Precision,
}

macro_rules! setters {
    ($($axis:ident $name:ident: $type:ty,)*) => {
        $(
            #[doc = concat!("Sets the values of [`Settings::", stringify!($name), "`](field@crate::Settings::", stringify!($name), ").")]
            pub fn $name<'a>(self, values: impl Into<Grid<<$type as Setting>::Given<'a>>>) -> Self {
                self.set(Axis::$axis, values.into())
            }
        )*
    };
}

impl SweepBuilder {
    crate::spec::each_axis!(setters);

    /// Sets the seeds to those from 0 to `count` − 1.
    pub fn seeds(self, count: u64) -> Self {
        self.seed(0..count)
    }

    /// Changes how to run the sweep, and what to keep of it.
    pub fn options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        if let Ok(spec) = &mut self.0 {
            change(&mut spec.options);
        }
        self
    }

    fn set<T: AxisValue>(self, axis: Axis, Grid(points): Grid<T>) -> Self {
        Self(self.0.and_then(|mut spec| {
            let (domain, inputs) = (axis.domain(), &spec.inputs);
            let values = match points {
                Points::Listed(values) => {
                    let checked = values.into_iter().map(|value| value.checked(domain, inputs));
                    checked.collect::<std::result::Result<Vec<_>, _>>().and_then(Values::listed)
                }
                Points::Even([from, to, step]) => Values::parse(&format!("{from}:{to}:{step}"), domain, inputs),
            };
            spec.axes[axis as usize] =
                Some(values.map_err(|cause| Error::Input(format!("{}: {cause}", axis.column())))?);
            Ok(spec)
        }))
    }

    /// The description, for [`Frontier::find`](crate::Frontier::find) or to add settings as text.
    pub fn spec(self) -> Result<Spec> {
        self.0
    }

    /// Checks the sweep. [`Sweep::run`] can then write it to a folder.
    pub fn build(self) -> Result<Sweep> {
        Sweep::new(self.0?)
    }

    /// Runs the sweep, and returns its rows. To write them to a folder, use [`build`](Self::build).
    pub fn run(self) -> Result<Results> {
        let sweep = self.build()?;
        if sweep.plan.options.out.is_some() {
            return Err(Error::Input(
                "run keeps its rows in memory; to write them to out, use build and Sweep::run".into(),
            ));
        }
        sweep.collect().map(Results)
    }
}

/// The rows of a sweep, in memory.
#[derive(Clone, Debug)]
pub struct Results(Vec<Rows>);

impl Results {
    /// Each run, in order.
    pub fn runs(&self) -> impl Iterator<Item = &Row> {
        self.0.iter().flat_map(|group| &group.rows)
    }

    /// Each group of runs that differ only by seed, with its settings.
    pub fn groups(&self) -> &[Rows] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Progress, Returns, Stored, Transition};

    #[test]
    fn it_gives_the_rows_of_the_same_sweep_as_text() {
        let typed = Sweep::on([Env::River, Env::Cliff])
            .size(Size { rows: 3, columns: 4 })
            .algo([Algo::Pi, Algo::ExpectedSarsa])
            .lambda(steps(-0.3..=0.3, 0.1))
            .q_init(["-1", "optimistic"])
            .episodes(20)
            .precision(Precision::F32)
            .seed(3..6);
        let text = "env=river,cliff size=3x4 algo=pi,expected-sarsa lambda=-0.3,-0.2,-0.1,0,0.1,0.2,0.3 \
                    q-init=-1,optimistic episodes=20 precision=f32 seed=3,4,5";
        let (typed, expected) =
            (typed.run().unwrap(), Sweep::new(Spec::parse(text).unwrap()).unwrap().collect().unwrap());
        assert_eq!(typed.runs().count(), 2 * 7 * (1 + 2 * 3));
        assert!(typed.runs().eq(expected.iter().flat_map(|group| &group.rows)));
    }

    #[test]
    fn a_bad_value_is_refused_by_the_name_of_its_axis() {
        let refusal = |sweep: SweepBuilder| sweep.run().unwrap_err().to_string();
        assert!(refusal(Sweep::on(Env::River).gamma(1.5).seeds(2)).starts_with("gamma: '1.5' is not valid"));
        assert!(refusal(Sweep::on(Env::River).lambda(f64::NAN)).starts_with("lambda: 'NaN' is not valid"));
        assert!(refusal(Sweep::on(Env::River).algo(Algo::Ql).seeds(0)).starts_with("seed: the list is empty"));
    }

    #[test]
    fn a_folder_keeps_a_model_that_was_made_in_memory() {
        let pays = |state, reward| Transition { state, action: 0, next: None, probability: 1.0, reward };
        let model = Model::from_outcomes(&[pays(0, 4.0), pays(1, 8.0)]).unwrap().with_start(&[0.75, 0.25]).unwrap();
        let (folder, progress) = (tempfile::tempdir().unwrap(), Progress::default());
        let sweep = Sweep::on(model).options(|options| options.out = Some(folder.path().into()));
        sweep.build().unwrap().run(&progress).unwrap();
        let returns = Returns::of_run(&Stored::open(&folder).unwrap(), 0, &progress).unwrap();
        assert_eq!(returns.atoms, [(4.0, 0.75), (8.0, 0.25)]);
    }
}
