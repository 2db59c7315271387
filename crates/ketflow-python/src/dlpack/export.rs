//! Handing memory to other libraries.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use ketflow::{CudaTensor, DType, Tensor, TensorView};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use super::{CPU, CUDA, DlTensor, IS_COPY, Legacy, Managed, READ_ONLY, Versioned, type_code};

/// Row-major memory, and whatever keeps it alive.
#[derive(Clone)]
pub struct Shared {
    /// Dropping it needs no GIL, so a consumer may do so on any thread, even after shutdown.
    owner: Arc<dyn Send + Sync>,
    address: usize,
    /// The tensor, if it is on a GPU. Unlike a capsule, it knows who else may be writing to it.
    pub cuda: Option<CudaTensor>,
    writable: bool,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl From<Tensor> for Shared {
    fn from(mut tensor: Tensor) -> Self {
        let address = tensor.bytes_mut().as_mut_ptr().expose_provenance();
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        Self::borrowed(Arc::new(tensor), address, dtype, shape)
    }
}

/// For NumPy alone: torch ignores that an export is read-only.
impl From<Arc<Tensor>> for Shared {
    fn from(tensor: Arc<Tensor>) -> Self {
        let address = tensor.bytes().as_ptr().expose_provenance();
        Self {
            address,
            cuda: None,
            writable: false,
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
            owner: tensor,
        }
    }
}

/// For a row-major tensor.
impl From<CudaTensor> for Shared {
    fn from(tensor: CudaTensor) -> Self {
        let shared =
            Self::borrowed(Arc::new(tensor.clone()), 0, tensor.dtype(), tensor.shape().to_vec());
        Self { cuda: Some(tensor), ..shared }
    }
}

/// The managed struct comes first, so that the deleter can get from it to the whole.
#[repr(C)]
struct Export<M> {
    managed: M,
    shape_and_strides: Vec<i64>,
    owner: Arc<dyn Send + Sync>,
}

pub(super) unsafe extern "C" fn delete_export<M>(managed: *mut M) {
    // SAFETY: `Shared::capsule` leaked this box, and a consumer calls the deleter once.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

unsafe extern "C" fn free_unconsumed<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer renames the capsule, so under its first name the export is still ours.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::FRESH.as_ptr()) == 1 {
            delete_export::<M>(ffi::PyCapsule_GetPointer(capsule, M::FRESH.as_ptr()).cast());
        }
    }
}

impl Shared {
    /// Writable main memory that `owner` keeps alive.
    pub(super) fn borrowed(
        owner: Arc<dyn Send + Sync>,
        address: usize,
        dtype: DType,
        shape: Vec<usize>,
    ) -> Self {
        Self { owner, address, cuda: None, writable: true, dtype, shape }
    }

    pub fn address(&self) -> usize {
        self.cuda.as_ref().map_or(self.address, |tensor| tensor.share() as usize)
    }

    pub fn device(&self) -> [i32; 2] {
        self.cuda.as_ref().map_or([CPU, 0], |tensor| [CUDA, tensor.ordinal() as i32])
    }

    /// Some of the rows that there are, in the same memory.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        let row_bytes = self.shape[1..].iter().product::<usize>() * self.dtype.size();
        Self {
            address: self.address + rows.start * row_bytes,
            shape: [&[rows.len()], &self.shape[1..]].concat(),
            cuda: self.cuda.as_ref().map(|tensor| tensor.rows(rows)),
            ..self.clone()
        }
    }

    pub fn export<'py>(
        &self,
        py: Python<'py>,
        versioned: bool,
        is_copy: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let flags = if is_copy { IS_COPY } else { 0 } | if self.writable { 0 } else { READ_ONLY };
        match (versioned, self.writable) {
            (true, _) => self.capsule::<Versioned>(py, flags),
            (false, true) => self.capsule::<Legacy>(py, flags),
            (false, false) => Err(PyBufferError::new_err(
                "the array is read-only, which a capsule from before DLPack 1.0 cannot say; copy it",
            )),
        }
    }

    fn capsule<'py, M: Managed>(&self, py: Python<'py>, flags: u64) -> PyResult<Bound<'py, PyAny>> {
        let strides = TensorView::row_major_strides(DType::U8, &self.shape)
            .into_iter()
            .map(|stride| stride as i64);
        let shape_and_strides: Vec<i64> =
            self.shape.iter().map(|&size| size as i64).chain(strides).collect();
        let (code, bits) = type_code(self.dtype);
        let tensor = DlTensor {
            data: ptr::with_exposed_provenance_mut(self.address()),
            device: self.device(),
            ndim: self.shape.len() as i32,
            code,
            bits,
            lanes: 1,
            shape: shape_and_strides.as_ptr(),
            strides: shape_and_strides[self.shape.len()..].as_ptr(),
            byte_offset: 0,
        };
        let export =
            Export { managed: M::new(tensor, flags), shape_and_strides, owner: self.owner.clone() };
        let export = Box::into_raw(Box::new(export));
        // SAFETY: the capsule takes over the export; if there is no capsule, it is freed here.
        unsafe {
            let capsule =
                ffi::PyCapsule_New(export.cast(), M::FRESH.as_ptr(), Some(free_unconsumed::<M>));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| drop(Box::from_raw(export)))
        }
    }
}
