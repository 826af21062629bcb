//! The policy of a run in a results folder.

use std::sync::Arc;

use crate::error::{Error, Result, refuse};
use crate::model::Mdp;
use crate::policy::{Agent, Policy};
use crate::progress::Progress;
use crate::results::{Stored, Table};
use crate::spec::{Axis, Settings};
use crate::sweep::Sweep;

/// The settings, the model and the policy of `run`. If the policy was not saved, the run is repeated.
pub(super) fn policy_of(stored: &Stored, run: u64, progress: &Progress) -> Result<(Settings, Arc<Mdp>, Policy)> {
    let saved = stored.has(Table::Policy).then(|| stored.rows_of(Table::Policy, |other| other == run)).transpose()?;
    let saved = saved.filter(|policy| policy.rows > 0);
    let is_needed = |axis: Axis| saved.is_none() || axis <= Axis::Gamma || axis == Axis::Horizon;
    let sweep = Sweep::new(stored.spec_of(run, is_needed)?.with("no-evaluate", "true")?)?;
    let changed = sweep.manifest().changed_input(&stored.manifest);
    if let Some(change) = changed.or(sweep.manifest().other_numbers(&stored.manifest).filter(|_| saved.is_none())) {
        refuse!("{}: the policy of run {run} cannot be had, since {change}", stored.path.display());
    }
    let settings = sweep.plan.first();
    if let Some(saved) = saved {
        let (mdp, horizon) = (settings.model(), settings.horizon.unwrap_or(0));
        let policy = Policy::from_frame(&mdp, &saved, 0..saved.rows);
        let policy = policy.filter(|policy| policy.check_reach(&mdp, horizon, false).is_ok());
        let damaged = || Error::Input(format!("{}: its policy table is damaged", stored.path.display()));
        return Ok((settings, mdp, policy.ok_or_else(damaged)?));
    }
    let mut repeated = None;
    sweep.for_each(progress, |mut window| {
        repeated = window.pop();
        Ok(())
    })?;
    let rows = repeated.expect("the sweep has a run");
    let Some((mdp, policy)) = rows.followed(&rows.rows[0]) else {
        refuse!("--run {run} was stopped ({}), so it has no policy", rows.rows[0].solution.status);
    };
    Ok((settings, mdp, policy))
}

impl Agent {
    /// Follows the policy of a stored `run`. If that was not saved, the run is repeated.
    pub fn of_run(stored: &Stored, run: u64, progress: &Progress) -> Result<Self> {
        policy_of(stored, run, progress).map(|(settings, mdp, policy)| Self::new(mdp, policy, settings.gamma))
    }
}
