//! Read-out and its gradients.

use ketflow::{Lender, Readout};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::dlpack::Imported;
use crate::errors::detached;
use crate::input::Input;
use crate::keywords::parse;
use crate::options::Options;

/// What is read out of each state.
#[pyclass(frozen, module = "ketflow._native")]
pub struct Measurement(Kind);

enum Kind {
    Fixed(ketflow::Measurement),
    /// The mean of Z on each qubit.
    EachZ,
    /// Of these qubits or of all, in an order that follows the states'.
    Probabilities(Option<Vec<usize>>),
}

#[pymethods]
impl Measurement {
    #[staticmethod]
    fn state() -> Self {
        Self(Kind::Fixed(ketflow::Measurement::State))
    }

    /// Each observable is text, such as `0.5 X0 Y3 - Z1`. None is Z on each qubit.
    #[staticmethod]
    fn means(observables: Option<Vec<String>>) -> PyResult<Self> {
        let Some(texts) = observables else { return Ok(Self(Kind::EachZ)) };
        let observables = texts.iter().map(|text| parse(text)).collect::<PyResult<_>>()?;
        Ok(Self(Kind::Fixed(ketflow::Measurement::Means(observables))))
    }

    #[staticmethod]
    fn probabilities(qubits: Option<Vec<usize>>) -> Self {
        Self(Kind::Probabilities(qubits))
    }
}

impl Measurement {
    pub fn of(&self, readout: &Readout) -> std::borrow::Cow<'_, ketflow::Measurement> {
        match &self.0 {
            Kind::Fixed(measurement) => std::borrow::Cow::Borrowed(measurement),
            Kind::EachZ => std::borrow::Cow::Owned(ketflow::Measurement::Means(readout.each_z())),
            Kind::Probabilities(qubits) => {
                std::borrow::Cow::Owned(readout.probabilities(qubits.clone()))
            }
        }
    }
}

/// Rows x results. Without `check`, an invalid row's are NaN.
#[pyfunction]
pub fn measure<'py>(
    data: &Bound<'py, PyAny>,
    options: &Options,
    measurement: &Measurement,
    check: bool,
    reading: &Bound<'py, PyDict>,
) -> PyResult<Array> {
    let input = Input::new(data, reading)?;
    let keywords = options.beside(input.gpu());
    detached(data.py(), || {
        input.with_data(|data| {
            let readout =
                Readout::new(data, options.encoding(), &keywords)?.with_nan_for_invalid(!check);
            readout.run(&measurement.of(&readout)).map(Array::from)
        })
    })
}

/// The gradients by the data and by the weights, for tensors in main memory. With `by_row`, the
/// second is not summed over the rows. Without `features`, the first may be None.
#[pyfunction]
#[pyo3(signature = (data, options, measurement, upstream, check, by_row, features=true))]
pub fn backward<'py>(
    data: &Bound<'py, PyAny>,
    options: &Options,
    measurement: &Measurement,
    upstream: &Bound<'py, PyAny>,
    check: bool,
    by_row: bool,
    features: bool,
) -> PyResult<(Option<Array>, Array)> {
    let (rows, upstream) = (Imported::new(data)?, Imported::new(upstream)?);
    detached(data.py(), || {
        let readout = Readout::new(rows.view(), options.encoding(), &options.beside(None))?
            .with_nan_for_invalid(!check);
        if !features && !by_row {
            let weights = readout.weight_gradient(&measurement.of(&readout), &upstream.view())?;
            return Ok((None, weights.into()));
        }
        let gradient = if by_row { Readout::gradient_by_row } else { Readout::gradient };
        let gradient = gradient(&readout, &measurement.of(&readout), &upstream.view())?;
        Ok((Some(gradient.features.into()), gradient.weights.into()))
    })
}
