//! Borrowing other libraries' tensors.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;

use ketflow::{CudaTensor, DType, Error, Lender, Out, Strided, TensorView, element_count};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;

use super::{
    CPU, CUDA, CUDA_MANAGED, DlTensor, Foreign, Imported, Legacy, Managed, PINNED_HOST, Versioned,
    capsule_pointer, type_code,
};
use crate::array::Array;
use crate::errors::{DeviceError, Raise, detached};
use crate::ndarray;

/// A producer's promise to keep a tensor alive until this is dropped.
struct Owner<M: Managed>(NonNull<M>);

// SAFETY: DLPack lets a consumer use the tensor, and call its deleter, on any thread.
unsafe impl<M: Managed> Send for Owner<M> {}
// SAFETY: a shared owner gives no access to anything.
unsafe impl<M: Managed> Sync for Owner<M> {}

impl<M: Managed> Drop for Owner<M> {
    fn drop(&mut self) {
        // SAFETY: the struct lives until its deleter is called, which happens only here.
        unsafe {
            if let Some(deleter) = self.0.as_ref().deleter() {
                deleter(self.0.as_ptr());
            }
        }
    }
}

impl Foreign {
    /// Takes an `Array` or a plain NumPy array, or consumes a capsule. One of a GPU's memory must
    /// have been asked for on stream 1.
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::find(object)?
            .ok_or_else(|| PyTypeError::new_err("__dlpack__ gave no unused DLPack capsule"))
    }

    /// None if the object is none of those.
    pub fn find(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        if let Some(array) = ndarray::exact(object) {
            return Ok(ndarray::import(array).map(Self::Host));
        }
        if let Ok(array) = object.cast_exact::<Array>() {
            return Ok(Some(array.get().0.clone()));
        }
        Imported::take::<Legacy>(object).or_else(|| Imported::take::<Versioned>(object)).transpose()
    }

    /// The memory to fill, if the producer allows that, it has no gaps and `inputs` are elsewhere.
    pub fn as_out(&mut self, inputs: &[Range<usize>]) -> ketflow::Result<Out<'_>> {
        let refuse = |fault| Err(Error::Argument(format!("out {fault}")));
        match self {
            Self::Cuda(tensor, true) => Ok(tensor.clone().into()),
            Self::Cuda(_, false) | Self::Host(Imported { writable: false, .. }) => {
                refuse("is read-only")
            }
            Self::Host(tensor) => {
                let Range { start, end } = tensor.span();
                if !tensor.layout.is_row_major() {
                    return refuse("is not C-contiguous");
                }
                if inputs.iter().any(|input| input.start < end && start < input.end) {
                    return refuse("overlaps the data");
                }
                let first = ptr::with_exposed_provenance_mut(start);
                // SAFETY: the owner keeps the span alive, and no other Rust reference covers it.
                let bytes = unsafe { slice::from_raw_parts_mut(first, end - start) };
                Ok(Out::from_bytes(tensor.layout.dtype(), tensor.layout.shape(), bytes))
            }
        }
    }

    /// The values of a tensor on a GPU are copied to main memory.
    pub fn into_host(self, py: Python<'_>) -> PyResult<Imported> {
        match self {
            Self::Host(tensor) => Ok(tensor),
            Self::Cuda(tensor, _) => detached(py, || tensor.to_host().map(Imported::from)),
        }
    }

    /// Passes on a tensor that has served [as `out`](Self::as_out).
    pub fn into_shared(self) -> Self {
        match self {
            Self::Cuda(tensor, writable) => Self::Cuda(tensor.outlasting_the_call(), writable),
            host => host,
        }
    }
}

impl Imported {
    /// [`Foreign::new`], in main memory.
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Foreign::new(object)?.into_host(object.py())
    }

    fn take<M: Managed>(capsule: &Bound<'_, PyAny>) -> Option<PyResult<Foreign>> {
        let managed = capsule_pointer(capsule, M::FRESH)?.cast::<M>();
        // SAFETY: a capsule of this name holds an `M`. Renaming it moves the duty to delete to us.
        unsafe {
            ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED.as_ptr());
            let owner = Arc::new(Owner(managed));
            Some(match managed.as_ref().contents() {
                Some((tensor, writable)) => Self::describe(tensor, writable, owner),
                None => Err(PyBufferError::new_err("the tensor is of a DLPack version after 1")),
            })
        }
    }

    /// # Safety
    /// `tensor` follows the DLPack specification for as long as `owner` lives.
    unsafe fn describe(
        tensor: &DlTensor,
        writable: bool,
        owner: Arc<dyn Send + Sync>,
    ) -> PyResult<Foreign> {
        if ![CPU, PINNED_HOST, CUDA, CUDA_MANAGED].contains(&tensor.device[0]) {
            return Err(DeviceError::new_err(
                "the tensor is neither in main memory nor on an NVIDIA GPU; move it to the CPU first",
            ));
        }
        let &DlTensor { code, bits, lanes, .. } = tensor;
        let Some(&dtype) =
            DType::ALL.iter().find(|dtype| type_code(**dtype) == (code, bits) && lanes == 1)
        else {
            return Err(PyTypeError::new_err(format!(
                "the tensor's type (DLPack code {code}, {bits} bits) is unsupported; convert it to float32"
            )));
        };
        if tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape.is_null()) {
            return Err(PyBufferError::new_err("the tensor has no shape"));
        }
        let axes = |values: *const i64| match tensor.ndim as usize {
            // SAFETY: unless it is null, each of the two arrays has an entry for every axis.
            rank @ 1.. if !values.is_null() => unsafe { slice::from_raw_parts(values, rank) },
            _ => &[],
        };
        let shape: Vec<usize> = axes(tensor.shape).iter().map(|&size| size as usize).collect();
        element_count(&shape).raise()?;
        let strides = match axes(tensor.strides) {
            [] => TensorView::row_major_strides(dtype, &shape),
            strides => strides
                .iter()
                .map(|&stride| (stride as isize).saturating_mul(dtype.size() as isize))
                .collect(),
        };
        let address = tensor.data.expose_provenance().wrapping_add(tensor.byte_offset as usize);
        let layout = Strided::at(address, dtype, &shape, &strides).raise()?;
        if tensor.data.is_null() && !layout.is_empty() {
            return Err(PyBufferError::new_err("the tensor has no memory"));
        }
        if let [kind @ (CUDA | CUDA_MANAGED), ordinal] = tensor.device {
            let mut ordinal = ordinal as usize;
            if kind == CUDA_MANAGED && !layout.is_empty() {
                ordinal = CudaTensor::ordinal_of_managed(address).raise()?.unwrap_or(ordinal);
            }
            // SAFETY: the owner keeps the memory alive, and the producer has ordered its work before stream 1.
            let tensor = unsafe { CudaTensor::from_raw(ordinal, layout, owner) };
            return Ok(Foreign::Cuda(tensor.raise()?, writable));
        }
        // SAFETY: the caller's promise.
        Ok(Foreign::Host(unsafe { Self::from_raw(owner, layout, writable) }))
    }

    /// # Safety
    /// The layout's addresses are in main memory, and stay valid for as long as `owner` lives.
    pub unsafe fn from_raw(
        owner: Arc<dyn Send + Sync>,
        mut layout: Strided,
        writable: bool,
    ) -> Self {
        if layout.is_empty() {
            // Its address may be null, which no slice's can be.
            layout = Strided::row_major(layout.dtype(), layout.shape(), (), align_of::<u128>());
        }
        Self { owner, layout, writable }
    }

    pub fn layout(&self) -> &Strided {
        &self.layout
    }

    /// Keeps at most the first `rows` along axis 0.
    pub fn truncate(&mut self, rows: usize) {
        if self.layout.shape().first().is_some_and(|&count| count > rows) {
            self.layout = self.layout.slice(0, 0..rows);
        }
    }

    /// The addresses that its elements lie in.
    pub fn span(&self) -> Range<usize> {
        self.layout.span()
    }
}

impl Lender for Imported {
    fn view(&self) -> TensorView<'_> {
        let Self { layout, .. } = self;
        let span = layout.span();
        // SAFETY: the owner keeps the span alive. As with any array library, the caller must not
        // write to it during a call; any bytes are valid values, and none is used as an index unchecked.
        let bytes =
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(span.start), span.len()) };
        layout.over(bytes)
    }
}
