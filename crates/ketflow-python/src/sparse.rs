//! Sparse tensors. The package turns negative axes and sizes of -1 into plain ones first.

use std::sync::Arc;

use ketflow::{Csr, DType, Indices, Lender, LevelSpec, LevelTensors, SparseTensor, Tensor};
use pyo3::prelude::*;

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};
use crate::errors::detached;
use crate::input::converted;

/// An array or a capsule, in main memory.
struct Host(Imported);

impl FromPyObject<'_, '_> for Host {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // SciPy keeps a subclass of NumPy's arrays as it is, such as joblib's `memmap`.
        let tensor = match Foreign::find(&object)? {
            Some(tensor) => tensor,
            None => converted(&object)?,
        };
        tensor.into_host(object.py()).map(Self)
    }
}

impl Host {
    fn view(&self) -> ketflow::TensorView<'_> {
        self.0.view()
    }
}

#[pyclass(frozen, from_py_object, module = "ketflow._native")]
#[derive(Clone)]
pub struct Sparse(pub SparseTensor);

/// Another library's compressed rows, borrowed for one call.
#[pyclass(frozen, module = "ketflow._native")]
pub struct SparseRows(pub Csr);

#[pymethods]
impl SparseRows {
    #[new]
    fn new(py: Python<'_>, shape: [usize; 2], arrays: [Host; 3]) -> PyResult<Self> {
        detached(py, || compressed_rows(shape, arrays)).map(Self)
    }

    /// The matrix with every element stored.
    #[staticmethod]
    fn to_dense(py: Python<'_>, shape: [usize; 2], arrays: [Host; 3]) -> PyResult<Array> {
        detached(py, || compressed_rows(shape, arrays)?.densify(0..shape[0])).map(Array::from)
    }

    /// The arrays of some rows.
    #[staticmethod]
    fn take(py: Python<'_>, arrays: [Host; 3], rows: Host) -> PyResult<[Array; 3]> {
        detached(py, || {
            let rows = Indices::all(&rows.view())?;
            let arrays = arrays.each_ref().map(Host::view);
            let taken = ketflow::take_compressed_rows(&arrays, bytemuck::cast_slice(rows.bytes()))?;
            Ok(taken.map(Array::from))
        })
    }
}

fn compressed_rows(
    shape: [usize; 2],
    [pointers, columns, values]: [Host; 3],
) -> ketflow::Result<Csr> {
    Csr::new(shape, &pointers.view(), columns.0, values.0)
}

fn made(
    py: Python<'_>,
    job: impl FnOnce() -> ketflow::Result<SparseTensor> + Send,
) -> PyResult<Sparse> {
    // NumPy has no bfloat16 to show the values in.
    detached(py, || job().and_then(|tensor| tensor.widen(tensor.dtype().in_numpy()))).map(Sparse)
}

#[pymethods]
impl Sparse {
    #[new]
    fn new(py: Python<'_>, coords: Host, values: Host, shape: Vec<usize>) -> PyResult<Self> {
        made(py, || {
            SparseTensor::new(Indices::all(&coords.view())?, values.view().to_tensor()?, &shape)
        })
    }

    #[staticmethod]
    fn from_axes(
        py: Python<'_>,
        axes: Vec<Host>,
        values: Host,
        shape: Vec<usize>,
    ) -> PyResult<Self> {
        made(py, || {
            let axes = Vec::from_iter(axes.iter().map(Host::view));
            SparseTensor::from_axes(&axes, &values.view(), &shape)
        })
    }

    #[staticmethod]
    fn from_coo(py: Python<'_>, indices: Host, values: Host, shape: Vec<usize>) -> PyResult<Self> {
        made(py, || SparseTensor::from_coo(&indices.view(), &values.view(), &shape))
    }

    #[staticmethod]
    fn from_compressed(
        py: Python<'_>,
        shape: [usize; 2],
        arrays: [Host; 3],
        by_rows: bool,
    ) -> PyResult<Self> {
        made(py, || {
            let [pointers, indices, values] = arrays.each_ref().map(Host::view);
            SparseTensor::from_compressed(&pointers, &indices, &values, shape, by_rows)
        })
    }

    #[staticmethod]
    fn from_dense(py: Python<'_>, dense: Host) -> PyResult<Self> {
        made(py, || SparseTensor::from_dense(&dense.view()))
    }

    #[staticmethod]
    fn concat(py: Python<'_>, tensors: Vec<Self>, axis: usize) -> PyResult<Self> {
        made(py, || {
            SparseTensor::concat(&Vec::from_iter(tensors.into_iter().map(|tensor| tensor.0)), axis)
        })
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    #[getter]
    fn order(&self) -> Option<&[usize]> {
        self.0.order()
    }

    #[getter]
    fn coords(&self) -> Array {
        Array(self.0.coords_tensor().clone().into())
    }

    #[getter]
    fn values(&self) -> Array {
        Array(self.0.values().clone().into())
    }

    fn reorder(&self, py: Python<'_>, axes: Vec<usize>) -> PyResult<Self> {
        made(py, || self.0.reorder(&axes))
    }

    fn coalesce(&self, py: Python<'_>) -> PyResult<Self> {
        made(py, || self.0.coalesce())
    }

    /// The sorted tensor, and where each group ends in it.
    fn group(&self, py: Python<'_>, axes: Vec<usize>) -> PyResult<(Self, Vec<usize>)> {
        let (sorted, groups) = detached(py, || self.0.group(&axes))?;
        Ok((Self(sorted), groups.iter().map(|group| group.end).collect()))
    }

    fn slice(&self, py: Python<'_>, start: Vec<usize>, size: Vec<usize>) -> PyResult<Self> {
        made(py, || self.0.slice(&start, &size))
    }

    fn split(&self, py: Python<'_>, axis: usize, pieces: usize) -> PyResult<Vec<Self>> {
        Ok(detached(py, || self.0.split(axis, pieces))?.into_iter().map(Self).collect())
    }

    fn transpose(&self, py: Python<'_>, axes: Vec<usize>) -> PyResult<Self> {
        made(py, || self.0.transpose(&axes))
    }

    fn reshape(&self, py: Python<'_>, shape: Vec<usize>) -> PyResult<Self> {
        made(py, || self.0.reshape(&shape))
    }

    fn to_dense(&self, py: Python<'_>, fill: Option<Host>) -> PyResult<Array> {
        let dense = detached(py, || match &fill {
            Some(fill) => self.0.to_dense_with(&fill.view()),
            None => self.0.to_dense(),
        });
        dense.map(Array::from)
    }

    /// Copies of the coordinates, of shape `(rank, nnz)`, and of the values. SciPy has no float16.
    fn copies(&self, py: Python<'_>, has_float16: bool) -> PyResult<(Array, Array)> {
        detached(py, || {
            let mut values = Tensor::view(self.0.values()).to_tensor()?;
            if values.dtype() == DType::F16 && !has_float16 {
                values = values.widen(DType::F32)?;
            }
            Ok((self.0.coords_by_axis(false)?.into(), values.into()))
        })
    }

    fn to_levels(&self, py: Python<'_>, spec: &str) -> PyResult<SparseLevels> {
        detached(py, || self.0.to_level_tensors(&LevelSpec::parse(spec, self.0.shape().len())?))
            .map(SparseLevels)
    }
}

#[pyclass(frozen, module = "ketflow._native")]
pub struct SparseLevels(LevelTensors);

fn shared(arrays: &[Option<Arc<Tensor>>]) -> Vec<Option<Array>> {
    arrays.iter().map(|array| Some(Array(array.clone()?.into()))).collect()
}

#[pymethods]
impl SparseLevels {
    fn positions(&self) -> Vec<Option<Array>> {
        shared(self.0.positions())
    }

    fn coordinates(&self) -> Vec<Option<Array>> {
        shared(self.0.coordinates())
    }

    fn values(&self) -> Array {
        Array(self.0.values().clone().into())
    }

    fn to_tensor(&self, py: Python<'_>) -> PyResult<Sparse> {
        made(py, || self.0.to_tensor())
    }
}
