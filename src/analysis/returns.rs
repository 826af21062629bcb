//! The distribution of a policy's return, and the risk measures of that distribution.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::stored_policy::policy_of;
use crate::criterion::Criterion;
use crate::error::{Error, Result, refuse};
use crate::evaluate::{self, Assessment, Distribution, Effort, Moments, Objective};
use crate::model::Mdp;
use crate::policy::Policy;
use crate::progress::Progress;
use crate::results::{Stored, write_whole};
use crate::table::Text;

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
        let Distribution { atoms, lost_variance, .. } =
            Assessment::new(&mdp, &policy, gamma, horizon.unwrap_or(0), progress).distribution(Effort::FULL)?;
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

    /// The returns of the policy of a stored `run`. If the policy was not saved, the run is repeated.
    pub fn of_run(stored: &Stored, run: u64, progress: &Progress) -> Result<Self> {
        let (settings, mdp, policy) = policy_of(stored, run, progress)?;
        Self::new(mdp, policy, settings.gamma, settings.horizon, progress)
    }

    /// The smallest amount x for which P(return ≤ x) is at least `chance`.
    pub fn quantile(&self, chance: f64) -> Result<f64> {
        check_level("quantiles", chance).map(|()| evaluate::quantile(&self.atoms, chance))
    }

    /// The conditional value at risk, which is the mean of the worst fraction `level` of the returns.
    pub fn cvar(&self, level: f64) -> Result<f64> {
        check_level("level", level).map(|()| evaluate::cvar(&self.atoms, level))
    }

    /// The entropic value at risk. It depends on the far tail, so it is computed from the model and not from `atoms`.
    pub fn evar(&self, level: f64, progress: &Progress) -> Result<f64> {
        check_level("level", level)?;
        let assessment = Assessment::new(&self.mdp, &self.policy, self.gamma, self.horizon.unwrap_or(0), progress);
        let value = assessment.value(Objective::of(Criterion::Evar, level, self.gamma));
        value.filter(|_| !progress.is_stopped()).ok_or(Error::Interrupted)
    }

    /// The probability that the return is less than `amount`.
    pub fn chance_below(&self, amount: f64) -> f64 {
        evaluate::chance_below(&self.atoms, amount)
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
