//! Sweeps, their folders, and the command.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use risksweep::{Spec, Stored};

use crate::model::Model;
use crate::work::{detached, watched};

/// Settings as the flags would take them, the files and models that they name and that are in memory, and a sweep file.
#[derive(FromPyObject)]
pub struct Request {
    settings: HashMap<String, String>,
    files: HashMap<String, pyo3::pybacked::PyBackedBytes>,
    models: HashMap<String, Model>,
    file: Option<PathBuf>,
}

impl Request {
    pub fn spec(self) -> risksweep::Result<Spec> {
        let mut spec = self.file.map_or(Ok(Spec::default()), |file| Spec::from_file(&file))?;
        self.files.iter().for_each(|(name, bytes)| spec.provide(name, bytes.to_vec()));
        self.models.into_values().for_each(|model| spec.provide_model(model.0));
        spec.with_all(Spec::settings().filter_map(|setting| Some((setting.name, &**self.settings.get(setting.name)?))))
    }
}

/// Each setting's name and help.
#[pyfunction]
pub fn settings() -> Vec<(&'static str, String)> {
    Spec::settings().map(|setting| (setting.name, setting.help)).collect()
}

#[pyclass(frozen)]
pub struct Sweep {
    sweep: risksweep::Sweep,
    #[pyo3(get)]
    runs: u64,
    #[pyo3(get)]
    inputs: Vec<String>,
    #[pyo3(get)]
    doubts: Vec<String>,
    #[pyo3(get)]
    outlines: Vec<String>,
    #[pyo3(get)]
    out: Option<PathBuf>,
}

#[pymethods]
impl Sweep {
    /// The results go to `spare` if the request names no folder.
    #[new]
    fn new(py: Python, request: Request, spare: Option<PathBuf>) -> PyResult<Self> {
        let check = || {
            let mut spec = request.spec()?;
            spec.options.out = spec.options.out.or(spare);
            let (out, sweep) = (spec.options.out.clone(), risksweep::Sweep::new(spec)?);
            let (inputs, doubts) = (sweep.inputs().map(String::from).collect(), sweep.doubts().collect());
            Ok(Self { runs: sweep.runs(), inputs, doubts, outlines: sweep.outlines().collect(), out, sweep })
        };
        detached(py, check)
    }

    /// Whether `folder` holds all of it, made on any backend. One that holds anything else is refused.
    fn is_in(&self, py: Python, folder: PathBuf) -> PyResult<bool> {
        detached(py, || self.sweep.is_in(&folder))
    }

    /// Returns its cautions.
    fn run(&self, py: Python, watch: Option<Bound<PyAny>>) -> PyResult<Vec<String>> {
        let summary = watched(py, watch.as_ref(), |progress| self.sweep.run(progress))?;
        Ok(summary.iter().flat_map(|summary| summary.cautions()).collect())
    }
}

/// Refuses a folder that does not hold complete results.
#[pyfunction]
pub fn check(py: Python, folder: PathBuf) -> PyResult<()> {
    detached(py, || Stored::open(folder).map(drop))
}

#[pyfunction]
pub fn merge(py: Python, shards: Vec<PathBuf>, out: PathBuf) -> PyResult<()> {
    watched(py, None, |progress| risksweep::merge(&shards, &out, progress).map(drop))
}

#[pyfunction]
pub fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| risksweep::cli::main(arguments))
}
