//! NumPy's arrays in both directions. Its C API takes a fraction of the time that DLPack does.

use std::ptr;
use std::sync::Arc;

use ketflow::{DType, Strided};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes};
use numpy::{PY_ARRAY_API, PyArrayDescr, PyUntypedArray};
use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};

/// None for a subclass, whose numbers may not be its values.
pub fn exact<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyUntypedArray>> {
    object.cast_exact().ok()
}

/// Where its first element is.
pub fn data(array: &Bound<'_, PyUntypedArray>) -> *mut u8 {
    // SAFETY: the object is an array, and this thread has the GIL.
    unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() }
}

/// Borrows an array to read it. None unless it holds plain numbers in this machine's byte order.
pub fn import(array: &Bound<'_, PyUntypedArray>) -> Option<Imported> {
    let dtype = dtype_of(&array.dtype())?;
    let address = data(array).expose_provenance();
    let layout = Strided::at(address, dtype, array.shape(), array.strides());
    // SAFETY: an array keeps its memory, and refuses to be resized while it is referred to.
    Some(unsafe { Imported::from_raw(Arc::new(array.clone().unbind()), layout.ok()?, false) })
}

fn dtype_of(descriptor: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    // Other packages' types have higher numbers, and may call themselves floats too.
    let is_built_in = (0..=NPY_TYPES::NPY_HALF as i32).contains(&descriptor.num());
    if !is_built_in || descriptor.is_native_byteorder() == Some(false) {
        return None;
    }
    Some(match (descriptor.kind(), descriptor.itemsize()) {
        (b'b', 1) => DType::Bool,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'c', 8) => DType::C64,
        (b'c', 16) => DType::C128,
        _ => return None,
    })
}

fn type_number(dtype: DType) -> Option<NPY_TYPES> {
    use NPY_TYPES::*;
    // NumPy's own int64 is a long wherever that is wide enough.
    let is_long_wide = size_of::<std::ffi::c_long>() == 8;
    Some(match dtype {
        DType::Bool => NPY_BOOL,
        DType::I8 => NPY_BYTE,
        DType::I16 => NPY_SHORT,
        DType::I32 => NPY_INT,
        DType::I64 if is_long_wide => NPY_LONG,
        DType::I64 => NPY_LONGLONG,
        DType::U8 => NPY_UBYTE,
        DType::U16 => NPY_USHORT,
        DType::U32 => NPY_UINT,
        DType::U64 if is_long_wide => NPY_ULONG,
        DType::U64 => NPY_ULONGLONG,
        DType::F16 => NPY_HALF,
        DType::BF16 => return None,
        DType::F32 => NPY_FLOAT,
        DType::F64 => NPY_DOUBLE,
        DType::C64 => NPY_CFLOAT,
        DType::C128 => NPY_CDOUBLE,
    })
}

/// A NumPy array of the same memory, which is main memory.
pub fn export(array: Bound<'_, Array>) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    let tensor = &array.get().0;
    let layout = tensor.layout();
    let (Foreign::Host(_), Some(number)) = (tensor, type_number(layout.dtype())) else {
        return Err(PyBufferError::new_err("NumPy holds no bfloat16, and nothing on a GPU"));
    };
    // SAFETY: NumPy only reads the sizes, which fit its signed type. The memory is row-major, and
    // lives as long as the base does. Each call takes over the reference that it is given.
    unsafe {
        let made = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            PY_ARRAY_API.PyArray_DescrFromType(py, number as i32),
            layout.shape().len() as i32,
            layout.shape().as_ptr().cast_mut().cast(),
            ptr::null_mut(),
            ptr::with_exposed_provenance_mut(layout.origin()),
            if tensor.is_writable() { NPY_ARRAY_WRITEABLE } else { 0 },
            ptr::null_mut(),
        );
        let made = Bound::from_owned_ptr_or_err(py, made)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, made.as_ptr().cast(), array.into_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(made)
    }
}
