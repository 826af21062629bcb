//! Models in memory.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1 as Array};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};
use risksweep::{Rewards, SparseRows};

use crate::work::detached;

/// The arrays of `_arrays.Rows`, which are read where they lie.
#[derive(FromPyObject)]
pub struct Rows<'py> {
    states: Array<'py, u32>,
    actions: Array<'py, u32>,
    offsets: Array<'py, u32>,
    next: Array<'py, u32>,
    probabilities: Array<'py, f64>,
    rewards: Array<'py, f64>,
    pays_by_entry: bool,
    ends: Array<'py, bool>,
}

impl Rows<'_> {
    fn slices(&self) -> PyResult<SparseRows<'_>> {
        let rewards = self.rewards.as_slice()?;
        Ok(SparseRows {
            states: self.states.as_slice()?,
            actions: self.actions.as_slice()?,
            offsets: self.offsets.as_slice()?,
            next: self.next.as_slice()?,
            probabilities: self.probabilities.as_slice()?,
            rewards: if self.pays_by_entry { Rewards::ByEntry(rewards) } else { Rewards::ByRow(rewards) },
            ends: self.ends.as_slice()?,
        })
    }
}

#[pyclass(frozen, from_py_object, module = "risksweep._native")]
#[derive(Clone)]
pub struct Model(pub Arc<risksweep::Model>);

#[pymethods]
impl Model {
    /// From the text of an MDP file, or from what a model was pickled as.
    #[new]
    fn new(py: Python, name: &str, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || risksweep::Model::from_bytes(name, bytes.to_vec().into())).map(|model| Self(model.into()))
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, || risksweep::Model::read(path)).map(|model| Self(model.into()))
    }

    #[staticmethod]
    fn from_sparse(
        title: &str,
        matrices: Vec<Rows>,
        is_terminal: Array<bool>,
        start: Option<Array<f64>>,
        states: Option<Vec<String>>,
        actions: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let slices = matrices.iter().map(Rows::slices).collect::<PyResult<Vec<_>>>()?;
        let (terminal, start) = (is_terminal.as_slice()?, start.as_ref().map(Array::as_slice).transpose()?);
        detached(is_terminal.py(), || {
            let mut model = risksweep::Model::from_sparse(&slices, terminal)?;
            if let Some(names) = states {
                model = model.with_state_names(&names)?;
            }
            if let Some(names) = actions {
                model = model.with_action_names(&names)?;
            }
            if let Some(probabilities) = start {
                model = model.with_start(probabilities)?;
            }
            Ok(Self(model.with_title(title)?.into()))
        })
    }

    /// The state, the action and the next state of each outcome, one outcome after the other.
    fn transitions<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
        PyArray1::from_iter(py, self.0.transitions().flat_map(|own| [own.state, own.action, own.next.unwrap_or(0)]))
    }

    /// A copy with one more cost, which has an amount for each of its `transitions`.
    fn with_cost(&self, name: &str, amounts: Array<f64>) -> PyResult<Self> {
        let mut each = amounts.as_slice()?.iter().copied();
        let with_cost = || risksweep::Model::clone(&self.0).with_cost(name, |_| each.next().unwrap_or(f64::NAN));
        detached(amounts.py(), with_cost).map(|model| Self(model.into()))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (&str, Bound<'py, PyBytes>)) {
        (py.get_type::<Self>(), (self.name(), PyBytes::new(py, &self.0.to_bytes())))
    }
}
