//! An encoding and the keywords that go with it, checked once and used for many calls.

use std::borrow::Cow;

use ketflow::{
    DType, Device, Lender, LoaderOptions, PerFeature, Purpose, ReadOptions, Request, Resources,
    Start, Stream, Weights,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::circuit::Circuit;
use crate::dlpack::{Foreign, Imported};
use crate::errors::{Raise, detached};
use crate::keywords::{count, parse};

#[pyclass(frozen, module = "ketflow._native")]
pub struct Encoding(pub ketflow::Encoding);

#[pymethods]
impl Encoding {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        parse(text).map(Self)
    }

    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    /// `[0]` if it takes none.
    #[getter]
    fn weight_shape(&self) -> &[usize] {
        self.0.weight_shape()
    }

    /// None for a named encoding.
    #[getter]
    fn circuit(&self) -> Option<Circuit> {
        let ketflow::Encoding::Circuit(circuit) = &self.0 else { return None };
        Some(Circuit(circuit.clone()))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

#[pyclass(frozen, module = "ketflow._native")]
pub struct Options {
    #[pyo3(get)]
    encoding: Py<Encoding>,
    options: ketflow::Options,
    /// `device` is missing, or names no particular GPU.
    follows_data: bool,
    /// What a missing feature means, unless `nulls` is given.
    #[pyo3(get)]
    nulls: Py<PyString>,
}

#[pymethods]
impl Options {
    /// `stream` is the handle of a CUDA stream that outlives these options, and `workspace` a capsule.
    ///
    /// `device` may name several, with commas. `default_gpu` is what `"cuda"` means for data that is on no GPU.
    #[new]
    #[pyo3(signature = (encoding, qubits=None, dtype=None, device=None, order=None, layout=None, invalid=None, weights=None, stream=None, workspace=None, default_gpu=0, scale=None, offset=None))]
    #[allow(clippy::too_many_arguments, unsafe_code)]
    fn new(
        py: Python<'_>,
        encoding: Py<Encoding>,
        qubits: Option<&Bound<'_, PyAny>>,
        dtype: Option<&str>,
        device: Option<&str>,
        order: Option<&str>,
        layout: Option<&str>,
        invalid: Option<&str>,
        weights: Option<&Bound<'_, PyAny>>,
        stream: Option<usize>,
        workspace: Option<&Bound<'_, PyAny>>,
        default_gpu: usize,
        scale: Option<&Bound<'_, PyAny>>,
        offset: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let workspace = match workspace.map(Foreign::new).transpose()? {
            None => None,
            Some(Foreign::Cuda(tensor, true)) => Some(tensor),
            Some(_) => {
                return Err(PyValueError::new_err("the workspace is writable memory on a GPU"));
            }
        };
        // SAFETY: the package passes on only the current stream of the library that calls it.
        let stream = stream.map(|handle| unsafe { Stream::from_raw(handle) });
        let is_any_gpu = device.is_some_and(|name| name.trim().eq_ignore_ascii_case("cuda"));
        let follows_data = device.is_none() || is_any_gpu;
        let devices = match device {
            Some(_) if is_any_gpu => vec![Device::Cuda(default_gpu)],
            Some(names) => names.split(',').map(parse).collect::<PyResult<_>>()?,
            None => vec![Device::default()],
        };
        Device::check_list(&devices).raise()?;
        let options = ketflow::Options {
            qubits: qubits.map(|qubits| count("qubits", qubits)).transpose()?,
            dtype: dtype.map(parse).transpose()?.unwrap_or_default(),
            device: devices[0],
            more_devices: devices[1..].into(),
            order: order.map(parse).transpose()?,
            layout: layout.map(parse).transpose()?,
            scale: scale.map(|capsule| per_feature("scale", capsule)).transpose()?,
            offset: offset.map(|capsule| per_feature("offset", capsule)).transpose()?,
            invalid: invalid.map(parse).transpose()?.unwrap_or_default(),
            weights: weights.map(copy_weights).transpose()?,
            resources: Resources { stream, workspace },
        };
        let nulls = PyString::new(py, options.reading().nulls.name()).unbind();
        Ok(Self { encoding, options, follows_data, nulls })
    }

    /// What is known of the states of rows of `width` values, without any rows or weights.
    fn facts(&self, py: Python<'_>, width: usize, dtype: &str) -> PyResult<PlanFacts> {
        let dtype = if dtype.starts_with("complex") { DType::C128 } else { DType::F64 };
        let ketflow::Options { qubits, order, dtype: precision, .. } = self.options;
        let request =
            Request { width, dtype, qubits, order, precision, purpose: Purpose::Measurement };
        let plan = detached(py, || self.encoding().plan(&request))?;
        let is_product = matches!(plan.start, Start::Product(_)) && plan.gates.is_none();
        Ok(PlanFacts { qubits: plan.qubits, is_product })
    }

    /// The same with the weights in a capsule.
    fn with_weights(&self, weights: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut copy = self.copy(weights.py());
        copy.options.weights = Some(copy_weights(weights)?);
        Ok(copy)
    }
}

#[pyclass(frozen, get_all, module = "ketflow._native")]
pub struct PlanFacts {
    qubits: usize,
    is_product: bool,
}

fn copy_weights(capsule: &Bound<'_, PyAny>) -> PyResult<Weights> {
    Weights::new(&Imported::new(capsule)?.view()).raise()
}

fn per_feature(name: &str, capsule: &Bound<'_, PyAny>) -> PyResult<PerFeature> {
    PerFeature::new(name, &Imported::new(capsule)?.view()).raise()
}

impl Options {
    pub fn reading(&self) -> ReadOptions {
        self.options.reading()
    }

    pub fn encoding(&self) -> &ketflow::Encoding {
        &self.encoding.get().0
    }

    /// `gpu` is where the call's tensors are.
    pub fn beside(&self, gpu: Option<usize>) -> Cow<'_, ketflow::Options> {
        let mut options = Cow::Borrowed(&self.options);
        if let Some(ordinal) = gpu
            && self.follows_data
        {
            options.to_mut().device = Device::Cuda(ordinal);
        }
        options
    }

    /// Whether the keywords that it was made from will always give the same.
    pub fn is_lasting(&self) -> bool {
        let is_current_gpu = self.follows_data && self.options.device != Device::Cpu;
        !is_current_gpu && !matches!(self.encoding(), ketflow::Encoding::Circuit(_))
    }

    /// The same with these in place of its own.
    pub fn with_numbers(
        &self,
        py: Python<'_>,
        [weights, scale, offset]: [Option<Imported>; 3],
    ) -> ketflow::Result<Self> {
        let mut copy = self.copy(py);
        let options = &mut copy.options;
        options.scale = scale.map(|all| PerFeature::new("scale", &all.view())).transpose()?;
        options.offset = offset.map(|all| PerFeature::new("offset", &all.view())).transpose()?;
        options.weights = weights.map(|all| Weights::new(&all.view())).transpose()?;
        Ok(copy)
    }

    fn copy(&self, py: Python<'_>) -> Self {
        Self {
            encoding: self.encoding.clone_ref(py),
            options: self.options.clone(),
            follows_data: self.follows_data,
            nulls: self.nulls.clone_ref(py),
        }
    }
}

/// For the package's signatures.
#[derive(IntoPyObject)]
pub struct Defaults {
    encoding: &'static str,
    dtype: &'static str,
    invalid: &'static str,
    batch_size: usize,
    prefetch: usize,
    memory: usize,
}

#[pyfunction]
pub fn defaults() -> Defaults {
    let ketflow::Options { dtype, invalid, .. } = Default::default();
    let LoaderOptions { batch_size, prefetch, memory, .. } = Default::default();
    let encoding = ketflow::Encoding::default().name();
    Defaults {
        encoding,
        dtype: dtype.name(),
        invalid: invalid.name(),
        batch_size,
        prefetch,
        memory,
    }
}
