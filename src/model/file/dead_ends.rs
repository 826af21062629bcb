//! States that have no rows. Reaching one ends the episode, so a misspelt name would silently change the model.

use std::collections::BTreeSet;

use super::MdpFile;

/// A file with more states than this was not typed.
const MOST_TYPED: usize = 2_000;
/// Shorter names are often one letter apart on purpose.
const SHORTEST_TYPO: usize = 5;

fn squeezed(name: &str) -> String {
    name.split_whitespace().collect::<String>().to_lowercase()
}

impl MdpFile {
    /// The names of those that some outcome leads to without saying that it ends the episode, and of the states that
    /// have rows.
    fn dead_ends(&self) -> [Vec<String>; 2] {
        if self.states.len() > MOST_TYPED {
            return Default::default();
        }
        let mut acts = vec![false; self.states.len()];
        self.rows.iter().for_each(|row| acts[row.from as usize] = true);
        let reached = self.rows.iter().filter(|row| !row.ends && !acts[row.to as usize]).map(|row| row.to);
        let acting = (0..).zip(&acts).filter_map(|(state, acts)| acts.then_some(state));
        [reached.collect::<BTreeSet<_>>(), acting.collect()]
            .map(|states| states.into_iter().map(|state| self.states.text(state).into()).collect())
    }

    /// The first of them that is `like` a state that has rows, and that state.
    fn lookalike(&self, like: impl Fn(&str, &str) -> bool) -> Option<(String, String)> {
        let [ends, acting] = self.dead_ends().map(|names| {
            let worded = names.into_iter().filter(|name| name.contains(char::is_alphabetic));
            worded.map(|name| (squeezed(&name), name)).collect::<Vec<_>>()
        });
        ends.iter().find_map(|end| Some((end.1.clone(), acting.iter().find(|own| like(&end.0, &own.0))?.1.clone())))
    }

    /// Refuses one that differs from another state only in case or spaces. An error continues the file's name.
    pub(super) fn check_dead_ends(&self) -> Result<(), String> {
        self.lookalike(|end, other| end == other && end.chars().count() > 2).map_or(Ok(()), |(end, other)| {
            Err(format!(
                ": state '{end}' has no rows, but '{other}' has; write them alike if they are one state, or give the \
                 first another name if it ends the episode"
            ))
        })
    }

    /// A warning, if one is a slip of the finger away from another state. Names in a series differ at their ends.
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
            self.path
        ))
    }

    /// What a reader would check of it, in a line.
    pub(crate) fn outline(&self, start: &str) -> String {
        let ([ends, _], states) = (self.dead_ends(), self.states.len());
        let ends = match ends.len() {
            0 => String::new(),
            1..=6 => format!("; having no rows, these end the episode: {}", ends.join(", ")),
            count => format!("; having no rows, {count} of them end the episode"),
        };
        format!("{}: {states} state{}, starting in {start}{ends}", self.path, if states == 1 { "" } else { "s" })
    }
}
