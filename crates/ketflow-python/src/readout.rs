//! Read-out and its gradients.

use std::borrow::Cow;
use std::sync::OnceLock;

use ketflow::{DType, Lender, Observable, Out, Readout, Tensor, Weights};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};
use crate::errors::{Raise, detached};
use crate::input::{Input, tensor_of};
use crate::keywords::{count, parse};
use crate::options::Options;
use crate::torch_threads::{TorchThreads, detached_on};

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
    fn bloch(qubits: usize) -> Self {
        Self(Kind::Fixed(ketflow::Measurement::bloch(qubits)))
    }

    #[staticmethod]
    fn probabilities(qubits: Option<Vec<usize>>) -> Self {
        Self(Kind::Probabilities(qubits))
    }
}

impl Measurement {
    pub fn of(&self, readout: &Readout) -> Cow<'_, ketflow::Measurement> {
        match &self.0 {
            Kind::Fixed(measurement) => Cow::Borrowed(measurement),
            Kind::EachZ => each_z(readout),
            Kind::Probabilities(qubits) => Cow::Owned(readout.probabilities(qubits.clone())),
        }
    }

    /// Those of [`Self::means`].
    fn observables(&self, readout: &Readout) -> Vec<Observable> {
        match self.of(readout).into_owned() {
            ketflow::Measurement::Means(observables) => observables,
            _ => Vec::new(),
        }
    }
}

/// For few qubits it is kept, since making it takes as long as measuring a small batch does.
fn each_z(readout: &Readout) -> Cow<'static, ketflow::Measurement> {
    static KEPT: [OnceLock<ketflow::Measurement>; 32] = [const { OnceLock::new() }; 32];
    let make = || ketflow::Measurement::Means(readout.each_z());
    match KEPT.get(readout.plan().qubits) {
        Some(kept) => Cow::Borrowed(kept.get_or_init(make)),
        None => Cow::Owned(make()),
    }
}

/// Rows x results. Without `check`, an invalid row's are NaN. `weights` replace those of `options`.
#[pyfunction]
#[pyo3(signature = (data, options, measurement, check, weights=None, threads=None))]
pub fn measure(
    data: &Bound<'_, PyAny>,
    options: &Options,
    measurement: &Measurement,
    check: bool,
    weights: Option<&Bound<'_, PyAny>>,
    threads: Option<&TorchThreads>,
) -> PyResult<Array> {
    let weights = weights.map(Imported::new).transpose()?;
    read_out(data, options, weights.as_ref(), threads, |readout| {
        let readout = readout.with_nan_for_invalid(!check);
        readout.run(&measurement.of(&readout)).map(Array::from)
    })
}

/// The gradients by the data and by the weights, in main memory. With `by_row`, the second is not
/// summed over the rows. It is float32 if `weights` are. Without `features`, the first may be None.
#[pyfunction]
#[pyo3(signature = (data, options, measurement, upstream, check, by_row, features=true, weights=None, threads=None))]
#[allow(clippy::too_many_arguments)]
pub fn backward(
    data: &Bound<'_, PyAny>,
    options: &Options,
    measurement: &Measurement,
    upstream: &Bound<'_, PyAny>,
    check: bool,
    by_row: bool,
    features: bool,
    weights: Option<&Bound<'_, PyAny>>,
    threads: Option<&TorchThreads>,
) -> PyResult<(Option<Array>, Array)> {
    let upstream = Imported::new(upstream)?;
    let weights = weights.map(Imported::new).transpose()?;
    let like_weights = |gradient: Tensor| match &weights {
        Some(weights) if weights.view().dtype() == DType::F32 => gradient.into_f32(),
        _ => Ok(gradient),
    };
    read_out(data, options, weights.as_ref(), threads, |readout| {
        let readout = readout.with_nan_for_invalid(!check);
        let measurement = measurement.of(&readout);
        if !features && !by_row {
            let by_weights = readout.weight_gradient(&measurement, &upstream.view())?;
            return Ok((None, like_weights(by_weights)?.into()));
        }
        let gradient = if by_row { Readout::gradient_by_row } else { Readout::gradient };
        let gradient = gradient(&readout, &measurement, &upstream.view())?;
        Ok((Some(gradient.features.into()), like_weights(gradient.weights)?.into()))
    })
}

fn read_out<T: Send>(
    tensor: &Bound<'_, PyAny>,
    options: &Options,
    weights: Option<&Imported>,
    threads: Option<&TorchThreads>,
    job: impl FnOnce(Readout) -> ketflow::Result<T> + Send,
) -> PyResult<T> {
    let input = Input::from(tensor_of(tensor)?);
    detached_on(tensor.py(), threads, || {
        let mut keywords = options.beside(input.gpu());
        if let Some(weights) = weights {
            keywords.to_mut().weights = Some(Weights::new(&weights.view())?);
        }
        input.with_data(|data| job(Readout::new(data, options.encoding(), &keywords)?))
    })
}

#[pyclass(frozen, module = "ketflow._native")]
pub struct Shots(pub ketflow::Shots);

#[pymethods]
impl Shots {
    #[new]
    fn new(shots: &Bound<'_, PyAny>, seed: u64) -> PyResult<Self> {
        ketflow::Shots::new(count("shots", shots)? as u64, seed).map(Self).raise()
    }
}

/// What every read-out of the package has: the data, its options, those for reading, and `out`.
#[derive(FromPyObject)]
pub struct Call<'py>(
    Bound<'py, PyAny>,
    Bound<'py, Options>,
    Bound<'py, PyDict>,
    Option<Bound<'py, PyAny>>,
);

impl Call<'_> {
    fn run<T: Send>(
        &self,
        job: impl FnOnce(Readout, Option<Out>) -> ketflow::Result<T> + Send,
    ) -> PyResult<T> {
        let Self(data, options, reading, out) = self;
        let options = options.get();
        let input = Input::for_encoding(data, reading, options)?;
        let keywords = options.beside(input.gpu());
        let spans = if out.is_some() { input.spans() } else { Vec::new() };
        let mut out = out.as_ref().map(Foreign::new).transpose()?;
        detached(data.py(), || {
            input.with_data(|data| {
                let readout = Readout::new(data, options.encoding(), &keywords)?;
                job(readout, out.as_mut().map(|out| out.as_out(&spans)).transpose()?)
            })
        })
    }

    /// Gives None if it has filled `out`.
    fn make_or_fill(
        &self,
        make: impl FnOnce(&Readout) -> ketflow::Result<Tensor> + Send,
        fill: impl FnOnce(&Readout, Out) -> ketflow::Result<()> + Send,
    ) -> PyResult<Option<Array>> {
        self.run(|readout, out| match out {
            None => make(&readout).map(|results| Some(results.into())),
            Some(out) => fill(&readout, out).map(|()| None),
        })
    }

    fn measure(&self, measurement: &Measurement) -> PyResult<Option<Array>> {
        self.make_or_fill(
            |readout| readout.run(&measurement.of(readout)),
            |readout, out| readout.run_into(&measurement.of(readout), out),
        )
    }
}

#[pyfunction]
pub fn expect(
    call: Call<'_>,
    texts: Option<Vec<String>>,
    shots: Option<&Shots>,
) -> PyResult<Option<Array>> {
    let means = Measurement::means(texts)?;
    let Some(&Shots(shots)) = shots else { return call.measure(&means) };
    call.make_or_fill(
        |readout| readout.estimate(&means.observables(readout), shots),
        |readout, out| readout.estimate_into(&means.observables(readout), shots, out),
    )
}

/// The derivatives by the features and by the weights.
#[pyfunction]
pub fn jacobian(call: Call<'_>, texts: Option<Vec<String>>) -> PyResult<(Array, Array)> {
    let means = Measurement::means(texts)?;
    call.run(|readout, _| {
        let derivatives = readout.jacobian(&means.observables(&readout))?;
        Ok((derivatives.features.into(), derivatives.weights.into()))
    })
}

#[pyfunction]
pub fn bloch(call: Call<'_>) -> PyResult<Option<Array>> {
    call.make_or_fill(|readout| readout.bloch(), |readout, out| readout.bloch_into(out))
}

#[pyfunction]
pub fn probabilities(call: Call<'_>, qubits: Option<Vec<usize>>) -> PyResult<Option<Array>> {
    call.measure(&Measurement::probabilities(qubits))
}

#[pyfunction]
pub fn sample(
    call: Call<'_>,
    qubits: Option<Vec<usize>>,
    shots: &Shots,
) -> PyResult<Option<Array>> {
    call.make_or_fill(
        |readout| readout.sample(qubits.clone(), shots.0),
        |readout, out| readout.sample_into(qubits.clone(), shots.0, out),
    )
}
