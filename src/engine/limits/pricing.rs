//! The plain problems that a run with limits is made of: the best policy at given prices, and the totals of a policy.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::engine::{Greedy, Job, Outputs, Processor, Solution, Status};
use crate::error::Result;
use crate::model::{Mdp, MdpBuilder, Outcome};
use crate::parallel::locked;
use crate::policy::{Policy, PolicyBuilder};
use crate::progress::Progress;

/// The value at the start, and that of each state.
type Values = (f64, Vec<f64>);

/// The most bytes of policies that are remembered for other runs.
const REMEMBERED_BYTES: usize = 64 << 20;

/// A stationary policy that takes one action in each state.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub actions: Vec<u32>,
    /// The expected discounted total of the reward, and then of each cost.
    pub totals: Vec<f64>,
}

/// The best value at some prices, and its policy if all the totals of that are finite.
pub(super) type Priced = Option<(f64, Option<Arc<Candidate>>)>;

/// A model with its costs, which all runs with one discount and one horizon share.
pub(super) struct Pricing<'a> {
    job: &'a Job,
    /// With a horizon, it has a state for each state and step of the job's model.
    pub mdp: Mdp,
    pub gamma: f64,
    /// With a horizon: that, and each of those states as a step and a state of the job's model.
    horizon: u32,
    origins: Vec<(u32, u32)>,
    /// The reward and then each cost, by outcome.
    pub amounts: Vec<Vec<f64>>,
    processor: &'a dyn Processor,
    progress: &'a Progress,
    remembered: Mutex<FxHashMap<Vec<u64>, Priced>>,
}

/// The model that has a state for each step and state that `mdp` can reach within `horizon`. Also returns those, and the
/// index in `mdp` of each outcome.
fn unrolled(mdp: &Mdp, horizon: u32) -> (Mdp, Vec<(u32, u32)>, Vec<usize>) {
    // By state, the last step at which it was met and what it is called there.
    let (mut origins, mut latest) = (Vec::new(), vec![(u32::MAX, 0); mdp.states()]);
    let mut lead = |origins: &mut Vec<_>, step: u32, outcome: &Outcome| {
        let next = outcome.next.filter(|_| step < horizon).map(|next| {
            if latest[next as usize].0 != step {
                latest[next as usize] = (step, origins.len() as u32);
                origins.push((step, next));
            }
            latest[next as usize].1
        });
        Outcome { next, ..*outcome }
    };
    let starts = mdp.starts.iter().map(|start| lead(&mut origins, 0, start)).collect();
    let (mut builder, mut sources) = (MdpBuilder::new(0), Vec::new());
    while let Some(&(step, state)) = origins.get(builder.draft().states()) {
        for pair in mdp.pairs(state as usize) {
            builder.action(mdp.outcomes(pair).iter().map(|outcome| lead(&mut origins, step + 1, outcome)));
        }
        sources.extend(mdp.outcome_indices(mdp.pairs(state as usize)));
        builder.end_state();
    }
    let mut model = builder.unchanged();
    model.starts = starts;
    (model, origins, sources)
}

impl<'a> Pricing<'a> {
    pub fn new(job: &'a Job, gamma: f64, horizon: u32, processor: &'a dyn Processor, progress: &'a Progress) -> Self {
        let costs: Vec<_> = job.inputs.costs.iter().map(|name| job.mdp.cost(name).expect("it was checked")).collect();
        let mdp = job.mdp.charging(&costs.iter().map(|amounts| &**amounts).collect::<Vec<_>>());
        let rewards =
            (0..mdp.states()).flat_map(|state| mdp.all_outcomes(state)).map(|outcome| outcome.reward).collect();
        let mut amounts: Vec<Vec<f64>> = [rewards].into_iter().chain(costs.into_iter().map(Into::into)).collect();
        let (mdp, origins) = if horizon > 0 {
            let (mdp, origins, sources) = unrolled(&mdp, horizon);
            amounts.iter_mut().for_each(|own| *own = sources.iter().map(|&source| own[source]).collect());
            (mdp, origins)
        } else {
            (mdp.into_owned(), Vec::new())
        };
        Self { job, mdp, gamma, horizon, origins, amounts, processor, progress, remembered: Mutex::default() }
    }

    /// The best policy for the mean on each of `models`, where that is finite.
    fn solve(&self, models: Vec<Mdp>, values: bool) -> Result<Vec<Option<Greedy>>> {
        let outputs = Outputs { values, ..Outputs::default() };
        let jobs: Vec<_> = models.into_iter().map(|mdp| self.job.neutral(mdp.into(), self.gamma, outputs)).collect();
        let solved = self.processor.solve(&jobs.iter().collect::<Vec<_>>(), self.progress)?;
        Ok(solved
            .into_iter()
            .flatten()
            .map(|Solution { status, greedy, .. }| greedy.filter(|_| status == Status::Ok))
            .collect())
    }

    /// The start value and the value of each state, in each of some [`following`](Mdp::following) models.
    pub fn values(&self, models: Vec<Mdp>) -> Result<Option<Vec<Values>>> {
        let by_state = |greedy: Greedy| {
            let mut values = vec![0.0; self.mdp.states()];
            self.mdp.acting_states().zip(greedy.values).for_each(|(state, value)| values[state] = value);
            (greedy.v_start, values)
        };
        Ok(self.solve(models, true)?.into_iter().map(|greedy| greedy.map(by_state)).collect())
    }

    /// The policy that takes `actions`, unless one of its totals is not finite.
    pub fn candidate(&self, actions: Vec<u32>) -> Result<Option<Candidate>> {
        let models =
            self.amounts.iter().map(|amounts| self.mdp.following(&actions, &|_, index| amounts[index])).collect();
        let totals: Option<_> = self.solve(models, false)?.into_iter().map(|greedy| Some(greedy?.v_start)).collect();
        Ok(totals.map(|totals| Candidate { actions, totals }))
    }

    /// Maximises the sum of the reward and the costs, each times its one of the `weights`.
    pub fn best(&self, weights: &[f64]) -> Result<Priced> {
        let key: Vec<_> = weights.iter().map(|weight| weight.to_bits()).collect();
        if let Some(priced) = locked(&self.remembered).get(&key) {
            return Ok(priced.clone());
        }
        let pays = |index: usize| weights.iter().zip(&self.amounts).map(|(weight, own)| weight * own[index]).sum();
        let model = self.mdp.with_outcomes(&|index, outcome| Outcome { reward: pays(index), ..outcome });
        let priced = match self.solve(vec![model], false)?.remove(0) {
            Some(greedy) => Some((greedy.v_start, self.candidate(greedy.policy.actions)?.map(Arc::new))),
            None => None,
        };
        let mut remembered = locked(&self.remembered);
        if remembered.len() * size_of::<u32>() * self.mdp.states() < REMEMBERED_BYTES {
            remembered.insert(key, priced.clone());
        }
        Ok(priced)
    }

    /// The policy on the job's own model that takes `actions`, but for the states that have `draws`.
    pub fn policy(&self, actions: &[u32], draws: &FxHashMap<usize, Vec<(u32, f64)>>) -> Policy {
        let mut builder = PolicyBuilder::new(self.job.mdp.states());
        // A state that cannot be reached at some step keeps its last choice there, and has its first action before that.
        self.job.mdp.acting_states().for_each(|state| builder.set(0, state, &[(0, 1.0)]));
        for own in self.mdp.acting_states() {
            let (step, state) = self.origins.get(own).copied().unwrap_or((0, own as u32));
            builder.set(step, state as usize, draws.get(&own).map_or(&[(actions[own], 1.0)], Vec::as_slice));
        }
        builder.finish(self.horizon, None)
    }
}
