//! Memory that Python code passes on by DLPack.

use ketflow::{Lender, Tensor};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dlpack::{Foreign, Imported};
use crate::errors::detached;
use crate::keywords::parse;
use crate::ndarray;

/// A row-major tensor on any device. Every export shares its memory, and no stream has to wait for it.
#[derive(Clone)]
#[pyclass(frozen, module = "ketflow._native")]
pub struct Array(pub Foreign);

impl From<Tensor> for Array {
    fn from(tensor: Tensor) -> Self {
        Self(tensor.into())
    }
}

impl From<ketflow::Array> for Array {
    fn from(array: ketflow::Array) -> Self {
        match array {
            ketflow::Array::Host(tensor) => Self(tensor.into()),
            ketflow::Array::Cuda(tensor) => Self(Foreign::Cuda(tensor, true)),
        }
    }
}

#[pymethods]
impl Array {
    /// An aligned copy of the tensor in a DLPack capsule, its bits read as `dtype` if that is given.
    #[staticmethod]
    #[pyo3(signature = (capsule, dtype = None))]
    fn copy_of(capsule: &Bound<'_, PyAny>, dtype: Option<&str>) -> PyResult<Self> {
        let tensor = Imported::new(capsule)?;
        let dtype = dtype.map(parse).transpose()?;
        detached(capsule.py(), || {
            let copy = tensor.view().to_tensor()?;
            let dtype = dtype.unwrap_or(copy.dtype());
            copy.reinterpret(dtype).map(Self::from)
        })
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.layout().shape())
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.layout().dtype().name()
    }

    #[getter]
    fn address(&self) -> usize {
        self.0.address()
    }

    fn rows(&self, start: usize, stop: usize) -> PyResult<Self> {
        if start > stop || self.0.layout().shape().first().is_none_or(|&count| stop > count) {
            return Err(PyIndexError::new_err("no such rows"));
        }
        Ok(Self(self.0.rows(start..stop)))
    }

    /// A copy of these rows, on the same device. They are int64, and within the array.
    fn take(&self, py: Python<'_>, rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let rows = Imported::new(rows)?;
        detached(py, || {
            let rows = rows.view().to_tensor()?;
            let rows = bytemuck::cast_slice(rows.bytes());
            match &self.0 {
                Foreign::Host(tensor) => tensor.view().take_rows(rows).map(Self::from),
                Foreign::Cuda(tensor, _) => {
                    Ok(Self(Foreign::Cuda(tensor.take_states(rows)?, true)))
                }
            }
        })
    }

    /// The array in main memory, which from a GPU is a copy.
    fn to_host(array: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let Foreign::Cuda(tensor, _) = &array.get().0 else { return Ok(array) };
        Bound::new(array.py(), detached(array.py(), || tensor.to_host().map(Self::from))?)
    }

    /// The array in NumPy, which from a GPU is a copy.
    fn numpy(array: Bound<'_, Self>) -> PyResult<Bound<'_, PyAny>> {
        ndarray::export(Self::to_host(array)?)
    }

    /// The unused keywords are named, since `**` would cost a dictionary for each call.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    #[allow(unused_variables)]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<&Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let versioned = max_version.is_some_and(|(major, _)| major >= 1);
        let copy = match &self.0 {
            shared if copy != Some(true) => return shared.export(py, versioned, false),
            Foreign::Cuda(tensor, _) => {
                let all = Vec::from_iter(0..tensor.shape()[0]);
                Self(Foreign::Cuda(detached(py, || tensor.take_states(&all))?, true))
            }
            Foreign::Host(tensor) => detached(py, || tensor.view().to_tensor())?.into(),
        };
        copy.0.export(py, versioned, true)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.0.device().into()
    }
}
