//! Sweeps, their folders, and the command.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use risksweep::{Spec, Stored};

use crate::arrays::{Packed, named, pack};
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
            let (doubts, outlines) = (sweep.doubts().collect(), sweep.outlines().collect());
            Ok(Self { runs: sweep.runs(), doubts, outlines, out, sweep })
        };
        detached(py, check)
    }

    /// The names of the files that it reads.
    #[getter]
    fn inputs(&self, py: Python) -> PyResult<Vec<String>> {
        detached(py, || Ok(self.sweep.inputs().collect()))
    }

    #[getter]
    fn fits_in_memory(&self) -> bool {
        self.sweep.fits_in_memory()
    }

    /// Whether `folder` holds all of it, made on any backend. A folder that holds anything else is refused.
    fn is_in(&self, py: Python, folder: PathBuf) -> PyResult<bool> {
        detached(py, || self.sweep.is_in(&folder))
    }

    /// Runs the sweep into `folder`, or else into its own, and returns its cautions.
    #[pyo3(signature = (watch, folder = None))]
    fn run(&self, py: Python, watch: Option<Bound<PyAny>>, folder: Option<PathBuf>) -> PyResult<Vec<String>> {
        let summary = watched(py, watch.as_ref(), |progress| match &folder {
            Some(folder) => self.sweep.run_into(folder, progress),
            None => self.sweep.run(progress),
        })?;
        Ok(summary.iter().flat_map(|summary| summary.cautions()).collect())
    }

    /// Runs the sweep and keeps its tables in memory.
    fn tables(&self, py: Python, watch: Option<Bound<PyAny>>) -> PyResult<Tables> {
        let tables = watched(py, watch.as_ref(), |progress| self.sweep.tables(progress))?;
        Ok(Tables { runs: self.runs, cautions: tables.summary().cautions().collect(), tables })
    }
}

/// The tables of a finished sweep, in memory.
#[pyclass(frozen)]
pub struct Tables {
    tables: risksweep::Tables,
    #[pyo3(get)]
    runs: u64,
    #[pyo3(get)]
    cautions: Vec<String>,
}

#[pymethods]
impl Tables {
    /// A copy of the columns of `table`, as `read_table` gives them.
    fn read<'py>(&self, py: Python<'py>, table: &str) -> PyResult<Vec<Packed<'py>>> {
        let table = named("table", table)?;
        pack(py, detached(py, || self.tables.table(table))?)
    }

    fn write(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        detached(py, || self.tables.write(folder))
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

#[pyfunction]
pub fn wait_for_gpus(py: Python) {
    py.detach(risksweep::wait_for_gpus);
}
