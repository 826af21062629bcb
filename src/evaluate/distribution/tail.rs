//! Risk measures of a distribution whose atoms are in rising order of amount.

use super::Atom;

/// A chance counts as equal to a level if they differ by no more than this part, which rounding can account for.
pub(crate) const LEVEL_SLACK: f64 = 1e-12;

/// The first amount at which the cumulative probability `is_enough`, or else the last.
fn first_with(atoms: &[Atom], is_enough: impl Fn(f64) -> bool) -> f64 {
    let mut cumulative = 0.0;
    let found = atoms.iter().find(|atom| {
        cumulative += atom.1;
        is_enough(cumulative)
    });
    found.unwrap_or(&atoms[atoms.len() - 1]).0
}

/// The smallest amount x for which P(return ≤ x) is at least `chance`.
pub(crate) fn quantile(atoms: &[Atom], chance: f64) -> f64 {
    first_with(atoms, |cumulative| cumulative >= chance * (1.0 - LEVEL_SLACK))
}

/// The largest amount x for which P(return < x) is at most `level`.
pub(crate) fn value_at_risk(atoms: &[Atom], level: f64) -> f64 {
    first_with(atoms, |cumulative| cumulative > level * (1.0 + LEVEL_SLACK))
}

/// The mean of the worst fraction `level` of the returns.
pub(crate) fn cvar(atoms: &[Atom], level: f64) -> f64 {
    let quantile = quantile(atoms, level);
    quantile + atoms.iter().map(|&(amount, mass)| mass * (amount - quantile).min(0.0)).sum::<f64>() / level
}

/// The probability that the return is less than `amount`.
pub(crate) fn chance_below(atoms: &[Atom], amount: f64) -> f64 {
    let below = atoms.iter().take_while(|atom| atom.0 < amount - 1e-13 * amount.abs());
    below.fold(0.0, |chance, atom| chance + atom.1).min(1.0)
}
