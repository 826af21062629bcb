//! The criterion that a run is judged by, in `f64`, on the model as the user gave it.

use super::Chain;
use super::policy_evar::{Objective, TOLERANCE};
use crate::algo::whole_return::lambda_at;
use crate::algo::{Choice, Greedy, Progress, Run};
use crate::criterion::{Backup, Criterion, Outcomes, Risk, Utility, Watch, WithBackup, hedged};
use crate::env::{Mdp, Outcome};
use crate::num::{Precision, Real};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Yardstick {
    pub criterion: Criterion,
    pub utility: Utility,
    pub parameter: f64,
    pub gamma: f64,
}

pub(super) struct Worths<'a> {
    pub outcomes: &'a [Outcome],
    pub values: &'a [f64],
    pub gamma: f64,
}

impl Outcomes<f64> for Worths<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.outcomes.len()
    }
    #[inline(always)]
    fn probability(&self, index: usize) -> f64 {
        self.outcomes[index].probability
    }
    #[inline(always)]
    fn worth(&self, index: usize) -> f64 {
        let Outcome { next, reward, .. } = self.outcomes[index];
        next.map_or(0.0, |next| self.values[next as usize]).fma(self.gamma, reward)
    }
}

impl Yardstick {
    pub fn of(criterion: Criterion, parameter: f64, gamma: f64) -> Self {
        Self { criterion, utility: Utility::LINEAR, parameter, gamma }
    }

    pub(super) fn risk(&self) -> Risk<f64> {
        Risk::default().with_parameter(self.parameter)
    }

    #[inline(always)]
    fn watch(&self) -> Watch<f64> {
        Watch::new((), Precision::F64, self.utility)
    }

    /// What one gamble is worth.
    pub fn backup(&self, outcomes: &impl Outcomes<f64>) -> f64 {
        struct Once<'a, O>(&'a Yardstick, &'a O);
        impl<O: Outcomes<f64>> WithBackup for Once<'_, O> {
            type Output = f64;
            fn with<C: Backup>(self) -> f64 {
                accelerated!(f64, (), { C::backup(self.1, &self.0.risk(), &mut self.0.watch()) })
            }
        }
        self.criterion.with_backup(Once(self, outcomes)).expect("a yardstick has a backup")
    }

    /// What the start is worth, from the `values` of [`Mdp::start_states`].
    pub fn at_start(&self, mdp: &Mdp, mut values: impl Iterator<Item = f64>) -> f64 {
        let mut worth = |start: &Outcome| start.next.and_then(|_| values.next()).unwrap_or(0.0);
        match &mdp.starts[..] {
            [only] => worth(only),
            starts => self.backup(&starts.iter().map(|start| (start.probability, worth(start))).collect::<Vec<_>>()),
        }
    }

    /// The Q of the action with the outcomes `taken`, and the value of its `state` under a policy that takes it.
    #[inline(always)]
    pub(super) fn step<C: Backup>(
        &self,
        mdp: &Mdp,
        risk: &Risk<f64>,
        values: &[f64],
        state: u32,
        taken: &[Outcome],
    ) -> (f64, f64) {
        let worths = |outcomes| Worths { outcomes, values, gamma: self.gamma };
        let q = C::backup(&worths(taken), risk, &mut self.watch());
        if !C::TRAITS.hedges {
            return (q, q);
        }
        let mut worst = q;
        for other in mdp.pairs(state as usize) {
            worst = worst.at_most(C::backup(&worths(mdp.outcomes(other)), risk, &mut self.watch()));
        }
        (q, hedged(q, worst, self.parameter))
    }

    /// The value at the start of a policy over so many `steps`, by backward induction. `evar` takes 0 for no end.
    pub fn over_time(&self, mdp: &Mdp, greedy: &Greedy, steps: u32, progress: &Progress) -> Option<f64> {
        if self.criterion == Criterion::Evar {
            let first = mdp.acting_states().map(|state| (state, greedy.policy[state]));
            let taken = first.chain(greedy.changes.iter().map(|change| (change.state as usize, change.action)));
            let outcomes = taken.flat_map(|(state, action)| mdp.outcomes(mdp.pairs(state).start + action as usize));
            let objective = Objective::new(self.parameter, outcomes);
            let erm = |parameter| {
                let run = Run { gamma: self.gamma, parameter, horizon: steps, tolerance: TOLERANCE, ..Run::default() };
                let Run { horizon: steps, risky_steps, .. } = run.deepened(objective.largest);
                let yardstick = &Self::of(Criterion::Erm, parameter, self.gamma);
                Induction { yardstick, mdp, greedy, steps, risky_steps, progress }.solve()
            };
            return objective.peak(erm);
        }
        Induction { yardstick: self, mdp, greedy, steps, risky_steps: steps, progress }.solve()
    }
}

struct Induction<'a> {
    yardstick: &'a Yardstick,
    mdp: &'a Mdp,
    greedy: &'a Greedy,
    steps: u32,
    /// Those of `erm` that are not taken as neutral.
    risky_steps: u32,
    progress: &'a Progress,
}

impl Induction<'_> {
    fn solve(self) -> Option<f64> {
        self.yardstick.criterion.with_backup(self).expect("a yardstick has a backup")
    }
}

impl WithBackup for Induction<'_> {
    type Output = Option<f64>;

    fn with<C: Backup>(self) -> Option<f64> {
        let Self { yardstick, mdp, greedy, steps, risky_steps, progress } = self;
        // Going forward through the changes leaves the last policy, and in each change the action that it replaced.
        let (mut policy, mut changes) = (greedy.policy.clone(), greedy.changes.clone());
        changes.iter_mut().for_each(|change| std::mem::swap(&mut policy[change.state as usize], &mut change.action));
        let (mut values, mut fresh) = (vec![0.0; mdp.states()], vec![0.0; mdp.states()]);
        // Only the states that it can reach count.
        let mut chain = Chain::default();
        chain.follow(mdp, &policy, !changes.is_empty() || C::TRAITS.hedges);
        for step in (0..steps).rev() {
            while let Some(Choice { state, action, .. }) = changes.pop_if(|change| change.step > step) {
                policy[state as usize] = action;
            }
            let lambda =
                || if step < risky_steps { lambda_at(yardstick.parameter, yardstick.gamma, step) } else { 0.0 };
            let risk = if C::TRAITS.is_whole { Risk::default().with_parameter(lambda()) } else { yardstick.risk() };
            accelerated!(f64, (), {
                for state in chain.steps.iter().map(|&(state, _)| state as usize) {
                    let taken = mdp.outcomes(mdp.pairs(state).start + policy[state] as usize);
                    let (q, value) = yardstick.step::<C>(mdp, &risk, &values, state as u32, taken);
                    fresh[state] = if step == 0 { q } else { value };
                }
            });
            std::mem::swap(&mut values, &mut fresh);
            if progress.is_stopped() {
                return None;
            }
        }
        Some(yardstick.at_start(mdp, mdp.start_states().map(|state| values[state])))
    }
}
