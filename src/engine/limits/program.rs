//! The small linear programs of a run with limits.

use microlp::{ComparisonOp, OptimizationDirection, Problem, SolveOptions};

/// How far a constraint may be missed, as a part of its largest coefficient. The solver takes no less.
const FEASIBILITY: f64 = 1e-10;

/// Σ coefficient·variable is at most `bound`, or exactly that.
pub(super) struct Constraint {
    pub coefficients: Vec<f64>,
    pub bound: f64,
    pub is_exact: bool,
}

impl Constraint {
    pub fn at_most(coefficients: impl IntoIterator<Item = f64>, bound: f64) -> Self {
        Self { coefficients: coefficients.into_iter().collect(), bound, is_exact: false }
    }
}

pub(super) struct Optimum {
    pub variables: Vec<f64>,
    /// How much the objective gains for each unit of a constraint's bound.
    pub duals: Vec<f64>,
}

pub(super) fn largest(numbers: impl IntoIterator<Item = f64>) -> f64 {
    Some(numbers.into_iter().fold(0.0, |largest, x| x.abs().max(largest)))
        .filter(|&largest| largest > 0.0)
        .unwrap_or(1.0)
}

/// A vertex that maximises Σ gain·variable over variables that are at least 0, if there is one.
pub(super) fn maximise(gains: &[f64], constraints: &[Constraint]) -> Option<Optimum> {
    // The solver's tolerances are absolute, so each row is scaled to 1.
    let (mut problem, scale) = (Problem::new(OptimizationDirection::Maximize), largest(gains.iter().copied()));
    let variables: Vec<_> = gains.iter().map(|gain| problem.add_var(gain / scale, (0.0, f64::INFINITY))).collect();
    let sizes: Vec<_> = constraints.iter().map(|own| largest(own.coefficients.iter().copied())).collect();
    for (Constraint { coefficients, bound, is_exact }, size) in constraints.iter().zip(&sizes) {
        let terms = variables.iter().zip(coefficients).map(|(&variable, coefficient)| (variable, coefficient / size));
        problem.add_constraint(terms, if *is_exact { ComparisonOp::Eq } else { ComparisonOp::Le }, bound / size);
    }
    let mut options = SolveOptions::default();
    (options.presolve, options.tolerances.feasibility) = (false, FEASIBILITY);
    let solution = problem.solve_with(options).ok()?.into_solution().ok()?;
    Some(Optimum {
        variables: variables.iter().map(|&variable| solution.var_value(variable).max(0.0)).collect(),
        duals: solution.duals()?.iter().zip(sizes).map(|(dual, size)| dual * scale / size).collect(),
    })
}
