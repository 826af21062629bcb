//! The distribution of a policy's return, and the risk measures of that distribution.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use crate::criterion::Criterion;
use crate::error::{Error, Result, refuse};
use crate::evaluate::{Distribution, Moments, Objective};
use crate::model::Mdp;
use crate::policy::{ActionChange, Policy};
use crate::progress::Progress;
use crate::results::{Stored, Table, write_whole};
use crate::spec::Axis;
use crate::sweep::Sweep;
use crate::table::{Frame, Text};

/// The distribution of a policy's discounted return from the start.
///
/// ```
/// use risksweep::{Progress, Returns, Spec, Stored, Sweep};
///
/// // The risk-seeking agent takes the risky arm, which pays −1, 0 or 1.
/// let (mut spec, folder) = (Spec::parse("env=bandit lambda=1")?, tempfile::tempdir()?);
/// spec.options.out = Some(folder.path().into());
/// Sweep::new(spec)?.run(&Progress::default())?;
///
/// let returns = Returns::of_run(&Stored::open(&folder)?, 0, &Progress::default())?;
/// assert_eq!((returns.mean, returns.cvar(0.5)?), (0.0, -0.5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Returns {
    /// Each possible return with its probability, in rising order of return.
    pub atoms: Vec<(f64, f64)>,
    /// The exact mean.
    pub mean: f64,
    /// The exact standard deviation.
    pub sd: f64,
    /// The root mean square distance between the true return and the one that `atoms` describe. The error of a CVaR is
    /// at most `error`/√level.
    pub error: f64,
    pub(super) mdp: Arc<Mdp>,
    pub(super) policy: Policy,
    pub(super) gamma: f64,
    pub(super) horizon: Option<u32>,
}

fn check_level(flag: &str, level: f64) -> Result<()> {
    if level > 0.0 && level <= 1.0 {
        Ok(())
    } else {
        refuse!("--{flag}: '{level}' is not valid; use a number above 0 and at most 1")
    }
}

impl Returns {
    /// The level of CVaR and EVaR where the user sets none.
    pub const USUAL_LEVEL: f64 = 0.05;

    pub(super) fn header() -> Text {
        Text("run,return,probability\n".into())
    }

    pub(super) fn new(
        mdp: Arc<Mdp>,
        policy: Policy,
        gamma: f64,
        horizon: Option<u32>,
        progress: &Progress,
    ) -> Result<Self> {
        let Distribution { atoms, lost_variance } = Distribution::of(&mdp, &policy, gamma, horizon, progress)?;
        // A weightless copy of the likeliest atom comes first, so that the moments are taken about it.
        let likeliest = atoms.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|atom| (atom.0, f64::MIN_POSITIVE));
        let moments = Moments::of(likeliest.into_iter().chain(atoms.iter().copied()));
        Ok(Self {
            mean: moments.mean(),
            sd: (moments.squared_deviation() + lost_variance).sqrt(),
            error: lost_variance.sqrt(),
            atoms,
            mdp,
            policy,
            gamma,
            horizon,
        })
    }

    /// The returns of the greedy policy of a stored `run`. If the policy was not saved, the run is repeated.
    pub fn of_run(stored: &Stored, run: u64, progress: &Progress) -> Result<Self> {
        let saved =
            stored.has(Table::Policy).then(|| stored.rows_of(Table::Policy, |other| other == run)).transpose()?;
        let saved = saved.filter(|policy| policy.rows > 0);
        let is_needed = |axis: Axis| saved.is_none() || axis <= Axis::Gamma || axis == Axis::Horizon;
        let sweep = Sweep::new(stored.spec_of(run, is_needed)?.with("no-evaluate", "true")?)?;
        let changed = sweep.manifest().changed_input(&stored.manifest);
        if let Some(change) = changed.or(sweep.manifest().other_numbers(&stored.manifest).filter(|_| saved.is_none())) {
            refuse!("{}: the policy of run {run} cannot be had, since {change}", stored.path.display());
        }
        let settings = sweep.plan.first();
        let (mdp, policy) = if let Some(saved) = saved {
            let mdp = settings.model();
            let policy = read_policy(&saved, &mdp)
                .ok_or(Error::Input(format!("{}: its policy table is damaged", stored.path.display())))?;
            (mdp, policy)
        } else {
            let mut repeated = None;
            sweep.for_each(progress, |mut window| {
                repeated = window.pop();
                Ok(())
            })?;
            let mut rows = repeated.expect("the sweep has a run");
            let solution = rows.rows.remove(0).solution;
            let stopped = || {
                Error::Input(format!(
                    "--run {run} was stopped ({}), so it has no policy",
                    <&str>::from(solution.status)
                ))
            };
            (rows.mdp, solution.greedy.clone().ok_or_else(stopped)?.policy)
        };
        Self::new(mdp, policy, settings.gamma, settings.horizon, progress)
    }

    /// The smallest amount x for which P(return ≤ x) is at least `chance`.
    pub fn quantile(&self, chance: f64) -> Result<f64> {
        check_level("quantiles", chance)?;
        let mut cumulative = 0.0;
        let found = self.atoms.iter().find(|atom| {
            cumulative += atom.1;
            cumulative >= chance * (1.0 - 1e-12)
        });
        Ok(found.unwrap_or(&self.atoms[self.atoms.len() - 1]).0)
    }

    /// The conditional value at risk, which is the mean of the worst fraction `level` of the returns.
    pub fn cvar(&self, level: f64) -> Result<f64> {
        check_level("level", level)?;
        let quantile = self.quantile(level)?;
        Ok(quantile + self.atoms.iter().map(|&(amount, mass)| mass * (amount - quantile).min(0.0)).sum::<f64>() / level)
    }

    /// The entropic value at risk. It depends on the far tail, so it is computed from the model and not from `atoms`.
    pub fn evar(&self, level: f64, progress: &Progress) -> Result<f64> {
        check_level("level", level)?;
        let objective = Objective::of(Criterion::Evar, level, self.gamma);
        let value = match self.horizon {
            None if self.policy.steps == 0 => objective.stationary_evar(&self.mdp, &self.policy, progress),
            horizon => objective.over_time(&self.mdp, &self.policy, horizon.unwrap_or(0), progress),
        };
        value.filter(|_| !progress.is_stopped()).ok_or(Error::Interrupted)
    }

    /// The probability that the return is less than `amount`.
    pub fn chance_below(&self, amount: f64) -> f64 {
        let below = self.atoms.iter().take_while(|atom| atom.0 < amount - 1e-13 * amount.abs());
        below.fold(0.0, |chance, atom| chance + atom.1).min(1.0)
    }

    /// Appends lines of `run, return, probability`. Neighbouring atoms share a line while their total probability is
    /// at most `resolution`.
    pub(super) fn push_lines(&self, text: &mut Text, run: u64, resolution: f64) {
        let mut rest = &self.atoms[..];
        while !rest.is_empty() {
            let sums = rest.iter().scan(0.0, |mass, atom| {
                *mass += atom.1;
                Some(*mass)
            });
            let fitting = sums.take_while(|&mass| mass <= resolution).count();
            let joined = rest.split_off(..fitting.max(1)).expect("they were counted");
            text.whole(run)
                .real(Moments::of(joined.iter().copied()).mean())
                .real(joined.iter().map(|atom| atom.1).sum::<f64>())
                .end_line();
        }
    }

    /// Writes the atoms beside the tables of `stored`, where a report finds them, and returns the path.
    pub fn save(&self, stored: &Stored, run: u64) -> Result<PathBuf> {
        let (mut text, path) = (Self::header(), stored.returns_path(run));
        self.push_lines(&mut text, run, 0.0);
        write_whole(&path, |mut file| file.write_all(text.0.as_bytes())).map(|_| path)
    }
}

/// Reads a policy from one run's rows of a policy table. It returns `None` if they are invalid or incomplete.
fn read_policy(table: &Frame, mdp: &Mdp) -> Option<Policy> {
    let (states, actions, steps) = (table.column("state")?, table.column("action")?, table.column("step"));
    let mut policy = Policy::stationary(vec![Policy::NO_ACTION; mdp.states()]);
    let mut latest = policy.actions.clone();
    for row in 0..table.rows {
        let (state, step) =
            (mdp.state_named(&states.text(row))?, steps.and_then(|steps| steps.number(row)).map(|step| step as u32));
        let action = mdp.action_named(state, &actions.text(row))? as u32;
        match (step, std::mem::replace(&mut latest[state], action)) {
            (None | Some(0), _) => policy.actions[state] = action,
            (Some(step), earlier) if earlier != action => {
                policy.changes.push(ActionChange { step, state: state as u32, action })
            }
            _ => {}
        }
        policy.steps = step.map_or(0, |step| step + 1);
    }
    mdp.acting_states().all(|state| policy.actions[state] != Policy::NO_ACTION).then_some(policy)
}
