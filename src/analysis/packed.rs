//! Serialises [`Returns`], together with the model and the policy that its EVaR is computed from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Returns;
use crate::model::{MdpBuilder, Outcome};
use crate::policy::{ActionChange, Policy, Rules};

#[derive(Serialize, Deserialize)]
struct Packed {
    atoms: Vec<(f64, f64)>,
    /// The mean, the standard deviation, the error and γ.
    numbers: [f64; 4],
    horizon: Option<u32>,
    /// The outcomes of each action of each state.
    outcomes: Vec<Vec<Vec<Outcome>>>,
    starts: Vec<Outcome>,
    policy: Vec<u32>,
    steps: u32,
    changes: Vec<ActionChange>,
    rules: Option<Rules>,
}

impl Returns {
    /// Serialises it for another process with the same version of risksweep. The format is not stable.
    #[doc(hidden)]
    pub fn pack(&self) -> Vec<u8> {
        let Self { mdp, policy, .. } = self;
        let of_state = |state| mdp.pairs(state).map(|pair| mdp.outcomes(pair).to_vec()).collect();
        let packed = Packed {
            atoms: self.atoms.clone(),
            numbers: [self.mean, self.sd, self.error, self.gamma],
            horizon: self.horizon,
            outcomes: (0..mdp.states()).map(of_state).collect(),
            starts: mdp.starts.clone(),
            policy: policy.actions.clone(),
            steps: policy.steps,
            changes: policy.changes.clone(),
            rules: policy.rules.as_deref().cloned(),
        };
        postcard::to_vec(&packed).expect("it is plain data")
    }

    /// Reverses [`Self::pack`], or returns `None` if the bytes did not come from it.
    #[doc(hidden)]
    pub fn unpack(bytes: &[u8]) -> Option<Self> {
        let Packed { atoms, numbers, horizon, outcomes, starts, policy, steps, changes, rules } =
            postcard::from_bytes(bytes).ok()?;
        let mut builder = MdpBuilder::new(0);
        for actions in outcomes {
            actions.into_iter().for_each(|outcomes| builder.action(outcomes));
            builder.end_state();
        }
        let mut mdp = builder.finish();
        mdp.starts = starts;
        let policy = Policy { actions: policy, steps, changes, rules: rules.map(Arc::new) };
        let [mean, sd, error, gamma] = numbers;
        Some(Self { atoms, mean, sd, error, mdp: Arc::new(mdp), policy, gamma, horizon })
    }
}
