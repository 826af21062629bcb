//! MDP files: CSV with a row for each outcome, in the layout of craam2 and MDPs.jl.

mod by_state;
mod costs;
mod dead_ends;
mod ending;
mod numbers;
mod policy;
mod rows;
mod sheet;

pub(crate) use by_state::Content;
pub use by_state::StateFile;
pub(crate) use policy::PolicyRow;
use rayon::prelude::*;
use rows::Row;
pub(crate) use sheet::sha256;

use super::assemble::{Origin, Pairs};
use super::{Model, Outcome};

/// Reads the file at `path` from its `bytes`. An error is worded to follow the file's name.
pub(super) fn read(path: &str, bytes: &[u8]) -> Result<Model, String> {
    let rows::Table { mut rows, states, actions, models, costs, lookalikes } = rows::read(bytes)?;
    if !rows.is_sorted_by_key(Row::key) {
        rows.par_sort_by_key(Row::key);
    }
    let assemble = |rows: &[Row]| {
        let pairs: Vec<_> = rows.chunk_by(|a, b| a.key() == b.key()).collect();
        let keys: Vec<_> = pairs.iter().map(|pair| (pair[0].from, pair[0].action)).collect();
        let model = models.as_ref().map_or(String::new(), |models| format!("model {}, ", models.text(rows[0].model)));
        let describe = &|state, action: Option<u32>| {
            let action = action.map_or(String::new(), |action| format!(", action {}", actions.text(action)));
            format!("{model}state {}{action}", states.text(state))
        };
        let outcome = |row: &Row| Outcome {
            next: (!row.ends).then_some(row.to),
            probability: row.probability,
            reward: row.reward,
        };
        let outcomes = |pair: usize| pairs[pair].iter().map(outcome);
        let listed = Pairs { origin: Origin::List, states: states.len(), keys: &keys, outcomes, describe };
        let mut assembled = listed.assemble()?;
        listed.note_endings(&mut assembled, &|pair, entry| Some(pairs[pair][entry].to));
        if !costs.is_empty() {
            let mut sources = vec![0; assembled.draft.draft().outcome_count()];
            listed.trace(&assembled, &|_| true, &mut |pair, entry, index| sources[index] = pairs[pair][entry].index);
            assembled.draft.0.costs = costs.of_rows(&sources).into();
        }
        Ok::<_, String>(assembled)
    };
    let variants: Result<_, _> = rows.chunk_by(|a, b| a.model == b.model).map(assemble).collect();
    let mut model = Model::new(path, states, actions, variants.map_err(|cause| format!(": {cause}"))?);
    model.check_dead_ends()?;
    let ignored =
        |title| format!("in {path}, column '{title}' is ignored; if it marks where episodes end, call it terminal");
    model.doubts = lookalikes.iter().map(ignored).chain(model.misspelling()).collect();
    Ok(Model { variant_labels: models.map(Into::into), ..model })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const SAMPLE: &str = "idstatefrom,idaction,idstateto,probability,reward,terminal,idoutcome\n\
                          a,1,b,0.25,-1.5,false,0\na,1,a,0.75,2,0,0\n\"b\",go,c,1,1e3,TRUE,0\na,1,c,1,0,0,1\n";

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn a_damaged_file_is_refused_or_gives_sound_models(
            edits in prop::collection::vec((0..SAMPLE.len(), 0..4usize, "[\",;\t\r\n.e0-9-]{0,3}|nan|-?inf|\u{feff}"), 1..4),
        ) {
            let mut bytes = SAMPLE.as_bytes().to_vec();
            for (at, removed, added) in edits {
                bytes.splice(at.min(bytes.len())..(at + removed).min(bytes.len()), added.bytes());
            }
            let Ok(file) = read("sample", &bytes) else { return Ok(()) };
            for (mdp, _) in &file.variants {
                for outcomes in (0..mdp.pair_count()).map(|pair| mdp.outcomes(pair)) {
                    prop_assert!((outcomes.iter().map(|outcome| outcome.probability).sum::<f64>() - 1.0).abs() < 1e-15);
                    prop_assert!(outcomes.iter().all(|outcome| outcome.probability > 0.0 && outcome.reward.is_finite()));
                }
            }
        }
    }
}
