//! The episodes of `mc`, and the returns that follow their first visits.

use super::act::best;
use super::model::{END, LearnerModel, ROW};
use super::run::LearnerRun;
use crate::num::{Float, random};

/// Marks a step out of a state that its episode had not been in before.
pub(crate) const FIRST_VISIT: u32 = 1 << 31;

/// Goes back through an episode's `steps`, each a marked slot and a reward, from what is `ahead` of the last. It has
/// `put(place, slot, return)` list the first visits as it meets them, and returns how many there are.
#[inline(always)]
pub(super) fn look_back<T: Float>(
    steps: impl DoubleEndedIterator<Item = (u32, T)>,
    mut ahead: T,
    gamma: T,
    mut put: impl FnMut(usize, u32, T),
) -> usize {
    let mut count = 0;
    for (slot, reward) in steps.rev() {
        ahead = ahead.fma(gamma, reward);
        // A later visit is written over, since a branch here could not be predicted.
        put(count, slot & !FIRST_VISIT, ahead);
        count += usize::from(slot >= FIRST_VISIT);
    }
    count
}

/// What a run that trains alone keeps of its episodes.
#[derive(Default)]
pub(super) struct Trajectory<T> {
    /// By row: the slot that the policy takes, and the count of episodes left when one was last there.
    rows: Vec<(u32, u32)>,
    steps: Vec<(u32, T)>,
    visits: Vec<(u32, T)>,
}

impl<T: Float> Trajectory<T> {
    /// Takes the policy of a run from its first `table`.
    pub fn restart(&mut self, model: &LearnerModel<T>, table: &[T]) {
        self.rows.resize(model.actions.len(), (END, 0));
        model.rows.iter().for_each(|&row| self.rows[row as usize / ROW] = (row + model.greedy(table, row), 0));
    }

    /// Takes `run` through an episode, and returns each first visit with its return, from the last to the first.
    #[inline(always)]
    pub fn play(&mut self, run: &mut LearnerRun<T>, model: &LearnerModel<T>, table: &[T]) -> &[(u32, T)] {
        let (LearnerRun { mut stream, mut state, mut episode_return, episodes_left, max_steps, .. }, mut length) =
            (*run, 0);
        while state != END && length < max_steps as usize {
            if length == self.steps.len() {
                self.steps.resize(2 * length + 64, Default::default());
                self.visits.resize(self.steps.len(), Default::default());
            }
            let (slot, latest) = &mut self.rows[state as usize / ROW];
            let marked = *slot | (u32::from(std::mem::replace(latest, episodes_left) != episodes_left) * FIRST_VISIT);
            // With one action a state, the step need not wait for the policy.
            let slot = if model.width == 1 { state } else { *slot };
            let (reward, next) = model.outcome(slot, random::next_word(&mut stream));
            model.prefetch(next);
            (self.steps[length], state, episode_return, length) =
                ((marked, reward), next, episode_return + reward, length + 1);
        }
        (run.stream, run.state, run.episode_return) = (stream, END, episode_return);
        (run.steps, run.episode_steps) = (run.steps + length as u64, length as u32);
        let (steps, ahead, visits) =
            (self.steps[..length].iter().copied(), best(model.row(table, state)).0, &mut self.visits[..]);
        let count = look_back(
            steps,
            ahead,
            run.gamma,
            #[inline(always)]
            |place, slot, amount| visits[place] = (slot, amount),
        );
        &visits[..count]
    }
}
