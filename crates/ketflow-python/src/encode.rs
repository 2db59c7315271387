//! `encode`, from capsules or paths to arrays.

use ketflow::{Encoder, Labels, Order, RowInfo, RowNumbers, States, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::dlpack::Foreign;
use crate::errors::detached;
use crate::input::Input;
use crate::options::Options;

/// What the package's `States` and `SparseStates` know beside their amplitudes.
#[pyclass(frozen, get_all, module = "ketflow._native")]
pub struct Facts {
    qubits: usize,
    order: Option<&'static str>,
    /// None for 0, 1, 2 and so on.
    rows: Option<Array>,
    labels: Option<LabelList>,
    norms: Option<Array>,
}

#[derive(Clone, IntoPyObject)]
enum LabelList {
    Numbers(Array),
    Text(Vec<String>),
}

impl Facts {
    pub fn new(qubits: usize, order: Option<Order>, info: RowInfo) -> ketflow::Result<Self> {
        let rows = match info.numbers {
            RowNumbers::Run(run) if run.start == 0 => None,
            listed => Some(Tensor::from_slice(&listed.to_vec(), &[listed.len()])?.into()),
        };
        let labels = match info.labels {
            Some(Labels::Text(texts)) => Some(LabelList::Text(texts)),
            Some(numbers) => numbers.to_tensor()?.map(|tensor| LabelList::Numbers(tensor.into())),
            None => None,
        };
        Ok(Self {
            qubits,
            order: order.map(Order::name),
            rows,
            labels,
            norms: info.norms.map(Array::from),
        })
    }
}

pub fn with_facts(states: States) -> ketflow::Result<(Array, Facts)> {
    Ok((states.amplitudes.into(), Facts::new(states.qubits, states.order, states.rows)?))
}

#[pyfunction]
pub fn encode<'py>(
    data: &Bound<'py, PyAny>,
    options: &Options,
    out: Option<&Bound<'py, PyAny>>,
    reading: &Bound<'py, PyDict>,
) -> PyResult<(Array, Facts)> {
    let input = Input::new(data, reading)?;
    let out = out.map(Foreign::new).transpose()?;
    let (gpu, spans) = match &out {
        Some(Foreign::Cuda(out, _)) => (input.gpu().or(Some(out.ordinal())), Vec::new()),
        Some(Foreign::Host(_)) => (input.gpu(), input.spans()),
        None => (input.gpu(), Vec::new()),
    };
    detached(data.py(), || {
        input.with_data(|data| {
            let encoder = Encoder::new(data, options.encoding(), &options.beside(gpu))?;
            let Some(mut out) = out else { return with_facts(encoder.run()?) };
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
) -> PyResult<([Array; 3], Facts)> {
    let input = Input::new(data, reading)?;
    let keywords = options.beside(input.gpu());
    detached(data.py(), || {
        let states =
            input.with_data(|data| ketflow::encode_sparse(data, options.encoding(), &keywords))?;
        let parts = [states.pointers, states.indices, states.amplitudes].map(Array::from);
        Ok((parts, Facts::new(states.qubits, states.order, states.rows)?))
    })
}
