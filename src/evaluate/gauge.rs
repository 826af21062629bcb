//! `--measure`: numbers about the policy of each run.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::{Assessment, Objective};
use crate::criterion::Criterion;
use crate::model::Mdp;
use crate::parallel::{self, locked};
use crate::policy::Policy;
use crate::progress::Progress;

/// Two distributions have to agree on a measure to this part of it.
const AGREEMENT: f64 = 5e-4;
/// The most policies whose measures are remembered.
const MOST_REMEMBERED: usize = 1 << 18;

/// One item of `--measure`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gauge {
    /// As it was given, such as `cvar:0.05`.
    text: String,
    reads: Reading,
}

#[derive(Clone, Debug, PartialEq)]
enum Reading {
    Mean,
    Sd,
    /// The value under a criterion of the whole return, at a level.
    Tail(Criterion, f64),
    Below(f64),
    Reach(String),
    Total(String),
}

impl Gauge {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, argument) = text.split_once(':').map_or((text, ""), |(name, rest)| (name, rest.trim()));
        let (name, number) = (name.trim().to_lowercase(), argument.replace('−', "-"));
        let tail = |criterion, highest: &str| {
            let is_valid =
                |&level: &f64| 0.0 < level && (level < 1.0 || level == 1.0 && criterion != Criterion::StaticVar);
            let wanted = || format!("'{text}' is not valid; give a level above 0 and {highest} 1, as in {name}:0.05");
            number.parse().ok().filter(is_valid).map(|level| Reading::Tail(criterion, level)).ok_or_else(wanted)
        };
        let (reads, argument) = match (&*name, argument) {
            ("mean", "") => (Reading::Mean, ""),
            ("sd", "") => (Reading::Sd, ""),
            ("var", _) => (tail(Criterion::StaticVar, "below")?, &*number),
            ("cvar", _) => (tail(Criterion::StaticCvar, "at most")?, &*number),
            ("evar", _) => (tail(Criterion::Evar, "at most")?, &*number),
            ("below", _) => match number.parse().ok().filter(|amount: &f64| amount.is_finite()) {
                Some(amount) => (Reading::Below(amount), &*number),
                None => return Err(format!("'{text}' is not valid; give an amount, as in below:-20")),
            },
            ("reach", state) if !state.is_empty() => (Reading::Reach(state.into()), state),
            ("total", cost) if !cost.is_empty() => (Reading::Total(cost.into()), cost),
            _ => {
                return Err(format!(
                    "'{text}' is not valid; use mean, sd, var:LEVEL, cvar:LEVEL, evar:LEVEL, below:AMOUNT, reach:STATE \
                     or total:COST"
                ));
            }
        };
        Ok(Self { text: if argument.is_empty() { name.clone() } else { format!("{name}:{argument}") }, reads })
    }

    pub fn total(cost: &str) -> Self {
        Self { text: format!("total:{cost}"), reads: Reading::Total(cost.into()) }
    }

    /// The name of its column.
    pub fn column(&self) -> String {
        self.text.replacen(':', "_", 1)
    }

    /// Whether `column` is that of some item.
    pub fn has_column(column: &str) -> bool {
        Self::parse(&column.replacen('_', ":", 1)).is_ok()
    }

    /// Refuses it if it names a state or a cost that `mdp` lacks.
    pub fn check(&self, mdp: &Mdp) -> Result<(), String> {
        match &self.reads {
            Reading::Reach(state) if mdp.state_named(state).is_none() => Err(format!("there is no state '{state}'")),
            Reading::Total(cost) => mdp.cost(cost).map(drop),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// What the items of a sweep read for one policy.
#[derive(Debug, PartialEq)]
pub(crate) struct Readings {
    pub columns: Arc<[String]>,
    /// `None` where the number does not exist, or is infinite.
    pub numbers: Vec<Option<f64>>,
}

/// A policy, with the discount and the horizon under which it is measured.
type Subject<'a> = (&'a Policy, f64, u32);

/// The items of a sweep on one model, and what they have read so far.
pub(crate) struct Gauges {
    mdp: Arc<Mdp>,
    /// Each item, with the amounts of its cost if it has one.
    items: Vec<(Gauge, Vec<f64>)>,
    columns: Arc<[String]>,
    /// Whether a cost can go on after the episode counts as ended. Policies then differ in more states.
    charges_absorbed: bool,
    remembered: Mutex<FxHashMap<[u8; 32], Arc<Readings>>>,
}

impl Gauges {
    /// The `items` have to have been checked against `mdp`.
    pub fn new(mdp: Arc<Mdp>, items: &[Gauge]) -> Self {
        let amounts = |item: &Gauge| match &item.reads {
            Reading::Total(cost) => mdp.cost(cost).expect("the costs were checked").into_owned(),
            _ => Vec::new(),
        };
        let items: Vec<_> = items.iter().map(|item| (item.clone(), amounts(item))).collect();
        let costs: Vec<_> = items.iter().map(|own| &*own.1).filter(|amounts| !amounts.is_empty()).collect();
        let charges_absorbed = matches!(mdp.charging(&costs), Cow::Owned(_));
        let columns = items.iter().map(|own| own.0.column()).collect();
        Self { mdp, items, columns, charges_absorbed, remembered: Mutex::default() }
    }

    /// Identifies a policy by what it does wherever it can go.
    fn key(&self, (policy, gamma, horizon): Subject) -> [u8; 32] {
        let choices = match self.charges_absorbed {
            true => (0..).zip(policy.actions.iter().copied()).collect(),
            false => policy.reach(&self.mdp, horizon, false).choices,
        };
        let first = if policy.steps > 0 { &policy.actions[..] } else { &[] };
        let all = (gamma, horizon, choices, first, policy.steps, &policy.changes, policy.rules.as_deref());
        Sha256::digest(postcard::to_vec(&all).expect("it is plain data")).into()
    }

    /// The readings of each subject. Each distinct policy is measured once.
    pub fn read_all(&self, subjects: &[Subject], progress: &Progress) -> Vec<Arc<Readings>> {
        let keys = parallel::map_indices(subjects.len(), 64, |index| self.key(subjects[index]));
        let (mut known, mut new) = (FxHashMap::default(), Vec::new());
        let remembered = locked(&self.remembered);
        for (&key, &subject) in keys.iter().zip(subjects) {
            known.entry(key).or_insert_with(|| {
                new.extend((!remembered.contains_key(&key)).then_some((key, subject)));
                remembered.get(&key).cloned()
            });
        }
        drop(remembered);
        let found = parallel::map(new, |(key, subject)| (key, self.read(subject, progress)));
        let mut remembered = locked(&self.remembered);
        if remembered.len() > MOST_REMEMBERED {
            remembered.clear();
        }
        // What was interrupted may be incomplete.
        remembered.extend(found.iter().filter(|_| !progress.is_stopped()).cloned());
        known.extend(found.into_iter().map(|(key, readings)| (key, Some(readings))));
        keys.iter().filter_map(|key| known[key].clone()).collect()
    }

    fn read(&self, (policy, gamma, horizon): Subject, progress: &Progress) -> Arc<Readings> {
        let assessment = Assessment::new(&self.mdp, policy, gamma, horizon, progress);
        let read = |(item, amounts): &(Gauge, Vec<f64>)| match &item.reads {
            Reading::Mean => Some(assessment.moments()?.0),
            Reading::Sd => Some(assessment.moments()?.1),
            &Reading::Tail(criterion, level) => {
                assessment.value_within(Objective::of(criterion, level, gamma), AGREEMENT)
            }
            &Reading::Below(amount) => assessment.chance_below(amount, AGREEMENT),
            Reading::Reach(state) => assessment.reach(self.mdp.state_named(state)? as u32),
            Reading::Total(_) => assessment.total(amounts, gamma),
        };
        // Adding 0 turns −0 into 0, as a table does.
        let numbers = self.items.iter().map(|item| read(item).filter(|x| x.is_finite()).map(|x| x + 0.0)).collect();
        Readings { columns: self.columns.clone(), numbers }.into()
    }
}
