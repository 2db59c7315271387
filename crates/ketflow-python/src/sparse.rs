//! Sparse tensors. The package turns negative axes and sizes of -1 into plain ones first.

use std::sync::Arc;

use ketflow::{
    Csr, DType, Indices, Lender, LevelSpec, LevelTensors, SparseTensor, Tensor, TensorView,
};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};
use crate::errors::{Raise, detached};
use crate::input::converted;

/// Work on fewer elements is over within microseconds, so other threads need not run meanwhile.
const FEW_ELEMENTS: usize = 1 << 15;

/// Runs a job whose time follows a number of elements. Letting go of the GIL would slow a short one.
fn detached_if_long<T: Send>(
    py: Python<'_>,
    elements: usize,
    job: impl FnOnce() -> ketflow::Result<T> + Send,
) -> PyResult<T> {
    if elements < FEW_ELEMENTS { job().raise() } else { detached(py, job) }
}

/// The elements of a dense tensor of this shape, or the most that can be counted.
fn dense_len(shape: &[usize]) -> usize {
    shape.iter().fold(1, |len, &size| len.saturating_mul(size))
}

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
    fn view(&self) -> TensorView<'_> {
        self.0.view()
    }

    fn len(&self) -> usize {
        self.0.layout().len()
    }
}

/// A tuple's items, which take a fraction of the time that those of any sequence do.
struct Items<T>(Vec<T>);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for Items<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let tuple = object.cast::<PyTuple>()?;
        let items = tuple.iter_borrowed().map(|item| item.extract().map_err(Into::into));
        items.collect::<PyResult<_>>().map(Self)
    }
}

/// The three arrays of compressed rows or columns, without any room to spare.
///
/// SciPy's `eliminate_zeros` shortens the rows of shared arrays in place, and leaves their lengths.
struct Compressed {
    pointers: Host,
    indices: Host,
    values: Host,
}

impl FromPyObject<'_, '_> for Compressed {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (pointers, mut indices, mut values): (Host, Host, Host) = object.extract()?;
        if let Some(nnz) = last_integer(&pointers.view()) {
            indices.0.truncate(nnz);
            values.0.truncate(nnz);
        }
        Ok(Self { pointers, indices, values })
    }
}

fn last_integer(view: &TensorView) -> Option<usize> {
    if !view.dtype().is_integer() {
        return None;
    }
    let mut bytes = [0; 8];
    view.gather(view.len().checked_sub(1)?, &mut bytes[..view.dtype().size()]);
    Some(usize::from_le_bytes(bytes))
}

impl Compressed {
    fn into_rows(self, shape: [usize; 2]) -> ketflow::Result<Csr> {
        Csr::new(shape, &self.pointers.view(), self.indices.0, self.values.0)
    }

    fn len(&self) -> usize {
        self.pointers.len() + self.indices.len() + self.values.len()
    }

    fn views(&self) -> [TensorView<'_>; 3] {
        [&self.pointers, &self.indices, &self.values].map(Host::view)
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
    fn new(py: Python<'_>, shape: (usize, usize), arrays: Compressed) -> PyResult<Self> {
        detached_if_long(py, arrays.len(), || arrays.into_rows(shape.into())).map(Self)
    }

    /// The states of so many qubits, with every amplitude stored.
    #[staticmethod]
    fn to_dense(py: Python<'_>, qubits: u32, arrays: Compressed) -> PyResult<Array> {
        let rows = arrays.pointers.len().saturating_sub(1);
        let shape = [rows, 2usize.saturating_pow(qubits)];
        let elements = dense_len(&shape).max(arrays.len());
        detached_if_long(py, elements, || arrays.into_rows(shape)?.densify(0..rows))
            .map(Array::from)
    }

    /// The arrays of some rows.
    #[staticmethod]
    fn take(py: Python<'_>, arrays: Compressed, rows: Host) -> PyResult<(Array, Array, Array)> {
        detached(py, || {
            let rows = Indices::all(&rows.view())?;
            let taken =
                ketflow::take_compressed_rows(&arrays.views(), bytemuck::cast_slice(rows.bytes()))?;
            Ok(taken.map(Array::from).into())
        })
    }
}

fn made(
    py: Python<'_>,
    job: impl FnOnce() -> ketflow::Result<SparseTensor> + Send,
) -> PyResult<Sparse> {
    detached(py, || in_numpy(job()?))
}

/// NumPy has no bfloat16 to show the values in.
fn in_numpy(tensor: SparseTensor) -> ketflow::Result<Sparse> {
    if tensor.dtype() == DType::BF16 {
        tensor.widen(DType::F32).map(Sparse)
    } else {
        Ok(Sparse(tensor))
    }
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
        axes: Items<Host>,
        values: Host,
        shape: Items<usize>,
    ) -> PyResult<Self> {
        detached_if_long(py, values.len(), || {
            let axes = Vec::from_iter(axes.0.iter().map(Host::view));
            in_numpy(SparseTensor::from_axes(&axes, &values.view(), &shape.0)?)
        })
    }

    #[staticmethod]
    fn from_coo(
        py: Python<'_>,
        indices: Host,
        values: Host,
        shape: Items<usize>,
    ) -> PyResult<Self> {
        detached_if_long(py, values.len(), || {
            in_numpy(SparseTensor::from_coo(&indices.view(), &values.view(), &shape.0)?)
        })
    }

    #[staticmethod]
    fn from_compressed(
        py: Python<'_>,
        shape: [usize; 2],
        arrays: Compressed,
        by_rows: bool,
    ) -> PyResult<Self> {
        made(py, || {
            let [pointers, indices, values] = arrays.views();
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
        let elements = dense_len(self.0.shape()).max(self.0.nnz());
        let dense = detached_if_long(py, elements, || match &fill {
            Some(fill) => self.0.to_dense_with(&fill.view()),
            None => self.0.to_dense(),
        });
        dense.map(Array::from)
    }

    /// Copies of the coordinates, of shape `(rank, nnz)`, and of the values. SciPy has no float16.
    fn copies(&self, py: Python<'_>, has_float16: bool) -> PyResult<(Array, Array)> {
        detached_if_long(py, self.0.nnz(), || {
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
