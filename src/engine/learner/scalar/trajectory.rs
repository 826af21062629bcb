//! Whole episodes under a fixed policy, for a run that trains on its own.

use crate::engine::learner::episode::{AfterStep, FIRST_VISIT, first_visit_returns};
use crate::engine::learner::model::{END, LearnerModel};
use crate::engine::learner::row::ROW;
use crate::engine::learner::rule::Learner;
use crate::engine::learner::run::LearnerRun;
use crate::num::{Float, random};

#[derive(Default)]
pub(super) struct Trajectory<T> {
    /// For each row: the slot that the policy takes, and the number of episodes that were left at the last visit.
    rows: Vec<(u32, u32)>,
    /// Each step's marked slot and reward.
    steps: Vec<(u32, T)>,
    /// Each first visit's slot and return.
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
    pub fn play<A: Learner>(&mut self, run: &mut LearnerRun<T>, model: &LearnerModel<T>, table: &[T]) -> &[(u32, T)] {
        let LearnerRun { mut stream, mut state, mut episode_return, episodes_left, max_steps, .. } = *run;
        let mut length = 0;
        loop {
            if length == self.steps.len() {
                self.steps.resize(2 * length + 64, Default::default());
                self.visits.resize(self.steps.len(), Default::default());
            }
            let (slot, latest) = &mut self.rows[state as usize / ROW];
            let marked = *slot | (u32::from(std::mem::replace(latest, episodes_left) != episodes_left) * FIRST_VISIT);
            // With one action in each state, the step need not wait for the policy to load.
            let slot = if model.width == 1 { state } else { *slot };
            let (reward, next) = model.outcome(slot, random::next_word(&mut stream));
            model.prefetch(next);
            let is_over = AfterStep::new(length as u32, max_steps, next).is_over;
            self.steps[length] = (marked, reward);
            (state, episode_return, length) = (next, episode_return + reward, length + 1);
            if is_over {
                break;
            }
        }
        (run.stream, run.state, run.episode_return) = (stream, END, episode_return);
        (run.steps, run.episode_steps) = (run.steps + length as u64, length as u32);
        let (ahead, visits) =
            (A::next_value(&mut run.next_state(model.row(table, state), false)), &mut self.visits[..]);
        let count = first_visit_returns(
            self.steps[..length].iter().copied(),
            ahead,
            run.gamma,
            #[inline(always)]
            |position, slot, amount| visits[position] = (slot, amount),
        );
        &visits[..count]
    }
}
