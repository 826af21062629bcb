//! Frontiers, returns, calibration and reports.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use risksweep::{Frontier, Report, Requirement, Stored};

use crate::sweep::Request;
use crate::work::{detached, exception, watched};

/// Writes the frontier, and returns its doubts, its spacing and the policy that is picked: its number, whether it meets the
/// requirement, and that in words.
#[pyfunction]
pub fn frontier(
    py: Python,
    request: Request,
    interval: (f64, f64),
    require: Option<String>,
) -> PyResult<(Vec<String>, f64, Option<Pick>)> {
    watched(py, None, |progress| {
        let requirement = require.map(|text| text.parse::<Requirement>()).transpose()?;
        let frontier = Frontier::find(request.spec()?, interval, progress)?;
        let pick = requirement.map(|requirement| frontier.pick(&requirement));
        Ok((frontier.doubts.clone(), frontier.spacing, pick.map(|pick| (pick.index, pick.is_met, pick.to_string()))))
    })
}

#[pyfunction]
pub fn report(py: Python, folder: PathBuf, out: PathBuf) -> PyResult<PathBuf> {
    detached(py, || Report::of_folder(&folder)?.write(&out))
}

#[pyfunction]
pub fn figures(py: Python, folder: PathBuf) -> PyResult<String> {
    detached(py, || Ok(Report::of_folder(&folder)?.html()))
}

type Pick = (usize, bool, String);
/// The version that made the bytes, and the bytes.
type Pickled = (&'static str, Vec<u8>);

#[pyfunction]
pub fn calibrate(gamble: Vec<(f64, f64)>, worth: f64) -> PyResult<f64> {
    risksweep::calibrate(gamble, worth).map_err(exception)
}

#[derive(FromPyObject, IntoPyObject)]
enum Numbers {
    Several(Vec<f64>),
    One(f64),
}

/// The distribution of a policy's discounted return from the start.
#[pyclass(frozen, module = "risksweep")]
pub struct Returns(risksweep::Returns);

#[pymethods]
impl Returns {
    #[new]
    fn new(py: Python, folder: PathBuf, run: u64) -> PyResult<Self> {
        watched(py, None, |progress| risksweep::Returns::of_run(&Stored::open(folder)?, run, progress).map(Self))
    }

    #[staticmethod]
    fn _unpack(version: &str, bytes: &[u8]) -> PyResult<Self> {
        let unpacked = (version == env!("CARGO_PKG_VERSION")).then(|| risksweep::Returns::unpack(bytes)).flatten();
        let foreign =
            || PyValueError::new_err(format!("these returns were pickled by risksweep {version}; use that one"));
        unpacked.map(Self).ok_or_else(foreign)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Pickled)> {
        Ok((py.get_type::<Self>().getattr("_unpack")?, (env!("CARGO_PKG_VERSION"), self.0.pack())))
    }

    /// The mean, exact.
    #[getter]
    fn mean(&self) -> f64 {
        self.0.mean
    }

    /// The standard deviation, exact.
    #[getter]
    fn sd(&self) -> f64 {
        self.0.sd
    }

    /// The root mean square distance between the true return and that of `atoms`.
    #[getter]
    fn error(&self) -> f64 {
        self.0.error
    }

    /// Each amount with its probability, in rising order.
    #[getter]
    fn atoms(&self) -> Vec<(f64, f64)> {
        self.0.atoms.clone()
    }

    /// The least amount that the return stays at or below with at least this chance, or a list for several chances.
    fn quantile(&self, chance: Numbers) -> PyResult<Numbers> {
        match chance {
            Numbers::Several(chances) => {
                chances.iter().map(|&own| self.0.quantile(own)).collect::<Result<_, _>>().map(Numbers::Several)
            }
            Numbers::One(chance) => self.0.quantile(chance).map(Numbers::One),
        }
        .map_err(exception)
    }

    /// The mean of the worst `level` of the returns.
    #[pyo3(signature = (level = risksweep::Returns::USUAL_LEVEL))]
    fn cvar(&self, level: f64) -> PyResult<f64> {
        self.0.cvar(level).map_err(exception)
    }

    /// The entropic value at risk.
    #[pyo3(signature = (level = risksweep::Returns::USUAL_LEVEL))]
    fn evar(&self, py: Python, level: f64) -> PyResult<f64> {
        watched(py, None, |progress| self.0.evar(level, progress))
    }

    /// The chance that the return is less than `amount`.
    fn chance_below(&self, amount: f64) -> f64 {
        self.0.chance_below(amount)
    }

    fn __repr__(&self) -> String {
        format!("Returns(mean={:?}, sd={:?})", self.0.mean, self.0.sd)
    }
}
