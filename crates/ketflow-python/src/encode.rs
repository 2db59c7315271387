//! `encode`, from capsules or paths to arrays.

use std::ops::Range;

use ketflow::{DType, Encoder, Label, Labels, Lender, Order, RowInfo, RowNumbers, States, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};
use crate::errors::detached;
use crate::input::Input;
use crate::keywords::read_options;
use crate::labels::LabelList;
use crate::options::Options;

/// What the package's `States` and `SparseStates` know beside their amplitudes.
///
/// Its lists are boxed, since it is moved several times in each call.
#[pyclass(frozen, module = "ketflow._native")]
pub struct Facts {
    #[pyo3(get)]
    qubits: usize,
    #[pyo3(get)]
    order: Option<&'static str>,
    rows: Option<Box<Array>>,
    labels: Option<Box<LabelList>>,
    norms: Option<Box<Array>>,
}

impl Facts {
    pub fn new(qubits: usize, order: Option<Order>, info: RowInfo) -> ketflow::Result<Self> {
        let order = order.map(Order::name);
        let mut facts = Self { qubits, order, rows: None, labels: None, norms: None };
        if !matches!(info.numbers, RowNumbers::Run(Range { start: 0, .. })) {
            let rows = Tensor::from_slice(&info.numbers.to_vec(), &[info.numbers.len()])?;
            facts.rows = Some(Box::new(rows.into()));
        }
        if info.labels.is_some() {
            facts.labels = LabelList::new(info.labels)?.map(Box::new);
        }
        if let Some(norms) = info.norms {
            facts.norms = Some(Box::new(norms.into()));
        }
        Ok(facts)
    }
}

#[pymethods]
impl Facts {
    /// None for 0, 1, 2 and so on.
    #[getter]
    fn rows(&self) -> Option<Array> {
        self.rows.as_deref().cloned()
    }

    #[getter]
    fn labels(&self) -> Option<LabelList> {
        self.labels.as_deref().cloned()
    }

    #[getter]
    fn norms(&self) -> Option<Array> {
        self.norms.as_deref().cloned()
    }
}

pub fn with_facts(states: States) -> ketflow::Result<(Array, Facts)> {
    Ok((states.amplitudes.into(), Facts::new(states.qubits, states.order, states.rows)?))
}

/// The input, for an array of `labels`. That is copied only once, so the rows get empty ones instead.
fn with_labels_apart<'py>(
    data: &Bound<'py, PyAny>,
    reading: &Bound<'py, PyDict>,
    options: &Options,
    labels: &Imported,
) -> PyResult<Input> {
    let others = reading.copy()?;
    others.del_item("label")?;
    let mut read = read_options(&others, options.reading())?;
    let shape = vec![labels.view().shape().first().copied().unwrap_or(0), 0];
    read.label =
        Some(Label::Values(Labels::Numbers { dtype: DType::U8, shape, bytes: Vec::new() }));
    Input::with_options(data, read, reading.len())
}

fn kept_labels(all: &Imported, numbers: &RowNumbers) -> ketflow::Result<LabelList> {
    let mut labels = all.view().to_tensor()?;
    if let RowNumbers::List(kept) = numbers {
        labels = labels.take_rows(kept)?;
    }
    Ok(LabelList::Numbers(labels.in_numpy()?.into()))
}

#[pyfunction]
pub fn encode<'py>(
    data: &Bound<'py, PyAny>,
    options: &Options,
    out: Option<&Bound<'py, PyAny>>,
    reading: &Bound<'py, PyDict>,
) -> PyResult<(Array, Facts)> {
    if let Some(out) = out {
        // The labels could lie in `out`, so they are copied first.
        return encode_into(&Input::for_encoding(data, reading, options)?, options, out);
    }
    let label = if reading.is_empty() { None } else { reading.get_item("label")? };
    let Some(capsule) = label.filter(|label| label.is_instance_of::<PyCapsule>()) else {
        let input = Input::for_encoding(data, reading, options)?;
        return detached(data.py(), || with_facts(states_of(&input, options)?));
    };
    let labels = Imported::new(&capsule)?;
    let input = with_labels_apart(data, reading, options, &labels)?;
    detached(data.py(), || {
        let states = states_of(&input, options)?;
        let kept = kept_labels(&labels, &states.rows.numbers)?;
        let (amplitudes, facts) = with_facts(states)?;
        Ok((amplitudes, Facts { labels: Some(Box::new(kept)), ..facts }))
    })
}

fn states_of(input: &Input, options: &Options) -> ketflow::Result<States> {
    input.with_data(|data| ketflow::encode(data, options.encoding(), &options.beside(input.gpu())))
}

fn encode_into(
    input: &Input,
    options: &Options,
    out: &Bound<'_, PyAny>,
) -> PyResult<(Array, Facts)> {
    let py = out.py();
    let mut out = Foreign::new(out)?;
    let (gpu, spans) = match &out {
        Foreign::Cuda(out, _) => (input.gpu().or(Some(out.ordinal())), Vec::new()),
        Foreign::Host(_) => (input.gpu(), input.spans()),
    };
    detached(py, || {
        input.with_data(|data| {
            let encoder = Encoder::new(data, options.encoding(), &options.beside(gpu))?;
            let rows = encoder.run_into(out.as_out(&spans)?)?;
            let kept = Array(out.into_shared().rows(0..rows.numbers.len()));
            Ok((kept, Facts::new(encoder.plan().qubits, encoder.plan().order, rows)?))
        })
    })
}

/// The amplitudes are the pointers, indices and values of compressed rows.
#[pyfunction]
pub fn encode_sparse<'py>(
    data: &Bound<'py, PyAny>,
    options: &Options,
    reading: &Bound<'py, PyDict>,
) -> PyResult<((Array, Array, Array), Facts)> {
    let input = Input::for_encoding(data, reading, options)?;
    let keywords = options.beside(input.gpu());
    detached(data.py(), || {
        let states =
            input.with_data(|data| ketflow::encode_sparse(data, options.encoding(), &keywords))?;
        let parts = [states.pointers, states.indices, states.amplitudes].map(Array::from);
        Ok((parts.into(), Facts::new(states.qubits, states.order, states.rows)?))
    })
}
