//! A model of the user's own, from a file or from memory.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::assemble::Assembled;
use super::costs::{Cost, plain};
use super::labels::Labels;
use super::{Footprint, Mdp, Names, Transition, check_total, sha256};
use crate::error::{Error, Result, refuse};

/// A finite Markov decision process that has been checked, and can be the environment of a sweep.
///
/// ```
/// use risksweep::{Model, Transition};
///
/// // Keep 1 for sure, or bet on 3.
/// let ends = |action, probability, reward| Transition { state: 0, action, next: None, probability, reward };
/// let model = Model::from_outcomes(&[ends(0, 1.0, 1.0), ends(1, 0.5, 3.0), ends(1, 0.5, 0.0)])?;
/// let model = model.with_state_names(&["rich"])?.with_action_names(&["keep", "bet"])?;
/// assert_eq!((model.states(), model.actions()), (1, 2));
/// # Ok::<(), risksweep::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    /// A file's path, or else a title and a fingerprint of the content.
    pub(crate) name: String,
    pub(crate) states: Arc<Labels>,
    pub(super) actions: Arc<Labels>,
    /// A file with the column `idoutcome` has a variant for each of its values. Any other model has one, with no label.
    pub(crate) variant_labels: Option<Arc<Labels>>,
    pub(super) variants: Vec<(Arc<Mdp>, Footprint)>,
    /// Whether it comes with its own distribution of start states.
    pub(crate) has_start: bool,
    /// In a small model, the states that an outcome leads to and that have no actions.
    pub(super) dead_ends: Vec<u32>,
    /// What may be a mistake, though the model could be read.
    pub(crate) doubts: Vec<String>,
    /// The file that it was read from, if that exists only in memory.
    pub(super) source: OnceLock<Bytes>,
    pub(super) sha256: OnceLock<String>,
    /// `None` if it was read from the disk.
    pub(super) fingerprint: Option<u64>,
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Its name and size, and the states that end an episode.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.outline(None))
    }
}

impl PartialEq for Model {
    fn eq(&self, other: &Self) -> bool {
        // A fingerprint spares a model in memory the cost of its SHA-256.
        (&self.name, self.fingerprint) == (&other.name, other.fingerprint)
            && (self.fingerprint.is_some() || self.sha256() == other.sha256())
    }
}

impl Model {
    pub(super) fn new(name: &str, states: Labels, actions: Labels, variants: Vec<Assembled>) -> Self {
        let (states, actions, dead_ends) = (Arc::new(states), Arc::new(actions), Assembled::dead_ends(&variants));
        let finish = |Assembled { draft, action_of_pair, footprint, .. }| {
            let names = Names { states: states.clone(), actions: actions.clone(), action_of_pair };
            (Arc::new(draft.named(names).finish()), footprint)
        };
        let (variants, (doubts, source, sha256)) = (variants.into_iter().map(finish).collect(), Default::default());
        Self {
            name: name.into(),
            states,
            actions,
            variant_labels: None,
            variants,
            has_start: false,
            dead_ends,
            doubts,
            source,
            sha256,
            fingerprint: None,
        }
    }

    /// What the column `env` calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of its states.
    pub fn states(&self) -> usize {
        self.states.len()
    }

    /// The number of its distinct actions. A state need not have them all.
    pub fn actions(&self) -> usize {
        self.actions.len()
    }

    /// Gives it another title. Its name is that title and a fingerprint of its content, which tells two models apart.
    ///
    /// This and the methods below refuse a file that holds several models.
    pub fn with_title(self, title: &str) -> Result<Self> {
        let fingerprint = self.fingerprint.unwrap_or_else(|| super::fingerprint(0, self.sha256().as_bytes()));
        self.renamed(title, fingerprint)
    }

    pub(super) fn renamed(self, title: &str, fingerprint: u64) -> Result<Self> {
        if self.variant_labels.is_some() {
            refuse!("{} holds several models, and can only be used as it is", self.name);
        }
        let title = title.replace(|c: char| !c.is_alphanumeric() && !"_.-".contains(c), "_");
        // It is no longer the file that it may have been read from.
        let (name, (source, sha256)) = (format!("{title}-{:08x}", fingerprint >> 32), Default::default());
        Ok(Self { name, fingerprint: Some(fingerprint), source, sha256, ..self })
    }

    /// Names its states, in order. The tables then use these names, and so does the setting `start`.
    pub fn with_state_names(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.states = Labels::named(names, self.states(), "state").map_err(Error::Input)?.into();
        self.relabelled()
    }

    /// Names its actions, in order.
    pub fn with_action_names(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.actions = Labels::named(names, self.actions(), "action").map_err(Error::Input)?.into();
        self.relabelled()
    }

    /// Sets the probability that an episode begins in each state. Without this, it begins in the first state.
    pub fn with_start(mut self, probabilities: &[f64]) -> Result<Self> {
        if probabilities.len() != self.states() {
            refuse!("start must have a probability for each of the {} states", self.states());
        } else if let Some(state) = probabilities.iter().position(|&p| p < 0.0 || p.is_nan()) {
            refuse!("start has no valid probability for state {}", self.states.text(state as u32));
        }
        let total: f64 = probabilities.iter().sum();
        check_total(total, || "start".into()).map_err(Error::Input)?;
        for (mdp, _) in &mut self.variants {
            Arc::make_mut(mdp).start_in(probabilities.iter().map(|p| p / total).enumerate());
            if mdp.start_states().next().is_none() {
                refuse!("no state in which start can begin has any actions");
            }
        }
        self.has_start = true;
        self.changed(bytemuck::cast_slice(probabilities))
    }

    /// Its outcomes, in its own order. Where one ends the episode, `next` is still the state that it leads to, if known.
    pub fn transitions(&self) -> impl Iterator<Item = Transition> {
        let mdp = &*self.variant(0).0;
        let of_pair = move |state: usize, (position, pair): (u32, usize)| {
            let (state, action) = (state as u32, mdp.action_id(state, position));
            mdp.indexed_outcomes(pair).map(move |(index, outcome)| Transition {
                state,
                action,
                next: mdp.destination(index),
                probability: outcome.probability,
                reward: outcome.reward,
            })
        };
        mdp.acting_states().flat_map(move |state| (0..).zip(mdp.pairs(state)).flat_map(move |own| of_pair(state, own)))
    }

    /// Gives it a cost, which the settings `limit` and `measure` can name. `amount` is asked about each of its
    /// [`transitions`](Self::transitions) in turn.
    pub fn with_cost(mut self, name: &str, amount: impl FnMut(Transition) -> f64) -> Result<Self> {
        let amounts: Vec<_> = self.transitions().map(amount).collect();
        if let Some((own, _)) = self.transitions().zip(&amounts).find(|(_, amount)| !amount.is_finite()) {
            let (state, action) = (self.states.text(own.state), self.actions.text(own.action));
            refuse!("the cost {name} is not finite in state {state}, action {action}");
        }
        let change = [name.as_bytes(), bytemuck::cast_slice(&amounts)].concat();
        let costs = Arc::make_mut(&mut Arc::make_mut(&mut self.variants[0].0).costs);
        costs.retain(|cost| plain(&cost.name) != plain(name));
        costs.push(Cost { name: name.into(), amounts: Ok(amounts) });
        self.changed(&change)
    }

    fn relabelled(mut self) -> Result<Self> {
        for (mdp, _) in &mut self.variants {
            Arc::make_mut(mdp).relabel(self.states.clone(), self.actions.clone());
        }
        let labels = postcard::to_vec(&(self.states.texts(), self.actions.texts())).expect("they are plain data");
        self.changed(&labels)
    }

    /// Takes a `change` into its fingerprint, and keeps its title.
    fn changed(self, change: &[u8]) -> Result<Self> {
        let (title, earlier) = match self.fingerprint.zip(self.name.rsplit_once('-')) {
            Some((fingerprint, (title, _))) => (title.to_owned(), fingerprint),
            None => (self.name.clone(), super::fingerprint(0, self.sha256().as_bytes())),
        };
        self.renamed(&title, super::fingerprint(earlier, change))
    }

    /// Whether it exists only in memory, so that a results folder has to keep a copy.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.fingerprint.is_some()
    }

    /// Of its file, or of the bytes in which it would be stored.
    pub(crate) fn sha256(&self) -> &str {
        self.sha256.get_or_init(|| sha256(&self.to_bytes()))
    }

    /// The value of the setting `start` that stands for its own distribution.
    pub(crate) fn own_start(&self) -> Option<String> {
        self.has_start.then(|| format!("{}.start", self.name))
    }

    pub(crate) fn variant(&self, index: u32) -> &(Arc<Mdp>, Footprint) {
        &self.variants[index as usize]
    }

    /// What a reader would check of it, in one line.
    pub(crate) fn outline(&self, start: Option<&str>) -> String {
        let names = || self.dead_ends.iter().map(|&state| self.states.text(state)).collect::<Vec<_>>().join(", ");
        let ends = match self.dead_ends.len() {
            0 => String::new(),
            1..=6 => format!("; having no rows, these end the episode: {}", names()),
            count => format!("; having no rows, {count} of them end the episode"),
        };
        let (states, start) = (self.states(), start.map_or(String::new(), |start| format!(", starting in {start}")));
        format!("{}: {states} state{}{start}{ends}", self.name, if states == 1 { "" } else { "s" })
    }
}
