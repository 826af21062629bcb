//! A policy at work in a user's own loop.

use std::path::PathBuf;

use pyo3::prelude::*;
use risksweep::Stored;

use crate::work::{exception, watched};

/// An action, as a table of policies has it.
#[derive(IntoPyObject)]
enum Action {
    Number(i64),
    Name(String),
}

/// Follows a policy through episodes. It counts the steps, and keeps the return so far.
#[pyclass(module = "risksweep")]
#[derive(Clone)]
pub struct Agent(risksweep::Agent);

#[pymethods]
impl Agent {
    #[new]
    fn new(py: Python, folder: PathBuf, run: u64, seed: u64) -> PyResult<Self> {
        watched(py, None, |progress| risksweep::Agent::of_run(&Stored::open(folder)?, run, progress))
            .map(|agent| Self(agent.with_seed(seed)))
    }

    /// Begins a new episode.
    fn reset(&mut self) {
        self.0.reset();
    }

    /// The action to take in `state`. Both go by the model's own names or numbers.
    fn act(&mut self, state: Bound<PyAny>) -> PyResult<Action> {
        let action = self.0.act(&state.str()?.to_cow()?).map_err(exception)?;
        let number = action.parse::<i64>().ok().filter(|number| number.to_string() == action);
        Ok(number.map_or(Action::Name(action), Action::Number))
    }

    /// Takes in the reward of the last action, and moves on to the next step.
    fn observe(&mut self, reward: f64) -> PyResult<()> {
        self.0.observe(reward).map_err(exception)
    }

    fn __copy__(&self) -> Self {
        self.clone()
    }

    fn __deepcopy__(&self, _memo: Bound<PyAny>) -> Self {
        self.clone()
    }
}
