//! The bytes in which a model that was made in memory is kept in a results folder, or sent to another process.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::assemble::Origin;
use super::costs::{Cost, Ending};
use super::labels::Labels;
use super::{Model, Outcome};
use crate::error::{Error, Result};
use crate::parallel;

/// What follows this is a [`StoredModel`] in the postcard format. Folders hold these, so neither may ever change.
/// An [`Appendix`] comes last, unless it would be empty.
const HEADER: &[u8] = b"risksweep model 1\n";

#[derive(Serialize, Deserialize)]
struct StoredModel {
    /// The number of states and of actions, and their names unless they are numbered from 0.
    labels: [(usize, Option<Vec<String>>); 2],
    /// Each pair's state and action.
    keys: Vec<(u32, u32)>,
    outcomes: Vec<Vec<Outcome>>,
    starts: Option<Vec<Outcome>>,
}

type Appendix = (Vec<Ending>, Vec<Cost>);

impl Model {
    /// The bytes that [`from_bytes`](Self::from_bytes) turns back into this model.
    pub fn to_bytes(&self) -> Bytes {
        let pack = || {
            let mdp = &self.variant(0).0;
            let keys =
                |state| (0..mdp.pairs(state).len() as u32).map(move |own| (state as u32, mdp.action_id(state, own)));
            let stored = StoredModel {
                labels: [&self.states, &self.actions].map(|labels| (labels.len(), labels.texts())),
                keys: mdp.acting_states().flat_map(keys).collect(),
                outcomes: (0..mdp.pair_count()).map(|pair| mdp.outcomes(pair).to_vec()).collect(),
                starts: self.has_start.then(|| mdp.starts.clone()),
            };
            let mut bytes = HEADER.to_vec();
            postcard::to_extend(&stored, &mut bytes).expect("it is plain data");
            if !(mdp.endings.is_empty() && mdp.costs.is_empty()) {
                postcard::to_extend(&(&mdp.endings, &*mdp.costs), &mut bytes).expect("it is plain data");
            }
            bytes.into()
        };
        self.source.get_or_init(pack).clone()
    }

    /// From the text of an MDP file, or from what [`to_bytes`](Self::to_bytes) gave. The model has exactly this `name`.
    pub fn from_bytes(name: &str, bytes: Bytes) -> Result<Self> {
        let model = Self::parse(name, &bytes).map_err(Error::Input)?;
        Ok(Self { fingerprint: Some(super::fingerprint(0, &bytes)), source: bytes.into(), ..model })
    }

    pub(crate) fn parse(name: &str, bytes: &[u8]) -> std::result::Result<Self, String> {
        let (model, sha256) = parallel::join(
            || match bytes.strip_prefix(HEADER) {
                Some(stored) => Self::unpack(stored).ok_or(" is damaged".to_owned()),
                None => super::file::read(name, bytes),
            },
            || super::sha256(bytes),
        );
        let model = model.map_err(|cause| format!("{name}{cause}"))?;
        Ok(Self { name: name.into(), sha256: sha256.into(), fingerprint: None, ..model })
    }

    fn unpack(bytes: &[u8]) -> Option<Self> {
        let (StoredModel { labels: [states, actions], keys, outcomes, starts }, rest) =
            postcard::take_from_bytes(bytes).ok()?;
        let of_pair = |pair: usize| outcomes.get(pair).into_iter().flatten().copied();
        let mut model = Self::numbered(Origin::Stored, states.0, &keys, of_pair, &|_, _| None).ok()?;
        if !rest.is_empty() {
            let ((endings, costs), mdp): (Appendix, _) =
                (postcard::from_bytes(rest).ok()?, Arc::make_mut(&mut model.variants[0].0));
            let count = mdp.outcome_count();
            let fits = endings.iter().all(|own| (own.outcome as usize) < count && (own.state as usize) < states.0)
                && costs.iter().flat_map(|cost| &cost.amounts).all(|amounts| amounts.len() == count);
            (mdp.endings, mdp.costs) = fits.then(|| (endings, costs.into()))?;
        }
        model.actions = Labels::Counting(actions.0.max(model.actions())).into();
        if let Some(names) = states.1 {
            model = model.with_state_names(&names).ok()?;
        }
        if let Some(names) = actions.1 {
            model = model.with_action_names(&names).ok()?;
        }
        if let Some(starts) = starts {
            let are_states = starts.iter().filter_map(|start| start.next).all(|state| (state as usize) < states.0);
            (Arc::make_mut(&mut model.variants[0].0).starts, model.has_start) = (are_states.then_some(starts)?, true);
        }
        Some(model)
    }
}
