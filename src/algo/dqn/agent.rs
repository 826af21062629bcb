//! One run's training loop.

use super::{DqnModel, DqnRun, MOST_FITTED};
use crate::criterion::{Risk, Update, WithUpdate};
use crate::engine::learner::{Buffer, END, ROW, Row, Transition, UNDECIDED, Updated, best};
use crate::engine::{CurvePoint, Job, Kind, Run, RunState, Solution};
use crate::nn::{IsaOf, Network, Vectors};
use crate::num::random;
use crate::progress::Progress;

/// What stopped a run early.
type Step<T = ()> = Result<T, RunState>;
type Rule = fn(f32, f32, &Risk<f32>, &Kind) -> Updated<f32>;

pub(super) struct Agent<'a, V: Vectors> {
    job: &'a Job,
    model: &'a DqnModel,
    config: &'a Run,
    run: DqnRun<f32>,
    rule: Rule,
    network: Network<'a, V>,
    buffer: Buffer,
    /// With table targets, the Q that choose the actions and that the network is fitted to.
    table: Vec<f32>,
    /// The network's outputs as of the last renewal. Nothing else of the frozen copy is ever needed.
    frozen: Vec<f32>,
    /// The states to fit, and each state's place among them or `ABSENT`.
    fitted: Vec<u32>,
    places: Vec<u32>,
    /// A permutation of the states that have actions, whose front is the sample of a large table.
    shuffled: Vec<u32>,
    /// How often each slot has been updated, if the step decays.
    counts: Vec<f32>,
    curve: Vec<CurvePoint>,
}

const ABSENT: u32 = u32::MAX;

struct Compile;

impl WithUpdate for Compile {
    type Output = Rule;
    fn with<C: Update>(self) -> Rule {
        |q, target, risk, kind| accelerated!(f32, (), { Updated::by::<C>(q, target, risk, kind) })
    }
}

impl<'a, V: Vectors> Agent<'a, V> {
    pub fn new(isa: IsaOf<V>, job: &'a Job, model: &'a DqnModel, config: &'a Run) -> Self {
        let (run, weights) = model.start(job, config);
        Self {
            job,
            model,
            config,
            run,
            rule: job.kind.criterion.with_update(Compile).expect("dqn takes only updates"),
            network: Network::new(isa, &model.shape, weights, run.rate),
            buffer: Buffer::default(),
            table: Vec::new(),
            frozen: model.learner.blank.clone(),
            fitted: Vec::new(),
            places: vec![ABSENT; model.learner.rows.len()],
            shuffled: model.states.clone(),
            counts: vec![0.0; if job.kind.decays { model.learner.blank.len() } else { 0 }],
            curve: Vec::new(),
        }
    }

    /// Returns `None` if it was interrupted.
    pub fn train(mut self, progress: &Progress) -> Option<Solution> {
        let run_state = self.episodes(progress).unwrap_or_else(|stopped| stopped);
        self.run.learner.run_state = run_state as u32;
        let solution = || {
            let solution =
                self.run.learner.solution(self.job, self.config, &self.model.learner, self.curve, &self.frozen);
            self.model.with_weights(self.job, solution, &self.network.weights)
        };
        (run_state != RunState::Running).then(solution)
    }

    fn episodes(&mut self, progress: &Progress) -> Step<RunState> {
        self.freeze()?;
        self.table = self.frozen.clone();
        let (job, model) = (self.job, &self.model.learner);
        loop {
            while self.run.learner.state != END {
                if progress.is_stopped() {
                    return Ok(RunState::Running);
                }
                if self.act() {
                    self.learn()?;
                }
            }
            let is_last = self.run.learner.episodes_left == 1;
            if (self.run.sync == 0 || is_last) && self.run.frozen_at != self.run.learner.updates {
                self.freeze()?;
            }
            if self.job.outputs.curves {
                let starts: Vec<_> =
                    job.mdp.start_states().map(|state| best(self.network_row(model.rows[state])).0.into()).collect();
                let run = &self.run.learner;
                let episode = Some((run.episode_return.into(), run.episode_steps.into()));
                self.curve.push(CurvePoint::new(
                    job,
                    self.config,
                    starts.into_iter(),
                    run.episode_utility.into(),
                    episode,
                ));
            }
            if let Some(run_state) = self.run.learner.end_episode(model, std::mem::take(&mut self.run.episode_updates))
            {
                return Ok(run_state);
            }
        }
    }

    /// The network's Q for the state of `row`.
    fn network_row(&mut self, row: u32) -> &[f32] {
        let model = self.model;
        if self.run.frozen_at == self.run.learner.updates {
            return model.learner.row(&self.frozen, row);
        }
        let outputs =
            self.network.forward(&[model.state_of[row as usize / ROW]]).next().expect("one state has one row");
        &outputs[..model.learner.count(row) as usize]
    }

    /// Renews the frozen values.
    fn freeze(&mut self) -> Step {
        let model = self.model;
        for states in model.states.chunks(MOST_FITTED) {
            for (&state, outputs) in states.iter().zip(self.network.forward(states)) {
                let row = model.learner.rows[state as usize] as usize;
                let outputs = &outputs[..model.learner.count(row as u32) as usize];
                if !outputs.iter().all(|q| q.is_finite()) {
                    return Err(RunState::Overflowed);
                }
                self.frozen[row..][..outputs.len()].copy_from_slice(outputs);
            }
        }
        self.run.frozen_at = self.run.learner.updates;
        Ok(())
    }

    /// Takes a step in the environment, and returns whether a batch is due.
    fn act(&mut self) -> bool {
        let (model, state) = (&self.model.learner, self.run.learner.state);
        let word = random::next_word(&mut self.run.learner.stream);
        let row = model.row(&self.table, state);
        let action = match row.explore(word, self.run.learner.explore_below) {
            UNDECIDED if self.run.direct == 1 => Row::take(self.network_row(state), UNDECIDED, &word).0,
            explored => row.take(explored, &word).0,
        };
        let (taken, is_due) = self.run.learner.step(model, action);
        self.buffer.push(taken, self.job.kind.buffer as usize);
        is_due
    }

    /// Replays a batch, and takes one optimiser step.
    fn learn(&mut self) -> Step {
        let (model, run) = (self.model, &mut self.run.learner);
        let drawn = self.buffer.draw(run.batch, &mut run.stream);
        let batch: Vec<_> = drawn.iter().map(|&taken| model.learner.transitions[taken as usize]).collect();
        if self.run.direct == 1 {
            self.fit_directly(&batch)?;
        } else {
            self.fit_table(&batch)?;
        }
        self.run.learner.updates += 1;
        if !self.network.step() {
            return Err(RunState::Overflowed);
        }
        if self.run.learner.updates.is_multiple_of(self.run.sync.into()) { self.freeze() } else { Ok(()) }
    }

    /// The criterion's update of `q` toward what `transition` is worth by the frozen values.
    fn updated(&mut self, q: f32, transition: &Transition<f32>) -> Step<f32> {
        let run = &mut self.run.learner;
        let beta = self.job.kind.criterion.traits().weighs_worst_action.then_some(run.risk.parameter);
        let target = self.model.learner.row(&self.frozen, transition.next).value(beta) * run.gamma + transition.reward;
        if self.job.kind.decays {
            accelerated!(f32, (), { run.decay_step(&mut self.counts, transition.slot) });
        }
        let updated = (self.rule)(q, target, &run.risk, &self.job.kind);
        self.run.episode_updates += 1;
        run.record_update(&updated, true);
        if run.is_running() { Ok(updated.q) } else { Err(RunState::from_code(run.run_state)) }
    }

    /// Sets the network's errors for the mean squared distance from the table, after the batch has updated that.
    fn fit_table(&mut self, batch: &[Transition<f32>]) -> Step {
        for transition in batch {
            self.table[transition.slot as usize] = self.updated(self.table[transition.slot as usize], transition)?;
        }
        let (model, count) = (self.model, self.shuffled.len());
        for place in (0..MOST_FITTED).filter(|_| count > MOST_FITTED) {
            let pick = random::below(random::next_word(&mut self.run.learner.stream), (count - place) as u32);
            self.shuffled.swap(place, place + pick as usize);
        }
        let states = &self.shuffled[..count.min(MOST_FITTED)];
        let row = |state: u32| model.learner.row(&self.table, model.learner.rows[state as usize]);
        let scale = 2.0 / states.iter().map(|&state| row(state).len()).sum::<usize>() as f32;
        for (&state, outputs) in states.iter().zip(self.network.forward(states)) {
            let (fitted, unused) = outputs.split_at_mut(row(state).len());
            fitted.iter_mut().zip(row(state)).for_each(|(q, target)| *q = (*q - target) * scale);
            unused.fill(0.0);
        }
        Ok(())
    }

    /// The same for the distance of each replayed Q from its own update. A state that recurs is passed through once.
    fn fit_directly(&mut self, batch: &[Transition<f32>]) -> Step {
        let model = self.model;
        let state = |transition: &Transition<f32>| model.state_of[transition.slot as usize / ROW] as usize;
        self.fitted.drain(..).for_each(|state| self.places[state as usize] = ABSENT);
        for state in batch.iter().map(state) {
            if self.places[state] == ABSENT {
                self.places[state] = self.fitted.len() as u32;
                self.fitted.push(state as u32);
            }
        }
        let width = model.shape.last().width();
        let outputs: Vec<f32> = self.network.forward(&self.fitted).flatten().map(std::mem::take).collect();
        let mut errors = vec![0.0; outputs.len()];
        for transition in batch {
            let entry = self.places[state(transition)] as usize * width
                + (transition.slot - model.learner.rows[state(transition)]) as usize;
            errors[entry] += (outputs[entry] - self.updated(outputs[entry], transition)?) * (2.0 / batch.len() as f32);
        }
        self.network
            .forward(&self.fitted)
            .zip(errors.chunks(width))
            .for_each(|(row, errors)| row.copy_from_slice(errors));
        Ok(())
    }
}
