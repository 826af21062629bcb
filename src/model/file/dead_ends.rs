//! Dead ends, which are states that have no rows. Reaching one ends the episode, so a misspelt name would silently change the model.

use crate::model::Model;

/// Shorter names are often one letter apart on purpose.
const SHORTEST_TYPO: usize = 5;

fn squeezed(name: &str) -> String {
    name.split_whitespace().collect::<String>().to_lowercase()
}

impl Model {
    /// The first dead end that is `like` a state that has rows, and that state.
    fn lookalike(&self, like: impl Fn(&str, &str) -> bool) -> Option<(String, String)> {
        let has_rows = |&state: &u32| self.variants.iter().any(|(mdp, _)| !mdp.pairs(state as usize).is_empty());
        let acting = (0..self.states() as u32).take_while(|_| !self.dead_ends.is_empty()).filter(has_rows);
        let [ends, acting] = [self.dead_ends.clone(), acting.collect()].map(|states| {
            let names = states.into_iter().map(|state| self.states.text(state).into_owned());
            let worded = names.filter(|name| name.contains(char::is_alphabetic));
            worded.map(|name| (squeezed(&name), name)).collect::<Vec<_>>()
        });
        ends.iter().find_map(|end| Some((end.1.clone(), acting.iter().find(|own| like(&end.0, &own.0))?.1.clone())))
    }

    /// Refuses a dead end that differs from another state only in case or spaces. An error continues the file's name.
    pub(super) fn check_dead_ends(&self) -> Result<(), String> {
        self.lookalike(|end, other| end == other && end.chars().count() > 2).map_or(Ok(()), |(end, other)| {
            Err(format!(
                ": state '{end}' has no rows, but '{other}' has; write them alike if they are one state, or give the \
                 first another name if it ends the episode"
            ))
        })
    }

    /// A warning, if a dead end is one typing error away from another state. Names in a series differ at their ends.
    pub(super) fn misspelling(&self) -> Option<String> {
        let digits = |name: &str| name.replace(|c: char| !c.is_ascii_digit(), "");
        let (end, other) = self.lookalike(|end, other| {
            let is_series = end.len() == other.len() && end.chars().last() != other.chars().last();
            other.chars().count() >= SHORTEST_TYPO
                && strsim::osa_distance(end, other) == 1
                && digits(end) == digits(other)
                && !(is_series && strsim::hamming(end, other) == Ok(1))
        })?;
        Some(format!(
            "in {}, state '{end}' has no rows, so it ends the episode; it may be a misspelling of '{other}'",
            self.name
        ))
    }
}
