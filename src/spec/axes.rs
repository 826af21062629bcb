//! The axes of a sweep. Each one's flag, TOML key, column, help, default, valid values and reach come from here.

use std::sync::LazyLock;

use strum::VariantNames;

use super::values::{Domain, Field, Label, Value};
use super::{Limits, Setting, Source};
use crate::algo::Algo;
use crate::criterion::{Criterion, Parameter};
use crate::engine::{Hyperparameter, Method, Targets};
use crate::error::refuse;
use crate::model::{Bandit, Content, Env, Size};
use crate::nn::{Hidden, NetKind};
use crate::num::Precision;

const ANY: Domain = Domain::ANY;
const UNIT: Domain = Domain::Real(|x| (0.0..=1.0).contains(&x), "a number from 0 to 1");
const STEP: Domain = Domain::Real(|x| x > 0.0 && x <= 1.0, "a number above 0 and at most 1");
const POSITIVE: Domain = Domain::Real(|x| x > 0.0 && x.is_finite(), "a number above 0");
const COUNT: Domain = Domain::Whole(1, 1_000_000_000);
const NATURAL: Domain = Domain::Whole(0, u64::MAX);

fn always(_: &Settings) -> bool {
    true
}
fn river(run: &Settings) -> bool {
    run.env == Env::River
}
fn bandit(run: &Settings) -> bool {
    run.env == Env::Bandit
}
fn cliff(run: &Settings) -> bool {
    run.env == Env::Cliff
}
fn file(run: &Settings) -> bool {
    run.env.model().is_some()
}
fn worst_case(run: &Settings) -> bool {
    run.criterion.traits().only_falls
}
fn takes(parameter: Parameter, run: &Settings) -> bool {
    run.criterion.traits().parameter == Some(parameter)
}
fn has_horizon(run: &Settings) -> bool {
    run.horizon.is_some() && run.algo.declared().takes(Hyperparameter::Horizon)
}
fn evar(run: &Settings) -> bool {
    run.criterion == Criterion::Evar
}
fn static_cvar(run: &Settings) -> bool {
    run.criterion == Criterion::StaticCvar
}
fn static_var(run: &Settings) -> bool {
    run.criterion == Criterion::StaticVar
}
fn has_limits(run: &Settings) -> bool {
    run.limit.is_some() && run.algo.declared().takes(Hyperparameter::Limit)
}
/// `evaluate` is exact. It has a tolerance only for the optimum that it is compared with, where that has to be searched for.
fn has_tolerance(run: &Settings) -> bool {
    let (traits, is_searched) = (run.criterion.traits(), evar(run) || run.criterion.traits().tracks_target);
    is_searched || !has_horizon(run) && (traits.is_whole || run.algo.declared().method != Method::Evaluation)
}

/// An axis applies where the algorithm takes the hyperparameter of the same name, and where any further condition holds.
macro_rules! taken {
    ($name:ident $(if $condition:expr)?) => {
        |run| {
            $(let condition: fn(&Settings) -> bool = $condition; if !condition(run) { return false; })?
            run.algo.declared().takes(Hyperparameter::$name)
        }
    };
}

/// The runs that share a default of an axis.
pub(crate) struct Case {
    /// An environment, a criterion or an algorithm. It is empty for the general case.
    pub name: &'static str,
    /// Empty if there is none.
    pub default: &'static str,
    /// The default holds even if the sweep gives other values.
    pub is_fixed: bool,
    holds: Box<dyn Fn(&Settings) -> bool + Send + Sync>,
}

// `$d` is a dollar sign, which the inner macro needs.
macro_rules! axes {
    ($d:tt $(
        #[doc = $help:literal]
        $axis:ident $field:ident: $type:ty = $default:literal $(, $own:literal for $case:ident)*; $domain:expr; $applies:expr;
    )*) => {
        /// One run's value on every axis. Those that do not apply to the run mean nothing.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $(#[doc = $help] pub $field: $type,)*
        }

        impl Settings {
            pub(crate) fn from_fn(value: impl Fn(Axis) -> Value) -> Self {
                Self { $($field: Field::from_value(value(Axis::$axis)),)* }
            }

            /// The value on `axis`, if that applies.
            pub(crate) fn cell(&self, axis: Axis) -> Option<Value> {
                axis.applies(self).then(|| match axis { $(Axis::$axis => self.$field.clone().to_value(),)* })
            }

            pub(crate) fn set(&mut self, axis: Axis, value: Value) {
                match axis { $(Axis::$axis => self.$field = Field::from_value(value),)* }
            }
        }

        /// Passes the name and the type of each axis to another macro.
        macro_rules! each_axis {
            ($d receiver:ident) => { $d receiver! { $($axis $field: $type,)* } };
        }
        pub(crate) use each_axis;

        /// In the order of the columns. Later axes change faster, and may depend on earlier ones that take names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
        #[strum(serialize_all = "kebab-case")]
        pub(crate) enum Axis {
            $($axis,)*
        }

        impl Axis {
            pub const ALL: &[Self] = &[$(Self::$axis),*];
            pub const COUNT: usize = Self::ALL.len();

            pub fn column(self) -> &'static str {
                match self { $(Self::$axis => stringify!($field),)* }
            }
            pub fn domain(self) -> Domain {
                match self { $(Self::$axis => $domain,)* }
            }
            pub fn applies(self, run: &Settings) -> bool {
                match self { $(Self::$axis => { let applies: fn(&Settings) -> bool = $applies; applies(run) })* }
            }
            fn help(self) -> &'static str {
                match self { $(Self::$axis => $help,)* }
            }
            /// Each default that is not an algorithm's own, with the name and the test of its case.
            fn defaults(self) -> &'static [(&'static str, &'static str, fn(&Settings) -> bool)] {
                match self { $(Self::$axis => &[($default, "", always) $(, ($own, stringify!($case), $case))*],)* }
            }
        }
    };
}

axes! { $
    /// The environment: river, bandit, cliff or an MDP file.
    Env env: Env = "river"; Domain::Env; always;
    /// The models to take from an MDP file that has the column idoutcome.
    Model model: Label = "all"; Domain::Label; |run| run.env.model().is_some_and(|model| model.variant_labels.is_some());
    /// Where episodes begin: a state, uniform, or a CSV file of state, probability. By default, a file's lowest number or first name.
    Start start: Option<Source> = ""; Domain::Source(Content::Start); |run| run.start.is_some();
    /// The grid of the river or the cliff, as 10 or as rows x columns.
    Size size: Size = "10", "10x20" for cliff; Domain::Size; |run| river(run) || cliff(run);
    /// What a step on the river costs.
    Cost cost: f64 = "1"; ANY; river;
    /// The chance of drifting south in the river, or of a random move on the cliff.
    Slip slip: f64 = "0.25", "0.1" for cliff; UNIT; |run| river(run) || cliff(run);
    /// The reward of the bandit's sure arm.
    R0 r0: f64 = "0"; ANY; bandit;
    /// The mean reward of the bandit's risky arm.
    R1 r1: f64 = "0"; ANY; bandit;
    /// The width of the bandit's risky arm, from its lowest reward to its highest.
    Spread spread: u32 = "2"; Domain::Whole(0, Bandit::MAX_SPREAD); bandit;
    /// The discount γ.
    Gamma gamma: f64 = "0.99"; UNIT; always;
    /// The algorithm.
    Algo algo: Algo = "vi"; Domain::Names(Algo::VARIANTS); always;
    /// The risk criterion. cvar is nested, which means that it applies afresh at each step. The CVaR of the whole return is static-cvar.
    Criterion criterion: Criterion = "entropic"; Domain::Names(Criterion::VARIANTS); always;
    /// The risk factor λ. Below 0 is averse, above 0 seeking.
    Lambda lambda: f64 = "0"; ANY; |run| takes(Parameter::Lambda, run);
    /// How much more gains weigh than losses. Below 0 is averse.
    Kappa kappa: Option<f64> = ""; Domain::Real(|x| x.abs() < 1.0, "a number between -1 and 1"); |run| takes(Parameter::Kappa, run);
    /// The weight of the bad side, from 0 to 1.
    Beta beta: Option<f64> = ""; UNIT; |run| takes(Parameter::Beta, run);
    /// The worst part that counts: of each step's outcomes for the nested cvar, and of the whole return for static-cvar and the others. 1 is neutral.
    Level level: Option<f64> = ""; STEP; |run| takes(Parameter::Level, run);
    /// How far the probabilities may stray.
    Radius radius: Option<f64> = ""; Domain::Real(|x| x >= 0.0 && x.is_finite(), "a number, 0 or more"); |run| takes(Parameter::Radius, run);
    /// The steps after which vi and evaluate take the episode to end. The best policy then depends on the step.
    Horizon horizon: Option<u32> = ""; Domain::Whole(1, 1_000_000); has_horizon;
    /// The most that the expected discounted total of a cost may be, for vi and pi on the mean. Repeat it for several costs.
    Limit limit: Option<Limits> = ""; Domain::Limits; has_limits;
    /// The step size α of the learners and of vi-damped.
    Alpha alpha: f64 = "0.1"; STEP; taken!(Alpha if |run| !worst_case(run));
    /// The power P that makes the step of an entry's n-th update α/n^P.
    AlphaDecay alpha_decay: f64 = "0"; Domain::Real(|x| (0.0..=2.0).contains(&x), "a number from 0 to 2"); taken!(AlphaDecay if |run| !worst_case(run));
    /// A learner's chance ε of a random action, unless it follows a given policy.
    Epsilon epsilon: f64 = "0.3"; UNIT; taken!(Epsilon);
    /// A learner's number of episodes. But for dqn, the default grows on a model with more than 800 state-action pairs.
    Episodes episodes: u32 = "3000"; COUNT; taken!(Episodes);
    /// The steps after which a learner's episode is cut.
    MaxSteps max_steps: u32 = "1000"; COUNT; taken!(MaxSteps);
    /// What a learner's table starts at: a number, optimistic, or saved values as FILE or FILE#RUN.
    QInit q_init: Source = "0", "optimistic" for worst_case; Domain::Source(Content::Values); taken!(QInit);
    /// The transitions that ql-replay and dqn remember.
    Buffer buffer: u32 = "1000"; COUNT; taken!(Buffer);
    /// The step from which ql-replay and dqn replay.
    Warmup warmup: u64 = "1000"; NATURAL; taken!(Warmup);
    /// The transitions that ql-replay and dqn draw at a time.
    Batch batch: u32 = "100"; COUNT; taken!(Batch);
    /// The policy that evaluate, td0 and mc follow: optimal, uniform, or a table as FILE, FILE#RUN or FILE#all.
    Policy policy: Source = "optimal"; Domain::Source(Content::Policy); taken!(Policy);
    /// The error bound at which a planner stops, unless a horizon makes it exact. It is relative for values below 1, for evar and for the static criteria.
    Tolerance tolerance: f64 = "1e-6", "1e-4" for evar, "1e-4" for static_cvar, "1e-4" for static_var; POSITIVE; taken!(Tolerance if has_tolerance);
    /// The change in V below which vi-damped stops. It is relative for values below 1.
    Threshold threshold: f64 = "1e-3"; POSITIVE; taken!(Threshold);
    /// The iterations after which a planner with no horizon gives up.
    MaxIterations max_iterations: u64 = "1000000"; Domain::Whole(1, u64::MAX); taken!(MaxIterations if |run| !has_horizon(run) && !run.criterion.traits().is_whole && !has_limits(run));
    /// The features of lspi: one-hot, poly:DEGREE or rbf:COUNT on a grid, or a CSV file with a row for each state.
    Features features: Source = "one-hot"; Domain::Source(Content::Features); taken!(Features);
    /// The network of dqn.
    Net net: NetKind = "cnn", "mlp" for bandit, "mlp" for file; Domain::Names(NetKind::VARIANTS); taken!(Net);
    /// The widths of the hidden layers of dqn with --net mlp.
    Hidden hidden: Hidden = "24x12"; Domain::Widths; taken!(Hidden if |run| run.net == NetKind::Mlp);
    /// What dqn fits its network to.
    Targets targets: Targets = "table"; Domain::Names(Targets::VARIANTS); taken!(Targets);
    /// The rate of Adam in dqn.
    LearningRate learning_rate: f64 = "1e-3"; POSITIVE; taken!(LearningRate);
    /// The updates of dqn between refreshes of its frozen copy, or 0 for the end of each episode.
    Sync sync: u32 = "0"; Domain::Whole(0, 1_000_000_000); taken!(Sync);
    /// The number type. That of dqn is always f32, and that of evaluate, rvi, the static criteria and runs with limits always f64.
    Precision precision: Precision = "f64"; Domain::Names(Precision::VARIANTS); always;
    /// The random seed of a learner.
    Seed seed: u64 = "0"; NATURAL; taken!(Seed);
}

impl Axis {
    pub fn flag(self) -> &'static str {
        self.into()
    }

    /// Its cases, the general one first and those of the algorithms last.
    pub fn cases(self) -> &'static [Case] {
        static CASES: LazyLock<Vec<Vec<Case>>> =
            LazyLock::new(|| Axis::ALL.iter().map(|axis| axis.list_cases()).collect());
        &CASES[self as usize]
    }

    fn list_cases(self) -> Vec<Case> {
        let general = self.defaults().iter();
        let general =
            general.map(|&(default, name, holds)| Case { name, default, is_fixed: false, holds: Box::new(holds) });
        let own = Algo::VARIANTS.iter().filter_map(|name| {
            let (algo, setting): (Algo, Hyperparameter) = (name.parse().ok()?, self.flag().parse().ok()?);
            let &(_, default) = algo.declared().defaults.iter().find(|own| own.0 == setting)?;
            let is_fixed = !algo.declared().takes(setting);
            Some(Case { name, default, is_fixed, holds: Box::new(move |run| run.algo == algo) })
        });
        let holds = |run: &Settings| run.criterion.traits().tracks_target || has_limits(run);
        let in_f64 =
            Case { name: "a static criterion or a limit", default: "f64", is_fixed: true, holds: Box::new(holds) };
        general.chain((self == Self::Precision).then_some(in_f64)).chain(own).collect()
    }

    /// Which of its [`cases`](Self::cases) is that of `run`. Where several hold, the last one counts.
    pub fn case(self, run: &Settings) -> usize {
        self.cases().iter().rposition(|case| (case.holds)(run)).unwrap_or(0)
    }

    pub fn takes_names(self) -> bool {
        matches!(self.domain(), Domain::Names(_) | Domain::Env)
    }

    /// Whether it is a parameter of the environment.
    pub fn shapes_model(self) -> bool {
        self < Self::Gamma
    }

    /// What it is, which also says what it applies to.
    pub fn meaning(self) -> String {
        let users: Vec<_> = self.criteria().map(<&str>::from).collect();
        let help = self.help().trim();
        if users.is_empty() { help.trim_end_matches('.').into() } else { format!("{help} For {}", users.join(", ")) }
    }

    /// Refuses a number that it does not take.
    pub fn check(self, x: f64) -> crate::error::Result<()> {
        match self.domain() {
            Domain::Real(holds, wanted) if !holds(x) => refuse!("--{}: '{x}' is not valid; use {wanted}", self.flag()),
            _ => Ok(()),
        }
    }

    /// The axis that is the parameter of `criterion`.
    pub fn of(criterion: Criterion) -> Option<Self> {
        Some(match criterion.traits().parameter? {
            Parameter::Lambda => Self::Lambda,
            Parameter::Kappa => Self::Kappa,
            Parameter::Beta => Self::Beta,
            Parameter::Level => Self::Level,
            Parameter::Radius => Self::Radius,
        })
    }

    /// The criteria of the command whose parameter it is.
    pub fn criteria(self) -> impl Iterator<Item = Criterion> {
        let all = <Criterion as strum::VariantArray>::VARIANTS.iter().copied();
        all.filter(move |&own| Self::of(own) == Some(self) && !own.traits().is_supplied)
    }

    pub(super) fn setting(self) -> Setting {
        let default = self.cases()[0].default;
        let own: String = self.cases()[1..]
            .iter()
            .filter(|case| case.default != default)
            .map(|case| format!(", {} for {}", case.default, case.name.replace('_', "-")))
            .collect();
        let (placeholder, names) = match self.domain() {
            Domain::Names(names) => ("NAMES", format!(": {}", names.join(", ").replace(", shortfall", ""))),
            Domain::Env | Domain::Label | Domain::Source(_) => ("NAMES", String::new()),
            Domain::Limits => ("COST=VALUES", String::new()),
            _ => ("VALUES", String::new()),
        };
        let default = if default.is_empty() { String::new() } else { format!(" [default: {default}{own}]") };
        let help = format!("{}{names}{default}", self.meaning());
        Setting {
            name: self.flag(),
            help,
            placeholder: Some(placeholder),
            is_axis: true,
            shapes_model: self.shapes_model(),
        }
    }
}
