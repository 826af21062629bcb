//! The scalar Bellman backup: from the values of the next states to Q, and from Q to the value of a state.
//!
//! A state's value is normally the Q of the chosen action. Under `pessimistic` it is mixed with the Q of the state's
//! worst action, so it depends on all the actions. Under a robust criterion, the Q of a random choice is the mean Q of
//! the actions that it draws. No other part of the evaluation knows those rules.

use std::marker::PhantomData;
use std::ops::Range;

use super::Objective;
use crate::criterion::{Backup, Outcomes, Risk, Utility, UtilityMonitor, mixed_with_worst};
use crate::model::{Mdp, Outcome};
use crate::num::{Precision, Real};

/// The targets r + γ·V(next) of an action's outcomes.
struct Targets<'a> {
    outcomes: &'a [Outcome],
    values: &'a [f64],
    gamma: f64,
}

impl Outcomes<f64> for Targets<'_> {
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
        self.outcomes[index].target(self.values, self.gamma)
    }
}

/// The targets of one action of a random choice, whose probabilities sum to the `chance` that it is drawn.
struct Drawn<'a> {
    targets: Targets<'a>,
    chance: f64,
}

impl Outcomes<f64> for Drawn<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.targets.count()
    }
    #[inline(always)]
    fn probability(&self, index: usize) -> f64 {
        self.targets.probability(index) / self.chance
    }
    #[inline(always)]
    fn worth(&self, index: usize) -> f64 {
        self.targets.worth(index)
    }
}

impl Outcome {
    /// r + γ·V(next), where V is 0 once the episode has ended.
    #[inline(always)]
    pub(super) fn target(&self, values: &[f64], gamma: f64) -> f64 {
        self.next.map_or(0.0, |next| values[next as usize]).fma(gamma, self.reward)
    }
}

/// The result of backing up one state.
#[derive(Clone, Copy)]
pub(crate) struct StateBackup {
    /// The Q of the chosen action.
    pub q: f64,
    /// The value of the state.
    pub value: f64,
}

/// An objective's backup, compiled for its criterion `C`. Use it inside `accelerated!`.
pub(super) struct Bellman<C> {
    pub gamma: f64,
    beta: f64,
    risk: Risk<f64>,
    utility: Utility,
    criterion: PhantomData<C>,
}

impl<C: Backup> Bellman<C> {
    #[inline(always)]
    pub fn new(&Objective { utility, parameter, gamma, .. }: &Objective) -> Self {
        let risk = Risk::default().with_parameter(parameter);
        Self { gamma, beta: parameter, risk, utility, criterion: PhantomData }
    }

    /// The certainty equivalent of a gamble.
    #[inline(always)]
    pub fn gamble(&self, gamble: &impl Outcomes<f64>) -> f64 {
        C::backup(gamble, &self.risk, &mut UtilityMonitor::new((), Precision::F64, self.utility))
    }

    /// The pairs that the value of `state` depends on besides the chosen one. Most criteria have none.
    #[inline(always)]
    pub fn other_pairs(&self, mdp: &Mdp, state: usize, chosen: usize) -> Range<usize> {
        match () {
            () if C::TRAITS.weighs_worst_action => mdp.pairs(state),
            () if C::TRAITS.is_robust => mdp.parts(chosen),
            () => 0..0,
        }
    }

    /// Backs up `state` under a policy that takes `pair` there.
    #[inline(always)]
    pub fn state(&self, mdp: &Mdp, values: &[f64], state: usize, pair: usize) -> StateBackup {
        self.actions(values, mdp.outcomes(pair), self.other_pairs(mdp, state, pair).map(|other| mdp.outcomes(other)))
    }

    /// Backs up a state from the outcomes of its `chosen` action and of its [`other_pairs`](Self::other_pairs).
    #[inline(always)]
    pub fn actions<'a>(
        &self,
        values: &[f64],
        chosen: &'a [Outcome],
        mut others: impl Iterator<Item = &'a [Outcome]>,
    ) -> StateBackup {
        if C::TRAITS.is_robust
            && let Some(first) = others.next()
        {
            let q = self.mean_of_drawn(values, &mut [first].into_iter().chain(others));
            return StateBackup { q, value: q };
        }
        let q = self.gamble(&Targets { outcomes: chosen, values, gamma: self.gamma });
        if !C::TRAITS.weighs_worst_action {
            return StateBackup { q, value: q };
        }
        let mut worst = q;
        for outcomes in others {
            worst = worst.at_most(self.gamble(&Targets { outcomes, values, gamma: self.gamma }));
        }
        StateBackup { q, value: mixed_with_worst(q, worst, self.beta) }
    }

    /// The mean backup of the [parts](Mdp::parts) of a random choice.
    #[inline(never)]
    fn mean_of_drawn(&self, values: &[f64], parts: &mut dyn Iterator<Item = &[Outcome]>) -> f64 {
        accelerated!(f64, (), {
            // The sum is taken about the first Q, so that equal ones give exactly that.
            let (mut first, mut sum) = (None, 0.0);
            for outcomes in parts {
                let chance = outcomes.iter().map(|outcome| outcome.probability).sum();
                let q = self.gamble(&Drawn { targets: Targets { outcomes, values, gamma: self.gamma }, chance });
                sum += chance * (q - *first.get_or_insert(q));
            }
            first.unwrap_or(0.0) + sum
        })
    }
}

/// The same backup with the criterion chosen at run time, for code that is not worth compiling for each criterion.
impl Objective {
    /// The Q of the action that has these `outcomes`.
    pub fn q(&self, values: &[f64], outcomes: &[Outcome]) -> f64 {
        self.backup(&Targets { outcomes, values, gamma: self.gamma })
    }

    /// The first best action of a state, and its backup, from the Q of each of its actions.
    pub fn greedy(&self, q_by_action: impl Iterator<Item = f64>) -> (u32, StateBackup) {
        let (mut best_action, mut best, mut worst) = (0, f64::NEG_INFINITY, f64::INFINITY);
        for (action, q) in (0..).zip(q_by_action) {
            (best_action, best) = if q > best { (action, q) } else { (best_action, best) };
            worst = worst.at_most(q);
        }
        let value = if self.weighs_worst_action() { mixed_with_worst(best, worst, self.parameter) } else { best };
        (best_action, StateBackup { q: best, value })
    }

    /// Whether the backup of a state reads all of its actions, and not only the chosen one.
    pub(super) fn reads_all_actions(&self) -> bool {
        self.criterion.traits().weighs_worst_action
    }

    /// Whether the worst action of a state has a positive weight in the state's value.
    pub fn weighs_worst_action(&self) -> bool {
        self.reads_all_actions() && self.parameter > 0.0
    }
}
