//! Handing memory to other libraries.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use ketflow::{DType, Strided, Tensor, TensorView};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use super::{
    CPU, CUDA, DlTensor, Foreign, IS_COPY, Imported, Legacy, Managed, READ_ONLY, Versioned,
    type_code,
};

impl From<Tensor> for Imported {
    fn from(mut tensor: Tensor) -> Self {
        let address = tensor.bytes_mut().as_mut_ptr().expose_provenance();
        let layout = Strided::row_major(tensor.dtype(), tensor.shape(), (), address);
        Self { owner: Arc::new(tensor), layout, writable: true }
    }
}

impl From<Tensor> for Foreign {
    fn from(tensor: Tensor) -> Self {
        Self::Host(tensor.into())
    }
}

/// For NumPy alone: torch ignores that an export is read-only.
impl From<Arc<Tensor>> for Foreign {
    fn from(tensor: Arc<Tensor>) -> Self {
        let address = tensor.bytes().as_ptr().expose_provenance();
        let layout = Strided::row_major(tensor.dtype(), tensor.shape(), (), address);
        Self::Host(Imported { owner: tensor, layout, writable: false })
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
    // SAFETY: `Foreign::capsule` leaked this box, and a consumer calls the deleter once.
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

/// These are for row-major tensors.
impl Foreign {
    pub fn layout(&self) -> &Strided {
        match self {
            Self::Host(tensor) => &tensor.layout,
            Self::Cuda(tensor, _) => tensor.layout(),
        }
    }

    pub fn address(&self) -> usize {
        match self {
            Self::Host(tensor) => tensor.layout.origin(),
            Self::Cuda(tensor, _) => tensor.share() as usize,
        }
    }

    pub fn is_writable(&self) -> bool {
        let (Self::Host(Imported { writable, .. }) | Self::Cuda(_, writable)) = *self;
        writable
    }

    pub fn device(&self) -> [i32; 2] {
        if let Self::Cuda(tensor, _) = self { [CUDA, tensor.ordinal() as i32] } else { [CPU, 0] }
    }

    /// Some of the rows that there are, in the same memory.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Host(tensor) => {
                Self::Host(Imported { layout: tensor.layout.slice(0, rows), ..tensor.clone() })
            }
            Self::Cuda(tensor, writable) => Self::Cuda(tensor.rows(rows), *writable),
        }
    }

    pub fn export<'py>(
        &self,
        py: Python<'py>,
        versioned: bool,
        is_copy: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let writable = self.is_writable();
        let flags = if is_copy { IS_COPY } else { 0 } | if writable { 0 } else { READ_ONLY };
        match (versioned, writable) {
            (true, _) => self.capsule::<Versioned>(py, flags),
            (false, true) => self.capsule::<Legacy>(py, flags),
            (false, false) => Err(PyBufferError::new_err(
                "the array is read-only, which a capsule from before DLPack 1.0 cannot say; copy it",
            )),
        }
    }

    fn capsule<'py, M: Managed>(&self, py: Python<'py>, flags: u64) -> PyResult<Bound<'py, PyAny>> {
        let shape = self.layout().shape();
        let strides = TensorView::row_major_strides(DType::U8, shape);
        let sizes = shape.iter().map(|&size| size as i64);
        let shape_and_strides =
            Vec::from_iter(sizes.chain(strides.iter().map(|&step| step as i64)));
        let (code, bits) = type_code(self.layout().dtype());
        let tensor = DlTensor {
            data: ptr::with_exposed_provenance_mut(self.address()),
            device: self.device(),
            ndim: shape.len() as i32,
            code,
            bits,
            lanes: 1,
            shape: shape_and_strides.as_ptr(),
            strides: shape_and_strides[shape.len()..].as_ptr(),
            byte_offset: 0,
        };
        let owner = match self {
            Self::Host(tensor) => tensor.owner.clone(),
            Self::Cuda(tensor, _) => Arc::new(tensor.clone()),
        };
        let export = Export { managed: M::new(tensor, flags), shape_and_strides, owner };
        let export = Box::into_raw(Box::new(export));
        // SAFETY: the capsule takes over the export; if there is no capsule, it is freed here.
        unsafe {
            let capsule =
                ffi::PyCapsule_New(export.cast(), M::FRESH.as_ptr(), Some(free_unconsumed::<M>));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| drop(Box::from_raw(export)))
        }
    }
}
