//! Describing a sweep with typed values, and getting its rows back in memory.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::{Env, Model, sha256};
use crate::results::{Row, Rows};
use crate::spec::{Axis, AxisValue, Domain, Inputs, LimitAxes, Options, Spec, Values};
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
    // Each limit has a cost's name too, so its setter is written out.
    (@one Limit $name:ident: $type:ty) => {};
    (@one $axis:ident $name:ident: $type:ty) => {
        #[doc = concat!("Sets the values of [`Settings::", stringify!($name), "`](field@crate::Settings::", stringify!($name), ").")]
        pub fn $name<'a>(self, values: impl Into<Grid<<$type as Setting>::Given<'a>>>) -> Self {
            self.set(Axis::$axis, values.into())
        }
    };
    ($($axis:ident $name:ident: $type:ty,)*) => { $(setters!(@one $axis $name: $type);)* };
}

impl<T> Grid<T> {
    /// The values, each checked against the `domain` of the axis that is called `name`.
    fn checked(self, name: &str, domain: Domain, inputs: &Inputs) -> Result<Values>
    where
        T: AxisValue,
    {
        let values = match self.0 {
            Points::Listed(values) => {
                let checked = values.into_iter().map(|value| value.checked(domain, inputs));
                checked.collect::<std::result::Result<Vec<_>, _>>().and_then(|all| Values::listed(all.concat()))
            }
            Points::Even([from, to, step]) => Values::parse(&format!("{from}:{to}:{step}"), domain, inputs),
        };
        values.map_err(|cause| Error::Input(format!("{name}: {cause}")))
    }
}

impl SweepBuilder {
    crate::spec::each_axis!(setters);

    /// Sets the seeds to those from 0 to `count` − 1.
    pub fn seeds(self, count: u64) -> Self {
        self.seed(0..count)
    }

    /// Limits the expected discounted total of a `cost` to each of `values`. Call it once for each cost.
    ///
    /// ```
    /// use risksweep::{Env, Size, Sweep};
    ///
    /// let cliff = Sweep::on(Env::Cliff).size(Size { rows: 4, columns: 6 }).gamma(1.0);
    /// let results = cliff.limit("falls", 0.036).measure(["sd"]).run()?;
    /// let run = results.runs().next().unwrap();
    /// assert!((run.reading("total_falls").unwrap() - 0.036).abs() < 1e-9);
    /// assert!(run.solution.limits[0].price > Some(0.0) && run.reading("sd") > Some(0.0));
    /// # Ok::<(), risksweep::Error>(())
    /// ```
    pub fn limit(self, cost: &str, values: impl Into<Grid<f64>>) -> Self {
        Self(self.0.and_then(|mut spec| {
            let (values, axis) =
                (values.into().checked("limit", Domain::ANY, &spec.inputs)?, &mut spec.axes[Axis::Limit as usize]);
            let earlier = if let Some(Values::Limits(earlier)) = axis.take() { earlier } else { LimitAxes::default() };
            *axis = Some(Values::Limits(
                earlier.with(cost, values).map_err(|cause| Error::Input(format!("limit: {cause}")))?,
            ));
            Ok(spec)
        }))
    }

    /// Sets what to measure of each run's policy, such as `mean` or `cvar:0.05`. [`Row::reading`] has the results.
    pub fn measure<'a>(self, items: impl IntoIterator<Item = &'a str>) -> Self {
        Self(self.0.and_then(|spec| spec.with("measure", &Vec::from_iter(items).join(","))))
    }

    /// Sets the policy to follow, from `(state, action, probability)`. States and actions are numbered by their positions in
    /// the model, as in a [`Transition`](crate::Transition).
    ///
    /// ```
    /// use risksweep::{Algo, Env, Sweep};
    ///
    /// let half_and_half = [(0, 0, 0.5), (0, 1, 0.5)];
    /// let results = Sweep::on(Env::Bandit).r1(3.0).algo(Algo::Evaluate).given_policy(half_and_half).run()?;
    /// assert_eq!(results.runs().next().unwrap().regret(), Some(1.5));
    /// # Ok::<(), risksweep::Error>(())
    /// ```
    pub fn given_policy(self, rows: impl IntoIterator<Item = (u32, u32, f64)>) -> Self {
        let mut table = String::from("state_position,action_position,probability\n");
        table.extend(rows.into_iter().map(|(state, action, probability)| format!("{state},{action},{probability}\n")));
        let name = format!("policy-{}", &sha256(table.as_bytes())[..8]);
        Self(self.0.and_then(|mut spec| {
            spec.provide(&name, table.into());
            spec.with("policy", &name)
        }))
    }

    /// Changes how to run the sweep, and what to keep of it.
    pub fn options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        if let Ok(spec) = &mut self.0 {
            change(&mut spec.options);
        }
        self
    }

    fn set<T: AxisValue>(self, axis: Axis, values: Grid<T>) -> Self {
        Self(self.0.and_then(|mut spec| {
            spec.axes[axis as usize] = Some(values.checked(axis.column(), axis.domain(), &spec.inputs)?);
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
