//! `synthesize`, from capsules or paths to circuits.

use ketflow::{Synthesized, Synthesizer};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::circuit::Circuit;
use crate::errors::detached;
use crate::input::Input;
use crate::options::Options;
use crate::progress::Progress;

#[pyclass(frozen, get_all, module = "ketflow._native")]
pub struct RowCircuit {
    circuit: Py<Circuit>,
    fidelity: f64,
    row: usize,
}

#[pyfunction]
pub fn synthesize<'py>(
    data: &Bound<'py, PyAny>,
    options: &Options,
    fidelity: f64,
    reading: &Bound<'py, PyDict>,
    progress: Option<&Bound<'py, PyAny>>,
) -> PyResult<Vec<RowCircuit>> {
    let py = data.py();
    let input = Input::for_encoding(data, reading, options)?;
    let keywords = options.beside(None);
    let progress = Progress::new("synthesize", progress)?;
    let outcome = detached(py, || {
        input.with_data(|data| {
            let synthesizer = Synthesizer::new(data, options.encoding(), fidelity, &keywords)?;
            let total = synthesizer.rows() as u128;
            let report = |rows| progress.advance(rows, total);
            synthesizer.with_progress(&report).run()
        })
    });
    let wrap = |Synthesized { circuit, fidelity, row }| {
        Ok(RowCircuit { circuit: Py::new(py, Circuit(circuit.into()))?, fidelity, row })
    };
    progress.finish(py, outcome)?.into_iter().map(wrap).collect()
}
