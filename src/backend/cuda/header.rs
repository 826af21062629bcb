//! Prints `kernels/generated.cuh`, so that coefficients, codes and struct layouts have their one source in Rust.

use std::collections::BTreeSet;
use std::fmt::Debug;

use strum::VariantArray;

use super::device::GatherLaunch;
use super::dqn::DqnLaunch;
use super::findings::{Brief, Case, FindingsLaunch, Found, JudgeLaunch};
use super::learner::{LearnerLaunch, MOST_LEARNERS};
use super::network::{ABSENT, CNN_THREADS, MLP_THREADS, NetLaunch, PICTURE_GROUPS, PictureTables, Workspace};
use super::planner::{PLANNER_THREADS, PlannerLaunch, SWEEP_STATS_LENGTH, Term};
use super::probe::{CriterionProbeLaunch, NetworkProbeLaunch};
use super::slices::{RECORD_HEAD, REPORT_LENGTH, Slice, Tally};
use super::target::TargetLaunch;
use crate::algo::Algo;
use crate::algo::dqn::{DqnRun, MOST_FITTED, NEVER_FROZEN};
use crate::backend::probe::Phase;
use crate::criterion::{Criterion, MOST_KL_STEPS, Risk, SMALLEST_BLEND};
use crate::engine::learner::{END, Experience, FIRST_VISIT, LearnerRun, PERIOD, ROW, SPREAD, Transition, UNDECIDED};
use crate::engine::planner::{
    AIM, CLEAR, DAMPING, FARTHEST_EXTRAPOLATION, PLAIN_EXTRAPOLATION, PlannerRun, STALLED, STEADY, tie,
};
use crate::engine::target::{CLEARLY_LESS, Form, TargetRow, TargetTerm};
use crate::engine::{RunState, Worth};
use crate::evaluate::{MAX_NEWTON_STEPS, MAX_STALLED_SWEEPS, STEADY_RATIO, SWEEPS_BEFORE_NEWTON};
use crate::num::{DeviceType, Float, Precision};
use crate::policy::Policy;

fn constants<T: Float>(cpp: &str) -> String {
    let scalars = [
        ("ROUNDING", T::ROUNDING),
        ("TIE", tie::<T>()),
        ("ONES", T::ONES),
        ("EXPONENT_BIAS", T::EXPONENT_BIAS),
        ("SMALLEST_NORMAL", T::SMALLEST_NORMAL),
        ("EXP_SAFE", T::EXP_SAFE),
        ("EXP_SATURATED", T::EXP_SATURATED),
        ("LN_2", std::f64::consts::LN_2),
        ("LN_2_REST", T::LN_2_REST),
        ("LOG2_E", std::f64::consts::LOG2_E),
        ("SQRT_HALF", std::f64::consts::FRAC_1_SQRT_2),
        ("SMALLEST_BLEND", SMALLEST_BLEND),
    ];
    let scalars = scalars.map(|(name, x)| format!("    static constexpr {cpp} {name} = {x:?};\n")).concat();
    let polynomial = |name, terms: &[f64]| {
        let terms: Vec<_> = terms.iter().map(|term| format!("{term:?}")).collect();
        format!("    static DEVICE Array<{cpp}, {}> {name}() {{ return {{{{{}}}}}; }}\n", terms.len(), terms.join(", "))
    };
    let (expm1, log) = (polynomial("expm1_terms", T::EXPM1), polynomial("log_terms", T::LOG));
    let bits = format!("    static constexpr u32 FRACTION_BITS = {};\n", T::FRACTION_BITS);
    format!("template <> struct Float<{cpp}> {{\n{bits}{scalars}{expm1}{log}}};\n")
}

fn codes<E: VariantArray + Debug>(name: &str) -> String {
    let variants: Vec<_> = E::VARIANTS.iter().map(|variant| format!("{variant:?}")).collect();
    format!("enum class {name} : u32 {{ {} }};\n", variants.join(", "))
}

macro_rules! declare {
    ($type:literal $suffix:literal: $($name:ident)*) => {
        [$(format!("constexpr {} {} = {:?}{};\n", $type, stringify!($name), $name, $suffix)),*].concat()
    };
}

fn network_constants() -> String {
    use crate::nn::cnn::*;
    use crate::nn::{BETA_1, BETA_2, EPSILON, LINE, NEGLIGIBLE};
    declare!("u32" "u": CNN_THREADS MLP_THREADS PICTURE_GROUPS MOST_FITTED ABSENT)
        + &declare!("u32" "": LINE CELLS POSITIONS UNITS WIDTH CONV1 CONV1_BIAS CONV2 CONV2_BIAS FC1 FC1_BIAS)
        + &declare!("u64" "ull": NEVER_FROZEN)
        + &declare!("double" "": BETA_1 BETA_2 EPSILON NEGLIGIBLE)
}

fn with_kernels() -> impl Iterator<Item = Criterion> {
    Criterion::VARIANTS.iter().copied().filter(|criterion| !criterion.traits().is_supplied)
}

fn header() -> String {
    const NO_ACTION: u32 = Policy::NO_ACTION;
    let leaving_values: String =
        RunState::VARIANTS.iter().filter(|s| s.leaves_values()).map(|s| format!("s == RunState::{s:?} || ")).collect();
    let rules = |name, offers: fn(Criterion) -> bool| {
        let rules = with_kernels().filter(|&criterion| offers(criterion));
        format!("#define {name}(X){}\n", rules.map(|criterion| format!(" X({criterion:?})")).collect::<String>())
    };
    let property = |name, has: fn(Criterion) -> bool| {
        let cases: String = with_kernels().filter(|&c| has(c)).map(|c| format!("c == Criterion::{c:?} || ")).collect();
        format!("DEVICE bool {name}(Criterion c) {{ return {cases}false; }}\n")
    };
    let smallest_normals: Vec<_> =
        Precision::VARIANTS.iter().map(|p| format!("p == Precision::{p:?} ? {:?}", p.smallest_normal())).collect();
    [
        "// Generated from the Rust source by scripts/renew-kernels, which is where each item is explained.\n".into(),
        "#pragma once\n#include \"num/base.cuh\"\n".into(),
        constants::<f32>("float"),
        constants::<f64>("double"),
        declare!("u32" "u": END ROW PERIOD SPREAD UNDECIDED FIRST_VISIT MOST_KL_STEPS),
        declare!("u32" "": MOST_LEARNERS PLANNER_THREADS SWEEP_STATS_LENGTH REPORT_LENGTH RECORD_HEAD),
        declare!("double" "": STEADY CLEAR AIM PLAIN_EXTRAPOLATION FARTHEST_EXTRAPOLATION DAMPING STALLED CLEARLY_LESS),
        declare!("u32" "u": NO_ACTION MAX_STALLED_SWEEPS SWEEPS_BEFORE_NEWTON MAX_NEWTON_STEPS)
            + &declare!("double" "": STEADY_RATIO),
        network_constants(),
        codes::<Precision>("Precision")
            + &codes::<RunState>("RunState")
            + &codes::<Criterion>("Criterion")
            + &codes::<Experience>("Experience")
            + &codes::<Form>("Form")
            + &codes::<Worth>("Worth")
            + &codes::<Phase>("Phase"),
        format!("DEVICE bool leaves_values(RunState s) {{ return {leaving_values}false; }}\n"),
        property("weighs_worst_action", |c| c.traits().weighs_worst_action),
        property("computes_utility", |c| c.traits().computes_utility),
        format!("DEVICE double smallest_normal(Precision p) {{ return {} : 0; }}\n", smallest_normals.join(" : ")),
        rules("EACH_BACKUP", Criterion::has_backup) + &rules("EACH_UPDATE", Criterion::has_update),
        Risk::<f32>::definition(),
        Tally::definition(),
        Slice::<f32>::definition(),
        Term::<f32>::definition(),
        PlannerRun::<f32>::definition(),
        PlannerLaunch::<f32>::definition(),
        TargetRow::definition(),
        TargetTerm::definition(),
        TargetLaunch::definition(),
        GatherLaunch::definition(),
        Transition::<f32>::definition(),
        LearnerRun::<f32>::definition(),
        LearnerLaunch::<f32>::definition(),
        Brief::definition(),
        Found::definition(),
        FindingsLaunch::<f32>::definition(),
        Case::definition(),
        JudgeLaunch::definition(),
        DqnRun::<f32>::definition(),
        Workspace::<f32>::definition(),
        PictureTables::<f32>::definition(),
        NetLaunch::<f32>::definition(),
        DqnLaunch::<f32>::definition(),
        CriterionProbeLaunch::<f32>::definition(),
        NetworkProbeLaunch::<f32>::definition(),
    ]
    .join("\n")
}

/// A header that includes each of these `modules` once.
fn includes(list: &str, modules: impl Iterator<Item = &'static str>) -> String {
    let includes: String =
        BTreeSet::from_iter(modules).iter().map(|name| format!("#include \"{name}.cuh\"\n")).collect();
    format!("// Generated from the list of {list} by scripts/renew-kernels.\n#pragma once\n{includes}")
}

#[test]
fn generated_headers_are_current() {
    let criteria =
        includes("criteria", with_kernels().filter(|own| !own.traits().tracks_target).map(Criterion::module));
    let algorithms = includes("algorithms", Algo::VARIANTS.iter().filter_map(|algo| algo.declared().kernel));
    for (name, text) in [("generated.cuh", header()), ("criterion/all.cuh", criteria), ("algo/all.cuh", algorithms)] {
        crate::testing::assert_generated(&format!("kernels/{name}"), &text);
    }
}
