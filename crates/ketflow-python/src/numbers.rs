//! Python's lists as an array. Their numbers become int64 if all are integers, and else float64.

use bytemuck::Pod;
use ketflow::{DType, Lender, Tensor};
use numpy::npyffi::{self, NpyTypes};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};

use crate::array::Array;
use crate::ndarray;

/// NumPy's limit. It also ends the descent into a list that holds itself.
const MOST_AXES: usize = 64;

/// A type that Python's own numbers are read as. Subclasses may mean anything, so they are not read.
trait Number: Pod {
    const DTYPE: DType;

    fn of(item: &Bound<'_, PyAny>) -> Option<Self>;
}

impl Number for i64 {
    const DTYPE: DType = DType::I64;

    fn of(item: &Bound<'_, PyAny>) -> Option<Self> {
        item.cast_exact::<PyInt>().ok()?.extract().ok()
    }
}

impl Number for f64 {
    const DTYPE: DType = DType::F64;

    fn of(item: &Bound<'_, PyAny>) -> Option<Self> {
        // A failed cast would take references for its error.
        if item.is_exact_instance_of::<PyFloat>() {
            return Some(item.cast_exact::<PyFloat>().ok()?.value());
        }
        // SAFETY: it only reads NumPy's table of types.
        let float64 = unsafe { npyffi::get_type_object(item.py(), NpyTypes::PyDoubleArrType_Type) };
        if item.get_type_ptr() == float64 {
            // SAFETY: NumPy's `PyDoubleScalarObject` is an object's header and then the value.
            return Some(unsafe { item.as_ptr().add(1).cast::<f64>().read() });
        }
        i64::of(item).map(|integer| integer as f64)
    }
}

/// A number, lists and tuples of numbers, or one of like arrays. None if they are ragged or empty, or
/// hold anything else.
#[pyfunction]
pub fn nested_numbers(nested: &Bound<'_, PyAny>) -> Option<Array> {
    let mut shape = Vec::new();
    let mut first = nested.clone();
    while first.is_exact_instance_of::<PyList>() || first.is_exact_instance_of::<PyTuple>() {
        if shape.len() == MOST_AXES {
            return None;
        }
        shape.push(first.len().ok()?);
        first = first.get_item(0).ok()?;
    }
    if let (&[count], Some(first)) = (&shape[..], ndarray::exact(&first)) {
        return stacked_arrays(nested, count, first);
    }
    f64::of(&first)?;
    if first.is_exact_instance_of::<PyInt>()
        && let Some(integers) = filled::<i64>(&shape, |out| read_nested(nested, &shape, out))
    {
        return Some(integers);
    }
    filled::<f64>(&shape, |out| read_nested(nested, &shape, out))
}

/// None unless each of the `count` rows is C-contiguous, and has the type and the shape of the `first`.
fn stacked_arrays(
    rows: &Bound<'_, PyAny>,
    count: usize,
    first: &Bound<'_, PyUntypedArray>,
) -> Option<Array> {
    let dtype = ndarray::import(first)?.view().dtype();
    let mut tensor = Tensor::for_overwrite(dtype, &[&[count], first.shape()].concat()).ok()?;
    let row_bytes = tensor.bytes().len() / count;
    if row_bytes == 0 {
        return None;
    }
    let descriptor = first.dtype();
    let mut rows = rows.try_iter().ok()?;
    for out in tensor.bytes_mut().chunks_exact_mut(row_bytes) {
        let row = rows.next()?.ok()?;
        let row = ndarray::exact(&row)?;
        if row.shape() != first.shape()
            || !row.is_c_contiguous()
            || !row.dtype().is_equiv_to(&descriptor)
        {
            return None;
        }
        // SAFETY: an array of this shape and type, without gaps, holds so many bytes.
        out.copy_from_slice(unsafe { std::slice::from_raw_parts(ndarray::data(row), row_bytes) });
    }
    Some(tensor.into())
}

/// None unless the array is C-contiguous, is not empty, and holds objects that are all numbers.
#[pyfunction]
pub fn object_numbers(array: &Bound<'_, PyUntypedArray>) -> Option<Array> {
    if array.dtype().kind() != b'O'
        || !array.is_c_contiguous()
        || PyUntypedArrayMethods::is_empty(array)
    {
        return None;
    }
    let pointers = ndarray::data(array).cast::<*mut ffi::PyObject>();
    // SAFETY: the array holds so many objects or nulls. They stay there, since this thread has
    // the GIL and runs no Python code.
    let object =
        |at| unsafe { Borrowed::from_ptr_or_opt(array.py(), pointers.add(at).read_unaligned()) };
    let objects = || (0..PyUntypedArrayMethods::len(array)).map(object);
    if object(0)?.is_exact_instance_of::<PyInt>()
        && let Some(integers) = filled::<i64>(array.shape(), |out| read_objects(objects(), out))
    {
        return Some(integers);
    }
    filled::<f64>(array.shape(), |out| read_objects(objects(), out))
}

/// None also if there is no memory, since the shape may be wrong for all but the first items.
fn filled<T: Number>(shape: &[usize], fill: impl FnOnce(&mut [T]) -> Option<()>) -> Option<Array> {
    let mut tensor = Tensor::for_overwrite(T::DTYPE, shape).ok()?;
    fill(bytemuck::cast_slice_mut(tensor.bytes_mut()))?;
    Some(tensor.into())
}

fn read_nested<T: Number>(nested: &Bound<'_, PyAny>, shape: &[usize], out: &mut [T]) -> Option<()> {
    if shape.is_empty() {
        out[0] = T::of(nested)?;
        return Some(());
    }
    match nested.cast_exact::<PyList>() {
        Ok(list) => read_items(list.iter(), shape, out),
        Err(_) => read_items(nested.cast_exact::<PyTuple>().ok()?.iter(), shape, out),
    }
}

fn read_items<'py, T: Number>(
    items: impl ExactSizeIterator<Item = Bound<'py, PyAny>>,
    shape: &[usize],
    out: &mut [T],
) -> Option<()> {
    if items.len() != shape[0] {
        return None;
    }
    if shape.len() == 1 {
        for (value, item) in out.iter_mut().zip(items) {
            *value = T::of(&item)?;
        }
    } else {
        for (values, item) in out.chunks_exact_mut(out.len() / shape[0]).zip(items) {
            read_nested(&item, &shape[1..], values)?;
        }
    }
    Some(())
}

fn read_objects<'a, 'py, T: Number>(
    objects: impl Iterator<Item = Option<Borrowed<'a, 'py, PyAny>>>,
    out: &mut [T],
) -> Option<()> {
    for (value, object) in out.iter_mut().zip(objects) {
        *value = T::of(&*object?)?;
    }
    Some(())
}
