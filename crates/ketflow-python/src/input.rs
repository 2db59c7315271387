//! The data as the package hands it over: paths, a sparse tensor, a frame, an array or a capsule.

use std::ops::Range;
use std::path::PathBuf;

use ketflow::{
    Array, CudaTensor, Data, Dataset, Label, Labels, Lender, Locations, ReadOptions, TensorView,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::dlpack::{Foreign, Imported};
use crate::frame::Frame;
use crate::keywords::read_options;
use crate::numbers::object_numbers;
use crate::options::Options;
use crate::sparse::{Sparse, SparseRows};
use crate::{arrow, ndarray};

pub enum Input {
    Files(Locations, Box<ReadOptions>),
    /// With the reading options, if any were given.
    Tensor(Imported, Option<Box<ReadOptions>>),
    /// With any reading options, and the GPU that its entries were copied from.
    Sparse(ketflow::Sparse, Option<Box<ReadOptions>>, Option<usize>),
    /// With its labels, if they were given.
    Cuda(CudaTensor, Option<Labels>),
    Table(arrow::Table),
}

impl Input {
    pub fn new(data: &Bound<'_, PyAny>, reading: &Bound<'_, PyDict>) -> PyResult<Self> {
        Self::with_options(data, read_options(reading, ReadOptions::default())?, reading.len())
    }

    /// Data that is read as the `options` for encoding it need.
    pub fn for_encoding(
        data: &Bound<'_, PyAny>,
        reading: &Bound<'_, PyDict>,
        options: &Options,
    ) -> PyResult<Self> {
        if reading.is_empty() {
            if let Some(tensor) = Foreign::find(data)? {
                return Ok(tensor.into());
            }
            if let Some(sparse) = sparse_of(data) {
                return Ok(Self::Sparse(sparse, None, None));
            }
        }
        Self::with_options(data, read_options(reading, options.reading())?, reading.len())
    }

    /// `given` counts the options that the user gave.
    pub fn with_options(
        data: &Bound<'_, PyAny>,
        options: ReadOptions,
        given: usize,
    ) -> PyResult<Self> {
        let options = Box::new(options);
        if data.is_instance_of::<PyList>() {
            return Ok(Self::Files(data.extract::<Vec<PathBuf>>()?.iter().collect(), options));
        }
        if let Some(sparse) = sparse_of(data) {
            return Ok(Self::Sparse(sparse, Some(options), None));
        }
        if let Ok(pair) = data.cast::<PyTuple>()
            && let Some(sparse) = sparse_of(&pair.get_item(0)?)
        {
            return Ok(Self::Sparse(sparse, Some(options), pair.get_item(1)?.extract()?));
        }
        if let Ok(frame) = data.cast_exact::<Frame>() {
            return frame.try_borrow_mut()?.open(data.py(), &options).map(Self::Table);
        }
        if let Some(stream) = arrow::take_stream(data) {
            return arrow::read(data.py(), stream, &options).map(Self::Table);
        }
        match (tensor_of(data)?, &options.label, given) {
            (tensor, _, 0) => Ok(tensor.into()),
            (Foreign::Host(tensor), ..) => Ok(Self::Tensor(tensor, Some(options))),
            (Foreign::Cuda(tensor, _), Some(Label::Values(labels)), 1) => {
                Ok(Self::Cuda(tensor, Some(labels.clone())))
            }
            _ => Err(PyValueError::new_err(
                "a tensor on a GPU takes no reading options; slice it, and give `label` as an array",
            )),
        }
    }

    /// The GPU that it is on.
    pub fn gpu(&self) -> Option<usize> {
        match self {
            Self::Cuda(tensor, _) => Some(tensor.ordinal()),
            Self::Sparse(.., gpu) => *gpu,
            _ => None,
        }
    }

    /// The addresses of all the main memory that it reads and that Python can reach too.
    pub fn spans(&self) -> Vec<Range<usize>> {
        match self {
            Self::Files(..) | Self::Cuda(..) => Vec::new(),
            Self::Tensor(tensor, _) => vec![tensor.span()],
            Self::Table(table) => table.spans.clone(),
            Self::Sparse(ketflow::Sparse::Rows(rows), ..) => {
                vec![span(&rows.columns()), span(&rows.values())]
            }
            Self::Sparse(ketflow::Sparse::Tensor(tensor), ..) => {
                vec![span(&tensor.coords_tensor().view()), span(&tensor.values().view())]
            }
        }
    }

    pub fn with_data<T>(&self, job: impl FnOnce(Data) -> ketflow::Result<T>) -> ketflow::Result<T> {
        let opened;
        job(match self {
            Self::Tensor(tensor, None) => tensor.view().into(),
            Self::Cuda(tensor, labels) => Data::Array(Array::Cuda(tensor.clone()), labels.clone()),
            Self::Table(table) => (&table.dataset).into(),
            Self::Sparse(tensor, None, _) => Data::Sparse(tensor.clone()),
            Self::Files(..) | Self::Tensor(_, Some(_)) | Self::Sparse(_, Some(_), _) => {
                opened = self.open()?;
                (&opened).into()
            }
        })
    }

    pub fn into_dataset(self) -> ketflow::Result<Dataset> {
        match self {
            Self::Table(table) => Ok(table.dataset),
            other => other.open(),
        }
    }

    fn open(&self) -> ketflow::Result<Dataset> {
        let defaults = ReadOptions::default();
        match self {
            Self::Files(locations, options) => Dataset::open(locations.clone(), options),
            Self::Tensor(tensor, options) => {
                Dataset::from_tensor(tensor.clone(), options.as_deref().unwrap_or(&defaults))
            }
            Self::Sparse(tensor, options, _) => {
                Dataset::from_sparse(tensor.clone(), options.as_deref().unwrap_or(&defaults))
            }
            Self::Cuda(tensor, labels) => {
                let label = labels.clone().map(Label::Values);
                Dataset::from_tensor(tensor.to_host()?, &ReadOptions { label, ..defaults })
            }
            Self::Table(_) => unreachable!("a table is opened as it is taken"),
        }
    }
}

impl From<Foreign> for Input {
    fn from(tensor: Foreign) -> Self {
        match tensor {
            Foreign::Host(tensor) => Self::Tensor(tensor, None),
            Foreign::Cuda(tensor, _) => Self::Cuda(tensor, None),
        }
    }
}

/// The package converts a NumPy array that cannot be read as it is, or says why it is no data.
pub fn tensor_of(data: &Bound<'_, PyAny>) -> PyResult<Foreign> {
    let Some(array) = ndarray::exact(data) else { return Foreign::new(data) };
    if let Some(tensor) = ndarray::import(array) {
        return Ok(Foreign::Host(tensor));
    }
    if let Some(numbers) = object_numbers(array) {
        return Ok(numbers.0);
    }
    converted(data)
}

/// The tensor that the package makes of any array.
pub fn converted(data: &Bound<'_, PyAny>) -> PyResult<Foreign> {
    static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let convert = CONVERT.import(data.py(), "ketflow._arrays", "capsule_to_read")?;
    Foreign::new(&convert.call1((data,))?)
}

fn sparse_of(data: &Bound<'_, PyAny>) -> Option<ketflow::Sparse> {
    if let Ok(tensor) = data.cast::<Sparse>() {
        return Some(ketflow::Sparse::Tensor(tensor.get().0.clone()));
    }
    Some(ketflow::Sparse::Rows(data.cast::<SparseRows>().ok()?.get().0.clone()))
}

/// The addresses from the first to the last element of a view with one axis, or without gaps.
fn span(view: &TensorView) -> Range<usize> {
    let addresses = |view: &TensorView| {
        let bytes = view.contiguous()?.as_ptr_range();
        Some(bytes.start.addr()..bytes.end.addr())
    };
    if let Some(whole) = addresses(view) {
        return whole;
    }
    let ends =
        [0, view.len() - 1].map(|at| addresses(&view.slice(0, at..at + 1)).unwrap_or_default());
    ends[0].start.min(ends[1].start)..ends[0].end.max(ends[1].end)
}
