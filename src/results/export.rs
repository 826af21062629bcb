//! Writing a built-in environment as an MDP file.

use crate::model::Mdp;
use crate::table::Text;

/// Writes `draft` as an MDP file.
pub(crate) fn export(draft: &Mdp, mut out: impl std::io::Write) -> std::io::Result<()> {
    writeln!(out, "idstatefrom,idaction,idstateto,probability,reward,terminal")?;
    for state in 0..draft.states() {
        let mut text = Text::default();
        for (action, pair) in (0u64..).zip(draft.pairs(state)) {
            for outcome in draft.outcomes(pair) {
                let ends = outcome.next.is_none_or(|next| draft.pairs(next as usize).is_empty());
                text.whole(state as u64).whole(action).whole(outcome.next.map_or(state as u64, u64::from));
                text.real(Some(outcome.probability)).real(Some(outcome.reward)).whole(u8::from(ends)).end_line();
            }
        }
        out.write_all(text.0.as_bytes())?;
    }
    out.flush()
}
