//! To and from NumPy.

use std::path::PathBuf;

use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use risksweep::{Cells, Column, Criterion, Frame, Stored, Table};

use crate::work::{detached, exception};

type Reals<'py> = PyReadonlyArray1<'py, f64>;

pub fn named<T: std::str::FromStr>(what: &str, name: &str) -> PyResult<T> {
    name.parse().map_err(|_| PyValueError::new_err(format!("there is no {what} '{name}'")))
}

/// A column's name, its values, and a mask of its empty cells if it needs one. A column of text has the index of each
/// row's text in place of the values, and the list of texts in place of the mask.
pub type Packed<'py> = (String, Bound<'py, PyAny>, Option<Bound<'py, PyAny>>);

fn masked<T: Element + Copy + Default>(py: Python, name: String, cells: Cells<T>) -> Packed {
    let (values, mask) = cells.into_masked();
    (name, values.into_pyarray(py).into_any(), mask.map(|mask| mask.into_pyarray(py).into_any()))
}

/// Hands the columns of `frame` to NumPy without copying them.
pub fn pack(py: Python, frame: Frame) -> PyResult<Vec<Packed>> {
    let pack = |(name, column)| {
        Ok(match column {
            Column::Real(cells) => (name, cells.into_pyarray(py).into_any(), None),
            Column::Integer(cells) => masked(py, name, cells),
            Column::Unsigned(cells) => masked(py, name, cells),
            Column::Flag(cells) => masked(py, name, cells),
            Column::Text(texts, codes) => (name, codes.into_pyarray(py).into_any(), Some(texts.into_pyobject(py)?)),
        })
    };
    frame.columns.into_iter().map(pack).collect()
}

#[pyfunction]
pub fn read_table<'py>(py: Python<'py>, folder: PathBuf, table: &str) -> PyResult<Vec<Packed<'py>>> {
    let table: Table = named("table", table)?;
    pack(py, detached(py, || Stored::open_table(folder, table))?)
}

/// A gamble in each row.
#[pyfunction]
pub fn backup<'py>(
    criterion: &str,
    parameters: Reals<'py>,
    outcomes: PyReadonlyArray2<f64>,
    probabilities: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (criterion, py): (Criterion, _) = (named("criterion", criterion)?, parameters.py());
    let (parameters, outcomes, probabilities) = (parameters.as_array(), outcomes.as_array(), probabilities.as_array());
    let gambles = parameters.iter().zip(outcomes.outer_iter().zip(probabilities.outer_iter()));
    let worths =
        gambles.map(|(&own, (x, p))| risksweep::backup(criterion, own, x.iter().copied().zip(p.iter().copied())));
    Ok(py.detach(|| worths.collect::<Result<Vec<_>, _>>()).map_err(exception)?.into_pyarray(py))
}

#[pyfunction]
pub fn update<'py>(
    criterion: &str,
    parameters: Reals<'py>,
    alphas: Reals,
    q: Reals,
    targets: Reals,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (criterion, py): (Criterion, _) = (named("criterion", criterion)?, parameters.py());
    let (parameters, alphas, q, targets) = (parameters.as_array(), alphas.as_array(), q.as_array(), targets.as_array());
    let steps = (0..q.len()).map(|i| risksweep::update(criterion, parameters[i], alphas[i], q[i], targets[i]));
    Ok(py.detach(|| steps.collect::<Result<Vec<_>, _>>()).map_err(exception)?.into_pyarray(py))
}
